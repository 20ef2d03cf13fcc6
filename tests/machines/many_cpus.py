"""A machine with 64 CPUs on 4 nodes, that boots on one. Only for scripts/check many-cpus."""

import json
import os
import resource
import subprocess
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
import harness  # noqa: E402

CPUS, NODE_CPUS = 64, 16
OFFLINE = {5, 22, 23, 47, 62}
ONLINE = set(range(CPUS)) - OFFLINE
PAGE = resource.getpagesize()
SMALL_MACHINE_COSTS = harness.BUILD / "small-machine-costs.json"

if not os.environ.get("TALLY_TEST_EMULATED"):
    sys.exit("This switches CPUs off, so it runs only in an emulated machine.")


def switch(cpu, state):
    Path(f"/sys/devices/system/cpu/cpu{cpu}/online").write_text(str(state))


def allowance(name):
    if name.startswith("256 maps"):
        return 256 // 4  # Each has a table of 8 bytes a CPU, which takes 1 in 8 into another page.
    if "instructions" in name:
        return 2 * CPUS  # A reader looks at a word for every 32 CPUs.
    return CPUS // 2


class Case(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.program = harness.build("many_cpus.c", "-Wl,-z,now", *harness.linked_with("tally"))

    def run_on(self, cpus, *arguments):
        return self.run_command("taskset", "-c", ",".join(map(str, cpus)), self.program, *arguments)

    def show(self, *arguments):
        process = self.tally("show", "--format", "json", *arguments)
        report = harness.Report(process, json.loads(process.stdout))
        self.assertEqual([name for name, entry in report.maps.items() if entry["dropped"]], [])
        return report

    def take_memory(self):
        """The bytes of all maps, which are then removed."""
        paths = list(self.maps_dir.iterdir())
        total = sum(path.stat().st_blocks * 512 for path in paths)
        for path in paths:
            path.unlink()
        return total

    def cost_of(self, name, *command):
        self.run_command("strace", "-f", "-o", "calls", *command)
        calls = [line for line in (self.dir / "calls").read_text().splitlines()
                 if "resumed>" not in line]
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        self.run_command(*command)
        faults = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt - before
        return {f"{name}: system calls": len(calls), f"{name}: page faults": faults}

    def costs(self):
        start, read = map(int, self.run_command(self.program, "steps").stdout.split())
        self.take_memory()
        costs = {"opening and adding: instructions": start, "reading: instructions": read}
        costs |= self.cost_of("256 maps", self.program, "small")
        costs |= self.cost_of("tally show", harness.TALLY, "show")
        costs |= self.cost_of("tally stat", harness.TALLY, "stat", "-e", "malloc", "--", "true")
        return costs | {"256 maps: pages": self.take_memory() // PAGE}


class SmallMachine(Case):
    def test_record_costs(self):
        self.assertEqual(Path("/sys/devices/system/cpu/possible").read_text(), "0-3\n")
        SMALL_MACHINE_COSTS.write_text(json.dumps(self.costs()))


class BeforeOtherCpusRun(Case):
    def test_starting_and_reading_cost_what_they_do_on_a_small_machine(self):
        self.assertEqual(Path("/sys/devices/system/cpu/possible").read_text(), "0-63\n")
        small = json.loads(SMALL_MACHINE_COSTS.read_text())
        for name, cost in self.costs().items():
            print(f"# {name}: {small[name]} with 4 possible CPUs, {cost} with 64")
            with self.subTest(name):
                self.assertLess(cost - small[name], allowance(name))


class WithManyCpus(Case):
    @classmethod
    def setUpClass(cls):
        for cpu in sorted(ONLINE - {0}):
            switch(cpu, 1)
        os.sched_setaffinity(0, ONLINE)

    def test_totals_are_exact_under_migration_and_hot_plug(self):
        command = [harness.TALLY, "stat", "-o", "report.json", "-e", "hit", "--", self.program,
                   "migrate", str(CPUS)]
        with subprocess.Popen(command, cwd=self.dir, env=self.env, text=True, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as process:
            self.assertEqual(process.stdout.readline(), "moving\n")
            for cpu, state in (47, 1), (20, 0), (20, 1):
                switch(cpu, state)
            hits = int(process.communicate(timeout=harness.TIMEOUT_SECONDS)[0])
        switch(47, 0)
        self.assertEqual(process.returncode, 0)
        probed = json.loads((self.dir / "report.json").read_text())["maps"]
        self.assertEqual([row["value"] for entry in probed for row in entry["series"]], [hits])
        self.assertEqual(sum(self.show("keyed").counts().values()), hits)
        by_cpu = self.show("--per-cpu", "hits").counts()
        self.assertEqual(sum(by_cpu.values()), hits)
        print(f"# {hits} hits on {len(by_cpu)} CPUs")
        self.assertGreater(len(by_cpu), CPUS // 2)
        self.assertLessEqual({int(cpu) for cpu in by_cpu}, ONLINE | {47})

    def test_a_large_map_lies_on_the_nodes_that_write_it(self):
        cpus = 1, 2, 17, 18, 33, 34, 49, 50
        lines = [line.split() for line in self.run_on(cpus, "large").stdout.splitlines()]
        print("# node and percentage of local cells:", *map(":".join, sorted(lines)))
        self.assertEqual(sorted(int(node) for node, _ in lines), [cpu // NODE_CPUS for cpu in cpus])
        # Chance gives 25. The first 4,096 of the 30,000 keys share their pages, which leaves 86.
        self.assertGreaterEqual(sum(int(local) for _, local in lines) / len(cpus), 70)
        self.assertEqual(Counter(self.show().counts().values()), {len(cpus): 30000})

    def test_per_node_knows_the_node_of_a_cpu_that_has_gone(self):
        switch(62, 1)
        self.run_on(ONLINE | {62}, "small")
        switch(62, 0)
        self.assertEqual(self.show("--per-node", "small0").counts(), {
            ("x", str(node)): sum(cpu + 1 for cpu in ONLINE | {62} if cpu // NODE_CPUS == node)
            for node in range(CPUS // NODE_CPUS)})

    def test_memory_follows_the_cpus_that_wrote(self):
        def memory(cpus, job):
            self.run_on(cpus, job)
            size = self.take_memory()
            print(f"# {job}, written by {len(cpus)} CPUs: {size // 1024} KiB")
            return size

        self.assertLessEqual(memory([63], "small"), 256 * max(2 * 4096, PAGE))
        self.assertLessEqual(memory(ONLINE, "small"), 256 * max(4 * 4096, PAGE))
        cells = 30000 * 8
        one = memory([63], "large")
        self.assertLess(one, 30000 * 80 + cells)
        self.assertLess(memory([0, 16, 32, 48, 63], "large") - one, 4 * cells * 2)


harness.main()
