"""Runs the image that build.sh left in $IMAGE_FOLDER, as docker/compose.yaml would."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path

from container import SECONDS, Container, Image, wait_until

PROJECT = Path(__file__).resolve().parents[2]
IMAGE = Image(Path(os.environ["IMAGE_FOLDER"]))
STATE = "/var/lib/sealnet"
MAX_BYTES_ABOVE_BASE = 40_000_000

XOR_TABLE = "a,b,differ\n" + "0,0,no\n0,1,yes\n1,0,yes\n1,1,no\n" * 8
XOR_NETWORK = {
    "network": {"input": [2], "batch": 8, "seed": 1, "optimizer": {"type": "adam", "lr": 0.1}},
    "layers": [
        {"type": "dense", "outputs": 16, "activation": "tanh"},
        {"type": "dense", "outputs": 2},
        {"type": "softmax"},
    ],
}
CHANGES_A_FILE = re.compile(
    r"O_WRONLY|O_RDWR|O_CREAT|O_TRUNC|^\d+ +(creat|mkdir|mknod|rmdir|(un|sym)?link|rename|truncate|f?ch(mod|own)|utime)"
)


def files_of(root: Path) -> dict[Path, os.stat_result]:
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return {path.relative_to(root): path.lstat() for path in paths}


class Contents(unittest.TestCase):
    def test_size_above_the_base(self) -> None:
        # A layer holds the whole of each file that it changes.
        base = {path: (file.st_size, int(file.st_mtime)) for path, file in files_of(IMAGE.base).items()}
        image = files_of(IMAGE.root)
        size = sum(
            file.st_size
            for path, file in image.items()
            if base.get(path) != (file.st_size, int(file.st_mtime))
        )
        print(f"{size / 1e6:.1f} MB", end=" ", flush=True)
        self.assertGreater(size, image[Path("usr/local/bin/sealnetd")].st_size)
        self.assertLessEqual(size, MAX_BYTES_ABOVE_BASE)

    def test_declares_its_volume_and_port_and_holds_no_key(self) -> None:
        self.assertEqual(list(IMAGE.config["Volumes"]), [STATE])
        self.assertEqual(list(IMAGE.config["ExposedPorts"]), ["7878/tcp"])
        self.assertEqual(os.listdir(f"{IMAGE.root}{STATE}"), [])

    def test_dockers_profile_has_every_call_that_the_sandbox_names(self) -> None:
        source = (PROJECT / "server/common/syscall_filter.c").read_text()
        ours = set(re.findall(r"(?:SCMP_SYS\(|ALLOW_IF\(self, |\bSYS_)(\w+)", source)) - {"call"}
        self.assertLessEqual({"futex", "clone", "seccomp"}, ours)
        self.assertEqual(ours - {name for rule in IMAGE.rules for name in rule["names"]}, set())

    def test_compose_files_are_valid_and_hardened(self) -> None:
        for file in ["docker/compose.yaml", "examples/federated/compose.yaml"]:
            command = ["docker-compose", "-f", str(PROJECT / file), "config"]
            resolved = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            for setting in [r"read_only: true", r"cap_drop:\s+- ALL", r"no-new-privileges:true", STATE]:
                self.assertRegex(resolved, setting)
            self.assertNotRegex(resolved, "cap_add|privileged|unconfined")


class Running(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.volume, self.work = self.folder / "volume", self.folder / "work"
        subprocess.run(["cp", "-a", f"{IMAGE.root}{STATE}", self.volume], check=True)  # as Docker fills one
        self.work.mkdir()
        shutil.chown(self.work, IMAGE.uid)
        (self.work / "xor.csv").write_text(XOR_TABLE)
        (self.work / "xor.json").write_text(json.dumps(XOR_NETWORK))

    def create(self, arguments: Sequence[str] = (), tracer: Sequence[str] = ()) -> Container:
        container = Container(IMAGE, {STATE: self.volume}, arguments, tracer)
        self.addCleanup(container.remove)
        return container

    def start(self, tracer: Sequence[str] = ()) -> Container:
        container = self.create(tracer=tracer)
        wait_until(lambda: not container.is_running() or (self.volume / "endpoint").exists())
        self.assertTrue(container.is_running() and self.is_healthy(container), container.log())
        return container

    def is_healthy(self, container: Container) -> bool:
        form, *command = IMAGE.config["Healthcheck"]["Test"]
        self.assertEqual(form, "CMD")
        return container.run(command, variables=["SEALNET_RETRIES=0"]).returncode == 0

    def credentials(self, container: Container) -> list[str]:
        """Follows the first start's log. Only a daemon that listens on every address answers on 127.0.0.2."""
        (pin,) = re.findall(r"sha256//[\w+/]{43}=", container.log())
        (reading,) = re.findall(r"`(cat [^`]+)`", container.log())
        token = container.run(reading.split()).stdout.strip()
        self.assertNotIn(token, container.log())
        return ["SEALNET_URL=https://127.0.0.2:7878", f"SEALNET_PIN={pin}", f"SEALNET_TOKEN={token}"]

    def call(
        self, container: Container, variables: list[str], words: str
    ) -> subprocess.CompletedProcess[str]:
        """From a second container, which lacks the volume."""
        return container.run(["sealnet", *words.split()], {"/mnt": self.work}, [*variables, "TMPDIR=/mnt"])

    def sealnet(self, container: Container, variables: list[str], words: str) -> str:
        result = self.call(container, variables, words)
        self.assertEqual(result.returncode, 0, result.stderr + container.log())
        return result.stdout

    def train_session(self, container: Container, variables: list[str]) -> str:
        """Trains past the session's last checkpoint, and returns its id."""
        data = "--data /mnt/xor.csv --label differ --epochs 20 --out /mnt/xor.age"
        self.sealnet(container, variables, f"train --network /mnt/xor.json --no-owner {data}")
        session = self.sealnet(container, variables, "sessions load /mnt/xor.age").strip()
        self.sealnet(container, variables, f"train --session {session} {data}")
        return session

    def test_trains_stops_cleanly_and_resumes_in_a_new_container(self) -> None:
        first = self.start()
        variables = self.credentials(first)
        session = self.train_session(first, variables)
        self.assertEqual(first.stop(), 0, first.log())
        self.assertNotIn("ended by signal", first.log())

        second = self.start()
        self.assertNotIn("made an admin token", second.log())
        shown = json.loads(self.sealnet(second, variables, f"sessions show {session} --json"))
        self.assertEqual(shown["step"], 160)
        for source in [f"--session {session}", "--model /mnt/xor.age"]:
            answers = self.sealnet(second, variables, f"predict {source} --data /mnt/xor.csv")
            self.assertEqual(answers.split(), ["no", "yes", "yes", "no"] * 8)
        self.assertEqual(second.stop(), 0, second.log())

    def test_refuses_plain_http_and_is_refused_under_a_wrong_pin(self) -> None:
        container = self.start()
        url, pin, token = self.credentials(container)
        self.sealnet(container, [url, pin, token], "info")
        for wrong in [[url, f"SEALNET_PIN=sha256//{'A' * 43}="], [url.replace("https", "http")]]:
            self.assertEqual(self.call(container, [*wrong, token, "SEALNET_RETRIES=0"], "info").returncode, 1)

    def test_writes_only_to_its_volume(self) -> None:
        # The trace also shows attempts, which the read-only root would refuse unseen.
        trace = self.folder / "trace"
        container = self.start(tracer=["strace", "-fyqq", "--trace=%file", f"--output={trace}"])
        self.train_session(container, self.credentials(container))
        self.assertEqual(container.stop(), 0, container.log())

        _, calls = trace.read_text().split('execve("/usr/local/bin/sealnetd"', 1)
        changes = [line for line in calls.splitlines() if CHANGES_A_FILE.search(line)]
        self.assertTrue(any("checkpoints/" in line for line in changes))
        self.assertEqual([line for line in changes if STATE not in line and "EEXIST" not in line], [])

    def test_has_no_privilege_and_keeps_its_own_sandbox(self) -> None:
        container = self.start()
        self.train_session(container, self.credentials(container))
        processes = {process["Name"]: process for process in container.processes()}
        self.assertEqual(set(processes), {"sealnetd", "sealnet-front", "sealnet-worker"})
        self.assertEqual(processes["sealnetd"]["Pid"], "1")
        for name, process in processes.items():
            self.assertNotIn("0", process["Uid"].split() + process["Gid"].split())
            self.assertEqual({int(value, 16) for field, value in process.items() if field[:3] == "Cap"}, {0})
            own_filters = int(process["Seccomp_filters"]) - int(processes["sealnetd"]["Seccomp_filters"])
            self.assertEqual(own_filters, name != "sealnetd")

    def test_the_stand_in_enforces_the_profile_and_the_read_only_root(self) -> None:
        container = self.start()
        self.assertEqual(container.run(["unshare", "--user", "true"]).returncode, 128 + signal.SIGSYS)
        self.assertIn("Read-only file system", container.run(["touch", "/tmp/file"]).stderr)

    def test_health_check_fails_when_nothing_answers(self) -> None:
        container = self.start()
        (self.volume / "endpoint").write_text("https://127.0.0.1:7879\n")
        self.assertFalse(self.is_healthy(container))

    def test_collects_orphans_and_replaces_its_front(self) -> None:
        container = self.start()
        (front,) = (process["Pid"] for process in container.processes() if process["Name"] == "sealnet-front")
        inside = ["nsenter", f"--target={container.pid}", "--pid"]
        subprocess.run([*inside, "sh", "-c", f"sleep 0.1 & sleep 0.1 & kill -KILL {front}"], check=True)

        def has_recovered() -> bool:
            names = [process["Name"] for process in container.processes() if process["Pid"] != front]
            return sorted(names) == ["sealnet-front", "sealnetd"]

        self.assertTrue(wait_until(has_recovered), [process["Name"] for process in container.processes()])
        self.assertTrue(self.is_healthy(container))

    def test_a_volume_of_roots_is_refused_with_a_remedy_that_works(self) -> None:
        os.chown(self.volume, 0, 0)
        self.volume.chmod(0o777)
        container = self.create()
        self.assertEqual(container.process.wait(SECONDS), 1)
        self.assertIn(f"{STATE} belongs to user 0, and sealnetd runs as user {IMAGE.uid}", container.log())

        container = self.create(["--state-dir", f"{STATE}/inner"])
        self.assertTrue(wait_until((self.volume / "inner/endpoint").exists), container.log())
        self.assertEqual(container.stop(), 0, container.log())
