"""Every export of the distribution's SQLite is counted as the kernel's uprobes count it."""

import contextlib
import os
import re
import shutil
import unittest
from pathlib import Path

import harness

TRACING = Path("/sys/kernel/tracing")
LIBRARY = "libsqlite3.so.0"
JOB = "sqlite3", ":memory:", """
create table t(a integer primary key, b text, c real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 100)
    insert into t select i, printf('%x-%d', i * 2654435761 % 1000003, i), i / 7.0 from n;
create index by_b on t(b);
select count(*), sum(length(u.b)) from t join t u on u.b = t.b where t.b like '%1%';
update t set c = c + 1 where a % 3 = 0;
select count(*) from (select substr(b, 1, 3), avg(c) from t group by 1);
"""
# It begins with a barrier, which is an instruction that a kernel may not be able to probe.
UNPROBED = "sqlite3MemoryBarrier"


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


@harness.needs("sqlite3")
@unittest.skipUnless(os.access(TRACING / "uprobe_events", os.W_OK), "uprobes need root and tracefs")
class SqliteJob(harness.TestCase):
    def private_library(self):
        """A copy that only our commands load, so that the kernel probes nobody else."""
        loaded = self.run_command("sqlite3", env={"LD_TRACE_LOADED_OBJECTS": "1"}).stdout
        self.env["LD_LIBRARY_PATH"] = str(self.dir)
        return shutil.copy(re.search(rf"{LIBRARY} => (\S+)", loaded)[1], self.dir / LIBRARY)

    def exports(self, library):
        """The offset of each function in the file, by name."""
        headers = self.run_command("readelf", "--wide", "--segments", library).stdout
        offset, address = re.search(r"LOAD +(\S+) (\S+) .* R E", headers).groups()
        symbols = self.run_command("nm", "--dynamic", "--defined-only", library).stdout
        return {name: int(value, 16) - int(address, 16) + int(offset, 16)
                for value, name in re.findall(r"(\w+) T (\w+)", symbols) if name != UNPROBED}

    def test_the_kernel_agrees_on_every_function(self):
        library = self.private_library()
        exports = self.exports(library)
        report = self.stat(f"elf:{LIBRARY}:*", *JOB)
        offsets = sorted(set(exports.values()))
        with uprobes(library, offsets) as hits:
            bare = self.run_command(*JOB)
            kernel = dict(zip(offsets, hits(), strict=True))

        self.assertEqual(report.stdout, bare.stdout)
        self.assertLess(len(report.skipped), len(exports) / 100)
        ours = {name: count for name, count in report.counts().items() if name != UNPROBED}
        self.assertEqual(ours, {name: kernel[offset] for name, offset in exports.items()
                                if name not in report.skipped})
        self.assertGreater(sum(count > 0 for count in ours.values()), 300)
        print(f"# {len(ours)} functions, {sum(ours.values())} calls, {len(report.skipped)} skipped")


harness.main()
