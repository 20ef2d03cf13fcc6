"""What the runtime must keep on aarch64: guarded pages, signed return addresses, every register."""

import re
import shutil
import subprocess
from pathlib import Path

import agents
import harness
from harness import build

PROTECTED = "-mbranch-protection=standard"
RULES = ["calls=signs,leaf,jumps_on,picked", "returns=signs%return,leaf%return,jumps_on%return",
         "markers=sdt:guarded:leaf by arg0 < 100", "times=signs time"]
ONE_ROUND = {"calls": {"signs": 100, "leaf": 200, "jumps_on": 100, "picked": 100},
             "returns": {"signs": 100, "leaf": 200, "jumps_on": 100},
             "markers": {("guarded:leaf", "1"): 200}, "times": {"signs": 100}}


def library(*flags):
    return build("arch/aarch64/guarded.c", PROTECTED, "-shared", "-fPIC", "-nostartfiles",
                 "-Wl,-soname,libguarded.so", *flags, name="libguarded.so")


@harness.needs_machine("aarch64")
class Guarded(agents.TestCase):
    def setUp(self):
        super().setUp()
        if " bti" not in Path("/proc/cpuinfo").read_text():
            self.skipTest("the processor has no BTI")
        self.program = build("arch/aarch64/guarded_user.c", PROTECTED, library())
        self.library = Path(shutil.copy(library(), self.dir))
        self.env["LD_LIBRARY_PATH"] = str(self.dir)

    def start(self, *arguments):
        self.start_agent()
        program = agents.Servant(self.spawn(harness.TALLY, "run", "--", self.program, *arguments,
                                            stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        self.assertEqual(program.ask(), 1)
        return program

    def test_from_the_start_with_variables_beyond_a_branchs_reach(self):
        shutil.copy(library(f"-DVARIABLE_BYTES={300 << 20}"), self.library)
        report = self.stat(RULES, self.program, input="\n")
        self.assertEqual((report.stdout, report.skipped), ("1\n", {}))
        self.assertEqual({name: report.counts(name) for name in ONE_ROUND}, ONE_ROUND)

    def test_while_it_runs(self):
        program = self.start()
        self.tally("enable", *RULES)
        self.assertEqual(program.ask(), 1)
        self.assertEqual({name: self.show(name).counts() for name in ONE_ROUND}, ONE_ROUND)
        maps = Path(f"/proc/{program.pid}/maps").read_text()
        self.assertRegex(maps, rf"r-xp .* {re.escape(str(self.library))}\n")

    def test_after_its_file_has_gone(self):
        program = self.start()
        self.library.unlink()
        self.tally("enable", RULES[0])
        self.assertEqual(program.ask(), 1)
        self.assertEqual(self.show("calls").counts(), ONE_ROUND["calls"])

    def test_with_no_room_below_the_libraries(self):
        program = self.start("crowded")
        self.tally("enable", "forks=elf:libc.so.6:fork")
        self.assertEqual(program.ask(), 1)
        self.assertEqual(self.show("forks").counts(), {"fork": 1})


@harness.needs_machine("aarch64")
class State(harness.TestCase):
    def test_every_register_is_kept_through_counts_and_system_calls(self):
        program = build("arch/aarch64/whole_state.c")
        for env in {}, {"TALLY_NO_RSEQ": "1"}:
            report = self.stat(["plain=site", "asking=site by comm"], program, env=env)
            self.assertEqual([sum(report.counts(name).values()) for name in ("plain", "asking")],
                             [int(report.stdout)] * 2)

    def test_assembly_is_marked_as_the_compiler_marks_c(self):
        sources = sorted((harness.SOURCE / "runtime/arch/aarch64").glob("*.S"))
        self.assertTrue(sources)
        for source in sources:
            built = build(source, PROTECTED, "-c", f"-I{harness.SOURCE}")
            self.assertIn("BTI, PAC", self.run_command("readelf", "-n", built).stdout, source)


harness.main()
