"""Runs the parts named, or all of them."""

import argparse
import os
from collections.abc import Callable, Iterator

from bench import report
from bench.measure import CORES, Figure
from bench.parts import accounting, averaging, engine, memory, precision, speed

PARTS: dict[str, Callable[[], Iterator[Figure]]] = {
    "nodes": engine.nodes,
    "kernels": engine.kernels,
    "overhead": engine.overhead,
    "pytorch": speed.pytorch,
    "darknet": speed.darknet,
    "dp": speed.dp,
    "accounting": accounting.accounting,
    "precision": precision.precision,
    "json": engine.json_tensors,
    "memory": memory.memory,
    "sharing": speed.sharing,
    "averaging": averaging.averaging,
}


def run_part(name: str) -> list[Figure]:
    print(f"== {name}", flush=True)
    figures = []
    for figure in PARTS[name]():
        print(report.line(figure), flush=True)
        figures.append(figure)
    report.keep(name, figures)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--publish", action="store_true", help=report.publish.__doc__)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")
    if arguments.publish:
        report.publish()
        return

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])  # every contender inherits these
    figures = [figure for name in arguments.parts or PARTS for figure in run_part(name)]
    if figures:
        report.write(figures, "-".join(["results", *arguments.parts]))


if __name__ == "__main__":
    main()
