"""Whatever is in a key, a label or a name stays text, in every format."""

import os
import re

import consumers
import harness
import named_maps

VALID = ['"', "'", "\\", "a\\n", "a\nb", "a\r\nb", "\t", "a,b;c", "", " a ", "日本語 😀",
         "\x1b[2J\x07", "\x7f\x9b", "\u202eabc\u2028", "}{=", "'); DROP TABLE odd; --", "\n.quit\n",
         "=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "'=1", "'plain", "-5", "x" * 60000]
INVALID = {b"\xff": r"\xff", b"a\xc0\xaf": r"a\xc0\xaf", b"\xed\xa0\x80": r"\xed\xa0\x80"}
KEYS = {key.encode(): key for key in VALID} | INVALID
EXPECTED = {key: amount for amount, key in enumerate(KEYS.values(), 1)}
ACTED_ON = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e\u2028]"


class Keys(named_maps.TestCase):
    def setUp(self):
        super().setUp()
        for amount, key in enumerate(KEYS, 1):
            self.tally("add", "odd", os.fsdecode(b"k=" + key), amount)

    def test_json(self):
        self.assertEqual(self.show().counts(), EXPECTED)

    def test_csv_is_inert_and_can_be_read_back(self):
        rows = consumers.read_csv(self.text("csv"))
        self.assertEqual([row["k"] for row in rows if re.match(r" *[-=+@\t\r\n]", row["k"])], ["-5"])
        self.assertEqual({re.sub(r"^'(?=[' ]*[-=+@\t\r\n])", "", row["k"]): int(row["value"])
                          for row in rows}, EXPECTED)

    def test_sql(self):
        self.assertEqual(dict(consumers.query(self.text("sql"), "SELECT k, value FROM odd")), EXPECTED)

    def test_openmetrics(self):
        self.assertEqual(consumers.Metrics(self.text("openmetrics")).values("odd_total", "k"), EXPECTED)

    def test_prometheus(self):
        consumers.check_prometheus(self.text("prometheus"))

    def test_the_table_has_a_line_a_key(self):
        text = self.text("table")
        self.assertEqual(len(text.splitlines()), 1 + len(KEYS))
        self.assertIn(r"\x1b[2J\x07", text)

    def test_no_format_commands_a_terminal(self):
        for name in "table", "json", "csv", "prometheus", "openmetrics", "sql":
            text = consumers.on_terminal([harness.TALLY, "show", "--format", name], self.env)
            self.assertIn("日本語", text)
            self.assertNotRegex(text, ACTED_ON)

    def test_keys_that_become_equal_are_added_up_and_reported(self):
        self.tally("add", "odd", r"k=\xff", 100)
        report = self.show()
        self.assertEqual(len(report.maps["odd"]["series"]), len(KEYS))
        self.assertEqual(report.counts()[r"\xff"], 100 + EXPECTED[r"\xff"])
        self.assertIn("added up", report.document["notes"][0]["text"])


class Names(named_maps.TestCase):
    NAMES = ["a.b", "a_b", "a_b_total", "A_B", "9 lives", "größe", "__x", "%%", 'q"\n', "=cmd", "sqlite_x",
             "tally_dropped", "tally_maps", "sizes_buckets", "depth_total", "sizes_count",
             os.fsdecode(b"\xff"), r"\xff"]

    def setUp(self):
        super().setUp()
        self.fill("server")
        for amount, name in enumerate(self.NAMES, 1001):
            self.tally("add", name, "value=1", "Value=2", "map=3", amount)
        self.amounts = set(range(1001, 1001 + len(self.NAMES)))

    def test_json_keeps_them_apart(self):
        self.assertEqual(len(self.show().maps), len(self.NAMES) + 5)

    def test_metrics_keep_them_apart(self):
        metrics = consumers.Metrics(self.text("openmetrics"))
        self.assertLessEqual(self.amounts, {value for *_, value in metrics.samples})
        self.assertEqual(metrics.values("a_b_total"), {(): 1003})
        self.assertEqual(metrics.values("depth_total"), {(): 1015})
        self.assertEqual(metrics.values("gru00f6u00dfe_total"), {(): 1006})
        self.assertEqual([name for name in metrics.types if name.startswith("__")], [])
        self.assertIn("a_b_2_total", " ".join(metrics.values("tally_notes", "text")))

    def test_sql_keeps_them_apart(self):
        script = self.text("sql")
        tables = consumers.query(script, "SELECT table_name FROM tally_maps WHERE kind = 'counter'")
        union = " UNION ".join('SELECT value FROM "{}"'.format(name.replace('"', '""'))
                               for name, in tables)
        self.assertEqual({value for value, in consumers.query(script, union)}, self.amounts)

    def test_csv_keeps_them_apart(self):
        self.assertEqual({int(row["value"]) for row in consumers.read_csv(self.text("csv"))
                          if row["kind"] == "counter"}, self.amounts)


harness.main()
