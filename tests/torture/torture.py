"""Everything at once, in rounds of a second, with the accounts settled after each.

The seed fixes what each actor and writer chooses, but not how the kernel interleaves them.
"""

import argparse
import collections
import concurrent.futures
import ctypes
import http.client
import os
import random
import signal
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "e2e"))

from audit import Audit, ProcessWatch, Watch, figures_of_report
from books import ACCOUNTS, CHANGING_RULES, SEATS, Books, Order
from crew import PATIENCE_SECONDS, Crew, Fault, require, rule_lines, tally, until

ROUND_SECONDS = 1
VETERAN = 0  # the seat whose writer lives through it all
PR_SET_CHILD_SUBREAPER = 36
WAYS_TO_ADD = {}, {}, {}, {"TALLY_NO_RSEQ": "1"}, {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}


def stop_for_a_while(send_signal, seconds):
    send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    send_signal(signal.SIGCONT)


class Torture:
    def __init__(self, directory, seed):
        self.seed = seed
        self.books = Books.create(directory / "books")
        self.crew = Crew(self.books, directory)
        self.tallies = collections.Counter()
        self.audit = Audit(self.tallies)
        self.http = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.spares_agent = False
        self.agent_watch = ProcessWatch("the agent that was spared")
        self.veteran_watch = ProcessWatch("the oldest writer")
        self.files_watches = Watch("files", 16), Watch("kB of maps", 2048)

    def fill_seat(self, dice, number, parent):
        order = dice.choice([Order.FORK, Order.FORK, Order.SPAWN, None]) if parent else None
        if order:
            self.crew.beget(parent, order, number, dice.getrandbits(63))
        else:
            self.crew.start(number, dice.random() < 0.8, dice.choice(WAYS_TO_ADD), dice.getrandbits(63))
        return {Order.FORK: "forks", Order.SPAWN: "spawns", None: "starts"}[order]

    def harm(self, dice, writer):
        deed = dice.choice(["stops", "vforks"] + ["kills", "kills", "kills in a new key", "exits", "execs"]
                           * (writer.number != VETERAN))
        if deed == "stops":
            # Now and then for longer than a change of rules waits.
            stop_for_a_while(writer.signal, 2.2 if dice.random() < 0.005 else dice.random() / 20)
        elif deed == "kills" or not writer.seat.is_ready and writer.number != VETERAN:
            deed = "kills" if writer.seat.is_ready else "kills during a start"
            writer.signal(signal.SIGKILL)
            self.crew.remove(writer)
        elif deed == "vforks":
            writer.await_that(lambda: writer.seat.is_ready, "start")
            self.crew.order(writer, Order.VFORK)
        elif deed == "execs":
            self.crew.execute(writer)
        else:
            writer.seat.order = Order.EXIT if deed == "exits" else Order.DIE
            self.crew.remove(writer)
        return deed

    def trouble_writers(self, dice):
        writers = self.crew.writers
        number = dice.randrange(SEATS)
        if number in writers:
            require(not writers[number].has_ended(), "a writer died by itself")
            self.tallies[self.harm(dice, writers[number])] += 1
        else:
            ready = [writer for writer in writers.values() if writer.seat.is_ready]
            self.tallies[self.fill_seat(dice, number, ready and dice.choice(ready))] += 1
            if dice.random() < 0.2:
                time.sleep(dice.random() / 200)
                self.tallies[self.harm(dice, writers[number])] += 1
        return 0.01

    def trouble_agent(self, dice):
        time.sleep(dice.random() * ROUND_SECONDS / 2)
        if self.spares_agent or dice.random() < 0.3:
            stop_for_a_while(self.crew.agent.send_signal, dice.random() / 10)
            self.tallies["stops of the agent"] += 1
        else:
            number = dice.choice([signal.SIGKILL] * 4 + [signal.SIGTERM])
            self.crew.end_agent(number)
            time.sleep(dice.random() / 10)
            self.crew.start_agent()
            self.tallies["kills of the agent" if number == signal.SIGKILL else "ends of the agent"] += 1
        return 2 * ROUND_SECONDS

    def change_rules(self, dice):
        if not self.crew.confirm():
            return 0.02
        [rules] = self.crew.rule_sets
        names = set(dice.sample(CHANGING_RULES, dice.randint(1, 3)))
        if dice.random() < 0.3:
            done = self.crew.change_rules(rules ^ names, "load", "-",
                                          input="\n".join(rule_lines(rules ^ names)))
        elif names <= rules or names & rules and dice.random() < 0.5:
            done = self.crew.change_rules(rules - names, "disable", *names & rules)
        else:
            done = self.crew.change_rules(rules | names, "enable", *rule_lines(names))
        self.tallies["rule changes" if done else "rule changes cut short"] += 1
        return 0.08

    def reset(self, dice):
        maps = dice.choice([[], ["[a-eg-z]*"], ["*s"]])
        self.audit.take_interval(tally("show", "--format=json", "--reset", *maps).stdout)
        with self.audit.lock:
            self.tallies["resets"] += 1
        return 0.1

    def scrape(self):
        with self.http.open(self.crew.url, timeout=PATIENCE_SECONDS) as reply:
            return reply.read().decode()

    def read(self, dice):
        way, era = dice.choice(["scrapes", "scrapes", "shows", "shows of totals"]), self.crew.era
        if way == "shows":
            figures_of_report(tally("show", "--format=json").stdout)
        elif way == "shows of totals":
            self.audit.take_scrape(tally("show", "--format=prometheus").stdout)
        elif era % 2 == 0:
            return 0.02
        else:
            try:
                self.audit.take_scrape(self.scrape())
            except (OSError, http.client.HTTPException) as error:
                require(era != self.crew.era, f"a scrape failed: {error}")
                return 0.02
        self.tallies[way] += 1
        return 0.08

    def act(self, number, actor, deadline):
        """An actor does one thing, and gives the longest pause before its next."""
        dice = random.Random(f"{self.seed} {self.books.round} {number}")
        while (left := deadline - time.monotonic()) > 0:
            pause = actor(dice) * dice.random()
            time.sleep(max(0, min(pause, left, deadline - time.monotonic())))

    def all_obey(self):
        """The agent must list the writers that live, and no others."""
        status = self.crew.confirm()
        preloaded = [writer for writer in self.crew.writers.values() if writer.is_preloaded]
        for writer in preloaded:
            if not writer.has_listener():
                require("forked while its rules were changing" in str(status.get("unobserved")),
                        f"writer {writer.seat.pid} takes no changes, and the agent does not say so")
                self.tallies["children that take no changes, as reported"] += 1
                writer.signal(signal.SIGKILL)
                self.crew.remove(writer)
                return False
        return (sorted((program["pid"], program["state"]) for program in status["programs"]) ==
                sorted((writer.seat.pid, "counting") for writer in preloaded))

    def settle(self):
        fresh_map = f"fresh_{self.books.round}"
        writers = self.crew.writers.values()
        for writer in writers:
            writer.await_that(lambda: writer.seat.is_ready, "start")
        self.books.round += 1
        for writer in writers:
            writer.await_that(lambda: set(writer.seat.parked) == {self.books.round}, "pause")
        until(self.all_obey, "the agent to have just the living writers, all obeying")
        shares = [sum(writer.seat.shares[i] for writer in writers) for i in range(ACCOUNTS)]
        self.audit.settle(tally("show", "--format=json", "--reset").stdout, self.scrape(),
                          self.books.close_accounts(fresh_map, self.tallies), shares)
        tally("rm", fresh_map, check=False)
        self.audit.forget(fresh_map)

    def watch(self):
        if self.spares_agent:
            self.agent_watch.see(self.crew.agent.pid)
        self.veteran_watch.see(self.crew.writers[VETERAN].seat.pid)
        maps = self.crew.directory / "maps"
        self.files_watches[0].see(len(os.listdir(maps) + os.listdir(self.crew.directory / "state")))
        self.files_watches[1].see(sum(file.stat().st_blocks for file in maps.glob("*.tally")) // 2)

    def run(self, seconds):
        actors = (self.trouble_writers, self.trouble_agent, self.change_rules, self.reset, self.reset,
                  self.read)
        self.crew.start_agent()
        self.crew.start(VETERAN, True, {}, self.seed)
        self.crew.writers[VETERAN].await_that(lambda: self.books.seats[VETERAN].is_ready, "start")
        start = time.monotonic()
        with concurrent.futures.ThreadPoolExecutor(len(actors)) as pool:
            while (now := time.monotonic()) < start + seconds:
                # Only an agent that lives long can show a leak.
                self.spares_agent = 0.3 < (now - start) / seconds < 0.8
                self.books.round += 1
                for actor in [pool.submit(self.act, *each, now + ROUND_SECONDS) for each in enumerate(actors)]:
                    actor.result()
                self.settle()
                self.watch()
                self.tallies["rounds"] += 1

    def summary(self):
        return "\n".join([*(f"{count:>16,}  {what}" for what, count in sorted(self.tallies.items())),
                          *map(str, [*self.agent_watch.watches, *self.veteran_watch.watches,
                                     *self.files_watches])])


def main():
    parser = argparse.ArgumentParser(prog="scripts/check torture", description=__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=30)
    parser.add_argument("seed", nargs="?", type=int, default=random.getrandbits(32))
    options = parser.parse_args()
    if not options.seconds > 0:
        parser.error("the time must be above 0")
    print(f"Torture for {options.seconds:g} seconds, with seed {options.seed}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    with tempfile.TemporaryDirectory(prefix="tally-torture-", dir="/dev/shm") as directory:
        # However busy the machine is, a program starts with its rules.
        os.environ.update(TALLY_DIR=f"{directory}/maps", TALLY_WAIT_MS=str(PATIENCE_SECONDS * 1000))
        os.environ.pop("NOTIFY_SOCKET", None)
        torture = Torture(Path(directory), options.seed)
        try:
            torture.run(options.seconds)
        except Fault as fault:
            sys.exit(f"FAILED in round {torture.tallies['rounds'] + 1}: {fault}\n"
                     f"The agent's log ends:\n{torture.crew.log.read_text()[-2000:]}")
        finally:
            torture.crew.dismiss()
            print(torture.summary(), flush=True)
    print("Nothing was lost or doubled.")


main()
