"""The parts that time steps through HTTP."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import geometric_mean

from bench.daemon import Session, running_daemon
from bench.measure import CORES, TURN_SECONDS, WORKLOADS, Figure, Job, Turn, speedup, take_turns
from bench.peers.install import (
    opacus_variants,
    pytorch_layouts,
    running_darknet,
    running_opacus,
    running_pytorch,
)
from bench.peers.process import Peer


def race(job: Job, peer: Peer, variants: list[str]) -> tuple[float, float]:
    """Seconds for a step: ours, and the peer's in its best variant."""
    with running_daemon(job.threads) as daemon:
        turns: list[Turn] = [partial(peer.turn, job, variant) for variant in variants]
        *theirs, ours = take_turns([*turns, Session(daemon, job).turn])
    return ours, min(theirs)


def against_pytorch(title: str, jobs: list[Job], mean: float, each: float | None = None) -> Iterator[Figure]:
    times = []
    with running_pytorch() as peer:
        for job in jobs:
            ours, theirs = race(job, peer, pytorch_layouts(job))
            times.append((ours, theirs))
            yield speedup(f"{title}: {job.workload}", ours, theirs, peer.name, each)
    ours, theirs = (geometric_mean(column) for column in zip(*times, strict=True))
    yield speedup(f"{title}: geometric mean", ours, theirs, peer.name, mean)


def pytorch() -> Iterator[Figure]:
    yield from against_pytorch("Training, 2 threads", [Job(name) for name in WORKLOADS], 2.0, each=1.3)
    yield from against_pytorch("Training, 1 thread", [Job(name, threads=1) for name in WORKLOADS], 1.8)
    yield from against_pytorch("Inference, 2 threads", [Job(name, train=False) for name in WORKLOADS], 2.0)
    one_row = [Job(name, train=False, threads=1, rows=1) for name in WORKLOADS]
    yield from against_pytorch("One row, 1 thread", one_row, 1.2)


def darknet() -> Iterator[Figure]:
    with running_darknet() as peer:
        for title, threads in (("2 threads", CORES), ("1 thread", 1)):
            for name in ("mlp", "lenet", "vgg"):
                ours, theirs = race(Job(name, threads=threads), peer, [""])
                yield speedup(f"Training against darknet, {title}: {name}", ours, theirs, peer.name, 20)


def dp() -> Iterator[Figure]:
    with running_opacus() as peer:
        for name in ("mlp", "lenet", "dpcnn"):
            job = Job(name, dp=True)
            yield speedup(
                f"DP step against Opacus: {name}", *race(job, peer, opacus_variants(job)), peer.name, 3
            )
            with running_daemon(CORES) as daemon:
                private, plain = take_turns([Session(daemon, job).turn, Session(daemon, Job(name)).turn])
            yield Figure(
                f"DP step against ours: {name}",
                private * 1e3,
                plain * 1e3,
                "ms",
                "plain",
                private / plain,
                at_most=2,
            )


def seconds_per_shared_step(sessions: list[Session]) -> float:
    """Counts the steps that all sessions make in one stretch of time, up to the end of the last."""
    start = time.perf_counter()

    def keep_busy(session: Session) -> int:
        steps = 0
        while not steps or time.perf_counter() - start < 3 * TURN_SECONDS:
            session.step()
            steps += 1
        return steps

    with ThreadPoolExecutor(len(sessions)) as pool:
        steps = sum(pool.map(keep_busy, sessions))
    return (time.perf_counter() - start) / steps


def sharing() -> Iterator[Figure]:
    for name in ("lenet", "resnet"):
        with running_daemon(CORES) as daemon:
            sessions = [Session(daemon, Job(name)) for _ in range(2)]
            costs = take_turns([partial(seconds_per_shared_step, busy) for busy in (sessions, sessions[:1])])
        two, one = (1 / cost for cost in costs)
        yield Figure(
            f"Two busy sessions: {name}", two, one, "steps/s", "one session", 100 * two / one, "%", 85
        )
