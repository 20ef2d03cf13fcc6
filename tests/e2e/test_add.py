"""tally add, clear and rm."""

import subprocess

import harness
import named_maps


class Add(named_maps.TestCase):
    def test_a_map_without_labels_has_no_capacity_to_warn_of(self):
        self.assertEqual(self.tally("add", "--capacity=5", "runs").stderr, "")

    def test_labels_go_by_name(self):
        self.tally("add", "hits", "method=GET", "path=/a=b")
        self.tally("add", "hits", "path=/a=b", "method=GET", "41")
        self.tally("add", "hits", "-2", "path=", "method=PUT", "--width", "64")
        self.tally("add", "--", "-odd", " 7\n")
        report = self.show()
        self.assertEqual(report.maps["hits"]["labels"], ["method", "path"])
        self.assertEqual(report.counts(), {("GET", "/a=b"): 42, ("PUT", ""): -2, (): 7})

    def test_blanks_around_a_label_are_no_part_of_it(self):
        self.tally("add", "hits", " code =200")
        self.tally("add", "hits", "code=200")
        self.assertIn("twice", self.tally("add", "new", "a=1", "a =2", status=2).stderr)
        self.assertIn("name of one label", self.tally("add", "new", " =1", status=2).stderr)
        report = self.show()
        self.assertEqual((list(report.maps), report.counts()), (["hits"], {"200": 2}))

    def test_scripts_may_race_to_make_a_map(self):
        scripts = [subprocess.Popen([harness.TALLY, "add", "jobs", *words], env=self.env)
                   for words in (["a=1", "b=1"], ["b=1", "a=1"]) * 10]
        self.assertEqual([script.wait() for script in scripts], [0] * 20)
        self.assertEqual(self.show().counts(), {("1", "1"): 20})

    def test_a_refused_call_counts_nothing(self):
        self.tally("add", "hits", "code=200")
        for words, status, cause in [
                ([], 1, "labels, and no others: code"), (["other=1"], 1, "code"),
                (["code=1", "more=1"], 1, "code"), (["code=1", "--width=32"], 1, "width of 64"),
                (["code=1", "--saturate"], 1, "does not saturate"),
                (["code=1", "code=2"], 2, "twice"), (["=1"], 2, "name of one label"),
                (["code=1", "1.5"], 2, "whole number"), (["code=1", ""], 2, "whole number"),
                (["code=1", "1", "2"], 2, "both"), (["code=1", 2**63], 2, "64-bit")]:
            with self.subTest(words=words):
                self.assertIn(cause, self.tally("add", "hits", *words, status=status).stderr)
        self.assertIn("'/'", self.tally("add", "../hits", status=1).stderr)
        self.assertEqual(self.show().counts(), {"200": 1})

    def test_a_map_that_cannot_be_made_is_refused_with_the_cause(self):
        self.assertRegex(self.tally("add", "hits", env={"TALLY_DIR": "no/such"}, status=1).stderr,
                         "cannot make map 'hits' in no/such: No such file")
        self.assertRegex(self.tally("add", "hits", "x" * 20000 + "=1", status=1).stderr,
                         "cannot make map .*labels")

    def test_values_out_of_range_are_flagged(self):
        for _ in range(2):
            self.tally("add", "wraps", "--width=32", 2**31 - 1)
            self.tally("add", "stops", "--width=32", "--saturate", -2**31)
        report = self.show()
        self.assertEqual(report.series("wraps")[()], {"key": [], "value": -2, "overflow": True})
        self.assertEqual(report.series("stops")[()],
                         {"key": [], "value": -2**31, "underflow": True})

    def test_a_full_map_counts_drops(self):
        for key, status in zip("abcda", [0, 0, 1, 1, 0]):
            result = self.tally("add", "--capacity=2", "small", f"k={key}", 5, status=status)
            self.assertEqual("dropped: it is full" in result.stderr, status == 1)
        report = self.show()
        self.assertEqual((report.counts(), report.maps["small"]["dropped"]), ({"a": 10, "b": 5}, 10))
        self.assertIn("10 dropped: the map is full", self.tally("show").stdout)

    def test_a_key_that_is_too_long_counts_as_dropped(self):
        self.fill("server")
        for name, label in ("long", "k"), ("sizes", "le"):
            self.tally("add", name, f"{label}={'x' * 65535}")
            result = self.tally("add", name, f"{label}={'x' * 65536}", status=1)
            self.assertIn("the key has 65537 bytes", result.stderr)
            self.assertEqual(self.show().maps[name]["dropped"], 1)

    def test_other_kinds(self):
        self.fill("server")
        self.tally("add", "depth", 10)
        self.tally("add", "sizes", "le=new", 32)
        self.assertIn("negative", self.tally("add", "sizes", "le=new", -1, status=1).stderr)
        self.assertIn("live gauge", self.tally("add", "busy", status=1).stderr)
        report = self.show()
        self.assertEqual(report.counts("depth"), {(): 7})
        self.assertEqual(report.series("sizes")["new"]["buckets"], [{"le": 32, "count": 1}])

    def test_clear_keeps_keys_and_what_prometheus_sees(self):
        self.tally("add", "hits", "code=200", 5)
        self.tally("clear", "hits")
        self.assertEqual(self.show().counts(), {"200": 0})
        self.tally("add", "hits", "code=200")
        self.assertEqual(self.show().counts(), {"200": 1})
        self.assertIn('hits_total{code="200"} 6\n', self.text("prometheus"))

    def test_rm_goes_on_after_a_wrong_name(self):
        for name in "hits", "jobs", "kept":
            self.tally("add", name)
        self.file_of("jobs").write_text("damaged")
        self.assertIn("did you mean 'kept'?", self.tally("rm", "hits", "kpet", "jobs", status=1).stderr)
        self.assertIn("no map 'hits'", self.tally("clear", "hits", status=1).stderr)
        self.assertEqual(list(self.show().maps), ["kept"])


harness.main()
