"""tally show."""

import json
import os
import random
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

import consumers
import harness
import named_maps

NOBODY = 65534


class Show(named_maps.TestCase):
    def test_no_maps_is_an_empty_report(self):
        report = self.show(env={"TALLY_DIR": str(self.dir / "absent")})
        self.assertEqual(report.maps, {})
        self.assertIn("no maps", report.stderr)
        self.assertFalse((self.dir / "absent").exists())

    def test_globs(self):
        for name in "http_hits", "http_errors", "jobs[1]":
            self.tally("add", name)
        self.assertEqual(list(self.show("http_*", "*hits").maps), ["http_errors", "http_hits"])
        report = self.show("jobs[1]", "http_hist", status=1)
        self.assertEqual(list(report.maps), ["jobs[1]"])
        self.assertIn("no map matches 'http_hist'; did you mean 'http_hits'?", report.stderr)

    def test_sort_limit_and_non_zero(self):
        for key, amount in ("10", 5), ("9", 1), ("idle", 0), ("top", 9):
            self.tally("add", "m", f"k={key}", amount)
        for flags, keys in [([], "top 10 9 idle"), (["--sort=key"], "9 10 idle top"),
                            (["--sort=none"], "10 9 idle top"), (["--non-zero"], "top 10 9"),
                            (["--limit=2"], "top 10")]:
            self.assertEqual(list(self.show(*flags).counts()), keys.split())
        self.tally("add", "unused", "k=idle", 0)
        self.assertNotIn("unused", self.tally("show", "--non-zero").stdout)
        self.assertEqual(self.show("--limit=1").maps["m"]["omitted"], 3)
        self.assertEqual(self.tally("show", "m", "--limit=1").stdout,
                         "   m  k\n   9  top\n ...  (3 more)\n")

    def test_histograms_and_gauges(self):
        self.fill("server")
        self.assertEqual(self.tally("show", "request*", "depth", "busy").stdout, """\
  0  busy
 -3  depth

 request_seconds    sum   mean     p50  p90  p99  max  method
               3  2.00s  667ms  10.0ms  inf  inf  inf  GET

   <=  1.00ms  1  ████████████████████████████████████████
   <=  10.0ms  1  ████████████████████████████████████████
   <=   100ms  0
    >   100ms  1  ████████████████████████████████████████
""")
        self.assertRegex(self.tally("show", "sizes").stdout,
                         r"1000 +500500 +501 +512 +928 +992 +1024  GET")
        metrics = consumers.Metrics(self.text("openmetrics"))
        self.assertEqual(metrics.values("request_seconds_bucket", "le"),
                         {"0.001": 1, "0.01": 2, "0.1": 2, "+Inf": 3})
        self.assertEqual(metrics.values("request_seconds_sum"), {(): 2.002000001})
        self.assertEqual(metrics.values("sizes_count", "le_2"), {"GET": 1000})
        self.assertEqual((metrics.types["depth"], metrics.values("depth")), ("gauge", {(): -3}))
        self.assertEqual(consumers.query(self.text("sql"), "SELECT sum FROM huge"),
                         [[str(2**64 - 1)]])
        consumers.check_prometheus(self.text("prometheus"))

    def test_per_cpu_and_per_node(self):
        self.fill("cpus")
        by_cpu = {cpu: cpu + 1 for cpu in os.sched_getaffinity(0)}
        by_node = {}
        for cpu, amount in by_cpu.items():
            link = next(Path(f"/sys/devices/system/cpu/cpu{cpu}").glob("node*"), Path("node0"))
            by_node[link.name[4:]] = by_node.get(link.name[4:], 0) + amount
        self.assertEqual(self.show("--per-node").counts(), by_node)
        self.assertEqual(self.show("--per-cpu", "--reset").counts(),
                         {str(cpu): amount for cpu, amount in by_cpu.items()})
        self.assertEqual(self.show("--per-cpu").counts(), {"-": 0})

    def test_info(self):
        for key in "abc":
            self.tally("add", "--capacity=2", "small", f"k={key}", status=int(key == "c"))
        entry = self.show("--info").maps["small"]
        self.assertEqual([entry[name] for name in ("keys", "capacity", "dropped")], [2, 2, 1])
        self.assertEqual(entry["bytes"], self.file_of("small").stat().st_blocks * 512)
        self.assertRegex(self.tally("show", "--info").stdout, r"\n +\d+ +2 +2 +1  counter  small\n")
        self.assertEqual({row["kind"]: int(row["value"])
                          for row in consumers.read_csv(self.text("csv", "--info"))},
                         {name: entry[name] for name in ("bytes", "keys", "capacity", "dropped")})

    def test_sources(self):
        web = {"TALLY_DIR": str(self.dir / "web")}
        self.tally("add", "hits", "code=200", 1)
        self.tally("add", "hits", "code=200", 2, env=web)
        self.tally("add", "jobs", "source=cron", 3)
        self.tally("add", "jobs", 4, env=web)
        report = self.show("--dir", f"web={self.dir}/web", "--dir", "web/")
        self.assertEqual(report.counts("hits"), {("local", "200"): 1, ("web", "200"): 2})
        self.assertEqual(report.maps["jobs"]["labels"], ["source", "source_2"])
        self.assertEqual(report.counts("jobs@web"), {"web": 4})
        self.assertEqual(report.document["notes"][0]["event"], "jobs@web")
        self.assertEqual(self.show("hits", "--dir", f"me={self.maps_dir}").counts(), {("me", "200"): 1})
        self.assertIn("absent: No such file", self.show("--dir=absent", status=1).stderr)
        self.tally("show", "--dir=a=web", "--dir=a=.", status=2)
        text = self.text("prometheus", "--dir=web")
        self.assertIn('tally_dropped_total{map="hits",source="web"} 0', text)
        consumers.check_prometheus(text)


class Reset(named_maps.TestCase):
    def test_intervals_add_up_while_scraped_counters_never_fall(self):
        writer = self.enterContext(
            subprocess.Popen([named_maps.fill_maps(), "threads", "200"], env=self.env))
        totals, scrapes, last = {"hits_total": 0, "spread": 0}, [], False
        while not last:
            last = writer.poll() is not None
            readers = [subprocess.Popen([harness.TALLY, "show", "--reset", "--format=json"],
                                        env=self.env, stdout=subprocess.PIPE,
                                        stderr=subprocess.DEVNULL) for _ in range(2)]
            scrapes.append(self.text("openmetrics"))
            for reader in readers:
                for entry in json.loads(reader.communicate()[0])["maps"]:
                    totals[entry["name"]] += sum(row.get("value", row.get("count"))
                                                 for row in entry["series"])
        self.assertEqual(totals, {"hits_total": 1600000, "spread": 1600000})
        seen = [int(line.split()[1]) for text in scrapes for line in text.splitlines()
                if line.startswith("hits_total ")]
        self.assertEqual((seen, seen[-1]), (sorted(seen), 1600000))
        # The parser insists that buckets never fall, and that the last one is the count.
        consumers.Metrics(scrapes[len(scrapes) // 2])

    def test_nothing_is_lost_if_the_output_cannot_be_written(self):
        for _ in range(2):
            self.fill("server")
            for key in "ab":
                self.tally("add", "--capacity=1", "small", f"k={key}", 2**62,
                           status=int(key == "b"))
                self.tally("add", "wide", 2**63 - 1)
            before = self.show().document
            self.tally("show", "--reset", "-o", "/dev/full", status=1)
            self.tally("show", "--reset", "-o", "no/such", status=1)
            self.assertEqual(self.show("--reset").document, before)
            self.assertEqual(self.show("small").counts(), {"a": 0})

    def test_nothing_is_lost_if_the_command_is_ended_halfway(self):
        self.fill("keys", 30000)
        for added, ending in enumerate([signal.SIGPIPE, signal.SIGTERM], 1):
            with subprocess.Popen([harness.TALLY, "show", "--reset"], env=self.env,
                                  stdout=subprocess.PIPE) as reader:
                reader.stdout.read(1)
                self.tally("add", "many", "key=0")
                if ending == signal.SIGTERM:
                    reader.terminate()
                    reader.wait()
            self.assertEqual(reader.returncode, -ending)
            self.assertEqual(sum(self.show().counts().values()), 30000 * 30001 // 2 + added)

    def test_taking_a_reset_back_leaves_what_others_have_read(self):
        self.fill("keys", 30000)
        pinned = "taskset", "-c", min(os.sched_getaffinity(0)), harness.TALLY
        self.run_command(*pinned, "add", "wide", 2**63 - 1)
        with subprocess.Popen([harness.TALLY, "show", "--reset", "--format=csv"], env=self.env,
                              stdout=subprocess.PIPE) as reader:
            reader.stdout.read(1)
            self.tally("add", "many", "key=0", 5)
            self.tally("clear", "many")
            # This leaves the CPU's baseline too low to take the first amount back.
            for _ in range(2):
                self.run_command(*pinned, "add", "wide", -2**62 - 1)
            self.assertEqual(self.show("--reset", "wide").series()[()].get("underflow"), True)
            reader.terminate()
        report = self.show()
        self.assertEqual(sum(report.counts("many").values()), 30000 * 30001 // 2)
        self.assertEqual(report.series("wide")[()], {"key": [], "value": 2**63 - 1})

    def test_is_refused_where_counts_would_not_be_shown(self):
        for flag in "--limit=1", "--info", "--format=prometheus":
            self.tally("show", "--reset", flag, status=2)


class Damage(named_maps.TestCase):
    def setUp(self):
        super().setUp()
        self.tally("add", "sound", 7)
        self.fill("keys", 2000)
        self.path = self.file_of("many")

    def assert_set_aside(self, cause):
        report = self.show(status=1)
        self.assertEqual(report.counts(), {(): 7})
        self.assertRegex(report.stderr, f"map 'many' in .*{cause}")
        self.assertIn("map 'many'", report.document["notes"][0]["text"])

    def test_truncated(self):
        for size in 8192, 100, 0:
            os.truncate(self.path, size)
            self.assert_set_aside("damaged")

    def test_another_version(self):
        with self.path.open("r+b") as file:
            os.pwrite(file.fileno(), b"\x63", len("TALLYMAP"))
        self.assert_set_aside("another version")

    def test_not_a_file(self):
        self.path.unlink()
        os.mkfifo(self.path)
        self.assert_set_aside("")

    def test_stray_writes(self):
        chance = random.Random(1)
        with self.path.open("r+b") as file:
            sound = os.pread(file.fileno(), self.path.stat().st_blocks * 512, 0)
            for _ in range(40):
                os.pwrite(file.fileno(), sound, 0)
                os.pwrite(file.fileno(), chance.randbytes(16),
                          chance.randrange(chance.choice([1600, len(sound) - 16])))
                report = self.show(status=None)
                self.assertEqual(report.status, 0 if "many" in report.maps else 1)
                self.assertEqual(report.counts("sound"), {(): 7})


@unittest.skipUnless(os.geteuid() == 0, "acting as a second user needs root")
class SecondUser(named_maps.TestCase):
    def as_nobody(self, *arguments, **options):
        self.dir.chmod(0o755)
        return self.run_command(shutil.copy(harness.TALLY, self.dir), *arguments, user=NOBODY,
                                group=NOBODY, extra_groups=[], **options)

    def test_is_denied(self):
        self.tally("add", "private", 7)
        for words in ["show"], ["add", "private"], ["clear", "private"], ["rm", "private"]:
            self.assertIn("Permission denied", self.as_nobody(*words, status=1).stderr)
        self.assertEqual(self.show().counts(), {(): 7})

    def test_in_the_group_may_only_read(self):
        self.tally("add", "shared", 7, env={"TALLY_GROUP": str(NOBODY)})
        own = {"TALLY_DIR": str(self.dir / "absent")}
        words = "show", "--dir", f"root={self.maps_dir}"
        self.assertIn("7  root", self.as_nobody(*words, env=own).stdout)
        self.assertIn("Permission denied", self.as_nobody(*words, "--reset", env=own, status=1).stderr)
        self.assertEqual(self.show().counts(), {(): 7})


harness.main()
