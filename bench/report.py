"""Figures as lines of text, JSON, a Markdown table and an SVG chart."""

import dataclasses
import datetime
import json
import math
import os
import platform
import re
import shutil
from html import escape
from pathlib import Path

from bench.measure import OUTPUT, ROOT, ROUNDS, TURN_SECONDS, Figure

PAGE = ROOT / "docs" / "performance.md"
RESULTS_BLOCK = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def number(value: float) -> str:
    """Three significant digits or more, and never an exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value) or 1)))}f}"


def cells(figure: Figure) -> list[str]:
    margin, target = figure.margin(), ""
    if figure.at_least is not None:
        target = f"≥ {figure.at_least:.3g}{figure.value_unit}"
    elif figure.at_most is not None:
        target = f"≤ {figure.at_most:.3g}{figure.value_unit}"
    return [
        figure.name,
        f"{number(figure.ours)} {figure.unit}",
        f"{number(figure.peer)} ({figure.peer_name})",
        number(figure.value) + figure.value_unit,
        target,
        "" if margin is None else "met" if margin >= 1 else "missed",
    ]


def line(figure: Figure) -> str:
    return "{:48} {:>14}  {:24} {:>9}  {:11} {}".format(*cells(figure)).rstrip()


def conditions() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"Measured on {datetime.datetime.now(datetime.UTC).date()} on {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()}, with {ROUNDS} turns of {TURN_SECONDS} s each."
    )


def table(figures: list[Figure]) -> str:
    rows = [["Figure", "sealnet", "Against", "Result", "Target", ""], ["---", *["--:"] * 4, "---"]]
    rows += map(cells, figures)
    return f"{conditions()}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def chart(figures: list[Figure]) -> str:
    """A bar for each figure that has a target, scaled so that every target falls on one line."""
    left, to_target, longest, top, pitch, width = 350, 130, 2.5, 44, 20, 860
    bars = [(figure, margin) for figure in figures if (margin := figure.margin()) is not None]
    bottom, target_x = top + pitch * len(bars), left + to_target
    shapes = [
        f'<rect width="{width}" height="{bottom + 10}" fill="white"/>',
        f'<text x="10" y="18">Longer is better. Bars stop at {longest} times the target.</text>',
        f'<text x="{target_x}" y="{top - 8}" text-anchor="middle">target</text>',
    ]
    for index, (figure, margin) in enumerate(bars):
        name, _, _, result, target, verdict = map(escape, cells(figure))
        y, length = top + pitch * index, round(to_target * min(margin, longest))
        colour = "#2a6fb0" if margin >= 1 else "#d9772b"
        shapes += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{name}</text>',
            f'<rect x="{left}" y="{y}" width="{length}" height="{pitch - 5}" fill="{colour}"/>',
            f'<text x="{max(left + length, target_x) + 6}" y="{y + 12}">{result} ({target}, {verdict})</text>',
        ]
    shapes.append(f'<path d="M{target_x} {top - 4}V{bottom}" stroke="black"/>')
    frame = f'viewBox="0 0 {width} {bottom + 10}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *shapes, "</svg>\n"])


def write(figures: list[Figure], stem: str) -> None:
    results = {"conditions": conditions(), "figures": [dataclasses.asdict(figure) for figure in figures]}
    for suffix, text in (
        ("json", json.dumps(results, indent=1)),
        ("md", table(figures)),
        ("svg", chart(figures)),
    ):
        (OUTPUT / f"{stem}.{suffix}").write_text(text, encoding="utf-8")
    margins = [margin for figure in figures if (margin := figure.margin()) is not None]
    print(
        f"{sum(margin >= 1 for margin in margins)} of {len(margins)} targets met: {OUTPUT / stem}.{{json,md,svg}}"
    )


def publish() -> None:
    """Copies the latest whole run into the manual."""
    if not (OUTPUT / "results.md").exists():
        raise SystemExit(f"{OUTPUT} holds no whole run. Run `make bench` first, without ONLY.")
    results = (OUTPUT / "results.md").read_text(encoding="utf-8")
    block = f"\n![Each result against its target](performance.svg)\n\n{results}\n"
    page, count = RESULTS_BLOCK.subn(lambda _: block, PAGE.read_text(encoding="utf-8"))
    if not count:
        raise SystemExit(f"{PAGE} has lost the comments that mark the place of the results.")
    shutil.copyfile(OUTPUT / "results.svg", PAGE.with_suffix(".svg"))
    PAGE.write_text(page, encoding="utf-8")
