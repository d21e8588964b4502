"""The example on Flower's deployment runtime, against its network trained on all rows or on one site's."""

from app.server import SPEC, accuracy
from deploy import fashion, runs
from deploy.fashion import Images, Labels
from sealnet import Client

from bench.daemon import running_daemon
from bench.evidence import Evidence
from bench.flower.federation import RUN_SECONDS, SITES, running_federation
from bench.measure import CORES

PASSES = 10
LARGEST_GAP = 0.015


def federated(split: str) -> float:
    with running_federation(split) as federation:
        runs.finish(runs.start(federation, rounds=PASSES, epochs=1), RUN_SECONDS)
        with federation.aggregator() as client, client.load(federation.layout.server / "model.age") as model:
            return accuracy(model, *fashion.load("t10k"))


def alone(client: Client, images: Images, labels: Labels, shares: int = 1) -> float:
    """With the rows of several sites a pass has more steps, so the rate falls more slowly to the same end."""
    schedule = SPEC["network"]["schedule"]
    network = SPEC["network"] | {"schedule": schedule | {"gamma": schedule["gamma"] ** (1 / shares)}}
    dataset = client.create_dataset()
    dataset.append(images, labels)
    with client.create(network, SPEC["layers"]) as session:
        session.start_job(dataset, epochs=PASSES).wait()
        return accuracy(session, *fashion.load("t10k"))


def run() -> Evidence:
    together = {split: federated(split) for split in fashion.SPLITS}
    evidence = Evidence(["Split", "Central", "Federated", "Each site alone"])
    with running_daemon(CORES) as daemon, Client(state_dir=daemon.state) as client:
        central = alone(client, *fashion.load("train"), shares=SITES)
        for split, score in together.items():
            each = ", ".join(f"{alone(client, *share):.2%}" for share in fashion.share_out(SITES, split))
            evidence.rows.append([split.capitalize(), f"{central:.2%}", f"{score:.2%}", each])
    gap = central - together["even"]
    evidence.require(gap <= LARGEST_GAP, f"the even split is {100 * gap:.2f} points under central training")
    return evidence
