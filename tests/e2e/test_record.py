"""tally record, on named maps, commands and processes."""

import json
import os
import signal
import subprocess
import sys
import time

import harness
from named_maps import fill_maps
from waves import Waves


class Record(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.path = self.dir / "out.vcd"

    def spawn(self, *command, **options):
        process = self.enterContext(subprocess.Popen(
            command, env=self.env, cwd=self.dir, text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options))
        self.addCleanup(process.kill)
        return process

    def start(self, *arguments, **options):
        return self.spawn(harness.TALLY, "record", "-o", self.path, "-I1ms", *arguments, **options)

    def await_value(self, row, value):
        deadline = time.monotonic() + 30 * harness.SLOWNESS
        while time.monotonic() < deadline:
            try:
                if Waves.read(self.path).last(row) == value:
                    return
            except (OSError, LookupError, ValueError, AssertionError):
                pass  # it is being written
            time.sleep(0.02)
        self.fail(f"{row} never became {value}")

    def stop(self, recorder, status=0):
        recorder.send_signal(signal.SIGINT)
        self.stderr = recorder.communicate(timeout=harness.TIMEOUT_SECONDS)[1]
        self.assertEqual(recorder.returncode, status, self.stderr)
        return Waves.read(self.path)

    def phases(self):
        return harness.build("phases.c", "-g", *harness.linked_with("tally"))

    def record(self, *arguments, **options):
        return self.tally("record", "-o", self.path, *arguments, **options)

    def test_late_keys_and_maps_end_with_true_totals(self):
        self.tally("add", "hits", "key=a", 5)
        recorder = self.start()
        self.await_value("hits.a_total", 5)
        for key in "a", "a b", "a:b", "a[1]":
            self.tally("add", "hits", f"key={key}", 10 + len(key))
        self.tally("add", "late", 2**62)
        waves = self.stop(recorder)
        self.assertEqual({row: waves.last(row) for row in waves if "total" in row},
                         {"hits.a_total": 16, "hits.a_b_total": 13, "hits.a_b_total~2": 13,
                          "hits.a(1)_total": 14, "late.total": 2**62})
        self.assertEqual(waves["late.total"][0], (0, 0))
        self.assertAlmostEqual(waves.area("hits.a_rate"), 11, delta=0.2)
        self.assertEqual(self.stderr, "")

    def test_maps_are_not_reset_and_resets_lose_nothing(self):
        self.tally("add", "hits", 5)
        recorder = self.start("hits")
        self.await_value("hits.total", 5)
        self.assertEqual(json.loads(self.tally("show", "--reset", "--format=json").stdout)
                         ["maps"][0]["series"][0]["value"], 5)
        self.tally("add", "hits", 2)
        self.assertEqual(self.stop(recorder).values("hits.total"), [5, 7])

    def test_a_map_that_is_made_again_has_rows_of_its_own(self):
        self.tally("add", "hits", 5)
        recorder = self.start()
        self.await_value("hits.total", 5)
        self.tally("rm", "hits")
        self.tally("add", "hits", 2)
        waves = self.stop(recorder)
        self.assertEqual((waves.last("hits.total"), waves.last("hits_(2).total")), (5, 2))

    def test_a_live_gauge_may_be_removed(self):
        self.run_command(fill_maps(), "server")
        recorder = self.start("busy", "depth")
        self.await_value("depth.value", -3)
        self.tally("rm", "busy")
        self.tally("add", "depth", 4)
        self.assertEqual(self.stop(recorder).last("depth.value"), 1)

    def test_a_map_that_is_cut_short_does_not_stop_the_others(self):
        for name in "cut", "whole":
            self.tally("add", name)
        recorder = self.start()
        self.await_value("cut.total", 1)
        [path] = self.maps_dir.glob("cut*")
        os.truncate(path, 0)
        self.tally("add", "whole")
        waves = self.stop(recorder, status=1)
        self.assertEqual((waves.last("cut.total"), waves.last("whole.total")), (1, 2))
        self.assertIn("damaged", self.stderr)

    def test_further_directories(self):
        other = self.dir / "other"
        other.mkdir(0o700)
        self.tally("add", "hits", 5)
        recorder = self.start("--dir", f"web={other}", "hi*")
        self.await_value("hits.total", 5)
        subprocess.run([harness.TALLY, "add", "hits", "7"], check=True,
                       env=self.env | {"TALLY_DIR": str(other)})
        waves = self.stop(recorder)
        self.assertEqual((waves.last("hits.total"), waves.last("hits@web.total")), (5, 7))
        self.record("--dir=./other", "-d5ms")
        self.assertEqual(Waves.read(self.path).last("hits@__other.total"), 7)
        self.assertIn("absent", self.record("--dir=absent", "-d5ms", status=1).stderr)
        self.assertIn("not both", self.record("--dir=other", "--", "true", status=2).stderr)

    def test_gauges_and_percentiles_of_each_interval(self):
        self.tally("add", "ready")
        recorder = self.start()
        self.await_value("ready.total", 1)
        program = self.spawn(self.phases(), "wait")
        for depth in 1, -1:
            self.await_value("depth.value", depth)
            print(file=program.stdin, flush=True)
        program.wait()
        waves = self.stop(recorder)
        self.assertEqual((waves.last("sizes.count"), waves.last("sizes.sum")), (1010, 3070))
        self.assertEqual(set(waves.values("sizes.p50")), {0, 3, 7})

    def test_percentiles_at_their_edges(self):
        script = "import os\nfor size in [1] * 50 + [2] * 40 + [3] * 9 + [4]: os.write(1, b'x' * size)"
        self.record("-I1h", "-e", "write hist arg2", "--", sys.executable, "-ISc", script)
        waves = Waves.read(self.path)
        self.assertEqual([waves.last(f"write.write_p{n}") for n in (50, 90, 99)], [1, 2, 3])

    def test_a_killed_recording_is_readable(self):
        recorder = self.start()
        self.tally("add", "hits", 5)
        self.await_value("hits.total", 5)
        recorder.send_signal(signal.SIGSTOP)  # which lets a write end
        recorder.kill()
        recorder.wait()
        self.assertEqual(Waves.read(self.path).last("hits.total"), 5)

    def test_an_ignored_hangup_does_not_end_it(self):
        recorder = self.start(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
        for total in 1, 2, 3:
            self.tally("add", "hits")
            self.await_value("hits.total", total)
            recorder.send_signal(signal.SIGHUP)
        self.stop(recorder)

    def test_a_narrow_counter_that_wraps_still_has_its_rate(self):
        self.tally("add", "--width=32", "hits", 2**31 - 1)
        recorder = self.start()
        self.await_value("hits.total", 2**31 - 1)
        self.tally("add", "--width=32", "hits", 10)
        self.assertAlmostEqual(self.stop(recorder).area("hits.rate"), 10, delta=0.2)
        self.assertIn("hits: a value left its range", self.stderr)

    def test_duration(self):
        self.tally("add", "hits")
        self.record("hits", "-d", "50ms", "-I", "1h")
        self.assertGreaterEqual(Waves.read(self.path).end, 50e6)

    def test_steps_of_the_wall_clock_do_not_show(self):
        clock = harness.build("stepping_clock.c", "-shared", "-fPIC")
        self.tally("add", "hits")
        self.record("hits", "-d", "50ms", env={"LD_PRELOAD": str(clock)})
        self.assertTrue(50e6 <= Waves.read(self.path).end < 60e9)

    def test_a_command(self):
        self.record("-e", "work by arg0", "-e", "took=work time", "-e", "never", "--",
                    self.phases(), status=7)
        waves = Waves.read(self.path)
        self.assertEqual([waves.last(row) for row in
                          ("work.work,3_total", "work.work,7_total", "took.work_count",
                           "never.never_total")], [1000, 10, 1010, 0])
        self.assertAlmostEqual(waves.area("took.work_rate"), 1010, delta=11)
        self.assertIn("took.work_p99_ns", waves)

    def test_a_process(self):
        program = self.spawn(self.phases(), "wait")
        program.stdout.readline()
        recorder = self.start("-e", "work", "-p", str(program.pid))
        while not self.path.exists():
            self.assertIsNone(recorder.poll())
            time.sleep(0.01)
        print(file=program.stdin, flush=True)
        program.stdout.readline()
        self.assertEqual(self.stop(recorder).last("work.work_total"), 10)

    def test_drops_are_told(self):
        process = self.record("--capacity=1", "-e", "work by arg0", self.phases(), status=7)
        self.assertIn("work: 10 dropped", process.stderr)
        self.assertEqual(Waves.read(self.path).last("work.dropped"), 10)

    @harness.unsanitized("the program has further functions")
    def test_skipped_sites_are_told(self):
        process = self.record("-e", "* by size", self.phases(), status=7)
        self.assertRegex(process.stderr, r"(?s)skipped.*never.*no variable size")

    def test_skipped_sites_can_be_had_in_full(self):
        process = self.record("--format=json", "-e", "* by size", self.phases(), status=7)
        self.assertIn("never", [site["event"] for site in json.loads(process.stderr)["skipped"]])

    def test_nothing_to_record_leaves_an_older_file(self):
        self.path.write_text("older")
        self.assertIn("'hit*' never matched", self.record("hit*", "-d5ms", status=1).stderr)
        self.assertIn("no map in", self.record("-d5ms", status=1).stderr)
        self.assertIn("did you mean", self.record("-e", "wrok", self.phases(), status=1).stderr)
        self.assertEqual([path.read_text() for path in self.dir.iterdir()], ["older"])

    def test_a_full_disk(self):
        self.tally("add", "hits")
        self.path.symlink_to("/dev/full")
        self.assertIn("No space left", self.record("-d5ms", status=1).stderr)

    def test_wrong_calls(self):
        self.assertIn("no output file", self.tally("record", status=2).stderr)
        self.assertIn("not csv", self.record("--format=csv", status=2).stderr)
        self.assertIn("1ms at least", self.record("-I", "500us", status=2).stderr)
        self.assertIn("not both", self.record("hits", "-e", "work", "true", status=2).stderr)


if __name__ == "__main__":
    harness.main()
