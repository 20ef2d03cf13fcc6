"""The frame of the tally command: help, wrong calls and output files."""

import json
import re

import harness


class Command(harness.TestCase):
    def test_every_command_has_help(self):
        names = re.findall(r"^  (\w+) ", self.tally("--help").stdout, re.MULTILINE)
        self.assertLessEqual({"show", "add", "clear", "rm", "diff"}, set(names))
        for name in names:
            text = self.tally(name, "--help").stdout
            self.assertTrue(text.startswith(f"Usage: tally {name} "), text)
            self.assertEqual(self.tally("help", name).stdout, text)

    def test_help_on_help(self):
        for word in "help", "--help":
            self.assertEqual(self.tally("help", word).stdout, self.tally("--help").stdout)

    def test_version(self):
        self.assertRegex(self.tally("--version").stdout, r"^tally \d+\.\d+\.\d+\n$")

    def test_a_wrong_call_names_its_cause(self):
        for words, cause in [
                ([], "Usage:"), (["shwo"], "did you mean 'show'?"), (["\x1b[2J"], r"'\x1b[2J'"),
                (["show", "--limt=3"], "did you mean '--limit'?"), (["show", "-x"], "'-x'"),
                (["show", "--limit"], "--limit needs a value"),
                (["show", "--reset=1"], "--reset takes no value"),
                (["show", "--format=xml"], "'xml' is not table, json,"),
                (["show", "--sort=size"], "--sort"), (["show", "--limit=0"], "between 1 and"),
                (["show", "--limit=-1"], "whole number"), (["show", "--limit=5x"], "whole number"),
                (["show", "--limit", "9" * 20], "between 1 and"), (["rm"], "name of a map"),
                (["show", "--per-cpu", "--per-node"], "choose one"),
                (["add", "m", "--width=16"], "'16' is not 32 or 64")]:
            with self.subTest(words=words):
                result = self.tally(*words, status=2)
                self.assertIn(cause, result.stderr)
                self.assertEqual(result.stdout, "")

    def test_times(self):
        for text in "60", "1.5m", "90000ms", "1h":
            self.tally("stat", "-I", text, "-e", "exit", "true")
        for text in "", "0s", "0.1ns", "-1s", "1e3", "1.2.3s", "10 s", "5x", "inf", "999999d":
            self.assertIn("--interval", self.tally("stat", "-I", text, "true", status=125).stderr)

    def test_the_extension_implies_the_format(self):
        self.tally("add", "jobs")
        for name, start in {"a.json": "{", "a.CSV": "map,", "a.prom": "# HELP", "a.sql": "BEGIN",
                            "a.txt": " 1  jobs", "json": " 1  jobs"}.items():
            self.tally("show", "-o", name)
            self.assertTrue((self.dir / name).read_text().startswith(start), name)
        self.tally("show", "-o", "a.json", "--format=csv")
        self.assertEqual((self.dir / "a.json").read_text(), (self.dir / "a.CSV").read_text())

    def test_a_report_may_replace_one_that_it_was_made_from(self):
        self.tally("add", "jobs")
        self.tally("show", "-o", "a.json")
        self.tally("diff", "a.json", "missing.json", "-o", "a.json", status=1)
        self.tally("diff", "a.json", "a.json", "-o", "a.json")
        self.assertEqual(json.loads((self.dir / "a.json").read_text())["maps"], [])

    def test_output_that_cannot_be_written_is_a_failure(self):
        self.tally("add", "jobs")
        self.assertIn("no/a.json: No such file", self.tally("show", "-o", "no/a.json", status=1).stderr)
        for words in "show", "show -o /dev/full", "--help", "show --help":
            result = self.run_command("sh", "-c", f'"$0" {words} >/dev/full', harness.TALLY, status=1)
            self.assertIn("No space left", result.stderr)


harness.main()
