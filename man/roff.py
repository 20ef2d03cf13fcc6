"""Turns the manual's blocks into man(7) macros."""

import re
from collections.abc import Callable, Container, Iterable

from manual import Block

# The pages of docs/ that are man pages too. A link to any other names the file.
MAN_PAGES = {"commands.md": "tally(1)", "rules.md": "tally-rules(7)",
             "expressions.md": "tally-expressions(7)", "c-api.md": "libtally(3)",
             "markers.md": "TALLY_EVENT(3)"}
# A table with such a second column is a list of terms, and needs no header.
PLAIN_HEADERS = {"Does", "Means", "Meaning", "Cause", "Effect", "Value", "Matches", "Counts", "Use"}
ESCAPES = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "^": r"\(ha", "~": r"\(ti", '"': r"\(dq"}
INLINE = re.compile(r"`(?P<code>[^`]+)`|\*\*(?P<strong>.+?)\*\*|\*(?P<emphasis>\w.*?)\*"
                    r"|\[(?P<label>[^]`]+)\]\((?P<target>[^)]+)\)")


def escape(text: str) -> str:
    """So that it prints, and can be copied, just as it is written."""
    return "".join(ESCAPES.get(c, c) if c.isascii() else f"\\[u{ord(c):04X}]" for c in text)


def as_text(line: str) -> str:
    return "\\&" + line if line.startswith(".") else line


def bold(text: str) -> str:
    return f"\\fB{escape(text)}\\fR"


def italic(text: str) -> str:
    return f"\\fI{escape(text)}\\fR"


def usage(text: str) -> str:
    """Bold for what is typed as it stands, and italics for what is to be replaced."""
    def style(word: str) -> str:
        return italic(word) if word[0].isupper() else bold(word)
    return "".join(style(part) if i % 2 else escape(part) for i, part in enumerate(
        re.split(r"((?<![\w-])-[\w-]*|\w[\w-]*(?:\.json)?)", text)))


def reference(page: str) -> str:
    name, section = page.split("(")
    return f"{bold(name)}({section}"


class Page:
    def __init__(self, title: str, commands: Container[str]) -> None:
        self.title, self.commands = title, commands
        self.lines: list[str] = []
        self.see_also: set[str] = set()
        self.files: set[str] = set()

    def macro(self, *lines: str) -> None:
        if lines[0] == ".PP" and self.lines[-1].startswith((".SH", ".SS")):
            lines = lines[1:]
        self.lines += lines

    def link(self, label: str, target: str) -> str:
        file, _, anchor = target.partition("#")
        is_command = file in ("", "commands.md") and anchor in self.commands
        page = f"tally-{anchor}(1)" if is_command else MAN_PAGES.get(file)
        if page and page != self.title:
            self.see_also.add(page)
            return reference(page) if label == anchor else f"{escape(label)} [{reference(page)}]"
        if page or not file:
            return escape(label)
        name = file.removeprefix("../")
        self.files.add(name)
        return italic(name) if label == name else f"{escape(label)} [{italic(name)}]"

    def inline(self, text: str, code: Callable[[str], str] = bold) -> str:
        text, result, end = " ".join(text.split()), "", 0
        for match in INLINE.finditer(text):
            result += escape(text[end:match.start()])
            end = match.end()
            if match["code"]:
                result += code(match["code"])
            elif match["strong"]:
                result += bold(match["strong"].replace("`", ""))
            elif match["emphasis"]:
                result += italic(match["emphasis"])
            else:
                result += self.link(match["label"], match["target"])
        return as_text(result + escape(text[end:]))

    def heading(self, text: str, macro: str = ".SH") -> None:
        self.macro(f'{macro} "{escape(text.upper() if macro == ".SH" else text)}"')

    def verbatim(self, text: str, indent: bool = True) -> None:
        lines = [as_text(escape(line.expandtabs())) or "\\&" for line in text.rstrip().splitlines()]
        self.macro(".PP", *[".RS 4"] * indent, ".EX", *lines, ".EE", *[".RE"] * indent)

    def synopsis(self, text: str) -> None:
        for line in text.splitlines():
            self.macro(".PP", usage(line))

    def terms(self, rows: list[list[str]]) -> None:
        header, *rows = rows
        if len(header) == 2 and header[1] not in PLAIN_HEADERS:
            self.macro(".TP", *(italic(cell.replace("`", "")) for cell in header))
        for term, *cells in rows:
            self.macro(".TP", self.inline(term, usage if term.startswith("`--") or ", `--" in term else bold))
            for title, cell in zip(header[1:], cells):
                is_plain = len(cells) == 1 or title in PLAIN_HEADERS
                self.macro(self.inline(cell if is_plain else f"{title}: {cell}") or "\\&", ".br")
            self.lines.pop()

    def blocks(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            if block.kind == "heading":
                self.heading(block.text, ".SS")
            elif block.kind == "code":
                self.verbatim(block.text)
            elif block.kind == "table":
                self.terms(block.rows())
            elif block.kind == "item":
                mark, text = block.text.split(" ", 1)
                self.macro(r".IP \(bu 2" if mark == "-" else f".IP {mark} 3", self.inline(text))
            else:
                self.macro(".PP", self.inline(block.text))
