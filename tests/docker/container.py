"""Stands in for `docker run --read-only --cap-drop ALL --security-opt no-new-privileges`, with bubblewrap."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

import seccomp_profile

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
LOCKED_BYTES = 65536  # the least that an engine's containers may lock
SECONDS = 60

Mounts = Mapping[str, Path]  # by the path inside


def wait_until(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class Image:
    """What build.sh left in a folder. SECCOMP_PROFILE names another profile than the one there."""

    def __init__(self, folder: Path) -> None:
        self.root, self.base = (folder / "root").resolve(), (folder / "base").resolve()
        self.config = json.loads((folder / "config.json").read_text())["Docker"]["config"]
        self.uid, self.gid = map(int, self.config["User"].split(":"))
        self.rules = seccomp_profile.read_rules(
            Path(os.environ.get("SECCOMP_PROFILE", folder / "seccomp.json"))
        )
        self.filter = folder / "seccomp.bpf"
        seccomp_profile.write_filter(self.rules, self.filter)

    def confine(self, filter_file: IO[bytes], mounts: Mounts, variables: Sequence[str] = ()) -> list[str]:
        """bwrap's arguments, up to the command. setpriv needs three capabilities to give up all of them."""
        words = ["--ro-bind", str(self.root), "/", "--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]
        for inside, outside in mounts.items():
            words += ["--bind", str(outside), inside]
        words += ["--chdir", self.config["WorkingDir"] or "/", "--clearenv", "--new-session"]
        for variable in [f"PATH={PATH}", *self.config["Env"], *variables]:
            words += ["--setenv", *variable.split("=", 1)]
        words += ["--seccomp", str(filter_file.fileno()), "--cap-drop", "ALL"]
        words += "--cap-add CAP_SETUID --cap-add CAP_SETGID --cap-add CAP_SETPCAP".split()
        words += [
            "prlimit",
            f"--memlock={LOCKED_BYTES}",
            "setpriv",
            f"--reuid={self.uid}",
            f"--regid={self.gid}",
        ]
        return words + "--clear-groups --bounding-set=-all --inh-caps=-all --no-new-privs".split()


class Container:
    """The image's entrypoint as process 1, in a network of its own that has only loopback."""

    def __init__(
        self, image: Image, mounts: Mounts, arguments: Sequence[str] = (), tracer: Sequence[str] = ()
    ) -> None:
        self.image, self.mounts = image, mounts
        self.output = tempfile.TemporaryFile("a+")
        command = image.config["Entrypoint"] + list(arguments or image.config["Cmd"] or [])
        info, info_writer = os.pipe()
        with image.filter.open("rb") as filter_file, open(info) as info_file:
            apart = [
                "--unshare-pid",
                "--as-pid-1",
                "--unshare-net",
                "--unshare-ipc",
                "--info-fd",
                str(info_writer),
            ]
            self.process = subprocess.Popen(
                [*tracer, "bwrap", *apart, *image.confine(filter_file, mounts), *command],
                pass_fds=[filter_file.fileno(), info_writer],
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                stderr=self.output,
            )
            os.close(info_writer)
            text = ""
            while "}" not in text and (line := info_file.readline()):  # a tracer keeps the pipe open
                text += line
        if not text:
            raise RuntimeError(f"bwrap did not start: {self.log()}")
        self.pid: int = json.loads(text)["child-pid"]

    def log(self) -> str:
        self.output.seek(0)
        return self.output.read()

    def is_running(self) -> bool:
        return self.process.poll() is None

    def run(
        self, command: Sequence[str], mounts: Mounts | None = None, variables: Sequence[str] = ()
    ) -> subprocess.CompletedProcess[str]:
        """Like `docker exec`; with other mounts, like a second container on the same network."""
        with self.image.filter.open("rb") as filter_file:
            confined = self.image.confine(filter_file, self.mounts if mounts is None else mounts, variables)
            return subprocess.run(
                ["nsenter", f"--target={self.pid}", "--net", "bwrap", "--unshare-pid", *confined, *command],
                pass_fds=[filter_file.fileno()],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=SECONDS,
                check=False,
            )

    def processes(self) -> list[dict[str, str]]:
        """The fields of /proc/PID/status, for each process inside, zombies too."""
        found = []
        for path in Path(f"/proc/{self.pid}/root/proc").glob("[0-9]*/status"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                fields = (line.partition(":") for line in path.read_text().splitlines())
                found.append({name: value.strip() for name, _, value in fields})
        return found

    def stop(self) -> int:
        os.kill(self.pid, signal.Signals[self.image.config["StopSignal"]])
        return self.process.wait(SECONDS)

    def remove(self) -> None:
        if self.is_running():
            os.kill(self.pid, signal.SIGKILL)
        self.process.wait()
        self.output.close()
