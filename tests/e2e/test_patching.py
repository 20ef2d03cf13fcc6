"""Patched code computes what it did before, and its counts are exact."""

import re

import harness
from harness import MACHINE, PROGRAMS, build, needs, needs_machine

INPUTS = 8
RECURSIVE = ("recurses", "calls_itself_last")
HARD_SITES = PROGRAMS / "arch" / MACHINE / "hard_sites.S"
NO_ENTRY = {
    "x86_64": {"walled_in", "walled_in_byte", "table_to_start", "table_past_push",
               "indexes_blocks"},
    "aarch64": {"table_to_start", "loops_past_data", "starts_exclusive"},
}[MACHINE]
NO_RETURN = {"goto_through_pointer", "joined_from_afar", "joins_from_afar", "runs_on",
             "returns_as_jump", "holds_data"} | {
    "x86_64": {"walled_in", "walled_in_byte", "joined_from_nearby"},
    "aarch64": {"holds_literal", "loops_past_data", "has_outlined_epilogue"},
}[MACHINE]
PROTECTED = {"x86_64": "-fcf-protection", "aarch64": "-mbranch-protection=standard"}[MACHINE]

FLOWS = {f"flow_{name}": 90 for name in
         ("switch", "goto", "label_offsets", "loop", "cold", "throw", "catch")}
STRIPPED = ("-rdynamic", "-s")
FIXED = ("-fno-pie", "-no-pie")

SQL = """
create table t(a, b);
with recursive c(x) as (select 1 union all select x + 1 from c where x < 2000)
    insert into t select x, printf('%s-%.3f', hex(x), x / 7.0) from c;
create index i on t(b);
select count(*), sum(a), max(b), date('2020-01-01', '+3 days') from t where b like '%3%';
select a, sum(a) over (order by b rows 2 preceding) from t order by 2 desc limit 2;
select length(json_group_array(b)) from t;
"""

PYTHON = "/usr/bin/python3"
PYTHON_SUITE = harness.BUILD / "tools/python/test"
# Those that are quick, and need nothing from other tests.
PYTHON_TESTS = [f"test_{name}" for name in
                "generators exceptions sys_settrace long struct class".split()]
SCRIPT = """
import argparse, ast, inspect, json, re, threading
tree = ast.dump(ast.parse(inspect.getsource(argparse)))
thread = threading.Thread(target=lambda: print(len(json.dumps(re.findall(r"id='(\\w+)'", tree)))))
thread.start()
thread.join()
try:
    int("x")
except ValueError as error:
    raise SystemExit(7)
"""


def verdicts(output):
    return re.findall(r" \.\.\. (ok|FAIL|ERROR|skipped|expected failure)", output)


class Patching(harness.TestCase):
    def observe(self, rules, *command, status=0, **options):
        """Runs a command under rules, and checks that it behaves as it does without them."""
        bare = self.run_command(*command, status=status, **options)
        report = self.stat(rules, *command, status=status, **options)
        self.assertEqual(report.stdout, bare.stdout)
        self.assertNotEqual(report.stdout, "")
        return report

    def observe_calls_and_returns(self, functions, *command, **options):
        return self.observe([f"calls={functions}", f"returns={functions}%return"], *command,
                            **options)

    def test_hard_sites(self):
        for flags in ((), STRIPPED, FIXED, FIXED + STRIPPED):
            program = build("run_hard_sites.c", HARD_SITES, *flags)
            names = [line.split()[0] for line in self.run_command(program).stdout.splitlines()]
            for suffix, refused in (("", NO_ENTRY), ("%return", NO_RETURN)):
                with self.subTest(flags=flags, suffix=suffix):
                    report = self.observe([f"m={name}{suffix}" for name in names], program)
                    self.assertEqual(report.counts("m"), {
                        name: INPUTS * (INPUTS + 1) // 2 if name in RECURSIVE else INPUTS
                        for name in names if name not in refused})
                    self.assertEqual(set(report.skipped), refused)

    @needs_machine("aarch64")
    def test_a_module_that_a_branch_cannot_cross_is_refused(self):
        program = build("run_hard_sites.c", HARD_SITES, "-Wl,--section-start=.fini=0x7c00000")
        report = self.stat(["m=main"], program, status=None)
        self.assertIn("more code than a branch can cross", report.skipped["main"])

    def check_compiled(self, compiler, *flags):
        with self.subTest(flags=flags):
            program = build("control_flow.cc", "-std=gnu++17", *flags, compiler=compiler)
            report = self.observe_calls_and_returns("flow_*", program)
            returns = FLOWS | {"flow_throw": 60}
            # Any instruction of that one may be a label, which can leave a return without room.
            if report.skipped.pop("flow_label_offsets", None):
                del returns["flow_label_offsets"]
            self.assertEqual(report.skipped, {})
            self.assertEqual(report.counts("calls"), FLOWS)
            self.assertEqual(report.counts("returns"), returns)

    def test_code_from_gcc(self):
        for flags in (("-O0",), ("-Os",), STRIPPED, FIXED, (PROTECTED, "-fno-plt")):
            self.check_compiled("g++", *flags)

    @needs("clang++")
    def test_code_from_clang(self):
        for flags in (("-O0",), ("-Os",), STRIPPED, FIXED, (PROTECTED,)):
            self.check_compiled("clang++", *flags)

    def test_exceptions_and_cancellation_with_all_of_their_libraries_patched(self):
        places = [f"elf:{library}.so*:*" for library in ("libc", "libstdc++", "libgcc_s")]
        report = self.observe([f"calls={place}" for place in places] +
                              [f"returns={place}%return" for place in places],
                              build("control_flow.cc", "-std=gnu++17"))
        self.assertIn("unwound", report.stdout)
        self.assertEqual(report.counts("calls")["__cxa_throw"], 30)
        self.assertEqual(report.counts("returns")["__cxa_begin_catch"], 30)

    def check_calls_return(self, report, least_hit):
        """Nearly all functions are taken, and each returns as often as it is called."""
        calls, returns = report.counts("calls"), report.counts("returns")
        self.assertLess(len(report.skipped), len(calls) / 100)
        self.assertGreater(sum(count > 0 for count in returns.values()), least_hit)
        # The functions that exit() was called from are still running.
        self.assertEqual({name: (calls[name], count) for name, count in returns.items()
                          if name in calls and calls[name] - count not in (0, 1)}, {})

    @needs("sqlite3")
    def test_all_of_sqlite(self):
        report = self.observe_calls_and_returns("elf:libsqlite3.so*:*", "sqlite3", ":memory:",
                                                input=SQL)
        self.check_calls_return(report, 400)

    @needs(PYTHON)
    def test_all_of_python(self):
        report = self.observe_calls_and_returns("*", PYTHON, "-c", SCRIPT, status=7)
        self.check_calls_return(report, 300)

    @needs(PYTHON)
    def test_pythons_own_tests(self):
        if not PYTHON_SUITE.exists():
            self.skipTest("scripts/check has not unpacked Python's tests")
        self.env["PYTHONPATH"] = str(PYTHON_SUITE)
        command = PYTHON, "-m", "unittest", "-v", *PYTHON_TESTS
        bare = self.run_command(*command, status=None)
        report = self.stat(["calls=*", "returns=*%return", "times=Py* time", "markers=sdt:python:*",
                            "libc=elf:libc.so*:*"], *command, status=bare.returncode)
        self.assertEqual(verdicts(report.stderr), verdicts(bare.stderr))
        self.assertGreater(len(verdicts(bare.stderr)), 500)
        self.assertGreater(sum(count > 0 for count in report.counts("calls").values()), 500)

    @needs("perl")
    def test_all_of_perl(self):
        script = 'use Data::Dumper; print Dumper([sort map { s/a+/b/r } qw(aa ca z)])'
        report = self.observe_calls_and_returns("Perl_*", "perl", "-e", script)
        self.check_calls_return(report, 200)


if __name__ == "__main__":
    harness.main()
