"""What the agent's /metrics shows."""

import concurrent.futures
import json
import os
import random
import re
import shutil
import subprocess
import threading
import time
import unittest
import urllib.parse
import urllib.request
from pathlib import Path

import consumers
import harness
import named_maps
import scrapes

PROMETHEUS = shutil.which("prometheus") or shutil.which(harness.BUILD / "tools" / "prometheus")


class Values(scrapes.TestCase):
    def test_every_kind_with_the_health_of_the_agent(self):
        self.fill("server")
        self.tally("add", "full", "k=a", 1, "--capacity=1")
        self.tally("add", "full", "k=b", 5, status=1)
        self.serve(rules=["calls=work", "later=no_such_function"])
        self.start_servant().ask("work", 7)
        metrics = self.checked()
        self.assertEqual(metrics.values("calls_total", "event"), {"work": 7})
        self.assertEqual(metrics.values("depth"), {(): -3})
        self.assertEqual(metrics.values("request_seconds_bucket", "le"),
                         {"0.001": 1, "0.01": 2, "0.1": 2, "+Inf": 3})
        self.assertEqual(metrics.values("tally_dropped_total", "map")["full"], 5)
        for name, value in {"programs": 1, "rules": 2, "pending_rules": 1, "taken_sites": 1,
                            "unreadable_maps": 0, "registrations_total": 1}.items():
            self.assertEqual(metrics.values(f"tally_agent_{name}"), {(): value}, name)

    def test_what_can_fall_is_no_counter_and_times_are_seconds(self):
        self.serve(rules=["signed=work sum arg0", "named_total=work sum arg0", "took=work time",
                          "unsigned=work sum (size_t)arg0", "both=work", "both=work sum -1"])
        self.start_servant().ask("work", 3)
        expected = {"signed": "gauge", "named_total": "unknown", "unsigned_total": "counter",
                    "both": "gauge", "took_seconds_sum": "histogram", "took_unfinished": "gauge"}
        shown = consumers.Metrics(self.text("openmetrics"))
        for metrics in self.checked(), shown:
            self.assertEqual({name: metrics.types.get(name) for name in expected}, expected)
            self.assertEqual(metrics.values("took_seconds_count", "event"), {"work": 3})
            self.assertLess(metrics.values("took_seconds_sum", "event")["work"], 10)

    def test_a_rule_cannot_change_what_an_exported_map_means(self):
        self.serve(rules=["calls=work", "sizes=work hist arg0"])
        self.assertIn("never falls", self.tally("enable", "calls=work sum arg0", status=1).stderr)
        self.tally("disable", "sizes")
        self.assertIn("another unit", self.tally("enable", "sizes=work time", status=1).stderr)

    def test_types_outlast_a_reboot(self):
        self.stop_agent(self.serve("--state-dir=state", rules=["took=work time"]))
        shutil.rmtree(self.maps_dir)
        self.serve("--state-dir=state")
        self.assertIn(b"# TYPE took_seconds histogram\n", self.get().body)
        self.assertIn(b"# TYPE took_unfinished gauge\n", self.get().body)

    def test_default_buckets_are_the_same_whatever_was_observed(self):
        self.fill("server")
        self.serve()
        metrics = self.checked()
        sizes, huge = (metrics.values(f"{name}_bucket", "le") for name in ("sizes", "huge"))
        self.assertEqual(list(sizes), list(huge))
        self.assertEqual(sizes, {"0": 0, "+Inf": 1000} | {str(2**n): min(2**n, 1000) for n in range(41)})

    def test_counters_never_fall_while_others_reset_them(self):
        self.serve()
        writer = self.spawn(named_maps.fill_maps(), "threads", 200)
        seen, total, last = [], 0, False
        while not last:
            last = writer.poll() is not None
            total += sum(self.show("--reset", "hits_total", status=None).counts().values())
            values = self.scrape()
            seen.append((values.get("hits_total", 0), values.get("spread_count", 0)))
        self.assertEqual((total, seen[-1]), (1600000, (1600000, 1600000)))
        for column in zip(*seen):
            self.assertEqual(list(column), sorted(column))

    def test_scrapes_and_checkpoints_go_on_while_rules_and_maps_change(self):
        agent = self.serve("--state-dir=state", "--checkpoint=10ms", "--hide-idle=1h", rules=["steady=work"])
        servant = self.start_servant()

        def change():
            for _ in range(10):
                self.tally("enable", "passing=work time")
                servant.ask("work", 3)
                self.tally("rm", "passing")
                self.tally("disable", "passing")

        with concurrent.futures.ThreadPoolExecutor() as pool:
            changing, seen, last = pool.submit(change), [], False
            while not last:
                last = changing.done()
                seen.append(self.scrape()['steady_total{event="work"}'])
            changing.result()
        self.assertEqual((seen, seen[-1]), (sorted(seen), 30))
        self.stop_agent(agent)

    def test_idle_series_are_hidden_only_on_request(self):
        other = {"TALLY_DIR": str(self.dir / "other")}
        for env in None, other:
            self.tally("add", "hits", "k=busy", env=env)
            self.tally("add", "hits", "k=idle", env=env)
        self.fill("server")
        self.serve("--hide-idle=50ms", "--dir=other")
        self.assertEqual(len([name for name in self.scrape() if name.startswith("hits_total")]), 4)
        time.sleep(0.06)
        self.tally("add", "hits", "k=new")
        self.tally("add", "hits", "k=busy", env=other)
        values = self.scrape()
        self.assertEqual({name: values[name] for name in values if name.startswith(("hits", "depth", "sizes"))},
                         {'hits_total{source="local",k="new"}': 1, 'depth{source="local"}': -3,
                          'hits_total{source="other",k="busy"}': 2})
        self.assertEqual(values['tally_omitted_series{map="hits"}'], 3)


class Sources(scrapes.TestCase):
    def test_are_labelled_and_may_come_later(self):
        self.tally("add", "hits", 1)
        self.serve("--dir=web=later")
        self.assertIn("later: No such file", *self.checked().values("tally_notes", "text"))
        self.tally("add", "hits", 2, env={"TALLY_DIR": "later"})
        metrics = self.checked()
        self.assertEqual(metrics.values("hits_total", "source"), {"local": 1, "web": 2})
        self.assertEqual(metrics.values("tally_dropped_total", "source"), {"local": 0, "web": 0})
        self.assertEqual(metrics.values("tally_agent_unreadable_maps"), {(): 0})

    def test_clashes_are_kept_apart_and_reported(self):
        self.fill("server", env={"TALLY_DIR": "web"})
        for name in "depth", "db.reads", "db_reads_total", "tally_agent_registrations":
            self.tally("add", name, 4)
        self.tally("add", "odd", "k=\udcff", 1)
        self.tally("add", "odd", "k=\\xff", 2)
        self.serve("--dir=web")
        metrics = self.checked()
        self.assertEqual(metrics.values("odd_total", "k"), {"\\xff": 3})
        self.assertEqual(metrics.values("depth_web", "source"), {"web": -3})
        self.assertEqual(metrics.values("tally_agent_registrations_total"), {(): 0})
        self.assertEqual(set(metrics.values("tally_notes", "event")),
                         {"odd", "depth@web", "db.reads", "tally_agent_registrations"})


class ChangingFiles(scrapes.TestCase):
    def setUp(self):
        super().setUp()
        self.tally("add", "sound", 7)
        self.fill("keys", 5000)
        self.agent = self.serve()
        self.path = self.file_of("many")
        self.assertEqual(self.scrape()['many_total{key="9"}'], 10)

    def mapped(self):
        return Path(f"/proc/{self.agent.pid}/maps").read_text()

    def test_a_map_that_is_made_again_is_read_afresh(self):
        self.tally("rm", "many")
        self.tally("add", "many", "other=a", 3)
        self.assertEqual(self.checked().values("many_total", "other"), {"a": 3})

    def test_a_removed_map_is_let_go_without_another_scrape(self):
        self.assertIn("many.tally", self.mapped())
        self.tally("rm", "many")
        self.until(lambda: "many.tally" not in self.mapped())
        self.assertIn("sound.tally", self.mapped())
        self.assertNotIn(b"many_total", self.get().body)

    def test_a_damaged_map_is_set_aside_and_reported(self):
        with self.path.open("r+b") as file:
            file.write(b"garbage")
        metrics = self.checked()
        self.assertEqual(metrics.values("sound_total"), {(): 7})
        self.assertEqual(metrics.values("many_total", "key"), {})
        self.assertEqual(metrics.values("tally_agent_unreadable_maps"), {(): 1})
        self.assertRegex(*metrics.values("tally_notes", "text"), "map 'many' .*damaged")

    def test_harm_during_scrapes_costs_only_that_map(self):
        chance, done, size = random.Random(1), threading.Event(), self.path.stat()
        with self.path.open("rb") as file:
            sound = file.read(size.st_blocks * 512)

        def harm():
            while not done.is_set():
                with open(self.maps_dir / "draft", "wb", buffering=0) as file:
                    file.write(sound)
                    file.truncate(size.st_size)
                    os.rename(file.name, self.path)
                    time.sleep(chance.random() / 500)
                    if chance.random() < 0.5:
                        file.truncate(chance.randrange(len(sound)))
                    else:
                        os.pwrite(file.fileno(), chance.randbytes(64), chance.randrange(len(sound)))

        thread = threading.Thread(target=harm)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(done.set)
        for _ in range(200):
            body = self.get().body
            self.assertIn(b"\nsound_total 7\n", body)
            is_reported = b"\ntally_agent_unreadable_maps 1\n" in body
            self.assertEqual(b"\nmany_total{" in body, not is_reported)
        self.stop_agent(self.agent)


@unittest.skipUnless(PROMETHEUS, "prometheus is not installed")
class Fleet(scrapes.TestCase):
    def start_machine(self, calls):
        self.env["TALLY_DIR"] = str(self.dir / f"machine{calls}")
        self.serve(rules=["calls=work", f"sizes=work hist {calls}"])
        self.start_servant().ask("work", calls)
        return "%s:%d" % self.address

    def test_prometheus_adds_up_three_agents(self):
        targets = [self.start_machine(calls) for calls in (1, 20, 300)]
        config, count = re.subn(r"\S+\.example:\d+", lambda _: targets.pop(),
                                (harness.SOURCE / "examples" / "prometheus.yml").read_text())
        self.assertEqual(count, 3)
        (self.dir / "prometheus.yml").write_text(config.replace("15s", "200ms"))
        log = self.dir / "prometheus.log"
        with log.open("w") as file:
            self.spawn(PROMETHEUS, "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                       "--web.listen-address=127.0.0.1:0", "--scrape.discovery-reload-interval=100ms",
                       stdout=subprocess.DEVNULL, stderr=file)
        self.until(lambda: "ready to receive" in log.read_text())
        address = self.until(lambda: re.search(r'"Listening on" address=(127\S+)', log.read_text()))[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def query(text):
            with direct.open(f"http://{address}/api/v1/query?query={urllib.parse.quote(text)}") as reply:
                return [float(row["value"][1]) for row in json.load(reply)["data"]["result"]]

        self.until(lambda: query("sum(up)") == [3])
        self.assertEqual(query("sum without (instance) (calls_total)"), [321])
        self.assertEqual(query('sum(sizes_bucket{le="32"})'), [21])
        self.assertEqual(query("histogram_quantile(1, sum by (le) (sizes_bucket))"), [512])


harness.main()
