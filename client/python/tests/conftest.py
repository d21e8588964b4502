"""Real daemons on loopback. $BUILD holds the programs."""

import importlib.util
import os
import re
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import sealnet

ROOT = Path(__file__).parents[3]
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()

collect_ignore = [] if importlib.util.find_spec("torch") else ["torch_extra"]


@contextmanager
def running_daemon(state, *flags):
    command = [BUILD / "sealnetd", "--state-dir", state, "--listen", "127.0.0.1:0", "--threads", "2", *flags]
    with open(f"{state}.log", "a") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            with sealnet.Client(state_dir=state, retries=30, retry_wait_ms=30000) as client:
                client.health()
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("SEALNET_") and name != "SEALNET_BACKEND":
                patch.delenv(name)
        patch.setenv("PATH", str(BUILD), prepend=os.pathsep)
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("daemon") / "state"
    with running_daemon(folder):
        yield folder


@pytest.fixture
def client(state):
    with sealnet.Client(state_dir=state) as client:
        yield client


@pytest.fixture
def start_daemon():
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(running_daemon(*arguments))


@pytest.fixture
def run_documented(state, tmp_path, monkeypatch):
    """Runs the blocks of a page of docs/ that are marked with a name, in order and in one scope."""
    monkeypatch.setenv("SEALNET_STATE_DIR", str(state))
    monkeypatch.chdir(tmp_path)

    def run(name, page_name="python.md"):
        page, scope = (ROOT / "docs" / page_name).read_text(), {}
        blocks = re.findall(rf"<!-- tested: {name} -->\n```(\w+)\n(.*?)```", page, re.DOTALL)
        assert blocks
        for language, code in blocks:
            if language == "sh":
                subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
            else:
                exec(code, scope)
        return scope

    return run
