"""What a part of the evidence finds, and the command line that runs such parts."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Evidence:
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            self.failures.append(otherwise)

    def table(self) -> str:
        """In Markdown, as the docs have it."""
        header, *body = ("| " + " | ".join(cells) + " |" for cells in [self.columns, *self.rows])
        return "\n".join([header, "|---" * len(self.columns) + "|", *body])


Parts = dict[str, Callable[[], Evidence]]


def run_parts(program: str, parts: Parts, only_if_named: Parts | None = None) -> None:
    known = parts | (only_if_named or {})
    parser = argparse.ArgumentParser(prog=program, description="Runs the parts named, or all of them.")
    parser.add_argument("parts", nargs="*", help=", ".join(known))
    names = parser.parse_args().parts or list(parts)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(known)}")

    failures = []
    for name in names:
        print(f"== {name}", flush=True)
        evidence = known[name]()
        print(evidence.table(), flush=True)
        failures += [f"{name}: {failure}" for failure in evidence.failures]
    if failures:
        raise SystemExit("\n".join(failures))
