"""`tally agent --lttng`, with the real liblttng-ust and with our runtime in its place."""

import os
import re
import shutil
import signal
import socket
import struct
import unittest

import agents
import harness
import lttng_216
import ust_daemon as ust
from lttng_216 import ROUND, SALES, Till

SOCKET, OLD_SOCKET = "lttng-ust-sock-11", "lttng-ust-sock-8"
ADVICE = "start it with 'tally run'"
ALL = "all=ust:till:*"
SYSTEM_RELEASE = lttng_216.library_release(lttng_216.SYSTEM)


def times(count, values):
    return {key: count * value for key, value in values.items()}


def captured_replies(name):
    """A captured program's two registrations, and its first reply to each type of command."""
    path = harness.SHARED / "vectors" / f"{name}.hex"
    if not path.exists():
        raise unittest.SkipTest("the public samples are not installed")
    records = [bytes.fromhex(re.sub(r"00\*(\d+)", lambda run: "00" * int(run[1]), body))
               for body in re.findall(r"^\w+ A>D.*\n((?: .*\n)+)", path.read_text(), re.M)]
    return records[:2], {struct.unpack_from("4xI", reply)[0]: reply for reply in records[:1:-1]}


class Fixture(lttng_216.TestCase, agents.TestCase):
    def serve(self, *rules, **options):
        return self.start_agent("--lttng", rules=rules, **options)

    def counts(self, name):
        return self.show(name).counts()

    def skipped(self):
        return [(row["event"], row["reason"]) for row in self.status().get("skipped", [])]


class Counting:
    """Its subclasses say how to start() a program."""

    def run_round(self, *rules):
        """Gives the totals by map, of those that counted."""
        self.serve(*rules)
        till = self.start()
        till.do("round")
        till.finish()
        self.programs(0)
        report = self.show()
        return {name: total for name in report.maps if (total := sum(report.counts(name).values()))}

    def test_globs_exceptions_and_keys(self):
        self.run_round(ALL, "one=ust:till:open", "marks=ust:t?ll:[jo]*[!g]",
                       "rest=ust:*ll:* except open* except till:jam", "twice=ust:till:jam",
                       "twice=ust:till:j*", 'keyed=ust:till:o* key "at {provider_name}"')
        self.assertEqual({name: self.counts(name) for name in self.show().maps}, {
            "all": ROUND, "one": {"till:open": 1}, "marks": {"till:jam": 3, "till:open": 1},
            "rest": {"till:sale": 20}, "twice": {"till:jam": 6}, "keyed": {"at till": 3}})

    def test_filters(self):
        cases = {
            "arg0 < -2 || arg0 >= 3 * 4": lambda n, s: n < -2 or n >= 12,
            "arg0 && !(arg0 & 1)": lambda n, s: n and not n & 1,
            "arg0 & 2 || -arg0 == 4": lambda n, s: n & 2 or n == -4,
            "(arg0 && arg0 ^ 3) == true": lambda n, s: n not in (0, 3),
            "(~arg0 >> 1 & 3) == 2": lambda n, s: ~n >> 1 & 3 == 2,
            "(long)arg0 > 12 || (long)((u64)arg0 >> 60) == 15": lambda n, s: n > 12 or n < 0,
            'arg0 > 0 && str(arg1) == "ap*"': lambda n, s: n > 0 and s.startswith("ap"),
            '"*r**t**" != arg1': lambda n, s: s != "apricot",
            r'arg1 == "a\\*" || arg1 == "pea\\r" || arg1 == ""': lambda n, s: s in ("a*", ""),
        }
        self.assertEqual(
            self.run_round(*(f"case{n}=ust:till:sale if {text}" for n, text in enumerate(cases))),
            {f"case{number}": sum(bool(accepts(*sale)) for sale in SALES)
             for number, accepts in enumerate(cases.values())})
        self.assertEqual(self.skipped(), [])

    def test_a_filter_that_c_would_work_out_otherwise_is_noted(self):
        self.run_round("ust:till:sale if arg0 >> 1 < 0", "ust:till:sale if arg0 < 5u",
                       "ust:till:sale if arg0 < 5", "ust:till:sale if (long)arg0 < 5u")
        self.assertEqual([re.search("'(.*?)' in signed 64 bits", note["text"])[1]
                          for note in self.status()["notes"] if "64 bits" in note["text"]],
                         ["arg0 >> 1", "arg0 < 5u"])

    def test_enable_gives_that_note_for_a_running_program(self):
        self.serve()
        self.start().do("round")
        self.assertRegex(self.tally("enable", "odd=ust:till:sale if arg0 < 5u").stderr,
                         "'odd' has a note on till:sale: .*'arg0 < 5u' in signed 64 bits")
        self.assertEqual(self.tally("enable", "ust:till:sale if arg0 < 5").stderr, "")

    def test_rules_change_while_it_runs(self):
        self.serve()
        till = self.start()
        for rounds in (1, 2):
            till.do("round")
            self.tally("enable", ALL)
            self.assertEqual(self.status()["rules"][0]["state"], "active")
            till.do("round")
            self.tally("disable", "all")
            self.assertEqual(self.counts("all"), times(rounds, ROUND))
        self.tally("rm", "all")
        self.tally("enable", ALL)
        till.do("round")
        self.eventually(lambda: self.counts("all"), ROUND)

    def test_what_needs_our_runtime_is_reported(self):
        self.serve("a=ust:till:jam by arg0", "b=ust:till:jam sum arg0",
                   "c=ust:till:jam if arg0 % 2", "d=ust:other:* hist arg0", ALL)
        till = self.start()
        till.do("round")
        self.assertIn(ADVICE, self.programs(1)[till.pid]["advice"])
        self.assertEqual([rule["state"] for rule in self.status()["rules"]],
                         ["skipped", "skipped", "skipped", "pending", "active"])
        for (event, reason), obstacle in zip(self.skipped(), ("'by'", "'sum'", "arithmetic"),
                                             strict=True):
            self.assertRegex(f"{event} {reason}", f"^till:jam in /.*/till: {obstacle}.*{ADVICE}")
        self.eventually(lambda: self.counts("all"), ROUND)

    def test_a_builtin_name_is_not_taken_for_a_field(self):
        self.serve("ust:till:jam if $pid > 0")
        self.start().do("round")
        [(_, reason)] = self.skipped()
        self.assertIn("$pid", reason)

    def test_a_missing_field_is_reported(self):
        self.serve()
        self.start().do("round")
        self.assertIn("it has no field amuont",
                      self.tally("enable", "ust:till:sale if amuont > 1").stderr)

    def test_a_new_agent_wakes_the_program_and_goes_on(self):
        till = self.start()
        till.do("round")
        for rounds in (1, 2):
            agent = self.serve(ALL)
            self.programs(1)
            till.do("round")
            self.stop_agent(agent)
            self.assertEqual(self.counts("all"), times(rounds, ROUND))
            self.assertEqual((self.dir / "lttng-ust-wait-11").read_bytes()[:4], bytes(4))
            self.assertFalse((self.dir / SOCKET).exists())

    def test_hits_that_a_killed_agent_had_not_taken_are_found(self):
        agent = self.serve(ALL)
        till = self.start()
        till.do("round")
        self.pause(agent)
        till.do("round")
        till.finish()
        self.stop_agent(agent, signal.SIGKILL)
        for _ in range(2):
            self.stop_agent(self.serve(ALL))
            self.assertEqual(self.counts("all"), times(2, ROUND))
        self.assertEqual((self.maps_dir / "agent.lttng" / "slots").stat().st_size, 0)

    def test_a_forked_child_is_counted_across_agents(self):
        agent = self.serve(ALL)
        till = self.start()
        till.do("fork")
        self.stop_agent(agent)
        till.do("round")
        self.serve("first=ust:till:opening", ALL)
        self.start().do("nothing")
        till.do("round")
        self.eventually(lambda: self.counts("all"), times(2, ROUND))
        self.assertEqual(self.total("first"), 0)
        till.finish()


class Markers(Counting, Fixture):
    def start(self):
        return Till(self, lttng_216.till_with_markers(), env=lttng_216.AS_MARKERS)

    def test_log_levels(self):
        self.assertEqual(self.run_round("a=ust:till:* if loglevel == DEBUG_LINE && arg0 == 1",
                                        "b=ust:till:* if loglevel <= INFO"), {"a": 2})


@lttng_216.needs_library
class Tracepoints(Counting, Fixture):
    def start(self, *command, prefix=()):
        return Till(self, *command, lttng_216.till_with_tracepoints(), env={}, prefix=prefix)

    def test_log_levels(self):
        self.assertEqual(self.run_round(
            "a=ust:till:* if loglevel <= INFO", "b=ust:till:* if loglevel == DEBUG_LINE",
            "c=ust:till:* if arg0 == 1 && loglevel < 13 || loglevel == WARNING"),
            {"a": 23, "b": 3, "c": 4})

    def test_overlapping_rules_take_a_bounded_number_of_descriptors(self):
        self.serve(*(f"r{i}=ust:till:jam" for i in range(260)))
        till = self.start()
        till.do("round")
        self.assertIn("too many rules overlap", self.programs(1)[till.pid]["advice"])
        self.assertLess(len(os.listdir(f"/proc/{till.pid}/fd")), max(280, 3 * os.cpu_count()))
        self.assertEqual(self.status()["rules"][-1]["state"], "skipped")
        self.eventually(lambda: self.counts("r1"), {"till:jam": 3})

    def test_a_field_of_the_wrong_type_is_reported(self):
        self.serve("ust:till:sale if arg1 > 1", 'ust:till:jam if arg0 == "lid"')
        self.start().do("round")
        self.programs(1)
        self.assertEqual([re.search(r"no \w+ \w+", reason)[0] for _, reason in self.skipped()],
                         ["no number arg1", "no string arg0"])

    def test_each_program_has_its_fields_checked(self):
        self.serve("ust:till:sale if arg1 > 1")
        self.start().do("round")
        other = shutil.copy(lttng_216.till_with_tracepoints(), self.dir / "other")
        Till(self, other, env={}).do("round")
        self.assertEqual([re.search(r"(\w+): it has no", reason)[1] for _, reason in self.skipped()],
                         ["till", "other"])

    def test_a_program_with_our_runtime_is_counted_once(self):
        agent = self.serve(ALL)
        till = self.start(harness.TALLY, "run")
        till.do("round")
        self.stop_agent(agent)
        self.serve(ALL)
        till.do("round")
        self.programs(1)
        till.do("round")
        till.finish()
        self.programs(0)
        self.assertEqual(self.counts("all"), times(3, ROUND))

    def test_a_program_that_sees_fewer_cpus_is_not_made_to_abort(self):
        (self.dir / "possible").write_text("0\n")
        prefix = self.in_namespace('mount --bind "$0/possible" /sys/devices/system/cpu/possible')
        self.serve(ALL)
        till = self.start(prefix=prefix)
        till.do("round")
        self.programs(1)
        till.finish()

    def test_the_per_user_endpoint_is_the_default(self):
        prefix = self.isolated()
        till = self.start(prefix=prefix)
        till.do("round")
        self.serve(ALL, prefix=prefix)
        self.programs(1)
        till.do("round")
        self.eventually(lambda: self.counts("all"), ROUND)
        self.assertEqual(os.listdir(self.dir / "run" / "lttng"), [])


class OldReleases(Fixture):
    def assert_listed(self, pid, advice=ADVICE):
        program, = self.until(lambda: [row for row in self.status()["programs"]
                                       if row["state"] == "uncounted"])
        self.assertEqual(program["pid"], pid)
        self.assertIn(advice, program["advice"])
        self.assertIn(advice, self.tally("status").stdout)

    @unittest.skipUnless(SYSTEM_RELEASE and SYSTEM_RELEASE < lttng_216.FIRST_RELEASE,
                         "no LTTng-UST before 2.16 is installed")
    def test_a_real_program_is_released_and_listed(self):
        """Before 2.14 a program knows only the default endpoints."""
        prefix = self.isolated()
        self.serve(prefix=prefix)
        till = Till(self, lttng_216.till_with_tracepoints(lttng_216.SYSTEM), prefix=prefix,
                    env={"LTTNG_UST_REGISTER_TIMEOUT": "-1"})
        till.do("round")
        self.assert_listed(till.pid)
        self.tally("enable", ALL)
        till.finish()
        self.programs(0)
        self.assertIn(ADVICE, self.status()["unobserved"][0]["reason"])

    def replay(self, path, header_size, registrations, replies, advice=ADVICE):
        """Gives the commands that the agent sends, up to the one that releases the program."""
        sockets = [self.enterContext(socket.socket(socket.AF_UNIX)) for _ in registrations]
        for connection, registration in zip(sockets, registrations):
            connection.settimeout(ust.PATIENCE_SECONDS)
            connection.connect(str(self.dir / path))
            connection.sendall(registration)
        commands = []
        while ust.REGISTER_DONE not in commands:
            commands += struct.unpack_from("4xI", ust.receive(sockets[0], header_size))
            sockets[0].sendall(replies[commands[-1]])
        self.assert_listed(os.getpid(), advice)
        for connection in sockets:
            connection.close()
        self.programs(0)
        return commands

    def test_captured_programs_are_only_released(self):
        self.serve(ALL)
        registrations, replies = captured_replies("abi9-error-counter")
        for major in (8, 9, 10):
            records = [record[:4] + struct.pack("I", major) + record[8:] for record in registrations]
            self.assertEqual(self.replay(OLD_SOCKET, 612, records, replies), [ust.REGISTER_DONE])

        registrations, replies = captured_replies("abi11-map-basic")
        replies[ust.TRACER_VERSION] = replies[ust.TRACER_VERSION].replace(
            struct.pack("II", 2, 16), struct.pack("II", 2, 15))
        self.assertEqual(self.replay(SOCKET, 16, registrations, replies),
                         [ust.TRACER_VERSION, ust.REGISTER_DONE])

    def test_a_32_bit_program_is_released_and_listed(self):
        self.serve(ALL)
        registrations, replies = captured_replies("abi11-map-basic")
        narrow = [record[:28] + struct.pack("I", 32) + record[32:] for record in registrations]
        self.assertEqual(self.replay(SOCKET, 16, narrow, replies, "32-bit"),
                         [ust.TRACER_VERSION, ust.REGISTER_DONE])
        self.assertIn("32-bit", self.status()["unobserved"][0]["reason"])


class Damage(Fixture):
    def test_a_list_of_slots_with_an_endless_name_is_refused(self):
        self.stop_agent(self.serve())
        (self.maps_dir / "agent.lttng" / "slots").write_bytes(b"x" * 10000 + bytes(1))
        self.assertIn("agent.lttng: Bad message",
                      self.tally("agent", "--lttng", "--listen=none", status=1).stderr)


class Neighbours(Fixture):
    def test_a_live_session_daemon_is_not_displaced(self):
        with ust.listen(self.dir / SOCKET):
            inode = (self.dir / SOCKET).stat().st_ino
            self.assertIn("lttng-sessiond or another agent is listening",
                          self.tally("agent", "--lttng", "--listen=none", status=1).stderr)
            self.assertEqual((self.dir / SOCKET).stat().st_ino, inode)
        with ust.listen(self.dir / OLD_SOCKET):
            self.stop_agent(self.serve())
            self.assertIn("will not be listed", self.log())
            self.assertTrue((self.dir / OLD_SOCKET).exists())

    def test_a_session_daemon_that_took_our_place_keeps_it(self):
        agent = self.serve()
        (self.dir / SOCKET).rename(self.dir / "ours")
        with ust.listen(self.dir / SOCKET):
            self.stop_agent(agent)
            self.assertTrue((self.dir / SOCKET).exists())
            self.assertEqual((self.dir / "lttng-ust-wait-11").read_bytes()[0], 1)


if __name__ == "__main__":
    harness.main()
