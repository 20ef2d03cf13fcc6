"""What the tests of the running agent share."""

import json
import os
import signal
import subprocess
import time

import harness
import named_maps

PATIENCE_SECONDS = 20 * harness.SLOWNESS


def servant_path():
    return harness.build("servant.c")


class Servant:
    """A run of tests/programs/servant.c."""

    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def end(self):
        self.process.stdin.close()
        return self.process.wait(PATIENCE_SECONDS)


class TestCase(named_maps.TestCase):
    def setUp(self):
        super().setUp()
        # However busy the machine is, a program starts with its rules.
        self.env["TALLY_WAIT_MS"] = str(PATIENCE_SECONDS * 1000)

    def spawn(self, *command, env=None, **options):
        process = self.enterContext(subprocess.Popen(
            [str(word) for word in command], env=self.env | (env or {}), cwd=self.dir, text=True,
            **options))
        self.addCleanup(process.kill)
        return process

    def until(self, condition):
        """Waits for a true value, and gives it."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            self.assertLess(time.monotonic(), deadline, f"timed out; the log has:\n{self.log()}")
            time.sleep(0.005)
        return value

    def log(self):
        path = self.dir / "agent.log"
        return path.read_text() if path.exists() else ""

    def start_agent(self, *options, rules=None, prefix=(), listen=("--listen=none",),
                    **process_options):
        """Gives the process once it is ready. `rules` are the lines of its --config."""
        if rules is not None:
            self.write_rules(*rules)
            options += ("--config", "rules.conf")
        with open(self.dir / "agent.log", "w") as log:
            agent = self.spawn(*prefix, harness.TALLY, "agent", *listen, *options,
                               stderr=log, **process_options)
        self.until(lambda: "is ready" in self.log() or agent.poll() is not None)
        self.assertIsNone(agent.poll(), self.log())
        return agent

    def stop_agent(self, agent, number=signal.SIGTERM):
        agent.send_signal(number)
        self.assertEqual(agent.wait(PATIENCE_SECONDS), -number if number == signal.SIGKILL else 0,
                         self.log())

    def pause(self, process):
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)

    def write_rules(self, *lines, name="rules.conf"):
        (self.dir / name).write_text("".join(f"{line}\n" for line in lines))
        return name

    def start_servant(self, *prefix, env=None):
        """Gives it once it has reached main()."""
        servant = Servant(self.spawn(*prefix, harness.TALLY, "run", servant_path(), env=env,
                                     stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        servant.ask("work", 0)
        return servant

    def status(self):
        return json.loads(self.tally("status", "--format=json").stdout)

    def saved(self):
        """The lines after the heading."""
        return self.tally("save", "-").stdout.splitlines()[1:]

    def programs(self, count):
        """Waits until just that many are counting, and gives them by pid."""
        def settled():
            programs = self.status()["programs"]
            return [row["state"] for row in programs] == ["counting"] * count and [programs]
        return {row["pid"]: row for row in self.until(settled)[0]}

    def total(self, name):
        return sum(self.show(name).counts().values())
