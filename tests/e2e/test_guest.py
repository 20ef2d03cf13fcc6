"""The runtime inside other programs: exact counts, and no change to what they do."""

import os
import re
import unittest
from pathlib import Path

import harness
from harness import SLOWNESS

LOADER = {"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"}[harness.MACHINE]


def processes(*flags):
    return harness.build("guest/processes.c", *flags)


def plugin(*flags, name="libplugin.so"):
    return harness.build("guest/plugin.c", "-shared", "-fPIC", *flags, name=name)


class Case(harness.TestCase):
    def assert_exact(self, report, counts):
        self.assertEqual(report.counts(), counts)
        self.assertEqual(report.skipped, {})
        self.assertEqual(report.document.get("unobserved", []), [])

    def assert_as_printed(self, *command, **options):
        report = self.stat("work", *command, **options)
        self.assert_exact(report, {"work": int(report.stdout)})


class ThreadsAndProcesses(Case):
    def test_threads_that_migrate(self):
        self.assert_as_printed(processes(), "threads", 20 // SLOWNESS)

    def test_a_program_that_is_not_position_independent(self):
        self.assert_as_printed(processes("-no-pie"), "threads", 2)

    def test_children_that_race_with_a_thread(self):
        for kind in "fork", "vfork", "clone":
            with self.subTest(kind):
                self.assert_as_printed(processes(), "forks", kind)

    def test_spawn_system_popen_and_exec(self):
        self.assert_exact(self.stat("work", processes(), "spawns"), {"work": 45})

    def test_a_cleared_or_changed_environment_is_followed_and_stays_as_it_was(self):
        for change in "-i", "-i A=1 LD_PRELOAD=libm.so.6 B=2", "-i TALLY_STAT=":
            script = f"env {change} /bin/sh -c '{processes()} once 3; /usr/bin/env; {processes()} auxiliary'"
            report = self.stat("work", "sh", "-c", script)
            self.assert_exact(report, {"work": 3})
            self.assertEqual(report.stdout, self.run_command("sh", "-c", script).stdout)

    def test_an_exec_through_the_syscall_function_is_followed_or_listed(self):
        self.assert_exact(self.stat("work", processes(), "raw_exec", processes(), "once", 3), {"work": 3})
        report = self.stat("work", processes(), "raw_exec", processes("-static"), "once", 3)
        [entry] = report.document["unobserved"]
        self.assertIn("statically linked", entry["reason"])

    def test_a_program_with_another_loader_is_not_given_the_runtime(self):
        loader = self.dir / "loader"
        loader.symlink_to(LOADER)
        foreign = processes(f"-Wl,--dynamic-linker={loader}")
        report = self.stat("read", "env", foreign, "preload", env={"LD_PRELOAD": "libm.so.6"})
        self.assertEqual(report.stdout, "libm.so.6\n")
        [entry] = report.document["unobserved"]
        self.assertIn("another C library", entry["reason"])

    def test_counts_outlive_sigkill(self):
        self.assert_exact(self.stat("work", processes(), "killed", 1000, status=137), {"work": 1000})

    def test_a_daemon_is_followed(self):
        self.assert_exact(self.stat("work", processes(), "daemonise", 500), {"work": 1000})

    def test_signal_handlers(self):
        self.assert_as_printed(processes(), "signals", 50_000_000 // SLOWNESS)

    def test_a_count_is_a_restartable_sequence(self):
        self.assert_as_printed(processes(), "aborts")

    def test_threads_that_have_yet_to_register_for_rseq(self):
        at_start = self.stat("__ctype_init", processes(), "once", 0).counts()["__ctype_init"]
        report = self.stat("__ctype_init", processes(), "new-threads", 2000 // SLOWNESS)
        self.assert_exact(report, {"__ctype_init": at_start + int(report.stdout)})

    def test_many_programs_at_once(self):
        script = f"for i in $(seq {100 // SLOWNESS}); do {processes()} once 7 & done; /bin/true; wait"
        self.assert_exact(self.stat("work", "sh", "-c", script), {"work": 700 // SLOWNESS})

    @unittest.skipIf(harness.MACHINE == "aarch64" and " atomics " not in Path("/proc/cpuinfo").read_text(),
                     "without LSE, no atomic loop ends under single steps")
    def test_single_stepping(self):
        report = self.stat("work", processes(), "single-step", 5, status=None)
        if report.status == 77:
            self.skipTest("ptrace is not allowed")
        self.assertEqual(report.status, 0)
        self.assert_exact(report, {"work": 6})

    def test_a_program_run_by_the_loader(self):
        report = self.stat("work", LOADER, processes(), "once", 3)
        self.assert_exact(report, {"work": 3})


class WithoutRseq(Case):
    ROUNDS = max(5 // SLOWNESS, 1)

    def test_the_switch(self):
        self.assert_as_printed(processes(), "threads", self.ROUNDS, env={"TALLY_NO_RSEQ": "1"})

    def test_the_system_call_is_missing(self):
        self.assert_as_printed(harness.build("guest/confine.c"), "no-rseq", processes(), "threads", self.ROUNDS)

    def test_the_program_keeps_its_own_registration(self):
        report = self.stat("work", processes(), "own-rseq", 1000,
                           env={"GLIBC_TUNABLES": "glibc.pthread.rseq=0"})
        self.assert_exact(report, {"work": 1000})

    def test_both_kinds_of_writer_at_once(self):
        calls = 20_000_000 // SLOWNESS**2
        run = f"{processes()} once {calls}"
        report = self.stat("work", "sh", "-c", f"{run} & TALLY_NO_RSEQ=1 {run}; wait")
        self.assert_exact(report, {"work": 2 * calls})


class Libraries(Case):
    """A plugin makes one call in its constructor and one in its destructor."""

    RULES = ["plugin_work", "plugin_pick", "sdt:plugin:work"]

    def load(self, rules, *arguments, **options):
        return self.stat(rules, harness.build("guest/loading.c"), *arguments, **options)

    def each(self, count):
        return {"plugin_work": count, "plugin_pick": count, "plugin:work": count}

    def test_constructors_and_destructors_of_a_linked_library(self):
        program = processes("-Wl,--no-as-needed", plugin())
        self.assert_exact(self.stat(self.RULES, program, "once", 0), self.each(2))

    def test_a_library_that_is_initialised_before_the_runtime(self):
        library = plugin("-Wl,-z,initfirst")
        report = self.stat(["plugin_work", "work"], processes("-Wl,--no-as-needed", library), "once", 3)
        self.assertEqual((report.counts(), report.skipped), ({"plugin_work": 1, "work": 3}, {}))
        [entry] = report.document["unobserved"]
        self.assertEqual(entry["program"], str(library))
        self.assertIn("initfirst", entry["reason"])

    def test_a_thousand_reloads_leak_nothing(self):
        rounds = 1000 // SLOWNESS**2
        report = self.load(self.RULES, "cycle", rounds, plugin())
        self.assert_exact(report, self.each(10 * rounds))
        self.assertLessEqual(int(report.stdout), 2)

    def test_another_library_takes_the_address(self):
        other = plugin("-DNAME=other_work", name="libother.so")
        report = self.load(["plugin_work", "other_work by n=arg0 < 4"], "cycle", 3, plugin(), other)
        self.assert_exact(report, {"plugin_work": 30, ("other_work", "1"): 18, ("other_work", "0"): 12})

    def test_another_namespace(self):
        self.assert_exact(self.load(self.RULES, "namespaces", plugin()), self.each(20))

    def test_a_library_keeps_its_own_run_path(self):
        inner = plugin("-DNAME=other_work", name="libother.so")
        outer = plugin(f"-Wl,-rpath,$ORIGIN/../{inner.parent.name}")
        self.assert_exact(self.load("other_work", "nested", outer, inner.name), {"other_work": 10})

    def test_no_descriptor_thread_or_errno_shows(self):
        bare = self.run_command(harness.build("guest/loading.c"), "look-around", plugin())
        report = self.load(self.RULES, "look-around", plugin())
        self.assertEqual(report.stdout, bare.stdout)
        self.assert_exact(report, self.each(10))

    def test_a_thread_that_writes_to_a_closed_output(self):
        self.assert_exact(self.load(self.RULES, "closed-output", plugin()), self.each(10))

    def test_a_library_that_could_not_be_told_of(self):
        report = self.load("main", "no-descriptors", plugin())
        [entry] = report.document["unobserved"]
        self.assertEqual(entry["program"], str(plugin()))
        self.assertIn("no descriptor", entry["reason"])

    def test_a_sandbox_that_hides_whether_a_library_is_relocated(self):
        report = self.load("plugin_pick", "no-madvise", plugin())
        self.assertEqual(report.skipped, {})
        self.assertEqual(sum(report.counts().values()) + report.maps["plugin_pick"]["dropped"], 10)

    def test_no_memory_within_reach(self):
        # The loader would need spare room for any greater alignment.
        library = plugin(f"-Wl,-z,max-page-size={os.sysconf('SC_PAGESIZE')}")
        segments = self.run_command("readelf", "-lW", library).stdout
        end = max(int(line.split()[2], 16) + int(line.split()[5], 16)
                  for line in segments.splitlines() if line.split()[:1] == ["LOAD"])
        report = self.load("plugin_work", "crowded", library, end)
        self.assertEqual(report.counts(), {})
        self.assertIn("within a jump's reach", report.skipped["plugin_work"])


class Manners(Case):
    def test_the_runtime_calls_no_libc_function_once_it_has_patched(self):
        symbols = self.run_command("nm", "-D", harness.PRELOAD).stdout
        imports = set(re.findall(r" [Uw] (\w+)", symbols))
        at_start_only = {"getauxval", "__libc_stack_end", "environ", "__environ", "_r_debug"}
        self.assertLessEqual(imports - at_start_only, {"__rseq_offset", "__rseq_size", "__stack_chk_fail", "__stack_chk_guard"})
        self.assertEqual([name for name in re.findall(r" [TDBW] (\w+)", symbols)
                          if not re.fullmatch(r"unshare|setns|set\w*[ug]id|(set|init)groups", name)],
                         ["__asan_default_options", "tally_join"])

    def test_our_own_calls_are_not_counted(self):
        rules = "elf:libc.so.6:mmap,elf:libc.so.6:recvmsg,elf:libc.so.6:mprotect,elf:libc.so.6:getpid"
        report = self.stat(rules, harness.build("guest/loading.c"), "nested", plugin(f"-Wl,-rpath,{plugin().parent}"), plugin().name)
        self.assertEqual(set(report.counts().values()), {0})

    def test_a_replacement_allocator_in_the_users_preload(self):
        allocator = harness.build("guest/allocator.c", "-shared", "-fPIC", name="liballocator.so")
        report = self.stat(["elf:liballocator.so:malloc", "elf:liballocator.so:free", "mmap", "munmap"],
                           processes(), "threads", 1, env={"LD_PRELOAD": str(allocator)})
        allocations, frees = map(int, report.stderr.splitlines()[0].split())
        self.assertGreater(allocations, 0)
        self.assertEqual((report.counts()["malloc"], report.counts()["free"]), (allocations, frees))

    def test_every_function_of_libc_at_once(self):
        report = self.stat(["elf:libc.so.6:*", "work"], processes(), "spawns")
        self.assertEqual(report.counts()["work"], 45)
        self.assertEqual(report.counts()["popen"], 1)

    def test_registers_red_zone_and_errno(self):
        program = harness.build("guest/registers.c")
        expected = self.run_command(program).stdout
        for env in {}, {"TALLY_NO_RSEQ": "1"}:
            for rules in ["scale*,leaf*", "sdt:test:*"], ["scale* time", "sdt:test:leaf by arg0, str(arg1)"]:
                report = self.stat(rules, program, env=env)
                self.assertEqual(report.stdout, expected)
                self.assertEqual(sum(report.counts().values()) % 5000, 0)
                self.assertGreaterEqual(sum(report.counts().values()), 10000)

    def test_a_ban_on_changing_code_is_respected(self):
        report = self.stat("work", harness.build("guest/confine.c"), "no-exec-memory", processes(), "threads", 1)
        self.assertEqual(report.stdout, "800000\n")
        self.assertEqual(report.counts(), {})
        self.assertIn("security policy", report.skipped["work"])

    def test_no_page_is_left_writable_and_executable(self):
        maps = self.stat("elf:libc.so.6:*", "cat", "/proc/self/maps").stdout
        self.assertIn("libtally-preload.so", maps)
        self.assertNotIn("rwx", maps)

    def test_sanitizers(self):
        for kind in "address", "thread":
            with self.subTest(kind):
                program = processes(f"-fsanitize={kind}")
                # Older sanitizers cannot live with the randomness of newer kernels' layouts.
                if self.run_command("setarch", "-R", program, "once", 1, status=None).returncode:
                    self.skipTest(f"-fsanitize={kind} does not work here")
                report = self.stat("work", "setarch", "-R", program, "threads", 1)
                self.assert_exact(report, {"work": 800000})
                self.assertEqual(report.stderr, "")

    @harness.needs("gdb")
    def test_a_debugger_still_sees_libraries_load(self):
        report = self.stat("plugin_work", "gdb", "-batch", "-nx", "-ex", "set breakpoint pending on",
                           "-ex", "break plugin_run", "-ex", "run", "-ex", "delete", "-ex", "continue",
                           "--args", harness.build("guest/loading.c"), "cycle", 1, plugin())
        self.assertRegex(report.stdout, r"Breakpoint 1, .*plugin_run")
        self.assertEqual(report.counts(), {"plugin_work": 10})

    @unittest.skipUnless(os.getuid() == 0, "only root can become another user")
    def test_a_privileged_program_that_links_the_runtime_ignores_the_environment(self):
        command = processes("-Wl,--no-as-needed", harness.PRELOAD, f"-Wl,-rpath,{harness.LIBS}"), "once", 1
        env = {"TALLY_SOCKET": "none", "TALLY_ABI": "wrong"}
        self.assertIn("TALLY_ABI", self.run_command(*command, env=env).stderr)
        self.assertEqual(self.run_command("setpriv", "--ruid=65534", *command, env=env).stderr, "")

    def test_the_runtime_is_idle_without_an_agent(self):
        env = {"LD_PRELOAD": str(harness.PRELOAD), "TALLY_STAT": f"@tally-test-{os.getpid()}"}
        self.assertEqual(self.run_command(processes(), "threads", 1, env=env).stdout, "800000\n")


harness.main()
