"""Filters, labels and amounts, evaluated in real programs."""

import random
import shutil

from harness import MACHINE, TestCase, build, main, needs, needs_machine

UNREADABLE = "(unreadable)"
OPERANDS = f"arch/{MACHINE}/operands.S"
GUARDED = {"x86_64": [("-fcf-protection",)],
           "aarch64": [("-mbranch-protection=pac-ret+leaf+bti", "-march=armv8.3-a")]}[MACHINE]


def builds_with_debug_information():
    for compiler in filter(shutil.which, ("gcc", "clang")):
        for level in "-O0", "-O2":
            yield f"{compiler} {level}", build("values.c", "-g", level, compiler=compiler)


class RuleCase(TestCase):
    def check(self, program, expected, *arguments):
        """Runs all the rules at once. Each gives its counts by the labels after the event."""
        report = self.stat([f"r{i}={rule}" for i, rule in enumerate(expected)], program, *arguments)
        self.assertEqual(report.skipped, {})
        found = {rule: {" ".join(row["key"][1:]): row.get("value", row.get("count"))
                        for row in report.maps[f"r{i}"]["series"]}
                 for i, rule in enumerate(expected)}
        self.assertEqual(found, expected)
        return report


class WithoutDebugInformation(RuleCase):
    def test_rules_on_one_site_keep_their_own_keys_and_filters(self):
        report = self.stat(['n=digit if arg0 < 3 key "low"',
                            'n=digit if arg0 >= 3 key "high_{event_name}"',
                            'n=digit key "{provider_name}"'], build("values.c"))
        self.assertEqual(report.counts(), {"low": 3, "high_digit": 7, "values": 10})

    def test_arguments_follow_the_calling_convention(self):
        self.check(build("values.c"), {
            "widths by (signed char)arg0, (u16)arg1, (int)arg2, arg3, arg4, (bool)(u8)arg5":
                {"-1 65535 -3 4000000000 -5000000000 1": 1},
            "widths by (int)arg6, str(arg7)": {"-7 eight": 1},
            "digit sum arg0": {"": 45},
            "digit by arg0 % 3 sum 2": {"0": 8, "1": 6, "2": 6},
            "serve by *(int *)arg0, str(arg0 + 4), str(((char **)arg0)[2])":
                {"1 GET /a": 1, "2 POST /b": 1},
        })

    def test_a_negative_int_is_seen_as_negative(self):
        report = self.check(build("values.c"), {
            "status by retval": {"1": 1, "0": 1, "-1": 1, "-2": 1},
            "status%return if retval < 0": {"": 2},
            "status if arg0 == -1": {"": 1},
            "widths if arg2 < 0 && arg4 < 0 && (long)arg3 > 0": {"": 1},
        })
        self.assertIn("sign test", report.document["notes"][0]["text"])

    def test_histogram_of_an_argument(self):
        row = self.stat("digit hist arg0 * 100", build("values.c")).series()["digit"]
        self.assertEqual((row["count"], row["sum"]), (10, 4500))

    def test_strings_compare_whole_or_by_pattern(self):
        self.check(build("values.c"), {
            'greet if str(arg0) == "ann"': {"": 1},
            'greet if "an*" == str(arg0)': {"": 2},
            'greet if str(arg0) != "*a" by str(arg0)': {"ann": 1, "a*": 1},
            r'greet if str(arg0) == "a\\*"': {"": 1},
            r'greet if str(arg1) == "b\\"': {"": 1},
            "greet if str(arg0) == str(arg1)": {"": 1},
            'digit by arg0 < 4 ? "small" : "large"': {"small": 4, "large": 6},
        })

    def test_callers(self):
        for flags in (), ("-O0",), ("-no-pie",), *GUARDED:
            with self.subTest(flags):
                self.check(build("values.c", *flags), {
                    "leaf by caller": {"left": 1, "right": 2, "work": 1},
                    "leaf%return by caller": {"left": 1, "right": 2, "work": 1},
                    'leaf if caller == "ri*"': {"": 2},
                    "quit by caller": {"finish": 1},
                    "sdt:values:turn by caller, user_caller": {"main main": 5, "left left": 2},
                    "malloc if arg0 == 13 by caller, user_caller": {"strdup copy_text": 1},
                    "pthread_create by sym(arg2)": {"work": 1},
                })

    def test_the_caller_from_inside_a_leaf_and_a_large_frame(self):
        (self.dir / "frames.c").write_text(
            "#include <tally/event.h>\n#include <string.h>\n"
            "__attribute__((noipa)) void leaf(void) { TALLY_EVENT(frames, inside); }\n"
            "__attribute__((noipa)) int large(int n)\n"
            "{ char room[100000]; memset(room, 0, n); TALLY_EVENT(frames, inside); leaf(); return room[n / 2]; }\n"
            "int main(int n) { return !!large(n); }\n")
        self.check(build(self.dir / "frames.c"), {"sdt:frames:inside by caller": {"main": 1, "large": 1}})

    def test_an_address_without_a_name_is_the_same_in_every_run(self):
        program = build("values.c", "-s")
        first, second = (self.stat("pthread_create by caller", program).counts() for _ in "12")
        self.assertEqual(first, second)
        self.assertRegex(next(iter(first))[1], r"^values\+0x[0-9a-f]+$")

    def test_user_caller_looks_past_libstdcxx(self):
        self.check(build("thrower.cc"), {
            "malloc if arg0 == 101 by caller, user_caller sum arg0":
                {"operator new shop::checkout": 909},
        })

    def test_the_process_and_thread(self):
        report = self.stat(['leaf if comm == "work*" && cpu >= 0 by pid, tid, comm'],
                           build("values.c"))
        self.assertEqual(report.counts(), {("leaf", *report.stdout.split(), "worker"): 1})

    def test_a_failed_filter_or_amount_is_counted(self):
        report = self.stat(["a=digit if 10 / arg0", "b=digit sum *(int *)arg0",
                            "c=digit if arg0 && 10 / arg0"], build("values.c"))
        rows = [report.series(name)["digit"] for name in "abc"]
        self.assertEqual([(row["value"], row.get("unreadable")) for row in rows],
                         [(9, 1), (0, 10), (9, None)])

    def test_results_are_those_of_the_c_compiler(self):
        rng = random.Random(4)
        inputs = [[rng.choice([0, 1, -1, 127, -2**31, 2**32 - 1, rng.randrange(-2**63 + 1, 2**63)])
                   for _ in range(3)] for _ in range(12)]
        expressions = [random_expression(rng, 4) for _ in range(300)]
        prints = "".join(f'printf(({e}) < 0 ? "%lld\\n" : "%llu\\n", (long long)({e}));\n'
                         for e in expressions)
        calls = "".join(f"f({a}, {b}, {c}, {i});" for i, (a, b, c) in enumerate(inputs))
        source = self.dir / "oracle.c"
        source.write_text("#include <stdio.h>\n"
                          f"void f(long arg0, long arg1, long arg2, long arg3) {{ {prints} }}\n"
                          f"int main(void) {{ {calls} }}\n")
        report = self.stat([f"r{i}=f by arg3, {e}" for i, e in enumerate(expressions)],
                           build(source, "-O0", "-g", "-w", "-fwrapv"), flags=["--capacity=64"])
        printed = report.stdout.split()
        for i, expression in enumerate(expressions):
            wanted = {("f", str(call), value): 1
                      for call, value in enumerate(printed[i::len(expressions)])}
            self.assertEqual(report.counts(f"r{i}"), wanted, expression)


def random_expression(rng, height):
    """Has no undefined behaviour, given that signed arithmetic wraps."""
    if not height or rng.random() < 0.1:
        return rng.choice(["arg0", "arg1", "arg2", "(int)arg0", "(unsigned)arg1", "0", "3", "7u",
                           "2147483647", "0x80000000", "4294967296", "5ul", "'a'"])
    a, b, c = (random_expression(rng, height - 1) for _ in range(3))
    cast = rng.choice(["char", "unsigned char", "short", "unsigned short", "int", "unsigned",
                       "long", "unsigned long", "_Bool"])
    return rng.choice([
        f"({cast}){a}",
        f"{rng.choice('-~!+')}({a})",
        f"({a} {rng.choice('+-*&|^')} {b})",
        f"({a} {rng.choice('+-*')} ({cast}){b})",
        f"({a} {rng.choice(['<', '<=', '>', '>=', '==', '!=', '&&', '||'])} {b})",
        f"({a} {rng.choice('/%')} ({b} & ~3 | 2))",
        f"({a} {rng.choice(['<<', '>>'])} ({b} & 31))",
        f"({a} ? {b} : {c})",
    ])


class WithDebugInformation(RuleCase):
    def check_every_build(self, expected):
        for name, program in builds_with_debug_information():
            with self.subTest(name):
                self.check(program, expected)

    def test_parameters_and_results_have_their_types(self):
        self.check_every_build({
            "widths by arg0, arg1, arg2, arg3, arg4, arg5, arg6":
                {"-1 65535 -3 4000000000 -5000000000 1 -7": 1},
            "widths by c, i < u, seventh, str(eighth), eighth[1], *(eighth + 2)":
                {"-1 0 -7 eight 105 103": 1},
            "mixed by count, arg1, at.x, at.y, arg2.z": {"6 6 -1 2 3": 1},
            "status%return if code > 0 by code, retval": {"1 -1": 1, "2 -2": 1},
            "digit if x < 5 sum primes[x] * generation": {"": 28 * 7},
            'greet if name == "anna" && other != NULL': {"": 1},
        })

    def test_members(self):
        self.check_every_build({
            "serve by request->id, request->method, str(request->path)":
                {"1 GET /a": 1, "2 POST /b": 1},
            "serve by request->urgent - 2, request->delta, request->wide, request->small":
                {"-1 -16 1099511627775 4": 1, "-2 15 1 -3": 1},
            'serve if request->color == BLUE && request->method == "P*" by sym(request->handler)':
                {"digit": 1},
            "serve by request->next->id": {"2": 1, UNREADABLE: 1},
            "serve if request->next by request->corners[request->id].y, request->corners[0].z":
                {"5 3": 1},
            "serve by &request->corners[1] - request->corners, (request->corners + 1)->x":
                {"1 4": 1, "1 0": 1},
            "serve by arg0->id, ((struct point *)arg0)->x, str(arg0 + 4)":
                {"1 1 GET": 1, "2 2 POST": 1},
        })

    def test_text_ends_with_its_array(self):
        self.check_every_build({
            "digit if x < 4 by codes[x]": {"EUR": 2, "USD": 1, "E": 1},
            "digit if x < 4 && codes[0] == codes[x] by x": {"0": 1, "2": 1},
            'digit if x < 4 && str(codes[x]) == "*D" by x ? codes[x] : "none"': {"USD": 1},
        })

    def test_locals_and_inlined_copies(self):
        self.check_every_build({
            "sdt:values:turn if n == 5 by i": {str(i): 1 for i in range(5)},
            "folded by n, caller": {"1 left": 1, "2 right": 1},
            "total;sum+=* by caller": {"main": 5, "left": 2},
        })

    def test_classes_and_references(self):
        self.check(build("thrower.cc", "-g"), {
            "shop::Order::price if count == 2 by this->id, this->cents, *arg1": {"7 100 2": 1},
            "shop::checkout by order.id sum count": {"7": 36},
        })

    @needs("rustc")
    def test_a_debug_build_of_rust(self):
        (self.dir / "shop.rs").write_text(
            "fn work(name: &str, n: i32) -> i64 { name.len() as i64 - n as i64 }\n"
            'fn main() { work("hello", 8); }\n')
        self.run_command("rustc", "-g", "shop.rs")
        self.check(self.dir / "shop",
                   {"shop::work by name.length, n, retval, caller": {"5 8 -3 shop::main": 1}})

    def test_the_calling_convention_says_what_is_not_recorded(self):
        self.check(build("values.c", "-g1"), {"status by (int)arg0 + retval": {"0": 4}})
        self.check(build("values.c", "-g"), {"printf by arg1 == pid, arg2 == tid": {"1 1": 1}})
        report = self.stat("elf:operands:main by arg0, retval", build(OPERANDS, "-g"), status=5)
        self.assertEqual(report.counts(), {("main", "1", "5"): 1})

    def test_a_librarys_debug_package_is_read_only_for_names(self):
        (self.dir / "closer.c").write_text("int close(long);\nint main(void) { close(-1u); }\n")
        program = build(self.dir / "closer.c")
        self.check(program, {"close by arg0": {"4294967295": 1}})
        if self.stat("close by fd", program, status=None).status:
            self.skipTest("libc6-dbg is not installed")
        self.check(program, {"close by arg0, fd": {"-1 -1": 1}})

    def test_functions_that_lack_a_name_are_skipped(self):
        report = self.stat("elf:values:le* by n", build("values.c", "-g"))
        self.assertEqual(report.counts(), {("left", "1"): 1})
        self.assertIn("no variable n", report.skipped["leaf"])

    def test_a_name_that_only_a_librarys_function_has(self):
        source = self.dir / "other.c"
        source.write_text("__attribute__((constructor)) static void leaf(int argc) "
                          '{ __asm__ volatile("" : : "r"(argc)); }')
        library = build(source, "-g", "-shared", "-fPIC", name="libother.so")
        report = self.stat("leaf by argc", build("values.c", "-g", "-Wl,--no-as-needed", library))
        self.assertEqual(report.counts(), {("leaf", "1"): 1})
        self.assertIn("no variable argc", report.skipped["leaf"])


class Mistakes(TestCase):
    def check(self, rule, culprit, words, *flags, runs=False):
        process = self.tally("stat", "-e", rule, "--", build("values.c", *flags), status=125)
        lines = process.stderr.splitlines()
        at = max(i for i, line in enumerate(lines) if line.endswith(rule))
        self.assertIn(words, process.stderr)
        self.assertEqual(lines[at + 1].index("^"), lines[at].rindex(culprit), process.stderr)
        self.assertEqual(bool(process.stdout), runs)

    def test_those_that_need_no_program(self):
        self.check("digit by strlen(arg0)", "strlen", "only functions")
        self.check("digit sum str(arg0)", "str", "is a string")
        self.check("digit if comm == 3", "comm", "compares only")
        self.check("digit by arg0 / (2 - 2)", "(2", "by zero")

    def test_those_that_the_program_shows(self):
        self.check("serve by request->idd", "idd", "method", "-g")
        self.check("serve by request.id", "id", "write ->", "-g")
        self.check("serve by request->weight", "request", "floating-point", "-g")
        self.check("serve by *request", "*", "whole struct", "-g")
        self.check("serve by calller", "calller", "did you mean 'caller'", "-g")
        self.check("leaf by retval", "retval", "void", "-g")
        self.check("digit by arg1", "arg1", "no parameter", "-g")
        self.check("total%return by sum + retval", "sum", "local variable", "-g")
        self.check("sdt:values:turn by arg1", "arg1", "last argument is arg0")

    def test_those_that_another_module_could_have_mended(self):
        self.check("digit by x", "x", "no debug information", runs=True)
        self.check("digit by *arg0", "arg0", "*(int *)arg0", runs=True)


class BadPointers(TestCase):
    WITH_AND_WITHOUT_RSEQ = {}, {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}

    def look(self, scene, **options):
        report = self.stat("look by str(arg0)", build("bad_pointers.c"), scene, **options)
        return {key[1]: count for key, count in report.counts().items()}, report.stdout

    def test_edges_of_what_is_readable(self):
        counts = {UNREADABLE: 4, "": 1, "end": 1, "across": 1, "y" * 255 + "...": 1}
        for env in self.WITH_AND_WITHOUT_RSEQ:
            self.assertEqual(self.look("edges", env=env), (counts, "1\n"))
        self.assertEqual(self.look("blocked"), (counts, "1\n"))
        self.assertEqual(self.look("handled"), (counts, "1\ncaught\n"))

    def test_pages_that_go_after_a_good_read(self):
        for env in self.WITH_AND_WITHOUT_RSEQ:
            self.assertEqual(self.look("withdrawn", env=env)[0], {"good": 22, UNREADABLE: 11})

    def test_a_page_that_goes_between_the_check_and_the_load(self):
        for env in self.WITH_AND_WITHOUT_RSEQ:
            self.assertEqual(self.look("overtaken", env=env), ({"good": 4, UNREADABLE: 1}, "overtaken\n"))
            self.assertEqual(self.look("vfork", env=env)[0], {"good": 4, UNREADABLE: 1})
            self.assertEqual(self.look("no-room", env=env)[1], "overtaken\n")

    def test_memory_that_the_runtime_itself_unmaps(self):
        library = build("guest/plugin.c", "-shared", "-fPIC", name="libplugin.so")
        report = self.stat(["look by *(char *)arg0", "plugin_work"], build("bad_pointers.c"), "stubs",
                           env={"LIBRARY": str(library)})
        self.assertEqual(report.counts()["look", UNREADABLE], 1)

    def test_files_that_another_process_cuts_short(self):
        for env in self.WITH_AND_WITHOUT_RSEQ:
            self.assertEqual(self.look("cut", env=env)[0], {"good": 12, UNREADABLE: 6})

    def test_a_file_that_was_mapped_before_the_runtime_began(self):
        program = build("bad_pointers.c", "-DMAPS_BEFORE_THE_RUNTIME", "-Wl,-z,now", "-fno-plt")
        self.assertEqual(self.stat('look if str(arg0) == "good"', program, "cut").counts(), {"look": 12})

    def test_literals_and_the_heap_are_read_without_the_kernel(self):
        for env in self.WITH_AND_WITHOUT_RSEQ:
            report = self.stat('look if str(arg0) == "good"', build("bad_pointers.c"), "direct", env=env)
            self.assertEqual(report.counts(), {"look": 8})

    def test_a_page_that_another_thread_keeps_protecting(self):
        for env in self.WITH_AND_WITHOUT_RSEQ:
            counts, looks = self.look("race", env=env)
            self.assertEqual(counts["good"] + counts.get(UNREADABLE, 0), int(looks))

    @needs_machine("x86_64")
    def test_two_threads_that_unmap_under_a_read(self):
        report = self.stat('look if *(char *)arg0 == 0', build("arch/x86_64/unmappers.c", "-mno-red-zone"),
                           env=self.WITH_AND_WITHOUT_RSEQ[1])
        [series] = report.series().values()
        self.assertEqual([series["value"], series["unreadable"]], [int(report.stdout)] * 2)

    def test_a_sandbox_that_forbids_reading_is_named(self):
        report = self.stat("look by str(arg0)", build("bad_pointers.c"), "sandboxed")
        self.assertEqual(report.counts(), {("look", UNREADABLE): 2})
        self.assertEqual([note["event"] for note in report.document["notes"]], ["process_vm_readv"])


class Markers(RuleCase):
    def test_each_site_has_its_own_operands(self):
        for flags in (), ("-no-pie",):
            report = self.stat(["a=sdt:forms:value by arg0", "b=sdt:forms:unsigned by arg0, arg1, arg2"],
                               build(OPERANDS, *flags), status=5)
            self.assertEqual(report.counts("a"),
                             {("forms:value", str(-n)): 1 for n in range(1, 15)})
            self.assertEqual(report.counts("b"),
                             {("forms:unsigned", str(2**32 - 11), "242", str(2**64 - 11)): 1})

    def test_an_unknown_operand_spoils_only_itself(self):
        report = self.stat("sdt:forms:partly by arg0, arg1", build(OPERANDS), status=5)
        self.assertEqual(report.counts(), {("forms:partly", "3", UNREADABLE): 1,
                                           ("forms:partly", "4", "9"): 1})
        self.assertIn("not understood", report.document["notes"][0]["text"])

    def test_a_floating_point_operand_is_refused(self):
        report = self.stat("sdt:forms:floating sum arg0", build(OPERANDS), status=125)
        self.assertIn("floating-point", report.stderr)
        report = self.stat("sdt:forms:vector sum arg0", build(OPERANDS), status=None)
        self.assertIn("vector register", report.skipped["forms:vector"])

    def test_each_rule_raises_the_semaphore(self):
        report = self.stat(["a=sdt:forms:guarded by arg0", "b=sdt:forms:guarded"],
                           build(OPERANDS), status=7)
        self.assertEqual(report.counts("a"), {("forms:guarded", "7"): 1})

    @needs("/usr/bin/python3.11")
    def test_pythons_functions_by_name(self):
        report = self.stat("sdt:python:function__return by name=str(arg1)", "/usr/bin/python3.11",
                           "-Sc", "def mine(): pass\nfor _ in range(123): mine()")
        self.assertEqual(report.counts()["python:function__return", "mine"], 123)


class LiveState(TestCase):
    def test_slow_paths_disturb_no_register(self):
        program = build("live_state.c")
        second = {"x86_64": 3, "aarch64": 4}[MACHINE]
        report = self.stat(["blend by str(arg0), caller, comm", "extended by str(arg0) time",
                            "blend%return by str(arg0) hist arg0 & 255",
                            "sdt:live:inside by str(arg0), user_caller",
                            f"flags+{second} by caller, tid sum 2"], program)
        self.assertEqual(report.stdout, self.run_command(program).stdout)
        self.assertEqual(report.skipped, {})
        self.assertEqual(sorted(sum(report.counts(name).values()) for name in report.maps),
                         [3000, 3000, 3000, 6000, 36000])


if __name__ == "__main__":
    main()
