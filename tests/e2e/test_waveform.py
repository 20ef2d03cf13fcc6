"""The waveform writer, in each of its formats."""

import re
import signal
from xml.etree import ElementTree

import harness
from waves import Waves

SAMPLE = harness.BUILD / "tests" / "programs" / "sample_waveform"


class Waveform(harness.TestCase):
    def write(self, name, steps=200, signals=3, *more, **options):
        return self.run_command(SAMPLE, name, steps, signals, *more, **options)

    def files(self):
        return sorted(path.name for path in self.dir.iterdir())

    def texts(self, name):
        return [node.text for node in ElementTree.parse(self.dir / name).iterfind(".//{*}text")]

    def test_every_kind_of_value(self):
        self.write("a.vcd")
        waves, steps = Waves.read(self.dir / "a.vcd"), range(1, 201)
        self.assertEqual(waves["a.b.state"], [(1000 * i, "zxuw-10"[i % 7]) for i in range(201)])
        self.assertEqual(waves.values("a.count"), [0] + [2**64 - 1 >> i % 64 for i in steps])
        self.assertEqual(waves["a.level"][1:4], [(1000, -4.75), (2000, -4), (3000, -2.75)])
        self.assertEqual(waves.values("a.text")[1:-2],
                         [b"<a b>\\ \xff\n"[:1 + i % 9] for i in steps])
        self.assertEqual(waves.end, 201000)
        self.assertEqual(self.files(), ["a.gtkw", "a.vcd"])

    def test_odd_names_stay_distinct_words(self):
        self.write("a.vcd")
        waves = Waves.read(self.dir / "a.vcd")
        odd = [path.removeprefix("odd.") for path in waves if path.startswith("odd.")]
        self.assertEqual([waves[f"odd.{name}"] for name in odd], [[(0, i)] for i in range(15)])
        for name in odd:
            self.assertNotRegex(name, r"[][.:$\\]")

    def test_late_signals_are_declared(self):
        self.write("a.vcd", 6000, 5000)
        waves = Waves.read(self.dir / "a.vcd")
        for i in range(2, 5001):
            self.assertEqual(waves[f"late.n~{i}"], [(0, 0), (1000 * i, i)])

    def test_a_long_dump_is_finished_in_place(self):
        self.write("a.vcd", 5000)
        self.assertIn(" " * 100, (self.dir / "a.vcd").read_text())
        waves = Waves.read(self.dir / "a.vcd")
        self.assertEqual((waves["a.b.state"][0], len(waves["a.b.state"])), ((0, "z"), 5001))

    def test_the_save_file_has_every_row_in_its_group(self):
        self.write("a.vcd")
        save = (self.dir / "a.gtkw").read_text()
        rows = re.findall(r"^\+\{[^}]+\} (\S+?)(?:\[63:0\])?$", save, re.MULTILINE)
        self.assertEqual(rows, list(Waves.read(self.dir / "a.vcd")))
        self.assertIn("@800200\n-b\n@28\n+{state} a.b.state\n@1000200\n-b\n", save)
        self.assertIn("+{a[3:0]} ", save)

    def test_a_killed_writer_leaves_a_readable_file(self):
        self.write("a.vcd", 20000, 20000, "kill", status=-signal.SIGKILL)
        waves = Waves.read(self.dir / "a.vcd")
        self.assertEqual(waves["late.n~15000"], [(15000000, 15000)])

    @harness.unsanitized("address space cannot be limited")
    def test_memory_does_not_follow_the_values(self):
        for name in "a.vcd", "a.svg":
            self.write(name, 300000, preexec_fn=harness.limits(AS=16 << 20))
        self.assertGreater((self.dir / "a.vcd").stat().st_size, 16 << 20)
        self.assertLess((self.dir / "a.svg").stat().st_size, 100000)

    def test_a_failed_write_is_told_and_keeps_the_beginning(self):
        process = self.write("a.vcd", 20000, status=1,
                             preexec_fn=harness.limits(FSIZE=500000))
        self.assertIn("cannot write a.vcd: File too large", process.stderr)
        self.assertGreater(Waves.read(self.dir / "a.vcd").end, 1000000)

    def test_a_full_device(self):
        for name in "a.vcd", "a.svg":
            (self.dir / name).symlink_to("/dev/full")
            process = self.write(name, status=1, env={"TMPDIR": str(self.dir)})
            self.assertIn("No space left on device", process.stderr)
        self.assertEqual(self.files(), ["a.svg", "a.vcd"])

    def test_a_pipe(self):
        self.assertEqual(Waves(self.write("/dev/stdout").stdout).end, 201000)

    def test_wrong_paths(self):
        for name, cause in ("a.txt", ".vcd, .fst or .svg"), ("no/a.vcd", "No such file"), \
                (".", "Is a directory"):
            self.assertIn(cause, self.write(name, status=1).stderr)
        self.assertEqual(self.files(), [])

    def test_the_picture_shows_text_as_text(self):
        self.write("a.svg", 8)
        self.assertLessEqual({"<&]]>\"'", r"\n#5\x1b[2J\xff", "a / b", "<a b>", "5 us", "last 11"},
                             set(self.texts("a.svg")))
        self.assertEqual(self.files(), ["a.svg"])

    def test_the_picture_has_states_where_they_were(self):
        self.write("a.svg", 9)
        running = re.search(r"stroke='#e5484d'[^>]* d='(.*?)'", (self.dir / "a.svg").read_text())
        self.assertRegex(running[1], r"^M80 \d+h80M640 \d+h80$")

    def test_the_picture_marks_a_text_too_brief_to_read(self):
        self.write("a.svg", 9)
        self.assertIn("class='edge' d='M799 ", (self.dir / "a.svg").read_text())

    def test_the_picture_keeps_the_busiest_rows(self):
        self.write("a.svg", 1000, 1000)
        self.assertLessEqual({"620 quieter rows left out", "level"}, set(self.texts("a.svg")))

    def test_fst_without_its_converter(self):
        process = self.write("a.fst", status=1, env={"PATH": str(self.dir)})
        self.assertIn("install the package gtkwave", process.stderr)
        self.assertEqual(self.files(), [])

    @harness.needs("vcd2fst")
    def test_fst_has_the_same_values(self):
        self.write("a.vcd", 5000, 200)
        self.write("b.fst", 5000, 200)
        self.assertEqual(self.files(), ["a.gtkw", "a.vcd", "b.fst", "b.gtkw"])
        vcd, fst = Waves.read(self.dir / "a.vcd"), Waves.read(self.dir / "b.fst")
        self.assertEqual((fst, fst.end), (vcd, vcd.end))

    @harness.needs("vcd2fst")
    def test_fst_that_was_cut_short(self):
        converter = self.dir / "vcd2fst"
        converter.write_text('#!/bin/sh\nPATH=${PATH#*:}\nvcd2fst "$@" && truncate -s -9 "$4"\n')
        converter.chmod(0o755)
        process = self.write("a.fst", status=1, env={"PATH": f"{self.dir}:{self.env['PATH']}"})
        self.assertRegex(process.stderr, "is the disk full.* is in a.fst.partial.vcd")
        self.assertEqual(Waves.read(self.dir / "a.fst.partial.vcd").end, 201000)


if __name__ == "__main__":
    harness.main()
