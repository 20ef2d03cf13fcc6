"""tally stat -p: joining processes that were started without it, and leaving them as they were."""

import json
import os
import random
import shutil
import signal
import struct
import subprocess
import time
import unittest
from pathlib import Path

import harness
from kernel_probes import function_offsets, needs_uprobes, uprobes

NOBODY = 65534
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
IS_ROOT = os.getuid() == 0
needs_any_process = unittest.skipIf(YAMA.exists() and int(YAMA.read_text()) and not IS_ROOT,
                                    "Yama lets tally trace only what asks for it")
needs_root = unittest.skipUnless(IS_ROOT, "needs root")


def program(*flags):
    return harness.build("guest/joined.c", *flags)


def static_program():
    return program("-static", "-Ddlopen=unused", "-Wl,--defsym=unused=0")


def plugin(*flags):
    return harness.build("guest/plugin.c", "-shared", "-fPIC", *flags, name="libplugin.so")


def can(*command):
    return unittest.skipIf(subprocess.run([*command, "true"], capture_output=True).returncode,
                           f"{' '.join(command)} is not allowed")


def status_of(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return dict(line.split(":\t", 1) for line in lines if ":\t" in line)[field]


@unittest.skipIf(YAMA.exists() and int(YAMA.read_text()) > 1 + IS_ROOT, "Yama forbids ptrace")
class JoinCase(harness.TestCase):
    def spawn(self, *command, **options):
        process = subprocess.Popen([str(word) for word in command], env=self.env, cwd=self.dir,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def start(self, *command, **options):
        target = self.spawn(*(command or (program(), "serve")), **options)
        self.assertEqual(target.stdout.readline(), "ready\n")
        return target

    def tell(self, target, line):
        """Gives the value of the marker's semaphore."""
        print(line, file=target.stdin, flush=True)
        return int(target.stdout.readline())

    def join(self, pid, *rules, tally=harness.TALLY, **options):
        """Returns once it is counting, which its first report shows."""
        tally = self.spawn(tally, "stat", "-p", pid, "-I", "50ms", "--format=json", "-o", "-",
                           *(f"--event={rule}" for rule in rules), **options)
        tally.reports = [json.loads(tally.stdout.readline())]
        return tally

    def totals(self, tally, interrupt=True, unobserved=0):
        if interrupt:
            tally.send_signal(signal.SIGINT)
        tally.reports += map(json.loads, tally.stdout)
        self.assertEqual(tally.wait(), 0)
        self.assertEqual(len(tally.reports[-1].get("unobserved", [])), unobserved, tally.reports[-1])
        totals = {}
        for row in (row for report in tally.reports for entry in report["maps"] for row in entry["series"]):
            totals[row["key"][0]] = totals.get(row["key"][0], 0) + row["value"]
        return totals

    def assert_counts(self, target, pid=None, **options):
        tally = self.join(pid or target.pid, "work", **options)
        self.tell(target, "work 5")
        self.assertEqual(self.totals(tally), {"work": 5})

    def refusal(self, pid, tally=harness.TALLY, **options):
        return self.run_command(tally, "stat", "-e", "work", "-d", "1", "-p", pid, status=125, **options).stderr

    def until(self, condition):
        deadline = time.monotonic() + 10 * harness.SLOWNESS
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.005)

    def public(self, path):
        self.dir.chmod(0o755)
        return shutil.copy(path, self.dir)

    def public_tally(self):
        (self.dir / ".libs").mkdir()
        shutil.copy(harness.PRELOAD, self.dir / ".libs")
        return self.public(harness.TALLY)


class Counting(JoinCase):
    def test_only_what_happens_meanwhile_is_counted_each_time(self):
        target = self.start()
        for times in 1000, 7, 30:
            self.tell(target, "work 99")
            tally = self.join(target.pid, "work", "sdt:joined:work")
            self.assertEqual(self.tell(target, f"work {times}"), 1)
            self.assertEqual(self.totals(tally), {"work": times, "joined:work": times})

    def test_a_duration_and_no_rule(self):
        target = self.start(program(), "allocate")
        self.tally("stat", "-p", target.pid, "-d", "100ms", "-o", "out.json")
        [entry] = json.loads((self.dir / "out.json").read_text())["maps"]
        self.assertEqual({row["key"][0] for row in entry["series"][:2]}, {"malloc", "free"})

    def test_it_ends_with_the_process(self):
        target = self.start()
        tally = self.join(target.pid, "work")
        target.communicate("work 3\n")
        self.assertEqual(self.totals(tally, interrupt=False), {"work": 3})

    @needs_any_process
    def test_descendants_old_and_new(self):
        shell = self.start("sh", "-c", f"{program()} serve; {program()} once 1000")
        tally = self.join(shell.pid, "work")
        shell.communicate(f"work 1\nfork 10\nsh env -i {program()} once 100\n")
        self.assertEqual(self.totals(tally, interrupt=False), {"work": 1111})

    @needs_any_process
    def test_a_process_that_is_only_starting(self):
        for _ in range(8):
            target = self.spawn("env", "env", "env", program(), "serve")
            tally = self.join(target.pid, "work")
            self.assertEqual(target.stdout.readline(), "ready\n")
            self.tell(target, "work 5")
            self.assertEqual(self.totals(tally), {"work": 5})

    def test_libraries_old_and_new(self):
        target, other = self.start(), plugin("-DNAME=other_work")
        self.tell(target, f"load {plugin()}")
        tally = self.join(target.pid, "plugin_work", "other_work")
        self.tell(target, f"load {plugin()}")
        self.tell(target, f"load {other}")
        self.assertEqual(self.totals(tally), {"plugin_work": 10, "other_work": 11})

    def test_a_file_that_was_mapped_before_is_cut_short(self):
        target = self.start(harness.build("bad_pointers.c"), "cut-later")
        tally = self.join(target.pid, 'look if str(arg0) == "good"')
        target.communicate("\n")
        self.assertEqual((target.returncode, self.totals(tally, interrupt=False)), (0, {"look": 12}))

    def test_a_process_whose_first_thread_has_ended(self):
        target = self.start(program(), "headless")
        self.until(lambda: status_of(target.pid, "State")[0] == "Z")
        self.assert_counts(target)

    def test_a_program_that_has_been_deleted(self):
        path = self.public(program("-no-pie"))
        target = self.start(path, "serve")
        os.unlink(path)
        self.assert_counts(target)

    def test_a_descendant_that_cannot_be_joined_is_named(self):
        target = self.start()
        print(f"sh exec {static_program()} wait poll 9000", file=target.stdin, flush=True)
        self.assertEqual(target.stdout.readline(), "ready\n")
        tally = self.join(target.pid, "work")
        self.totals(tally, unobserved=1)
        self.assertIn("statically linked", tally.reports[-1]["unobserved"][0]["reason"])


class NoHarm(JoinCase):
    def traces(self, target):
        self.tell(target, "sh env >env")
        return (self.tell(target, "look"), (self.dir / "env").read_text(), os.listdir(f"/proc/{target.pid}/fd"),
                [status_of(target.pid, field) for field in ("Threads", "SigBlk", "TracerPid")])

    def test_nothing_is_left_running(self):
        target = self.start()
        before = self.traces(target)
        self.totals(self.join(target.pid, "sdt:joined:work"))
        self.assertEqual(status_of(target.pid, "Threads"), "1")
        self.assertEqual(self.traces(target), before)
        tally = self.join(target.pid, "sdt:joined:work")
        tally.kill()
        self.until(lambda: status_of(target.pid, "Threads") == "1")
        self.assertEqual(self.traces(target), before)
        self.tell(target, "sh ! grep -q libtally /proc/self/maps")

    def test_waits_are_neither_interrupted_nor_changed(self):
        exact, restarted = ("nanosleep", "poll", "ppoll", "select"), ("epoll", "sigtimedwait")
        ms = 1500 * harness.SLOWNESS
        targets = {call: self.start(program(), "wait", call, ms) for call in exact + restarted}
        time.sleep(0.4 * ms / 1000)
        for tally in [self.spawn(harness.TALLY, "stat", "-e", "work", "-p", target.pid, "-d", "10ms", "-o", "-")
                      for target in targets.values()]:
            self.assertEqual(tally.wait(), 0)
        for call, target in targets.items():
            self.assertIn(int(target.stdout.read()), range(ms, int(ms * (1.37 if call in exact else 6))), call)

    def start_joining(self, target):
        """Returns while the thread is borrowed, which its signal mask shows, or soon after."""
        tally = self.spawn(harness.TALLY, "stat", "-e", "work", "-p", target.pid, "-d", "10ms", "-o", "-",
                           stderr=subprocess.DEVNULL)
        while tally.poll() is None and int(status_of(target.pid, "SigBlk"), 16) == 0:
            pass
        return tally

    def signal_while_borrowed(self, call):
        """At any other time, the handler might run just before the call begins, or begins again."""
        for _ in range(100):
            target = self.start(program(), "await", call)
            self.until(lambda: status_of(target.pid, "State")[0] == "S")
            self.start_joining(target)
            target.send_signal(signal.SIGRTMIN)
            if int(status_of(target.pid, "SigBlk"), 16) >> signal.SIGTERM - 1 & 1:
                return target
        self.skipTest("the thread was always given back too soon")

    def test_a_signal_that_comes_meanwhile_interrupts_the_wait(self):
        for call in "read", "nanosleep", "epoll":
            target = self.signal_while_borrowed(call)
            self.until(lambda: target.poll() is not None)
            self.assertEqual(target.stdout.read(), "1\n", call)

    def test_a_blocked_write_is_never_cut_short(self):
        for size, status in (4096, 0), (1 << 20, 125):
            target = self.start(program(), "write", size)
            print(file=target.stdin, flush=True)
            self.until(lambda: Path(f"/proc/{target.pid}/syscall").read_text().split()[3:4] == [hex(size)])
            target.stdout.buffer.raw.read(1 << 16 if status else 0)
            result = self.tally("stat", "-e", "work", "-d", "10ms", "-p", target.pid, status=status)
            self.assertEqual("cut short" in result.stderr, bool(status))
            target.stdout.read()
            self.assertEqual(target.wait(), 0)

    def test_what_lies_below_a_small_stack_is_put_back(self):
        target = self.start(program("-Wl,-z,now"), "small-stack")
        self.totals(self.join(target.pid, "work"))
        target.communicate("\n")
        self.assertEqual(target.returncode, 0)

    def test_registers_and_signals_survive_even_if_tally_is_killed(self):
        chance = random.Random(1)
        for attempt in range(12):
            target = self.start(program(), "spin")
            tally = self.start_joining(target)
            for _ in range(20):
                target.send_signal(signal.SIGRTMIN)
            if attempt:
                time.sleep(chance.uniform(0, 0.001 * harness.SLOWNESS))
                tally.kill()
            tally.wait()
            self.until(lambda: int(status_of(target.pid, "ShdPnd"), 16) == 0)
            target.terminate()
            self.assertEqual(target.stdout.read(), "20\n")

    def test_threads_that_live_in_malloc_and_the_loader(self):
        for _ in range(4):
            target = self.start(program(), "allocate", plugin())
            self.tally("stat", "-e", "work", "-p", target.pid, "-d", "20ms")
            target.terminate()
            self.assertEqual(target.wait(), 0)

    @can("unshare", "--user")
    def join_beside_a_uprobe(self, is_replaced):
        target, library = self.start(), self.public(plugin())
        self.tell(target, f"load {library}")
        with uprobes(library, [function_offsets(self, library)["plugin_work"]]) as hits:
            if is_replaced:
                os.unlink(library)
                self.public(plugin())
            tally = self.join(target.pid, "plugin_run")
            self.tell(target, f"load {library}")
            self.assertEqual(hits(), [10])
        self.tell(target, f"load {library}")
        return tally

    @needs_uprobes
    def test_a_uprobe_nearby_goes_on_working(self):
        self.assertEqual(self.totals(self.join_beside_a_uprobe(False)), {"plugin_run": 2})

    @needs_uprobes
    @harness.needs_machine("aarch64")
    def test_a_uprobe_on_a_replaced_file_is_not_copied(self):
        tally = self.join_beside_a_uprobe(True)
        self.totals(tally, unobserved=1)
        self.assertIn("uprobe", str(tally.reports[-1]["unobserved"]))

    @harness.needs_machine("aarch64")
    def test_code_that_the_program_may_write_is_not_copied(self):
        path = Path(self.public(program()))
        loadable_code, writable_too = struct.pack("II", 1, 5), struct.pack("II", 1, 7)
        path.write_bytes(path.read_bytes().replace(loadable_code, writable_too, 1))
        tally = self.join(self.start(path, "serve").pid, "work")
        self.totals(tally)
        self.assertIn("while the program runs", str(tally.reports[-1]["skipped"]))

    @can("unshare", "--user")
    def test_a_child_can_still_enter_a_user_namespace(self):
        for flags in (), ("-Wl,-z,now", "-fno-plt"):
            target = self.start(program(*flags), "serve")
            tally = self.join(target.pid, "work")
            self.tell(target, "unshare 4")
            self.assertEqual(self.totals(tally), {"work": 4})


@needs_root
class Elsewhere(JoinCase):
    def test_an_ordinary_user_joins_their_own(self):
        self.assert_counts(self.start(self.public(program()), "serve", user=NOBODY),
                           tally=self.public_tally(), user=NOBODY)

    def test_a_user_who_cannot_read_the_runtime(self):
        target = self.start(self.public(program()), "serve", user=NOBODY)
        tally = self.public_tally()
        (self.dir / ".libs").chmod(0o700)
        for _ in range(2):
            self.assert_counts(target, tally=tally)

    @can("unshare", "--mount", "--pid", "--fork", "--mount-proc")
    def test_a_container_where_the_same_paths_are_other_files(self):
        library, path = self.public(plugin("-DNAME=other_work")), self.public(program("-O0"))
        script = (f"mount --bind {plugin()} {library} && mount --bind {program()} {path} && "
                  f"mount -t tmpfs none {harness.LIBS} && exec {path} serve")
        outer = self.start("unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script)
        self.tell(outer, f"load {library}")
        tally = self.join(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip(),
                          "elf:*:*_work", "work")
        self.tell(outer, f"load {library}")
        self.tell(outer, "work 2")
        self.assertEqual(self.totals(tally), {"plugin_work": 10, "work": 2})

    def test_counting_goes_on_after_chroot_and_setuid(self):
        target = self.start()
        tally = self.join(target.pid, "work by arg0")
        for line in "work 3", f"jail {self.dir}", "work 5000", "fork 20":
            self.tell(target, line)
        self.assertEqual(self.totals(tally), {"work": 5023})

    @can("unshare", "--net")
    def test_another_network_namespace(self):
        target = self.start("unshare", "--net", program(), "serve")
        advice = self.refusal(target.pid).split("'")[1].split()
        self.run_command(*advice, harness.TALLY, "stat", "-e", "work", "-d", "10ms", "-p", target.pid)

    def test_denials_say_what_would_allow_it(self):
        tally = self.public_tally()
        self.assertRegex(self.refusal(self.start().pid, tally, user=NOBODY), "another user.*CAP_SYS_PTRACE")
        target = self.start(self.public(program()), "serve", user=NOBODY)
        self.tell(target, "hide")
        self.assertIn("not dumpable", self.refusal(target.pid, tally, user=NOBODY))


class Refusals(JoinCase):
    def assert_refused(self, target, reason):
        self.assertIn(reason, self.refusal(target.pid))
        self.assertEqual(self.tell(target, "work 1"), 0)

    def test_wrong_calls(self):
        self.assertIn("no process", self.refusal(2**31 - 1))
        self.assertIn("--pid", self.refusal("x"))
        self.assertIn("both", self.tally("stat", "-p", os.getpid(), "true", status=125).stderr)

    def test_a_rule_that_matches_nothing(self):
        result = self.tally("stat", "-e", "wrok", "-d", "10ms", "-p", self.start().pid, status=125)
        self.assertIn("'work'", result.stderr)

    def test_one_that_ends_first(self):
        target, pipe = self.start(), self.dir / "pipe"
        os.mkfifo(pipe)
        # It has looked at the process when it waits to open its output, and joins after that.
        tally = self.spawn(harness.TALLY, "stat", "-e", "work", "-p", target.pid, "-o", pipe,
                           stderr=subprocess.PIPE)
        self.until(lambda: status_of(tally.pid, "State")[0] == "S" and any(
            "Pid:" in path.read_text() for path in Path(f"/proc/{tally.pid}/fdinfo").iterdir()))
        target.communicate("")
        self.assertEqual(pipe.read_text(), "")
        self.assertRegex(tally.stderr.read(), r"\Atally: cannot join process \d+: it has ended\n\Z")
        self.assertEqual(tally.wait(), 125)

    def test_a_static_program(self):
        target = self.start(static_program(), "wait", "poll", 9000)
        self.assertIn("statically linked", self.refusal(target.pid))

    @harness.needs("gofmt")
    def test_a_go_program(self):
        self.assertIn("Go program", self.refusal(self.spawn("gofmt").pid))

    def test_a_stopped_process_stays_stopped(self):
        target = self.start()
        target.send_signal(signal.SIGSTOP)
        self.until(lambda: status_of(target.pid, "State")[0] == "T")
        self.assertIn("it is stopped", self.refusal(target.pid))
        self.until(lambda: status_of(target.pid, "State")[0] == "T")
        target.send_signal(signal.SIGCONT)
        self.assert_counts(target)

    def test_no_safe_moment(self):
        self.assert_refused(self.start(program(), "handler"), "in a signal handler")

    @harness.needs_machine("aarch64")
    def test_signed_return_addresses_hide_nothing(self):
        signed = program("-mbranch-protection=standard")
        self.assert_counts(self.start(signed, "serve"))
        self.assert_refused(self.start(signed, "handler"), "in a signal handler")

    def test_a_seccomp_filter(self):
        self.assert_refused(self.start(harness.build("guest/confine.c"), "no-rseq", program(), "serve"), "seccomp")

    def test_one_that_is_under_tally_already(self):
        self.assert_refused(self.start(harness.TALLY, "run", program(), "serve"), "tally enable")
        target = self.start()
        tally = self.join(target.pid, "work")
        self.assert_refused(target, "another tally")
        self.assertEqual(self.totals(tally), {"work": 1})

    @harness.needs("gdb")
    def test_one_that_is_being_debugged(self):
        target = self.start()
        debugger = self.spawn("gdb", "-nx", "-q", "--readnever", "-p", target.pid, stderr=subprocess.DEVNULL)
        self.until(lambda: status_of(target.pid, "TracerPid") != "0")
        self.assertIn(f"traced by {debugger.pid} (gdb)", self.refusal(target.pid))


if __name__ == "__main__":
    harness.main()
