"""The kernel's uprobes, which tests put only on private copies of files."""

import contextlib
import os
import re
import unittest
from pathlib import Path

TRACING = Path("/sys/kernel/tracing")
needs_uprobes = unittest.skipUnless(os.access(TRACING / "uprobe_events", os.W_OK),
                                    "uprobes need root and tracefs")


def command_kernel(*lines):
    # Neither "w" nor "a" would do: one removes everybody's probes, and the other seeks.
    events = os.open(TRACING / "uprobe_events", os.O_WRONLY | os.O_APPEND)
    try:
        for line in lines:
            os.write(events, f"{line}\n".encode())
    finally:
        os.close(events)


@contextlib.contextmanager
def uprobes(library, offsets):
    """Gives a function that returns the hits at each offset."""
    group = f"tally_test_{os.getpid()}"
    instance = TRACING / "instances" / group

    def hits():
        lines = map(str.split, (TRACING / "uprobe_profile").read_text().splitlines())
        return [int(words[-1]) for words in lines if words[0] == str(library)]

    with contextlib.ExitStack() as undo:
        instance.mkdir()
        undo.callback(command_kernel, f"-:{group}/call")
        undo.callback(instance.rmdir)
        (instance / "tracing_on").write_text("0")
        command_kernel(*(f"p:{group}/call {library}:{offset:#x}" for offset in offsets))
        (instance / "events" / group / "enable").write_text("1")
        yield hits


def function_offsets(test, library):
    """The offset of each exported function in the file, by name."""
    headers = test.run_command("readelf", "--wide", "--segments", library).stdout
    offset, address = re.search(r"LOAD +(\S+) (\S+) .* R E", headers).groups()
    symbols = test.run_command("nm", "--dynamic", "--defined-only", library).stdout
    return {name: int(value, 16) - int(address, 16) + int(offset, 16)
            for value, name in re.findall(r"(\w+) T (\w+)", symbols)}
