"""What earlier versions stored can still be read, and what later ones store is refused by name.

tests/samples has a folder for each version of each format. The maps were made on x86-64 with pages
of 4 kB, as if on a machine of 70 CPUs; `one_cpu` as if on a machine of one.
"""

import json
import os
import shutil

import agents
import harness

SAMPLES = harness.SOURCE / "tests" / "samples"
RULES = ["sales=ust:shop:* except shop:debug if amount > 100 && loglevel <= INFO",
         'probe=elf:/usr/bin/shop:handle key "request"',
         '--capacity 500 --width 32 tills=ust:till:open key "{event_name}"',
         '--saturate bytes=malloc if str(arg1) != "#" by who=user_caller sum arg0']


def entry(kind, labels, series, capacity=1, dropped=0, **more):
    return {"kind": kind, "labels": labels, "dropped": dropped, "keys": len(series), "capacity": capacity,
            "series": series, **more}


def value(number, *key, **flags):
    return {"key": list(key), "value": number, **flags}


def histogram(buckets, **more):
    return entry("histogram", [], [{"key": [], "count": 5, "sum": 5076,
                                    "buckets": [{"le": le, "count": count} for le, count in buckets.items()]}], **more)


# What tests/samples/write_maps.c counts.
MAPS = {
    "busy": entry("gauge", [], [value(0)]),
    "depth": entry("gauge", [], [value(-3)], scale=0.5),
    "full": entry("counter", ["key"], [value(-15, "down"), value(2**31 - 1, "up", overflow=True)], 2, dropped=21),
    "hits": entry("counter", ["method", "path"], [value(42, "GET", "/"), value(2**63 - 1, "PUT", "/größe")],
                  10**6, help="Requests."),
    "many": entry("counter", ["key"], [value(i * i, str(i)) for i in range(40)], 10**6),
    "one_cpu": entry("counter", [], [value(5)]),
    "sizes": histogram({0: 1, 10: 1, 34: 2, 5120: 1}),
    "waits": histogram({10: 2, 1000: 2, 2**64 - 1: 1}, unit="nanoseconds"),
}


class Case(agents.TestCase):
    def check_maps(self, expected):
        maps = self.show("--sort=key", *expected).maps
        self.assertEqual(maps, {name: {"name": name} | rest for name, rest in expected.items()})
        totals = self.text("prometheus")
        self.assertIn('hits_total{method="GET",path="/"} 1042\n', totals)  # from before it was cleared
        self.assertIn("# TYPE full gauge\n", totals)  # since it may fall

    def later(self, sample, mark, later_mark):
        path = self.dir / sample.split("/")[1]
        self.assertIn(mark, (SAMPLES / sample).read_bytes())
        path.write_bytes((SAMPLES / sample).read_bytes().replace(mark, later_mark, 1))
        return path


class Map(Case):
    def setUp(self):
        super().setUp()
        self.run_command("tar", "--no-same-owner", "-xf", SAMPLES / "map-1/maps.tar.gz", "-C", self.maps_dir)

    def test_every_value_is_read(self):
        self.check_maps(MAPS)

    def test_counting_goes_on_in_it_on_every_cpu(self):
        cpus = sorted(os.sched_getaffinity(0))[:4]
        for cpu in cpus:
            for words in "one_cpu", "full key=down", "many key=39", "sizes 99999", f"many key={cpu}{'x' * 60000}":
                self.tally("add", *words.split(), preexec_fn=lambda: os.sched_setaffinity(0, [cpu]))
        report, added = self.show(), len(cpus)
        self.assertEqual([report.counts("one_cpu")[()], report.counts("full")["down"], report.counts("sizes")[()]],
                         [5 + added, -15 + added, 5 + added])
        self.assertEqual(report.counts("many"), {str(i): i * i + added * (i == 39) for i in range(40)}
                         | {f"{cpu}{'x' * 60000}": 1 for cpu in cpus})

    def test_a_later_version_is_refused(self):
        with open(self.file_of("hits"), "r+b") as file:
            self.assertEqual(file.read(12), b"TALLYMAP\1\0\0\0")
            os.pwrite(file.fileno(), b"\2", 8)
        for words in ["show", "hits"], ["add", "hits", "method=GET", "path=/"]:
            self.assertIn("another version", self.tally(*words, status=1).stderr)


class Checkpoint(Case):
    def test_every_value_and_rule_is_restored(self):
        shutil.copyfile(SAMPLES / "checkpoint-1/checkpoint", self.dir / "checkpoint")
        self.start_agent("--state-dir=.")
        self.check_maps({name: MAPS[name] for name in MAPS if name != "busy"})
        self.assertEqual(self.saved(), RULES)
        self.assertNotIn("kept", self.log())

    def test_a_later_version_is_kept_aside(self):
        later = self.later("checkpoint-1/checkpoint", b"TALLYCKP\2", b"TALLYCKP\4").read_bytes()
        self.stop_agent(self.start_agent("--state-dir=."))
        self.assertIn("is from another version of tally", self.log())
        self.assertEqual((self.dir / "checkpoint.kept-1").read_bytes(), later)
        self.assertEqual(self.show().maps, {})


class Rules(Case):
    def test_every_rule_is_loaded(self):
        self.start_agent()
        for sample, rules in ("rules-1/shop.rules", RULES), ("session-1/shop.lttng", RULES[:3]):
            self.tally("load", SAMPLES / sample)
            self.assertCountEqual(self.saved(), rules)

    def test_saving_names_the_format(self):
        self.start_agent(rules=RULES[:3])
        for name, mark in ("saved", "# Tally rules, format 1\n"), ("saved.lttng", "<?tally format 1?>"):
            self.tally("save", name)
            self.assertIn(mark, (self.dir / name).read_text())

    def test_a_later_version_is_refused(self):
        for sample, mark, later_mark in [("rules-1/shop.rules", b"format 1", b"format 2"),
                                         ("rules-1/shop.rules", b"# Tally rules, format 1\n",
                                          b"\xef\xbb\xbf # Tally rules, format 10 \r\n"),
                                         ("session-1/shop.lttng", b"format 1", b"format 2")]:
            result = self.tally("load", "--dry-run", self.later(sample, mark, later_mark), status=1)
            self.assertRegex(result.stderr, "another version of tally: it has format (2|10), and (format )?1 is known")
            self.assertEqual(result.stdout, "")


class Report(Case):
    def read(self, path, **options):
        (self.dir / "empty.json").write_text('{"version": 1, "maps": []}')
        return self.tally("diff", "--format=json", "empty.json", path, **options)

    def test_every_value_is_read(self):
        expected = {}
        for name, rest in MAPS.items():
            for row in rest["series"]:
                expected[name, *row["key"]] = row.get("value", row.get("count"))
                expected[f"{name}_sum", *row["key"]] = row.get("sum")
        document = json.loads(self.read(SAMPLES / "report-1/show.json").stdout)
        rows = {(entry["name"], *row["key"]): row for entry in document["maps"] for row in entry["series"]}
        self.assertEqual({key: row["after"] for key, row in rows.items()},
                         {key: number for key, number in expected.items() if number})
        self.assertEqual([key for key, row in rows.items() if "overflow" in row], [("full", "up")])
        self.assertEqual(document["notes"], [{"event": "full", "text": "21 dropped in the second run"}])

    def test_it_has_what_is_written_today(self):
        maps = json.loads((SAMPLES / "report-1/show.json").read_text(encoding="utf-8"))["maps"]
        self.assertEqual({entry.pop("name"): entry for entry in maps}, MAPS)

    def test_what_made_a_run_inexact_is_read(self):
        document = json.loads(self.read(SAMPLES / "report-1/stat.json").stdout)
        self.assertEqual([(row["program"], row["count"]) for row in document["unobserved"]], [("/sbin/ldconfig", 1)])
        self.assertEqual({row["event"]: row["text"] for row in document["notes"]},
                         {"exit": "1 unfinished in the second run", "bad": "1 unreadable in the second run"})

    def test_a_later_version_is_refused(self):
        later = self.later("report-1/show.json", b'"version": 1', b'"version": 2')
        self.assertIn("has version 2, and 1 is known", self.read(later, status=1).stderr)


harness.main()
