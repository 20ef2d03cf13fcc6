"""Real readers of each format. Each takes text and fails on what it would not accept."""

import contextlib
import csv
import functools
import io
import json
import os
import pty
import shutil
import subprocess
import sys
import unittest

import harness

PROMTOOL = shutil.which("promtool") or shutil.which(harness.BUILD / "tools" / "promtool")

_PARSE_OPENMETRICS = """
import json
import os
import pty, sys
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse
json.dump([[family.type, sample.name, sample.labels, sample.value]
           for family in parse(sys.stdin.buffer.read().decode()) for sample in family.samples],
          sys.stdout)
"""


def _run(command, text):
    process = subprocess.run(command, input=text.encode(), capture_output=True,
                             timeout=harness.TIMEOUT_SECONDS)
    assert process.returncode == 0 and not process.stderr, process.stderr.decode()
    return process.stdout.decode()


def _sample_lines(text):
    return [line for line in text.split("\n") if line and not line.startswith("#")]


def check_prometheus(text):
    """promtool's parser and its linter, which do not notice a series that comes twice."""
    if not PROMTOOL:
        raise unittest.SkipTest("promtool is not installed")
    _run([PROMTOOL, "check", "metrics"], text)
    series = [line.rpartition(" ")[0] for line in _sample_lines(text)]
    assert len(series) == len(set(series)), "a series is repeated"


@functools.cache
def _python_with_client():
    """Debian's package is for Debian's Python, which may not be the one that runs the tests."""
    for python in sys.executable, "/usr/bin/python3":
        if subprocess.run([python, "-c", "import prometheus_client"],
                          capture_output=True).returncode == 0:
            return python
    raise unittest.SkipTest("python3-prometheus-client is not installed")


class Metrics:
    """OpenMetrics text, as the reference parser reads it."""

    def __init__(self, text):
        self.samples = json.loads(_run([_python_with_client(), "-c", _PARSE_OPENMETRICS], text))
        assert len(self.samples) == len(_sample_lines(text)), "a series is repeated"
        self.types = {name: kind for kind, name, _, _ in self.samples}

    def values(self, wanted, *labels):
        """The samples of one name, by the values of the given labels."""
        return {tuple(found[label] for label in labels) if len(labels) != 1 else found[labels[0]]:
                value for _, name, found, value in self.samples if name == wanted}


def read_csv(text):
    header, *rows = csv.reader(io.StringIO(text, newline=""), strict=True)
    assert len(header) == len(set(header)), header
    return [dict(zip(header, row, strict=True)) for row in rows]


def query(script, statement):
    """Loads a script with the sqlite3 shell, and gives the rows of a statement as lists."""
    output = _run(["sqlite3", "-bail", "-json", ":memory:"], f"{script}{statement};\n")
    return [list(row.values()) for row in json.loads(output or "[]")]


def on_terminal(command, env):
    """What a command writes when its output is a terminal."""
    ours, theirs = pty.openpty()
    received = b""
    with subprocess.Popen(command, env=env, stdout=theirs), open(ours, "rb", buffering=0) as screen:
        os.close(theirs)
        with contextlib.suppress(OSError):  # EIO, once the other side is closed
            while chunk := screen.read(65536):
                received += chunk
    return received.decode()
