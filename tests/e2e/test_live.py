"""Code is patched under running threads: they compute what they did before, and counts are exact."""

import re
import subprocess
from pathlib import Path

import agents
import harness
from harness import MACHINE, PROGRAMS, build, needs
from test_patching import FIXED, HARD_SITES, INPUTS, PYTHON, RECURSIVE, SQL

# These functions are made to be hard, and which of their puns find a pad varies from run to run.
MOST_REFUSED_SHARE = {"x86_64": 0.4, "aarch64": 0.25}[MACHINE]
CRAMPED = {"x86_64": "walled_in_byte", "aarch64": "lone_return"}[MACHINE]

THREADS = """
import json, re, sqlite3, sys, threading
def work():
    rows = sqlite3.connect(":memory:").execute('''
        with recursive c(x) as (select 1 union all select x + 1 from c where x < 300)
        select printf('%s-%.3f', hex(x), x / 7.0) b from c order by b''').fetchall()
    return sorted(re.findall(r"3\\d+", json.dumps(rows)))
expected, results, is_done = work(), [], False
def repeat():
    while not is_done:
        results.append(work() == expected)
threads = [threading.Thread(target=repeat) for _ in range(4)]
for thread in threads:
    thread.start()
print(flush=True)
sys.stdin.readline()
is_done = True
for thread in threads:
    thread.join()
print(int(all(results) and work() == expected), flush=True)
"""

PLUGIN = """
import _ctypes, sys
for line in sys.stdin:
    if line.strip() == "open":
        handle = _ctypes.dlopen("libsqlite3.so.0")
    elif line.strip() == "close":
        _ctypes.dlclose(handle)
    print(sum(" r-xp 00000000 00:00 0 " in row for row in open("/proc/self/maps")), flush=True)
"""


class Live(agents.TestCase):
    def setUp(self):
        super().setUp()
        self.start_agent()

    def start(self, *command):
        return agents.Servant(self.spawn(harness.TALLY, "run", "--", *command,
                                         stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def start_sites(self, *flags):
        self.program = self.start(build("busy_sites.c", HARD_SITES, f"-I{HARD_SITES.parent}",
                                        "-g", *flags))
        self.names = self.program.process.stdout.readline().split()
        self.programs(1)

    def do(self, *commands):
        for command in commands:
            self.assertEqual(self.program.ask(command), 0, command)

    def count_round(self, *maps):
        for name in maps:
            self.tally("clear", name)
        self.do("round")
        return [self.show(name).counts() for name in maps]

    def skipped(self):
        return {row["event"]: row["reason"] for row in self.status()["skipped"]}

    def check_hard_sites(self, *counts):
        """Each function is counted exactly, or else is said to be skipped."""
        skipped = self.skipped()
        for found in counts:
            self.assertGreater(len(found), len(self.names) * (1 - MOST_REFUSED_SHARE), skipped)
            self.assertEqual({name: found.get(name) for name in self.names if name not in skipped},
                             {name: INPUTS * (INPUTS + 1) // 2 if name in RECURSIVE else INPUTS
                              for name in self.names if name not in skipped})

    def hard_rule(self, name, suffix=""):
        return f"{name}=" + ",".join(function + suffix for function in self.names)

    def patch_hard_sites(self, *flags, order):
        self.start_sites(*flags)
        self.do("stop", "spin", "fork")
        for name, suffix in order:
            self.tally("enable", self.hard_rule(name, suffix))
        self.do("release", "rest")
        self.check_hard_sites(*self.count_round("calls", "returns"))

    def test_threads_are_running_stopped_blocked_and_forking(self):
        self.patch_hard_sites(order=[("calls", ""), ("returns", "%return")])

    def test_returns_before_calls(self):
        self.patch_hard_sites(order=[("returns", "%return"), ("calls", "")])

    def test_code_at_a_fixed_address(self):
        self.patch_hard_sites(*FIXED, order=[("calls", ""), ("returns", "%return")])

    def test_rules_join_those_that_a_program_started_with(self):
        self.start_sites()
        self.program.end()
        self.tally("enable", self.hard_rule("calls"))
        self.start_sites()
        self.do("spin")
        self.tally("enable", self.hard_rule("again"), self.hard_rule("returns", "%return"))
        self.do("rest")
        self.check_hard_sites(*self.count_round("calls", "again", "returns"))

    def test_a_thread_is_blocked_in_the_bytes_that_a_jump_covers(self):
        self.start_sites()
        self.do("stop")
        self.tally("enable", "reads=bare_read", "ends=bare_read%return")
        self.do("release")
        self.assertEqual(self.skipped(), {})
        # Not every thread need have got as far as the call.
        self.assertGreater(self.total("ends"), len(self.names))

    def test_rules_of_every_kind_join_one_by_one(self):
        lines = (PROGRAMS / "busy_sites.c").read_text().splitlines()
        line = 1 + next(i for i, text in enumerate(lines) if "line: each digit" in text)
        digits = 3 * INPUTS
        rules = {"tiny": digits, "tiny time": digits, "tiny if arg0 == 0": 1,
                 "tiny%return sum retval": sum(3 + i for i in range(INPUTS)),
                 "tiny by caller": digits, f"busy_sites.c:{line}": digits,
                 "sdt:busy:digits": INPUTS, "sdt:busy:digits by arg0": INPUTS, "sum_of_digits time": INPUTS,
                 "sum_of_digits time to tiny": INPUTS, "tiny by arg0": digits}
        self.start_sites()
        self.do("spin")
        for number, rule in enumerate(rules):
            self.tally("enable", f"m{number}={rule}")
        self.do("rest")
        counts = self.count_round(*(f"m{number}" for number in range(len(rules))))
        self.assertEqual(self.skipped(), {})
        self.assertEqual({rule: sum(found.values()) for rule, found in zip(rules, counts)}, rules)
        self.assertEqual(counts[4], {("tiny", "sum_of_digits"): digits})

    def mappings(self):
        return Path(f"/proc/{self.program.pid}/maps").read_text()

    def test_cycles_leave_nothing_behind(self):
        rule = f"cycled=tiny,sum_of_digits,loops_to_start,{CRAMPED} time"
        self.start_sites()
        self.do("spin", "rest", "spin")
        self.tally("enable", "steady=tiny", rule)
        before = self.mappings()
        for _ in range(25):
            self.tally("disable", "cycled")
            self.tally("enable", rule)
        self.assertEqual(self.mappings().count("\n"), before.count("\n"))
        self.assertEqual(re.findall(r".* rwx.*", self.mappings()), [])
        self.do("rest")
        steady, cycled = self.count_round("steady", "cycled")
        self.assertEqual((steady["tiny"], cycled["tiny"]), (3 * INPUTS, 3 * INPUTS))

    @needs(PYTHON)
    def test_all_of_python_libc_and_sqlite_under_load(self):
        program = self.start(PYTHON, "-c", THREADS)
        program.process.stdout.readline()
        places = {"libc": "elf:libc.so*:*", "sqlite": "elf:libsqlite3.so*:*", "python": "*"}
        for name, place in places.items():
            self.tally("enable", f"{name}={place}")
        skipped = self.skipped()
        self.tally("enable", *(f"{name}_returns={place}%return" for name, place in places.items()))
        self.assertEqual(program.ask(), 1)
        self.assertEqual(program.end(), 0)
        taken = sum(len(self.show(name).counts()) for name in places)
        self.assertLess(len(skipped), taken / 50)
        self.assertGreater(self.show("sqlite_returns").counts()["sqlite3_step"], 300)

    @needs(PYTHON)
    def test_stubs_and_pads_go_with_their_library(self):
        program = self.start(PYTHON, "-c", PLUGIN)
        before = program.ask("count")
        program.ask("open")
        self.tally("enable", "calls=elf:libsqlite3.so*:*")
        self.assertGreater(program.ask("count"), before + (10 if harness.MACHINE == "x86_64" else 0))
        self.assertEqual(program.ask("close"), before)

    def test_libc_is_not_patched_under_the_thread_that_starts_the_listener(self):
        for _ in range(40):
            self.tally("run", "true")

    @needs("sqlite3")
    def test_live_counts_equal_those_from_the_start(self):
        def start():
            program = self.start("sqlite3", ":memory:")
            program.ask("select 1;")
            return program

        def count(program):
            self.tally("clear", "calls", "returns")
            self.assertEqual(program.ask(".output /dev/null", SQL, "\n.output\nselect 1;"), 1)
            return [self.show(name).counts() for name in ("calls", "returns")]

        early = start()
        self.tally("enable", "calls=elf:libsqlite3.so*:*")
        self.tally("enable", "returns=elf:libsqlite3.so*:*%return")
        skipped = self.skipped()
        for live, cold in zip(count(early), count(start())):
            self.assertGreater(sum(map(bool, live.values())), 400)
            self.assertEqual({name: (live.get(name), number) for name, number in cold.items()
                              if name not in skipped and live.get(name) != number}, {})
        self.assertLess(len(skipped), len(cold) / 50)


if __name__ == "__main__":
    harness.main()
