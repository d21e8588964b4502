"""The example's federation, for as long as a part needs it."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deploy import runs
from deploy.layout import Layout
from deploy.local import Federation

SITES = 4
RUN_SECONDS = 3600


@contextmanager
def running_federation(split: str, python: str = sys.executable) -> Iterator[Federation]:
    """Flower is the one beside `python`. Every round needs every site."""
    with tempfile.TemporaryDirectory(prefix="sealnet-flower-") as folder:
        federation = Federation.create(Layout(Path(folder), SITES, SITES, split))
        federation.flower_programs = Path(python).parent
        with runs.running(federation):
            yield federation
