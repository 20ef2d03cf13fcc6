"""The agent and its programs: live changes, and what programs do meanwhile."""

import errno
import os
import shutil
import signal
import socket
import subprocess
import time
import unittest
from pathlib import Path

import agents
import harness

NOBODY = 65534


def plugin(name="plugin_work"):
    return harness.build("guest/plugin.c", "-shared", "-fPIC", f"-DNAME={name}", name="plugin.so")


def wakeups(process):
    return [line for task in Path(f"/proc/{process.pid}/task").iterdir()
            for line in (task / "status").read_text().splitlines() if "ctxt_switches" in line]


class LiveControl(agents.TestCase):
    def test_enable_and_disable_are_in_force_when_they_return(self):
        self.start_agent()
        servant = self.start_servant()
        servant.ask("work", 1)
        self.assertEqual(self.tally("enable", "work,other").stdout,
                         "enabled work=work\nenabled other=other\n")
        servant.ask("work", 10)
        servant.ask("other", 20)
        self.assertEqual(self.tally("disable", "work").stdout, "disabled work=work\n")
        servant.ask("work", 100)
        servant.ask("other", 200)
        self.assertEqual(self.show().counts(), {"work": 10, "other": 220})

        self.tally("enable", "work")
        self.assertIn("in force already", self.tally("enable", " work ").stderr)
        self.tally("enable", "work sum arg0")
        self.tally("enable", "work  sum\targ0")
        servant.ask("work", 1000)
        self.assertEqual((self.total("work"), self.total("work_2")), (1010, 2000))
        self.assertIn("did you mean 'work'", self.tally("disable", "wrok", status=1).stderr)
        self.tally("disable", "work sum arg0", "other")
        self.assertEqual(self.saved(), ["work=work"])

        self.tally("rm", "work")
        servant.ask("work", 7)
        self.assertEqual(self.total("work"), 7)
        self.assertEqual(servant.end(), 0)

    def test_changes_under_busy_threads_leave_another_rule_exact(self):
        self.start_agent(rules=["other"])
        servant = self.start_servant()
        servant.ask("spin")
        for cycle in range(10):
            self.tally("enable", "changing=other" if cycle % 2 else "changing=work")
            self.tally("disable", "changing")
        calls = servant.ask("stop")
        self.assertEqual(self.total("other"), calls)
        self.assertTrue(0 < self.total("changing") < calls)
        self.assertEqual(servant.end(), 0)

    def test_many_rules_share_their_tables(self):
        agent = self.start_agent()
        servant = self.start_servant()
        self.tally("load", self.write_rules(*(f"map{i}=work" for i in range(200)), "other"))
        servant.ask("work", 3)
        servant.ask("other", 4)
        self.assertEqual([self.total(name) for name in ("map0", "map199", "other")], [3, 3, 4])
        for pid in agent.pid, servant.pid:
            self.assertLess(len(os.listdir(f"/proc/{pid}/fd")), 250)
            self.assertLess(Path(f"/proc/{pid}/maps").read_text().count("tally-patches"), 10)

    def test_a_rule_waits_for_its_library_and_follows_it(self):
        self.start_agent()
        servant = self.start_servant()
        warning = self.tally("enable", "plugin_work", "wrok").stderr
        self.assertIn("'plugin_work' is pending", warning)
        self.assertIn("did you mean 'work'", warning)
        self.assertEqual([rule["state"] for rule in self.status()["rules"]], ["pending"] * 2)
        for path in plugin(), plugin("stranger"), plugin():
            self.assertEqual(servant.ask("open", path), 0)
            servant.ask("plugin", 10)
            servant.ask("close")
        # The constructor and the destructor each make one call.
        self.assertEqual(self.total("plugin_work"), 24)
        self.assertEqual(self.status()["rules"][0], {
            "name": "plugin_work", "rule": "plugin_work=plugin_work", "state": "active",
            "sites_taken": 1, "sites_skipped": 0})

        servant.ask("open", plugin("stranger"))
        self.tally("enable", "stranger")
        servant.ask("plugin", 5)
        self.assertEqual((self.total("stranger"), self.total("plugin_work")), (5, 24))

    def test_a_semaphore_stays_up_until_the_last_rule_goes(self):
        self.start_agent(rules=["a=sdt:shop:sale"])
        servant = self.start_servant()
        self.assertTrue(servant.ask("sale", 1))
        self.tally("enable", "b=sdt:shop:sale")
        self.tally("disable", "a")
        self.assertTrue(servant.ask("sale", 10))
        self.tally("disable", "b")
        self.assertEqual(servant.ask("sale", 100), 0)
        self.assertEqual((self.total("a"), self.total("b")), (1, 10))

    def test_a_mistaken_rule_leaves_no_trace(self):
        self.start_agent(rules=["work"])
        servant = self.start_servant()
        for rule in "other sum nosuch", "strlen sum nosuch", "other sum", "work=other by arg0":
            with self.subTest(rule):
                self.assertEqual(self.tally("enable", rule, status=1).stdout, "")
                self.assertEqual(self.saved(), ["work=work"])
                self.assertEqual(list(self.show().maps), ["work"])
        self.write_rules("other", "", "other sum nosuch", name="new.conf")
        self.assertIn("new.conf:3: ", self.tally("load", "new.conf", status=1).stderr)
        self.assertIn("quotes", self.tally("enable", "other", "sum", "arg0", status=2).stderr)
        servant.ask("work", 3)
        self.assertEqual(self.show().counts(), {"work": 3})

    def test_a_rule_that_is_taken_back_removes_only_its_own_maps(self):
        self.start_agent()
        self.start_servant()
        self.tally("add", "jobs_unfinished", 7)
        self.tally("enable", "jobs=strlen sum nosuch", status=1)
        self.assertEqual(list(self.show().maps), ["jobs_unfinished"])

    def test_no_rule_fills_the_companion_of_another(self):
        self.start_agent()
        for first, second in ("a=work time", "a_unfinished=other"), ("b_unreadable=other", "b=work if arg0"):
            self.tally("enable", first)
            self.assertIn("belongs to the rule", self.tally("enable", second, status=1).stderr)
        self.assertEqual([rule["name"] for rule in self.status()["rules"]], ["a", "b_unreadable"])

    def test_what_a_program_skips_is_listed_while_the_rule_is_in_force(self):
        self.start_agent()
        self.assertEqual(self.start_servant().ask("spoil"), 0)
        self.assertIn("could not patch some sites", self.tally("enable", "other").stderr)
        self.assertRegex(self.tally("status").stdout, "other: its code differs")
        self.assertEqual(self.status()["rules"][0]["sites_skipped"], 1)
        self.tally("disable", "other")
        self.assertEqual(self.status().get("skipped", []), [])

    def test_a_stopped_program_is_named_and_obeys_later(self):
        self.start_agent()
        servant = self.start_servant()
        self.pause(servant.process)
        self.assertRegex(self.tally("enable", "work").stderr,
                         rf"^tally: \S+ \(pid {servant.pid}\) has not answered")
        self.assertEqual(self.status()["programs"][0]["state"], "lagging")
        servant.process.send_signal(signal.SIGCONT)
        self.programs(1)
        servant.ask("work", 4)
        self.assertEqual(self.total("work"), 4)


class Programs(agents.TestCase):
    def test_workers_and_daemons_follow_later_changes(self):
        self.start_agent(rules=["early=work"])
        master, daemon = self.start_servant(), self.start_servant()
        master.ask("work", 1)
        pids = {master.pid, daemon.ask("daemonise"), *(master.ask("fork") for _ in range(3))}
        self.tally("enable", "late=work")
        master.ask("workers", 10)
        daemon.ask("work", 100)
        self.tally("disable", "early")
        master.ask("workers", 1000)
        self.assertEqual((self.total("early"), self.total("late")), (131, 3130))
        self.assertEqual(set(self.programs(5)), pids)
        master.end()
        daemon.end()
        self.programs(0)

    def test_one_that_is_older_than_the_agent_obeys_its_first_enable(self):
        servant = self.start_servant()
        servant.ask("work", 1)
        self.start_agent()
        self.tally("enable", "work")
        servant.ask("work", 10)
        self.assertEqual(self.total("work"), 10)
        fresh = self.start_servant()
        programs = self.programs(2)
        self.assertTrue(programs[servant.pid]["began_unobserved"])
        self.assertFalse(programs[fresh.pid]["began_unobserved"])
        self.assertRegex(self.tally("status").stdout, rf"{servant.pid} .*began unobserved")

    def test_a_stopped_agent_holds_nobody_up(self):
        def starts_soon():
            start = time.monotonic()
            self.tally("run", "true")
            return time.monotonic() - start < 0.5

        agent = self.start_agent(rules=["work"])
        early = self.start_servant(env={"TALLY_WAIT_MS": "1000"})
        self.pause(agent)
        del self.env["TALLY_WAIT_MS"]
        late = self.start_servant()
        self.until(starts_soon)
        early.ask("work", 1000000)
        early.ask("open", plugin())
        agent.send_signal(signal.SIGCONT)
        self.assertTrue(self.programs(2)[late.pid]["began_unobserved"])
        late.ask("work", 1)
        self.assertEqual(self.total("work"), 1000001)
        self.assertEqual({Path(row["program"]).name for row in self.status()["unobserved"]}, {"true"})

    def test_a_program_whose_loader_cannot_be_watched_is_listed(self):
        self.start_agent(rules=["work"])
        self.start_servant(harness.build("guest/confine.c"), "no-exec-memory")
        [entry] = self.status()["unobserved"]
        self.assertEqual(Path(entry["program"]).name, "servant")
        self.assertIn("its loader could not be watched", entry["reason"])

    def test_a_program_with_no_room_for_maps_is_listed_once(self):
        self.start_agent(rules=["work", "malloc", "free"])
        self.start_servant(harness.build("guest/confine.c"), "no-maps")
        self.until(lambda: [row["state"] for row in self.status()["programs"]] == ["failed"])
        self.assertEqual([(row["reason"], row["count"]) for row in self.status()["unobserved"]
                          if "patches" not in row["reason"]],
                         [("the process could not set up its counters: Cannot allocate memory", 1)])

    def test_a_map_that_a_program_refuses_does_not_shift_counts_into_others(self):
        self.start_agent(rules=["a=work", "b=work sum 10", "c=work sum 100", "d=work sum 1000"])
        with open(self.maps_dir / "b.tally", "r+b", buffering=0) as damaged:
            first = damaged.read(1)
            os.pwrite(damaged.fileno(), b"?", 0)
            for _ in "planned afresh", "planned already":
                self.start_servant().ask("work", 1)
            os.pwrite(damaged.fileno(), first, 0)
        self.assertEqual((self.total("a"), self.total("b")), (2, 0))
        self.assertIn((self.total("c"), self.total("d")), [(0, 0), (200, 2000)])
        self.until(lambda: [row["count"] for row in self.status()["unobserved"]] == [2])

    def test_constructors_that_run_before_the_runtime_are_owned_up_to(self):
        self.start_agent(rules=["work"])
        first = harness.build("guest/plugin.c", "-shared", "-fPIC", "-Wl,-z,initfirst", name="libfirst.so")
        program = harness.build("servant.c", "-Wl,--no-as-needed", first)
        servant = agents.Servant(self.spawn(harness.TALLY, "run", program,
                                            stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        servant.ask("work", 3)
        self.assertTrue(self.programs(1)[servant.pid]["began_unobserved"])
        self.assertEqual(self.total("work"), 3)
        self.assertEqual([row["program"] for row in self.status()["unobserved"]], [str(first)])

    def test_a_rule_reads_no_page_directly_before_every_library_has_its_hooks(self):
        def library(*flags):
            return harness.build("own_unmapping.c", "-DLIBRARY", "-shared", "-fPIC", *flags)

        # These put time between libc's table and the one that matters.
        idle = [shutil.copy(library("-Dunmap=idle"), self.dir / f"idle{n}.so") for n in range(20)]
        program = harness.build("own_unmapping.c", "-Wl,--no-as-needed", "-lc", *idle, library())
        self.start_agent()
        process = self.spawn(harness.TALLY, "run", program, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process.stdout.readline()
        self.tally("enable", "look by str(arg0)")
        self.until(lambda: process.poll() is not None or self.total("look") > 100)
        process.stdin.close()
        self.assertEqual(process.wait(agents.PATIENCE_SECONDS), 0)

    def test_direct_reading_goes_on_after_a_change_of_rules(self):
        self.start_agent()
        process = self.spawn(harness.TALLY, "run", harness.build("bad_pointers.c"), "direct-later",
                             stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process.stdout.readline()
        for name in "first", "second":
            self.tally("enable", f'{name}=look if str(arg0) == "good"')
        process.communicate("\n")
        self.assertEqual((self.total("first"), self.total("second")), (8, 8))

    def test_earlier_runs_of_a_program_do_not_hide_an_unobserved_one(self):
        self.start_agent(rules=["work"])
        for prefix in (), (), ("env", "-i"):
            self.tally("run", *prefix, agents.servant_path(), input="work 1\n")
        self.assertEqual([row["program"] for row in self.status()["unobserved"]],
                         [str(agents.servant_path())])

    def test_it_may_enter_a_user_namespace(self):
        if self.run_command(agents.servant_path(), input="unshare\n").stdout != "0\n":
            self.skipTest("user namespaces are not allowed")
        self.start_agent(rules=["work"])
        servant = self.start_servant()
        self.assertEqual(errno.errorcode.get(servant.ask("unshare")), None)
        self.programs(1)
        self.tally("enable", "other")
        servant.ask("work", 2)
        servant.ask("other", 3)
        self.assertEqual(self.show().counts(), {"work": 2, "other": 3})

    @harness.needs("unshare")
    def test_two_with_one_pid_are_kept_apart(self):
        apart = ("unshare", "--user", "--map-current-user", "--pid", "--fork", "--kill-child")
        if self.run_command(*apart, "true", status=None).returncode:
            self.skipTest("pid namespaces are not allowed")
        self.start_agent()
        first, second = self.start_servant(*apart), self.start_servant(*apart)
        self.tally("enable", "work by pid")
        first.ask("work", 1)
        first.end()
        self.programs(1)
        self.tally("enable", "other")
        second.ask("work", 10)
        second.ask("other", 5)
        self.assertEqual(self.show().counts(), {("work", "1"): 11, "other": 5})

    def test_at_its_limit_the_agent_refuses_programs_and_serves_the_rest(self):
        self.start_agent(rules=["work"], preexec_fn=harness.limits(NOFILE=64))
        servants = [self.start_servant() for _ in range(50)]
        self.assertGreater(self.status()["agent"]["connections_refused"], 0)
        self.assertRegex(self.log(), "refused a connection.*Too many open files")
        for _ in range(30):  # as programs are that have yet to say who they are
            self.enterContext(socket.socket(socket.AF_UNIX)).connect(str(self.maps_dir / "agent.sock"))
        self.tally("enable", "other")
        servants[0].ask("other", 3)
        self.assertEqual(self.total("other"), 3)
        for servant in servants[:-1]:
            servant.end()
        self.assertTrue(self.programs(1)[servants[-1].pid]["began_unobserved"])

    def test_short_lives_are_counted_and_leave_nothing(self):
        agent = self.start_agent(rules=["work"])

        def descriptors_after(count):
            for _ in range(count):
                self.tally("run", agents.servant_path(), input="work 7\n")
            self.programs(0)
            return len(os.listdir(f"/proc/{agent.pid}/fd"))

        first = descriptors_after(1)
        self.assertLessEqual(descriptors_after(30), first + 1, "one may be that of the status")
        self.assertEqual(self.total("work"), 31 * 7)
        self.assertIn(f"pending: it matches {agents.servant_path()}", self.tally("enable", "other").stderr)


class TheAgentItself(agents.TestCase):
    def test_idle_it_never_wakes(self):
        def sleeps_on():
            before = wakeups(agent)
            time.sleep(0.5)
            return wakeups(agent) == before

        agent = self.start_agent()
        self.start_servant()
        self.tally("enable", "work")
        self.until(sleeps_on)

    def test_there_is_one_or_none(self):
        self.assertIn("no agent is running", self.tally("status", status=1).stderr)
        agent = self.start_agent(rules=["work"])
        self.assertIn("another agent", self.tally("agent", status=1).stderr)
        self.assertEqual(self.saved(), ["work=work"])
        self.stop_agent(agent, signal.SIGINT)
        self.assertIn("no agent is running", self.tally("enable", "work", status=1).stderr)

    @unittest.skipUnless(os.geteuid() == 0, "needs root, to be another user")
    def test_another_user_is_refused_whatever_the_modes(self):
        self.start_agent(rules=["work"])
        tally = shutil.copy(harness.TALLY, self.dir)
        for path in self.dir, self.maps_dir:
            path.chmod(0o755)
        for mode in 0o600, 0o666:
            (self.maps_dir / "agent.control").chmod(mode)
            self.run_command(tally, "disable", "work", user=NOBODY, status=1)
        self.assertEqual(self.saved(), ["work=work"])
        self.assertEqual(self.status()["agent"]["connections_refused"], 1)


if __name__ == "__main__":
    harness.main()
