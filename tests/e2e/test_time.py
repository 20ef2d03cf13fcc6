"""`time`, `time to` and `retval`: pairing each beginning with its own end."""

from harness import TestCase, build, main, needs, needs_machine

NAP_NS = 20_000_000


def outcome(row):
    return row.get("count", row.get("value")), row.get("unfinished", 0)


class Spans(TestCase):
    def play(self, scene, rules, *flags):
        """Gives each rule's series, by the labels after the event."""
        self.report = self.stat([f"r{i}={rule}" for i, rule in enumerate(rules)],
                                build("timed.c", *flags), scene)
        self.assertEqual(self.report.skipped, {})
        return [{" ".join(row["key"][1:]): row for row in self.report.maps[f"r{i}"]["series"]}
                for i in range(len(rules))]

    def assert_outcomes(self, series, expected):
        self.assertEqual({key: outcome(row) for key, row in series.items()}, expected)

    def test_time_is_nanoseconds_from_entry_to_return(self):
        for flags in (), ("-O0", "-g"):
            whole, by_argument, by_result, never = self.play("naps", [
                "nap time", "nap if arg0 by arg0 time", "nap if retval > 10 by arg0, retval time",
                "descend time"], *flags)
            self.assert_outcomes(whole, {"": (3, 0)})
            self.assert_outcomes(by_argument, {"1": (1, 0), "2": (1, 0)})
            self.assert_outcomes(by_result, {"2 20": (1, 0)})
            self.assert_outcomes(never, {"": (0, 0)})
            self.assertGreater(by_argument["1"]["sum"], 0.99 * NAP_NS)
            self.assertGreater(by_result["2 20"]["sum"], 0.99 * 2 * NAP_NS)
            self.assertLess(whole[""]["sum"], 300 * NAP_NS)

    def test_each_return_of_a_deep_recursion_has_its_own_entry(self):
        timed, paired = self.play("recursion", ["descend time", "descend by retval == arg0"])
        self.assert_outcomes(timed, {"": (10001, 0)})
        self.assert_outcomes(paired, {"1": (10001, 0)})

    @needs_machine("aarch64")
    def test_a_return_address_is_the_same_signed_or_not(self):
        for flags in ("-mbranch-protection=standard",), ("-mbranch-protection=pac-ret+leaf", "-march=armv8.3-a"):
            (paired,) = self.play("recursion", ["descend by retval == arg0"], *flags)
            self.assert_outcomes(paired, {"1": (10001, 0)})
            (outer,) = self.play("tails", ["outer time"], *flags)
            self.assert_outcomes(outer, {"": (2, 0)})

    def test_a_longjmp_is_unfinished_and_spoils_nothing(self):
        timed, returns, results = self.play("jumps", [
            "maybe_jump time", "maybe_jump%return", "maybe_jump by arg0, retval"])
        self.assert_outcomes(timed, {"": (4, 2)})
        self.assertLess(timed[""]["sum"], 5 * NAP_NS)
        self.assert_outcomes(returns, {"": (4, 0)})
        self.assert_outcomes(results, {"0 5": (4, 0), "? ?": (0, 2)})

    def test_exceptions_unwind_as_before(self):
        program = build("thrower.cc", "-g")
        report = self.stat(["a=shop::checkout time", "b=shop::Order::price sum retval",
                            "c=shop::checkout%return"], program)
        self.assertEqual(report.stdout, self.run_command(program).stdout)
        self.assertEqual(outcome(report.series("a")["shop::checkout"]), (6, 3))
        self.assertEqual(report.counts("b"), {"shop::Order::price": 2700})
        self.assertEqual(report.counts("c"), {"shop::checkout": 6})

    def test_a_backtrace_sees_the_same_frames(self):
        (timed,) = self.play("trace", ["frames time"])
        self.assert_outcomes(timed, {"": (1, 0)})
        self.assertEqual(self.report.stdout, self.run_command(build("timed.c"), "trace").stdout)

    def test_direct_tail_calls_are_followed(self):
        for flags in (), ("-g",), ("-Os",):
            outer, results, middle, nap = self.play("tails", [
                "outer time", "outer%return by (int)arg0, retval", "middle time", "nap time"], *flags)
            self.assert_outcomes(outer, {"": (2, 0)})
            self.assertGreater(outer[""]["sum"], 0.99 * NAP_NS)
            self.assert_outcomes(results, {"0 10": (1, 0), "-1 -1": (1, 0)})
            self.assert_outcomes(middle, {"": (2, 0)})
            self.assert_outcomes(nap, {"": (4, 0)})

    def test_tail_calls_that_come_back_round(self):
        timed, some, results = self.play("mutual", [
            "is_even time", "is_even if arg0 % 4 > 1 time", "is_even by arg0 % 2, retval"])
        self.assert_outcomes(timed, {"": (10002, 0)})
        self.assert_outcomes(some, {"": (5000, 0)})
        self.assert_outcomes(results, {"0 1": (5001, 0), "1 0": (5001, 0)})

    def test_too_long_a_round_of_tail_calls_is_partly_unfinished(self):
        (timed,) = self.play("endless", ["is_even time"])
        self.assertEqual(sum(outcome(timed[""])), 200001)
        self.assertGreater(timed[""]["unfinished"], 0)

    def test_other_tail_calls_are_unfinished(self):
        pointer, library, returns = self.play("tails", [
            "through_pointer time", "through_library sum retval", "through_library%return by str(arg0)"])
        self.assert_outcomes(pointer, {"": (0, 1)})
        self.assert_outcomes(library, {"": (0, 1)})
        self.assert_outcomes(returns, {"text": (1, 0)})
        notes = {note["event"]: note["text"] for note in self.report.document["notes"]}
        self.assertIn("through a pointer", notes["through_pointer"])
        self.assertIn("strlen", notes["through_library"])

    def test_tail_calls_through_a_librarys_own_plt(self):
        library = build("timed.c", "-shared", "-fPIC", name="libtimed.so")
        source = self.dir / "empty.c"
        source.write_text("int outer(int);\n")
        report = self.stat("outer by retval", build(source, library), "tails")
        self.assertEqual(report.counts(), {("outer", "10"): 1, ("outer", "-1"): 1})

    def test_a_tail_call_through_a_slot_that_the_linker_has_settled(self):
        timed, results = self.play("tails", ["outer time", "outer by retval"], "-fPIC", "-fno-plt",
                                   "-Wl,--no-relax")
        self.assert_outcomes(timed, {"": (2, 0)})
        self.assert_outcomes(results, {"10": (1, 0), "-1": (1, 0)})

    def test_a_coroutine_may_end_on_another_thread(self):
        timed, results = self.play("migration", ["suspended time", "suspended by arg0, retval"])
        self.assert_outcomes(timed, {"": (1, 0)})
        self.assertGreater(timed[""]["sum"], 0.99 * NAP_NS)
        self.assert_outcomes(results, {"41 42": (1, 0)})

    def test_a_call_that_forks_returns_twice(self):
        (results,) = self.play("forks", ["split by retval time"])
        self.assert_outcomes(results, {"0": (1, 0), "1": (1, 0)})

    def test_a_function_that_never_returns(self):
        (timed,) = self.play("none", ["elf:timed:main time"])
        self.assert_outcomes(timed, {"": (0, 1)})
        for rule in "exit%return", "exit%return sum 2", "exit%return hist 2":
            self.assertEqual(self.stat(rule, "true").counts(), {"exit": 0})

    def test_an_inlined_copy_cannot_be_timed(self):
        report = self.stat("only_inlined time", build("timed.c", "-g"))
        self.assertIn("inlined", report.skipped["only_inlined"])

    def test_time_to_pairs_places_on_one_thread(self):
        (waits,) = self.play("waits", ["sdt:timed:wait__start by arg0 time to wait__done"])
        self.assert_outcomes(waits, {"0": (0, 1), "1": (1, 0), "2": (1, 0)})
        self.assertGreater(waits["2"]["sum"], 0.99 * 2 * NAP_NS)

    def test_time_to_across_modules_and_to_the_same_place(self):
        across, between, after = self.play("naps", [
            "nap time to usleep%return", "nap time to nap", "nap%return if retval time to exit"])
        self.assert_outcomes(across, {"": (3, 0)})
        self.assertGreater(across[""]["sum"], 0.99 * 3 * NAP_NS)
        self.assert_outcomes(between, {"": (2, 1)})
        self.assert_outcomes(after, {"": (1, 1)})

    def test_an_end_that_never_matches_is_an_error(self):
        report = self.stat("nap time to descnd", build("timed.c"), status=125)
        self.assertIn("descend", report.stderr)

    @needs("sqlite3")
    def test_every_call_of_a_real_library_is_timed_or_unfinished(self):
        command = "sqlite3", ":memory:", "select count(*) from generate_series(1, 100)"
        report = self.stat(["calls=sqlite3_*", "times=sqlite3_* time"], *command)
        self.assertEqual(report.stdout, "100\n")
        times = {name: sum(outcome(row)) for name, row in report.series("times").items()}
        calls = {name: count for name, count in report.counts("calls").items()
                 if name not in report.skipped}
        self.assertEqual({name: times[name] for name in calls}, calls)
        self.assertEqual(outcome(report.series("times")["sqlite3_step"]), (calls["sqlite3_step"], 0))


if __name__ == "__main__":
    main()
