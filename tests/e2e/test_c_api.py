"""libtally as programs meet it: its header, its symbols, its surroundings and its examples."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import unittest
from pathlib import Path
from urllib.parse import urlsplit

import harness

SHARED = harness.linked_with("tally")
STATIC = (str(harness.LIBS / "libtally.a"),)
STRICT = ("-pedantic-errors", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror")
OTHER_SYNTAX = {"x86_64": [("-std=c11", "-masm=intel")]}
EXAMPLES = harness.SOURCE / "examples"


class Case(harness.TestCase):
    def values(self):
        """The series of every map, as {map: {key: value or count}}."""
        maps = json.loads(self.tally("show", "--format", "json").stdout)["maps"]
        self.assertEqual([entry["name"] for entry in maps if entry["dropped"]], [])
        return {entry["name"]: {",".join(row["key"]): row.get("value", row.get("count"))
                                for row in entry["series"]} for entry in maps}

    def check_user(self, *command, method=None, **options):
        output = self.run_command(*command, **options)
        self.assertEqual(output.stderr, "")
        self.assertIn(output.stdout.strip(), [method] if method else ["rseq", "atomic"])
        self.assertEqual(self.values(), {
            "phases_total": {"": 101}, "rounds_total": {"": 200000}, "sizes": {"GET,200": 1},
            "level": {"GET,200": -7}, "keys_total": {str(key): 20 for key in range(10000)}})
        for path in self.maps_dir.iterdir():
            path.unlink()


@harness.unsanitized("the libraries are not those that users get")
class Building(Case):
    def check_compiler(self, compiler):
        for flags in [("-std=c11", "-O0"), ("-std=c11", "-fPIC", "-flto"), ("-std=c++11",),
                      *OTHER_SYNTAX.get(harness.MACHINE, [])]:
            with self.subTest(flags):
                language = "c++" if "++" in flags[0] else "c"
                self.run_command(compiler, "-O2", *flags, *STRICT, f"-I{harness.SOURCE}/include",
                                 "-x", language, harness.PROGRAMS / "c_api_user.c", *SHARED)
                self.check_user("./a.out")

    def test_gcc(self):
        self.check_compiler("gcc")

    @harness.needs("clang")
    def test_clang(self):
        self.check_compiler("clang")

    def test_static_program(self):
        self.check_user(harness.build("c_api_user.c", "-static", "-Wl,--gc-sections", *STATIC))

    def test_processor_without_our_sequence(self):
        (self.dir / "other.c").write_text(
            f'#include <stddef.h>\n#include <stdint.h>\n#undef __{harness.MACHINE}__\n'
            '#include <tally/tally.h>\nint main(void) { TALLY_INC("a"); }\n')
        program = harness.build(self.dir / "other.c", *SHARED)
        self.assertNotIn(b"__rseq_cs", program.read_bytes())
        self.run_command(program)
        self.assertEqual(self.values(), {"a": {"": 1}})

    def test_inline_cxx_function_in_two_files(self):
        shared = ('#include <tally/tally.h>\n'
                  '__attribute__((noinline)) inline void hit() { TALLY_INC("hits"); }\n')
        (self.dir / "a.cc").write_text(shared + "void a() { hit(); }\n")
        (self.dir / "b.cc").write_text(shared + "void a(); int main() { a(); hit(); hit(); }\n")
        self.run_command(harness.build(self.dir / "a.cc", self.dir / "b.cc", *SHARED))
        self.assertEqual(self.values(), {"hits": {"": 3}})

    def symbols(self, *arguments):
        lines = self.run_command("nm", "--defined-only", "--extern-only", *arguments).stdout
        return set(re.findall(r" [B-Z] (\w+)", lines))

    def test_exactly_the_header_is_exported(self):
        header = (harness.SOURCE / "include" / "tally" / "tally.h").read_text()
        self.assertEqual(self.symbols("--dynamic", harness.LIBS / "libtally.so"),
                         set(re.findall(r"\b(tally_\w+)\(", header)))

    def test_static_library_keeps_to_its_prefix(self):
        self.assertEqual({name.split("_")[0] for name in self.symbols(*STATIC)}, {"tally"})

    def test_needs_only_libc(self):
        dynamic = self.run_command("readelf", "--dynamic", harness.LIBS / "libtally.so").stdout
        needed = re.findall(r"NEEDED.*\[(lib.*)\]", dynamic)
        self.assertEqual(needed, ["libc.so.6"])


class Surroundings(Case):
    def setUp(self):
        super().setUp()
        self.user = harness.build("c_api_user.c", *SHARED)

    def test_libc_without_rseq(self):
        self.check_user(self.user, method="atomic", env={"GLIBC_TUNABLES": "glibc.pthread.rseq=0"})

    def test_switch_for_the_atomic_lanes(self):
        self.check_user(self.user, method="atomic", env={"TALLY_NO_RSEQ": "1"})

    @harness.needs("valgrind")
    @harness.unsanitized("Valgrind cannot run")
    def test_valgrind(self):
        self.check_user("valgrind", "--quiet", self.user, method="atomic")

    @harness.unsanitized("no other can be added")
    def test_sanitizers(self):
        for sanitizer in "address,undefined", "thread":
            with self.subTest(sanitizer):
                self.check_user("setarch", "-R",
                                harness.build("c_api_user.c", f"-fsanitize={sanitizer}", *SHARED))

    @harness.unsanitized("a plain program cannot load the library")
    def test_plugin_comes_and_goes(self):
        plugin = harness.build("c_api_plugin.c", "-shared", "-fPIC", *SHARED)
        self.assertEqual(self.run_command(harness.build("c_api_host.c"), plugin).stdout, "0\n")
        self.assertEqual(self.values(), {"opens_total": {"plugin": 1000}, "calls_total": {"": 2000}})

    def test_a_site_that_cannot_count_says_so_once(self):
        output = self.run_command(self.user, env={"TALLY_DIR": "/dev/null/maps"})
        self.assertEqual(output.stderr.splitlines(), [
            f'tally: not counting "{name}_total": Not a directory'
            for name in ("phases", "rounds", "phases")])

    def test_saying_so_to_a_closed_pipe_is_harmless(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as closed:
            subprocess.run([self.user], env=self.env | {"TALLY_DIR": "/dev/null/maps"},
                           stdout=subprocess.DEVNULL, stderr=closed, check=True)

    def test_log_callback(self):
        (self.dir / "log.c").write_text(
            '#include <stdio.h>\n#include <tally/tally.h>\n'
            'static void note(const char *message) { puts(message); }\n'
            'int main(void) { tally_set_log(note); TALLY_INC("a/b"); }\n')
        output = self.run_command(harness.build(self.dir / "log.c", *SHARED))
        self.assertEqual((output.stdout, output.stderr),
                         ('not counting "a/b": Invalid map name or options\n', ""))

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_privileged_program_ignores_the_environment(self):
        if self.run_command("unshare", "--mount", "true", status=None).returncode:
            self.skipTest("cannot make a mount namespace")
        # A real user other than the effective one is what a setuid program starts with.
        script = ('mount -t tmpfs private /dev/shm && setpriv --ruid 65534 "$0" >/dev/null && '
                  'ls /dev/shm')
        output = self.run_command("unshare", "--mount", "sh", "-c", script, self.user,
                                  env={"TALLY_DIR": "/dev/shm/chosen", "TALLY_GROUP": "no such"})
        self.assertEqual((output.stdout, output.stderr), ("tally-0\n", ""))


class Examples(Case):
    def wait_for(self, name, value):
        deadline = time.monotonic() + harness.TIMEOUT_SECONDS
        while self.values().get(name) != {"": value}:
            self.assertLess(time.monotonic(), deadline, f"{name} never became {value}")
            time.sleep(0.01)

    def start_server(self):
        program = harness.build(EXAMPLES / "prefork-server.c", *SHARED)
        server = self.enterContext(subprocess.Popen([program], env=self.env, text=True,
                                                    stdout=subprocess.PIPE))
        self.addCleanup(server.kill)
        url = urlsplit(server.stdout.readline().strip())
        return server.pid, (url.hostname, url.port)

    def test_prefork_server(self):
        pid, address = self.start_server()
        received = 0
        for request in ["GET /"] * 20 + ["GET /missing"] * 3 + ["PUT /"]:
            with socket.create_connection(address) as client:
                client.sendall(f"{request} HTTP/1.0\r\n\r\n".encode())
                received += len(client.makefile("rb").read())

        with socket.create_connection(address):
            self.wait_for("http_in_flight", 1)
            workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            for worker in workers:
                os.kill(int(worker), signal.SIGKILL)
            self.wait_for("http_worker_deaths_total", len(workers))
        self.assertEqual(self.values(), {
            "http_requests_total": {"GET,200": 20, "GET,404": 3, "other,501": 1},
            "http_request_seconds": {"": 24}, "http_sent_bytes_total": {"": received},
            "http_in_flight": {"": 0}, "http_worker_deaths_total": {"": len(workers)}})

    def test_workers_that_start_late_end_with_their_server(self):
        (self.dir / "late.c").write_text(
            '#include <signal.h>\n#include <unistd.h>\nint __real_prctl(int, long);\n'
            'static pid_t server;\n'
            '__attribute__((constructor)) static void note(void) { server = getpid(); }\n'
            'int __wrap_prctl(int option, long value) {\n'
            '  while (getppid() == server) kill(server, SIGKILL), usleep(1000);\n'
            f'  alarm({int(harness.TIMEOUT_SECONDS) + 1});\n'
            '  return __real_prctl(option, value); }\n')
        program = harness.build(EXAMPLES / "prefork-server.c", self.dir / "late.c",
                                "-Wl,--wrap=prctl", *SHARED)
        # This waits until no worker has the pipes open.
        self.run_command(program, status=-signal.SIGKILL)

    @harness.unsanitized("a plain program cannot load the library")
    def test_python(self):
        for _ in range(2):
            output = self.run_command(sys.executable, EXAMPLES / "word_lengths.py",
                                      input="to be or not to be\nto see\n",
                                      env={"LD_LIBRARY_PATH": str(harness.LIBS)})
        self.assertEqual(output.stdout, "6 'to'\n4 'be'\n2 'or'\n16 words, 36 bytes\n")
        self.assertEqual(self.values()["words_total"]["see"], 2)


harness.main()
