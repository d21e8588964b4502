"""Training that the daemon carries out by itself, on one of its datasets."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sealnet._codec import Fields, path_segment, record
from sealnet._endpoint import NotStarted
from sealnet._transport import Request, Transport, call
from sealnet.errors import JobStopped, TransportError, Unavailable

FIRST_PAUSE, LONGEST_PAUSE = 0.01, 0.25


@dataclass(frozen=True)
class JobStatus:
    id: str
    session: str
    dataset: str
    state: Literal["running", "done", "failed", "cancelled"]
    step: int
    steps: int
    batch: int
    # These are None without privacy. `epsilon` was charged at the start, for all the steps.
    epsilon: float | None = None
    epsilon_so_far: float | None = None
    delta: float | None = None
    noise: float | None = None
    clip: float | None = None
    error: Fields | None = None  # its `code` and `message`


@dataclass(frozen=True)
class PrivacyPlan:
    sample_rate: float
    steps: int
    delta: float
    noise: float
    epsilon: float  # what a job is charged
    epsilon_rdp: float  # the looser Rényi bound


class Job:
    """Made by `Session.start_job` or `Client.job`. It runs on whether or not anyone waits for it."""

    def __init__(self, transport: Transport, job_id: str) -> None:
        self._transport, self._path = transport, f"/v1/jobs/{path_segment(job_id)}"
        self.id = job_id

    def __repr__(self) -> str:
        return f"<sealnet.Job {self.id}>"

    def status(self) -> JobStatus:
        return record(JobStatus, call(self._transport, "GET", self._path))

    def cancel(self) -> JobStatus:
        """The session keeps the steps so far. No epsilon is given back."""
        reply = self._transport.send(Request("DELETE", self._path, is_guarded=True))
        return record(JobStatus, reply.fields())

    def wait(
        self,
        progress: Callable[[JobStatus], object] | None = None,
        *,
        timeout: float | None = None,
        outage: float = 600,
    ) -> JobStatus:
        """Returns once it is done, and calls `progress` whenever it has moved.

        Raises JobStopped if it fails or is cancelled, and TimeoutError after `timeout` seconds. A daemon
        that is silent for less than `outage` seconds, as in a restart, is waited for.
        """
        started = heard = time.monotonic()
        last, pause = None, FIRST_PAUSE
        while True:
            try:
                status = self.status()
            except (TransportError, Unavailable, NotStarted):
                if time.monotonic() - heard >= outage:
                    raise
            else:
                heard = time.monotonic()
                if progress and status != last:
                    progress(status)
                if status.state != "running":
                    return _ended(status)
                last = status
            if timeout is not None and time.monotonic() - started >= timeout:
                raise TimeoutError(f"job {self.id} has not ended after {timeout} s; it is not cancelled")
            time.sleep(pause)
            pause = min(pause + FIRST_PAUSE, LONGEST_PAUSE)


def _ended(status: JobStatus) -> JobStatus:
    if status.state == "done":
        return status
    cause = status.error or {}
    message = f"job {status.id} {status.state} at step {status.step} of {status.steps}"
    raise JobStopped(f"{message}: {cause['message']}" if cause else message, cause.get("code", status.state))
