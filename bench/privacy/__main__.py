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
SHORT_FORMS = {"audit-short": audit.run_short}  # run only when named


def main() -> None:
    known = PARTS | SHORT_FORMS
    parser = argparse.ArgumentParser(prog="bench.privacy", description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(known))
    names = parser.parse_args().parts or list(PARTS)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(known)}")

    failures = []
    with running_daemon(CORES) as daemon, Client(state_dir=daemon.state) as client:
        for name in names:
            print(f"== {name}", flush=True)
            evidence = known[name](client)
            print(evidence.table(), flush=True)
            failures += [f"{name}: {failure}" for failure in evidence.failures]
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
