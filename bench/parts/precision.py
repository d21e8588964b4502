"""Low-precision inference and training through HTTP, against our own f32 and ONNX Runtime's int8."""

from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean

from bench.daemon import Session, running_daemon
from bench.measure import CORES, Figure, Job, Turn, speedup, take_turns
from bench.peers.install import running_onnx_runtime
from bench.peers.process import Peer

CONVOLUTIONAL = ("lenet", "vgg", "mobile", "resnet")
DTYPES = ("f32", "bf16", "int8")
PRECISIONS = ("f32", "bf16")
PEER_ACTIVATIONS = ("QUInt8", "QInt8")

Times = dict[str, dict[str, float]]  # seconds, by workload and contender


def race(workload: str, peer: Peer) -> dict[str, float]:
    with running_daemon(CORES) as daemon:
        turns: list[Turn] = [
            Session(daemon, Job(workload, train=False, dtype=dtype)).turn for dtype in DTYPES
        ]
        turns += [partial(peer.turn, Job(workload, train=False), kind) for kind in PEER_ACTIVATIONS]
        seconds = take_turns(turns)
    return dict(zip(DTYPES, seconds, strict=False)) | {peer.name: min(seconds[len(DTYPES) :])}


def race_training(workload: str) -> dict[str, float]:
    with running_daemon(CORES) as daemon:
        turns = [Session(daemon, Job(workload, dtype=dtype)).turn for dtype in PRECISIONS]
        return dict(zip(PRECISIONS, take_turns(turns), strict=True))


def speedups(task: str, times: Times, ours: str, other: str, target: float) -> Iterator[Figure]:
    for workload, seconds in times.items():
        yield speedup(f"{ours} {task}: {workload}", seconds[ours], seconds[other], other)
    means = [geometric_mean(seconds[name] for seconds in times.values()) for name in (ours, other)]
    yield speedup(f"{ours} {task}: geometric mean", means[0], means[1], other, target)


def precision() -> Iterator[Figure]:
    with running_onnx_runtime() as peer:
        times = {workload: race(workload, peer) for workload in CONVOLUTIONAL}
    for ours, other, target in (("int8", "f32", 2.5), ("int8", peer.name, 1.0), ("bf16", "f32", 1.4)):
        yield from speedups("inference", times, ours, other, target)
    times = {workload: race_training(workload) for workload in CONVOLUTIONAL}
    yield from speedups("training", times, "bf16", "f32", 1.3)
