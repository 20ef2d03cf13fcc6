"""TALLY_LTTNG=1: finding session daemons, their filters, and the real lttng-sessiond."""

import contextlib
import os
import re
import sqlite3
import struct
import subprocess
from pathlib import Path

import harness
import lttng_216
import ust_daemon as ust
from lttng_216 import AS_MARKERS, ROUND, SALES, Till, till_with_markers
from ust_daemon import DISABLE, ENABLE, REGISTER_DONE, ROOT

SOCKET, WAIT_OBJECT = "lttng-ust-sock-11", "lttng-ust-wait-11"
CPU = max(os.sched_getaffinity(0))
OPCODES = {"+": 5, ">>": 7, "<<": 8, "&": 9, "|": 10, "^": 11, "==": 12, "!=": 13, ">": 14,
           "<": 15, ">=": 16, "<=": 17, "neg": 49, "!": 50, "&&": 57, "||": 58, "~": 98}


def assemble(postfix):
    """Upstream's bytecode, and where its relocations start. A ")" ends an && or an ||."""
    code, names, jumps = bytearray(), b"", []
    for word in postfix.split():
        if word in ("&&", "||"):
            code += bytes([OPCODES[word], 0, 0])
            jumps.append(len(code) - 2)
        elif word == ")":
            struct.pack_into("H", code, jumps.pop(), len(code))
        elif word in OPCODES:
            code.append(OPCODES[word])
        elif word[0] == '"':
            code += bytes([76 if "*" in word[:-2] else 64]) + word[1:-1].encode() + b"\0"
        elif re.fullmatch(r"[-\d.]+", word):
            code += (struct.pack("=Bd", 66, float(word)) if "." in word
                     else struct.pack("=Bq", 65, int(word)))
        elif word[0] == "@":
            names += struct.pack("H", len(code) + 1)
            code += struct.pack("=BBHB", 81, 82, len(names), 86)
            names += word[1:].encode() + b"\0"
        else:
            names += struct.pack("H", len(code)) + word.encode() + b"\0"
            code += bytes([70 if word[0] == "$" else 59, 255, 255])
    return bytes(code) + b"\1" + names, len(code) + 1


class Daemon:
    """Takes the next program that connects, and has it count all its events."""

    def __init__(self, test, listener, patterns=("*",), **configuration):
        self.app = test.enterContext(contextlib.closing(ust.App(listener)))
        self.counter = test.enterContext(contextlib.closing(ust.Counter(**configuration)))
        self.session = self.app.call(ROOT, ust.SESSION)
        self.handle = self.app.add_counter(self.session, self.counter)
        for pattern in patterns:
            self.app.add_rule(self.handle, pattern)
        self.app.call(self.session, ENABLE)

    def release(self):
        self.app.call(ROOT, REGISTER_DONE)
        return self

    def filter(self, enabler, postfix):
        code, end = assemble(postfix)
        self.app.call(enabler, ust.FILTER, code, head=struct.pack("IIQ48x", len(code), end, 0))

    def rule(self, pattern, key, *filters, **details):
        enabler = self.app.call(self.handle, ust.COUNTER_EVENT,
                                self.app.event(pattern, [key], **details))
        for postfix in filters:
            self.filter(enabler, postfix)
        self.app.call(enabler, ENABLE)
        return enabler


class Fixture(lttng_216.TestCase):
    def listen(self, directory=""):
        return self.enterContext(ust.listen(self.dir / directory / SOCKET))

    def start(self, *prefix, **environment):
        return Till(self, till_with_markers(), env=AS_MARKERS | environment, prefix=prefix)


class Rendezvous(Fixture):
    def test_the_first_explicit_directory_is_used(self):
        listener = self.listen()
        till = self.start(LTTNG_UST_APP_PATH=f"{self.dir}:{self.dir}/other")
        daemon = Daemon(self, listener).release()
        till.do("round")
        self.assertEqual(daemon.counter.sums(), ROUND)

    def test_a_program_sleeps_on_the_wait_object_until_a_daemon_comes(self):
        till = self.start()
        till.do("round")
        self.eventually(lambda: WAIT_OBJECT in Path(f"/proc/{till.pid}/maps").read_text(), True)
        made = (self.dir / WAIT_OBJECT).stat()
        self.assertEqual((made.st_size, made.st_mode & 0o777), (4096, 0o666))
        self.eventually(lambda: ust.wake(self.dir / WAIT_OBJECT, 0), 1)
        listener = self.listen()
        ust.wake(self.dir / WAIT_OBJECT, 1)
        daemon = Daemon(self, listener).release()
        till.do("round")
        self.assertEqual(daemon.counter.sums(), ROUND)

    def test_a_wait_object_that_is_stale_or_empty_does_no_harm(self):
        for content in (b"\1\0\0\0", b""):
            (self.dir / WAIT_OBJECT).write_bytes(content)
            till = self.start()
            till.do("round")
            with ust.listen(self.dir / SOCKET) as listener:
                Daemon(self, listener).release()
            till.finish()
            (self.dir / SOCKET).unlink()

    def test_the_register_timeout_bounds_the_wait_for_a_silent_daemon(self):
        self.listen()
        for timeout, starts in (("0", True), ("20", True), ("-1", False), ("60000", False)):
            till = self.start(LTTNG_UST_REGISTER_TIMEOUT=timeout)
            till.tell("round")
            self.assertEqual(till.has_answered(2.5 if starts else 0.1), starts, timeout)

    def test_the_system_and_user_daemons_are_served_at_once(self):
        prefix = self.isolated()
        listeners = self.listen("run/lttng"), self.listen(".lttng")
        till = self.start(*prefix)
        system = Daemon(self, listeners[0]).release()
        till.tell("round")
        self.assertFalse(till.has_answered(0.1))
        user = Daemon(self, listeners[1], ["*:jam"]).release()
        self.assertTrue(till.has_answered())
        self.assertEqual((system.counter.sums(), user.counter.sums()), (ROUND, {"till:jam": 3}))
        with self.assertRaises(ust.Refused):
            user.app.call(system.session, DISABLE)

        system.app.close()
        system = Daemon(self, listeners[0], ["*:open"]).release()
        till.do("round")
        self.assertEqual((system.counter.sums(), user.counter.sums()),
                         ({"till:open": 1}, {"till:jam": 6}))

    def test_a_program_with_the_library_is_left_to_it(self):
        library = harness.build("marker_plugin.c", "-shared", "-fPIC", name="liblttng-ust.so.1")
        self.listen()
        process = self.run_command(till_with_markers(), input="round\n", env=AS_MARKERS | {
            "LD_PRELOAD": f"{harness.PRELOAD}:{library}"})
        self.assertIn("TALLY_LTTNG is ignored", process.stderr)


class Shortcut(Fixture):
    def stack_for_a_hit(self, listener, **environment):
        program = Till(self, harness.build("lttng/depth.c"), env=AS_MARKERS | environment)
        daemon = Daemon(self, listener).release()
        depth = int(program.process.stdout.read())
        self.assertEqual(list(daemon.counter.sums().values()), [100])
        return depth

    def test_a_hit_with_one_fixed_key_does_not_save_all_the_registers(self):
        listener = self.listen()
        self.assertLess(self.stack_for_a_hit(listener) + 128,
                        self.stack_for_a_hit(listener, TALLY_NO_RSEQ="1"))


class Filters(Fixture):
    def connect(self, **configuration):
        listener = self.listen()
        self.till = self.start()
        self.daemon = Daemon(self, listener, [], **configuration).release()

    def assert_round(self, expected):
        before = self.daemon.counter.sums()
        self.till.do("round")
        self.assertEqual({key: value - before.get(key, 0)
                          for key, value in self.daemon.counter.sums().items()
                          if value != before.get(key)}, expected)

    def test_operators_strings_and_contexts(self):
        self.connect()
        os.sched_setaffinity(self.till.pid, {CPU})
        cases = {
            "arg0 -2 <": 3, "@arg0 3 >=": 12, "arg0": 19, "arg0 neg 4 >": 1, "arg0 ~ 0 ==": 1,
            "arg0 1 >> 1 &": 10, "arg0 2 << 1 | 3 ^ 6 ==": 1, "arg0 0 <= !": 14,
            "arg0 0 > && arg0 3 < || arg0 14 == ) )": 3, 'arg1 "pear" ==': 4, '"ap*" arg1 ==': 8,
            'arg1 "*p*r*" !=': 12, r'arg1 "a\*" ==': 4, 'arg1 "" ==': 4, 'arg0 "x" !=': 0,
            "arg1 $ctx.procname !=": 20, '$ctx.procname "til*" ==': 20,
            f"$ctx.vpid {self.till.pid} == && $ctx.vtid $ctx.vpid == )": 20,
            f"$ctx.cpu_id {CPU} ==": 20, f"$ctx.cpu_id {CPU} !=": 0,
            "1 || arg2 )": 0, "1 || amount )": 0,
        }
        for postfix in cases:
            self.daemon.rule("till:sale", postfix, postfix)
        self.assert_round({postfix: count for postfix, count in cases.items() if count})

    def test_the_filters_of_one_enabler_are_alternatives(self):
        self.connect()
        enabler = self.daemon.rule("*", "key")
        self.daemon.filter(enabler, "arg0 1 ==")
        self.assert_round({"key": 2})
        self.daemon.filter(enabler, "arg1 && arg0 2 < )")
        self.assert_round({"key": 8})

    def test_coalesced_rules_add_one_for_a_hit_that_any_accepts(self):
        self.connect(coalesce=True)
        low = self.daemon.rule("till:sale", "key", "arg0 3 <", token=1)
        self.daemon.rule("till:sale", "key", "arg0 0 >= && arg0 5 < )", token=2)
        self.daemon.rule("till:sale", "other", "arg0 14 ==", token=3)
        self.assert_round({"key": 10, "other": 1})
        unfiltered = self.daemon.rule("till:sale", "key", token=4)
        self.assert_round({"key": 20, "other": 1})
        self.daemon.app.call(unfiltered, DISABLE)
        self.daemon.app.call(low, DISABLE)
        self.assert_round({"key": 5, "other": 1})

    def test_what_cannot_be_evaluated_is_refused_and_counts_nothing(self):
        self.connect()
        for postfix in ("arg0 1.5 >", "arg0 1 +", 'arg1 "m" <', "$ctx.vuid", "$app.a:b", '"a"',
                        "1 arg0 <<", "arg0 64 >>", "$ctx.procname 1 ==", f'arg1 "{"x" * 256}" ==',
                        "==", "1 1", "1 &&"):
            enabler = self.daemon.rule("*", postfix)
            with self.subTest(postfix), self.assertRaises(ust.Refused):
                self.daemon.filter(enabler, postfix)
        self.assert_round({})


@lttng_216.needs_tools
class RealDaemon(Fixture):
    def lttng(self, *arguments, **options):
        return self.run_command("lttng", "--no-sessiond", *arguments, **options)

    def start_daemon(self, *channel_options):
        log = self.enterContext(open(self.dir / "log", "w"))
        daemon = self.enterContext(subprocess.Popen(["lttng-sessiond", "--no-kernel"],
                                                    env=self.env, stdout=log, stderr=log))
        self.addCleanup(daemon.terminate)
        self.eventually(lambda: self.lttng("list", status=None).returncode, 0)
        self.lttng("create", "session", "--no-output")
        self.lttng("add-map-channel", "--type=user", *channel_options, "map")
        self.lttng("start")

    def trigger(self, name, key, *condition):
        self.lttng("add-trigger", "--condition=event-rule-matches", "--type=user",
                   f"--name={name}", *condition, "--action=incr-map-value", "--type=user",
                   "--session=session", "--channel=map", f"--key={key}")

    def values(self):
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.executescript(self.lttng("export-maps").stdout)
            return dict(database.execute("select key, sum(value) from vmap group by key"))

    def test_list_show_and_clear_for_a_program_that_came_first(self):
        till = self.start()
        till.do("round")
        self.start_daemon("--value-type=signed-int-32")
        self.eventually(lambda: set(re.findall(r"till:\w+", self.lttng("list", "-u").stdout)),
                        set(ROUND))
        self.assertIn("arg1", self.lttng("list", "-u", "--fields").stdout)
        self.trigger("till:*", "{event_name}")
        till.do("round")
        self.assertEqual(self.values(), ROUND)
        self.assertRegex(self.lttng("show-maps").stdout, r"till:sale\W+20\W")
        self.lttng("clear")
        self.assertEqual(self.values(), dict.fromkeys(ROUND, 0))
        till.do("round")
        self.lttng("stop")
        till.do("round")
        self.assertEqual(self.values(), ROUND)
        self.lttng("destroy")
        till.do("round")
        till.finish()

    def count_with_filters(self, program, environment):
        cases = {
            "arg0 < -2 || arg0 >= 12": lambda n, s: n < -2 or n >= 12,
            "arg0 && (arg0 & 1) == 0": lambda n, s: n and not n & 1,
            "(~arg0 >> 1 & 3) == 2": lambda n, s: ~n >> 1 & 3 == 2,
            'arg0 > 0 && arg1 == "ap*"': lambda n, s: n > 0 and s.startswith("ap"),
            '"*r*t" != arg1': lambda n, s: s != "apricot",
            r'arg1 == "a\*"': lambda n, s: s == "a*",
            '$ctx.procname == "till" && $ctx.vtid == $ctx.vpid': lambda n, s: True,
            "arg0 || missing": lambda n, s: False,
        }
        self.start_daemon()
        for number, text in enumerate(cases):
            self.trigger("till:sale", f"case{number}", f"--filter={text}")
        self.trigger("till:sale", "either", "--filter=arg0 < 3")
        self.trigger("till:s*", "either", "--filter=arg0 >= 0 && arg0 < 5")
        self.run_command(program, input="round\n", env=environment)
        self.assertEqual(self.values(), {"either": 10} | {
            f"case{number}": sum(bool(accepts(*sale)) for sale in SALES)
            for number, accepts in enumerate(cases.values())})

    def test_filters_on_markers(self):
        self.count_with_filters(till_with_markers(), AS_MARKERS)

    @lttng_216.needs_library
    def test_the_same_filters_on_real_tracepoints(self):
        self.count_with_filters(lttng_216.till_with_tracepoints(), {})

    def test_a_full_map_keeps_the_keys_that_it_gave(self):
        self.start_daemon("--max-key-count=2")
        self.trigger("till:*", "{event_name}")
        self.start().do("round")
        self.assertEqual(len(self.values().items() & ROUND.items()), 2)

    def test_a_refused_filter_is_logged_and_spoils_no_other_rule(self):
        self.start_daemon("--buffer-ownership=process")
        self.trigger("till:sale", "refused", "--filter=arg0 > 1.5")
        self.trigger("till:jam", "{event_name}")
        self.start().do("round")
        self.assertEqual(self.values(), {"till:jam": 3})
        self.assertIn("Failed to set filter", (self.dir / "log").read_text())


if __name__ == "__main__":
    harness.main()
