"""The writers and the agent as processes, and which rules each writer is sure to have.

A belief is withdrawn before anything is done that could make it false. It is given only on Tally's
word: a change that returned without a warning, a status of `counting`, or a start under an agent.
"""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import threading
import time
from pathlib import Path

import harness
from books import RULES, THREADS, Belief, Order

PATIENCE_SECONDS = 60


class Fault(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Fault(complaint)


def until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        require(time.monotonic() < deadline, f"waited in vain for {what}")
        time.sleep(0.002)
    return value


def tally(*arguments, check=True, **options):
    result = subprocess.run([harness.TALLY, *arguments], capture_output=True, text=True,
                            timeout=PATIENCE_SECONDS, **options)
    require(not check or result.returncode == 0, f"tally {' '.join(arguments)}: {result.stderr}")
    return result


def rule_lines(names):
    return [f"{name}={RULES[name]}" for name in sorted(names)]


class Writer:
    """The process in a seat."""

    def __init__(self, number, seat, is_preloaded, beliefs, seed):
        self.number, self.seat, self.is_preloaded = number, seat, is_preloaded
        self.pidfd = self.child = None
        self.beliefs = {}
        self.is_connected = False  # to the present agent, which therefore waits for it to obey
        self.image = 0
        seat.pid = seat.is_ready = seat.order = 0
        seat.seed = seed
        self.believe(beliefs if is_preloaded else dict.fromkeys(RULES, Belief.OFF))

    def believe(self, beliefs):
        """Rules that are left out become unsure."""
        for i, name in enumerate(RULES):
            old, new = self.seat.beliefs[i], beliefs.get(name, Belief.UNSURE)
            if old % len(Belief) != new:
                self.seat.beliefs[i] = old - old % len(Belief) + len(Belief) + new
        self.beliefs = dict(beliefs)

    def keep_beliefs(self, still_true):
        if self.is_preloaded:
            self.believe(dict(self.beliefs.items() & still_true))

    def signal(self, number):
        signal.pidfd_send_signal(self.pidfd, number)

    def has_ended(self, patience=0):
        return bool(select.select([self.pidfd], [], [], patience)[0])

    def await_that(self, condition, what):
        until(lambda: condition() or self.has_ended(), f"writer {self.seat.pid} to {what}")
        require(not self.has_ended(), f"writer {self.seat.pid} died by itself")

    def bury(self):
        require(self.has_ended(PATIENCE_SECONDS), f"writer {self.seat.pid} does not end")
        # Its parent may be another writer.
        with contextlib.suppress(ChildProcessError):
            self.child.wait() if self.child else os.waitid(os.P_PIDFD, self.pidfd, os.WEXITED)
        os.close(self.pidfd)

    def has_listener(self):
        return len(os.listdir(f"/proc/{self.seat.pid}/task")) > THREADS


class Crew:
    """One thread may handle the writers, one the agent and one the rules."""

    def __init__(self, books, directory):
        self.books, self.directory = books, directory
        here = Path(__file__).parent
        self.program = harness.build(here / "writer.c", here / "updates.c",
                                     *harness.linked_with("tally"))
        self.lifeline, self._held_open = os.pipe()
        self.lock = threading.Lock()
        self.writers = {}
        self.agent = self.url = None
        self.era = 0  # odd while there is an agent
        self.rule_sets = [{"all"}]  # the agent has one of these
        self.log = directory / "agent.log"
        (directory / "rules").write_text("\n".join(rule_lines({"all"})))

    def _agreed(self):
        """What is true whichever rules the agent has."""
        return set.intersection(*({(name, Belief.ON if name in rules else Belief.OFF)
                                   for name in RULES} for rules in self.rule_sets))

    def _at_start(self):
        return self._agreed() if self.era % 2 else set()

    def _seat(self, number, is_preloaded, beliefs, seed):
        writer = Writer(number, self.books.seats[number], is_preloaded, dict(beliefs), seed)
        self.writers[number] = writer
        return writer

    def start(self, number, is_preloaded, env, seed):
        with self.lock:
            writer = self._seat(number, is_preloaded, self._at_start(), seed)
        prefix = [harness.TALLY, "run"] if is_preloaded else []
        writer.child = subprocess.Popen([*prefix, self.program, self.directory / "books", str(number)],
                                        env=os.environ | env, stdin=self.lifeline)
        writer.seat.pid = writer.child.pid
        writer.pidfd = os.pidfd_open(writer.child.pid)

    def order(self, writer, order):
        writer.seat.order = order
        writer.await_that(lambda: not writer.seat.order, f"obey {order.name}")

    def beget(self, parent, order, number, seed):
        with self.lock:
            beliefs = parent.beliefs if order == Order.FORK else self._at_start()
            child = self._seat(number, parent.is_preloaded, beliefs, seed)
        parent.seat.child = number
        self.order(parent, order)
        child.pidfd = os.pidfd_open(child.seat.pid)

    def execute(self, writer):
        with self.lock:
            writer.keep_beliefs(self._at_start())
            writer.is_connected = writer.seat.is_ready = False
            writer.image += 1
        writer.seat.order = Order.EXEC

    def remove(self, writer):
        writer.bury()
        with self.lock:
            del self.writers[writer.number]

    def start_agent(self):
        with open(self.log, "w") as log:
            self.agent = subprocess.Popen(
                [harness.TALLY, "agent", "--listen=0", "--config", self.directory / "rules",
                 "--state-dir", self.directory / "state", "--checkpoint=300ms"], stderr=log)
        until(lambda: "is ready" in self.log.read_text() or self.agent.poll() is not None, "an agent")
        require(self.agent.poll() is None, "the agent did not start")
        with self.lock:
            self.url = re.search(r"serving (\S+)", self.log.read_text())[1]
            self.era += 1

    def end_agent(self, number):
        with self.lock:
            self.era += 1
            for writer in self.writers.values():
                writer.is_connected = False
                if not writer.seat.is_ready:
                    writer.keep_beliefs(set())
        self.agent.send_signal(number)
        status = self.agent.wait(PATIENCE_SECONDS)
        require(status == (-number if number == signal.SIGKILL else 0), f"the agent ended with {status}")

    def _ask(self, era, *arguments, **options):
        """Gives None if it failed for want of the agent of that era."""
        result = tally(*arguments, check=False, **options)
        require(result.returncode == 0 or era % 2 == 0 or era != self.era,
                f"tally {' '.join(arguments)}: {result.stderr}")
        return None if result.returncode else result

    def _connected(self):
        return {(writer, writer.image) for writer in self.writers.values() if writer.is_connected}

    def change_rules(self, rules, *arguments, **options):
        """Runs a command that leads to those rules, and says whether it succeeded."""
        with self.lock:
            self.rule_sets.append(rules)
            for writer in self.writers.values():
                writer.keep_beliefs(self._agreed())
            era, connected = self.era, self._connected()
        result = self._ask(era, *arguments, **options)
        if not result:
            return False
        with self.lock:
            self.rule_sets = [rules]
            for writer, _ in connected & self._connected() if not result.stderr else ():
                writer.believe(dict(self._agreed()))
        return True

    def confirm(self):
        """Learns from the agent's status which rules it has, and who obeys them."""
        with self.lock:
            era = self.era
            ready = {(writer, writer.image) for writer in self.writers.values() if writer.seat.is_ready}
        if not (result := self._ask(era, "status", "--format=json")):
            return None
        status = json.loads(result.stdout)
        rules = {rule["name"] for rule in status["rules"]}
        states = {program["pid"]: program["state"] for program in status["programs"]}
        require(rules in self.rule_sets, f"the agent has {rules}, not one of {self.rule_sets}")
        require(not status.get("skipped") and "failed" not in states.values(), result.stdout)
        with self.lock:
            if era % 2 == 0 or era != self.era:
                return None
            self.rule_sets = [rules]
            for writer in self.writers.values():
                if (writer, writer.image) in ready and states.get(writer.seat.pid) == "counting":
                    writer.is_connected = True
                    writer.believe(dict(self._agreed()))
        return status

    def dismiss(self):
        for writer in self.writers.values():
            with contextlib.suppress(OSError, TypeError):
                writer.signal(signal.SIGKILL)
                writer.bury()
        if self.agent:
            self.agent.kill()
            self.agent.wait()
