"""The runtime under a control daemon that knows only the LTTng-UST ABI."""

import contextlib
import itertools
import os
import select
import socket
import struct
import subprocess
import time
from pathlib import Path

import harness
import ust_daemon as ust
from ust_daemon import (DISABLE, ENABLE, EVENT_NAME, FULL_NAME, PROVIDER_NAME, RELEASE, ROOT,
                        Dimension, Integer)

ROUND = {"demo:hit": 10, "demo:miss": 3, "other:hit": 2}
CPU = max(os.sched_getaffinity(0))
ANY_INDEX = 2**64 - 1


class Program:
    """marker_shell, running."""

    def __init__(self, test, **environment):
        self.test = test
        self.process = subprocess.Popen(
            [harness.build("marker_shell.c")], cwd=test.dir, text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            env=test.env | {"LD_PRELOAD": str(harness.PRELOAD), "TALLY_SOCKET": str(test.path),
                            "TALLY_ABI": str(test.version)} | environment)

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def has_answered(self, seconds=ust.PATIENCE_SECONDS):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def await_answer(self):
        self.test.assertTrue(self.has_answered())
        self.test.assertEqual(self.process.stdout.readline(), "ok\n")

    def do(self, *lines):
        for line in lines:
            self.tell(line)
            self.await_answer()

    def close(self, complaint=""):
        """Whatever the test did, the program must end well and have said nothing."""
        if self.process.returncode is None:
            try:
                output = self.process.communicate(timeout=ust.PATIENCE_SECONDS)
            finally:
                self.process.kill()
            self.test.assertEqual((self.process.returncode, *output), (0, "", complaint))

    def mappings(self):
        return Path(f"/proc/{self.process.pid}/maps").read_text()

    def descriptors(self):
        return sorted(Path(f"/proc/{self.process.pid}/task").glob("*/fd/*"))


class Fixture(harness.TestCase):
    version = 11

    def setUp(self):
        super().setUp()
        self.path = self.dir / "socket"
        self.listener = None

    def keep(self, thing):
        return self.enterContext(contextlib.closing(thing))

    def listen(self):
        self.listener = self.listener or self.keep(ust.listen(self.path))

    def accept(self):
        self.app = self.keep(ust.App(self.listener))

    def start(self, **environment):
        self.listen()
        self.program = self.keep(Program(self, **environment))
        self.accept()

    def new_counter(self, *dimensions, **configuration):
        return self.keep(ust.Counter(*dimensions, **configuration))

    def open_session(self, counter):
        """Gives the counter to the program, in a started session, and lets the program run."""
        self.session = self.app.call(ROOT, ust.SESSION)
        self.handle = self.app.add_counter(self.session, counter)
        self.app.call(self.session, ENABLE)
        return counter

    def count(self, *dimensions, **configuration):
        """A running program with a counter, but no rule yet."""
        self.start()
        self.counter = self.open_session(self.new_counter(*dimensions, **configuration))
        self.app.call(ROOT, ust.REGISTER_DONE)
        self.program.do("hit 0")

    def rule(self, *event, **details):
        return self.app.add_rule(self.handle, *event, **details)

    def assert_sums(self, expected, after=("round",)):
        self.program.do(*after)
        self.assertEqual(self.counter.sums(), expected)

    def assert_refused(self, codes, function, *arguments, **options):
        with self.assertRaises(ust.Refused) as caught:
            function(*arguments, **options)
        self.assertEqual(caught.exception.args, codes)

    def eventually(self, condition):
        deadline = time.monotonic() + ust.PATIENCE_SECONDS
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.005)


class Version11(Fixture):
    # Starting

    def test_registration_and_version(self):
        self.start()
        self.assertEqual((self.app.version, self.app.pid, self.app.name),
                         (self.version, self.program.process.pid, "marker_shell"))
        self.app.call(ROOT, ust.TRACER_VERSION)
        self.assertEqual(struct.unpack_from("II", self.app.result),
                         (2, 14 if self.version == 10 else 16))
        self.app.call(ROOT, ust.REGISTER_DONE)

    def test_the_program_waits_so_that_its_constructors_are_counted(self):
        self.start()
        self.program.tell("round")
        self.assertFalse(self.program.has_answered(0.05))
        counter = self.open_session(self.new_counter())
        self.rule("*", token=2**40)
        self.app.call(ROOT, ust.REGISTER_DONE)
        self.program.await_answer()
        self.program.close()
        self.assertEqual(counter.sums(), ROUND | {"life:start": 1})
        self.assertCountEqual(self.app.requests, [
            (self.session, self.handle, (), 2**40, key)
            for key in (*ROUND, "life:start", "demo:args")])

    def test_listing(self):
        self.count()
        names = ["demo:args", "demo:hit", "demo:miss", "life:start", "other:hit"]
        self.assertEqual(self.app.tracepoints(), [(name, 13) for name in names])
        self.assertEqual(self.app.fields(), [
            *(("demo:args", f"arg{n}", 1) for n in range(4)), ("demo:hit", "arg0", 1),
            *((name, "", 0) for name in names[2:])])

    # Choosing and naming

    def test_tokens(self):
        self.count()
        self.rule("*:hit", ["n/", PROVIDER_NAME, "/", EVENT_NAME])
        self.rule("*", [EVENT_NAME])
        self.rule("d*o:*i*", [PROVIDER_NAME])
        self.rule("demo:miss", ["fixed"])
        self.rule("demo:mis", ["never"])
        self.assert_sums({"n/demo/hit": 10, "n/other/hit": 2, "hit": 12, "miss": 3, "demo": 13,
                          "fixed": 3})

    def test_coalescing(self):
        for coalesce, tokens, hits in (False, (1, 2), 20), (False, (1, 1), 10), (True, (1, 2), 10):
            with self.subTest(coalesce=coalesce, tokens=tokens):
                self.count(coalesce=coalesce)
                first = self.rule("demo:hit", token=tokens[0])
                self.rule("demo:h*", token=tokens[1])
                self.assert_sums({"demo:hit": hits})
                self.app.call(first, DISABLE)
                self.assert_sums({"demo:hit": hits + 10})

    def test_counters_and_sessions_count_apart(self):
        self.count(coalesce=True)
        self.rule("demo:hit")
        second = self.new_counter(coalesce=True)
        self.app.add_rule(self.app.add_counter(self.session, second), "demo:hit")
        third = self.open_session(self.new_counter(coalesce=True))
        self.rule("demo:hit")
        self.assert_sums({"demo:hit": 10})
        self.assertEqual([second.sums(), third.sums()], [{"demo:hit": 10}] * 2)

    def test_exclusion(self):
        self.count()
        self.rule("*", excluding=["demo:mi*", "other:hit"])
        self.rule("demo:miss", ["exact"], excluding=["*"])
        late = self.rule("demo:*", ["late"])
        self.app.exclude(late)
        self.app.exclude(late, "*:hit")
        self.assert_sums({"demo:hit": 10, "exact": 3, "late": 3})

    def test_log_levels(self):
        self.count()
        for kind, level in itertools.product((ust.LEVEL_RANGE, ust.LEVEL_SINGLE), (-1, 12, 13, 14)):
            self.rule("demo:miss", [f"{kind} {level}"], level_type=kind, level=level)
        self.assert_sums({"1 -1": 3, "1 13": 3, "1 14": 3, "2 -1": 3, "2 13": 3})

    def test_an_unknown_filter_is_refused_and_its_rule_counts_nothing(self):
        self.count()
        enabler = self.app.call(self.handle, ust.COUNTER_EVENT, self.app.event("*"))
        self.assert_refused(ust.UNSUPPORTED, self.app.call, enabler, ust.FILTER, b"\xff",
                            head=struct.pack("IIQ48x", 1, 1, 0))
        self.assert_refused(ust.INVALID, self.app.call, enabler, ENABLE)
        self.assert_sums({})

    def test_keys_that_the_daemon_refuses_or_misplaces(self):
        self.count(Dimension(10))
        self.counter.keys[0].update({"demo:hit": -1, "demo:miss": 10, "life:start": 2**63})
        self.rule("*")
        self.assert_sums({"other:hit": 2})

    # Handles

    def test_each_level_must_be_enabled(self):
        self.count()
        enabler = self.app.call(self.handle, ust.COUNTER_EVENT, self.app.event("demo:hit"))
        self.assert_sums({})
        self.app.call(enabler, ENABLE)
        switches = [(handle, DISABLE, ENABLE) for handle in (enabler, self.handle, self.session)]
        switches.append((self.session, ust.SESSION_STOP, ust.SESSION_START))
        for rounds, (handle, off, on) in enumerate(switches, 1):
            self.app.call(handle, off)
            self.app.call(ROOT, ust.WAIT_QUIESCENT)
            self.program.do("round")
            self.app.call(handle, on)
            self.assert_sums({"demo:hit": 10 * rounds})
        self.assert_refused(ust.BUSY, self.app.call, self.session, ENABLE)
        self.assert_refused(ust.BUSY, self.app.call, self.handle, ENABLE)
        self.assertEqual(len(self.app.requests), 1)

    def test_counting_ends_with_the_last_release_in_any_order(self):
        self.count()
        self.app.call(self.handle, RELEASE)
        self.app.call(self.session, RELEASE)
        for rounds, order in enumerate(itertools.permutations(range(3)), 1):
            self.open_session(self.counter)
            handles = [self.session, self.handle, self.rule("demo:hit")]
            self.assertCountEqual(handles, [1, 2, 3])
            self.app.call(handles[order[0]], RELEASE)
            self.app.call(handles[order[1]], RELEASE)
            self.assert_sums({"demo:hit": 10 * rounds})
            self.app.call(handles[order[2]], RELEASE)
            self.assert_sums({"demo:hit": 10 * rounds})
            self.assertNotIn("memfd:shard", self.program.mappings())
        self.assert_refused(ust.NO_ENTRY, self.app.call, self.session, RELEASE)
        self.assert_refused(ust.FORBIDDEN, self.app.call, ROOT, RELEASE)

    def test_sessions_come_and_go_under_running_threads(self):
        self.count()
        self.program.do("spin", "spin")
        for _ in range(5):
            counter = self.open_session(self.new_counter(Dimension(1)))
            enabler = self.rule("demo:hit")
            self.eventually(counter.sums)
            self.app.call(self.session, DISABLE)
            self.app.call(ROOT, ust.WAIT_QUIESCENT)
            final = counter.sums()
            self.program.do("round")
            self.assertEqual(counter.sums(), final)
            self.app.call(self.session, ENABLE)
            for handle in self.session, self.handle, enabler:
                self.app.call(handle, RELEASE)

    # Arithmetic

    def test_limits_and_flags(self):
        for bits, saturating in itertools.product((32, 64), (False, True)):
            with self.subTest(bits=bits, saturating=saturating):
                self.count(bits=bits, saturating=saturating)
                shard, largest = self.counter.cpus[CPU], 2**(bits - 1) - 1
                self.counter.keys[0].update({"demo:hit": 35, "demo:miss": 36, "other:hit": 99})
                shard[35], shard[36], shard[99] = largest - 4, largest - 3, -1
                self.rule("*")
                self.assert_sums({"demo:hit": largest if saturating else -largest + 4,
                                  "demo:miss": largest, "other:hit": 1}, [f"pin {CPU}", "round"])
                self.assertEqual(shard.flagged(), ([35], []))

    def test_each_cpu_has_its_shard(self):
        cpus = sorted(os.sched_getaffinity(0))[:8]
        for tunables in "", "glibc.pthread.rseq=0":
            self.env["GLIBC_TUNABLES"] = tunables
            self.count()
            self.rule("demo:hit")
            for cpu in cpus:
                self.program.do(f"pin {cpu}", f"hit {cpu + 1}")
            self.assertEqual([self.counter.cpus[cpu][0] for cpu in cpus], [n + 1 for n in cpus])

    def test_half_steps_move_to_the_global_shard(self):
        self.count(step=100)
        self.rule("demo:hit")
        for hits, cells in (100, (100, 0)), (1, (51, 50)), (899, (100, 900)):
            self.program.do(f"pin {CPU}", f"hit {hits}")
            self.assertEqual((self.counter.cpus[CPU][0], self.counter.global_shard[0]), cells)

    def test_threads_and_children_lose_nothing(self):
        for configuration in {}, {"bits": 32}, {"step": 7}, {"saturating": True}:
            with self.subTest(**configuration):
                self.count(**configuration)
                self.rule("demo:hit")
                self.assert_sums({"demo:hit": 600000}, ["threads 100000", "fork 100000"])

    def test_a_rule_stays_exact_while_another_is_switched(self):
        for environment in {}, {"TALLY_NO_RSEQ": "1"}:
            self.env |= environment
            self.count(bits=32)
            self.rule("demo:hit", ["steady"])
            switched = self.rule("demo:hit", ["switched"])
            self.program.tell("threads 1000000")
            while not self.program.has_answered(0):
                self.app.call(switched, DISABLE)
                self.app.call(switched, ENABLE)
            self.program.await_answer()
            self.assertEqual(self.counter.sums()["steady"], 4000000)

    # Dimensions

    def test_token_dimensions(self):
        keys = [[PROVIDER_NAME], [EVENT_NAME], ["all"], FULL_NAME]
        for count in 2, 3, 4:
            with self.subTest(dimensions=count):
                self.count(*map(Dimension, (3, 5, 2, 7)[:count]))
                self.rule("*", *keys[:count])
                self.assert_sums({(*name.split(":"), "all", name)[:count]: hits
                                  for name, hits in ROUND.items()})
                self.assertIn(((self.counter.index(0, "other"),), "hit"),
                              [(request.indexes, request.key) for request in self.app.requests])

    def test_integer_dimensions_take_the_arguments_in_turn(self):
        self.count(*(Dimension(size, True) for size in (2, 3, 4, 5)))
        self.rule("demo:args", *[Integer()] * 4)
        self.assert_sums({(1, 2, 3, 4): 2, (0, 1, 0, 2): 1}, [
            "args 1 2 3 4", "args 0 1 0 2", "args 1 2 3 4", "args 2 0 0 0", "args 0 -1 0 0"])
        self.assertEqual(self.app.requests, [])

    def test_integers_beside_tokens(self):
        self.count(Dimension(10, True), Dimension(4), Dimension(10, True))
        self.rule("demo:*", Integer(4), [EVENT_NAME], Integer(0))
        self.assert_sums({(8, "args", 6): 1}, ["args 5 6 7 8", "round"])
        self.assertEqual({request.indexes for request in self.app.requests}, {(ANY_INDEX,)})

    def test_constant_arguments(self):
        self.count(Dimension(6, True))
        self.rule("demo:hit", Integer())
        self.assert_sums({0: 5, 1: 1, 3: 1, 5: 1})

    def test_underflow_and_overflow_slots(self):
        lines = [f"args {n} {n} {n} {n}" for n in (-5, -1, 3, 10, 2**31 - 1, 2**32 + 3)]
        for argument, sums in enumerate(({8: 2, 3: 1, 9: 3}, {8: 2, 3: 2, 9: 2}, {3: 1, 9: 5},
                                         {3: 2, 9: 4}), 1):
            with self.subTest(argument=argument):
                self.count(Dimension(10, True, underflow=8, overflow=9))
                self.rule("demo:args", Integer(argument))
                self.assert_sums(sums, lines)

    def test_an_index_from_the_daemon_can_overflow(self):
        self.count(Dimension(10, underflow=8, overflow=9))
        self.counter.keys[0].update({"demo:hit": 10, "other:hit": 2**63})
        self.rule("*:hit")
        self.assert_sums({9: 12})

    # What programs do

    def test_a_library_is_counted_each_time_it_is_loaded(self):
        plugin = harness.build("marker_plugin.c", "-shared", "-fPIC", name="plugin.so")
        self.count()
        self.rule("*")
        for times in 1, 2, 3:
            self.program.do(f"open {plugin}", "call 5")
            self.assertIn(("plugin:work", 13), self.app.tracepoints())
            self.assert_sums({"plugin:loaded": times, "plugin:work": 5 * times,
                              "demo:hit": 6 * times}, ["close", "hit 1"])
            self.assertNotIn(("plugin:work", 13), self.app.tracepoints())

    def test_programs_share_a_counter_and_register_again_after_exec(self):
        self.count()
        self.rule("demo:hit")
        self.program.do("hit 1")
        self.program.tell("exec")
        self.accept()
        self.assertEqual(self.app.pid, self.program.process.pid)
        self.open_session(self.counter)
        self.rule("demo:hit")
        self.app.call(ROOT, ust.REGISTER_DONE)
        self.program.await_answer()
        self.assert_sums({"demo:hit": 11})

    def test_a_program_that_closes_every_descriptor_stays_under_control(self):
        self.count()
        self.rule("demo:hit")
        self.program.do("replace-descriptors")
        self.rule("demo:miss")
        self.assert_sums({"demo:hit": 10, "demo:miss": 3}, ["round", "check-descriptors"])

    # What daemons do

    def test_commands_in_pieces(self):
        self.count()
        self.app.piece_size = 1
        self.counter = self.open_session(self.new_counter())
        self.rule("demo:*", excluding=["demo:miss"])
        self.assert_sums({"demo:hit": 10})

    def test_bad_commands_get_errors_and_harm_nothing(self):
        self.count()
        self.rule("demo:hit")
        app, counter, good = self.app, self.handle, self.counter.payload
        file, descriptors = [self.counter.cpus[0].file.fileno()], self.program.descriptors()
        for codes, *command in (
                (ust.INVALID, ROOT, 0x99),
                (ust.INVALID if self.version == 10 else ust.UNSUPPORTED, ROOT, 0x1000),
                (ust.UNSUPPORTED, ROOT, 0x7A110001),
                (ust.UNSUPPORTED, ROOT, ust.NOTIFIER_GROUP_CREATE, b"", file),
                (ust.UNSUPPORTED, self.session, ust.CHANNEL, bytes(99), file, struct.pack("Q", 99)),
                (ust.NO_ENTRY, 77, ENABLE),
                (ust.NO_ENTRY, 2**32 - 1, ust.COUNTER_CPU, struct.pack("I12x", 16), file),
                (ust.INVALID, ROOT, ust.COUNTER, good),
                (ust.INVALID, counter, ust.SESSION),
                (ust.INVALID, self.session, ust.COUNTER, good[:-1]),
                (ust.INVALID, self.session, ust.COUNTER, b"\xff" * 64),
                (ust.TOO_BIG, self.session, ust.COUNTER, good + bytes(4097 - len(good))),
                (ust.TOO_BIG, self.session, ust.COUNTER, good + bytes(1 << 20)),
                (ust.TOO_BIG, self.session, ust.COUNTER, b"\x24" + good[1:32] + b"more" + good[32:]),
                (ust.INVALID, counter, ust.COUNTER_EVENT, app.event("*", FULL_NAME)[:-1]),
                (ust.INVALID, counter, ust.COUNTER_EVENT, app.event("*" * 256)),
                (ust.INVALID, counter, ust.COUNTER_EVENT, app.event("*", [EVENT_NAME] * 9)),
                (ust.INVALID, counter, ust.COUNTER_EVENT, app.event("*", FULL_NAME, FULL_NAME)),
                (ust.INVALID, counter, ust.COUNTER_EVENT, app.event("*", Integer())),
                (ust.BUSY, counter, ust.COUNTER_CPU, struct.pack("I12x", 16), file * 3)):
            with self.subTest(handle=command[0], command=hex(command[1])):
                self.assert_refused(codes, app.call, *command)
        self.assert_sums({"demo:hit": 10})
        self.assertEqual(self.program.descriptors(), descriptors)

    def test_shards_are_checked(self):
        self.count()
        handle = self.app.call(self.session, ust.COUNTER, self.counter.payload)
        self.assert_refused(ust.FORBIDDEN, self.app.add_rule, handle, "*")
        self.assert_refused(ust.INVALID, self.app.send_shard, handle, ust.POSSIBLE_CPUS,
                            self.counter.cpus[0])
        self.assert_refused(ust.INVALID, self.app.send_shard, handle, 0,
                            self.new_counter(Dimension(99)).cpus[0])

    def test_a_daemon_that_starts_late_and_goes_away(self):
        self.program = self.keep(Program(self))
        self.program.do("round")
        self.listen()
        self.counter = self.new_counter()
        for rounds in 1, 2:
            self.accept()
            self.open_session(self.counter)
            self.rule("demo:hit")
            self.app.call(ROOT, ust.REGISTER_DONE)
            self.assert_sums({"demo:hit": 10 * rounds})
            self.app.close()
            self.eventually(lambda: "memfd:shard" not in self.program.mappings())
            self.assert_sums({"demo:hit": 10 * rounds})

    def test_a_daemon_that_goes_away_in_the_middle_of_a_command(self):
        self.start()
        self.app.command.send(b"cut")
        self.app.close()
        self.listener.close()
        self.program.do("round")


class Version10(Version11):
    version = 10


class Setup(Fixture):
    def test_the_default_version_is_11(self):
        self.start(TALLY_ABI="")
        self.assertEqual(self.app.version, 11)
        self.app.call(ROOT, ust.REGISTER_DONE)

    def test_an_unknown_version_is_named(self):
        program = Program(self, TALLY_ABI="9")
        program.do("round")
        program.close("tally: TALLY_ABI must be 10 or 11; nothing is counted\n")

    def test_the_example_daemon(self):
        example = harness.build(harness.SOURCE / "examples" / "control-daemon.c",
                                *harness.linked_with("tally-abi"), "-lnuma")
        for self.version in 10, 11:
            with subprocess.Popen([example, self.path, "*i*"], stdout=subprocess.PIPE,
                                  text=True) as daemon, contextlib.ExitStack() as cleanup:
                cleanup.callback(daemon.kill)
                self.eventually(lambda: self.is_listening(self.path))
                program = self.keep(Program(self))
                program.do("round")
                program.close()
                lines = daemon.communicate(timeout=ust.PATIENCE_SECONDS)[0].splitlines()
            self.assertCountEqual(lines, ["life:start 1", "demo:hit 10", "demo:miss 3",
                                          "other:hit 2"])
            self.assertEqual(daemon.returncode, 0)

    @staticmethod
    def is_listening(path):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(path)) == 0


harness.main()
