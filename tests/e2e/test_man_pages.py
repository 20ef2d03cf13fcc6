"""The man pages that the build makes from the manual: they lack nothing, and are well formed."""

import re

import harness

MAN = harness.BUILD / "man"
INCLUDE = harness.SOURCE / "include" / "tally"


def source(name):
    """A page's text without its fonts and escapes, after any link to another."""
    text = (MAN / f"man{name[-1]}" / name).read_text()
    if text.startswith(".so "):
        text = (MAN / text.split()[1]).read_text()
    return re.sub(r"\\f[BIR]", "", text).replace("\\-", "-")


def sections(name):
    parts = re.split(r'(?m)^\.SH "?(.*?)"?\n', source(name))
    return dict(zip(parts[1::2], parts[2::2]))


class Pages(harness.TestCase):
    def test_each_command_has_a_page_that_agrees_with_its_help(self):
        for command, summary in re.findall(r"(?m)^  (\w+) +(.*)", self.tally("--help").stdout):
            with self.subTest(command):
                page, text = sections(f"tally-{command}.1"), self.tally(command, "--help").stdout
                self.assertEqual(list(page), ["NAME", "SYNOPSIS", "DESCRIPTION", "OPTIONS", "EXIT STATUS",
                                              "EXAMPLES", "SEE ALSO"])
                self.assertIn(f"tally-{command}(1)\n{summary}\n".replace("'", r"\(aq"), sections("tally.1")["COMMANDS"])
                self.assertEqual(re.findall(r"(?m)^tally .*", page["SYNOPSIS"]),
                                 re.findall(r"(?m)^(?:Usage:| {6}) (tally .*)", text))
                self.assertCountEqual(re.findall(r"\.TP\n((?:-\w, )?--[\w-]+)", page["OPTIONS"]),
                                      re.findall(r"(?m)^ {2,6}((?:-\w, )?--[\w-]+)", text) + ["-h, --help"])

    def test_each_public_function_and_macro_leads_to_a_page_that_has_it(self):
        internal = {"tally_add_slow", "tally_site_add", "tally_site_add_slow", "tally_try_add", "TALLY_INLINE"}
        headers = (INCLUDE / "tally.h").read_text() + (INCLUDE / "abi.h").read_text()
        symbols = self.run_command("nm", "-D", "--defined-only", harness.LIBS / "libtally.so",
                                   harness.LIBS / "libtally-abi.so").stdout
        functions = set(re.findall(r" T (\w+)", symbols)) - internal
        macros = set(re.findall(r"#define (TALLY_\w+)", headers)) - internal
        self.assertLessEqual({"tally_add", "tally_abi_call", "TALLY_INC"}, functions | macros)
        for name in functions | {"TALLY_EVENT"}:
            self.assertIn(f"{name}(", sections(f"{name}.3")["SYNOPSIS"])
        for name in macros:
            self.assertIn(f"#define {name}", sections(f"{name}.3")["DECLARATIONS"])

    def test_no_markdown_is_left_and_references_lead_to_pages(self):
        for path in MAN.glob("man?/*"):
            prose = re.sub(r"(?s)\.EX\n.*?\.EE\n", "", source(path.name))
            self.assertNotRegex(prose, r"\\\(ga|\]\(\S+\.md|\|---|<!--|\n#+ ", path.name)
            for name, section in re.findall(r"([\w-]+)\((\d)\)", sections(path.name)["SEE ALSO"]):
                self.assertTrue((MAN / f"man{section}" / f"{name}.{section}").exists(), name)

    @harness.needs("mandoc")
    def test_mandoc_finds_no_fault(self):
        pages = [path for path in MAN.glob("man?/*") if not path.read_text().startswith(".so ")]
        self.assertGreater(len(pages), 20)
        self.assertEqual(self.run_command("mandoc", "-Tlint", "-Wwarning", *pages, status=None).stdout, "")


harness.main()
