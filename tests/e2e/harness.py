"""What the end-to-end tests share: building programs, running tally, reporting in TAP.

Run one file, or one test of it, from the top of the checkout:

    python3 tests/e2e/test_stat.py [-k NAME]
"""

import functools
import json
import os
import platform
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TALLY_BUILD_DIR", SOURCE / "build"))
SHARED = SOURCE.parent / "shared"
PROGRAMS = SOURCE / "tests" / "programs"
LIBS = BUILD / ".libs"
TALLY = BUILD / "tally"
PRELOAD = LIBS / "libtally-preload.so"
MACHINE = platform.machine()
# How much longer than on hardware a test should wait for something to happen.
SLOWNESS = 10 if os.environ.get("TALLY_TEST_EMULATED") else 1
TIMEOUT_SECONDS = 120 * SLOWNESS
CONFIG = (BUILD / "config.h").read_text()
SANITIZERS = "".join(re.findall(r'#define SANITIZERS "(.*)"', CONFIG))
SANITIZE = (f"-fsanitize={SANITIZERS}",) if SANITIZERS else ()

_built = tempfile.TemporaryDirectory(prefix="tally-built-")


@functools.cache
def build(source, *flags, name=None, compiler=None):
    """Compiles a file of tests/programs, or any absolute path, once; gives the result's path."""
    source = PROGRAMS / source
    compiler = compiler or ("c++" if source.suffix == ".cc" else "cc")
    output = Path(tempfile.mkdtemp(dir=_built.name)) / (name or source.stem)
    subprocess.run([compiler, "-O2", "-D_GNU_SOURCE", "-pthread", f"-I{SOURCE}/include",
                    "-o", output, source, *flags], check=True)
    return output


def linked_with(library):
    """Flags for build() that link one of the libraries in the build tree."""
    return f"-L{LIBS}", f"-Wl,-rpath,{LIBS}", f"-l{library}", *SANITIZE


def limits(**sizes):
    """A `preexec_fn` that sets limits on resources, such as NOFILE=64."""
    def apply():
        for name, size in sizes.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (size, size))
    return apply


# For showing that time and memory are bounded. Sanitizers need far more.
MODEST = None if SANITIZERS else limits(CPU=5 * SLOWNESS, AS=512 << 20)


def needs(program):
    return unittest.skipUnless(shutil.which(program), f"{program} is not installed")


def needs_machine(name):
    return unittest.skipUnless(MACHINE == name, f"only for {name}")


def needs_feature(name):
    """For what configure may leave out."""
    return unittest.skipUnless(f"#define HAVE_{name} " in CONFIG, f"built without {name.lower()}")


def unsanitized(reason):
    """For what cannot work in a build with sanitizers, or would show nothing new there."""
    return unittest.skipIf(SANITIZERS, f"with sanitizers, {reason}")


class Report:
    """A run of `tally stat`: the process's results and its JSON report."""

    def __init__(self, process, document):
        self.status, self.stdout, self.stderr = process.returncode, process.stdout, process.stderr
        self.document = document
        self.maps = {entry["name"]: entry for entry in document.get("maps", [])}
        self.skipped = {entry["event"]: entry["reason"] for entry in document.get("skipped", [])}

    def series(self, name=None):
        """The series of one map or of all, by key: a tuple, or a string if it has one part."""
        maps = [self.maps[name]] if name else self.maps.values()
        return {row["key"][0] if len(row["key"]) == 1 else tuple(row["key"]): row
                for entry in maps for row in entry["series"]}

    def counts(self, name=None):
        return {key: row.get("value", row.get("count")) for key, row in self.series(name).items()}


class TestCase(unittest.TestCase):
    """Each test gets its own working directory and $TALLY_DIR."""

    maxDiff = None

    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="tally-test-")))
        self.maps_dir = Path(self.enterContext(
            tempfile.TemporaryDirectory(prefix="tally-test-", dir="/dev/shm")))
        self.env = dict(os.environ, TALLY_DIR=str(self.maps_dir), LC_ALL="C.UTF-8")
        self.env.pop("NOTIFY_SOCKET", None)

    def run_command(self, *command, env=None, status=0, **options):
        """Runs a command to its end and checks its exit status, unless `status` is None."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        process = subprocess.run([str(word) for word in command], env=self.env | (env or {}),
                                 cwd=self.dir, capture_output=True, text=True,
                                 errors="surrogateescape", timeout=TIMEOUT_SECONDS, **options)
        if status is not None:
            self.assertEqual(process.returncode, status, process.stderr)
        return process

    def tally(self, *arguments, **options):
        return self.run_command(TALLY, *arguments, **options)

    def stat(self, rules, *command, flags=(), **options):
        """Runs a command under one rule or a list of them."""
        path = self.dir / "report.json"
        path.unlink(missing_ok=True)
        rules = [rules] if isinstance(rules, str) else rules
        process = self.tally("stat", "-o", path, *flags, *(f"--event={rule}" for rule in rules),
                             "--", *command, **options)
        return Report(process, json.loads(path.exists() and path.read_text() or "{}"))


class _TapResult(unittest.TestResult):
    reported = 0

    def _line(self, verdict, test, suffix="", detail=""):
        self.reported += 1
        print(f"{verdict} {self.reported} - {test.id().removeprefix('__main__.')}{suffix}")
        print("".join(f"# {line}\n" for line in detail.splitlines()), end="", flush=True)

    def addSuccess(self, test):
        self._line("ok", test)

    def addSkip(self, test, reason):
        self._line("ok", test, f" # SKIP {reason}")

    def addFailure(self, test, error):
        super().addFailure(test, error)
        self._line("not ok", test, detail=self.failures[-1][1])

    addError = addFailure

    def addSubTest(self, test, subtest, error):
        if error:
            self.addFailure(subtest, error)


class _TapRunner:
    def run(self, tests):
        result = _TapResult()
        tests.run(result)
        print(f"1..{result.reported}")
        return result


def main():
    sys.stdout.reconfigure(errors="backslashreplace")
    unittest.main(testRunner=_TapRunner())
