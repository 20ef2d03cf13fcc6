"""The LTTng that can count, where there is one: release 2.16 or later.

It is looked for through PATH and pkg-config, first under the prefix in $TALLY_TEST_LTTNG.
"""

import os
import re
import select
import shutil
import subprocess
import time
import unittest

import harness
from ust_daemon import PATIENCE_SECONDS

FIRST_RELEASE = (2, 16)
PREFIX = os.environ.get("TALLY_TEST_LTTNG")
SYSTEM = dict(os.environ)
CHOSEN = SYSTEM | ({"PATH": f"{PREFIX}/bin:{SYSTEM['PATH']}",
                    "PKG_CONFIG_PATH": f"{PREFIX}/lib/pkgconfig"} if PREFIX else {})


def _output(environment, *command):
    if not shutil.which(command[0], path=environment["PATH"]):
        return ""
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout


def _release(text):
    found = re.search(r"(\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found else None


def library_release(environment):
    return _release(_output(environment, "pkg-config", "--modversion", "lttng-ust"))


def library_flags(environment):
    """For harness.build()."""
    directory = _output(environment, "pkg-config", "--variable=libdir", "lttng-ust").strip()
    return (*_output(environment, "pkg-config", "--cflags", "--libs", "lttng-ust").split(),
            f"-Wl,-rpath,{directory}")


def _needs(release, what):
    return unittest.skipUnless(release and release >= FIRST_RELEASE,
                               f"{what} 2.16 is not installed")


needs_tools = _needs(_release(_output(CHOSEN, "lttng", "--version")), "lttng-tools")
needs_library = _needs(library_release(CHOSEN), "LTTng-UST")


ROUND = {"till:sale": 20, "till:jam": 3, "till:open": 1, "till:opening": 2}
SALES = [(amount, ["apple", "apricot", "pear", "a*", ""][amount % 5]) for amount in range(-5, 15)]
AS_MARKERS = {"LD_PRELOAD": str(harness.PRELOAD), "TALLY_LTTNG": "1"}


def till_with_markers():
    return harness.build("lttng/till.c")


def till_with_tracepoints(environment=CHOSEN):
    return harness.build("lttng/till.c", "-O0", "-DWITH_LTTNG", f"-I{harness.SOURCE}",
                         *library_flags(environment))


class Till:
    """One of those two, running."""

    def __init__(self, test, *command, env, prefix=()):
        settings = (f"{name}={value}" for name, value in env.items())  # not for the prefix
        self.process = test.enterContext(subprocess.Popen(
            [*prefix, "env", *settings, *command], env=test.env, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        self.test, self.pid = test, self.process.pid
        test.addCleanup(self.process.kill)

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def has_answered(self, seconds=PATIENCE_SECONDS):
        return bool(select.select([self.process.stdout], [], [], seconds)[0]
                    and self.process.stdout.readline() == "ok\n")

    def do(self, line):
        self.tell(line)
        self.test.assertTrue(self.has_answered())

    def finish(self):
        self.process.stdin.close()
        self.test.assertEqual(self.process.wait(PATIENCE_SECONDS), 0)


class TestCase(harness.TestCase):
    """Programs and daemons meet in the test's own directory, and nowhere else."""

    def setUp(self):
        super().setUp()
        self.env |= dict.fromkeys(("LTTNG_HOME", "LTTNG_RUNDIR", "LTTNG_UST_APP_PATH",
                                   "LTTNG_UST_CTL_PATH"), str(self.dir))
        self.env |= {"PATH": CHOSEN["PATH"], "LTTNG_UST_REGISTER_TIMEOUT": "30000"}

    def eventually(self, read, expected):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (actual := read()) != expected and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual(actual, expected)

    def in_namespace(self, mounts):
        """A prefix for commands that makes private mounts first. $0 is the test's directory."""
        prefix = ("unshare", "--map-root-user", "--mount", "sh", "-c", f'{mounts} && exec "$@"',
                  self.dir)
        if self.run_command(*prefix, "true", status=None).returncode:
            self.skipTest("mount namespaces are not allowed")
        return prefix

    def isolated(self):
        """A prefix for commands, to which the default endpoints are in the test's directory."""
        for name in ("run/lttng", "shm", ".lttng"):
            (self.dir / name).mkdir(parents=True)
        del self.env["LTTNG_UST_APP_PATH"], self.env["LTTNG_UST_CTL_PATH"]
        self.env["TALLY_DIR"] = str(self.dir / "maps")
        return self.in_namespace('mount --bind "$0/run" /var/run && mount --bind "$0/shm" /dev/shm')
