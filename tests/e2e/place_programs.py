"""The programs that the tests of places and of listings share."""

from harness import PROGRAMS, build

PLACES = PROGRAMS / "places"


def functions(*flags):
    return build("places/functions.c", PLACES / "left_twin.c", PLACES / "right_twin.c",
                 "-freorder-blocks-and-partition", *flags)


def versions_library(*flags, source="places/versions.c"):
    return build(source, "-shared", "-fPIC", "-Wl,-soname,libversions.so.1",
                 f"-Wl,--version-script={PLACES}/versions.map", *flags, name="libversions.so.1")


def versions_user(*library_flags, **options):
    library = versions_library(*library_flags, **options)
    return build("places/versions_user.c", library, f"-Wl,-rpath,{library.parent}")


def line_of(source, text):
    """The place of the first line of a program that holds the text."""
    lines = (PLACES / source).read_text().splitlines()
    return f"{source}:{next(n for n, line in enumerate(lines, 1) if text in line)}"
