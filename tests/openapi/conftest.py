"""A real daemon on loopback. $BUILD holds the programs."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from stage import Stage

BUILD = Path(os.environ.get("BUILD", Path(__file__).parents[2] / "build")).resolve()


def close_objects(node):
    """A reply's schema admits fields of later releases. Here, one that it does not name is a fault."""
    if isinstance(node, list):
        return [close_objects(item) for item in node]
    if not isinstance(node, dict):
        return node
    closed = {key: close_objects(value) for key, value in node.items()}
    return {"additionalProperties": False} | closed if "properties" in node else closed


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    state = tmp_path_factory.mktemp("daemon") / "state"
    flags = ["--state-dir", state, "--listen", "127.0.0.1:0", "--threads", "1", "--session-memory", "64M"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SEALNET_")}
    with (
        open(f"{state}.log", "w") as log,
        subprocess.Popen([BUILD / "sealnetd", *flags], stderr=log, env=environment) as daemon,
    ):
        try:
            while not (state / "endpoint").exists():
                assert daemon.poll() is None, Path(log.name).read_text()
                time.sleep(0.01)
            yield Stage(*((state / name).read_text().strip() for name in ("endpoint", "admin.token")))
        finally:
            daemon.terminate()
    assert daemon.returncode == 0


@pytest.fixture(scope="session")
def strict_document(stage):
    return close_objects(stage.document)
