"""What the tests of `tally timeline` share."""

import json

import harness
from traces import Trace
from waves import Waves


@harness.needs_feature("BABELTRACE")
class TimelineCase(harness.TestCase):
    def draw(self, trace, *options, output="out.vcd", **how):
        """Gives the statistics, and leaves the rows in self.waves."""
        directory = trace.write(self.dir / "trace") if isinstance(trace, Trace) else trace
        process = self.tally("timeline", directory, "-o", output, "--format=json", *options, **how)
        self.waves = Waves.read(self.dir / output)
        return harness.Report(process, json.loads(process.stdout))

    def assert_row(self, path, expected):
        """The last value at each time counts, and a row of states begins as z."""
        values = dict(self.waves[path])
        if values.get(0) in ("z", b""):
            del values[0]
        self.assertEqual(values, expected)

    def assert_diagnostics(self, report, **expected):
        self.assertEqual({kind: n for kind, n in report.counts("diagnostics").items() if n}, expected)

    @staticmethod
    def timings(report, name):
        return {key: (row["count"], row["sum"]) for key, row in report.series(name).items()}
