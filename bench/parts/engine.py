"""The parts that call the engine or the codec directly."""

import json
import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.daemon import Session, running_daemon
from bench.measure import (
    CORES,
    OUTPUT,
    TURN_SECONDS,
    WORKLOADS,
    Figure,
    Job,
    Json,
    Turn,
    native,
    take_turns,
    workload_path,
)

DIRECTIONS = ("forward", "backward-data", "backward-weights")
STRIDES = (1, 2)  # Winograd never takes the second


def nodes() -> Iterator[Figure]:
    """Prints each workload's time by node, which has no target."""
    for name in WORKLOADS:
        subprocess.check_call([OUTPUT / "nodes", workload_path(name), f"--seconds={3 * TURN_SECONDS}"])
        print(flush=True)
    yield from ()


def write_convolution(stride: int, frozen: bool) -> Path:
    conv = {"type": "conv", "filters": 128, "size": 3, "padding": 1, "stride": stride, "bias": False}
    network = {"input": [128, 32, 32], "batch": 16, "optimizer": {"type": "sgd", "lr": 1e-9}}
    path = OUTPUT / "convolution.json"
    path.write_text(json.dumps({"network": network, "layers": [conv | {"frozen": frozen}]}))
    return path


class Convolution:
    """One direction alone: a frozen layer has only the input's gradient, and a first layer only the weights'."""

    def __init__(self, backend: str, stride: int, direction: str) -> None:
        self.backend, self.stride, self.direction = backend, stride, direction
        self.op = ""

    def turn(self) -> float:
        to_input = self.direction == "backward-data"
        flags = ["--json", "--threads=1", f"--backend={self.backend}", f"--seconds={TURN_SECONDS}"]
        flags += ["--input-gradients"] if to_input else []
        profile = native("nodes", write_convolution(self.stride, frozen=to_input), *flags)
        node: Json = max(profile["nodes"], key=lambda node: node["flops"])
        self.op = node["op"]
        return float(node["forward" if self.direction == "forward" else "backward"] / node["flops"])

    def name(self) -> str:
        return (
            f"3x3 stride {self.stride} ({'Winograd' if self.op == 'winograd' else 'direct'}) {self.direction}"
        )


def seconds_per_flop(backend: str, product: str) -> float:
    return 1 / float(native("products", backend, product, TURN_SECONDS))


def kernels() -> Iterator[Figure]:
    for backend in native("products", "--backends"):
        if backend not in ("avx512", "avx2"):
            continue
        convolutions = [Convolution(backend, stride, way) for stride in STRIDES for way in DIRECTIONS]
        turns: list[Turn] = [partial(seconds_per_flop, backend, way) for way in ("peak", *DIRECTIONS)]
        peak, *speeds = (1e-9 / cost for cost in take_turns(turns + [conv.turn for conv in convolutions]))
        names = [f"GEMM {way}" for way in DIRECTIONS] + [conv.name() for conv in convolutions]
        for name, speed in zip(names, speeds, strict=True):
            yield Figure(f"{backend} {name}", speed, peak, "GFLOP/s", "FMA peak", 100 * speed / peak, "%", 80)


def overhead() -> Iterator[Figure]:
    with running_daemon(CORES) as daemon:
        session = Session(daemon, Job("lenet"))
        # SEALNET_URL would win over the state folder, and send the steps to some other daemon.
        env = {key: value for key, value in os.environ.items() if not key.startswith("SEALNET_")}
        env["SEALNET_STATE_DIR"] = str(daemon.state)
        times = native("overhead", workload_path("lenet"), session.id, CORES, TURN_SECONDS, env=env)
    served, direct = times["daemon"] * 1e3, times["engine"] * 1e3
    yield Figure(
        "lenet step through the daemon", served, direct, "ms", "engine", served / direct, at_most=1.05
    )


def json_tensors() -> Iterator[Figure]:
    for action, speeds in native("tensor_text", TURN_SECONDS).items():
        ours, peer = (speed / 1e6 for speed in speeds)
        yield Figure(f"JSON tensors {action}", ours, peer, "MB/s", "jansson", ours, " MB/s", at_least=150)
        yield Figure(f"JSON tensors {action}, as a ratio", ours, peer, "MB/s", "jansson", ours / peer)
