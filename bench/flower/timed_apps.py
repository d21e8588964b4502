"""The two server apps of round_time.py. Each notes when its rounds end, and neither evaluates."""

import json
import os
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from app.server import SPEC, read_json
from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg, Result
from sealnet import Client
from sealnet.flower import SealedFedAvg
from sealnet.flower._messages import exchange

from bench.flower.federation import SITES

ROUNDS = 4
STAMPS_FILE = "stamps.json"


def server_folder() -> Path:
    return Path(os.environ["FEDERATION_SERVER"])


def time_rounds(start: Callable[..., Result]) -> None:
    stamps: list[float] = []
    result = start(num_rounds=ROUNDS, evaluate_fn=lambda *_: stamps.append(time.monotonic()))
    counts = [metrics["sites"] for metrics in result.train_metrics_clientapp.values()]
    if counts != [SITES] * ROUNDS:
        raise RuntimeError(f"a site failed: the rounds had {counts}")
    (server_folder() / STAMPS_FILE).write_text(json.dumps(stamps))


def run_sealed(grid: Grid, _context: Context) -> None:
    with Client(**read_json(server_folder() / "daemon.json")) as client:
        with client.create(**SPEC, policy=read_json(server_folder() / "policy.json")) as session:
            time_rounds(partial(SealedFedAvg(session).start, grid))


def run_plain(grid: Grid, _context: Context) -> None:
    # Flower looks for replies every 3 s. Looking as often as SealedFedAvg does keeps that out of the figure.
    setattr(
        grid, "send_and_receive", lambda messages, timeout: list(exchange(grid, messages, timeout=timeout))
    )
    strategy = FedAvg(
        fraction_evaluate=0,
        min_train_nodes=SITES,
        train_metrics_aggr_fn=lambda replies, _: MetricRecord({"sites": len(replies)}),
    )
    _, modules = import_module("bench.flower.pytorch_site").build()  # only this app has PyTorch to import
    time_rounds(partial(strategy.start, grid, ArrayRecord(modules.state_dict())))


sealed = ServerApp()
sealed.main()(run_sealed)
plain = ServerApp()
plain.main()(run_plain)
