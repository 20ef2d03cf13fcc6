"""Writes CTF 1.8 traces from lists of events.

As a program, it writes a long one: traces.py DIRECTORY CPUS EVENTS.
"""

import itertools
import struct
import sys
from pathlib import Path

PREAMBLE = """/* CTF 1.8 */
typealias integer { size = 64; align = 8; signed = true; } := i64;
typealias integer { size = 64; align = 8; signed = false; } := u64;
trace { major = 1; minor = 8; byte_order = le; };
clock { name = ticks; freq = 1000000000; offset_s = 1700000000; absolute = %s; };
typealias integer { size = 64; align = 8; signed = false; map = clock.ticks.value; } := time;
env { %s };
stream {
    packet.context := struct {
        time timestamp_begin; time timestamp_end; u64 content_size; u64 packet_size;
        u64 events_discarded; u64 cpu_id;
    };
    event.header := struct { u64 id; time timestamp; };
    %s
};
"""


class Trace:
    """`context` names a field that every event must be given first."""

    def __init__(self, context=None, wall_clock=True, **environment):
        self.context, self.wall_clock = context, wall_clock
        self.environment = {"domain": "kernel", "kernel_release": "6.1.0"} | environment
        self.classes, self.streams = {}, {}

    def add(self, time, event, /, cpu=0, **fields):
        number, _ = self.classes.setdefault(event, (len(self.classes), fields))
        packets = self.streams.setdefault(cpu, [(0, [])])
        packets[-1][1].append((time, struct.pack("<QQ", number, time) + b"".join(
            value.encode() + b"\0" if isinstance(value, str)
            else struct.pack("<Q", value % 2**64) for value in fields.values())))

    def lose(self, count, cpu=0):
        self.streams[cpu].append((self.streams[cpu][-1][0] + count, []))

    def switch(self, time, old, new, state=1, cpu=0):
        self.add(time, "sched_switch", cpu=cpu, prev_comm=f"t{old}", prev_tid=old,
                 prev_state=state, next_comm=f"t{new}", next_tid=new)

    def irq(self, start, end, number, name="dev", cpu=0):
        """Either time may be None."""
        if start is not None:
            self.add(start, "irq_handler_entry", cpu=cpu, irq=number, name=name)
        if end is not None:
            self.add(end, "irq_handler_exit", cpu=cpu, irq=number)

    def softirq(self, time, what, vector, cpu=0):
        self.add(time, f"irq_softirq_{what}", cpu=cpu, vec=vector)

    def _metadata(self):
        text = PREAMBLE % (
            str(self.wall_clock).lower(),
            " ".join(f'{name} = "{value}";' for name, value in self.environment.items()),
            f"event.context := struct {{ i64 _{self.context}; }};" if self.context else "")
        for event, (number, fields) in self.classes.items():
            members = " ".join(f"{'string' if isinstance(value, str) else 'i64'} _{name};"
                               for name, value in fields.items() if name != self.context)
            text += f'event {{ name = "{event}"; id = {number}; fields := struct {{ {members} }}; }};\n'
        return text

    def write(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "metadata").write_text(self._metadata())
        for cpu, packets in self.streams.items():
            with open(directory / f"channel_{cpu}", "wb") as file:
                for lost, events in packets:
                    body = b"".join(data for _, data in events)
                    bits = 8 * (48 + len(body))
                    file.write(struct.pack("<6Q", events[0][0], events[-1][0], bits, bits, lost, cpu))
                    file.write(body)
        return directory


def busy_machine(cpus, events):
    """Ten tasks on each CPU take turns, each with a system call, an irq and a softirq."""
    trace = Trace()
    for turn, cpu in itertools.product(range(events // 9 // cpus), range(cpus)):
        time = turn * 20000 + (turn + 1) * cpu * 7919 % 9000
        old, new = 100 + 10 * cpu + turn % 10, 100 + 10 * cpu + (turn + 1) % 10
        trace.add(time, "sched_wakeup", cpu=cpu, comm=f"t{new}", tid=new)
        trace.switch(time + 1000, old, new, cpu=cpu)
        trace.add(time + 2000, "syscall_entry_read", cpu=cpu, fd=3, buf=0x7ffc00000000 + turn, count=4096)
        trace.irq(time + 3000, time + 4000 + turn % 999, 30, cpu=cpu)
        for step, what in enumerate(("raise", "entry", "exit")):
            trace.softirq(time + 5000 + 1000 * step, what, 3, cpu=cpu)
        trace.add(time + 8000, "syscall_exit_read", cpu=cpu, ret=turn % 4096)
    return trace


if __name__ == "__main__":
    busy_machine(int(sys.argv[2]), int(sys.argv[3])).write(Path(sys.argv[1]))
