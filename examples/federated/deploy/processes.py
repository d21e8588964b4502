"""Programs that outlive the command that starts them, each with its own log and process group."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

WAIT_SECONDS = 90


def _identity(pid: int) -> str | None:
    """The id and the start time, since ids are reused. None once the process has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == "Z" else f"{pid} {fields[18]}"


def wait_until(holds: Callable[[], object], what: str, seconds: float = WAIT_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)


class Process:
    def __init__(self, folder: Path, name: str) -> None:
        self.name, self.log, self._record = name, folder / f"{name}.log", folder / f"{name}.pid"

    def pid(self) -> int | None:
        """None unless it is running."""
        with suppress(FileNotFoundError, ValueError):
            identity = self._record.read_text()
            pid = int(identity.partition(" ")[0])
            return pid if _identity(pid) == identity else None
        return None

    def start(self, command: Sequence[object], environment: Mapping[str, str]) -> None:
        """Does nothing if it is running."""
        if self.pid():
            return
        self.log.parent.mkdir(exist_ok=True)
        with self.log.open("w") as log:
            words, no_input = [str(word) for word in command], subprocess.DEVNULL
            child = subprocess.Popen(
                words, stdin=no_input, stdout=log, stderr=log, env=environment, start_new_session=True
            )
        self._record.write_text(_identity(child.pid) or "")

    def await_line(self, text: str) -> None:
        wait_until(lambda: not self.pid() or text in self.log.read_text(), f"{self.name}; see {self.log}")
        if not self.pid():
            raise ChildProcessError(f"{self.name} has ended:\n{self.log.read_text()}")


def _send(send: Callable[[int, int], None], pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            send(pid, number)


def stop(processes: Iterable[Process], number: int = signal.SIGTERM) -> None:
    """Signals each, and once they have ended or had their time, kills what is left of each group."""
    running = {pid: process for process in processes if (pid := process.pid())}
    _send(os.kill, running, number)
    try:
        wait_until(lambda: not any(process.pid() for process in running.values()), "the processes to end")
    finally:
        _send(os.killpg, running, signal.SIGKILL)
