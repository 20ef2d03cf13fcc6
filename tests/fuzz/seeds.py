"""Where each fuzz target starts from: inputs, those that once failed, and words for a dictionary.

    python3 tests/fuzz/seeds.py                     lists the targets
    python3 tests/fuzz/seeds.py TARGET DIRECTORY    writes DIRECTORY/seeds/ and DIRECTORY/words
"""

import json
import re
import struct
import sys
from pathlib import Path
from xml.etree import ElementTree

SESSION_SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "samples" / "sessions"


def u32(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


def u64(*numbers):
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def piece(data):
    return struct.pack("<H", len(data)) + data


OURS = 0x7A110000


def commands(version):
    def command(kind, payload=b"", head=b""):
        if version == 10:
            return (u32(1, kind).ljust(40, b"\0") + (head or u32(len(payload)))).ljust(612, b"\0") + payload
        payload = head.ljust(head and (64 if kind == 0xA0 else 32) or 0, b"\0") + payload
        return u32(1, kind, len(payload), 0) + payload

    size, name_at = (584, 12) if version == 10 else (332, 28)
    event = (u32(size).ljust(name_at, b"\0") + b"shop:*").ljust(size - 4, b"\0") + u32(2)
    key = u32(12, 0, 2, 12, 0, 2) + b"k\0" + u32(8, 1) + u32(12, 1, 1)
    return [command(0x40), command(0x70), command(0xD4, event + key),
            command(0xC1, u32(32, 0, 0, 1, 0, 0, 1, 32) + u32(0, 3) + u64(8, 0, 7)),
            command(0xD2, u32(12) + u64(64)), command(0xD3, u32(16) + u64(64) + u32(1)),
            command(0xA0, b"\x41" + u64(1) + b"\1", u32(10, 10)),
            command(0xA1, b"shop:s*".ljust(256, b"\0"), u32(1)),
            command(OURS + 2, u32(12, 0, 1)), command(OURS + 3, u32(16, 1) + u64(168)),
            command(OURS + 4, u32(268, 1, 1).ljust(268, b"\0")), command(OURS + 5, u32(8, 1))]


def abi_messages(version):
    def registration(socket_type, flags):
        return (u32(0xC57C57C5, version, 0, 7, 1, 0, 0, 64, 8, 8, 8, 8, 8, socket_type)
                .ljust(72, b"\0") + u32(flags)).ljust(136, b"\0")

    def reply(kind, extra=0):
        return u32(0, kind).ljust((324 if version == 10 else 352) + extra, b"\0")

    field = reply(0x91, 808 if version == 10 else 640)
    replies = reply(0x40) + field + reply(0xD3) * 2
    key = u32(3, 1, 2, 1, 2).ljust(52 if version == 10 else 68, b"\0") + u64(5) + b"k\0"
    notice = u32(OURS + 2, 24, 1, 1, 1, 2) + b"m\0"
    enumeration = u32(2, 1).ljust(264, b"\0") + u32(4).ljust(40 if version == 10 else 64, b"\0")
    streams = [[(0, registration(0, 0)), (1, registration(1, 0)), (1, key + enumeration), (0, replies)],
               [(0, registration(2, 1)), (2, notice), (0, key + replies)]]
    return [commands(version), [reply(0x41), reply(0x90), reply(OURS + 4), field],
            [key, notice, enumeration],
            [b"\1" + piece(command + b"\0") + piece(u32(3).ljust(48, b"\0"))
             for command in commands(version)[2:6]],
            [b"".join(bytes([to]) + piece(data) for to, data in stream) for stream in streams]]


def patch_table(flags, edit_kind):
    code = u64(0) + u32(0) + bytes([4, 2, 0, 4])
    program = u32(0, 3)
    return (bytes([flags, 1, 2, 1, 1, 1, 1, 1, 1, 1, 8, 0, 0]) + u32(0, 2, 0, 1, 0, 0) +
            u32(0, 0) + code + u32(1, 0) + code + u64(64) + u32(0, edit_kind) + code +
            u64(64) + u32(0, 1, 0, 0) + u64(0, 0) + u32(3, 3, 0, 0) + program * 2 + u32(0, 1) +
            program + u64(0) + u32(0, 3) + bytes(32) + u64(64) + u32(8, 3) + u32(64, 8, 0, 1) +
            b"\x8b\1\1name\0")


def abi():
    seeds = [bytes([2 * kind + version - 10]) + message for version in (10, 11)
             for kind, messages in enumerate(abi_messages(version)) for message in messages]
    return seeds + [b"\x0a" + patch_table(0, 0), b"\x0a" + patch_table(12, 3)], \
        [u32(OURS + number) for number in range(1, 7)]


def bytecode():
    def number(value):
        return b"\x41" + u64(value)

    def upstream(code, names=b""):
        return bytes([len(names) + 1]) + code + names

    return [b"\0\x8b\0" + number(2) + b"\5\x8a\4\x85\x10" + number(1) + b"\5\1",
            b"\0\x8b\0\x89s*e\0\x39\x11\0\x92\x40text\0\x12\1",
            b"\0\x8b\4\x88\x0d\0\x8b\5\x8b\4\3\x87\x0e\0\x8f\1",
            b"\0\x8b\1\x96\x10\1\x8c\2\x8e\x95\x94\1",
            upstream(b"\x3b\0\0" + number(3) + b"\x08\x3a\x18\0\x3b\0\0\x4cs*\0\x0c\1",
                     b"\0\0arg0\0\x10\0arg1\0"),
            upstream(b"\x4f\x52\0\0\x56\x40a\\*\0\x0d\1", b"$ctx.procname\0"),
            upstream(b"\x46\0\0\x62\x30\x43\1", b"\0\0vpid\0")], \
        [number(0), number(1 << 63), number((1 << 64) - 1), "vtid", "cpu_id", "arg1"]


RULES = r"""
malloc,free
--capacity 10 --width=32 --saturate m=str* except strlen key "a\{{provider_name}" # note
f%return if retval < 0 && !(arg1 & 0x10u) by errno=-retval, caller, user_caller hist arg0 / 2
f if str(arg0) == "*.conf\x41\n" || comm != "a" by sym(arg1), $pid, tid, cpu sum 'a' ? 1 : 2
f by first->next->name, first->code, first->grid[1][count], copy.bits, order.size == LARGE
f+4 by ((struct order *)first + 1)->bits, (unsigned char)count << 3, *(u16 **)&order % 7
elf:libc.so*:"operator new[]"@@V1 time to elf:*:g@a.c
std::map<int,a>::operator(),a="<T as U>::f",[a-z]?
a/b.c:12,f:3,f;"x = *;"
sdt:m:p:n by arg0, arg1, str(arg2) sum arg3
sdt:p:n time to other
ust:shop:* except debug if loglevel <= INFO && (name == "a*" || (u64)size >> 2 > ~1) by code
ust:a:b if $pid != -size && !(str(name) != "a\\*" || (long)size & 4 == $cpu) && comm == code
""".strip().splitlines()


def rules():
    seeds = [f"{rule}\0-4@8(%rdi,%rsi,2) 8@order(%rip) 8@[sp, 16] 1@x1" for rule in RULES]
    return seeds + ["f by arg0, arg9, retval", "\ufeffa=f\r\n\r\na=g\rf\n\x1a", "f\n".encode("utf-16") + b"\0"], \
        sorted(set(re.findall(r"\w+:?|[-<>=!&|]{2}", " ".join(RULES)))) + \
        ["long ", "const ", "enum ", "union ", "void", "bool", "size_t", "NULL", "true", "price",
         "0x7fffffffffffffff", "{event_name}", "\u00a0", "(anonymous namespace)::"]


def event(name, *details):
    return f"<event><name>{name}</name><enabled>true</enabled>{''.join(details)}</event>"


def leaves(**texts):
    return "".join(f"<{name}>{text}</{name}>" for name, text in texts.items())


def nest(path, content):
    for name in reversed(path.split("/")):
        content = f"<{name}>{content}</{name}>"
    return content


def session_file(domain, triggers=""):
    return nest("sessions", nest("session", leaves(name="s") + nest(
        "domains/domain", leaves(type="UST") + domain)) + triggers)


def channel(*events):
    return nest("channels/channel", leaves(name="c", enabled="true", events="".join(events)))


def trigger(rule, key):
    increment = leaves(session_name="s", channel_type="user", channel_name="m", key_template=key)
    return nest("trigger", leaves(name="t") +
                nest("condition/condition_event_rule_matches/event_rule", rule) +
                nest("action/action_list/action/action_increment_map_value", increment))


def outline(element):
    if not len(element):
        return f"{element.tag} {element.text or ''}\n"
    return f"{element.tag}\n{''.join(map(outline, element))}\n"


def session():
    probe = leaves(binary_path="/bin/a", provider_name="p", probe_name="n")
    map_channel = nest("map_channels/map_channel", leaves(
        name="m", value_type="SIGNED_INT_32", update_policy="PER_RULE_MATCH", max_entry_count=9,
        buffer_ownership="PER_PID", dead_group_policy="DROP"))
    files = [
        session_file(channel(event("a:*", leaves(filter="x"), nest("exclusions/exclusion", "a:bc*")),
                             event("a:b*", leaves(filter="y")), event("*:e", leaves(filter="z")))),
        session_file(channel(event("a:b", leaves(
            loglevel_type="RANGE", loglevel=4,
            filter='-x &amp; 4 == 0x4U || !($ctx.procname != "a\\*\\\\") &amp;&amp; y >> 2 > ~1')))),
        session_file(channel(event("e", leaves(type="USERSPACE_PROBE"), nest(
            "attributes/userspace_probe_function_attributes",
            leaves(lookup_method="ELF", binary_path="/bin/a", function_name="f")))) +
            nest("process_attr_trackers/vpid_process_attr_tracker/process_attr_values/vpid/id", 7)),
        session_file(map_channel, nest("triggers", trigger(nest(
            "event_rule_user_tracepoint", leaves(name_pattern="a:*") +
            nest("log_level_rule/log_level_rule_exactly/level", 3)), "{{{provider_name}{event_name}"))),
        session_file(map_channel.replace("PER_PID", "PER_UID"), nest("triggers", trigger(nest(
            "event_rule_kernel_uprobe", leaves(event_name="e") + nest(
                "userspace_probe_location/userspace_probe_location_tracepoint", probe + nest(
                    "userspace_probe_location_lookup_method/"
                    "userspace_probe_location_lookup_method_tracepoint_sdt", ""))), "k"))),
        *(path.read_text() for path in sorted(SESSION_SAMPLES.glob("*.lttng")))]
    outlines = [outline(ElementTree.fromstring(text)) for text in files]
    return [files[0], outlines[0].replace("name a:b*", "?tally ust:a:b* if y\nname a:b*"), *outlines], \
        sorted({line + "\n" for text in outlines for line in text.splitlines() if len(line) < 60}) + \
        ["$ctx.vpid", "$ctx.cpu_id", "loglevel", " && ", " || ", " << ", " == ", "operator"]


def operand_x86_64():
    return ["-4@%eax 1@%ah 8@$-0x10 8f@%xmm0 2@-8(%rbp,%r12,4) %rdi",
            "8@table+16(%rip) 4@%fs:local@tpoff 8@$symbol 4@16+name(,%rax,8)",
            "8@QWORD PTR [rbp-24] -4@DWORD PTR table[rip+4] 4@DWORD PTR fs:8[0+rax*4] 8@OFFSET FLAT:a"], \
        ["%r8d", "%sil", "0x7fffffffffffffff", "@tpoff", "BYTE PTR ", " 8@"]


def operand_aarch64():
    return ["-4@x0 4@w30 8@sp 8@xzr 8f@d0 8@-16 8@#0x10 x1",
            "8@[sp, 16] -4@[x1, x2, lsl 2] 1@[x0, w1, sxtw] 2@[x0, w1, uxtw #1] 8@[x29, #-8]",
            "4@[x0, #:lo12:table+8] 8@[x1, :lo12:.LANCHOR0] 4@[x2, #:tprel_lo12_nc:local]"], \
        ["wzr", "0x7fffffffffffffff", "sxtx", ":got_lo12:", " 8@"]


def map_file():
    def step(kind, nudge=0, target=0, value=0):
        return struct.pack("<BbHI", kind, nudge, target, value)

    uses = step(0, 1, 3, 5) + step(0, 1, 50, 5) + step(0, 0, 1, 1) + step(0, -1)
    return [bytes([sample]) + damage + uses + step(0, value=sample) for sample in range(6)
            for damage in (step(3, 0, 40, 41), step(2, 0, 8, 1) + step(4))], [step(kind) for kind in range(7)]


def report():
    def document(value):
        return json.dumps({
            "version": 1, "time": 1, "skipped": [{"event": "e", "reason": "r"}],
            "unobserved": [{"program": "p", "count": 1, "reason": "r"}],
            "maps": [{"name": "c", "kind": "counter", "labels": ["a"], "dropped": value, "omitted": 1,
                      "series": [{"key": ["k"], "value": value, "overflow": True, "unreadable": 1}]},
                     {"name": "h", "kind": "histogram", "labels": [], "unit": "nanoseconds", "scale": 0.5,
                      "series": [{"key": [], "count": value, "sum": 9, "unfinished": 1}]}]})

    return [document(1) + "\0" + document(2), document(1) + document(3)], \
        ['"gauge"', "null", "\\u001b", "\\ud800", "1e308", str(-1 << 63), str((1 << 64) - 1), "NaN"]


def checkpoint():
    def pack(*items):
        return b"".join(bytes([2 * item]) if isinstance(item, int) else pack(len(item)) + item + b"\0"
                        for item in items)

    return [pack(b"m", 1, kind, 0, b"a", b"help", 0, 0, 0, 9, 4 * (kind == 0), 0, *bounds, 2, 1, 1,
                 1, b"k", 1, b"l", 0, 2, 0, 7, 3, 0) * 2
            for kind, bounds in ((0, [0]), (1, [0]), (3, [0]), (3, [2, 1, 9]))], [b"\xff" * 18]


TARGETS = {"abi": abi, "bytecode": bytecode, "rules": rules, "operand_x86_64": operand_x86_64,
           "operand_aarch64": operand_aarch64, "map": map_file, "session": session, "report": report,
           "checkpoint": checkpoint}

# Inputs that once failed.
FINDINGS = {
}


def as_bytes(value):
    return value.encode() if isinstance(value, str) else value


def write(target, directory):
    """Gives the paths of the seeds."""
    seeds, words = TARGETS[target]()
    (directory / "seeds").mkdir(parents=True, exist_ok=True)
    (directory / "words").write_text("".join(
        '"' + "".join(f"\\x{byte:02x}" for byte in as_bytes(word)) + '"\n' for word in words))
    paths = []
    for number, seed in enumerate(seeds + FINDINGS.get(target, [])):
        paths.append(directory / "seeds" / str(number))
        paths[-1].write_bytes(as_bytes(seed))
    return paths


if __name__ == "__main__":
    if len(sys.argv) == 3:
        write(sys.argv[1], Path(sys.argv[2]))
    else:
        print(*TARGETS, sep="\n")
