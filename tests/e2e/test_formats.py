"""Every format shows all that qualifies the values, in a way that its real consumers accept."""

import json
import os

import consumers
import harness

HUGE = 2**64 - 1
SKIPPED_LOOP = 'a branch lands in "it"'


class Formats(harness.TestCase):
    def sample(self, *arguments, **options):
        program = harness.BUILD / "tests" / "programs" / "sample_report"
        return self.run_command(program, *arguments, **options).stdout

    def test_json(self):
        document = json.loads(self.sample("json"))
        calls, *_, latency = document["maps"]
        self.assertEqual((calls["dropped"], len(calls["series"])), (17, 1363))
        self.assertEqual(calls["series"][:4], [
            {"key": ["huge"], "value": HUGE, "overflow": True},
            {"key": ["step"], "value": 1234567},
            {"key": ["open"], "value": 3, "unreadable": 2},
            {"key": ["idle_0"], "value": 0}])
        self.assertEqual(latency["unit"], "nanoseconds")
        self.assertEqual(latency["series"][0], {
            "key": ["handle"], "count": 100, "sum": 124000, "unfinished": 4,
            "buckets": [{"le": 1024, "count": 90}, {"le": 2048, "count": 9},
                        {"le": 16384, "count": 1}]})
        self.assertEqual(document["skipped"][-1], {"event": "loop", "reason": SKIPPED_LOOP})
        self.assertEqual(document["unobserved"],
                         [{"program": "ldconfig", "count": 3, "reason": "statically linked"}])
        self.assertEqual(document["notes"],
                         [{"event": "memcpy", "text": "shares its code with memmove"}])

    def test_a_json_stream_is_a_document_a_line(self):
        whole = json.loads(self.sample("json"))
        self.assertEqual([json.loads(line) for line in self.sample("json", 2).splitlines()],
                         [whole | {"time": 0.25}, whole | {"time": 0.5}])

    def test_csv(self):
        rows = {tuple(row.values()) for row in consumers.read_csv(self.sample("csv"))}
        self.assertLessEqual({
            ("calls", "counter", "huge", str(HUGE), "", "", "overflow"),
            ("calls", "unreadable", "open", "2", "", "", ""),
            ("calls", "dropped", "", "17", "", "", ""),
            ("latency", "histogram", "handle", "100", "124000", "", ""),
            ("latency", "bucket", "handle", "9", "", "2048", ""),
            ("latency", "unfinished", "handle", "4", "", "", ""),
            ("", "skipped", "loop", "2", "", "", SKIPPED_LOOP),
            ("", "unobserved", "ldconfig", "3", "", "", "statically linked"),
            ("", "note", "memcpy", "1", "", "", "shares its code with memmove")}, rows)

    def test_a_csv_stream_has_one_header(self):
        once = consumers.read_csv(self.sample("csv"))
        self.assertEqual(consumers.read_csv(self.sample("csv", 2)),
                         [row | {"time": time} for time in ("0.25", "0.5") for row in once])

    def test_prometheus_has_the_samples_of_openmetrics(self):
        def samples(text):
            return [line for line in text.splitlines() if not line.startswith("#")]

        self.assertEqual(samples(self.sample("prometheus")), samples(self.sample("openmetrics")))
        consumers.check_prometheus(self.sample("prometheus"))

    def test_openmetrics(self):
        metrics = consumers.Metrics(self.sample("openmetrics"))
        for name, expected in {"calls_overflow": {"huge": 1}, "free_total": {"free": 0},
                               "calls_unreadable_total": {"open": 2},
                               "sqlite_balance_total": {"close": -5},
                               "sqlite_balance_underflow": {"close": 1},
                               "latency_seconds_sum": {"handle": 124e-6, "unused": 0},
                               "latency_seconds_unfinished": {"handle": 4},
                               "tally_notes": {"memcpy": 1}}.items():
            self.assertEqual(metrics.values(name, "event"), expected)
        self.assertEqual(metrics.types["calls_total"], "counter")
        self.assertEqual(metrics.values("calls_total", "event")["huge"], HUGE)
        self.assertEqual(metrics.values("tally_dropped_total", "map")["calls"], 17)
        self.assertEqual(metrics.values("tally_map_capacity", "map"), {"calls": 1363})
        self.assertEqual(metrics.values("tally_skipped_sites", "reason")[SKIPPED_LOOP], 2)
        self.assertEqual(metrics.values("tally_unobserved_processes", "program"), {"ldconfig": 3})

    def test_buckets_are_cumulative_and_the_same_for_all_series(self):
        buckets = consumers.Metrics(self.sample("openmetrics")).values(
            "latency_seconds_bucket", "event", "le")
        expected = {960e-9: 0, 1024e-9: 90, 1920e-9: 90, 2048e-9: 99, 15360e-9: 99,
                    16384e-9: 100, float("inf"): 100}
        self.assertEqual({(event, float(le)): count for (event, le), count in buckets.items()},
                         {("handle", le): count for le, count in expected.items()}
                         | {("unused", le): 0 for le in expected})

    def test_sql(self):
        script = self.sample("sql")
        for statement, rows in {
            "SELECT event, value, flags, unreadable FROM calls ORDER BY value DESC LIMIT 3":
                [["huge", str(HUGE), "overflow", 0], ["step", 1234567, "", 0], ["open", 3, "", 2]],
            "SELECT count(*) FROM calls": [[1363]],
            "SELECT name, dropped FROM tally_maps WHERE dropped": [["calls", 17]],
            "SELECT value, flags FROM _sqlite_balance": [[-5, "underflow"]],
            "SELECT count, sum, unfinished FROM latency WHERE count": [[100, 124000, 4]],
            "SELECT le, count FROM latency_buckets": [[1024, 90], [2048, 9], [16384, 1]],
            "SELECT sum(count) FROM tally_skipped": [[302]],
            "SELECT program, count FROM tally_unobserved": [["ldconfig", 3]],
            "SELECT event FROM tally_notes": [["memcpy"]],
        }.items():
            self.assertEqual(consumers.query(script, statement), rows)

    def test_sql_reports_pile_up(self):
        self.assertEqual(consumers.query(self.sample("sql", 3), "SELECT sum(value) FROM bytes"),
                         [[3 * 4096]])

    def test_the_table_folds_what_would_fill_the_screen(self):
        self.assertEqual(self.sample("table"), """\
 4096  bytes=malloc sum arg0
    0  free
   -5  sqlite_balance (close)  (underflow)

                calls  event
 18446744073709551615  huge  (overflow)
              1234567  step
                    3  open  (2 unreadable)
                    0  (1360 more, never hit)
 17 dropped: the map is full, at its capacity of 1363 keys

 latency=* time:
 latency    sum    mean     p50     p90     p99     max  event
     100  124us  1.24us  1.02us  1.02us  2.05us  16.4us  handle  (4 unfinished)
       0      -       -       -       -       -       -  unused

 handle:
   <=  1.02us  90  ████████████████████████████████████████
   <=  2.05us   9  ████
   <=  4.10us   0
   <=  8.19us   0
   <=  16.4us   1  ▌

 Notes:
   memcpy: shares its code with memmove

 302 sites were skipped, and are not counted:
   tiny_0, tiny_1, tiny_2, tiny_3, tiny_4, tiny_5, tiny_6, tiny_7 and 292 more: too short for a jump
   loop (2): a branch lands in "it"

 3 processes or libraries ran unobserved:
   ldconfig (3): statically linked

 --format json lists them all.
""")

    def test_bars_are_ascii_where_the_locale_is(self):
        self.assertIn("9  ####\n", self.sample("table", env={"LC_ALL": "C"}))

    def test_a_terminal_gets_commas(self):
        program = harness.BUILD / "tests" / "programs" / "sample_report"
        self.assertIn(" 1,234,567  step", consumers.on_terminal([program, "table"], os.environ))


harness.main()
