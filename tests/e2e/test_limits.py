"""Holds docs/limits.md against the product, under a cap on memory and CPU time."""

import json
import re
import socket
import subprocess
import sys

import harness
import scrapes

sys.path.append(str(harness.SOURCE / "tests" / "fuzz"))
from seeds import channel, event, leaves, nest, session_file, trigger  # noqa: E402

MIB = 1 << 20


def stated_limits():
    page = (harness.SOURCE / "docs" / "limits.md").read_text()
    rows = re.findall(r"^\| (.+?) \| ([\d,]+) ?([KMG]iB)?", page, re.MULTILINE)
    return {what: int(number.replace(",", "")) << {"": 0, "KiB": 10, "MiB": 20, "GiB": 30}[unit]
            for what, number, unit in rows}


LIMITS = stated_limits()


def limit(start):
    """That of the row that is called so, or of the only one that starts so."""
    [row] = [start] if start in LIMITS else [what for what in LIMITS if what.startswith(start)]
    return row, LIMITS[row]


# Each of these gives a command, and the text of its standard input.

def load(text):
    return [harness.TALLY, "load", "--dry-run", "-"], text


def diff(text):
    return [harness.TALLY, "diff", "empty.json", "-"], text


def add(*words):
    return [harness.TALLY, "add", *words], ""


def library(kind):
    return lambda size: ([harness.BUILD / "tests" / "programs" / "sized_input", kind, size], "")


def each(pattern, count, between=""):
    return between.join(pattern.replace("#", str(number)) for number in range(count))


def rules_of_size(size):
    whole, rest = divmod(size, 8192)
    return load(each("m#=" + "f" * 8192 + "\n", whole) + "g" * rest)


def events(*items):
    return session_file(channel(*items))


def report(*maps, more=""):
    return f'{{"version": 1, {more}"maps": {json.dumps(maps)}}}'


def counter(name, keys, labels=("key",)):
    return {"name": name, "kind": "counter", "labels": labels,
            "series": [{"key": key, "value": 1} for key in keys]}


# For the start of a row: what to run for a size, and what is said when that is one too many.
CASES = {
    "Rules": (lambda n: load(each("f#\n", n)), "at most 10000 rules"),
    "A rule": (lambda n: load("f" * n), "at most 16384 bytes"),
    "All rules": (rules_of_size, "together have at most 8 MiB"),
    "A file of rules": (lambda n: load("f\n#".ljust(n)), "more than 64 MiB"),
    "NAME": (lambda n: load("m" * n + "=f by " + "l" * n + "=arg0"), "at most 100 characters"),
    "`by`": (lambda n: load("f by " + each("l#=1", n, ",")), "at most 7 expressions"),
    "A `key`": (lambda n: load(f'f key "{"k" * n}"'), "at most 255 bytes"),
    "Parts of": (lambda n: load(f'f key "{"{event_name}" * n}"'), "at most 8 parts"),
    "Nesting of an": (lambda n: load("f if " + "(" * (n - 1) + "1" + ")" * (n - 1)), "at most 64 levels"),
    "Operands": (lambda n: load("f if " + each("arg0", n, "+")), "at most 200 operands"),
    "Values that": (lambda n: load("f if " + each("pid", n, "-(") + ")" * (n - 1)), "at most 16 values"),
    "A string in": (lambda n: load(f'f if comm == "{"s" * n}"'), "at most 255 bytes"),
    "Stars": (lambda n: load(f"f if (int {'*' * n})arg0"), "at most 8 stars"),

    "Elements": (lambda n: load(nest("sessions/session", leaves(name="s", output="<a/>" * (n - 4)))),
                 "at most 1000000 elements"),
    "Nesting of elements": (
        lambda n: load(nest("sessions/session", leaves(name="s") + nest("output" + "/a" * (n - 3), ""))),
        "nest at most 64 deep"),
    "A session's": (lambda n: load(nest("sessions/session/name", "s" * n)), "at most 255 bytes"),
    "A tracepoint's pattern": (lambda n: load(events(event("p:".ljust(n, "e")))),
                               "more than 255 bytes"),
    "Exclusions": (lambda n: load(events(event("*", nest("exclusions", each(leaves(exclusion="p:#"), n))))),
                   "more than 1024 exclusions"),
    "Tracked": (lambda n: load(session_file(channel(event("p:e")) + nest(
        "trackers/pid_tracker/targets", each(nest("pid_target/pid", "#"), n)))), "more than 100 processes"),

    "A string, another": (lambda n: diff(report(counter("m", [["k" * (n - 2)]]))), "at most 1 MiB"),
    "Nesting of such": (lambda n: diff(report(more='"x": ' + '{"x": ' * (n - 1) + "1" + "}" * (n - 1) + ",")),
                        "at most 32 deep"),
    "Labels of a": (lambda n: diff(report(counter("m", [["k"] * n], each("l#", n, " ").split()))),
                    "at most 18 strings"),

    "A map's name": (lambda n: add("m" * n), "more than 240 bytes"),
    "Labels": (lambda n: add(f"m{n}", *each("l#=v", n, " ").split()), "at most 16 labels"),
    "The list of labels": (library("help"), "longer than 16384 bytes"),
    "Capacity": (lambda n: add("--capacity", n, f"m{n}", "l=v"), "100000000"),
    "A key, with": (lambda n: add("m", "l=" + "k" * (n - 1)), "65536 fit"),
    "Bounds": (library("bounds"), "more than 1023 bounds"),

    "The payload of": (library("record"), "E2BIG"),
    "Any other payload": (library("payload"), "E2BIG"),
    "Dimensions": (library("dimensions"), "EINVAL"),
    "Slots": (library("slots"), "E2BIG"),
    "Tokens": (library("tokens"), "EINVAL"),
    "A tracepoint's name": (library("pattern"), "EINVAL"),
    "A key's text": (library("key"), "ENAMETOOLONG"),
    "The entries": (library("entries"), "EPROTO"),
    "Resolvers": (library("resolvers"), "EINVAL"),
    "A filter's": (library("filter"), "EINVAL"),
    "The stack": (library("stack"), "EINVAL"),
    "Places that": (library("jumps"), "EINVAL"),
}

# Those that need a running agent.
AGENT_ROWS = "The path of", "HTTP headers", "HTTP connections"

# Those that take too much to reach are held against the code's constants.
CONSTANTS = {
    "Fields of a tracepoint, in": ("abi/patches.h", "ABI_MAX_FIELDS"),
    "A map's file": ("libcounter/layout.h", "TALLY_FILE_MAX"),
    "CPUs": ("libcounter/layout.h", "TALLY_CPUS_MAX"),
    "A request of": ("agent/daemon/request.h", "REQUEST_MAX_SIZE"),
    "Time to send": ("agent/http/clients.c", "PATIENCE_SECONDS"),
    "Replies not": ("agent/http/server.c", "MOST_UNSENT_BYTES"),
    "A map on": ("agent/systemd/bus_maps.c", "MOST_REPLY_BYTES"),
    "Keys that": ("agent/lttng/slots.h", "SLOTS_MAX"),
    "Objects in": ("runtime/control/objects.c", "MAX_HANDLES"),
    "A string that": ("runtime/hit/peek.h", "PEEK_MAX_STRING"),
    "A function's name": ("probe/search/search.c", "MAX_NAME_LENGTH"),
    "A demangled": ("probe/elf/names.c", "MAX_DEMANGLED_LENGTH"),
    "Nesting of debug": ("probe/dwarf/units.h", "DEBUG_MAX_DEPTH"),
    "Operations in": ("probe/dwarf/variables.h", "DEBUG_MAX_OPS"),
    "Fields of a tracepoint": ("probe/elf/providers.c", "MAX_FIELDS"),
    "Functions that": ("probe/compile/calls.c", "MAX_FUNCTIONS"),
    "Times round": ("runtime/hit/spans.c", "MAX_OUTER_SPANS"),
    "Frames that": ("runtime/hit/addresses.c", "MAX_FRAMES"),
    "Landing pages": ("runtime/arch/x86_64/pads.c", "MOST_PAGES"),
    "Variables of": ("runtime/process/environment.c", "MAX_VARIABLES"),
    "A trace's": ("timeline/checks.c", "METADATA_LIMIT"),
    "A list of symbols": ("timeline/symbols.c", "MAX_LIST_SIZE"),
    "CPUs in": ("timeline/event.h", "EVENT_CPU_LIMIT"),
    "A text in": ("timeline/vcd.h", "VCD_TEXT_MOST"),
    "Rows of": ("timeline/svg.c", "ROWS_MOST"),
}


def constant(path, name):
    """The value of a macro that is a number, or one shifted."""
    text = (harness.SOURCE / path).read_text().replace("UINT16_MAX", "65535")
    number, shift = re.search(rf"#define {name} (?:\(+\w+_t\)|\()?(\w+?)u?\b(?: << (\d+))?", text).groups()
    return (int(number) if number.isdigit() else constant(path, number)) << int(shift or 0)


@harness.unsanitized("memory and time cannot be capped")
class Capped(harness.TestCase):
    def setUp(self):
        super().setUp()
        (self.dir / "empty.json").write_text(report())

    def attempt(self, command, text, status=0):
        return self.run_command(*command, input=text, preexec_fn=harness.MODEST, status=status)

    def refusal(self, command, text):
        return self.attempt(command, text, status=1).stderr

    def test_each_limit_is_met_and_not_passed(self):
        for start, (make, cause) in CASES.items():
            with self.subTest(start):
                _, size = limit(start)
                self.assertNotIn("skipped", self.attempt(*make(size)).stderr)
                beyond = self.attempt(*make(size + 1), status=None)
                self.assertIn(cause, beyond.stderr)
                # It gives the number, unless it is one of the ABI's error codes.
                self.assertRegex(cause, rf"\b({size}|{size // MIB} MiB)\b|^E\w+$")
                self.assertTrue(beyond.returncode in (1, 2) or "skipped" in beyond.stderr)

    def test_endless_input_is_refused(self):
        for (command, start), line, cause in [
                (load(""), "f", "more than 64 MiB"), (load("<sessions>"), "<a>", "more than 64 MiB"),
                (diff(""), "y", "not a JSON report"), (diff("{"), " ", "at most 1 MiB"),
                (diff('{"x": "'), "y", "at most 1 MiB"), (diff('{"x": '), "[", "32 deep")]:
            with self.subTest(start=start, line=line), subprocess.Popen(
                    ["sh", "-c", 'printf %s "$0"; exec yes "$1"', start, line],
                    stdout=subprocess.PIPE) as source:
                result = self.run_command(*command, stdin=source.stdout, preexec_fn=harness.MODEST, status=1)
                self.assertIn(cause, result.stderr)
        self.assertIn("64 MiB", self.refusal([harness.TALLY, "load", "/dev/zero"], ""))
        self.assertIn("binary", self.refusal([harness.TALLY, "diff", "/dev/zero", "-"], ""))

    def test_entities_are_not_expanded(self):
        entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
        self.assertIn("DOCTYPE", self.refusal(*load(
            f'<!DOCTYPE sessions [<!ENTITY e0 "x">{entities}]><sessions>&e12;</sessions>')))

    def test_short_text_that_means_much_is_refused(self):
        clauses = " if " + each("pid", 100, " + ").ljust(16000, "0").replace("pid0", "pid+0")
        self.assertIn("8 MiB", self.refusal(*load(each(each("f", 100, ",") + clauses + "\n", 100))))
        rule = nest("event_rule_user_tracepoint",
                    leaves(name_pattern="p:*", filter_expression=each("x" * 70, 199, " | ")))
        increments = re.sub("<action><action_incr.*?</action>", lambda match: match[0] * 9000,
                            trigger(rule, "k"))
        self.assertIn("8 MiB", self.refusal(*load(session_file(
            nest("map_channels/map_channel", leaves(name="m", max_entry_count=1)),
            nest("triggers", increments)))))

    def test_the_work_on_overlaps_is_bounded(self):
        for text, count in (each(event("provider_#:*"), 10000), 10000), (each(event("*a#b*"), 100), 100):
            self.assertEqual(self.attempt(*load(events(text))).stdout.count("\n"), count)
        self.assertIn("too many that overlap", self.refusal(*load(events(each(event("*a#b*"), 2000)))))

    def test_large_session_files_take_little(self):
        one = events(event("p:e")).replace(">s<", ">s#<").removeprefix("<sessions>").removesuffix("</sessions>")
        self.assertEqual(self.attempt(*load(nest("sessions", each(one, 10000)))).stdout.count("\n"), 10000)
        for text in (events(each(event("p:e", leaves(filter="x" * 1000 + " == #")), 8000)),
                     events(each(event("p:e#", leaves(filter=each("x" * 70, 199, " | "))), 300)),
                     session_file(channel(event("p:e")) +
                                  nest("trackers", nest("pid_tracker/targets/pid_target/pid", 7) * 20000))):
            self.assertIn("skipped", self.attempt(*load(text)).stderr)

    def test_large_reports_take_little(self):
        many = range(50000)
        remarks = json.dumps([{"event": f"e{n}", "reason": "r"} for n in many])
        for text, lines in [
                (report(counter("m", [[f"k{n}"] for n in range(300000)])), 300000),
                (report(*(counter(f"m{n}", [["k"]]) for n in many)), len(many)),
                ("".join(report(counter("m", [[f"k{n}"]]), more='"time": 1, ') for n in many), len(many)),
                (report(more=f'"skipped": {remarks}, "notes": {remarks}, "x": [{"{}," * MIB}1], '), 1)]:
            self.assertGreaterEqual(self.attempt(*diff(text)).stdout.count("\n"), lines)

    def test_a_mistake_far_into_a_report_has_its_line(self):
        text = report(more=f'"x": [{("0," + chr(10) + " " * 1000) * 20000}?], ')
        self.assertIn(":20001: not a JSON report", self.refusal(*diff(text)))

    def test_many_stars_are_quick(self):
        program = harness.build("servant.c", "-g")
        for place in "*?" * 4000 + "!", "*e" * 30 + "!", "main;" + "*?" * 4000 + "!":
            self.assertIn("match", self.refusal([harness.TALLY, "list", program, place], ""))


class Agent(scrapes.TestCase):
    def test_the_path_of_the_directory(self):
        _, size = limit("The path of")
        self.env["TALLY_DIR"] = f"{self.maps_dir}/".ljust(size, "d")
        self.stop_agent(self.start_agent())
        self.env["TALLY_DIR"] += "d"
        self.assertIn(f"at most {size} bytes", self.tally("agent", "--listen=none", status=1).stderr)

    def test_headers(self):
        _, size = limit("HTTP headers")
        self.serve()
        for extra, status in (0, b" 200 "), (1, b" 400 "):
            with socket.create_connection(self.address) as client:
                client.sendall(b"GET /metrics HTTP/1.1\r\nA: ".ljust(size + 2 + extra, b"a") + b"\r\n\r\n")
                self.assertIn(status, client.recv(100))

    def test_connections(self):
        _, count = limit("HTTP connections")
        self.serve()
        clients = [self.connect() for _ in range(count + 1)]
        for client in clients[:count] * 2 + clients[count:]:
            client.request("HEAD", "/")
            client.getresponse().read()
        self.assertEqual(clients[0].sock.recv(1), b"")


class Page(harness.TestCase):
    def test_each_row_is_tested(self):
        self.assertCountEqual([limit(start)[0] for start in (*CASES, *AGENT_ROWS, *CONSTANTS)], LIMITS)

    def test_constants(self):
        self.assertEqual({start: constant(*place) for start, place in CONSTANTS.items()},
                         {start: limit(start)[1] for start in CONSTANTS})


harness.main()
