"""The C API on other processors, with this one's writers and `tally`: scripts/check other-cpus."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
import harness  # noqa: E402

TARGETS = os.environ["TALLY_TEST_TARGETS"].split()
NATIVE = {"musl", "i686-linux-gnu"} if harness.MACHINE == "x86_64" else {"musl"}
ROUNDS, KEYS, THREADS = 60000, 30000, 2


def installed(target):
    return harness.BUILD / target / "installed"


def build(target, source):
    """The command that runs a program built for the target."""
    program = harness.build(source, "-static", f"{installed(target)}/lib/libtally.a",
                            compiler=f"{target}-gcc")
    emulator = "qemu-" + target.split("-")[0].replace("i686", "i386")
    return [program] if target in NATIVE else [emulator, program]


class OtherProcessors(harness.TestCase):
    def show(self):
        return {entry["name"]: entry
                for entry in json.loads(self.tally("show", "--format", "json").stdout)["maps"]}

    def values(self, maps):
        return {name: {",".join(row["key"]): row.get("value", row.get("count"))
                       for row in entry["series"]} for name, entry in maps.items()}

    def count_together(self, commands):
        writers = [self.enterContext(subprocess.Popen([*command, str(len(commands))], env=self.env,
                                                      text=True, stdout=subprocess.PIPE))
                   for command in commands]
        for writer in writers:
            self.addCleanup(writer.kill)
        return [writer.communicate(timeout=harness.TIMEOUT_SECONDS)[0].split()
                for writer in writers]

    def check_sharing(self, creator, others):
        """Maps that one processor made, counted into by all, read and reset by that one."""
        native = [harness.build("c_api_mixed.c", *harness.linked_with("tally"))]
        self.run_command(*creator or native)
        commands = [native, *others]
        rounds = len(commands) * THREADS * ROUNDS
        for number, (method, present, estimate) in enumerate(self.count_together(commands)):
            self.assertEqual((method, int(present)), ("atomic" if number else "rseq", len(commands)))
            self.assertLess(abs(int(estimate) - 7 * rounds), 1000 * os.cpu_count())
        expected = {
            "keyed": {str(key ** 3): rounds // KEYS * (2 ** 32 - 1)
                      for key in range(-KEYS // 2, KEYS // 2)},
            "large": {"back": rounds // 2, "below": -2 ** 63}, "full": {"kept": rounds},
            "quota": {"x": 7 * rounds}, "present": {"x": 0}, "sizes": {"x": rounds},
            "level": {"set": 1 - 2 ** 63, "began": len(commands), "ended": len(commands)}}
        maps = self.show()
        self.assertTrue(self.values(maps) == expected | {"rounds": {"": rounds}},
                        {name: str(series)[:200] for name, series in self.values(maps).items()})
        self.assertEqual({name: entry["dropped"] for name, entry in maps.items() if entry["dropped"]},
                         {"full": 3 * rounds})
        self.assertEqual(maps["sizes"]["series"][0]["sum"], rounds // 3 * (1 + 2 ** 21 + 2 ** 42))

        read = self.run_command(*creator or native).stdout.splitlines()
        self.assertEqual(set(read), {f"{name} {key} {value}" for name, series in expected.items()
                                     for key, value in series.items()})
        self.assertEqual({value for name, series in self.values(self.show()).items()
                          for value in series.values() if name not in ("level", "rounds")}, {0})

    def test_all_count_into_our_maps_at_once(self):
        self.check_sharing(None, [build(target, "c_api_mixed.c") for target in TARGETS])

    def test_we_count_into_the_maps_of_each(self):
        for target in TARGETS:
            with self.subTest(target):
                for path in self.maps_dir.iterdir():
                    path.unlink()
                command = build(target, "c_api_mixed.c")
                self.check_sharing(command, [command])

    def test_only_the_library_is_installed_and_it_needs_only_libc(self):
        for target in TARGETS:
            with self.subTest(target):
                self.assertEqual({path.name.split(".")[0] for path in installed(target).rglob("*")
                                  if path.is_file() and path.suffix != ".h"}, {"libtally", "tally"})
                library = installed(target) / "lib" / "libtally.so"
                listing = self.run_command("readelf", "--wide", "-d", "--dyn-syms", library).stdout
                self.assertEqual(re.findall(r"NEEDED.*\[(lib\w*)", listing), ["libc"])
                self.assertNotRegex(listing, "__atomic_|__sync_")

    def test_many_large_maps_fit_a_small_address_space(self):
        (self.dir / "many.c").write_text(r'''
            #include <stdio.h>
            #include <tally/tally.h>
            int main(void) {
                struct tally_options options = TALLY_OPTIONS_INIT;
                options.capacity = TALLY_CAPACITY_MAX;
                for (int i = 0; i < 256; i++) {
                    struct tally_map *map;
                    char name[16];
                    sprintf(name, "%d", i);
                    if (tally_map_open(name, &options, &map))
                        return 1;
                    tally_add(tally_counter_str(map, "x"), i);
                }
            }''')
        if "i686-linux-gnu" not in NATIVE.intersection(TARGETS):
            self.skipTest("no 32-bit program runs without an emulator")
        self.run_command(*build("i686-linux-gnu", self.dir / "many.c"))
        self.assertGreater((self.maps_dir / "0.tally").stat().st_size, 2 ** 32)
        self.assertEqual(self.values(self.show()), {str(i): {"x": i} for i in range(256)})


harness.main()
