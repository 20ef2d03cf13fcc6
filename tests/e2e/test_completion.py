"""Completion: what `tally --complete` answers, and what real shells make of it."""

import os
import pty
import re
import select
import subprocess
import unittest
from pathlib import Path

import harness

SCRIPTS = harness.SOURCE / "cli" / "completion"
BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")
ODD_NAMES = ["a b", "b$(touch ran)", "c`touch ran`", "d'\"", "e*", "f:g=h", "g\\x", "h;touch ran", "ié!x"]


class Answers(harness.TestCase):
    def answer(self, *words):
        lines = self.tally("--complete", *words).stdout.splitlines()
        return [line.split("\t")[0] for line in lines]

    def test_the_options_are_those_of_the_help(self):
        commands = re.findall(r"^  (\w+) ", self.tally("--help").stdout, re.MULTILINE)
        self.assertEqual(self.answer(""), ["words", *commands])
        self.assertEqual(self.answer("help", ""), ["words", *commands])
        for command in commands:
            options = re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", self.tally(command, "--help").stdout, re.MULTILINE)
            self.assertCountEqual(self.answer(command, "-"), ["words", "--help", *options], command)

    def test_each_word_gets_what_belongs_there(self):
        self.tally("add", "jobs")
        formats = ["words", "table", "json", "csv", "prometheus", "openmetrics", "sql"]
        for line, expected in {
                "show --format ": formats, "stat -e f --format=": formats,
                "list --format ": formats[:3], "record --format ": formats[:3], "status --format ": formats[:3],
                "show --sort ": ["words", "none", "value", "sum", "key"], "add --width ": ["words", "32", "64"],
                "agent --dbus ": ["words", "system", "session"], "agent --listen ": ["words", "none"],
                "agent --state-dir ": ["directories"], "show --dir ": ["directories"], "timeline ": ["directories"],
                "record -o ": ["files"], "stat --config ": ["files"], "diff a.json ": ["files"],
                "show --limit ": ["words"], "stat -e ": ["words"], "show --reset=": ["words"], "status ": ["words"],
                "show a --reset ": ["words", "jobs"], "rm -- -": ["words", "jobs"], "top -I 1s ": ["words", "jobs"],
                "list ./": ["files"], "list ls ": ["words"], "add ": ["words", "jobs"], "add jobs ": ["words"],
                "top --capacity 5 ": ["command 4"], "top -p 1 ": ["words"], "stat -p 1 ": ["words"],
                "run ": ["command 2"], "stat -e f ": ["command 4"], "stat -e f ls -e ": ["command 4"],
                "stat --strict -- ls -": ["command 4"], "top -- ": ["command 3"], "record -e f ls ": ["command 4"],
        }.items():
            self.assertEqual(self.answer(*line.split(" ")), expected, line)
        self.assertIn(str(os.getpid()), self.answer("stat", "-p", ""))

    def test_asking_changes_nothing(self):
        self.tally("add", "jobs")
        for words in ["rm", "jobs", ""], ["add", "more", ""], ["stat", "-o", "out", "touch", "ran", ""]:
            self.answer(*words)
        self.assertEqual(self.tally("show").stdout, " 1  jobs\n")
        self.assertEqual(list(self.dir.iterdir()), [])

    def test_a_name_with_control_characters_is_not_offered(self):
        for name in "a\nb", "a\tb", "\x1b[2J", "plain":
            self.tally("add", name)
        self.assertEqual(self.answer("show", ""), ["words", "plain"])


class Shell:
    """Types lines with tabs in them at a terminal, where `tally` prints the words that it gets."""

    def read_until(self, pattern):
        seen = b""
        while not (found := re.search(pattern, seen.decode(errors="replace"))):
            self.assertTrue(select.select([self.terminal], [], [], harness.TIMEOUT_SECONDS)[0], seen)
            seen += os.read(self.terminal, 65536)
        return found

    def start(self):
        (self.dir / "bin").mkdir()
        stand_in = self.dir / "bin" / "tally"
        stand_in.write_text(f'#!/bin/sh\n[ "$1" != --complete ] || exec "{harness.TALLY}" "$@"\n'
                            'printf "GOT%s\\n" "$(printf "<%s>" "$@")"\n')
        stand_in.chmod(0o755)
        (self.dir / "bin" / "rare-command").symlink_to(stand_in)
        env = self.env | {"PATH": f"{self.dir}/bin:/usr/bin:/bin", "HOME": str(self.dir), "TERM": "vt100"}
        self.terminal, far_end = pty.openpty()
        self.addCleanup(os.close, self.terminal)
        shell = self.enterContext(subprocess.Popen(
            ["setsid", "--ctty", *self.command], env={name: env[name] for name in env if not name.startswith("XDG_")},
            cwd=self.dir, stdin=far_end, stdout=far_end, stderr=far_end))
        self.addCleanup(shell.kill)
        os.close(far_end)
        self.read_until("READY")
        self.words(f"{self.set_up}; tally")

    def words(self, keys):
        os.write(self.terminal, keys.encode() + b"\r")
        return self.read_until(r"(?s)GOT<(.*)>\r*\n.*READY")[1].split("><")

    def test_a_tab_completes(self):
        for name in "jobs", *ODD_NAMES:
            self.tally("add", name)
        (self.dir / "my report.json").touch()
        (self.dir / "maps").mkdir()
        self.start()
        for keys, last in {
                "sho\t": "show", "show --non\t": "--non-zero", "show --format prom\t": "prometheus",
                "show --format=op\t": "--format=openmetrics", "show -o my\t": "my report.json",
                "stat --config=my\t": "--config=my report.json", "agent --state-dir m\t": "maps",
                "rm j\t": "jobs", "rm 'a\t": "a b", "rm f:\t": "f:g=h", "rm f:g=\t": "f:g=h",
                "stat -e a=sdt:b:c --limit=5 -- rare-c\t": "rare-command", "run cat my\t": "my report.json",
                "list rare-c\t": "rare-command", "list my\\ \t": "my report.json",
                "stat -e 'a b' tally sho\t": "show", f"stat -p {os.getpid()}\t": str(os.getpid()),
                **{f"show {name[0]}\t": name for name in ODD_NAMES},
        }.items():
            self.assertEqual(self.words(f"tally {keys}")[-1].rstrip("/"), last, keys)
        self.assertFalse((self.dir / "ran").exists())


@unittest.skipUnless(BASH_COMPLETION.exists(), "bash-completion is not installed")
class Bash(Shell, harness.TestCase):
    command = "env", "PS1=READY ", "bash", "--norc", "--noprofile"
    set_up = f"source {BASH_COMPLETION}; source '{SCRIPTS}/tally'"


@harness.needs("zsh")
class Zsh(Shell, harness.TestCase):
    command = "env", "PS1=READY ", "zsh", "--no-rcs"
    set_up = f"fpath=('{SCRIPTS}' $fpath); autoload compinit; compinit -u -D"


@harness.needs("fish")
class Fish(Shell, harness.TestCase):
    command = "fish", "--no-config", "--init-command=function fish_prompt; echo -n 'READY '; end"
    set_up = f"source '{SCRIPTS}/tally.fish'"


harness.main()
