"""What every part shares: the workloads, taking turns, and the figure that comes out."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BUILD", ROOT / "build"))
OUTPUT = BUILD / "bench"
TURN_SECONDS = float(os.environ.get("BENCH_SECONDS", "0.3"))
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "3"))
SETTLE_SECONDS = 0.1
CORES = 2
CLASSES = 10
WORKLOADS = ("mlp", "lenet", "vgg", "mobile", "resnet")

Json = dict[str, Any]
Step = Callable[[], object]
Turn = Callable[[], float]  # gives a cost, so less is better


@dataclass(frozen=True)
class Figure:
    name: str
    ours: float
    peer: float
    unit: str
    peer_name: str
    value: float  # what the target bounds
    value_unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None

    def margin(self) -> float | None:
        """1 or more where the target is met; None where there is none."""
        if self.at_least is not None:
            return self.value / self.at_least
        return None if self.at_most is None else self.at_most / self.value


def speedup(name: str, ours: float, peer: float, peer_name: str, at_least: float | None = None) -> Figure:
    return Figure(name, ours * 1e3, peer * 1e3, "ms", peer_name, peer / ours, at_least=at_least)


def workload_path(name: str) -> Path:
    return ROOT / "bench" / "workloads" / f"{name}.json"


@dataclass(frozen=True)
class Job:
    """One step of a workload, as every contender is asked to run it."""

    workload: str
    train: bool = True
    threads: int = CORES
    rows: int | None = None
    dp: bool = False
    dtype: str = "f32"  # of inference, or the precision of training

    def spec(self) -> Json:
        spec: Json = json.loads(workload_path(self.workload).read_text())
        spec["network"]["batch"] = max(spec["network"]["batch"], self.rows or 0)
        if self.train and self.dtype != "f32":
            spec["network"]["precision"] = self.dtype
        if self.dp:
            spec["network"]["optimizer"]["dp"] = {"clip": 1, "noise": 1}
        return spec

    def input_shape(self) -> list[int]:
        network = self.spec()["network"]
        return [self.rows or network["batch"], *network["input"]]


def mean_seconds(step: Step, warm_up: bool = True) -> float:
    """One turn: repeats the step for TURN_SECONDS, and at least once."""
    if warm_up:
        step()
    start = time.perf_counter()
    steps, elapsed = 0, 0.0
    while elapsed < TURN_SECONDS:
        step()
        steps += 1
        elapsed = time.perf_counter() - start
    return elapsed / steps


def take_turns(turns: Sequence[Turn]) -> list[float]:
    """Each contender's best of ROUNDS turns, so that a slow spell of the machine falls on all alike."""
    best = [float("inf")] * len(turns)
    for _ in range(ROUNDS):
        for index, turn in enumerate(turns):
            time.sleep(SETTLE_SECONDS)  # the previous contender's threads stop spinning
            best[index] = min(best[index], turn())
    return best


def native(program: str, *arguments: object, env: dict[str, str] | None = None) -> Any:
    """Runs a program of bench/native/, and gives the JSON that it prints."""
    return json.loads(subprocess.check_output([OUTPUT / program, *map(str, arguments)], env=env))


def process_status(pid: int, field: str) -> int:
    """A number from /proc/PID/status, or 0 if the process has no such field or has gone."""
    try:
        found = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int(found[1]) if found else 0


def children(pid: int) -> list[int]:
    everyone = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
    return [other for other in everyone if process_status(other, "PPid") == pid]


def own_megabytes(pid: int, field: str) -> float:
    return process_status(pid, field) * 1024 / 1e6


def megabytes(pid: int, field: str) -> float:
    """The sum of VmRSS or VmHWM over a process and its descendants."""
    return own_megabytes(pid, field) + sum(megabytes(child, field) for child in children(pid))
