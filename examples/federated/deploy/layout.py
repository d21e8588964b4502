"""A federation's choices, and where each party keeps its files."""

from dataclasses import dataclass
from pathlib import Path

AGGREGATOR, SUPERLINK = "aggregator", "superlink"
# Named in every `flwr` command. Given no name and no config, it would start a SuperLink of its own.
CONNECTION = "federation"


@dataclass(frozen=True)
class Layout:
    folder: Path
    sites: int = 4
    min_sites: int = 3
    split: str = "even"
    rows: int | None = None  # over all sites; None is all 60,000
    epsilon: float | None = None  # each site's budget
    owner: str | None = None  # an age recipient that can open the model too
    tls: bool = False

    @property
    def site_names(self) -> list[str]:
        return [f"site-{number}" for number in range(1, self.sites + 1)]

    @property
    def server(self) -> Path:
        """The SuperLink's and the server app's."""
        return self.folder / "server"

    @property
    def operator(self) -> Path:
        """FLWR_HOME for `flwr run`."""
        return self.folder / "operator"

    def state(self, daemon: str) -> Path:
        return self.folder / "daemons" / daemon

    def node(self, site: str) -> Path:
        """A SuperNode's and its client app's."""
        return self.folder / "nodes" / site
