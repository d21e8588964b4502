"""Runs the parts named, or all of them, against a daemon of their own."""

import argparse
from collections.abc import Callable

from sealnet import Client

from bench.daemon import running_daemon
from bench.measure import CORES
from bench.privacy import accuracy, audit, membership
from bench.privacy.evidence import Evidence

PARTS: dict[str, Callable[[Client], Evidence]] = {
    "accuracy": accuracy.run,
    "audit": audit.run,
    "membership": membership.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.privacy", description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    names = parser.parse_args().parts or list(PARTS)
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")

    failures = []
    with running_daemon(CORES) as daemon, Client(state_dir=daemon.state) as client:
        for name in names:
            print(f"== {name}", flush=True)
            evidence = PARTS[name](client)
            print(evidence.table(), flush=True)
            failures += [f"{name}: {failure}" for failure in evidence.failures]
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
