"""tally timeline: real traces, long ones and bad ones."""

import collections
import os
import shutil
import struct
import unittest

import harness
from timelines import TimelineCase
from traces import Trace, busy_machine

SAMPLES = harness.SHARED / "samples" / "traces"


def metadata_packet(major):
    """The start of one that claims a thousand bytes."""
    return struct.pack("<I20xII3xBB", 0x75d11d57, 8000, 8000, major, 8) + b"/* CTF 1.8 */"


@unittest.skipUnless(SAMPLES.is_dir(), "the sample traces are absent")
class Samples(TimelineCase):
    def totals(self, report, directory):
        found = report.counts("diagnostics")
        lower = self.draw(directory, "--long-irq=20us", "--long-softirq=50us").counts("diagnostics")
        same = "nested_irq unmatched_irq_exit unmatched_softirq_exit unclosed_irq unclosed_softirq"
        return report.counts("trace") | {kind: found[kind] for kind in same.split()} | {
            "switched_tids_nonzero": len({tid for tid, _ in report.counts("task_switches")}),
            "switch_chain_breaks": found["missing_switch"],
            "long_irq_over_100us": found["long_irq"], "long_irq_over_20us": lower["long_irq"],
            "long_softirq_over_700us": found["long_softirq"],
            "long_softirq_over_50us": lower["long_softirq"]}

    def figures(self, directory):
        report = self.draw(directory)
        yield from (("total", *item) for item in self.totals(report, directory).items())
        yield from (("event", *item) for item in report.counts("events").items())
        yield from (("prev_state", key[0], n) for key, n in report.counts("switches").items())
        held = report.counts("cpu_ns")
        for cpu, events in report.counts("cpu_events").items():
            yield "cpu", cpu, events, held[cpu, "idle"] + held[cpu, "busy"], held[cpu, "idle"]
        for kind in "irq", "softirq":
            longest = report.counts(f"{kind}_max_ns")
            for (number, name), timing in self.timings(report, f"{kind}_ns").items():
                most = max(ns for key, ns in longest.items() if key[0] == number)
                yield kind, number, *timing, most, *([name] if kind == "irq" else [])
        for key, timing in self.timings(report, "irq_cpu_ns").items():
            yield "irq_cpu", *key, *timing, report.counts("irq_max_ns")[key]
        by_cpu = collections.defaultdict(list)
        for key, timing in self.timings(report, "softirq_cpu_ns").items():
            by_cpu[key[1]].append((*timing, longest[key]))
        for cpu, rows in by_cpu.items():
            counts, sums, maxima = zip(*rows)
            yield "softirq_cpu", cpu, sum(counts), sum(sums), max(maxima)

    def check(self, directory):
        lines = (SAMPLES / f"{directory.name}.expected.tsv").read_text().splitlines()
        self.assertEqual({"\t".join(map(str, row)) for row in self.figures(directory)},
                         {line for line in lines if line[0] != "#"})

    def test_old_event_names(self):
        self.check(SAMPLES / "bug446190")

    def test_many_threads(self):
        shutil.unpack_archive(SAMPLES / "many-threads.tar.xz", self.dir)
        self.check(self.dir / "many-threads")

    @harness.needs("vcd2fst")
    def test_fst_has_the_same_rows(self):
        def rows(output):
            self.draw(SAMPLES / "bug446190", output=output)
            return {path: {time: round(value, 9) if isinstance(value, float) else value
                           for time, value in row} for path, row in self.waves.items()}
        self.assertTrue(rows("out.vcd") == rows("out.fst"))

    def copy(self):
        shutil.copytree(SAMPLES / "bug446190", self.dir / "cut", copy_function=shutil.copyfile)
        for directory in self.dir / "cut", self.dir / "cut" / "index":
            directory.chmod(0o700)
        return self.dir / "cut"

    def refusal(self):
        return self.tally("timeline", "cut", "-o", "out.vcd", status=1).stderr

    def test_a_stream_that_ends_between_packets(self):
        os.truncate(self.copy() / "channel0_1", 262144)
        self.assertIn("truncated: the end of channel0_1", self.refusal())

    def test_a_stream_that_is_missing(self):
        trace = self.copy()
        (trace / "channel0_1").unlink()
        self.assertIn("channel0_1 is missing", self.refusal())
        (trace / "index" / "channel0_1.idx").unlink()
        self.assertEqual(self.draw(trace).counts("trace")["cpus"], 3)


class Input(TimelineCase):
    def setUp(self):
        super().setUp()
        self.trace = busy_machine(2, 2000).write(self.dir / "trace")

    def refusal(self, *options, trace="trace", **how):
        return self.tally("timeline", trace, "-o", "out.vcd", *options, status=1, **how).stderr

    def test_a_truncated_stream_leaves_the_old_output(self):
        (self.dir / "out.vcd").write_text("old")
        os.truncate(self.trace / "channel_1", 1000)
        self.assertRegex(self.refusal(), "(?s)truncated.*channel_1")
        self.assertEqual((self.dir / "out.vcd").read_text(), "old")

    def test_truncated_metadata(self):
        # libbabeltrace2's parser loses 16 bytes of its own at a syntax error.
        self.env["LSAN_OPTIONS"] = "detect_leaks=0"
        for metadata in b"", metadata_packet(1), metadata_packet(1)[:9], b"/* CTF 1.8 */ trace {":
            (self.trace / "metadata").write_bytes(metadata)
            self.assertRegex(self.refusal(), "truncated.*metadata")

    def test_ctf_2(self):
        if not self.run_command("pkg-config", "--modversion", "babeltrace2").stdout.startswith("2.0."):
            self.skipTest("this libbabeltrace2 reads CTF 2")
        for metadata in metadata_packet(2), b'\x1e{"type": "preamble", "version": 2}':
            (self.trace / "metadata").write_bytes(metadata)
            self.assertIn("is in CTF 2", self.refusal())

    def test_what_is_no_trace(self):
        (self.dir / "empty").mkdir()
        self.assertIn("No such file", self.refusal(trace="absent"))
        self.assertIn("no CTF trace", self.refusal(trace="empty"))
        self.assertIn("is a directory", self.refusal(trace="trace/metadata"))
        self.assertIn("names no functions", self.refusal("--symbols=trace/metadata"))
        self.assertIn("names no functions", self.refusal("--symbols=/dev/zero"))
        self.assertIn("64 bits", self.tally("timeline", "trace", "-oout.vcd", f"--symbols=a@{2**64:#x}", status=2).stderr)

    def test_clocks_that_cannot_be_compared(self):
        other = Trace(wall_clock=False)
        other.irq(0, 1, 1)
        other.write(self.trace / "perf")
        (self.dir / "out.vcd").write_text("old")
        self.assertIn("mixes clocks", self.refusal())
        self.assertEqual((self.dir / "out.vcd").read_text(), "old")

    def damage_the_middle(self):
        with open(self.trace / "channel_1", "r+b") as stream:
            stream.seek(20000)
            stream.write(b"\x7f" * 500)

    def test_damage_in_the_middle_keeps_the_beginning(self):
        self.damage_the_middle()
        self.assertRegex(self.refusal(), r"(?s)damaged.*The waveform ends there, at 0\.001")
        self.assertIn("NET_RX", (self.dir / "out.vcd").read_text())

    def test_messages_are_free_of_the_librarys_pointers(self):
        self.damage_the_middle()
        self.assertRegex(self.refusal(), "libbabeltrace2 says: No event class[^=]*$")

    def test_a_full_disk(self):
        self.assertIn("No space left", self.refusal("-o", "/dev/full"))
        self.assertIn("File too large", self.refusal(preexec_fn=harness.limits(FSIZE=8192)))

    def test_a_missing_field_is_not_read_as_zero(self):
        trace = Trace()
        trace.add(0, "irq_handler_entry", line=4)
        report = self.draw(trace.write(self.dir / "odd"))
        self.assertEqual(report.counts("irq_ns"), {})
        self.assertIn("no field irq", report.stdout)

    def test_every_format(self):
        for name in "table", "json", "csv", "prometheus", "openmetrics", "sql":
            self.assertIn("NET_RX", self.tally("timeline", "trace", "-o", "out.vcd", "--format", name).stdout)

    @harness.unsanitized("memory cannot be limited")
    def test_memory_does_not_follow_the_events(self):
        busy_machine(2, 400000).write(self.trace)
        room = 6 << 20
        self.tally("timeline", "trace", "-o", "out.vcd", preexec_fn=harness.limits(DATA=room))
        self.assertGreater((self.dir / "out.vcd").stat().st_size, room)


if __name__ == "__main__":
    harness.main()
