"""`ust:` rules on real LTTng-UST programs: the system's release, and 2.16 if there is one."""

import json
import os
import re
import shutil
import subprocess
import unittest
from collections import Counter

import harness
import lttng_216
from test_join import JoinCase

ROUND = {"shop:sale": 20, "shop:jam": 3, "shop:enter": 3, "shop:leave": 3}
UNPACKED = harness.BUILD / "tools"
SYSTEM_RELEASE = lttng_216.library_release(lttng_216.SYSTEM)
needs_system_library = unittest.skipUnless(SYSTEM_RELEASE and SYSTEM_RELEASE >= (2, 13),
                                           "LTTng-UST 2.13 or later is not installed")


def rounds(count):
    return {"shop:start": 1} | {event: hits * count for event, hits in ROUND.items()}


class Case(lttng_216.TestCase):
    release = lttng_216.SYSTEM

    def setUp(self):
        super().setUp()
        self.prefix = self.isolated()
        self.env["TALLY_DIR"] = str(self.dir / "maps")

    def tally(self, *arguments, **options):
        return self.run_command(*self.prefix, harness.TALLY, *arguments, **options)

    def build(self, source, *flags, name=None):
        return harness.build(source, "-O0", f"-I{harness.SOURCE}", *flags,
                             *lttng_216.library_flags(self.release), name=name)

    def provider(self, *flags):
        return self.build("ust/provider.c", "-shared", "-fPIC", "-s", *flags, name="provider.so")

    def shop(self, *flags):
        return self.build("ust/shop.c", harness.PROGRAMS / "ust/provider.c", "-s", *flags)

    def bare_shop(self):
        """It has no provider, nor liblttng-ust, until it loads one."""
        return self.build("ust/shop.c", "-DLTTNG_UST_TRACEPOINT_PROBE_DYNAMIC_LINKAGE",
                          "-Wl,--as-needed")

    def count(self, rules, *lines, program=None, **options):
        report = self.stat(rules, program or self.shop(), input="\n".join(lines), **options)
        self.assertEqual(report.stdout, "ok\n" * len(lines))
        return report

    def check(self, expected, *lines, **options):
        """Runs all the rules at once. Each gives its counts by the labels after the event."""
        report = self.count([f"r{i}=ust:shop:{rule}" for i, rule in enumerate(expected)],
                            *lines, flags=["--strict"], **options)
        self.assertEqual({rule: {" ".join(row["key"][1:]): row["value"]
                                 for row in report.maps[f"r{i}"]["series"]}
                          for i, rule in enumerate(expected)}, expected)

    def start_daemon(self, *command, **options):
        process = self.enterContext(subprocess.Popen([*self.prefix, *command], env=self.env,
                                                     text=True, **options))
        self.addCleanup(process.terminate)
        return process

    def start_agent(self, *flags):
        agent = self.start_daemon(harness.TALLY, "agent", "--listen=none", *flags,
                                  stderr=subprocess.PIPE)
        self.assertIn("is ready", agent.stderr.readline())
        return agent

    def counted(self, name):
        shown = json.loads(self.tally("show", "--format=json", name).stdout)
        return [row["value"] for row in shown["maps"][0]["series"]]

    def start_shop(self, *command):
        return lttng_216.Till(self, *command, env={}, prefix=self.prefix)


class AnyRelease:
    def test_globs_exclusions_and_keys(self):
        report = self.count(["all=ust:shop:*", "whole=ust:sh*e except shop:sale",
                             'keyed=ust:*:[el]* except lttng_ust_*:* key "{provider_name} door"'],
                            "round", "round", flags=["--strict"])
        self.assertEqual(report.counts("all"), rounds(2))
        self.assertEqual(report.counts("whole"), {"shop:leave": 6})
        self.assertEqual(report.counts("keyed"), {"shop door": 12})

    def test_every_kind_of_field(self):
        self.check({
            "sale sum amount": {"": 90},
            "sale if amount < 0": {"": 5},
            "sale sum cents": {"": 4750},
            "sale by item": {"apple": 5, "apricot": 5, "pear": 5, "(null)": 5},
            'sale if item == "ap*" && amount > 0 by paid': {"0": 3, "1": 3},
            "sale by code, _code_length": {" 0": 5, "X 1": 5, "XY 2": 5, "XYZ 3": 5},
            'sale if code == "XY" by initials, item[0]': {"ab 112": 5},
            "sale by port, large, pid, comm": {f"8080 {2**64 - 1} 7 shop": 20},
            "leave by number, loglevel": {"0 13": 1, "1 13": 1, "2 13": 1},
        }, "round")

    def test_threads_are_counted_exactly(self):
        self.check({"leave": {"": 300030}, "leave if number == 1": {"": 150010}}, "crowd")

    def test_a_provider_comes_and_goes_under_running_threads(self):
        self.check({"sale": {"": 200}, "sale sum amount": {"": 900}, "enter sum number": {"": 30}},
                   "round", f"reload {self.provider()}", "sale off", program=self.bare_shop())

    def test_a_child_forked_while_other_threads_hit_can_exit(self):
        self.check({"sale": {"": 200}, "enter sum number": {"": 30}}, "fork")

    def test_forks_that_lttng_already_follows(self):
        self.check({"sale": {"": 200}, "enter sum number": {"": 30}}, "fork",
                   program=self.shop("-Wl,--no-as-needed", "-llttng-ust-fork"))


@lttng_216.needs_library
class Release216(AnyRelease, Case):
    release = lttng_216.CHOSEN

    def test_fields_are_checked_without_asking_the_program(self):
        """A command that is under way when it forks would leave the child a held lock."""
        agent = self.start_agent("--lttng")
        self.tally("enable", "ust:shop:sale if amuont > 0", "ust:shop:sale if _code_length > 0",
                   "ust:shop:sale if amount > 0")
        log = self.run_command("nsenter", f"--target={agent.pid}", "--user", "--mount",
                               "--preserve-credentials", "env", "LTTNG_UST_DEBUG=1", self.shop(),
                               input="round\n").stderr
        self.assertRegex(re.findall("Message Received (.*)", log)[-1], '^"Registration Done"')
        self.assertEqual(re.findall(r"has no field (\w+)", self.tally("status").stdout),
                         ["amuont", "_code_length"])

    def test_a_provider_is_unloaded_under_overlapping_rules_with_no_preload(self):
        self.start_agent("--lttng")
        self.tally("enable", "all=ust:shop:*", "gone=ust:shop:sale",
                   "some=ust:shop:s* if amount > 0")
        shop = self.start_shop(self.bare_shop())
        load, unload = f"load {self.provider()}", f"unload {self.provider()}"
        for line in load, "round", unload, "round", load:
            shop.do(line)
        descriptors = len(os.listdir(f"/proc/{shop.pid}/fd"))
        self.tally("disable", "gone")
        self.tally("enable", "late=ust:shop:sale")
        self.assertEqual(len(os.listdir(f"/proc/{shop.pid}/fd")), descriptors)
        for line in "round", unload, "round", load, "round":
            shop.do(line)
        shop.finish()
        self.eventually(lambda: [max(self.counted(name)) for name in ("all", "gone", "late")],
                        [60, 20, 40])


@needs_system_library
class SystemRelease(AnyRelease, Case):
    def test_log_levels_choose_tracepoints_and_leave_the_rest_off(self):
        report = self.count(["severe=ust:shop:* if loglevel <= WARNING && serial > 0",
                             "default=ust:shop:* if loglevel == TRACE_DEBUG_LINE"],
                            "round", "sale off", flags=["--strict"])
        self.assertEqual(report.counts("severe"), {"shop:jam": 3})
        self.assertEqual(report.counts("default"),
                         {"shop:start": 1, "shop:enter": 3, "shop:leave": 3})

    def test_fields_are_evaluated_only_for_a_rule_that_uses_one(self):
        self.check({"jam": {"": 3}, "jam by loglevel, comm": {"4 shop": 3}},
                   "round", "evaluations 0")
        self.check({"jam sum serial": {"": 6}}, "round", "evaluations 3")

    def test_rules_share_one_callback(self):
        self.check({"jam": {"": 3}, "jam sum serial": {"": 6}, "jam if serial > 1": {"": 2}},
                   "round", "evaluations 3")

    def test_histograms_and_times(self):
        report = self.count(["h=ust:shop:sale hist cents",
                             "t=ust:shop:enter by number time to leave"], "round")
        row = report.series("h")["shop:sale"]
        self.assertEqual((row["count"], row["sum"]), (20, 4750))
        self.assertEqual(report.counts("t"), {("shop:enter", str(n)): 1 for n in range(3)})

    def test_text_is_not_read_past_its_end(self):
        self.assertEqual(self.count("ust:shop:sale by code", "odd").counts(), {
            ("shop:sale", code): 1
            for code in ("", "xx", "x" * 11, "x" * 255, "x" * 255 + "...", "(unreadable)")})

    def test_attaching_is_not_counted(self):
        def allocations(*rules):
            return self.count(["m=calloc", *rules], "round").counts("m")
        self.assertEqual(allocations("ust:shop:start"), allocations("ust:shop:*"))

    def test_sanitizers_are_not_called_before_they_are_ready(self):
        for sanitizer in "address", "thread":
            report = self.count("ust:shop:sale sum amount", "round",
                                program=self.shop(f"-fsanitize={sanitizer}"))
            self.assertEqual(report.counts(), {"shop:sale": 90})

    def test_two_copies_of_a_provider_count_once(self):
        first, second = self.provider(), shutil.copy(self.provider(), self.dir)
        report = self.count(["n=ust:shop:sale", "s=ust:shop:sale sum amount"],
                            f"load {first}", f"load {second}", "round", f"unload {first}", "round",
                            program=self.bare_shop())
        self.assertEqual((report.counts("n"), report.counts("s")),
                         ({"shop:sale": 40}, {"shop:sale": 180}))

    def test_other_ways_to_build_a_provider(self):
        expected = {"sale if loglevel == INFO sum amount": {"": 90}}
        self.check(expected, "round", program=self.shop("-no-pie", "-fno-pie", "-O2"))
        for flags in ("-Wl,-z,pack-relative-relocs", "-Wl,-z,norelro"), ("-D_LGPL_SOURCE",):
            self.check(expected, f"load {self.provider(*flags)}", "round", program=self.bare_shop())

    def test_fields_that_are_not_in_the_file_are_refused(self):
        provider = harness.build("ust/provider.c", "-O0", f"-I{harness.SOURCE}", "-shared", "-fPIC",
                                 "-DLTTNG_UST_ALLOCATE_COMPOUND_LITERAL_ON_HEAP", "-llttng-ust",
                                 compiler="c++")
        report = self.count(["n=ust:shop:sale", "ust:shop:sale sum amount"], f"load {provider}",
                            "round", program=self.bare_shop(), status=125)
        self.assertEqual(report.counts("n"), {"shop:sale": 20})
        self.assertIn("describes them only once it runs", report.stderr)

    def test_mistakes_are_named(self):
        for rule, message in {
            "ust:shop:sale sum price": "price is a floating-point number",
            "ust:shop:sale by pair": "pair is an array that is not text",
            "ust:shop:sale sum amuont": "no field amuont; did you mean 'amount'?",
            "ust:shop:sale by caller": "the caller of a tracepoint is not known",
            "ust:shop:sael": "no tracepoint matches; did you mean 'sale'?",
            "ust:shpo:sale": "there is a tracepoint ust:shop:sale",
        }.items():
            with self.subTest(rule):
                self.assertIn(message, self.stat(rule, self.shop(), status=125).stderr)

    def test_a_glob_skips_the_tracepoints_that_lack_a_field(self):
        report = self.count("ust:shop:* sum number", "round")
        self.assertEqual(report.counts(), {"shop:enter": 3, "shop:leave": 3})
        self.assertEqual(report.skipped.keys(), {"shop:sale", "shop:jam", "shop:start"})

    def listed(self, file):
        listing = json.loads(self.tally("list", "--format=json", file, "ust:shop:*").stdout)
        return {place["place"]: place for place in listing["modules"][0]["places"]}

    def test_list_shows_fields_and_levels(self):
        places = self.listed(self.shop())
        self.assertEqual(places.keys(), {f"ust:{event}" for event in rounds(1)})
        self.assertEqual(
            ", ".join(f"{field['type']} {field['name']}"
                      for field in places["ust:shop:sale"]["sites"][0]["variables"]),
            "float price, s32 cents, u64 _code_length, string code, s8 amount, array pair, "
            "string item, string initials, s32 paid, u16 port, u64 large, s64 pid")
        self.assertRegex(self.tally("list", self.shop()).stdout,
                         r"(?m)^ust:shop:jam +# s32 serial; loglevel WARNING$")

    def test_a_provider_of_an_unknown_version_is_skipped(self):
        place = self.listed(self.provider("-DMAJOR=5"))["ust:shop:sale"]
        self.assertFalse(place["countable"])
        self.assertIn("a version that Tally does not know", place["reason"])

    def test_rules_change_under_an_agent(self):
        self.start_agent()
        self.tally("enable", "early=ust:shop:enter")
        shop = self.start_shop(harness.TALLY, "run", self.bare_shop())
        for line in f"load {self.provider()}", "round", "sale off":
            shop.do(line)
        self.tally("enable", "late=ust:shop:sale sum amount")
        shop.do("round")
        self.tally("disable", "late")
        for line in "sale off", "round":
            shop.do(line)
        self.assertEqual((self.counted("early"), self.counted("late")), ([9], [90]))
        self.tally("enable", "late=ust:shop:sale sum amount")
        for line in "round", f"unload {self.provider()}", "sale off", "round":
            shop.do(line)
        shop.finish()
        self.assertEqual((self.counted("early"), self.counted("late")), ([12], [180]))


@needs_system_library
class Joined(Case, JoinCase):
    def test_a_running_program_is_joined_and_left(self):
        shop = self.start_shop(self.bare_shop())
        shop.do(f"load {self.provider()}")
        tally = self.join(shop.pid, "ust:shop:sale sum amount")
        for line in "round", f"unload {self.provider()}", f"load {self.provider()}", "round":
            shop.do(line)
        self.assertEqual(self.totals(tally), {"shop:sale": 180})
        shop.do(f"unload {self.provider()}")
        shop.finish()


class LttngCase(Case):
    """With a session daemon, and a session that has the channel `all`."""

    def setUp(self):
        super().setUp()
        self.env["PATH"] = f"{os.environ['PATH']}:{UNPACKED}"
        if not shutil.which("lttng-sessiond", path=self.env["PATH"]):
            self.skipTest("lttng-tools is not installed")
        consumers = [f"--consumerd64-path={path}" for path in UNPACKED.glob("lttng-consumerd")]
        self.start_daemon("lttng-sessiond", "--no-kernel", "--quiet", *consumers)
        self.eventually(lambda: self.lttng("create", f"--output={self.dir}/trace",
                                           status=None).returncode, 0)
        self.lttng("enable-channel", "--userspace", "--blocking-timeout=inf", "all")
        self.env["LTTNG_UST_ALLOW_BLOCKING"] = "1"

    def lttng(self, *arguments, **options):
        return self.run_command(*self.prefix, "lttng", "--no-sessiond", *arguments, **options)

    def record(self, *arguments):
        self.lttng("enable-event", "--userspace", "--channel=all", *arguments)

    def recorded(self):
        """Each event's name, and the fields that are numbers or strings."""
        self.lttng("destroy")
        text = self.run_command("babeltrace2", self.dir / "trace").stdout
        return [(name, dict(re.findall(r'(\w+) = "?([^",{ ]*)', fields)))
                for name, fields in re.findall(r" (shop:\w+): (.*)", text)]


@needs_system_library
@harness.needs("babeltrace2")
class BesideLttng(LttngCase):
    def test_counts_are_those_of_the_events_that_lttng_records(self):
        self.record("shop:*")
        self.lttng("start")
        report = self.count(["n=ust:shop:*", "s=ust:shop:sale by item, code sum amount"],
                            "round", "round", "sale on", flags=["--strict"])
        events = self.recorded()
        sums = Counter()
        for name, fields in events:
            if name == "shop:sale":
                # For empty text, babeltrace 2.0 may print that of an earlier event.
                code = fields["code"][:int(fields["_code_length"])]
                sums[name, fields["item"], code] += int(fields["amount"])
        self.assertEqual(Counter(name for name, _ in events), rounds(2))
        self.assertEqual(report.counts("n"), rounds(2))
        self.assertEqual(report.counts("s"), sums)

    def test_filters_agree_on_a_provider_that_is_reloaded(self):
        self.record("shop:sale", '--filter=amount > 2 && item == "ap*"')
        self.record("shop:*", "--loglevel=TRACE_WARNING")
        self.lttng("start")
        provider = self.provider()
        report = self.count(['ust:shop:sale if amount > 2 && item == "ap*"',
                             "ust:shop:* if loglevel <= WARNING"],
                            *("round", f"load {provider}", "round", f"unload {provider}") * 2,
                            program=self.bare_shop())
        recorded = Counter(name for name, _ in self.recorded())
        self.assertEqual(recorded, {"shop:sale": 12, "shop:jam": 6})
        self.assertEqual(report.counts(), recorded)

    def test_a_session_starts_and_ends_while_we_count(self):
        shop = self.start_shop(harness.TALLY, "stat", "-o", self.dir / "out.json",
                          "-e", "ust:shop:sale sum amount", self.shop())
        shop.do("round")
        self.record("shop:sale")
        self.lttng("start")
        shop.do("round")
        self.assertEqual(len(self.recorded()), 20)
        shop.do("round")
        shop.finish()
        report = json.loads((self.dir / "out.json").read_text())
        self.assertEqual(report["maps"][0]["series"][0]["value"], 270)


if __name__ == "__main__":
    harness.main()
