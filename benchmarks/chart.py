"""Draws the headline results of the benchmarks beside their peers: chart.py RESULTS.tsv OUT.svg"""

import math
import sys
from typing import NamedTuple
from xml.sax.saxutils import escape

# What the chart calls a row; then the row's own name, and its peer's.
HEADLINES = [
    ("Count a call", "function entry", "bpftrace"),
    ("Count a source line", "source line", "bare uprobe"),
    ("Histogram of an argument", "hist arg0", "bpftrace"),
    ("Count by an integer", "by arg0, 1k keys", "bpftrace"),
    ("Count by a string", "by str(arg1), 1k keys", "bpftrace"),
    ("Time a call", "time", "bpftrace"),
    ("tally_add", "tally_add, 64 counters in turn", "prometheus-cpp"),
    ("tally_observe", "observe, 11 bounds", "prometheus-cpp"),
    ("Add by string, 1k keys", "add by string, 1,000 keys", "prometheus-cpp"),
    ("A new key, among 1M", "a new key, among 1,000,000", "prometheus-cpp"),
]
DECADES = range(-1, 5)
LEFT, DECADE_WIDTH, TOP, ROW_HEIGHT = 190, 130, 56, 28
OURS, PEER, INK, GRID = "#0b62c4", "#b45309", "#1f2937", "#e5e7eb"


class Row(NamedTuple):
    title: str
    ours: float
    peer_name: str
    peer: float


def read_rows(path: str) -> list[Row]:
    """Of the results of one row, the latest counts."""
    results: dict[tuple[str, str], tuple[float, float]] = {}
    with open(path, encoding="utf-8") as lines:
        for line in lines:
            what, _unit, ours, peer_name, peer = line.rstrip("\n").split("\t")
            results[what, peer_name] = float(ours), float(peer)
    return [Row(title, found[0], peer_name, found[1]) for title, what, peer_name in HEADLINES
            if (found := results.get((what, peer_name)))]


def position(ns: float) -> float:
    return round(LEFT + DECADE_WIDTH * (math.log10(max(ns, 10 ** DECADES[0])) - DECADES[0]), 1)


def figure(ns: float) -> str:
    return f"{ns:.2g}" if ns < 10 else f"{ns:,.0f}"


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = INK) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def draw_row(row: Row, y: int) -> list[str]:
    ours, peer = position(row.ours), position(row.peer)
    return [text(LEFT - 12, y + 4, row.title, "end"),
            f'<path d="M{ours} {y}H{peer}" stroke="#9ca3af" stroke-width="2"/>',
            f'<circle cx="{ours}" cy="{y}" r="5" fill="{OURS}"/>',
            f'<circle cx="{peer}" cy="{y}" r="5" fill="{PEER}"/>',
            text(ours - 9, y + 4, figure(row.ours), "end", OURS),
            text(peer + 9, y + 4, f"{figure(row.peer)} {row.peer_name}", colour=PEER)]


def draw(rows: list[Row]) -> str:
    width, bottom = position(10 ** DECADES[-1]) + 30, TOP + ROW_HEIGHT * len(rows) - 10
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{bottom + 30}" '
             'font-family="sans-serif" font-size="13">',
             '<rect width="100%" height="100%" fill="white"/>',
             text(LEFT, 24, "Nanoseconds for each operation, on a logarithmic scale"),
             text(width - 110, 24, "\u25cf Tally", "end", OURS),
             text(width - 30, 24, "\u25cf its peer", "end", PEER)]
    for decade in DECADES:
        x = position(10 ** decade)
        parts += [f'<path d="M{x} {TOP - 18}V{bottom}" stroke="{GRID}"/>',
                  text(x, bottom + 18, figure(10 ** decade), "middle")]
    for number, row in enumerate(rows):
        parts += draw_row(row, TOP + ROW_HEIGHT * number)
    return "\n".join([*parts, "</svg>\n"])


def main(results: str, chart: str) -> None:
    if rows := read_rows(results):
        with open(chart, "w", encoding="utf-8") as file:
            file.write(draw(rows))
        print(f"\nThe chart is in {chart}")


if __name__ == "__main__":
    main(*sys.argv[1:])
