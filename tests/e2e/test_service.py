"""The agent as a systemd service: its notifications, and its units."""

import signal
import socket

import agents
import harness
import scrapes


@harness.needs_feature("SYSTEMD")
class Service(scrapes.TestCase):
    def setUp(self):
        super().setUp()
        self.manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.manager.bind(str(self.dir / "notify"))
        self.manager.settimeout(agents.PATIENCE_SECONDS)
        self.env["NOTIFY_SOCKET"] = str(self.dir / "notify")

    def notice(self):
        return self.manager.recv(4096).decode()

    def test_ready_reloading_and_stopping(self):
        agent = self.serve(rules=["a=work"])
        self.assertEqual(self.notice(), "READY=1")
        for rule, kept in ("b=work", "b=work"), ("c=work if (", "b=work"):
            self.write_rules(rule)
            agent.send_signal(signal.SIGHUP)
            self.assertRegex(self.notice(), r"^RELOADING=1\nMONOTONIC_USEC=\d+$")
            self.assertEqual(self.notice(), "READY=1")
            self.assertEqual(self.saved(), [kept])
        self.stop_agent(agent)
        self.assertEqual(self.notice(), "STOPPING=1")

    def test_an_agent_that_cannot_start_is_never_ready(self):
        self.tally("agent", "--listen=no port", status=1)
        self.manager.setblocking(False)
        self.assertRaises(BlockingIOError, self.notice)

    def test_watchdog(self):
        self.serve(env={"WATCHDOG_USEC": "100000"})
        self.assertEqual([self.notice() for _ in range(4)], ["READY=1"] + ["WATCHDOG=1"] * 3)

    @harness.needs("systemd-analyze")
    def test_units(self):
        for scope in "system", "user":
            text = (harness.BUILD / "systemd" / scope / "tally-agent.service").read_text()
            command = text.partition("ExecStart=")[2].split()[0]
            (self.dir / "tally-agent.service").write_text(text.replace(command, str(harness.TALLY)))
            result = self.run_command("systemd-analyze", f"--{scope}", "verify", "./tally-agent.service",
                                      env={"XDG_RUNTIME_DIR": str(self.dir)})
            self.assertNotIn("tally", result.stdout + result.stderr)


harness.main()
