"""tally top, in tmux."""

import json
import os
import re
import shlex
import subprocess
import time
import unittest

import harness


def filler():
    return harness.build("fill_maps.c", *harness.linked_with("tally"))


def target():
    return harness.build("guest/joined.c")


@harness.needs("tmux")
@unittest.skipUnless((harness.BUILD / "tally-top").exists(), "built without ncurses")
class TopCase(harness.TestCase):
    def tmux(self, *arguments, **options):
        return self.run_command("tmux", "-u", "-S", self.dir / "tmux", "-f", "/dev/null", *arguments, **options).stdout

    def top(self, *arguments, size=(100, 24), before="", after=""):
        """Afterwards the screen says the status, and whether the terminal's settings are as they were."""
        command = shlex.join(map(str, [harness.TALLY, "top", "-I", "50ms", *arguments]))
        script = (f"trap : INT; was=$(stty -g); {before} {command} {after}; status=$?; "
                  'test "$was" = "$(stty -g)" && echo status $status; read line')
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "sh", "-c", script)
        self.addCleanup(self.tmux, "kill-server", status=None)
        self.addCleanup(self.end_top)

    def end_top(self):
        """Before the terminal goes: a hang-up can stop LeakSanitizer's tracer, and leave top spinning."""
        if not re.search(r"status \d", self.tmux("capture-pane", "-p")):
            self.expect(r"status \d", "C-c")

    def expect(self, pattern, *keys):
        """Types the keys, and gives the screen once it shows the pattern."""
        if keys:
            self.tmux("send-keys", *keys)
        deadline = time.monotonic() + 20 * harness.SLOWNESS
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p"), re.MULTILINE):
            self.assertLess(time.monotonic(), deadline, f"no {pattern!r} in\n{screen}")
            time.sleep(0.01)
        return screen

    def background(self, *command, **options):
        process = self.enterContext(subprocess.Popen(list(map(str, command)), env=self.env, **options))
        self.addCleanup(process.kill)
        return process


class NamedMaps(TopCase):
    def test_a_rate_is_the_change_over_the_time(self):
        self.tally("add", "hits", "key=a", 5)
        self.top("-I", "1s")
        self.expect(r"^ +0 +5 +a$")
        self.tally("add", "hits", "key=a", 1000000)
        rate = re.search(r"(\S+)([kM]) +1,000,005", self.expect(r"[kM] +1,000,005 +▇  a$"))
        self.assertAlmostEqual(float(rate[1]) / (1000 if rate[2] == "k" else 1), 0.7, delta=0.31)

    def test_maps_come_and_go_and_are_never_reset(self):
        self.top("h*")
        self.expect("no series yet(.|\n)*no map matches 'h\\*'")
        self.tally("add", "other", 9)
        self.tally("add", "hits", 7)
        self.expect(r"1 series(.|\n)* 7 .*hits$")
        self.assertEqual(json.loads(self.tally("show", "--reset", "--format=json", "hits").stdout)
                         ["maps"][0]["series"][0]["value"], 7)
        self.tally("add", "hits", 1)
        self.expect(r" 8 .*hits$")
        self.tally("rm", "hits")
        self.expect("0 series")
        self.expect("status 0", "q")

    def test_sorting_filtering_and_pausing(self):
        for key, amount in ("b10", 30), ("b9", 20), ("A", 10):
            self.tally("add", "hits", f"key={key}", amount)
        self.top()
        self.expect(r"▼TOTAL.*\n.*b10\n.*b9\n.*A$", "s")
        self.expect(r"▲hits\n.*A\n.*b9\n.*b10$", "s")
        self.expect(r"▼hits\n.*b10\n.*b9\n.*A$", "r")
        self.expect(r"2 of 3 series", "/", "B")
        self.expect(r"1 of 3 series(.|\n)*b10$", " ?0", "Enter")
        self.expect(r"  3 series", "Escape")
        self.expect("Everything is idle", "i")
        self.expect("PAUSED", "i", "Space")
        self.tally("add", "hits", "key=A", 1000)
        time.sleep(0.2)
        self.assertNotIn("1,010", self.expect("PAUSED"))
        self.expect("1,010", "Space")
        self.expect("sort by rate", "?")
        self.expect("status 0", "C-c")

    def test_a_histogram_shows_its_last_interval_or_its_total(self):
        self.run_command(filler(), "server")
        self.top("sizes", "-I", "1h")
        self.expect(r"^ +0 +1,000 +- +- ")
        self.expect("this interval 0", "Enter")
        self.expect(r"in all 1,000  mean 50[01]  p50 5\d\d(.|\n)*<= +1.02k +488 +48.8% █+$", "t")
        self.tmux("send-keys", "t", "Space")
        for value in 7, 7, 7, 30:
            self.tally("add", "sizes", "le=GET", value)
        self.tmux("send-keys", "-N", 9, "-")
        self.expect(r"this interval 4  mean 12.8  p50 7  p90 30(.|\n)*<= +8 +3 +75.0%", "+", "+", "+", "Space")

    def test_odd_keys_stay_text_on_their_lines(self):
        self.tally("add", "hits", "key=a\x1b[2J\nb\u202e日本\udcff" + "x" * 150, 2)
        self.tally("add", "hits", "key=%s%n", 1)
        self.top()
        self.expect(r"a\\x1b\[2J\\nb\\u202e日本\\xffx+…\n.*%s%n$")

    def test_a_locale_that_is_not_utf8(self):
        self.top(before="LC_ALL=C")
        self.expect("0 series")
        self.tally("add", "hits", "key=é", 2)
        self.expect(r"\*.*\\u00e9$")
        self.assertTrue(self.expect("peak", "Enter").isascii())

    def test_every_size(self):
        self.run_command(filler(), "server")
        self.top()
        self.expect("sizes")
        self.expect("in all", "Enter", "t")
        for size in (1, 1), (9, 3), (12, 9), (30, 8), (300, 100), (20, 40):
            self.tmux("resize-window", "-x", size[0], "-y", size[1])
            self.tmux("send-keys", "Down", "w", "x", "?", "x")
        self.tmux("resize-window", "-x", 50, "-y", 10)
        self.expect(r"\A tally.*\n ▼RATE/s +TOTAL  NAME\n(.*\n){7} q quit")

    def test_many_series_and_other_directories(self):
        other = self.dir / "maps"
        self.run_command(filler(), "keys", 100000, env={"TALLY_DIR": str(other)})
        self.top("--dir", f"web={other}", "-I", "1s")
        self.expect(r"100,000 series(.|\n)*100,000 +source=web 99999$")
        self.expect(r" 1 +source=web 0$", "End")
        self.expect(r"1 of 100,000 series", "/", "54321")

    def test_drops_are_shown(self):
        for key in "abc":
            self.tally("add", "--capacity=2", "hits", f"key={key}", 4, status=None)
        self.top()
        self.expect("4 dropped")
        self.expect("hits had no room for 4", "w")


class Rules(TopCase):
    def test_a_command_keeps_off_the_screen_and_gives_its_status(self):
        script = f"echo early; cat; {target()} once 42; until test -e go; do sleep 0.02; done; exit 3"
        self.top("-e", "work", "sh", "-c", script)
        self.assertNotIn("early", self.expect(r" 42 .*work$"))
        (self.dir / "go").touch()
        self.expect(r"^early\n(.|\n)* 42 +work\n+status 3")

    def test_quitting_ends_the_command_and_a_redirection_holds(self):
        self.top("--", "sh", "-c", "echo text; exec sleep 100", after=">log")
        self.expect("series")
        self.expect(r" [1-9]\d* .* execve$", "/", "execve", "Enter")
        self.expect("status 0", "q")
        self.assertEqual((self.dir / "log").read_text(), "text\n")

    def test_a_running_process(self):
        if os.path.exists("/proc/sys/kernel/yama") and os.getuid():
            self.skipTest("under Yama, what tmux starts may not trace it")
        process = self.background(target(), "allocate", stdout=subprocess.PIPE)
        process.stdout.readline()
        self.top("-e", "work time", "-e", "no_such", "-p", process.pid)
        self.expect(r"[kM] .*\d[num]s .*work\n(.|\n)*nothing matches 'no_such' yet")
        self.expect("no function matches(.|\n)*status 1", "C-c")
        process.terminate()
        self.assertEqual(process.wait(), 0)


class Mistakes(TopCase):
    def test_no_terminal(self):
        self.assertIn("needs a terminal", self.tally("top", status=1).stderr)
        self.tally("top", "-e", "read", "touch", "ran", status=1)
        self.assertFalse((self.dir / "ran").exists())

    def test_a_terminal_that_cannot_draw(self):
        self.top(before="TERM=dumb")
        self.expect("'dumb'.*set TERM\n+status 1")

    def test_wrong_calls(self):
        self.assertIn("not both", self.tally("top", "hits", "-e", "read", "true", status=2).stderr)
        self.assertIn("no command", self.tally("top", "-e", "read", status=2).stderr)


harness.main()
