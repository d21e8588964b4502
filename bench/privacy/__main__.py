"""Runs the parts named, or all of them, each against a daemon of its own."""

from collections.abc import Callable
from functools import partial

from sealnet import Client

from bench.daemon import running_daemon
from bench.evidence import Evidence, Parts, run_parts
from bench.measure import CORES
from bench.privacy import accuracy, audit, membership


def on_a_daemon(part: Callable[[Client], Evidence]) -> Evidence:
    with running_daemon(CORES) as daemon, Client(state_dir=daemon.state) as client:
        return part(client)


PARTS: Parts = {
    "accuracy": partial(on_a_daemon, accuracy.run),
    "audit": partial(on_a_daemon, audit.run),
    "membership": partial(on_a_daemon, membership.run),
}

if __name__ == "__main__":
    run_parts("bench.privacy", PARTS, {"audit-short": partial(on_a_daemon, audit.run_short)})
