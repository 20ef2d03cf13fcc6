"""Source lines, inlined copies and their variables: counts against gcov, addresses against perf."""

import json
import os
import re
import shutil

import harness
from harness import MACHINE, build, needs
from line_programs import LINES, RECORDS, ROUNDS, inlined, line_of, number_of

COMPILERS = {"gcc": "g++", "clang": "clang++"}
SHAPE_ROUNDS = 14


class LineCase(harness.TestCase):
    def each_compiler(self, check):
        for compiler in COMPILERS:
            with self.subTest(compiler):
                if not shutil.which(compiler):
                    self.skipTest(f"{compiler} is not installed")
                check(compiler)

    def counts(self, rules, program, rounds=ROUNDS, **options):
        report = self.stat(rules, program, rounds, **options)
        self.assertEqual(report.skipped, {})
        return report.counts()

    def refusal(self, rule, program, **options):
        return self.stat(rule, program, status=125, **options).stderr


@needs("gcov")
class AgainstGcov(LineCase):
    def gcov(self, source):
        driver = "g++" if source.endswith(".cc") else "gcc"
        program = build(LINES / source, "-O0", "--coverage", compiler=driver)
        self.run_command(program, SHAPE_ROUNDS)
        [data] = program.parent.glob("*.gcda")
        document = json.loads(self.run_command("gcov", "--json-format", "--stdout", data).stdout)
        data.unlink()
        counts = {}
        for entry in document["files"]:
            for line in entry["lines"] if entry["file"].endswith(source) else []:
                event = f"{source}:{line['line_number']}"
                counts[event] = counts.get(event, 0) + line["count"]
        return counts

    def compare(self, source, program, expected, ignored=()):
        """Checks the lines that both know. Gives how many those are, and all that was counted."""
        counts = self.counts(f"{source};*", program, SHAPE_ROUNDS)
        shared = counts.keys() & expected.keys() - {line_of(source, text) for text in ignored}
        self.assertEqual({line: counts[line] for line in shared},
                         {line: expected[line] for line in shared})
        return len(shared), counts

    def expected_shapes(self):
        # gcov counts this line again when control comes back from the condition's second line.
        return self.gcov("shapes.c") | {line_of("shapes.c", "work(value) &&"): SHAPE_ROUNDS}

    def test_plain_code(self):
        expected = self.expected_shapes()

        def check(compiler):
            # clang gives the loop's branches to the first line of a header that has three.
            ignored = ["for (int i = 0;\n"] if compiler == "clang" else []
            for flags in ["-gdwarf-5"], ["-gdwarf-4", "-no-pie", "-fno-pie"]:
                program = build(LINES / "shapes.c", "-O0", *flags, compiler=compiler)
                shared, counts = self.compare("shapes.c", program, expected, ignored)
                self.assertGreaterEqual(shared, len(expected) * 9 // 10)
                # A lone jump may be apart, where the switch is a chain of comparisons.
                self.assertLessEqual({event.split("@")[0] for event in counts if "@" in event},
                                     {line_of("shapes.c", "default: break;")} if MACHINE == "aarch64" else set())

        self.each_compiler(check)

    def test_exceptions_templates_and_lambdas(self):
        # gcov counts this line again when an exception destroys its temporary.
        expected = self.gcov("unwinding.cc") | {line_of("unwinding.cc", "= risky("): SHAPE_ROUNDS}

        def check(compiler):
            program = build(LINES / "unwinding.cc", "-O0", "-g", compiler=COMPILERS[compiler])
            shared, _ = self.compare("unwinding.cc", program, expected)
            self.assertGreaterEqual(shared, len(expected) - 3)

        self.each_compiler(check)

    def test_a_line_that_is_only_a_jump_is_right_or_apart(self):
        expected = self.gcov("jumps.c")

        def check(compiler):
            program = build(LINES / "jumps.c", "-O0", "-g", compiler=compiler)
            _, counts = self.compare("jumps.c", program, expected)
            self.assertLessEqual({line for line in expected if "plain" in text_of(line)},
                                 counts.keys())

        self.each_compiler(check)

    def test_the_end_of_an_optimised_loop_of_gotos(self):
        lines = [line_of("jumps.c", text) for text in ("sink++", "goto retry")]
        expected = self.gcov("jumps.c")
        program = build(LINES / "jumps.c", "-O2", "-g", compiler="gcc")
        self.assertEqual(self.counts(lines, program, SHAPE_ROUNDS),
                         {line: expected[line] for line in lines})

    def test_optimised_statements(self):
        expected = {line: count for line, count in self.expected_shapes().items()
                    if "work(" in text_of(line) and "for (" not in text_of(line)}

        def check(compiler):
            for version in "-gdwarf-4", "-gdwarf-5":
                program = build(LINES / "shapes.c", "-O2", version, compiler=compiler)
                shared, _ = self.compare("shapes.c", program, expected)
                self.assertGreaterEqual(shared, len(expected) * 3 // 4)

        self.each_compiler(check)

    def test_a_vectorised_or_unrolled_line_is_right_or_apart(self):
        expected = self.gcov("repeats.c")
        lines = [line_of("repeats.c", text) for text in ("total +=", "work(i)", "work(round)")]

        def check(compiler):
            program = build(LINES / "repeats.c", "-O3", "-g", compiler=compiler)
            counts = self.counts(lines, program, SHAPE_ROUNDS)
            whole = {event: count for event, count in counts.items() if "@" not in event}
            self.assertEqual(whole, {line: expected[line] for line in whole})
            self.assertIn(lines[2], whole)
            self.assertEqual({event.split("@")[0] for event in counts}, set(lines))

        self.each_compiler(check)

    def test_optimised_loop_headers(self):
        headers = "i < count; i++) {", "left > 0", "j < i; j++)\n", "i++) work(i)", "++left < count"
        lines = [line_of("shapes.c", text) for text in headers]
        expected = self.gcov("shapes.c")
        program = build(LINES / "shapes.c", "-O2", "-g", compiler="gcc")
        self.assertEqual(self.counts(lines, program, SHAPE_ROUNDS),
                         {line: expected[line] for line in lines})


def text_of(event):
    source, number = event.split(":")
    return (LINES / source).read_text().splitlines()[int(number) - 1]


class Copies(LineCase):
    def test_each_call_counts_once(self):
        def check(compiler):
            for flags in ["-O0"], ["-O2"], ["-O2", "-gdwarf-4"]:
                self.assertEqual(
                    self.counts("record,report,scale", inlined(*flags, compiler=compiler)),
                    {"record": RECORDS, "report": ROUNDS + 1, "scale": ROUNDS})

        self.each_compiler(check)

    def test_a_copy_that_starts_with_a_loop(self):
        for level in "-O0", "-O1", "-O2":
            self.assertEqual(self.counts("drain", inlined(level, compiler="gcc")), {"drain": ROUNDS})

    def test_copies_that_share_a_constant(self):
        lines = {line_of("constants.c", text): count
                 for text, count in (("mark(1)", 1), ("mark(2)", ROUNDS), ("spin();", ROUNDS))}

        def check(compiler):
            program = build(LINES / "constants.c", "-O0", "-g", compiler=compiler)
            self.assertEqual(self.counts(["mark,spin", *lines], program),
                             {"mark": ROUNDS + 1, "spin": ROUNDS} | lines)
            self.assertEqual(self.counts("mark sum value", program), {"mark": 2 * ROUNDS + 1})

        self.each_compiler(check)

    def test_a_duplicated_copy_without_statements(self):
        for level in "-O1", "-O2":
            program = build(LINES / "constructors.cc", "-g", level, compiler="g++")
            self.assertEqual(self.counts("account::account", program), {"account::account": ROUNDS})

    def test_link_time_optimisation(self):
        self.assertEqual(self.counts("record,left_side", inlined("-flto", compiler="gcc")),
                         {"record": RECORDS, "left_side": ROUNDS})

    def test_a_line_adds_up_over_its_copies(self):
        always, sometimes = line_of("inlined.h", "= amount"), line_of("inlined.h", "= -amount")

        def check(compiler):
            for level in "-O0", "-O2":
                self.assertEqual(self.counts([always, sometimes], inlined(level, compiler=compiler)),
                                 {always: RECORDS, sometimes: 2 * len(range(0, ROUNDS, 3)) + 1})

        self.each_compiler(check)

    def test_a_line_that_is_only_an_inlined_call(self):
        lines = [line_of("inlined.c", text) for text in ("record(round)", "drain(round)")]

        def check(compiler):
            self.assertEqual(self.counts(lines, inlined("-O0", compiler=compiler)),
                             dict.fromkeys(lines, ROUNDS))

        self.each_compiler(check)

    def test_optimised_code_says_so(self):
        line = line_of("inlined.h", "= amount")
        self.assertIn("optimised", self.tally("stat", "-e", line, inlined()).stderr)
        self.assertNotIn("optimised", self.tally("stat", "-e", line, inlined("-O0")).stderr)

    def test_what_cannot_be_added_up_is_shown_apart(self):
        program = build(LINES / "shapes.c", "-g", compiler="gcc")
        line = line_of("shapes.c", "for (;;)")
        [event] = self.counts(line, program)
        self.assertRegex(event, rf"^{line}@loops\+0x[0-9a-f]+$")
        self.assertIn("shown apart", self.tally("stat", "-e", line, program).stderr)

    @needs("rustc")
    def test_overflow_checks_do_not_scatter_a_line(self):
        (self.dir / "sums.rs").write_text("""fn add(total: &mut i64, price: i64) {
                if price & 1 == 0 {
                    *total += price.abs();
                }
                *total += price;
            }
            fn main() { for price in 0..10 { add(&mut 0, price); } }""")
        self.run_command("rustc", "-g", "sums.rs")
        self.assertEqual(self.counts("sums::add;*total+=*", self.dir / "sums"),
                         {"sums.rs:3": 5, "sums.rs:5": 10})


class Places(LineCase):
    def setUp(self):
        super().setUp()
        self.program = inlined("-O0")

    def test_lines_of_a_function(self):
        self.assertEqual(self.counts("record:2", self.program),
                         {line_of("inlined.h", "= amount"): RECORDS})
        self.assertEqual(self.counts("scale;sink=*", self.program),
                         {line_of("inlined.c", "sink = value"): ROUNDS})

    def test_the_line_that_names_a_function_is_its_entry(self):
        line = line_of("inlined.c", "int report(")
        for program in self.program, inlined():
            self.assertEqual(self.counts(line, program), {line: ROUNDS + 1})

    def test_a_function_does_not_reach_into_the_next_or_into_its_callees(self):
        distance = number_of("inlined.c", "sink = value") - number_of("inlined.c", "int report(")
        self.assertIn("has no code", self.refusal(f"report:{distance}", self.program))
        self.assertIn("no line of main", self.refusal("main;sink=*", self.program))

    def test_static_functions_of_one_name(self):
        self.assertEqual(self.counts("twin@left/side.c", self.program), {"twin": ROUNDS})
        self.assertEqual(self.counts("twin@right/side.c", self.program), {"twin": 2})
        self.assertEqual(self.counts("twin:2", self.program),
                         {"left/side.c:5": ROUNDS, "right/side.c:5": 2})

    def test_each_file_has_its_own_matches(self):
        self.assertEqual(self.counts("twin;*-value*", self.program), {"right/side.c:5": 2})

    def test_an_ambiguous_file_lists_the_candidates(self):
        for rule in "side.c:5", "twin@side.c":
            message = self.refusal(rule, self.program)
            self.assertIn("left/side.c", message)
            self.assertIn("right/side.c", message)
        self.assertEqual(self.counts("./left/side.c:5", self.program), {"left/side.c:5": ROUNDS})

    def test_a_file_is_matched_in_whole_components(self):
        self.refusal("ft/side.c:5", self.program)

    def test_a_line_without_code_names_its_neighbours(self):
        number = number_of("inlined.c", "struct account account") + 1
        self.assertIn(f"inlined.c:{number - 1}, inlined.c:{number + 1}",
                      self.refusal(f"inlined.c:{number}", self.program))

    def test_a_name_that_exists_is_not_corrected(self):
        self.assertNotIn("did you mean", self.refusal("main:999", self.program))

    def test_a_malformed_pattern_is_an_error(self):
        self.assertIn("malformed", self.refusal("inlined.c;sink=[a", self.program))

    def compile_text(self, content, *flags):
        source = self.dir / "src" / "saved.c"
        source.parent.mkdir(exist_ok=True)
        source.write_bytes(content)
        self.run_command("cc", "-g", *flags, "src/saved.c", "-o", "saved")
        return self.dir / "saved"

    def test_the_last_line_is_not_charged_for_constructing_globals(self):
        program = self.compile_text(b"#include <stdlib.h>\nint seed = rand();\nint main() {\n"
                                    b"return 0; }\n", "-xc++")
        self.assertEqual(self.counts("saved.c:2,saved.c:4", program),
                         {"saved.c:2": 1, "saved.c:4": 1})

    def test_source_as_editors_save_it(self):
        lines = [b"int main(void) { int a;", b"\ta = 0; \t", b"\treturn a; }"]
        for start, end in (b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n"), (b"", b"\r"):
            program = self.compile_text(start + end.join(lines))
            self.assertEqual(self.counts(["saved.c;intmain*", "main;a=0;", "main;*a;}"], program),
                             {"saved.c:1": 1, "saved.c:2": 1, "saved.c:3": 1})

    def test_source_that_is_newer_than_the_program(self):
        program = self.compile_text(b"int main(void)\n{\n\treturn 0;\n}\n")
        self.assertNotIn("newer", self.tally("stat", "-e", "main;return*", program).stderr)
        os.utime(program, (0, 0))
        self.assertIn("newer", self.tally("stat", "-e", "main;return*", program).stderr)

    def test_lines_of_discarded_code_are_not_passed_off_as_counts(self):
        dead = b"volatile int sink;\nvoid dead(void) {\n" + b"sink = 1;\n" * 1000 + b"}\n"
        program = self.compile_text(dead + b"int main(void) {\nsink = 2;\nreturn 0; }\n",
                                    "-ffunction-sections", "-Wl,--gc-sections")
        self.assertEqual([event for event in self.counts("saved.c;sink=1;", program)
                          if "@" not in event], [])
        self.assertIn("discarded", self.tally("stat", "-e", "saved.c:1005", program).stderr)

    def test_source_that_has_moved(self):
        program = self.compile_text(b"int main(void)\n{\n\treturn 0;\n}\n")
        (self.dir / "src").rename(self.dir / "moved")
        self.assertIn("cannot read the source file", self.refusal("main;return*", program))
        self.assertEqual(self.counts("saved.c:3", program), {"saved.c:3": 1})
        self.assertEqual(self.counts("main;return*", program,
                                     env={"TALLY_SOURCE_PATH": f"/none:{self.dir}/moved"}),
                         {"saved.c:3": 1})


class Variables(LineCase):
    def values(self, rule, program):
        return {key[1:]: count for key, count in self.counts(rule, program).items()}

    def test_parameters_at_the_entry(self):
        expected = {
            "after_floats by number, last": [("-1", "7")],
            "in_registers by pair.low, pair.high, pair.next, both.count, last":
                [("1", "-2", "3", "4", "5")],
            "spilled by e, pair.next, last, big.values[2]": [("5", "8", "9", "12")],
            "after_aggregates by number, last": [("4", "8")],
            "crowded by g, pair.next, small, big.values[1], last": [("7", "10", "-11", "13", "-15")],
            "after_wide by number, last": [("1", "3")],
            "returns_pair by retval.high, retval.next": [("-2", "3")],
            "returns_large by number, retval.values[2]": [("13", "3")],
            "by_hidden_reference by held.id, last": [("14", "15")],
            "takes_address by number, calls": [("16", "0"), ("17", "1")],
        }

        def check(compiler):
            # For aarch64, clang leaves some optimised parameters without a place at the entry.
            for level in ["-O0"] + ["-O1"] * ((MACHINE, compiler) != ("aarch64", "clang")):
                program = build(LINES / "passing.cc", "-g", level, "-fno-inline",
                                *["-fno-ipa-cp"] * (compiler == "gcc"), compiler=COMPILERS[compiler])
                counts = self.counts(list(expected), program)
                self.assertEqual(counts, {(rule.split()[0], *key): 1
                                          for rule, keys in expected.items() for key in keys})

        self.each_compiler(check)

    def test_a_loop_header_sees_each_test(self):
        rule = line_of("inlined.c", "round < rounds") + " by round"

        def check(compiler):
            self.assertEqual(self.values(rule, inlined("-O0", compiler=compiler)),
                             {(str(round),): 1 for round in range(ROUNDS + 1)})

        self.each_compiler(check)

    def test_a_line_in_optimised_copies(self):
        self.assertEqual(self.counts("record:2 sum amount", inlined(compiler="gcc")),
                         {line_of("inlined.h", "= amount"): 2 * sum(range(ROUNDS)) + 1 + 42})

    def test_a_librarys_variable_that_the_program_has_copied(self):
        program = build(LINES / "passing.cc", "-g", compiler="g++")
        self.assertEqual(self.values("returns_large by optind", program), {("9",): 1})

    def test_what_has_no_value_is_skipped(self):
        self.assertIn("no value yet", self.stat("main by rounds", inlined("-O0")).skipped["main"])


@needs("perf")
class AgainstPerf(LineCase):
    def perf(self, program, place):
        """In a position-independent program, perf's file offsets are addresses."""
        output = self.run_command("perf", "probe", "--max-probes=1000", "-x", program, "-D", place,
                                  env={"HOME": str(self.dir)}).stdout
        return {int(offset, 16) for offset in re.findall(r":(0x[0-9a-f]+)", output)}

    def addresses(self, program, place):
        document = json.loads(self.tally("list", "--format=json", program, place).stdout)
        return {site["address"] for entry in document["modules"][0]["places"]
                for site in entry["sites"]}

    def each_build(self):
        return (inlined(level, version, "-pie", compiler="gcc")
                for level in ("-O0", "-O2") for version in ("-gdwarf-4", "-gdwarf-5"))

    def test_every_inlined_copy(self):
        for program in self.each_build():
            ours, theirs = self.addresses(program, "record"), self.perf(program, "record")
            # gcc duplicates the copy that follows main's loop, and perf knows only one of them.
            self.assertGreaterEqual(ours, theirs)
            self.assertLessEqual(len(ours - theirs), {"x86_64": 1, "aarch64": 2}[MACHINE])

    def test_a_line_starts_at_its_first_address(self):
        for program in self.each_build():
            for place in "left_side;return*", "scale;sink=*", "inlined.c;*strtol*":
                self.assertEqual(self.addresses(program, place), {min(self.perf(program, place))})

    def test_a_line_has_one_of_its_addresses_in_each_copy(self):
        for program in self.each_build():
            place = "inlined.h;sink=-amount;"
            self.assertGreaterEqual(len(self.addresses(program, place)), 3)
            self.assertLessEqual(self.addresses(program, place), self.perf(program, place))

    def test_a_loop_header_takes_one_of_its_addresses(self):
        program = inlined("-O0", "-pie", compiler="gcc")
        place = line_of("inlined.c", "round < rounds")
        [address] = self.addresses(program, place)
        self.assertLess({address}, self.perf(program, place))


if __name__ == "__main__":
    harness.main()
