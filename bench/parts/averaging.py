"""One round at the aggregator, against Flower's FedAvg on plain arrays. Each site is a daemon of its own."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.daemon import Connection, Daemon, daemon_on, random_rows, running_daemon
from bench.measure import CORES, Figure, Job, Json, children, megabytes, own_megabytes, speedup, take_turns
from bench.parts.memory import share
from bench.peers.install import running_flower

WORK = Job("resnet", rows=2)  # a site's one step
COUNTS = (10, 100, 1000)
FILE = "application/octet-stream"
TENSORS = "application/x-safetensors"


@dataclass(frozen=True)
class Round:
    aggregator: Path  # its state folder, before it has averaged
    model: bytes
    contributions: list[Path]


def new_session(connection: Connection, fields: Json) -> str:
    created = connection.post("/v1/sessions", json.dumps(fields).encode(), "application/json")
    return f"/v1/sessions/{json.loads(created)['id']}"


def session_with(connection: Connection, model: bytes) -> str:
    session = new_session(connection, {})
    connection.call("PUT", f"{session}/model", model, FILE)
    return session


def public_keys(state: Path) -> Json:
    with daemon_on(state, 1) as daemon:
        return dict(json.loads(Connection(daemon).call("GET", "/v1/info")))


def first_model(aggregator: Path, sites: list[Json]) -> bytes:
    federation = {
        "aggregator": public_keys(aggregator)["recipient"],
        "sites": [site["signer"] for site in sites],
        "min_sites": min(COUNTS),
    }
    policy = {"recipients": [site["recipient"] for site in sites], "federation": federation}
    with daemon_on(aggregator, 1) as daemon:
        connection = Connection(daemon)
        session = new_session(connection, WORK.spec() | {"policy": policy})
        model = connection.call("GET", f"{session}/model")
        connection.call("DELETE", session)
    return model


def contribute(model: bytes, state: Path) -> Path:
    with daemon_on(state, 1) as daemon:
        connection = Connection(daemon)
        session = session_with(connection, model)
        connection.post(f"{session}/step", random_rows(WORK), TENSORS)
        state.with_suffix(".age").write_bytes(connection.call("GET", f"{session}/contribution"))
        connection.call("DELETE", session)
    shutil.rmtree(state)
    return state.with_suffix(".age")


def prepare_round(folder: Path) -> Round:
    """Each site starts twice: to show its keys, and then to train the model that lists them."""
    states = [folder / f"site{index}" for index in range(max(COUNTS))]
    with ThreadPoolExecutor(CORES) as pool:
        model = first_model(folder / "aggregator", list(pool.map(public_keys, states)))
        return Round(folder / "aggregator", model, list(pool.map(partial(contribute, model), states)))


def run_round(daemon: Daemon, prepared: Round, count: int) -> float:
    connection = Connection(daemon)
    session = session_with(connection, prepared.model)
    start = time.perf_counter()
    for file in prepared.contributions[:count]:
        connection.post(f"{session}/contributions", file.read_bytes(), FILE)
    averaged = json.loads(connection.post(f"{session}/average", b"", "application/json"))
    seconds = time.perf_counter() - start
    if averaged["sites"] != count:
        raise SystemExit(f"{averaged['sites']} of {count} contributions were averaged")
    return seconds


def our_turn(prepared: Round, count: int, peaks: list[float]) -> float:
    """A daemon averages a round only once, so each turn gets a copy of the aggregator."""
    with running_daemon(CORES, like=prepared.aggregator) as daemon:
        seconds = run_round(daemon, prepared, count)
        peaks.append(megabytes(daemon.pid, "VmHWM"))
    return seconds


def opener_peak(prepared: Round) -> float:
    """The worker that opens a contribution ends with it, so its peak must be caught while it runs."""
    with running_daemon(CORES, like=prepared.aggregator) as daemon, ThreadPoolExecutor(1) as pool:
        work = pool.submit(run_round, daemon, prepared, COUNTS[1])
        seen: dict[int, float] = {}
        while not work.done():
            for pid in children(daemon.pid):
                seen[pid] = own_megabytes(pid, "VmHWM") or seen.get(pid, 0)
        work.result()
        return max(seen[pid] for pid in seen.keys() - children(daemon.pid))


def tensor_shapes() -> list[list[int]]:
    with running_daemon(1) as daemon:
        connection = Connection(daemon)
        session = new_session(connection, WORK.spec() | {"policy": "open"})
        file = connection.call("GET", f"{session}/weights", accept=TENSORS)
    header = json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")])
    return [tensor["shape"] for name, tensor in header.items() if name != "__metadata__"]


def race(prepared: Round, count: int, shapes: list[list[int]], opener: float) -> tuple[Figure, Figure]:
    peaks: list[float] = []
    with running_flower() as peer:
        theirs = partial(peer.turn, WORK, json.dumps([count, shapes]))
        seconds = take_turns([partial(our_turn, prepared, count, peaks), theirs])
        their_peak = megabytes(peer.pid, "VmHWM")
    return (
        speedup(f"{count:,} contributions: time", seconds[0], seconds[1], peer.name),
        share(f"{count:,} contributions: memory", max(peaks) + opener, their_peak, peer.name),
    )


def averaging() -> Iterator[Figure]:
    shapes = tensor_shapes()
    with tempfile.TemporaryDirectory(prefix="sealnet-bench-") as folder:
        prepared = prepare_round(Path(folder))
        opener = opener_peak(prepared)
        times, peaks = zip(*(race(prepared, count, shapes, opener) for count in COUNTS), strict=True)
    yield from times + peaks
    most, fewer = times[-1].ours, times[-2].ours
    yield Figure(
        "Time at 10 times the sites", most, fewer, "ms", f"{COUNTS[-2]} sites", most / fewer, at_most=11
    )
    yield share("Memory at 100 times the sites", peaks[-1].ours, peaks[0].ours, f"{COUNTS[0]} sites", 1.1)
