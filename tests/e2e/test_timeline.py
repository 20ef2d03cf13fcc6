"""tally timeline: rows, diagnostics and statistics, on constructed traces."""

import re

import harness
from timelines import TimelineCase
from traces import Trace


class Handlers(TimelineCase):
    def test_nested_irqs_suspend_each_other_and_interrupt_the_task(self):
        trace = Trace()
        trace.switch(0, 0, 7)
        trace.irq(10, None, 1, "outer")
        trace.irq(20, 30, 2, "inner")
        trace.irq(None, 50, 1)
        report = self.draw(trace)
        self.assert_row("cpu0.irq_1_outer", {10: "x", 20: "w", 30: "x", 50: "z"})
        self.assert_row("cpu0.irq_2_inner", {20: "x", 30: "z"})
        self.assert_row("tasks.t7_7", {0: "x", 10: "-", 50: "x"})
        self.assertEqual(self.timings(report, "irq_ns"),
                         {("1", "outer"): (1, 40), ("2", "inner"): (1, 10)})
        self.assert_diagnostics(report, nested_irq=1)
        self.assertIn("0.000000020 s, cpu 0: irq 2 inner is nested in irq 1 outer", report.stderr)

    def test_thresholds_are_strict_and_can_be_moved(self):
        trace = Trace()
        for start, extra in (0, 0), (10**6, 1):
            trace.irq(start, start + 100000 + extra, 5)
            trace.softirq(start + 200000, "entry", 1)
            trace.softirq(start + 900000 + extra, "exit", 1)
        self.assert_diagnostics(self.draw(trace), long_irq=1, long_softirq=1)
        self.assert_diagnostics(self.draw(trace, "--long-irq=99999ns", "--long-softirq=1ms"), long_irq=2)

    def test_a_softirq_raised_while_it_runs_waits_again(self):
        trace = Trace()
        trace.switch(0, 7, 0)
        for time, what in enumerate(("raise", "entry", "raise", "exit", "entry"), 1):
            trace.softirq(10 * time, what, 3)
        trace.irq(60, 70, 4)
        trace.softirq(100, "exit", 3)
        report = self.draw(trace)
        self.assert_row("cpu0.softirq_3_NET_RX", {10: "w", 20: "x", 40: "w", 50: "x", 100: "z"})
        self.assert_row("cpu0.idle", {0: "x", 20: "-", 40: "x", 50: "-", 100: "x"})
        self.assertEqual(self.waves.last("cpu0.load"), 0.7)
        self.assert_diagnostics(report)

    def test_entries_and_exits_without_partners(self):
        trace = Trace()
        trace.irq(None, 0, 1)
        trace.softirq(5, "exit", 1)
        trace.irq(10, None, 2)
        trace.irq(20, 25, 2)
        trace.irq(30, None, 3)
        trace.switch(40, 0, 7)
        trace.softirq(50, "entry", 9)
        report = self.draw(trace)
        self.assert_diagnostics(report, unmatched_irq_exit=1, unmatched_softirq_exit=1,
                                reentered_irq=1, unclosed_irq=1, unclosed_softirq=1)
        self.assertEqual(self.timings(report, "irq_ns"), {("2", "dev"): (1, 5), ("3", "dev"): (0, 0)})

    def test_nothing_is_timed_across_lost_events(self):
        trace = Trace()
        trace.irq(0, None, 1)
        trace.lose(42)
        trace.irq(None, 10**6, 1)
        report = self.draw(trace)
        self.assert_diagnostics(report, lost_events=42, unclosed_irq=1, unmatched_irq_exit=1)
        self.assertIn("lost 42 events", report.stderr)

    def test_irregular_timers(self):
        trace = Trace()
        for time in 0, 1000000, 2100000, 2999999, 3999999:
            trace.irq(time, time + 5, 27, "tick")
        self.assert_diagnostics(self.draw(trace))
        self.assert_diagnostics(self.draw(trace, "--periodic=27"), irregular_timer=1)
        self.assert_diagnostics(self.draw(trace, "--periodic=tick", "--jitter=1us"), irregular_timer=2)
        report = self.draw(trace, "--periodic=27=2ms", "--warnings=1")
        self.assert_diagnostics(report, irregular_timer=4)
        self.assertIn("3 more of the kind irregular_timer", report.stderr)
        self.assertIn("no irq or softirq 'tock'", self.draw(trace, "--periodic=tock", status=1).stderr)

    def test_shared_irqs_on_many_cpus(self):
        trace = Trace()
        for cpu in range(300):
            trace.irq(cpu, cpu + 7, 5000, "ab"[cpu % 2], cpu=cpu)
        self.assertEqual(self.timings(self.draw(trace), "irq_ns"), {("5000", "a,b"): (300, 2100)})
        self.assert_row("cpu299.irq_5000_a,b", {299: "x", 306: "z"})

    def test_addresses_become_names(self):
        (self.dir / "k.c").write_text("int poll_device(int x) { return 3 * x + 1; } int main() {}")
        program = harness.build(self.dir / "k.c")
        listing = self.run_command("nm", program).stdout
        (self.dir / "kallsyms").write_text(listing)
        base = 0xffffffff81000000
        address = base + int(re.search(r"(\w+) T poll_device", listing)[1], 16)
        trace = Trace()
        trace.softirq(0, "entry", 6)
        trace.add(1, "irq:tasklet_entry", func=address)
        trace.add(2, "x86_exceptions_page_fault_kernel", address=16, ip=address + 1, error_code=2)
        trace.add(3, "timer_hrtimer_expire_entry", function=5)
        trace.add(9, "irq:tasklet_exit", func=address)
        trace.softirq(10**6, "exit", 6)
        for file in program, "kallsyms":
            report = self.draw(trace, f"--symbols={file}@{base:#x}")
            self.assert_row("cpu0.tasklet_poll_device", {1: "x", 9: "z"})
            self.assert_row("cpu0.page_fault", {2: b"write 0x10 at poll_device+0x1"})
            self.assert_row("cpu0.timer", {3: b"0x5"})
            self.assertIn("last in tasklet poll_device", report.stderr)


class Tasks(TimelineCase):
    def test_a_life(self):
        trace = Trace()
        trace.switch(0, 0, 7)
        trace.add(10, "sched_process_fork", parent_comm="t7", parent_tid=7, child_comm="t7",
                  child_tid=8, child_pid=7)
        trace.add(20, "sched_wakeup_new", comm="t7", tid=8)
        trace.switch(30, 7, 8, state=256)
        trace.add(40, "syscall_exit_clone", ret=0)
        trace.add(50, "syscall_entry_open", filename="%s %n", flags=2**40)
        trace.add(60, "syscall_exit_open", ret=-2)
        trace.add(65, "signal_deliver", sig=15)
        trace.switch(70, 8, 7, state=16)
        trace.switch(80, 7, 0)
        trace.add(90, "sched_waking", comm="again", tid=8)
        trace.add(95, "sched_process_free", comm="t8", tid=8)
        report = self.draw(trace)
        self.assert_row("tasks.t7_7", {0: "x", 30: "1", 70: "x", 80: "z"})
        self.assert_row("tasks.t8_7_8", {20: "w", 30: "x", 40: "u", 50: "x", 60: "u", 70: "0"})
        self.assert_row("tasks.t8_7_8_info", {
            40: b"ret=0", 50: b'open(filename="%s %n", flags=0x10000000000)', 60: b"ret=-2",
            65: b"SIGTERM delivered"})
        self.assert_row("tasks.again_8", {90: "w"})
        self.assert_row("cpu0.fork", {10: b"t7 7 -> 8"})
        self.assertEqual(report.counts("task_cpu_ns"), {("7", "t7"): 40, ("8", "t8"): 40})
        self.assertEqual(report.counts("task_wait_ns"), {("7", "t7"): 40, ("8", "t8"): 10})
        self.assertEqual(self.timings(report, "syscall_ns"), {"open": (1, 10)})
        self.assert_diagnostics(report)

    def test_a_cpu_shows_the_new_name_after_an_exec(self):
        trace = Trace()
        trace.switch(0, 0, 7)
        trace.add(10, "sched_process_exec", filename="/bin/ls", tid=7, old_tid=7)
        self.draw(trace)
        self.assert_row("cpu0.task", {0: b"t7 7", 10: b"ls 7"})

    def test_states_mean_what_they_did_in_that_kernel(self):
        for release, state, drawn in (("3.10.31", 64, "0"), ("6.1.0", 64, "z"), ("4.4.3", 2048, "1"),
                                      ("4.4.3", 1026, "z"), ("3.10.0", 512, "z"), ("3.2.0", 512, "1")):
            trace = Trace(kernel_release=release)
            trace.switch(0, 7, 0, state)
            self.draw(trace)
            self.assertEqual(self.waves.last("tasks.t7_7"), drawn, (release, state))

    def test_the_picture_shows_a_cpu_as_idle_only_where_it_mostly_is(self):
        trace = Trace()
        for column in range(800):
            trace.switch(100 * column, 7, 0)
            trace.switch(100 * column + (10 if column < 400 else 90), 0, 7)
        trace.switch(80000, 7, 0)
        self.tally("timeline", trace.write(self.dir / "trace"), "-o", "a.svg")
        idle = re.search(r"stroke='#c9d6e8'[^>]* d='(.*?)'", (self.dir / "a.svg").read_text())
        self.assertRegex(idle[1], r"^M400 \d+h400$")

    def test_load_is_exact_across_a_silence(self):
        trace = Trace()
        trace.switch(0, 7, 0)
        trace.switch(750, 0, 7)
        trace.switch(10**15 + 500, 7, 0)
        trace.irq(10**15 + 1000, 10**15 + 1000, 1)
        self.draw(trace, "--load-window=1us")
        self.assertEqual(self.waves["machine.load"][-3:], [(1000, 0.25), (2000, 1), (10**15 + 1000, 0.5)])

    def test_perf_names_the_task_of_each_event(self):
        getpid = {"x86_64": 39, "aarch64": 172}[harness.MACHINE]
        trace = Trace(machine=harness.MACHINE, tracer_name="perf")
        trace.add(0, "raw_syscalls:sys_enter", common_pid=7, id=getpid)
        trace.add(10, "sched:sched_switch", common_pid=7, prev_comm="a", prev_pid=7, prev_state=1,
                  next_comm="b", next_pid=9)
        trace.add(50, "raw_syscalls:sys_exit", common_pid=7, id=getpid, ret=7)
        trace.add(60, "irq_vectors:local_timer_entry", common_pid=7, vector=236)
        trace.add(70, "irq_vectors:local_timer_exit", common_pid=7, vector=236)
        report = self.draw(trace)
        self.assert_row("tasks.a_7", {0: "x", 10: "z", 50: "u", 60: "-", 70: "u"})
        self.assertEqual(self.timings(report, "syscall_ns"), {"getpid": (1, 50)})
        self.assertEqual(self.timings(report, "vector_ns"), {("236", "local_timer"): (1, 10)})
        self.assert_diagnostics(report, missing_switch=1)

    def test_a_user_trace_beside_a_kernel_trace(self):
        kernel, user = Trace(), Trace(context="vtid", domain="ust")
        kernel.switch(0, 0, 7)
        for time, tid, what in (10, 7, "start"), (20, 8, "start"), (30, 7, "stop"), (50, 8, "stop"):
            user.add(time, f"user:event_{what}", vtid=tid, **{f"event_{what}": 99})
        user.add(60, "user:message", vtid=7, message="half way\\")
        user.add(70, "ardupilot:end", vtid=7, name_field="loop")
        kernel.write(self.dir / "session" / "kernel")
        user.write(self.dir / "session" / "ust" / "uid")
        report = self.draw("session")
        self.assert_row("intervals.user_event_99_in_8", {20: "x", 50: "z"})
        self.assert_row("machine.user_messages", {60: b"half way\\"})
        self.assertEqual(self.timings(report, "interval_ns"), {"user event 99": (2, 50)})
        self.assert_diagnostics(report, unmatched_interval_stop=1)


if __name__ == "__main__":
    harness.main()
