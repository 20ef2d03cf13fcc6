"""The agent on D-Bus: a private dbus-daemon, and busctl as the client."""

import json
import os
import subprocess
import unittest

import harness
import scrapes

NOBODY = 65534
TARGET = "org.tally.Agent", "/org/tally/Agent", "org.tally.Agent1"
CONFIG = """<busconfig>
  <listen>{address}</listen>
  <policy context="default">
    <allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>"""


@harness.needs_feature("SYSTEMD")
@harness.needs("dbus-daemon")
@harness.needs("busctl")
class Bus(scrapes.TestCase):
    def setUp(self):
        super().setUp()
        self.dir.chmod(0o755)
        self.bus_address = f"unix:path={self.dir}/bus"
        self.env |= {f"DBUS_{kind}_BUS_ADDRESS": self.bus_address for kind in ("SYSTEM", "SESSION")}
        (self.dir / "bus.conf").write_text(CONFIG.format(address=self.bus_address))
        self.bus = self.spawn("dbus-daemon", "--nofork", "--config-file=bus.conf", "--print-address",
                              stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.bus.stdout.readline()

    def join(self, bus=None):
        return self.serve("--dbus", bus or self.bus_address)

    def busctl(self, *words, **options):
        return self.run_command("busctl", f"--address={self.bus_address}", "--json=short", *words, **options)

    def call(self, method, *argument):
        return json.loads(self.busctl("call", *TARGET, method, *["s"] * len(argument), *argument).stdout)["data"]

    def refusal(self, method, *argument, **options):
        return self.busctl("call", *TARGET, method, *["s"] * len(argument), *argument, status=1, **options).stderr

    def test_nothing_is_joined_by_default(self):
        self.serve()
        self.assertIn("org.tally.Agent was not provided", self.refusal("ListMaps"))

    def test_buses_by_name(self):
        for name in "system", "session":
            agent = self.join(name)
            self.assertEqual(self.call("ListMaps"), [[]])
            self.stop_agent(agent)

    def test_maps(self):
        self.fill("server")
        self.tally("add", "hits", "code=200", "path=/", 5, "--capacity=1")
        self.tally("add", "hits", "code=404", "path=/", 2, status=1)
        self.join()
        self.assertIn(["hits", "counter", ["code", "path"]], *self.call("ListMaps"))
        self.assertEqual(self.call("ReadMap", "hits"), ["counter", ["code", "path"], 2, [[["200", "/"], 5, 0, 0, []]]])
        self.assertEqual(self.call("ReadMap", "depth"), ["gauge", [], 0, [[[], -3, 0, 0, []]]])
        self.assertEqual(self.call("ReadMap", "request_seconds")[3],
                         [[["GET"], 3, 2002000001, 0, [[10**6, 1], [10**7, 1], [2**64 - 1, 1]]]])
        self.assertIn("did you mean 'hits'", self.refusal("ReadMap", "hist"))
        self.assertIn("cannot name a map", self.refusal("ReadMap", "../hits"))
        self.assertIn('<arg type="t" name="dropped" direction="out"/>',
                      self.busctl("introspect", "--xml-interface", *TARGET[:2]).stdout)

    def test_text_that_the_bus_would_refuse(self):
        self.tally("add", "odd\udcfe", "k=a")
        self.tally("add", "odd", "k=\udcff\ufffe\n日")
        self.join()
        self.assertEqual([name for name, _, _ in self.call("ListMaps")[0]], ["odd", "odd\\xfe"])
        self.assertEqual(self.call("ReadMap", "odd")[3][0][0], ["\\xff\\xef\\xbf\\xbe\n日"])

    def test_a_map_too_large_for_a_message(self):
        self.fill("keys", 700000)
        self.join()
        self.assertIn("700000 series, more than the 30 MiB", self.refusal("ReadMap", "many"))
        self.assertEqual(self.call("ListMaps"), [[["many", "counter", ["key"]]]])

    def test_rules(self):
        agent, servant = self.join(), self.start_servant()
        self.assertEqual(self.call("EnableRule", "calls=work"), [[["calls", "calls=work"]], ""])
        servant.ask("work", 4)
        self.assertEqual(self.call("ListRules"), [[["calls", "calls=work"]]])
        self.assertEqual(self.call("DisableRule", "calls")[0], [["calls", "calls=work"]])
        servant.ask("work", 4)
        self.assertEqual(self.call("ReadMap", "calls")[3], [[["work"], 4, 0, 0, []]])
        self.assertIn("calls", self.refusal("DisableRule", "calls"))
        self.assertIn("^", self.refusal("EnableRule", "work if ("))
        self.assertEqual(self.saved(), [])
        self.stop_agent(agent)

    @unittest.skipUnless(os.geteuid() == 0, "acting as a second user needs root")
    def test_a_second_user_is_denied(self):
        self.tally("add", "private")
        self.join()
        for call in ["ListMaps"], ["ReadMap", "private"], ["ListRules"], ["EnableRule", "work"], ["DisableRule", "a"]:
            self.assertRegex(self.refusal(*call, user=NOBODY, group=NOBODY, extra_groups=[]),
                             "Access denied|only user 0 and root")
        self.assertEqual(self.call("ListRules"), [[]])

    def test_a_bus_that_cannot_be_joined_is_a_failure(self):
        self.join()
        for bus, cause in {self.bus_address: "another agent has it", f"{self.bus_address}2": "No such file",
                           "sytem": "is not system, session or an address"}.items():
            result = self.tally("agent", "--listen=none", "--dbus", bus, env={"TALLY_DIR": "second"}, status=1)
            self.assertIn(cause, result.stderr)

    def test_the_agent_outlives_the_bus(self):
        agent = self.join()
        self.bus.kill()
        self.until(lambda: "the bus has gone" in self.log())
        self.assertEqual(self.get().status, 200)
        self.stop_agent(agent)


harness.main()
