"""What `make install` leaves for users works from wherever it is put."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import harness


@harness.unsanitized("the libraries are not those that users get")
class Installed(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.root = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="tally-root-")))
        subprocess.run(["make", "-C", harness.BUILD, "install", f"DESTDIR={cls.root}"],
                       check=True, capture_output=True)

    def installed(self, name):
        [path] = [path for path in self.root.rglob(name) if path.is_file()]
        return path

    def compile(self, source, package, *options):
        env = {"PKG_CONFIG_SYSROOT_DIR": str(self.root),
               "PKG_CONFIG_PATH": str(self.installed("tally.pc").parent)}
        flags = self.run_command("pkg-config", "--cflags", "--libs", package, env=env).stdout.split()
        self.run_command("cc", "-o", "program", source, *options, *flags)

    def test_the_command_finds_its_runtime(self):
        result = self.run_command(self.installed("bin/tally"), "stat", "--format=json", "-e", "sqlite3_step",
                                  "sqlite3", ":memory:", "select 1")
        self.assertEqual(json.loads(result.stderr)["maps"][0]["series"][0]["value"], 2)

    def test_a_program_builds_with_pkg_config(self):
        (self.dir / "program.c").write_text("""
            #include <tally/event.h>
            #include <tally/tally.h>
            int main(void) { TALLY_EVENT(a, b); TALLY_ADD("runs_total", 21); }""")
        for options in [], ["-static"]:
            self.compile("program.c", "tally", *options)
            self.run_command("./program", env={"LD_LIBRARY_PATH": str(self.installed("libtally.so").parent)})
        self.assertRegex(self.run_command(self.installed("bin/tally"), "show").stdout, r"\b42\b")

    def test_the_example_daemon_builds_with_pkg_config(self):
        self.compile(harness.SOURCE / "examples" / "control-daemon.c", "tally-abi", "-Wl,--no-as-needed", "-lnuma")
        self.assertIn("libtally-abi.so.0", self.run_command("readelf", "-d", "program").stdout)

    def test_the_links_of_the_manual_lead_to_files(self):
        manual = self.installed("commands.md").parent
        links = {link for page in manual.glob("*.md") for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())}
        self.assertIn("examples/prometheus.yml", links)
        self.assertEqual([link for link in links if not (manual / link).exists()], [])

    def test_libraries_export_only_their_own_versioned_symbols(self):
        for library in "libtally.so", "libtally-abi.so":
            symbols = self.run_command("nm", "-D", "--defined-only", self.installed(library)).stdout
            names = re.findall(r" [^A] (\S+)", symbols)
            self.assertGreater(len(names), 10)
            self.assertEqual([name for name in names if not re.fullmatch(r"tally_\w+@@TALLY\S+", name)], [])

    def test_what_enters_programs_needs_only_libc(self):
        for library in "libtally.so", "libtally-abi.so", "libtally-preload.so":
            needed = re.findall(r"NEEDED.*\[(.*)\]", self.run_command("readelf", "-d", self.installed(library)).stdout)
            self.assertEqual([name for name in needed if not name.startswith("ld-linux")], ["libc.so.6"])


harness.main()
