"""Peak resident memory on vgg, each figure from fresh processes."""

from collections.abc import Iterator
from typing import NamedTuple

from bench.daemon import Session, running_daemon
from bench.measure import CORES, Figure, Job, megabytes, take_turns
from bench.peers.install import pytorch_layouts, running_pytorch

TRAINING = Job("vgg")


class Peak(NamedTuple):
    whole: float
    growth: float  # over an idle start


def peak_since(pid: int, idle: float) -> Peak:
    whole = megabytes(pid, "VmHWM")
    return Peak(whole, whole - idle)


def daemon_peak(job: Job) -> Peak:
    with running_daemon(job.threads) as daemon:
        idle = megabytes(daemon.pid, "VmRSS")
        Session(daemon, job).turn()
        return peak_since(daemon.pid, idle)


def pytorch_peak(layout: str) -> tuple[Peak, str]:
    with running_pytorch() as peer:
        idle = megabytes(peer.pid, "VmRSS")
        peer.turn(TRAINING, layout)
        return peak_since(peer.pid, idle), peer.name


def share(name: str, ours: float, peer: float, peer_name: str, at_most: float | None = None) -> Figure:
    return Figure(name, ours, peer, "MB", peer_name, ours / peer, at_most=at_most)


def memory() -> Iterator[Figure]:
    ours = daemon_peak(TRAINING)
    theirs, peer_name = min(map(pytorch_peak, pytorch_layouts(TRAINING)))
    yield share("vgg training memory, whole processes", ours.whole, theirs.whole, peer_name, 1 / 3)
    yield share("vgg training memory, growth", ours.growth, theirs.growth, peer_name, 1 / 3)
    inference = daemon_peak(Job("vgg", train=False))
    yield share("vgg inference memory, growth", inference.growth, ours.growth, "training")

    tenfold = Job("vgg", rows=10 * TRAINING.input_shape()[0])
    yield share(
        "vgg memory at 10 times the batch", daemon_peak(tenfold).growth, ours.growth, "usual batch", 11
    )
    with running_daemon(CORES) as daemon:
        large, usual = take_turns([Session(daemon, job).turn for job in (tenfold, TRAINING)])
    name = "vgg step at 10 times the batch"
    yield Figure(name, large * 1e3, usual * 1e3, "ms", "usual batch", large / usual, at_most=11)
