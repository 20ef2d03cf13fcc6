"""The programs that the tests of source lines and of debug files share."""

from harness import PROGRAMS, build

LINES = PROGRAMS / "lines"
ROUNDS = 10
# The calls of record() in inlined.c, left/side.c and right/side.c.
RECORDS = ROUNDS + 1 + ROUNDS + 1


def inlined(*flags, compiler=None):
    return build(LINES / "inlined.c", LINES / "left/side.c", LINES / "right/side.c", "-g", *flags,
                 compiler=compiler)


def number_of(source, text):
    """The number of the first line of a program that holds the text."""
    lines = (LINES / source).read_text().splitlines(keepends=True)
    return next(number for number, line in enumerate(lines, 1) if text in line)


def line_of(source, text):
    return f"{source}:{number_of(source, text)}"
