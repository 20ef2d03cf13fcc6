"""Runs each example of README.md and docs/. docs/testing.md says how to write one."""

import os
import platform
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import harness
import lttng_216
import traces

sys.path.insert(0, str(harness.SOURCE / "man"))
import manual

FIXTURES = harness.PROGRAMS / "manual"
IS_DEBIAN_12 = platform.freedesktop_os_release().get("VERSION_CODENAME") == "bookworm"
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
END = "\x1e"

PRELUDE = r"""
set -o pipefail
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
await() { for _ in {1..2000}; do eval "$1" >/dev/null 2>&1 && return; sleep 0.01; done; exit 1; }
programs() { tally status --format=json | grep -o '"counting"' | wc -l; }
agent() { tally agent "$@" 2>agent.log & await 'grep ready agent.log'; }
gtkwave() { test -s "$1"; }
"""

# Examples with such a command are never run, for that reason.
OUT_OF_BOUNDS = {
    r"(\w+=\S+ )*(scripts/|tests/|build/|make |python3 tests/|autoreconf |dpkg-buildpackage )":
        "it builds, tests or times the checkout",
    r"sudo |apt": "it needs root",
    r"systemctl ": "it needs systemd",
}
# What an example takes for granted if it has the pattern, as commands that make it so.
GIVENS = {
    r"(show|clear|rm) '?h|FROM hits": "tally add hits method=GET code=200 42; tally add hits method=PUT code=404",
    r"http_\*": "tally add http_requests",
    r"ReadMap s jobs": "tally add jobs queue=mail 3",
    r"--dbus session": "dbus-daemon --session --address=$DBUS_SESSION_BUS_ADDRESS 2>/dev/null & await 'test -S bus'",
    r"\A(\$ )?tally (enable|save|status --)": "agent; STAY=up tally run ./server & await '(( $(programs) ))'",
    r"\$ tally status\n": "STAY=early tally run ./worker & await 'test -e early'\n"
                          "agent; await '(( $(programs) == 1 ))'; tally enable malloc ssl_read\n"
                          "STAY=up tally run ./server & await '(( $(programs) == 2 ))'",
    r"ust:.* -p 4242": "mkfifo in; ./shop <>in >out & pid=$!; echo round >in; await 'grep ok out'",
    r"time' -p 4242": "STAY=up ./server & pid=$!; await 'test -e up'",
}
# How to tell that a command that ends in & has started.
STARTED = {"tally agent": "grep ready started.log", "tally run": "(( $(programs) ))", "./control": "test -S socket"}
# The programs that examples run, by the names that the manual gives them.
PROGRAMS = {
    "server": lambda: harness.build(FIXTURES / "parse.c", "-O0", "-g", name="server"),
    "parse": lambda: PROGRAMS["server"](),
    "worker": lambda: PROGRAMS["server"](),
    "shop": lambda: harness.build(FIXTURES / "shop.cc", "-O0", "-g"),
    "program": lambda: harness.build("places/functions.c", *sorted(harness.PROGRAMS.glob("places/*_twin.c")), "-g"),
}
FEATURES = {"tally timeline": "BABELTRACE", "--dbus": "SYSTEMD"}
TOOLS = r"\b(?:sqlite3|busctl|curl|promtool|python3)\b(?![_.])"

FRAGMENT = """
#include <inttypes.h>
#include <stdio.h>
#include <tally/tally.h>
int main(void)
{
    const char *path = "/";
    int length = 5;
    struct tally_map *map;

    tally_map_open("given", NULL, &map);
    tally_add(tally_counter_str(map, path), length);
    { %s }
}
"""


def commands_of(text):
    """Pairs each command with the output that is shown for it. Without prompts, all are commands."""
    if not text.startswith("$ "):
        return [(command, "") for command in re.findall(r"(?:.*\\\n)*.+", text)]
    return re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text)


def without_figures(text):
    """The figures decide the layout, the order of rows and which bars there are, so those go too."""
    lines = [" ".join(re.sub(r"\b(0x[\da-f]+|\d[\d.]*([num]?s)?)\b", "N", line).split())
             for line in text.splitlines()]
    return "".join(sorted({re.sub(r"^(<= N N).*", r"\1", line) + "\n" for line in lines}))


class Examples(lttng_216.TestCase):
    def setUp(self):
        super().setUp()
        # Bound but not listening, so that the port is ours until the agent takes it over.
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.port = str(holder.getsockname()[1])

        tools = self.dir / "bin"
        tools.mkdir()
        (tools / "tally").write_text(f'#!/bin/sh\n[ "$1" != agent ] || set -- "$@" --listen {self.port}\n'
                                     f'exec {shlex.quote(str(harness.TALLY))} "$@"\n')
        (tools / "tally").chmod(0o755)
        for name in "tally", "tally-abi":
            (tools / f"{name}.pc").write_text(f"Name:\nDescription:\nVersion:\nCflags: -I{harness.SOURCE}/include\n"
                                              f"Libs: {' '.join(harness.linked_with(name))}\n")
        self.env |= {"PATH": f"{tools}:/usr/local/bin:/usr/bin:/bin:{harness.BUILD}/tools",
                     "PKG_CONFIG_PATH": str(tools),
                     "LD_LIBRARY_PATH": str(harness.LIBS), "HOME": str(self.dir), "TALLY_WAIT_MS": "20000",
                     "DBUS_SESSION_BUS_ADDRESS": f"unix:path={self.dir}/bus", "no_proxy": "*"}
        for path in *FIXTURES.iterdir(), harness.SOURCE / "examples":
            (self.dir / path.name).symlink_to(path)

    def check_needs(self, text):
        for pattern, reason in OUT_OF_BOUNDS.items():
            if re.search(rf"(?m)^(\$ )?({pattern})", text):
                self.skipTest(reason)
        for tool in re.findall(TOOLS, text):
            if not shutil.which(tool, path=self.env["PATH"]):
                self.skipTest(f"{tool} is not installed")
        for words, feature in FEATURES.items():
            if words in text and f"#define HAVE_{feature} " not in harness.CONFIG:
                self.skipTest(f"built without {feature.lower()}")
        if re.search("ust:.* -p ", text) and os.geteuid() and YAMA.exists() and int(YAMA.read_text()):
            self.skipTest("Yama lets only root join this process")
        if text.startswith("$ ") and re.search(r"-- (sqlite3|ls|/usr)", text) and not IS_DEBIAN_12:
            self.skipTest("its output is that of Debian 12")

    def furnish(self, text):
        """Makes the files that the example names, and gives a prefix for its shell."""
        programs = {name: PROGRAMS[name] for name in PROGRAMS if f"./{name}" in text}
        prefix = ()
        if re.search(r"-e 'ust:", text):
            if not lttng_216.library_release(lttng_216.SYSTEM):
                self.skipTest("LTTng-UST is not installed")
            programs["shop"] = lambda: harness.build(
                "ust/shop.c", "-O0", harness.PROGRAMS / "ust/provider.c", f"-I{harness.SOURCE}",
                *lttng_216.library_flags(lttng_216.SYSTEM))
            prefix = self.isolated()
        for name, make in programs.items():
            shutil.copy(make(), self.dir / name)
        if "lttng-traces" in text:
            traces.busy_machine(2, 200).write(self.dir / "lttng-traces" / "boot")
        return prefix

    def as_script(self, command):
        command = re.sub(r"-d (10s|1m)", "-d 50ms", command).replace("4242", "$pid").replace("9825", self.port)
        if background := re.fullmatch(r"(.*) &( +#.*)?", command):
            started = next(test for start, test in STARTED.items() if command.startswith(start))
            command = f"STAY=up {background[1]} >started.log 2>&1 & await {shlex.quote(started)}; cat started.log"
        return f'{command}\necho "{END}$?{END}"\n'

    def run_shell(self, script, prefix):
        with open(self.dir / "output", "a+", errors="replace") as output:
            shell = subprocess.Popen([*prefix, "bash", "-c", script], env=self.env, cwd=self.dir,
                                     stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)
            try:
                shell.wait(harness.TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(shell.pid, signal.SIGKILL)
            output.seek(0)
            text = output.read().replace(f":{self.port}", ":9825")
        return text.replace(self.env["TALLY_DIR"], "/dev/shm/tally-1000").replace(f"{harness.PROGRAMS}/places", "/src")

    def check_session(self, text, directive=""):
        self.check_needs(text)
        commands = commands_of(text)
        givens = "".join(f"{{ {given}\n}} >>given.log 2>&1\n" for pattern, given in GIVENS.items()
                         if re.search(pattern, text))
        prefix = self.furnish(text + givens)
        output = self.run_shell(PRELUDE + givens + "".join(self.as_script(command) for command, _ in commands), prefix)
        results = re.findall(f"(?s)(.*?){END}(\\d+){END}\n", output)
        self.assertEqual(len(results), len(commands), output)
        for (command, shown), (printed, status) in zip(commands, results):
            if "| head" not in command:  # which may end the writer
                self.assertEqual(status != "0", directive == "fails", f"{command}\n{printed}")
            if shown.split("\n")[-2:-1] == ["..."]:
                shown = shown.removesuffix("...\n")
                printed = "".join(printed.splitlines(keepends=True)[:shown.count("\n")])
            if shown and directive == "figures vary":
                self.assertEqual(without_figures(printed), without_figures(shown), f"{command}\n{printed}")
            elif shown:
                self.assertEqual(printed, shown, f"{command}\n{printed}")

    def check_c(self, text):
        has_function = re.search(r"(?m)^\{$", text)
        statements = re.sub(r"(?m)^#include.*", "", text)
        (self.dir / "example.c").write_text(text if has_function else FRAGMENT % statements)
        compiler = "cc -Wall -Wextra -Werror example.c $(pkg-config --cflags --libs tally)"
        self.check_session(f"{compiler} -c" if has_function else f"{compiler}\n./a.out")

    def check(self, block, previous):
        directive, _, detail = block.comment.partition(": ")
        if directive == "not run":
            self.skipTest(detail)
        elif directive == "input of":
            (self.dir / "input").write_text(block.text)
            self.check_session(f"{detail} <input")
        elif block.language == "c":
            self.check_c(block.text)
        else:
            (self.dir / "example.c").write_text(previous.text)
            self.check_session(block.text, directive)


def add_tests(page):
    blocks = manual.read(page)
    for previous, block in zip(blocks, blocks[1:]):
        if block.kind == "code" and (block.language in ("", "console", "c") or block.comment):
            setattr(Examples, f"test_{page.stem.replace('-', '_')}_line_{block.line:03}",
                    lambda self, block=block, previous=previous: self.check(block, previous))


for page in harness.SOURCE / "README.md", *harness.SOURCE.glob("docs/*.md"):
    add_tests(page)
harness.main()
