"""A federation on loopback: a daemon and a SuperNode for each site, the aggregator and the SuperLink."""

import json
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from sealnet import Client

from deploy.layout import AGGREGATOR, CONNECTION, SUPERLINK, Layout
from deploy.processes import Process, stop
from deploy.provision import provision

HOST = "127.0.0.1"
RECORD = "federation.json"
OFFLINE = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}


def _free_ports(names: Iterable[str]) -> dict[str, int]:
    with ExitStack() as held:
        return {name: held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for name in names}


def forget_other_daemons() -> None:
    """The user's SEALNET_ variables would lend these daemons and their clients another's token or pin."""
    for name in [name for name in os.environ if name.startswith("SEALNET_")]:
        del os.environ[name]


def node_name(site: str) -> str:
    return f"{site}-node"


class Federation:
    """One that `create` has recorded in a folder. `sealnetd` comes from the PATH."""

    def __init__(self, folder: Path) -> None:
        forget_other_daemons()
        record = json.loads((folder / RECORD).read_bytes())
        self.layout = Layout(folder.resolve(), **record["layout"])
        self.ports: dict[str, int] = record["ports"]
        self.daemons = [AGGREGATOR, *self.layout.site_names]
        self.flower_programs = Path(sys.executable).parent
        self.superlink_address = self.address(SUPERLINK)  # or a proxy in front of it

    @classmethod
    def create(cls, layout: Layout) -> "Federation":
        layout.folder.mkdir(parents=True, exist_ok=True)
        if any(layout.folder.iterdir()):
            raise FileExistsError(f"{layout.folder} is not empty")
        layout.folder.chmod(0o700)
        names = [AGGREGATOR, SUPERLINK, *layout.site_names, *map(node_name, layout.site_names)]
        choices = {name: value for name, value in asdict(layout).items() if name != "folder"}
        (layout.folder / RECORD).write_text(json.dumps({"layout": choices, "ports": _free_ports(names)}))
        return cls(layout.folder)

    def address(self, name: str) -> str:
        return f"{HOST}:{self.ports[name]}"

    def process(self, name: str) -> Process:
        return Process(self.layout.folder / "processes", name)

    def aggregator(self) -> Client:
        """With the server app's key."""
        return Client(**json.loads((self.layout.server / "daemon.json").read_bytes()))

    def environment(self, home: Path) -> dict[str, str]:
        """Flower finds its own programs by the PATH."""
        path = f"{self.flower_programs}{os.pathsep}{os.environ['PATH']}"
        return os.environ | OFFLINE | {"FLWR_HOME": str(home), "PATH": path}

    def up(self) -> None:
        """Starts whatever is not running."""
        self.start_daemons()
        self._start_superlink()
        for site in self.layout.site_names:
            self._start_node(site)
        for site in self.layout.site_names:
            self.process(node_name(site)).await_line("SuperNode ID")
        settings = OFFLINE | {"FLWR_HOME": str(self.layout.operator)}
        lines = (f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
        (self.layout.folder / "env").write_text("".join(lines))

    def down(self) -> None:
        """Leaves the folder, from which `up` carries on. The nodes go first, so that they can sign off."""
        stop(self.process(node_name(site)) for site in self.layout.site_names)
        stop(map(self.process, [SUPERLINK, *self.daemons]))

    def start_daemon(self, name: str) -> None:
        layout = self.layout
        threads = max(len(os.sched_getaffinity(0)) // layout.sites, 1)  # the sites share the cores
        command = ["sealnetd", "--state-dir", layout.state(name), "--listen", self.address(name)]
        command += ["--tls", "on" if layout.tls else "auto", "--threads", threads]
        layout.state(name).parent.mkdir(exist_ok=True)
        self.process(name).start(command, self.environment(layout.folder))
        self.process(name).await_line("listens on")

    def start_daemons(self) -> None:
        """And provisions them, the first time."""
        for name in self.daemons:
            self.start_daemon(name)
        scheme = "https" if self.layout.tls else "http"
        urls = {name: f"{scheme}://{self.address(name)}" for name in self.daemons}
        provision(self.layout, urls, self.superlink_address)

    def _start_superlink(self) -> None:
        superlink, server = self.process(SUPERLINK), self.layout.server
        if superlink.pid():
            return
        certificate = server / "superlink.crt"
        tls = ["--ssl-ca-certfile", certificate, "--ssl-certfile", certificate]
        tls += ["--ssl-keyfile", server / "superlink.key", "--enable-supernode-auth"]
        command = ["flower-superlink", "--host", HOST, "--port", self.ports[SUPERLINK]]
        command += [
            "--disable-runtime-dependency-installation",
            *(tls if self.layout.tls else ["--insecure"]),
        ]
        superlink.start(command, self.environment(server / "flower") | {"FEDERATION_SERVER": str(server)})
        superlink.await_line("Uvicorn running")
        for key in self.layout.operator.glob("*.pub"):
            register = ["flwr", "supernode", "register", str(key), CONNECTION]
            subprocess.run(register, env=self.environment(self.layout.operator), check=True)

    def _start_node(self, site: str) -> None:
        folder, name = self.layout.node(site), node_name(site)
        tls = ["--root-certificates", folder / "superlink.crt"]
        tls += ["--auth-supernode-private-key", folder / "node.key"]
        command: list[object] = ["flower-supernode", "--superlink", self.superlink_address]
        command += ["--host", HOST, "--port", self.ports[name], "--node-config", f'sealnet-site="{folder}"']
        command += tls if self.layout.tls else ["--insecure"]
        self.process(name).start(command, self.environment(folder / "flower"))
