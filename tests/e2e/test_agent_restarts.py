"""The agent's restarts, and the checkpoints that outlast a reboot."""

import os
import shutil
import signal
import socket
import unittest

import agents
import harness


class Restarts(agents.TestCase):
    def test_counting_goes_on_and_the_next_agent_takes_over(self):
        agent = self.start_agent(rules=["early=work"])
        servant = self.start_servant()
        self.tally("enable", "--capacity=9", "late=work sum arg0")
        rules = self.saved()
        servant.ask("spin")
        for number in signal.SIGKILL, signal.SIGTERM:
            self.stop_agent(agent, number)
            before = self.total("early")
            self.until(lambda: self.total("early") > before)
            agent = self.start_agent("--config", "rules.conf")
            self.assertEqual(self.saved(), rules)
            self.assertFalse(self.programs(1)[servant.pid]["began_unobserved"])
        calls = servant.ask("stop")
        self.tally("disable", "early")
        servant.ask("work", 1)
        self.assertEqual((self.total("early"), self.total("late")), (calls, 2 * calls + 2))
        self.assertEqual(servant.end(), 0)

    @unittest.skipUnless(os.geteuid() == 0, "needs root, to be another user")
    def test_programs_that_gave_up_root_find_the_next_agent(self):
        self.maps_dir.chmod(0o700)
        agent = self.start_agent(rules=["early=work"])
        master = self.start_servant()
        self.assertEqual(master.ask("become", 65534), 0)
        master.ask("fork")
        self.programs(2)
        self.stop_agent(agent, signal.SIGKILL)
        self.start_agent()
        self.programs(2)
        self.tally("load", self.write_rules("late=work"))
        master.ask("work", 1)
        master.ask("workers", 10)
        self.assertEqual((self.total("early"), self.total("late")), (0, 11))

        troubles = (self.maps_dir / "agent.troubles").stat()
        with socket.socket(socket.AF_UNIX) as stranger:
            stranger.connect(f"\0tally-agent-{troubles.st_dev}-{troubles.st_ino}")
            self.until(lambda: self.status()["agent"]["connections_refused"] == 1)

    def test_what_went_uncounted_is_remembered_with_the_counts(self):
        def unobserved():
            return [row["program"] for row in self.status().get("unobserved", [])]

        agent = self.start_agent(rules=["work"])
        self.tally("run", "env", "-i", agents.servant_path(), input="work 1\n")
        self.stop_agent(agent, signal.SIGKILL)
        agent = self.start_agent()
        self.assertEqual(unobserved(), [str(agents.servant_path())])
        self.stop_agent(agent)
        (self.maps_dir / "agent.troubles").write_text("damaged")
        self.start_agent()
        self.assertEqual(unobserved(), [])

    def test_a_changed_config_outranks_the_kept_rules(self):
        agent = self.start_agent(rules=["work"])
        servant = self.start_servant()
        self.stop_agent(agent, signal.SIGKILL)
        self.stop_agent(self.start_agent(rules=["other"]))
        self.assertIn("disabled work=work", self.log())
        self.start_agent()
        self.programs(1)
        servant.ask("work", 1)
        servant.ask("other", 2)
        self.assertEqual(self.show().counts(), {"work": 0, "other": 2})

    def test_a_kept_rule_whose_map_has_changed_is_left_out(self):
        self.stop_agent(self.start_agent(rules=["work", "other"]))
        self.tally("rm", "work")
        self.tally("add", "work")
        self.start_agent()
        self.assertIn("left out work=work", self.log())
        self.assertEqual(self.saved(), ["other=other"])


class Checkpoints(agents.TestCase):
    def start(self, *options, **more):
        return self.start_agent("--state-dir", "state", *options, **more)

    def start_and_stop(self):
        self.stop_agent(self.start())

    def reboot(self):
        shutil.rmtree(self.maps_dir)
        self.maps_dir.mkdir()

    def everything(self):
        return [self.text(name) for name in ("json", "prometheus")]

    def test_every_kind_of_map_reads_the_same_after_a_reboot(self):
        self.fill("server")
        self.fill("keys", 2000)
        self.tally("clear", "many", "sizes")
        self.fill("server")
        self.fill("keys", 700)
        self.tally("rm", "busy")
        for _ in range(3):
            self.tally("add", "--saturate", "large", 2**63 - 1)
            self.tally("add", "--width=32", "narrow", "a=\udcff", "b=", -2**30)
        for key in "abc":
            self.tally("add", "--capacity=1", "full", f"key={key}", 5, status=int(key != "a"))
        agent = self.start(rules=["work"])
        before = self.everything()
        self.stop_agent(agent)
        self.reboot()
        self.start()
        self.assertEqual(self.everything(), before)
        self.assertEqual(self.saved(), ["work=work"])
        self.tally("add", "large", -2**63)
        self.assertEqual(self.total("large"), 2**63 - 1)

    def test_totals_are_added_once_to_what_programs_counted_first(self):
        self.tally("add", "hits", "key=old", 100)
        self.tally("add", "hits", "key=both", 100)
        self.fill("server")
        self.start_and_stop()
        self.start_and_stop()
        self.reboot()
        self.tally("add", "hits", "key=new", 1)
        self.tally("add", "hits", "key=both", 1)
        self.fill("server")
        for number in signal.SIGKILL, signal.SIGTERM, signal.SIGTERM:
            self.stop_agent(self.start(), number)
            self.assertEqual(self.show("hits").counts(), {"old": 100, "both": 101, "new": 1})
            self.assertEqual((self.total("sizes"), self.total("depth")), (2000, -3))

    def test_a_restore_that_was_cut_short_is_finished_not_repeated(self):
        self.tally("add", "first", 5)
        self.tally("add", "second", 7)
        self.start_and_stop()
        self.reboot()
        self.stop_agent(self.start(), signal.SIGKILL)
        mark, = self.maps_dir.glob("agent.totals-*")
        mark.rename(f"{mark}.partly")
        self.tally("rm", "second")
        self.tally("add", "first", 1)
        self.start()
        self.assertEqual((self.total("first"), self.total("second")), (6, 7))

    def test_a_removed_map_does_not_come_back(self):
        self.tally("add", "gone", 5)
        self.tally("add", "anew", 5)
        self.start_and_stop()
        self.tally("rm", "gone", "anew")
        self.tally("add", "anew", 1)
        self.start()
        self.assertEqual((list(self.show().maps), self.total("anew")), (["anew"], 1))

    def test_they_are_taken_as_time_passes_but_not_of_an_emptied_directory(self):
        self.tally("add", "hits", 5)
        agent = self.start("--checkpoint=10ms")
        self.until(lambda: "checkpoint_time" in self.status()["agent"])
        self.assertIn("another agent keeps", self.tally(
            "agent", "--state-dir=state", env={"TALLY_DIR": str(self.dir / "maps")}, status=1).stderr)
        self.pause(agent)
        self.reboot()
        agent.send_signal(signal.SIGCONT)
        self.until(lambda: "has been emptied" in self.log())
        self.stop_agent(agent, signal.SIGKILL)
        self.start()
        self.assertEqual(self.total("hits"), 5)

    def test_a_damaged_one_is_reported_and_kept(self):
        self.tally("add", "hits", 5)
        self.start_and_stop()
        path = self.dir / "state" / "checkpoint"
        good = path.read_bytes()
        for number, bad in enumerate((b"", good[:-1], good.replace(b"hits", b"hats")), 1):
            self.reboot()
            path.write_bytes(bad)
            self.start_and_stop()
            self.assertIn(f"is damaged; it is kept as state/checkpoint.kept-{number}", self.log())
            self.assertEqual(path.with_suffix(f".kept-{number}").read_bytes(), bad)
            self.assertEqual(self.show().maps, {})

    def test_totals_that_no_longer_suit_their_map_are_kept(self):
        self.tally("add", "hits", "path=/", 5)
        self.tally("add", "fine", 2)
        self.start_and_stop()
        self.reboot()
        self.tally("add", "hits", "code=200", 1)
        self.start_and_stop()
        self.assertIn("cannot restore the map 'hits'", self.log())
        self.assertTrue((self.dir / "state" / "checkpoint.kept-1").exists())
        self.assertEqual((self.total("hits"), self.total("fine")), (1, 2))


if __name__ == "__main__":
    harness.main()
