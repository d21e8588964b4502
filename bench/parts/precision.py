"""Inference in int8 and bf16 through HTTP, against our own f32 and against ONNX Runtime's int8."""

from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean

from bench.daemon import Session, running_daemon
from bench.measure import CORES, Figure, Job, Turn, speedup, take_turns
from bench.peers.install import running_onnx_runtime
from bench.peers.process import Peer

CONVOLUTIONAL = ("lenet", "vgg", "mobile", "resnet")
DTYPES = ("f32", "bf16", "int8")
PEER_ACTIVATIONS = ("QUInt8", "QInt8")


def race(workload: str, peer: Peer) -> dict[str, float]:
    with running_daemon(CORES) as daemon:
        turns: list[Turn] = [
            Session(daemon, Job(workload, train=False, dtype=dtype)).turn for dtype in DTYPES
        ]
        turns += [partial(peer.turn, Job(workload, train=False), kind) for kind in PEER_ACTIVATIONS]
        seconds = take_turns(turns)
    return dict(zip(DTYPES, seconds, strict=False)) | {peer.name: min(seconds[len(DTYPES) :])}


def precision() -> Iterator[Figure]:
    with running_onnx_runtime() as peer:
        times = {workload: race(workload, peer) for workload in CONVOLUTIONAL}
    for ours, other, target in (("int8", "f32", 2.5), ("int8", peer.name, 1.0), ("bf16", "f32", 1.4)):
        for workload, seconds in times.items():
            yield speedup(f"{ours} inference: {workload}", seconds[ours], seconds[other], other)
        means = [geometric_mean(seconds[name] for seconds in times.values()) for name in (ours, other)]
        yield speedup(f"{ours} inference: geometric mean", means[0], means[1], other, target)
