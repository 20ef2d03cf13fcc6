"""LTTng's session files: loading them, counting for them, and saving rules as one."""

import itertools
import random
import re
import signal
import subprocess
import unittest
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from xml.sax.saxutils import escape

import agents
import harness
import lttng_216
import test_ust

SAMPLES = harness.SHARED / "samples" / "sessions"
SCHEMAS = [path for prefix in ("/usr", lttng_216.PREFIX or "/usr/local")
           for path in Path(prefix).glob("share/xml/lttng/session.xsd")]


def tag(name, /, *children, **texts):
    inner = [*children, *(f"<{key}>{escape(str(text))}</{key}>" for key, text in texts.items())]
    return "\n".join([f"<{name}>", *inner, f"</{name}>"])


def event(name, *children, exclude=(), **texts):
    exclusions = tag("exclusions", *(f"<exclusion>{text}</exclusion>" for text in exclude))
    return tag("event", *children, exclusions, **{"name": name, "enabled": "true"} | texts)


def probe(name, path, method, **names):
    kind = "function" if "function_name" in names else "tracepoint"
    block = tag(f"userspace_probe_{kind}_attributes", lookup_method=method, binary_path=path, **names)
    return event(name, tag("attributes", block), type="USERSPACE_PROBE")


def channel(name, *events):
    return tag("channel", tag("events", *events), name=name, enabled="true")


def map_channel(name, **texts):
    return tag("map_channel", **{"name": name, "max_entry_count": 50} | texts)


def trigger(name, pattern, map_name, key="{event_name}", **texts):
    rule = tag("event_rule", tag("event_rule_user_tracepoint", name_pattern=pattern, **texts))
    action = tag("action_increment_map_value", session_name="s", channel_type="user",
                 channel_name=map_name, key_template=key)
    return tag("trigger", tag("condition", tag("condition_event_rule_matches", rule)),
               tag("action", action), name=name)


def session(*channels, maps=(), domain="UST", name="s", more=""):
    return tag("session", tag("domains", tag("domain", tag("channels", *channels),
                                             tag("map_channels", *maps), more, type=domain)),
               name=name)


def document(*parts):
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tag("sessions", *parts) + "\n"


def with_events(*events, **options):
    return document(session(channel("c", *events), **options))


class Case(agents.TestCase):
    def read(self, data, **options):
        (self.dir / "s.lttng").write_bytes(data.encode() if isinstance(data, str) else data)
        return self.tally("load", "--dry-run", "s.lttng", **options)

    def check(self, data, rules, *warnings):
        result = self.read(data)
        self.assertEqual(result.stdout.splitlines(), rules, result.stderr)
        self.assertEqual(len(result.stderr.splitlines()), len(warnings), result.stderr)
        for line, warning in zip(result.stderr.splitlines(), warnings):
            self.assertRegex(line, rf"^tally: s\.lttng:\d+: .*{warning}")


@unittest.skipUnless(SAMPLES.is_dir(), "the sample sessions are absent")
class Samples(Case):
    EXPECTED = {
        "ust-basic": [["channel0=ust:app:*"]],
        "snapshot-agent": [[], "skipped app.db: .*Python"],
        "tracker_legacy_selective": [["channel0=ust:* if ($pid == 42 || $pid == 1337)"],
                                     "only these processes"],
        "maps": [
            ["--capacity 128 --width 32 per_proc=ust:app:alloc if loglevel <= WARNING && "
             r'(long)size >= 4096 key "big \{4k}" by $pid',
             "--capacity 4096 hits=ust:app:* except app:debug "
             'key "{provider_name}/{provider_name}:{event_name}"'],
            "per_proc keeps .* DROP", "action_notify.*big-alloc", "action_stop.*other-session"],
        "ust-rules": [
            [], "only these processes", "app:alloc if .*loglevel <= WARNING: .*vuid",
            r'size >= 4096 && \$comm == "app\*": .*vuid', "app:log if .*loglevel == INFO: .*vuid",
            "except app:req_debug except app:req_poll.*vuid", "app:off.*the event is disabled",
            r"cold=ust:\*.*the channel is disabled"],
        "constructed-kernel-probes": [
            ['channel0=elf:/usr/bin/app:handle_request key "app_request"',
             'channel0=sdt:"/usr/lib/x86_64-linux-gnu/libstdc++.so.6":libstdcxx:throw key "cxx_throw"'],
            "flush_cache.*disabled", *(f"skipped {name}: .*kernel" for name in (
                "k_symbol", "k_offset", "k_address", "k_function", "sched_switch", "openat"))],
    }

    def test_each_gives_its_rules_and_names_the_rest(self):
        self.assertEqual({path.stem for path in SAMPLES.glob("*.lttng")}, set(self.EXPECTED))
        for name, expected in self.EXPECTED.items():
            with self.subTest(name):
                self.check((SAMPLES / f"{name}.lttng").read_bytes(), *expected)


class Reading(Case):
    def test_loose_files_read_like_clean_ones(self):
        clean = with_events(event("a:b", filter='s == "é"'))
        for name, data in {
            "windows": clean.replace("\n", "\r\n").encode("utf-8-sig"),
            "notepad": clean.replace("\n", "\r\n").encode("utf-16"),
            "declared": clean.replace("UTF-8", "UTF-16").encode("utf-16"),
            "converted": clean.replace("UTF-8", "UTF-16"),
            "latin-1": clean.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
            "blanks": "\n  " + clean.replace(">a:b<", ">\n\ta:b <!-- why -->\n<") + "\n\n\x1a",
            "cdata": clean.replace("a:b", "<![CDATA[a:b]]>"),
        }.items():
            with self.subTest(name):
                self.check(data, ['c=ust:a:b if s == "é"'])
        self.assertEqual(self.tally("load", "-n", "-", input=clean).stdout,
                         'c=ust:a:b if s == "é"\n')

    def test_a_bad_file_is_named_with_its_line(self):
        good = with_events(event("a:b"))
        for data, line, cause in [
            (good.replace("</event>", "</evnt>"), "</evnt>", "mismatched tag"),
            (good.replace("a:b", "a && b"), "a && b", "&amp;"),
            (good.replace("a:b", "&x;"), "&x;", "undefined entity"),
            (good.replace("<sessions>", '<!DOCTYPE a [<!ENTITY x "y">]><sessions>'), "DOC", "DOCTYPE"),
            (good.replace("<events>", "<a>" * 100), "<a>", "nest at most"),
            (good.replace("<name>a:b</name>", ""), "<event>", "lacks <name>"),
            (good.replace("a:b</name>", "a:b</name><name>x:y</name>"), "x:y", "a second <name>"),
            (good.replace("<name>a:b", "n > 1<name>a:b"), "n > 1", "stray text"),
            (good.replace("sessions", "html"), "<html>", "begins with <sessions>"),
            (with_events(event("a:b", enabled="yes")), "yes", "not true or false"),
            (with_events(event("a:b", loglevel_type="RANGE", loglevel="0x4")), "0x4", "decimal"),
            (with_events(probe("p", "/p", "SDT", function_name="f")), "<userspace", "lookup method"),
        ]:
            with self.subTest(cause):
                result = self.read("\n" + data, status=1)
                number = data[:data.index(line)].count("\n") + 2
                self.assertRegex(result.stderr, rf"s\.lttng:{number}: .*{cause}")
                self.assertEqual(result.stdout, "")
        self.assertIn("no element", self.read("", status=1).stderr)

    def test_what_is_not_understood_is_never_counted_unfiltered(self):
        refused = {"$ctx.ip == 1": "ctx.ip", "$app.a:b == 1": "application", "n > 1.5": "integer",
                   "a[1] == 2": "part of", "a.b": "part of", "n + 1 > 2": "no sense", "n ==": "operand",
                   "1 << n": "shifts", 's > "a"': "string", 's == "a': "quote", "(n": "lacks",
                   "loglevel": "field loglevel", "pid == 1": "field pid", "!" * 9999 + "n": "too long",
                   "n sum 5": "no sense"}
        self.check(with_events(*(event("a:*", filter=text) for text in refused),
                               event("a:b", filtre="n > 1"), event("a:b", loglevel_type="MOST"),
                               event("a:b, malloc"), "<event><name>a:b</name></event>", event("x:y")),
                   ["c=ust:x:y"], *(f"skipped a:.*{why}" for why in refused.values()),
                   "<filtre>", "skipped a:b", "MOST", "skipped a:b", "no tracepoint", "lacks <enabled>")
        nobody = tag("process_attr_trackers", tag("vpid_process_attr_tracker", "<process_attr_values/>"))
        self.check(with_events(event("a:b"), more=nobody), [], "tracks no process")

    def test_a_backslash_escapes_only_beside_a_star(self):
        self.check(with_events(event("a:b", filter=r'key == "a\\b" && time != "\\*\*"')),
                   [r'c=ust:a:b if key == "a\\b" && time != "\\\\*\\*"'])

    def test_sessions_do_not_share_maps(self):
        self.check(document(session(channel("my c", event("a:b"))),
                            session(channel("my c", event("a:b")), name="t"),
                            tag("triggers", trigger("lost", "a:b", "none"))),
                   ["my_c=ust:a:b", "my_c_2=ust:a:b"], "my_c$", "my_c_2$", "lost.*no map channel")

    def test_an_overlap_that_cannot_be_split_is_named(self):
        self.check(with_events(event("a:*", filter="n"), event("*:bb", filter="m")),
                   ["c=ust:a:* if n", "c=ust:*:bb except a:* if m"], "overlaps that of line")

    def test_random_overlaps_match_each_event_once(self):
        names = [f"{provider}:{name}" for provider in ("a", "ab", "b") for name in ("x", "xy", "y")]
        patterns = ["*", "a*", "a:*", "a:x*", "b:*", *names[:4], "b:y"]
        generator = random.Random(1)
        channels = [[(pattern, [text for text in generator.sample(patterns, 2)
                                if text != pattern and fnmatch(text, pattern)],
                      generator.choice(["", f"f{i}", f"f{i}"]))
                     for i, pattern in enumerate(generator.choices(patterns, k=4))]
                    for _ in range(300)]
        result = self.read(document(session(*(
            channel(f"c{i}", *(event(name, exclude=out, filter=when) for name, out, when in events))
            for i, events in enumerate(channels)))))
        self.assertEqual(result.stderr, "")
        rules = re.findall(r"(\w+)=ust:(\S+)((?: except \S+)*)(?: if (.*))?", result.stdout)

        def matches(name, pattern, out):
            return fnmatch(name, pattern) and not any(fnmatch(name, text) for text in out)

        for (i, events), name in itertools.product(enumerate(channels), names):
            wanted = {when for pattern, out, when in events if matches(name, pattern, out)}
            found = [set(re.findall(r"\w+", when)) for map_name, pattern, out, when in rules
                     if map_name == f"c{i}" and matches(name, pattern, out.split()[1::2])]
            self.assertEqual(found, [set() if "" in wanted else wanted] * bool(wanted), (name, events))

    def test_probes_count_and_a_bad_file_changes_nothing(self):
        path = agents.servant_path()
        good = with_events(probe("w", path, "ELF", function_name="work"),
                           probe("other", path, "DEFAULT", function_name="other"),
                           probe("sold", path, "SDT", provider_name="shop", probe_name="sale"),
                           event("openat", type="SYSCALL"), domain="KERNEL")
        rules = self.read(good).stdout.splitlines()
        report = self.stat([], path, flags=["--config=s.lttng"], input="work 3\nother 2\nsale 4\n")
        self.assertEqual(report.counts("c"), {"w": 3, "other": 2, "sold": 4})
        self.stat([], path, flags=["--config=s.lttng", "--strict"], status=125)

        agent = self.start_agent("--config=s.lttng")
        self.assertIn("skipped openat", self.log())
        self.start_servant().ask("work", 5)
        self.assertEqual(self.show("c").counts()["w"], 5)
        self.read(good.replace("sold", "other").replace("</sessions>", ""), status=1)
        self.tally("load", "s.lttng", status=1)
        agent.send_signal(signal.SIGHUP)
        self.until(lambda: "stay as they were" in self.log())
        self.assertEqual(self.saved(), rules)


FILTERS = {
    "amount > 2 && item == \"ap*\"": 6, "amount & 3 == 3": 5, "amount >> 60 == 15": 5, "!paid": 10,
    "large < 0": 20, "port > -1": 20, "amount == 0xffffffff": 0, "~amount == 0 || cents >= 450": 3,
    "- -amount == 1": 1, "1 << 40 > cents": 20, r'item == "ap\*"': 0, 'item != "*r"': 15,
    '$ctx.procname == "sh*"': 20, "pid == 7 && $ctx.vpid != 7": 20, "$ctx.vtid == $ctx.vpid": 20,
    "$ctx.cpu_id >= 0": 20, "_code_length == 2": 5, "(amount < 0 || amount > 12) && paid": 4,
}
OVERLAPS = [
    [event("shop:*"), event("shop:sale", filter="amount > 0"), event("*")],
    [event("shop:sale", filter="amount > 9"), event("shop:sale", filter="paid")],
    [event("shop:sale", filter="amount > 9"), event("shop:*", loglevel_type="RANGE", loglevel=4),
     event("shop:*e*", loglevel_type="SINGLE", loglevel=13)],
    [event("shop:*", exclude=["shop:s*", "shop:jam"]), event("shop:s*e"), event("shop:enter")],
]


@test_ust.needs_system_library
class Counting(test_ust.Case):
    def count_for(self, text):
        (self.dir / "s.lttng").write_text(text)
        return self.count([], "round", flags=["--config=s.lttng", "--strict"])

    def test_filters(self):
        report = self.count_for(document(session(*(
            channel(f"c{i}", event("shop:sale", filter=text)) for i, text in enumerate(FILTERS)))))
        self.assertEqual({text: sum(report.counts(f"c{i}").values())
                          for i, text in enumerate(FILTERS)}, FILTERS)

    def test_a_filter_that_does_not_suit_its_field_is_refused(self):
        for text, cause in (("price > 1", "floating"), ("item < code", "string")):
            with self.subTest(text):
                (self.dir / "s.lttng").write_text(with_events(event("shop:sale", filter=text)))
                report = self.stat([], self.shop(), flags=["--config=s.lttng"], status=125)
                self.assertIn(cause, report.stderr)

    def test_an_event_counts_once_in_a_channel(self):
        report = self.count_for(document(session(
            *(channel(f"c{i}", *events) for i, events in enumerate(OVERLAPS)),
            channel("whole", event("sh*", exclude=["ja*", "s*r"])))))
        self.assertEqual(
            [{key[5:]: count for key, count in report.counts(name).items() if key.startswith("shop:")}
             for name in ("c0", "c1", "c2", "c3", "whole")],
            [{"sale": 20, "jam": 3, "enter": 3, "leave": 3, "start": 1}, {"sale": 13},
             {"sale": 5, "jam": 3, "enter": 3, "leave": 3}, {"sale": 20, "enter": 3, "leave": 3},
             {"sale": 20, "jam": 3, "leave": 3, "start": 1}])

    def test_maps_keep_their_policy_and_ownership(self):
        feeds = [("shop:j*", "k{{}}"), ("shop:jam", "k{{}}"), ("shop:jam", "k{{}}"), ("shop:jam", "x")]
        report = self.count_for(document(
            session(maps=[map_channel("once", update_policy="PER_EVENT"),
                          map_channel("each", update_policy="PER_RULE_MATCH"),
                          map_channel("own", buffer_ownership="PER_PID")]),
            tag("triggers", trigger("own", "shop:sale", "own"),
                *(trigger(f"{name}{i}", pattern, name, key)
                  for name in ("once", "each") for i, (pattern, key) in enumerate(feeds)))))
        self.assertEqual(report.counts("once"), {"k{}": 3, "x": 3})
        self.assertEqual(report.counts("each"), {"k{}": 9, "x": 3})
        [((name, pid), count)] = report.counts("own").items()
        self.assertEqual((name, count), ("shop:sale", 20))
        self.assertNotEqual(pid, "7", "that is the field called pid")


PLAIN = ["f=elf:/usr/bin/app:work", 'f=elf:"/opt/a&b <c>":other key "second"', "f=ust:a:b",
         "m=sdt:/usr/bin/app:shop:sale", "all=ust:* except debug* if loglevel<=WARNING",
         'big=ust:a:* except a:x if (n & 4) == 4 && loglevel == 6 && (s == "a\\\\*" || $comm != "<*")']
MAPPED = ["--capacity 10 --width 32 p=elf:/usr/bin/app:work", "--width 64 q=sdt:/usr/bin/app:a:b",
          'k=ust:a:* if n > -1 && loglevel <= INFO key "\\{{provider_name}} {provider_name}:{event_name}"',
          r'own=ust:a:b if s == "a\\b" && t == "\\\\*" by $pid',
          "twice=ust:a:* except a:c", "twice=ust:a:b"]
UNHELD = {"a=work": "full path", "b=elf:/p:work time": "only add 1", "c=elf:/p:w*": "globs",
          "d=elf:/p:work%return": "entry", "e=ust:a:b if n + 1": "more than", "g=ust:a:b by n": "'by'",
          "h=ust:a:?": "patterns", "i=ust:a:b if pid": "may be a field", "j=elf:/p:f if arg0": "'if'",
          'l=ust:a:* key "{event_name}"': "provider", "n=ust:a:b if loglevel > 3": "level"}


class Saving(Case):
    def save(self, *rules):
        self.start_agent(rules=rules)
        return self.tally("save", "out.lttng").stderr

    def test_rules_load_again_as_they_were(self):
        self.assertEqual(self.save(*PLAIN, *MAPPED), "")
        self.assertCountEqual(self.tally("load", "-n", "out.lttng").stdout.splitlines(), PLAIN + MAPPED)
        self.assertNotIn("disabled", self.tally("load", "out.lttng").stdout)

    def test_the_elements_outrank_the_hints(self):
        self.save(*PLAIN, *MAPPED)
        text = (self.dir / "out.lttng").read_text()
        self.assertIn("all=ust:* except debug*:* except *:debug* if loglevel <= ERR",
                      self.read(text.replace("<loglevel>4<", "<loglevel>3<")).stdout)
        bare = self.read(text.replace("<?tally", "<?other")).stdout.splitlines()
        self.assertEqual(len(bare), len(PLAIN + MAPPED))
        self.assertIn("big=ust:a:* except a:x if loglevel == INFO && ((long)n & 4) == 4 && "
                      '(s == "a\\\\*" || $comm != "<*")', bare)

    def test_each_rule_that_is_left_out_is_named(self):
        warnings = self.save(*UNHELD, "--saturate s=ust:a:b", "kept=ust:a:b").splitlines()
        for line, (rule, why) in zip(warnings, [*UNHELD.items(), ("s=ust:a:b", "saturate")], strict=True):
            self.assertIn(why, line.partition(f"leaves out {rule}: ")[2], line)
        self.assertEqual(self.tally("load", "-n", "out.lttng").stdout, "kept=ust:a:b\n")

    def test_odd_text_never_spoils_the_file(self):
        warnings = self.save("a=ust:a:b if n == '\x01'", 'b=ust:a:b key "?>]]>"', 'c=ust:a:b key "\x01"')
        self.assertRegex(warnings, "^[^\n]*leaves out c=.*\n$")
        self.assertEqual(self.tally("load", "-n", "out.lttng").stdout.splitlines(),
                         ["a=ust:a:b if n == 1", 'b=ust:a:b key "?>]]>"'])

    def validate(self, rules, schemas):
        if not schemas:
            self.skipTest("no session.xsd of such a release is installed")
        self.save(*rules)
        for schema in schemas:
            self.run_command("xmllint", "--noout", "--nonet", "--schema", schema, "out.lttng")

    @harness.needs("xmllint")
    def test_channels_fit_every_schema(self):
        self.validate(PLAIN, SCHEMAS)

    @harness.needs("xmllint")
    def test_maps_fit_the_schema_of_2_16(self):
        self.validate(PLAIN + MAPPED, [path for path in SCHEMAS if "map_channel" in path.read_text()])


@test_ust.needs_system_library
@harness.needs("babeltrace2")
class WithLttng(test_ust.LttngCase):
    def test_a_session_that_lttng_saved_counts_what_it_records(self):
        self.record("shop:sale", '--filter=amount & 3 == 3 || item == "p*" && $ctx.procname == "sh*"')
        self.record("shop:sale", "--filter=large < 0 && amount >> 60 == 15")
        self.record("shop:*", "--loglevel=TRACE_WARNING")
        self.record("shop:*e*", "--exclude=shop:sale,shop:leave")
        self.lttng("save", f"--output-path={self.dir}/saved")
        self.lttng("start")
        [path] = (self.dir / "saved").iterdir()
        report = self.count([], "round", flags=[f"--config={path}", "--strict"])
        self.assertEqual(Counter(report.counts("all")), Counter(name for name, _ in self.recorded()))

    def test_lttng_loads_what_we_save(self):
        self.start_daemon(harness.TALLY, "agent", "--listen=none", stderr=subprocess.DEVNULL)
        self.eventually(lambda: self.tally("enable", *PLAIN[-2:], status=None).returncode, 0)
        self.tally("save", "ours.lttng")
        self.lttng("load", f"--input-path={self.dir}/ours.lttng")
        self.lttng("save", f"--output-path={self.dir}/saved", "ours")
        rules = self.tally("load", "-n", "saved/ours.lttng").stdout
        self.assertIn("if loglevel == INFO && ((long)n & 4) == 4 && ", rules)
        self.assertRegex(rules, r"all=ust:\* except .* if loglevel <= WARNING\n")


@lttng_216.needs_tools
class WithLttng216(test_ust.Case):
    lttng = test_ust.LttngCase.lttng

    def test_maps_come_back_from_lttng(self):
        self.start_daemon("lttng-sessiond", "--no-kernel", "--quiet")
        self.eventually(lambda: self.lttng("list", status=None).returncode, 0)
        self.start_daemon(harness.TALLY, "agent", "--listen=none", stderr=subprocess.DEVNULL)
        self.eventually(lambda: self.tally("enable", "--capacity=9", "--width=32", *MAPPED[2:],
                                           status=None).returncode, 0)
        self.tally("save", "ours.lttng")
        self.lttng("load", f"--input-path={self.dir}/ours.lttng")
        self.lttng("save", f"--output-path={self.dir}/saved", "ours")
        self.assertCountEqual(
            self.tally("load", "-n", "saved/ours.lttng").stdout.splitlines(),
            [f"--capacity 9 --width 32 {rule}".replace("n > -1 && loglevel <= INFO",
                                                       "loglevel <= INFO && (long)n > -1")
             for rule in MAPPED[2:]])


if __name__ == "__main__":
    harness.main()
