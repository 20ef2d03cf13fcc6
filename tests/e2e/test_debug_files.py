"""Debug information in all the places and forms that it comes in, and damaged."""

import random
import re
import shutil
import socket

import harness
from harness import needs
from line_programs import LINES, RECORDS, ROUNDS, inlined, line_of

LINE = line_of("inlined.h", "= amount")
RULES = ["record", LINE, "right_side by account->number"]
EXPECTED = {"record": RECORDS, LINE: RECORDS, ("right_side", "42"): 1}


class DebugFileCase(harness.TestCase):
    def copy(self, *flags, name="app", compiler="gcc"):
        return shutil.copy(inlined(*flags, compiler=compiler), self.dir / name)

    def split(self, program, link=True):
        debug = program.with_suffix(".debug")
        self.run_command("objcopy", "--only-keep-debug", program, debug)
        self.run_command("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link, program)
        return debug

    def move(self, file, relative):
        (self.dir / relative).parent.mkdir(parents=True, exist_ok=True)
        return file.rename(self.dir / relative)

    def check(self, program, **options):
        self.assertEqual(self.stat(RULES, program, ROUNDS, **options).counts(), EXPECTED)

    def refusal(self, program):
        return self.stat(LINE, program, status=125).stderr


class Finding(DebugFileCase):
    def test_by_debug_link(self):
        for build_id in "sha1", "none":
            program = self.copy(f"-Wl,--build-id={build_id}", name=build_id)
            debug = self.split(program)
            self.check(program)
            debug = self.move(debug, f".debug/{debug.name}")
            self.check(program)
            self.move(debug, f"store/{debug.name}")
            self.check(program, env={"TALLY_DEBUG_PATH": f"/none:{self.dir}/store"})

    def test_by_build_id(self):
        program = self.copy("-Wl,--build-id=0x12345678abcdef00")
        self.move(self.split(program, link=False), "store/.build-id/12/345678abcdef00.debug")
        self.check(program, env={"TALLY_DEBUG_PATH": str(self.dir / "store")})

    def test_nothing_is_fetched(self):
        program = self.copy("-Wl,--build-id")
        self.split(program, link=False).unlink()
        with socket.create_server(("127.0.0.1", 0)) as server:
            self.env |= {"DEBUGINFOD_URLS": "http://%s:%d" % server.getsockname(),
                         "DEBUGINFOD_CACHE_PATH": str(self.dir / "cache"), "DEBUGINFOD_TIMEOUT": "1"}
            self.assertIn("no debug information", self.refusal(program))
            server.setblocking(False)
            self.assertRaises(BlockingIOError, server.accept)

    def test_another_build_is_rejected(self):
        for build_id in "sha1", "none":
            program = self.copy(f"-Wl,--build-id={build_id}")
            debug = self.split(program)
            self.split(self.copy(f"-Wl,--build-id={build_id}", "-O1", name="other")).rename(debug)
            self.assertIn(f"{debug} is from another build", self.refusal(program))

    def test_a_stale_file_does_not_hide_the_right_one(self):
        program = self.copy("-Wl,--build-id")
        self.move(self.split(program), ".debug/app.debug")
        self.move(self.split(self.copy("-Wl,--build-id", "-O1", name="other")), "app.debug")
        self.check(program)

    def test_compressed_sections(self):
        for method in "zlib", "zlib-gnu":
            program = self.copy()
            self.run_command("objcopy", f"--compress-debug-sections={method}", program)
            self.check(program)

    def test_other_layouts(self):
        for flags in ["-gdwarf64"], ["-fdebug-types-section"], ["-gdwarf-3"], ["-flto"]:
            with self.subTest(flags):
                report = self.stat(RULES[:2], self.copy(*flags), ROUNDS)
                self.assertEqual(report.counts(), {"record": RECORDS, LINE: RECORDS})

    def test_split_dwarf(self):
        for version in "-gdwarf-4", "-gdwarf-5":
            objects = {"0.o": "inlined.c", "1.o": "left/side.c", "2.o": "right/side.c"}
            for name, source in objects.items():
                self.run_command("gcc", "-O2", version, "-gsplit-dwarf", "-c", LINES / source,
                                 "-o", name)
            self.run_command("gcc", *objects, "-o", "app")
            self.check(self.dir / "app")
            (self.dir / "1.dwo").unlink()
            self.assertIn("1.dwo, which is missing", self.refusal(self.dir / "app"))


@needs("dwz")
class SharedByDwz(DebugFileCase):
    def share(self, *flags, name):
        programs = self.copy(*flags, name=name), self.copy(*flags, name=f"{name}2")
        shared = self.dir / f"{name}.shared"
        self.run_command("dwz", "-m", shared, "--relative", *programs)
        return programs[0], shared

    def test_in_the_program_and_in_a_separate_file(self):
        for version in "-gdwarf-4", "-gdwarf-5":
            program, _ = self.share(version, name="app")
            self.check(program)
            self.split(program)
            self.check(program)

    def test_missing_or_from_another_build(self):
        program, shared = self.share(name="app")
        shared.unlink()
        self.assertIn("app.shared, which is missing", self.refusal(program))
        self.share("-O0", name="other")[1].rename(shared)
        self.assertIn("app.shared is from another build", self.refusal(program))


class Damage(DebugFileCase):
    def sections(self, program):
        """The offset and size of each section of DWARF."""
        table = self.run_command("readelf", "-SW", program).stdout
        rows = re.findall(r"(\.debug_\w+) +PROGBITS +\w+ (\w+) (\w+)", table)
        return {name: (int(offset, 16), int(size, 16)) for name, offset, size in rows}

    def test_a_truncated_debug_file(self):
        program = self.copy()
        debug = self.split(program)
        whole = debug.read_bytes()
        for size in 0, 40, len(whole) // 2, len(whole) - 1:
            debug.write_bytes(whole[:size])
            self.assertIn(f"{debug} is damaged", self.refusal(program))

    def test_a_truncated_section(self):
        for name in ".debug_info", ".debug_abbrev", ".debug_line":
            with self.subTest(name):
                program = self.copy()
                offset, size = self.sections(program)[name]
                (self.dir / "part").write_bytes(program.read_bytes()[offset:offset + size // 2])
                self.run_command("objcopy", f"--update-section={name}=part", program)
                self.assertIn(f"{program} is damaged", self.refusal(program))

    def test_a_bad_compressed_section(self):
        program = self.copy("-gz")
        offset, size = self.sections(program)[".debug_line"]
        image = bytearray(program.read_bytes())
        image[offset + size // 2] ^= 0xff
        program.write_bytes(image)
        self.assertIn(f"{program} is damaged", self.refusal(program))

    def test_random_damage_gives_a_listing_or_an_error(self):
        generator = random.Random(1)
        program = self.copy()
        whole, sections = program.read_bytes(), list(self.sections(program).values())
        for _ in range(60):
            image = bytearray(whole)
            offset, size = generator.choice(sections)
            for _ in range(generator.randint(1, 8)):
                image[offset + generator.randrange(size)] = generator.randrange(256)
            program.write_bytes(image)
            for place in "record", "inlined.c":
                process = self.tally("list", program, place, status=None)
                self.assertIn(process.returncode, (0, 1), process.stderr)


if __name__ == "__main__":
    harness.main()
