"""Rules and the C API together, in programs and on machines that get in their way."""

import os
import resource
import struct
import subprocess

import agents
import harness
import scrapes

COUNTS = 1000
CPUS = len(os.sched_getaffinity(0))
needs_plain_program = harness.unsanitized("the program would need more than it is allowed")


def program(*flags):
    return harness.build("guest/surroundings.c", *flags, *harness.linked_with("tally"))


class Case(scrapes.TestCase):
    def take(self, name):
        """The total of a map, which then starts again."""
        report = self.show("--reset", name)
        self.assertEqual(report.maps[name]["dropped"], 0)
        return sum(report.counts().values())

    def check_under_stat(self, expected, *command, rule="work", **options):
        report = self.stat(rule, *command, flags=["--strict"], **options)
        self.assertEqual((sum(report.counts().values()), self.take("api")), (expected, expected))
        return report.stdout

    def check_under_agent(self, expected, *command):
        self.tally("run", *command)
        self.assertEqual((self.take("work"), self.take("api")), (expected, expected))

    def start(self, *command, prefix=()):
        return agents.Servant(self.spawn(*prefix, harness.TALLY, "run", *command,
                                         stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def with_possible_cpus(self, cpus):
        """A prefix for a command that is to see that list in sysfs."""
        (self.dir / "possible").write_text(f"{cpus}\n")
        prefix = ("unshare", "--mount", *["--map-current-user", "--keep-caps"] * (os.geteuid() != 0),
                  "sh", "-c", 'mount --bind possible /sys/devices/system/cpu/possible && exec "$@"', "sh")
        if self.run_command(*prefix, "true", status=None).returncode:
            self.skipTest("cannot mount in a namespace")
        return prefix


class Processors(Case):
    def test_libcs_rseq_area_is_used_and_the_kernels_fields_are_left_alone(self):
        if self.run_command(program(), "rseq-area", status=None).returncode == 77:
            self.skipTest("there is no rseq")
        self.take("api")
        self.assertEqual(self.check_under_stat(COUNTS * COUNTS, program(), "rseq-area"), "rseq\n")

    def test_debuggers_are_told_of_the_sequences(self):
        sections = self.run_command("readelf", "--wide", "--sections", program()).stdout
        for name in "__rseq_cs", "__rseq_cs_ptr_array", "__rseq_exit_point_array":
            self.assertIn(f" {name} ", sections)

    def test_rseq_and_getcpu_are_forbidden(self):
        lost = program("-DWITHOUT_GETCPU")
        self.assertEqual(self.check_under_stat(CPUS * COUNTS, lost, "forbid-rseq", lost, "cpus"), "atomic\n")

    def test_the_status_says_who_adds_atomically(self):
        self.start_agent()
        usual = self.run_command(program(), "cpus").stdout.strip()
        expected = {self.start_servant().pid: usual,
                    self.start_servant(env={"TALLY_NO_RSEQ": "yes"}).pid: "atomic",
                    self.start_servant(env={"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}).pid: "atomic"}
        self.assertEqual({pid: row["add_method"] for pid, row in self.programs(3).items()}, expected)
        self.assertEqual(self.tally("status").stdout.count("(no rseq)"), list(expected.values()).count("atomic"))

    def test_sysfs_shows_too_few_cpus_or_a_list_with_gaps(self):
        for cpus, count in ("0", 1), ("0-3,8-11", 12):
            prefix = self.with_possible_cpus(cpus)
            self.check_under_stat(CPUS * COUNTS, *prefix, program(), "cpus")
            with self.file_of("api").open("rb") as file:
                self.assertEqual(struct.unpack("<12xI", file.read(16)), (count,))
            self.tally("rm", "api")

    @harness.unsanitized("so many processes take too long")
    def test_500_programs_and_256_cpus_fit_in_1024_descriptors(self):
        prefix = self.with_possible_cpus("0-255")
        self.start_agent(rules=["work"], prefix=prefix,
                         preexec_fn=harness.limits(NOFILE=1024))
        crowd = self.start(program(), "crowd", 499, prefix=prefix)
        crowd.process.stdout.readline()
        self.programs(500)
        self.assertEqual(self.status()["agent"]["connections_refused"], 0)
        self.assertEqual(crowd.end(), 0)
        self.assertEqual((self.take("work"), self.take("api")), (499, 499))
        for entry in self.show("--info").maps.values():
            self.assertLess(entry["bytes"], 65536 + 2 * CPUS * resource.getpagesize())


class Programs(Case):
    def test_all_descriptors_are_closed_and_their_numbers_used_again(self):
        self.start_agent(rules=["work"])
        for way in "close", "closefrom", "close_range", "system call":
            closer = self.start(program(), "descriptors", way)
            closer.ask()
            self.tally("enable", "late=work")
            closer.ask()
            self.assertEqual(list(self.programs(1)), [closer.pid])
            self.tally("disable", "late")
            self.assertEqual(closer.end(), 0)
            self.assertEqual([self.take(name) for name in ("work", "api", "late")],
                             [2 * COUNTS, 2 * COUNTS, COUNTS])

    @needs_plain_program
    def test_user_namespaces_can_be_made_and_joined(self):
        if self.run_command("unshare", "--user", "true", status=None).returncode:
            self.skipTest("user namespaces are not allowed")
        self.check_under_stat(3 * COUNTS, program(), "namespaces")
        self.start_agent(rules=["work"])
        self.check_under_agent(3 * COUNTS, program(), "namespaces")

    @needs_plain_program
    def test_a_filter_that_kills_needs_to_allow_only_what_the_manual_lists(self):
        keys = 50000
        for env in {}, {"TALLY_NO_RSEQ": "1"}:
            for rule in "work", "work by arg0", "work hist arg0", "work by arg0 % 100 time":
                self.tally("rm", "api", status=None)
                self.check_under_stat(keys, program(), "sandbox", keys, rule=rule, env=env)
        self.start_agent(rules=["work by arg0"])
        self.check_under_agent(keys, program(), "sandbox", keys)

    @needs_plain_program
    def test_threads_count_on_while_the_process_exits(self):
        self.stat("work by arg0", program(), "exit")
        self.start_agent(rules=["work by arg0"])
        self.tally("run", program(), "exit")

    def test_a_ban_on_changing_code_leaves_pages_as_they_were_and_the_api_counting(self):
        command = harness.build("guest/confine.c"), "no-exec-memory", program(), "permissions"
        report = self.stat("work", *command)
        self.assertEqual((list(report.skipped), self.take("api")), (["work"], COUNTS))
        self.assertEqual(report.stdout, self.run_command(*command).stdout)
        self.assertIn("r-xp", report.stdout)

    def test_a_string_on_a_page_of_a_file_that_has_yet_to_be_read(self):
        (self.dir / "text").write_text("from a file")
        self.assertEqual(self.stat("look by str(arg0)", program(), "untouched", "text").counts(),
                         {("look", "from a file"): 1})

    def test_slow_paths_on_an_allocator_and_the_clock_in_new_threads(self):
        allocator = harness.build("guest/allocator.c", "-shared", "-fPIC", name="liballocator.so")
        rules = ["a=elf:liballocator.so:malloc by arg0, caller", "b=elf:liballocator.so:free by tid",
                 "c=mmap by arg1 time", "d=clock_gettime time", "e=work by tid time"]
        report = self.stat(rules, harness.build("guest/processes.c"), "threads", 1,
                           env={"LD_PRELOAD": str(allocator)})
        totals = [sum(report.counts(name).values()) for name in "abcde"]
        self.assertEqual(totals[:2], [int(word) for word in report.stderr.split()[:2]])
        # A stack for each thread at most, and none of our own calls.
        self.assertIn(totals[2], range(1, 9))
        self.assertEqual(totals[3:], [0, int(report.stdout)])

    def test_slow_paths_in_signal_handlers(self):
        report = self.stat(["keys=work by arg0 % 100000", "times=work time"],
                           harness.build("guest/processes.c"), "signals", 300000)
        self.assertEqual([sum(report.counts(name).values()) for name in report.maps], [int(report.stdout)] * 2)

    def test_programs_with_sanitizers_are_patched_as_they_run(self):
        self.start_agent(rules=["work"])
        for kind in "address", "thread":
            command = "setarch", "-R", harness.build("servant.c", f"-fsanitize={kind}")
            if self.run_command(*command, status=None).returncode:
                self.skipTest(f"-fsanitize={kind} does not work here")
            servant = self.start(*command)
            servant.ask("work", 3)
            self.tally("enable", "other by arg0", "all=elf:libc.so.6:*")
            servant.ask("other", 4)
            self.assertEqual(servant.end(), 0)
            self.assertEqual((self.take("work"), self.take("other")), (3, 4))
            self.tally("disable", "other", "all")

    def test_a_library_with_go_code_is_left_alone(self):
        (self.dir / "go.c").write_text('__attribute__((section(".gopclntab"))) char table[16] = { 1 };\n')
        library = harness.build("guest/plugin.c", self.dir / "go.c", "-shared", "-fPIC", name="libgo.so")
        report = self.stat(["plugin_work", "plugin_run time", "main"],
                           harness.build("guest/loading.c"), "cycle", 1, library)
        self.assertEqual(report.counts(), {"main": 1})
        self.assertEqual({event: " Go " in reason for event, reason in report.skipped.items()},
                         {"plugin_work": True, "plugin_run": True})


class Series(Case):
    def test_more_sites_than_slots(self):
        report = self.stat(["m=look", "m=work", "m=main"], program(), "cpus", flags=["--capacity=2"])
        hits = {"look": 0, "work": CPUS * COUNTS, "main": 1}
        kept = report.counts()
        self.assertEqual(len(kept), 2)
        self.assertEqual(kept, {name: hits[name] for name in kept})
        self.assertEqual(report.maps["m"]["dropped"], sum(hits.values()) - sum(kept.values()))

    @harness.unsanitized("the leak checker needs the /proc of its own namespace")
    def test_two_processes_with_one_pid_have_their_own_shares_of_a_live_gauge(self):
        apart = "unshare", "--user", "--map-current-user", "--pid", "--fork", "--kill-child"
        if self.run_command(*apart, "true", status=None).returncode:
            self.skipTest("pid namespaces are not allowed")
        first, second = (self.start(program(), "live-gauge", amount, prefix=apart) for amount in (1, 10))
        self.assertEqual((first.ask(), second.ask(), self.total("busy")), (1, 1, 11))
        first.end()
        self.assertEqual(self.total("busy"), 10)

    def test_a_site_that_has_yet_to_be_hit_is_scraped_as_zero(self):
        self.serve(rules=["other", "sizes=other hist arg0"])
        self.start_servant()
        values = self.scrape()
        self.assertEqual([values[f'{name}{{event="other"}}'] for name in ("other_total", "sizes_count")], [0, 0])

    def test_histograms_of_one_name_with_other_bounds_are_kept_apart(self):
        self.run_command(program(), "histogram", 10)
        self.run_command(program(), "histogram", 20, env={"TALLY_DIR": "web"})
        self.serve("--dir=web")
        metrics = self.checked()
        self.assertEqual(metrics.values("sizes_bucket", "le"), {"10": 1, "+Inf": 1})
        self.assertEqual(metrics.values("sizes_web_bucket", "le"), {"20": 1, "+Inf": 1})
        self.assertIn("sizes@web", metrics.values("tally_notes", "event"))


harness.main()
