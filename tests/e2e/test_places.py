"""What each form of place counts, in programs of ours and of Debian's."""

import os
import pwd
import re
import shutil
import unittest
from pathlib import Path

import harness
from harness import MACHINE, build, needs
from place_programs import PLACES, functions, line_of, versions_user

POSTGRES = Path("/usr/lib/postgresql/15/bin")
if not (POSTGRES / "postgres").exists():
    POSTGRES = harness.BUILD / "tools/postgresql" / POSTGRES.relative_to("/")
PYTHON = Path("/usr/bin/python3.11")


class PlaceTest(harness.TestCase):
    def counts(self, rules, *command):
        report = self.stat(rules, *command)
        self.assertEqual(report.skipped, {})
        return report.counts()

    def remarks(self, rules, *command):
        """The whole report, as a user reads it."""
        return self.tally("stat", "-e", rules, "--", *command).stderr

    def refusal(self, rules, *command):
        return self.tally("stat", "-e", rules, "--", *command, status=125).stderr


class Names(PlaceTest):
    def test_a_glob_shows_what_was_never_called(self):
        self.assertEqual(self.counts("work_*", functions()),
                         {"work_one": 11, "work_two": 10, "work_never": 0})

    def test_except(self):
        self.assertEqual(self.counts("work_* except *never except work_t?o", functions()),
                         {"work_one": 11})

    def test_a_list_fills_a_map_each_and_a_name_shares_one(self):
        report = self.stat(["work_one,work_two", 'both=work_one,work_two key "work"'], functions())
        self.assertEqual({name: report.counts(name) for name in report.maps},
                         {"work_one": {"work_one": 11}, "work_two": {"work_two": 10},
                          "both": {"work": 21}})

    def test_a_template_has_the_module_as_provider(self):
        self.assertEqual(self.counts('puts key "{provider_name}/{event_name}"', functions()),
                         {"libc.so.6/puts": 1})

    def test_a_glob_without_a_prefix_stays_in_the_main_program(self):
        self.assertEqual(self.counts("*ain", versions_user()), {"main": 1})
        self.assertIn("write elf:libversions.so.1:*answer",
                      self.refusal("*answer", versions_user()))

    def test_the_ways_to_name_a_module(self):
        program = versions_user()
        for module in "libversions.so.1", "libversions", "libvers*", "/*/libversions.so.1":
            self.assertEqual(self.counts(f"elf:{module}:answer", program), {"answer": 5})
        (self.dir / "link").symlink_to(program)
        self.assertEqual(self.counts("elf:./link:main", program), {"main": 1})

    def test_every_version_counts_unless_one_is_named(self):
        report = self.stat("all=answer,old=answer@V1,new=answer@V2,default=answer@@V2",
                           versions_user())
        self.assertEqual({name: report.counts(name)["answer"] for name in report.maps},
                         {"all": 5, "old": 2, "new": 3, "default": 3})
        self.refusal("answer@@V1", versions_user())

    def test_a_call_that_one_version_passes_on_counts_once(self):
        for flags in ["-O0"], ["-O2"], ["-DCALLEE=answer"], ["-DCALLEE=answer", "-fno-plt"]:
            program = versions_user(*flags, source="places/forwards.c")
            self.assertEqual(self.remarks("answer", program), " 5  answer\n", flags)
            self.assertIn("version V1 calls another", self.remarks("answer by arg0", program))

    def test_an_interposer_is_pointed_out(self):
        source = self.dir / "wrapper.c"
        source.write_text("#include <dlfcn.h>\n"
                          'int answer(int n) { return ((int (*)(int))dlsym(RTLD_NEXT, "answer"))(n); }\n')
        wrapper = build(source, "-shared", "-fPIC", name="libwrapper.so")
        command = "env", f"LD_PRELOAD={wrapper}", versions_user()
        self.assertIn("answer: defined in both libwrapper.so and libversions.so.1",
                      self.remarks("answer", *command))
        self.assertEqual(self.remarks("elf:libwrapper:answer", *command), " 5  elf:libwrapper:answer\n")
        self.assertNotIn("both", self.remarks('answer key "{provider_name}"', *command))

    def test_aliases_count_once_under_the_most_public_name(self):
        self.assertEqual(self.counts("*_name", functions()), {"public_name": 10})
        self.assertEqual(self.counts("__reserved_name", functions()), {"__reserved_name": 10})
        self.assertIn("shares its code with other_public_name",
                      self.remarks("public_name", functions()))

    def test_an_ifunc_counts_its_implementation(self):
        self.assertEqual(self.counts("chosen*", functions()), {"chosen": 6})
        self.assertIn("chosen_too", self.remarks("chosen", functions()))

    def test_an_ifunc_can_end_a_span(self):
        self.assertEqual(self.counts("main time to chosen", functions()), {"main": 1})

    def test_the_ifuncs_that_libc_sends_to_the_vdso(self):
        exact = {"time": 300, "gettimeofday": 200, "clock_gettime": 100}
        if MACHINE == "aarch64":  # whose time() calls clock_gettime()
            exact["clock_gettime"] += exact["time"]
        for binding in "lazy", "now":
            program = build("places/clocks.c", f"-Wl,-z,{binding}")
            for rules in ",".join(exact), "elf:libc:*time*", []:
                counts = self.counts(rules, program)
                self.assertEqual({name: counts[name] for name in exact}, exact)
        self.assertEqual(self.counts("time", "setarch", "-L", program), {"time": 300})
        self.assertEqual(self.counts("gettimeofday time", program), {"gettimeofday": 200})
        [versioned] = re.findall(r"gettimeofday@\S+", self.run_command("nm", "-D", program).stdout)
        self.assertIn("vDSO", self.stat(versioned, program).skipped["gettimeofday"])

    def test_static_functions_of_one_name(self):
        for flags in (), ("-g",):
            report = self.stat("both=twin,left=twin@left_twin.c", functions(*flags))
            self.assertEqual({name: report.counts(name) for name in report.maps},
                             {"both": {"twin": 6}, "left": {"twin": 5}})

    def test_a_clone_is_the_function_and_a_cold_part_is_not(self):
        self.assertRegex(self.run_command("nm", functions()).stdout, r"cloned\.constprop.*\.cold")
        self.assertEqual(self.counts("cloned*", functions()), {"cloned": 5})

    def test_a_partly_inlined_function_is_exact_or_says_not(self):
        self.assertEqual(self.counts("guarded", build("places/split.c", "-g")), {"guarded": 16})
        self.assertIn("partly inlined", self.remarks("guarded*", build("places/split.c")))

    def test_inlined_copies_count_with_debug_information(self):
        self.assertEqual(self.counts("only_inlined", functions("-g")), {"only_inlined": 6})
        self.assertIn("always inlined", self.refusal("only_inlined", functions()))

    def test_a_fortified_call_counts_once(self):
        source = self.dir / "fortified.c"
        source.write_text("#include <unistd.h>\n"
                          "int main(void) { char byte; return read(0, &byte, 1); }\n")
        program = build(source, "-g", "-D_FORTIFY_SOURCE=2")
        for rule in "read", "rea[d]":
            self.assertEqual(self.counts(rule, program), {"read": 1})

    def test_a_header_of_the_programs_own_may_be_under_bits(self):
        header = self.dir / "include/bits/own.h"
        header.parent.mkdir(parents=True)
        header.write_text("extern volatile int sink;\n"
                          "static inline __attribute__((always_inline)) void own(void)\n"
                          "{\n\tsink++;\n}\n")
        source = self.dir / "bits.c"
        source.write_text(f'#include "{header}"\nvolatile int sink;\n'
                          "int main(void)\n{\n\town();\n\town();\n}\n")
        self.assertEqual(self.counts("own", build(source, "-g", "-O0")), {"own": 2})

    def test_a_line_number_is_decimal(self):
        source = self.dir / "ten.c"
        source.write_text("volatile int sink;\nint main(void)\n{\n" + "\tsink++;\n" * 9 + "}\n")
        self.assertEqual(self.counts("ten.c:010", build(source, "-g", "-O0")), {"ten.c:10": 1})

    def test_symbols_come_from_a_separate_debug_file(self):
        program = shutil.copy(functions("-g"), self.dir)
        self.run_command("objcopy", "--only-keep-debug", program, "functions.debug")
        self.run_command("objcopy", "--strip-all", "--add-gnu-debuglink=functions.debug", program)
        self.assertEqual(self.counts("twin,chosen", program), {"twin": 6, "chosen": 6})
        (self.dir / "functions.debug").unlink()
        self.assertIn("is stripped", self.refusal("work_one", program))

    def test_with_no_rule_the_imports_count(self):
        counts = self.counts([], versions_user())
        self.assertEqual(counts["answer"], 5)
        self.assertNotIn("main", counts)
        self.assertNotIn("malloc", counts)

    def test_very_many_functions(self):
        source = self.dir / "many.s"
        give_zero, call_twice = {
            "x86_64": ("mov $0,%eax", "call f77; call f77"),
            "aarch64": ("mov w0,0", "str x30,[sp,-16]!; bl f77; bl f77; ldr x30,[sp],16"),
        }[MACHINE]
        functions_text = "".join(
            f".type f{n},@function\nf{n}: .cfi_startproc; {give_zero}; ret; .cfi_endproc\n"
            f".size f{n},.-f{n}\n" for n in range(100_000))
        source.write_text(functions_text + '.globl main\n.type main,@function\n'
                          f'main: {call_twice}; ret\n.size main,.-main\n'
                          '.data\n.type f100000,@function\nf100000: .long 0\n.size f100000,4\n'
                          '.section .note.GNU-stack,"",@progbits\n')
        report = self.stat("elf:many:f[0-9]*", build(source), preexec_fn=harness.MODEST)
        counts = report.counts()
        self.assertEqual(list(report.skipped), ["f100000"])
        self.assertEqual((len(counts), counts["f77"], sum(counts.values())), (100_000, 2, 2))

    def test_many_rules_each_find_their_inlined_copies(self):
        source = self.dir / "steps.c"
        steps = range(1000, 1100)
        source.write_text(
            "volatile int sink, level = 7;\n"
            + "".join(f"static inline __attribute__((always_inline)) void step_{n}(void)\n"
                      "{\n\tsink++;\n}\n" for n in steps)
            + "int main(void)\n{\n" + "".join(f"\tstep_{n}();\n" * (1 + n % 3) for n in steps)
            + "}\n")
        rules = "all=" + ",".join(f"step_{n}" for n in steps) + " sum level"
        self.assertEqual(self.counts(rules, build(source, "-g", "-O0")),
                         {f"step_{n}": 7 * (1 + n % 3) for n in steps})


class InsideFunctions(PlaceTest):
    def test_each_return_counts_once_however_it_leaves(self):
        self.assertEqual(self.counts("leaves_three_ways%return,cloned%return", functions()),
                         {"leaves_three_ways": 30, "cloned": 5})

    def test_an_inlined_copy_has_no_return(self):
        report = self.stat("only_inlined%return,main", functions("-g"), status=None)
        self.assertIn("inlined", report.skipped["only_inlined"])

    def test_offsets(self):
        program = functions({"x86_64": "-fcf-protection=full", "aarch64": "-mbranch-protection=bti"}[MACHINE])
        self.assertEqual(self.counts("work_one+4", program), {"work_one": 11})
        self.assertIn("work_one", self.stat("work_one+5,main", program, status=None).skipped)
        self.assertIn("bytes long", self.refusal("work_one+4000", program))

    def test_lines(self):
        line = line_of("functions.c", "inlined line")
        for place in line, "only_inlined:2", "functions.c;*inlined?ine*", "only_inlined;sink+=*":
            self.assertEqual(self.counts(place, functions("-g")), {line: 6}, place)
        self.assertIn("no debug information", self.refusal(line, functions()))


class Languages(PlaceTest):
    def test_cpp_names(self):
        report = self.stat(["all=shop::Cart::add", 'one="shop::Cart::add(char const *)"',
                            "mangled=_ZN4shop4Cart3addEi", "template=shop::pay",
                            "end=shop::Cart::~Cart"], build("places/shop.cc"))
        self.assertEqual({name: report.counts(name) for name in report.maps}, {
            "all": {"shop::Cart::add": 4},
            "one": {"shop::Cart::add(char const*)": 1},
            "mangled": {"_ZN4shop4Cart3addEi": 3},
            "template": {"shop::pay<long>": 3, "shop::pay<unsigned int>": 1},
            "end": {"shop::Cart::~Cart": 1, "shop::Cart::~Cart [deleting]": 1}})

    @needs("rustc")
    def test_rust_names(self):
        for flags in (), ("-Csymbol-mangling-version=v0",):
            self.run_command("rustc", "-O", *flags, PLACES / "shop.rs")
            self.assertEqual(self.counts("shop::cart::*", "./shop"), {"shop::cart::add": 4})


class Markers(PlaceTest):
    def test_every_site_counts_and_only_their_semaphores_rise(self):
        report = self.stat("sdt:shop:sale", build("places/sdt.c"))
        self.assertEqual((report.counts(), report.stdout), ({"shop:sale": 15}, "1 0 0\n"))

    def test_globs_and_except(self):
        program = build("places/sdt.c", "-no-pie")
        self.assertEqual(self.counts("sdt:sdt:*:* except shop:sale", program),
                         {"shop:refund": 1, "bank:sale": 1})

    def test_throw_in_libstdcxx(self):
        self.assertEqual(self.counts("sdt:libstdcxx:*", build("places/shop.cc")),
                         {"libstdcxx:throw": 3, "libstdcxx:catch": 3, "libstdcxx:rethrow": 0})

    @unittest.skipUnless(PYTHON.exists(), f"{PYTHON} is not installed")
    def test_returns_in_python(self):
        def returns(calls):
            script = f"def f(): pass\nfor _ in range({calls}): f()"
            return self.counts("sdt:python:function__return", PYTHON, "-I", "-S", "-c",
                               script)["python:function__return"]

        self.assertEqual(returns(1500) - returns(500), 1000)


@unittest.skipUnless((POSTGRES / "postgres").exists(), "PostgreSQL 15 is not installed")
class Postgres(PlaceTest):
    def test_markers_in_a_server_and_its_children(self):
        # PostgreSQL refuses to run as root.
        user = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        identity = {"user": user.pw_uid, "group": user.pw_gid} if os.getuid() == 0 else {}
        for directory in self.dir, self.maps_dir:
            os.chown(directory, user.pw_uid, -1)
        if self.run_command("test", "-x", harness.TALLY, status=None, **identity).returncode:
            self.skipTest(f"{user.pw_name} cannot reach the build directory")
        self.run_command(POSTGRES / "initdb", "--no-sync", "--auth=trust", "-Utally", "data",
                         **identity)
        (self.dir / "job.sql").write_text("select pg_sleep(0.01);\n" * 25 + "select 1 / 0;\n")
        (self.dir / "job").write_text(f"""
            {POSTGRES}/pg_ctl -D data -w start -l log \\
                -o "-k {self.dir} -c listen_addresses= -c autovacuum=off" || exit
            {POSTGRES}/psql -X -h {self.dir} -p 5432 -U tally -f job.sql postgres
            {POSTGRES}/pg_ctl -D data -w stop""")
        self.env = {name: text for name, text in self.env.items() if not name.startswith("PG")}
        report = self.stat(["all=sdt:postgresql:*",
                            "queries=sdt:postgresql:query__start by str(arg0) time to query__done"],
                           "sh", "job", **identity)
        counts = report.counts("all")
        self.assertEqual(report.skipped, {})
        self.assertEqual((counts["postgresql:query__start"], counts["postgresql:query__done"],
                          counts["postgresql:transaction__abort"]), (26, 25, 1))
        queries = {key[1]: row for key, row in report.series("queries").items()}
        self.assertEqual({text: (row["count"], row.get("unfinished", 0))
                          for text, row in queries.items()},
                         {"select pg_sleep(0.01);": (25, 0), "select 1 / 0;": (0, 1)})
        self.assertGreater(queries["select pg_sleep(0.01);"]["sum"], 0.99 * 25 * 10_000_000)


class NoMatch(PlaceTest):
    def test_explanations(self):
        for rule, program, explanation in [
            ("work_oen", functions(), "did you mean 'work_one'"),
            ("wrok_*", functions(), "did you mean 'work_*'"),
            ("table_of_data", functions(), "is data, not a function"),
            ("work_* except w*", functions(), "'except' takes away all"),
            ("elf:libc.so.7:puts", functions(), "no such module was loaded; did you mean 'libc.so.6'"),
            ("twin@middle.c", functions("-g"), "another file defines it"),
            ("middle.c:3", functions("-g"), "no code from a source file of that name"),
            ("functions.c", functions("-g"), "FILE:LINE"),
            ("chosen+4", functions(), "is an ifunc"),
            ("add", build("places/shop.cc"), "as in shop::Cart::add"),
            ("sdt:shop:sael", build("places/sdt.c"), "did you mean 'sale'"),
            ("sdt:shpo:refund", build("places/sdt.c"), "sdt:shop:refund"),
            ("sdt:shop:sale", functions(), "has no markers"),
        ]:
            with self.subTest(rule):
                self.assertIn(explanation, self.refusal(rule, program))

    def test_a_mistake_is_shown_before_the_program_runs(self):
        process = self.tally("stat", "-e", "puts summ arg0", "--", functions(), status=125)
        self.assertIn("    puts summ arg0\n         ^~~~\n", process.stderr)
        self.assertEqual(process.stdout, "")


if __name__ == "__main__":
    harness.main()
