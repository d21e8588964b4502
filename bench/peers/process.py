"""Both ends of the pipe to a peer. It names itself, and then answers each job with one turn's time."""

import dataclasses
import functools
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.measure import ROOT, Job, Step, mean_seconds


class Peer:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self.pid = process.pid
        self.name = self._receive()

    def _receive(self) -> str:
        assert self._process.stdout
        line: str = self._process.stdout.readline()
        if not line:
            raise SystemExit(f"{self._process.args!r} ended with status {self._process.wait()}")
        return line.strip()

    def turn(self, job: Job, variant: str = "") -> float:
        print(json.dumps([dataclasses.asdict(job), variant]), file=self._process.stdin, flush=True)
        return float(self._receive())


@contextmanager
def running_peer(python: str, module: str) -> Iterator[Peer]:
    command = [python, "-B", "-m", f"bench.peers.{module}"]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield Peer(process)


def serve(name: str, prepare: Callable[[Job, str], Step], warm_up: bool) -> None:
    """The peer's main loop. It times itself, so the pipe is no part of a figure."""
    prepared = functools.lru_cache(maxsize=2)(prepare)
    print(name, flush=True)
    for line in sys.stdin:
        job, variant = json.loads(line)
        print(mean_seconds(prepared(Job(**job), variant), warm_up), flush=True)
