"""Makes the man pages from docs/ and the public headers, which alone hold their text.

Usage: pages.py OUTPUT-DIRECTORY VERSION DOCDIR
"""

import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import manual
import roff

Parts = dict[str, list[manual.Block]]
TOP = Path(__file__).resolve().parents[1]
# These close a page, in this order. Other sections keep theirs, after the description.
CLOSING = "Options", "Exit status", "Errors", "Environment", "Examples"
PROTOTYPE = r"^(?:TALLY_INLINE )?(?!typedef)(\w[\w *]*?\b(tally_\w+)\([^;{]*\);)"
HIDDEN_FROM = "/* What the calls above are made of."


class Writer:
    def __init__(self, output: str, version: str, docdir: str) -> None:
        self.output, self.version, self.docdir = Path(output), version, docdir
        self.guide = manual.sections(manual.read(TOP / "docs/commands.md"), 2)
        table = next(block for block in self.guide[""] if block.kind == "table")
        self.commands = {re.findall(r"\w+", name)[0]: summary for name, summary in table.rows()[1:]}
        self.shared = manual.sections(self.guide["Shared options"], 3)
        newest = max(path.stat().st_mtime for path in TOP.glob("docs/*.md"))
        self.date = time.strftime("%F", time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", newest))))

    def write(self, title: str, text: str) -> None:
        name, section = re.split("[()]", title)[:2]
        path = self.output / f"man{section}" / f"{name}.{section}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="ascii")

    def begin(self, title: str, summary: str, aliases: Sequence[str] = ()) -> roff.Page:
        page = roff.Page(title, self.commands)
        name, section = re.split("[()]", title)[:2]
        page.macro(".nr HY 0",  # a hyphen would look like part of a name
                   f'.TH {name.upper()} {section} {self.date} "Tally {self.version}" "Tally Manual"',
                   ".nh", ".ad l", ".SH NAME",
                   roff.escape(f"{', '.join([name, *aliases])} - {summary[0].lower()}{summary[1:]}"))
        for alias in aliases:
            self.write(f"{alias}({section})", f".so man{section}/{name}.{section}\n")
        return page

    def end(self, page: roff.Page, *see_also: str) -> None:
        pages = sorted({"tally(1)", *see_also, *page.see_also} - {page.title}, key=lambda p: (p[-2], p[:-3]))
        page.heading("See also")
        page.macro(", ".join(map(roff.reference, pages)))
        if page.files:
            page.macro(".PP", f"In {roff.italic(self.docdir)}:", ", ".join(map(roff.italic, sorted(page.files))))
        self.write(page.title, "\n".join(page.lines) + "\n")

    def body(self, page: roff.Page, parts: Parts, macro: str) -> None:
        """The synopsis, the description, and each part as a section or, with ".SS", a subsection."""
        opening = parts.pop("")
        for block in opening:
            if block.language == "synopsis":
                page.heading("Synopsis")
                page.synopsis(block.text)
        page.heading("Description")
        page.blocks(block for block in opening if block.language != "synopsis")
        for title in [title for title in parts if title not in CLOSING] + [t for t in CLOSING if t in parts]:
            page.heading(title, ".SH" if title in CLOSING else macro)
            if title == "Options":
                page.terms(self.options(parts[title]))
            else:
                page.blocks(parts[title])

    def options(self, blocks: list[manual.Block]) -> list[list[str]]:
        """A command's own, and those of each shared group that it links to."""
        rows: dict[str, list[str]] = {}
        for block in blocks:
            groups = re.findall(r"\(#(\w+)-options\)", block.text)
            for table in [self.shared[f"{group.title()} options"][0] for group in groups] or [block]:
                for row in table.rows()[1:]:
                    rows.setdefault(re.findall(r"--[\w-]+", row[0])[0], row)
        return [["Option", "Does"], *rows.values(), ["`-h`, `--help`", "Prints a summary of the command"]]

    def overview(self) -> None:
        page = self.begin("tally(1)", "Count things in Linux programs")
        parts = {title: self.guide[title] for title in CLOSING if title in self.guide}
        *opening, table = self.guide[""]
        self.body(page, {"": opening, "Commands": [table], **parts}, ".SH")
        self.end(page, "tally-expressions(7)")

    def command(self, name: str) -> None:
        page = self.begin(f"tally-{name}(1)", self.commands[name])
        parts = manual.sections(self.guide[name], 3)
        parts.setdefault("Options", [])
        parts.setdefault("Exit status", self.guide["Exit status"][:1])
        self.body(page, parts, ".SS")
        self.end(page, *["tally-rules(7)"] * ("RULE" in self.guide[name][0].text))

    def topic(self, file: str, summary: str, *see_also: str) -> None:
        page = self.begin(roff.MAN_PAGES[file], summary)
        self.body(page, manual.sections(manual.read(TOP / "docs" / file), 2), ".SH")
        self.end(page, *see_also)

    def marker(self) -> None:
        page = self.begin(roff.MAN_PAGES["markers.md"], "Mark a place to count")
        page.heading("Synopsis")
        page.verbatim("#include <tally/event.h>\n\nTALLY_EVENT(provider, name, arguments...);", indent=False)
        self.body(page, manual.sections(manual.read(TOP / "docs/markers.md"), 2), ".SH")
        self.end(page, "tally-rules(7)", "libtally(3)")

    def library(self, title: str, header: str, summary: str, parts: Parts) -> None:
        """The header gives the synopsis, the names that lead here, and its own text at the end."""
        text = (TOP / "include/tally" / header).read_text().split(HIDDEN_FROM)[0]
        text = text[next(re.finditer(r"^(#define TALLY_\w+ +\(?\d|/\* \w+ \*/)", text, re.M)).start():]
        text = re.sub(r"#pragma GCC visibility pop(?s:.*)|/\* clang-format \w+ \*/\n|TALLY_INLINE ", "", text)
        calls = re.findall(PROTOTYPE, text, re.M) + re.findall(r"^#define ((TALLY_\w+)\(.*?\))", text, re.M)
        names = [name for _, name in calls] + re.findall(r"^#define (TALLY_\w+) ", text, re.M)
        page = self.begin(title, summary, names)
        page.heading("Synopsis")
        page.macro(roff.bold(f"#include <tally/{header}>"), ".PP", ".in +4n")
        for call, name in calls:
            page.macro(".ti -4n", roff.escape(" ".join(call.split()).rstrip(";") + ";").replace(name, roff.bold(name), 1))
        page.macro(".in")
        self.body(page, parts, ".SH")
        page.heading("Declarations")
        page.verbatim(text, indent=False)
        self.end(page, "TALLY_EVENT(3)")


def main() -> None:
    writer = Writer(*sys.argv[1:])
    writer.overview()
    for name in writer.commands:
        writer.command(name)
    writer.topic("rules.md", "Where to count, and what", "tally-list(1)", "tally-stat(1)")
    writer.topic("expressions.md", "Arguments, variables, strings and time in rules", "tally-rules(7)")
    writer.marker()
    writer.library("libtally(3)", "tally.h", "Counters, gauges and histograms in shared memory",
                   manual.sections(manual.read(TOP / "docs/c-api.md"), 2))
    abi = manual.sections(manual.read(TOP / "docs/abi.md"), 2)
    writer.library("libtally-abi(3)", "abi.h", "Control programs over the LTTng-UST counter ABI",
                   {"": abi[""][:1] + abi["libtally-abi"], "A session": abi["A session"]})


main()
