"""Reads the Markdown of the manual, for the man pages and for the test of its examples."""

import re
from dataclasses import dataclass
from pathlib import Path

_BLOCKS = re.compile(r"""
    <!--\ (?P<comment>.*)\ -->\n
  | (?P<heading>\#+\ .*)\n
  | ```(?P<language>.*)\n(?P<fenced>(?:.*\n)*?)```\n
  | (?P<indented>\ {4}.*\n(?:\n*\ {4}.*\n)*)
  | (?P<table>(?:\|.*\n)+)
  | (?P<item>(?:-|\d+\.)\ .*\n(?:\ +\S.*\n)*)
  | (?P<paragraph>.+\n(?:(?!-\ |```).+\n)*)
""", re.VERBOSE)


@dataclass
class Block:
    kind: str  # heading, code, table, item or paragraph
    text: str
    line: int
    level: int = 0  # of a heading
    language: str = ""  # of fenced code
    comment: str = ""  # the HTML comment just before it

    def rows(self) -> list[list[str]]:
        """The cells of a table, the header's first."""
        header, _, *rows = self.text.splitlines()
        return [[cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]]
                for row in (header, *rows)]


def read(path: Path) -> list[Block]:
    text = path.read_text(encoding="utf-8")
    blocks, comment = [], ""
    for match in _BLOCKS.finditer(text):
        kind = str(match.lastgroup)
        if kind == "comment":
            comment = match[kind]
            continue
        block = Block(kind, match[kind], text.count("\n", 0, match.start()) + 1, comment=comment)
        if kind == "heading":
            marks, block.text = block.text.split(" ", 1)
            block.level = len(marks)
        elif kind == "fenced":
            block.kind, block.language = "code", match["language"]
        elif kind == "indented":
            block.kind, block.text = "code", re.sub(r"(?m)^ {4}", "", block.text)
        blocks.append(block)
        comment = ""
    return blocks


def sections(blocks: list[Block], level: int) -> dict[str, list[Block]]:
    """Splits at the headings of one level, by title. What precedes the first has the title ""."""
    found: dict[str, list[Block]] = {"": []}
    title = ""
    for block in blocks:
        if block.level == level:
            title = block.text
            found[title] = []
        elif not 0 < block.level < level:
            found[title].append(block)
    return found
