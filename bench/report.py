"""Figures as lines of text, JSON, a Markdown table and an SVG chart."""

import dataclasses
import datetime
import json
import math
import os
import platform
import re
from html import escape
from pathlib import Path

from bench.measure import OUTPUT, ROOT, ROUNDS, Figure

DOCS = ROOT / "docs"
PAGES = ("performance.md", "federation.md")
RESULTS_BLOCK = re.compile(r"(<!-- results of ([a-z ]+) -->\n)(.*?)(?=<!-- end of results -->)", re.DOTALL)
CHART_LINK = "![Each result against its target](performance.svg)"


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
        f"{model[1] if model else platform.machine()}, keeping the best of {ROUNDS}."
    )


def table(figures: list[Figure], caption: str) -> str:
    rows = [["Figure", "sealnet", "Against", "Result", "Target", ""], ["---", *["--:"] * 4, "---"]]
    rows += map(cells, figures)
    return f"{caption}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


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


def as_json(figures: list[Figure]) -> str:
    results = {"conditions": conditions(), "figures": [dataclasses.asdict(figure) for figure in figures]}
    return json.dumps(results, indent=1)


def part_file(part: str) -> Path:
    return OUTPUT / f"part-{part}.json"


def keep(part: str, figures: list[Figure]) -> None:
    part_file(part).write_text(as_json(figures), encoding="utf-8")


def write(figures: list[Figure], stem: str) -> None:
    for suffix, text in (
        ("json", as_json(figures)),
        ("md", table(figures, conditions())),
        ("svg", chart(figures)),
    ):
        (OUTPUT / f"{stem}.{suffix}").write_text(text, encoding="utf-8")
    margins = [margin for figure in figures if (margin := figure.margin()) is not None]
    print(
        f"{sum(margin >= 1 for margin in margins)} of {len(margins)} targets met: {OUTPUT / stem}.{{json,md,svg}}"
    )


def refresh(block: re.Match[str]) -> str:
    opening, parts, old_text = block.groups()
    files = [part_file(part) for part in parts.split()]
    if not all(file.exists() for file in files):
        print(f"Left as it is, for want of a run: {parts}")
        return block[0]
    runs = [json.loads(file.read_text(encoding="utf-8")) for file in files]
    figures = [Figure(**figure) for run in runs for figure in run["figures"]]
    text = table(figures, " ".join(dict.fromkeys(run["conditions"] for run in runs)))
    if CHART_LINK in old_text:
        (DOCS / "performance.svg").write_text(chart(figures), encoding="utf-8")
        text = f"{CHART_LINK}\n\n{text}"
    return f"{opening}\n{text}\n"


def publish() -> None:
    """Refreshes each table of the manual whose parts have all been run."""
    for page in (DOCS / name for name in PAGES):
        text, count = RESULTS_BLOCK.subn(refresh, page.read_text(encoding="utf-8"))
        if not count:
            raise SystemExit(f"{page} has lost the comments that mark the places of the results.")
        page.write_text(text, encoding="utf-8")
