"""Every export of the distribution's SQLite is counted as the kernel's uprobes count it."""

import re
import shutil

import harness
from kernel_probes import function_offsets, needs_uprobes, uprobes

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


@harness.needs("sqlite3")
@needs_uprobes
class SqliteJob(harness.TestCase):
    def private_library(self):
        """A copy that only our commands load, so that the kernel probes nobody else."""
        loaded = self.run_command("sqlite3", env={"LD_TRACE_LOADED_OBJECTS": "1"}).stdout
        self.env["LD_LIBRARY_PATH"] = str(self.dir)
        return shutil.copy(re.search(rf"{LIBRARY} => (\S+)", loaded)[1], self.dir / LIBRARY)

    def test_the_kernel_agrees_on_every_function(self):
        library = self.private_library()
        exports = function_offsets(self, library)
        exports.pop(UNPROBED, None)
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
