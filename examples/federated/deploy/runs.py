"""`flwr run` on a local federation, for the tests and the benchmarks."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from deploy.layout import CONNECTION
from deploy.local import Federation
from deploy.processes import Process, stop, wait_until

EXAMPLE = Path(__file__).resolve().parent.parent


@contextmanager
def running(federation: Federation) -> Iterator[None]:
    """Brings it up, and afterwards ends it with any run that is left."""
    try:
        federation.up()
        yield
    finally:
        stop([federation.process("run")])
        federation.down()


def installed_app(federation: Federation, server_app: str, client_app: str) -> Path:
    """An app with no code of its own: each part is a MODULE:NAME on the federation's PYTHONPATH."""
    folder = Path(tempfile.mkdtemp(prefix="app-", dir=federation.layout.folder))
    app = {"publisher": "sealnet", "components": {"serverapp": server_app, "clientapp": client_app}}
    project = {"project": {"name": "installed", "version": "1.0.0"}, "tool": {"flwr": {"app": app}}}
    (folder / "pyproject.toml").write_text(tomli_w.dumps(project))
    return folder


def start(federation: Federation, app: Path = EXAMPLE, **config: object) -> Process:
    command = ["flwr", "run", app, CONNECTION, "--stream"]
    for setting in tomli_w.dumps(config).splitlines():
        command += ["--run-config", setting.replace(" = ", "=", 1)]
    environment = federation.environment(federation.layout.operator) | {"PYTHONUNBUFFERED": "1"}
    run = federation.process("run")
    run.start(command, environment)
    return run


def finish(run: Process, seconds: float) -> str:
    """Gives its log. `flwr run` exits with 0 even if the app fails."""
    wait_until(lambda: not run.pid(), f"the run; see {run.log}", seconds)
    log = run.log.read_text()
    if "Exit Code" in log or "Successfully started run" not in log:
        raise ChildProcessError(f"the run failed:\n{log}")
    return log
