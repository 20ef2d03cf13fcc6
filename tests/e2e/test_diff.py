"""tally diff."""

import json

import consumers
import harness


def counter(name="calls", dropped=0, **values):
    return {"name": name, "kind": "counter", "labels": ["event"], "dropped": dropped,
            "series": [{"key": [key], "value": value} for key, value in values.items()]}


def histogram(count, total, **more):
    return {"name": "sizes", "kind": "histogram", "labels": ["event"], "dropped": 0, **more,
            "series": [{"key": ["malloc"], "count": count, "sum": total,
                        "buckets": [{"le": total, "count": count}]}]}


def report(*maps, **more):
    return json.dumps({"version": 1, "maps": maps, "skipped": [], **more})


class Diff(harness.TestCase):
    def diff(self, before, after, *flags, **options):
        for name, text in ("a.json", before), ("b.json", after):
            (self.dir / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.tally("diff", "a.json", "b.json", *flags, **options)

    def changes(self, before, after):
        document = json.loads(self.diff(before, after, "--format=json").stdout)
        return {(entry["name"], *row["key"]): (row["before"], row["after"])
                for entry in document["maps"] for row in entry["series"]}

    def verdict(self, before, after, threshold):
        return self.diff(report(before), report(after), "--fail-above", threshold,
                         status=None).returncode

    def test_the_table_has_the_largest_change_first(self):
        self.assertEqual(self.diff(report(counter(same=5, up=200, old=70, down=1000)),
                                   report(counter(same=5, up=250, fresh=9, down=999))).stdout, """\
 calls  before  after        %  event
   -70      70      -  -100.0%  old    (gone)
   +50     200    250   +25.0%  up
    +9       -      9           fresh  (new)
    -1    1000    999    -0.1%  down
""")

    def test_equal_runs(self):
        same = report(counter(f=1), histogram(3, 96))
        self.assertEqual(self.diff(same, same, "--fail-above=0%").stdout, " Nothing changed.\n")

    def test_only_growth_above_the_threshold_fails(self):
        for before, after, threshold, status in [
                (100, 110, "10%", 0), (100, 111, "10%", 3), (1000, 1001, "0.1%", 0),
                (1000, 1002, "0.1%", 3), (100, 1, "0", 0), (0, 1, "1000%", 3), (-100, -95, "10%", 0),
                (2**63 - 2, 2**63 - 1, "0%", 3)]:
            with self.subTest(before=before, after=after, threshold=threshold):
                self.assertEqual(self.verdict(counter(f=before), counter(f=after), threshold), status)

    def test_new_series_have_grown_and_vanished_ones_have_not(self):
        self.assertEqual(self.verdict(counter(f=9), counter(f=9, g=1), "50%"), 3)
        self.assertEqual(self.verdict(counter(f=9), counter("other", f=9), "50%"), 3)
        self.assertEqual(self.verdict(counter(f=9, g=1), counter(f=9, h=0), "0%"), 0)

    def test_a_limit_hides_no_growth(self):
        result = self.diff(report(counter(big=900, small=1)), report(counter(big=1, small=2)),
                           "--fail-above=10%", "--limit=1", status=3)
        self.assertIn("1 series grew by more than 10%: calls small", result.stderr)

    def test_histograms_compare_count_and_sum_but_time_is_not_judged(self):
        self.assertEqual(self.changes(report(histogram(3, 96)), report(histogram(4, 2**64 - 1))),
                         {("sizes", "malloc"): (3, 4), ("sizes_sum", "malloc"): (96, 2**64 - 1)})
        self.assertEqual(self.verdict(histogram(3, 96), histogram(3, 200), "10%"), 3)
        timed = histogram(3, 96, unit="nanoseconds")
        self.assertEqual(self.verdict(timed, histogram(3, 200, unit="nanoseconds"), "10%"), 0)
        self.assertEqual(self.verdict(timed, histogram(4, 96, unit="nanoseconds"), "10%"), 3)

    def test_what_makes_a_run_inexact_is_carried_over(self):
        skipped = [{"event": "tiny", "reason": "too short"}]
        result = self.diff(report(counter(f=1), skipped=skipped), report(counter(f=1, dropped=7)),
                           "--fail-above=10%", status=3)
        self.assertIn("calls: 7 dropped in the second run", result.stdout)
        self.assertIn("tiny: too short (in the first run)", result.stdout)

    def test_other_formats(self):
        runs = report(counter(f=5)), report(counter(f=3))
        metrics = consumers.Metrics(self.diff(*runs, "--format=openmetrics").stdout)
        self.assertEqual(metrics.values("calls", "event"), {"f": -2})
        self.assertEqual(consumers.query(self.diff(*runs, "--format=sql").stdout,
                                         "SELECT value, before FROM calls"), [[-2, 5]])
        rows = consumers.read_csv(self.diff(*runs, "--format=csv").stdout)
        self.assertEqual({row["kind"]: row["value"] for row in rows}, {"change": "-2", "before": "5"})

    def test_a_report_reads_the_same_however_it_was_saved(self):
        document = json.loads(report(counter(größe=2**53 + 1)))
        pretty = json.dumps(document, indent=2, ensure_ascii=False)
        backwards = json.loads(pretty, object_pairs_hook=lambda pairs: dict(reversed(pairs)))
        for text in "\ufeff" + pretty.replace("\n", "\r\n"), f"\n {pretty}\n\n", json.dumps(backwards):
            self.assertEqual(self.changes(report(), text), {("calls", "größe"): (0, 2**53 + 1)})

    def test_intervals_add_up(self):
        stream = "\n".join(report(counter(f=n), histogram(1, n), time=n) for n in (1, 2, 3))
        self.assertEqual(self.changes(stream, report(counter(f=6), histogram(3, 6))), {})

    def test_reads_all_that_is_written(self):
        text = self.run_command(harness.BUILD / "tests" / "programs" / "sample_report", "json").stdout
        self.assertEqual(self.changes(report(), text)["calls", "huge"], (0, 2**64 - 1))

    def test_a_faulty_report_is_named_with_its_line(self):
        good = report(counter(f=1))
        for text, cause in [
                ("", "empty"), (good[:70], "cut short"), (good[:-1], "cut short"),
                ("calls 12", "not a JSON report"), ("{}", "not a report"),
                (good + good, "second report"), (good.encode("utf-16"), "UTF-16"),
                (good.replace('"version": 1', '"version": 2'), "version 2"),
                ("\n\n" + report(counter(f=1.5)), ':3: "value" must be'),
                (report(counter(f=2**64)), "64-bit"), (report(counter(f="1")), "64-bit"),
                (report(counter(dropped=-1)), "must be a count"),
                (good.replace('["f"]', '["f", "g"]'), "do not fit"),
                (good.replace('["f"]', "[1]"), "list of strings"),
                (good.replace("counter", "meter"), "unknown kind")]:
            with self.subTest(text=text):
                result = self.diff(good, text, status=1)
                self.assertRegex(result.stderr, "^tally: b.json:")
                self.assertIn(cause, result.stderr)
                self.assertEqual(result.stdout, "")

    def test_a_report_without_values_passes_no_check(self):
        self.tally("add", "hits")
        runs = (self.tally("show", "--format=json", *flags).stdout for flags in ([], ["--info"]))
        self.assertIn("--info", self.diff(*runs, "--fail-above=0%", status=1).stderr)

    def test_wrong_calls(self):
        self.assertIn("No such file", self.tally("diff", "x", "y", status=1).stderr)
        self.assertIn("Is a directory", self.tally("diff", ".", ".", status=1).stderr)
        self.tally("diff", "x", status=2)
        for threshold in "10", "-1%", "1e3%", "%", "ten":
            self.tally("diff", "x", "y", "--fail-above", threshold, status=2)
        result = self.diff(report(counter("sizes")), report(histogram(1, 1)), status=1)
        self.assertIn("cannot compare 'sizes'", result.stderr)


harness.main()
