"""Programs that were built with an earlier Tally still work: the libraries match tests/abi."""

import re
import shutil
import subprocess
import sys

import harness

DUMPS = harness.SOURCE / "tests" / "abi"
INCLUDE = harness.SOURCE / "include"
LIBRARIES = "libtally", "libtally-abi"
ADVICE = "after an addition, or a break with a new soname, run: make -C build renew-abi"


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def dump(library, include=INCLUDE):
    """Without what depends on the machine. Both processors lay the types out alike."""
    return output_of("abidw", "--headers-dir", include / "tally", "--drop-private-types", "--drop-undefined-syms",
                     "--exported-interfaces-only", "--no-architecture", "--no-corpus-path", "--no-comp-dir-path",
                     "--no-show-locs", "--no-elf-needed", "--short-locs", "--type-id-style", "hash", library)


def exports():
    return output_of("nm", "-D", "--defined-only", "--just-symbols", harness.PRELOAD)


def constants():
    """Programs compile them in, and debug information does not have them."""
    headers = "".join(path.read_text() for path in INCLUDE.glob("tally/*.h"))
    found = re.findall(r"(?m)^#define (TALLY_\w*[A-Z\d]) +(\(?-?\d[^/\n]*)", headers)
    return "".join(sorted(f"{name} {value.strip()}\n" for name, value in found))


def renew():
    for name in LIBRARIES:
        (DUMPS / f"{name}.abi").write_text(dump(harness.LIBS / f"{name}.so"))
    (DUMPS / "libtally-preload.symbols").write_text(exports())
    (DUMPS / "constants").write_text(constants())


@harness.needs("abidiff")
@harness.unsanitized("the libraries are not those that are installed")
class Types(harness.TestCase):
    def differences(self, name, library, *options, include=INCLUDE):
        (self.dir / "new.abi").write_text(dump(library, include))
        return self.run_command("abidiff", "--no-default-suppression", *options, DUMPS / f"{name}.abi", "new.abi",
                                status=None)

    def test_the_libraries_match_their_dumps(self):
        for name in LIBRARIES:
            library = harness.LIBS / f"{name}.so"
            if ".debug_info" not in output_of("readelf", "-S", library):
                self.skipTest("built without -g")
            result = self.differences(name, library)
            self.assertEqual(result.returncode, 0, result.stdout + result.stderr + ADVICE)

    def changes_after(self, old, new):
        """What abidiff says of a library of the inline calls alone, made from an edited header."""
        include = shutil.copytree(INCLUDE, self.dir / "include", copy_function=shutil.copyfile, dirs_exist_ok=True)
        header = include / "tally" / "tally.h"
        self.assertIn(old, header.read_text())
        header.write_text(header.read_text().replace(old, new, 1))
        self.run_command("cc", "-g", "-shared", "-fPIC", "-DTALLY_INLINE=", "-o", "edited.so", "-xc", header, "-w",
                         f"-Wl,--version-script={harness.SOURCE}/libcounter/libtally.map")
        return self.differences("libtally", self.dir / "edited.so", "--changed-fns", include=include).stdout

    def test_a_change_to_a_handle_is_seen(self):
        members = "\tuintptr_t cell;\n", "\tconst uintptr_t *row;\n"
        self.assertNotIn("offset changed", self.changes_after(members[0], members[0]))
        self.assertIn("offset changed from 0 to 64", self.changes_after("".join(members), "".join(members[::-1])))
        self.assertIn("offset changed from 64 to 128", self.changes_after("no_cpus[1];", "no_cpus[2];"))


class Rest(harness.TestCase):
    def test_the_runtime_exports_the_same_symbols(self):
        self.assertCountEqual(exports().split(), (DUMPS / "libtally-preload.symbols").read_text().split(), ADVICE)

    def test_constants_keep_their_values(self):
        self.assertEqual(constants(), (DUMPS / "constants").read_text(), ADVICE)

    def test_handles_mean_what_compiled_programs_take_them_to(self):
        self.run_command(harness.build(DUMPS / "old_program.c", *harness.linked_with("tally")))
        self.assertEqual(self.tally("show").stdout, " 1000  by_site\n\n by_handle  key\n      1000  a\n")


if sys.argv[1:] == ["--renew"]:
    renew()
else:
    harness.main()
