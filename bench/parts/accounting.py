"""POST /v1/privacy against Opacus and dp-accounting, over a grid. Each point is solved for its noise first."""

import itertools
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.daemon import Connection, Daemon, running_daemon
from bench.measure import OUTPUT, ROOT, Figure, Json
from bench.peers.install import opacus_python

EPSILONS = (0.1, 1, 8, 50)
RATES = (1e-5, 1e-3, 0.05, 1)
STEPS = (1, 100, 10**4, 10**6)
DELTAS = (1e-3, 1e-5, 1e-8)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def solved_points(daemon: Daemon) -> Iterator[Json]:
    connection = Connection(daemon)
    for epsilon, rate, steps, delta in itertools.product(EPSILONS, RATES, STEPS, DELTAS):
        if rate * steps <= delta:  # a row is so seldom drawn that no noise is needed
            continue
        question = {"sample_rate": rate, "steps": steps, "delta": delta, "epsilon": epsilon}
        start = cpu_seconds(daemon.pid)
        answer = json.loads(connection.post("/v1/privacy", json.dumps(question).encode(), "application/json"))
        yield {**question, **answer, "wanted": epsilon, "seconds": cpu_seconds(daemon.pid) - start}


def add_peers(points: list[Json]) -> None:
    fields = ("noise", "sample_rate", "steps", "delta", "epsilon")
    questions = "".join(json.dumps([point[field] for field in fields]) + "\n" for point in points)
    command = [opacus_python(), "-B", "-m", "bench.peers.accountants"]
    answers = subprocess.check_output(command, cwd=ROOT, input=questions, text=True)
    for point, answer in zip(points, answers.splitlines(), strict=True):
        point["peers"] = json.loads(answer)


def gap(ours: float, peer: float) -> float:
    return max(abs(ours / peer - 1) * 100, 1e-6)


def widest_gap(name: str, pairs: list[tuple[float, float]], peer_name: str, at_most: float | None) -> Figure:
    ours, peer = max(pairs, key=lambda pair: gap(*pair))
    title = f"{name}, worst of {len(pairs)}"
    return Figure(title, ours, peer, "ε", peer_name, gap(ours, peer), "%", at_most=at_most)


def agreement(points: list[Json], field: str, name: str) -> Iterator[Figure]:
    """The two libraries differ from each other by more than 1% in places, so the target is the nearer one."""
    for peer in ("dp-accounting", "Opacus"):
        pairs = [(point[field], theirs) for point in points if (theirs := point["peers"][field][peer])]
        yield widest_gap(name, pairs, peer, None)
    nearer = []
    for point in points:
        if pairs := [(point[field], theirs) for theirs in point["peers"][field].values() if theirs]:
            nearer.append(min(pairs, key=lambda pair: gap(*pair)))
    yield widest_gap(name, nearer, "the nearer", 1)


def accounting() -> Iterator[Figure]:
    with running_daemon(1) as daemon:
        points = list(solved_points(daemon))
    slowest = max(point["seconds"] for point in points)
    yield Figure("solving for noise, slowest", slowest, 1, "s", "a second", slowest, " s", at_most=1)
    yield widest_gap(
        "solving for noise", [(point["epsilon"], point["wanted"]) for point in points], "wanted", 1
    )

    add_peers(points)
    (OUTPUT / "accounting.json").write_text(json.dumps(points, indent=1))
    yield from agreement(points, "epsilon", "tight accountant")
    yield from agreement(points, "epsilon_rdp", "Rényi accountant")
