"""A daemon of the benchmark's own on loopback, and sessions that are stepped through HTTP."""

import json
import math
import random
import shutil
import subprocess
import tempfile
import time
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from bench.measure import BUILD, CLASSES, Job, mean_seconds

START_SECONDS = 30


@dataclass(frozen=True)
class Daemon:
    pid: int
    state: Path


@contextmanager
def daemon_on(state: Path, threads: int) -> Iterator[Daemon]:
    log = state.with_suffix(".log")
    flags = ["--state-dir", str(state), "--listen", "127.0.0.1:0", "--threads", str(threads)]
    with log.open("w") as sink, subprocess.Popen([BUILD / "sealnetd", *flags], stderr=sink) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (state / "endpoint").exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"sealnetd did not start:\n{log.read_text()}")
                time.sleep(0.01)
            yield Daemon(process.pid, state)
        finally:
            process.terminate()


@contextmanager
def running_daemon(threads: int, like: Path | None = None) -> Iterator[Daemon]:
    """On a new state folder, or on a copy of a stopped daemon's."""
    with tempfile.TemporaryDirectory(prefix="sealnet-bench-") as folder:
        state = Path(folder, "state")
        if like:
            shutil.copytree(like, state)
        with daemon_on(state, threads) as daemon:
            yield daemon


def random_rows(job: Job) -> bytes:
    """The safetensors body of a step or a prediction."""
    shape = job.input_shape()
    data = array("f", (random.random() for _ in range(math.prod(shape)))).tobytes()
    tensors = {"input": {"dtype": "F32", "shape": shape, "data_offsets": [0, len(data)]}}
    if job.train:
        labels = array("i", (row % CLASSES for row in range(shape[0]))).tobytes()
        offsets = [len(data), len(data) + len(labels)]
        tensors["labels"] = {"dtype": "I32", "shape": shape[:1], "data_offsets": offsets}
        data += labels
    header = json.dumps(tensors).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header + data


class Connection:
    """One connection, with the admin token."""

    def __init__(self, daemon: Daemon) -> None:
        self._connection = HTTPConnection(urlsplit((daemon.state / "endpoint").read_text().strip()).netloc)
        self._authorization = "Bearer " + (daemon.state / "admin.token").read_text().strip()

    def call(
        self, method: str, path: str, body: bytes | None = None, media_type: str = "", accept: str = ""
    ) -> bytes:
        headers = {"Authorization": self._authorization, "Content-Type": media_type, "Accept": accept}
        self._connection.request(
            method, path, body, {name: value for name, value in headers.items() if value}
        )
        response = self._connection.getresponse()
        reply = response.read()
        if response.status >= 300:
            raise SystemExit(f"{method} {path}: {response.status} {reply.decode()}")
        return reply

    def post(self, path: str, body: bytes, media_type: str) -> bytes:
        return self.call("POST", path, body, media_type)


class Session:
    """Runs a job under the default policy, on a connection of its own."""

    def __init__(self, daemon: Daemon, job: Job) -> None:
        self._connection = Connection(daemon)
        self._rows = random_rows(job)
        created = self._connection.post("/v1/sessions", json.dumps(job.spec()).encode(), "application/json")
        self.id: str = json.loads(created)["id"]
        if not job.train and job.dtype != "f32":
            self._quantize(job)
        self._route = f"/v1/sessions/{self.id}/{'step' if job.train else 'predict'}"

    def _quantize(self, job: Job) -> None:
        request: dict[str, object] = {"dtype": job.dtype}
        if job.dtype == "int8":
            request["input"] = [random.random() for _ in range(math.prod(job.input_shape()))]
        self._connection.post(
            f"/v1/sessions/{self.id}/quantize", json.dumps(request).encode(), "application/json"
        )

    def step(self) -> None:
        self._connection.post(self._route, self._rows, "application/x-safetensors")

    def turn(self) -> float:
        return mean_seconds(self.step)
