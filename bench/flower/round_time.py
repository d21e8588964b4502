"""A round of sealed training against one of Flower's FedAvg with PyTorch clients, on the same SuperNodes."""

import json
from statistics import mean

import numpy as np
from deploy import fashion, runs
from deploy.local import Federation

from bench.evidence import Evidence
from bench.flower.federation import RUN_SECONDS, SITES, running_federation
from bench.flower.timed_apps import STAMPS_FILE
from bench.peers.install import python_with

FLOWER = "flwr==1.42.0"
CONTENDERS = {
    "sealnet": ("bench.flower.timed_apps:sealed", "sealnet.flower:client_app"),
    "PyTorch": ("bench.flower.timed_apps:plain", "bench.flower.pytorch_site:client_app"),
}


def round_seconds(federation: Federation, server_app: str, client_app: str) -> list[float]:
    """Leaves out the first round, in which the nodes fetch the app."""
    runs.finish(runs.start(federation, runs.installed_app(federation, server_app, client_app)), RUN_SECONDS)
    stamps = json.loads((federation.layout.server / STAMPS_FILE).read_bytes())
    return [float(seconds) for seconds in np.diff(stamps[1:])]


def run() -> Evidence:
    evidence, means = Evidence(["Clients", "Seconds a round", "Each round"]), {}
    with running_federation("even", python_with("safetensors", FLOWER)) as federation:
        for site, (images, labels) in zip(federation.layout.site_names, fashion.share_out(SITES, "even")):
            np.savez(federation.layout.node(site) / "rows.npz", images=images, labels=labels)
        for name, apps in CONTENDERS.items():
            rounds = round_seconds(federation, *apps)
            means[name] = mean(rounds)
            evidence.rows.append([name, f"{means[name]:.1f}", ", ".join(f"{each:.1f}" for each in rounds)])
    evidence.require(means["sealnet"] <= means["PyTorch"], "a round takes longer than PyTorch's")
    return evidence
