"""Reading Tally's figures, and holding them against each other and against the books."""

import collections
import json
import os
import re
import threading
from pathlib import Path

from books import UNFINISHED
from crew import require

GAUGES = "levels", "live"
MAY_FALL = *GAUGES, UNFINISHED
SAMPLE = re.compile(r"^(?!tally_)(\w+)_(total|count|sum|bucket)(?:\{(.*)\})? (\S+)$", re.MULTILINE)


def figures_of_report(text):
    """From a map, a key and a field to a number. The field of a bucket is its bound."""
    figures = {}
    for entry in json.loads(text)["maps"]:
        name = entry["name"]
        require(not entry["dropped"], f"{name} has dropped {entry['dropped']}")
        for row in entry["series"]:
            key = tuple(row["key"])
            fields = {bucket["le"]: bucket["count"] for bucket in row.get("buckets", [])}
            require(sum(fields.values()) == row.get("count", 0), f"the buckets of {name} {row}")
            require((name, key, "value") not in figures, f"{name} has {key} twice")
            require(not row.keys() & {"overflow", "underflow", "unreadable"}, f"{name} has {row}")
            if "sum" in row:
                fields["sum"] = row["sum"]
            fields["value"] = row.get("value", row.get("count"))
            require(name in MAY_FALL or min(fields.values()) >= 0, f"{name} is negative: {row}")
            # Nobody knows how long a call took.
            for field in ["value"] if name == "times" else fields:
                figures[name, key, field] = fields[field]
    return figures


def figures_of_metrics(text):
    """Likewise, without gauges. Buckets must rise to their count, and are then left out."""
    figures, buckets = {}, []
    for name, ending, labels, value in SAMPLE.findall(text):
        if ending == "bucket":
            buckets.append(int(value))
        elif ending == "count":
            require(buckets == sorted(buckets) and buckets[-1:] == [int(value)],
                    f"{name} {labels} has the count {value}, and the buckets {buckets}")
            buckets = []
        if ending != "bucket" and (name, ending) != ("times_seconds", "sum"):
            key = tuple(re.findall(r'"(.*?)"', labels))
            figures[name.removesuffix("_seconds"), key, "sum" if ending == "sum" else "value"] = int(value)
    return figures


class Audit:
    def __init__(self, tallies):
        self.tallies = tallies
        self.lock = threading.Lock()
        self.intervals = collections.Counter()  # of this round
        self.totals = collections.Counter()  # of all intervals
        self.levels = {}
        self.scraped = {}

    def take_interval(self, text):
        figures = figures_of_report(text)
        with self.lock:
            self.intervals.update({figure: value for figure, value in figures.items()
                                   if figure[0] not in GAUGES})
        return figures

    def take_scrape(self, text):
        figures = figures_of_metrics(text)
        for figure, before in self.scraped.items():
            require(figures.get(figure, -1) >= before,
                    f"{figure} fell from {before} to {figures.get(figure)}")
        self.scraped = figures

    def settle(self, report, scrape, bounds, shares):
        """While nobody counts. What a death left open is forgotten here, so doubt never piles up."""
        last = self.take_interval(report)
        moves, self.intervals = self.intervals, collections.Counter()
        self.totals.update(moves)
        self.take_scrape(scrape)
        for figure, value in last.items():
            if figure[0] in GAUGES:
                moves[figure] = value - self.levels.get(figure, 0)
            if figure[0] == "levels":
                self.levels[figure] = value
        for account, share in enumerate(shares):
            bounds["live", (f"w{account}",), "value"] = share, share

        wrong = []
        for figure in bounds.keys() | moves.keys():
            least, most = bounds.get(figure, (0, 0))
            self.tallies["figures known exactly" if least == most else "figures with bounds"] += most != 0
            if not least <= moves[figure] <= most:
                wrong.append(f"{figure} moved by {moves[figure]}, not by {least} to {most}")
        exported = {figure for figure in self.totals
                    if figure[0] not in MAY_FALL and figure[2] in ("value", "sum")}
        for figure in self.scraped.keys() | exported:
            if self.scraped.get(figure, 0) != self.totals[figure]:
                wrong.append(f"the intervals of {figure} add up to {self.totals[figure]}, "
                             f"but its total is {self.scraped.get(figure)}")
        require(not wrong, "\n".join([f"{len(wrong)} figures are wrong", *sorted(wrong)[:20]]))

    def forget(self, name):
        for figures in self.totals, self.scraped:
            for figure in [figure for figure in figures if figure[0] == name]:
                del figures[figure]


class Watch:
    """What should stay level. The peak of the first rounds sets the limit for the rest."""

    EARLY_ROUNDS = 10

    def __init__(self, what, allowance):
        self.what, self.allowance = what, allowance
        self.rounds = self.early = self.peak = 0

    def see(self, value):
        self.rounds += 1
        self.peak = max(self.peak, value)
        if self.rounds <= self.EARLY_ROUNDS:
            self.early = self.peak
        require(value <= self.early + self.allowance, f"{self.what} grew from {self.early} to {value}")

    def __str__(self):
        return f"{self.what}: at most {self.early} at first, and {self.peak} in {self.rounds} rounds"


class ProcessWatch:
    def __init__(self, name):
        self.watches = (Watch(f"{name}, kB of private memory", 4096),
                        Watch(f"{name}, descriptors", 32), Watch(f"{name}, mappings", 64))

    def see(self, pid):
        proc = Path(f"/proc/{pid}")
        memory, descriptors, mappings = self.watches
        memory.see(int(re.search(r"RssAnon:\s*(\d+)", (proc / "status").read_text())[1]))
        descriptors.see(max(len(os.listdir(task / "fd")) for task in (proc / "task").iterdir()))
        mappings.see((proc / "maps").read_text().count("\n"))
