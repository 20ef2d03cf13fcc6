"""tally stat, as its user sees it."""

import json
import os
import shutil
import signal
import subprocess
import time
import unittest

import harness

NOBODY = 65534


def program(*flags):
    return harness.build("guest/processes.c", *flags)


class MainJob(harness.TestCase):
    COMMAND = "sqlite3", ":memory:", "select 1"

    def test_the_table(self):
        result = self.tally("stat", "-e", "sqlite3_*", "--", *self.COMMAND)
        self.assertEqual(result.stdout, "1\n")
        self.assertRegex(result.stderr, r"(?m)^\s*2\s+sqlite3_step$")

    def test_each_place_of_a_list_has_its_own_row(self):
        for rule, rows in [("sqlite3_step, sqlite3_open_v2", " 2  sqlite3_step\n 1  sqlite3_open_v2\n"),
                           ("a=sqlite3_step,b=sqlite3_open_v2 if arg0",
                            " 2  a=sqlite3_step if arg0\n 1  b=sqlite3_open_v2 if arg0\n")]:
            self.assertEqual(self.tally("stat", "-e", rule, *self.COMMAND).stderr, rows)

    def test_json_is_largest_first_and_has_the_zeroes(self):
        report = self.stat("sqlite3_*", *self.COMMAND)
        [entry] = report.document["maps"]
        self.assertEqual((entry["kind"], entry["labels"], entry["dropped"]), ("counter", ["event"], 0))
        values = [row["value"] for row in entry["series"]]
        self.assertEqual(values, sorted(values, reverse=True))
        self.assertEqual(report.counts()["sqlite3_open_v2"], 1)
        self.assertEqual(report.counts()["sqlite3_backup_init"], 0)
        self.assertEqual(report.skipped, {})

    def test_nearly_all_exports_are_taken(self):
        report = self.stat("elf:libsqlite3.so*:*", *self.COMMAND)
        self.assertGreater(len(report.counts()), 1000)
        self.assertLess(len(report.skipped), len(report.counts()) / 100)

    def test_with_no_rule_the_imports_are_counted(self):
        self.assertEqual(self.stat([], *self.COMMAND).counts("calls")["sqlite3_step"], 2)

    @unittest.skipUnless(os.getuid() == 0, "only root can become another user")
    def test_as_an_ordinary_user(self):
        self.dir.chmod(0o755)
        (self.dir / ".libs").mkdir()
        shutil.copy(harness.PRELOAD, self.dir / ".libs")
        tally = shutil.copy(harness.TALLY, self.dir)
        stat = tally, "stat", "--format=json", "-e", "sqlite3_step"
        for command, user in [(stat + self.COMMAND, NOBODY),
                              (stat + ("setpriv", f"--reuid={NOBODY}") + self.COMMAND, 0)]:
            document = json.loads(self.run_command(*command, user=user).stderr)
            self.assertEqual(document["maps"][0]["series"], [{"key": ["sqlite3_step"], "value": 2}])


class Command(harness.TestCase):
    def test_status_input_and_output_are_the_commands(self):
        report = self.stat("read", "sh", "-c", "cat; echo oops >&2; exit 3", input="text", status=3)
        self.assertEqual((report.stdout, report.stderr), ("text", "oops\n"))

    def test_signals_and_limits_are_inherited_unchanged(self):
        look = "grep -E 'Sig(Blk|Ign)' /proc/self/status; ulimit -Sn; ls /proc/self/fd"
        setting = "ulimit -Sn 300; trap '' CHLD HUP; exec"
        bare = self.run_command("bash", "-c", f'{setting} bash -c "$0"', look)
        counted = self.run_command("bash", "-c", f'{setting} "$1" stat -e read bash -c "$0"', look, harness.TALLY)
        self.assertEqual(counted.stdout, bare.stdout)

    def test_closed_standard_descriptors_stay_closed_and_are_not_reused(self):
        stat = '"$0" stat -o out.json -e read,no_such_function sh -c "test ! -e /dev/fd/0 && touch ran"'
        for closing in "<&- >&- 2>&-", "<&- 2>&-":
            self.run_command("sh", "-c", f"{stat} {closing}", harness.TALLY, status=125)
            (self.dir / "ran").unlink()
            self.assertEqual(len(json.loads((self.dir / "out.json").read_text())["maps"]), 2)
        result = self.run_command("sh", "-c", '"$0" stat -o - -e read true >&-', harness.TALLY, status=125)
        self.assertIn("Bad file descriptor", result.stderr)

    def test_a_script_that_names_no_interpreter(self):
        (self.dir / "script").write_text(f"{program()} once $1\n")
        (self.dir / "script").chmod(0o755)
        self.assertEqual(self.stat("work", "./script", 3, flags=["--strict"]).counts(), {"work": 3})

    @unittest.skipUnless(os.path.exists("/proc/thread-self/children"), "the kernel lists no children")
    def test_a_child_that_the_shell_left_us_is_no_descendant(self):
        stat = f'"$0" stat --strict -e work {program()} daemonise 500 2> >(cat)'
        self.assertEqual(self.run_command("bash", "-c", stat, harness.TALLY).stdout, " 1000  work\n")

    def test_a_report_follows_the_commands_output_in_the_same_file(self):
        for name, redirection in ("/dev/stdout", ">log"), ("/dev/stderr", "2>>log >&2"), ("log", ">log"):
            (self.dir / "log").write_text("")
            self.run_command("sh", "-c", f'"$0" stat -o {name} -e exit echo hello {redirection}', harness.TALLY)
            self.assertEqual((self.dir / "log").read_text(), "hello\n 1  exit\n")

    def test_the_users_preload_is_kept(self):
        report = self.stat("read", "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
        self.assertEqual(report.stdout, f"libm.so.6:{harness.PRELOAD.resolve()}\n")

    def test_a_signal_for_tally_ends_the_command_and_the_report_is_made(self):
        command = [harness.TALLY, "stat", "--format=json", "-e", "execve", "sh", "-c", "echo; exec sleep 60"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(0.2)
            process.terminate()
            document = json.loads(process.stderr.read())
        self.assertEqual(process.returncode, 128 + signal.SIGTERM)
        self.assertGreaterEqual(document["maps"][0]["series"][0]["value"], 1)

    def test_the_command_outlives_a_killed_tally(self):
        result = self.tally("stat", "-e", "work", "sh", "-c", f"kill -9 $PPID; {program()} threads 1", status=-9)
        self.assertEqual(result.stdout, "800000\n")

    def test_intervals_add_up(self):
        run = f"{program()} once 1000"
        self.tally("stat", "-I", "50ms", "-o", "out.json", "-e", "work", "sh", "-c", f"{run}; sleep 0.3; {run}")
        documents = [json.loads(line) for line in (self.dir / "out.json").read_text().splitlines()]
        values = [row["value"] for document in documents for row in document["maps"][0]["series"]]
        self.assertGreater(len(documents), 2)
        self.assertEqual(sum(values), 2000)
        self.assertLessEqual(max(values), 1000)

    def test_rules_of_one_name_share_a_map(self):
        report = self.stat(['all=work key "w"', 'all=main key "{provider_name}/{event_name}"'], program(), "once", 4)
        self.assertEqual(report.counts("all"), {"w": 4, "processes/main": 1})


class NeverASilentZero(harness.TestCase):
    def refusal(self, *arguments, **options):
        result = self.tally("stat", *arguments, status=125, **options)
        return result.stderr

    def unobserved(self, report):
        return {entry["program"]: entry["reason"] for entry in report.document.get("unobserved", [])}

    def test_a_misspelt_name(self):
        message = self.refusal("-e", "sqlite3_stpe", "sqlite3", ":memory:", "select 1")
        self.assertIn("sqlite3_stpe", message)
        self.assertIn("sqlite3_step", message)
        self.assertNotIn("nothing counted", message)

    def test_only_a_rule_that_matched_shows_its_zero(self):
        message = self.refusal("-e", "idle=work by arg0", "-e", "lost=wrok", program(), "once", 0)
        self.assertRegex(message, r"idle +event +arg0\n +0 +\(nothing counted\)")
        self.assertEqual(message.count("nothing counted"), 1)

    def test_a_stripped_program(self):
        self.assertIn("is stripped", self.refusal("-e", "main", program("-s"), "once", 1))

    def test_a_missing_file(self):
        self.assertIn("no-such-program: not found", self.refusal("-e", "main", "no-such-program"))
        self.assertIn("No such file", self.refusal("-e", "main", "./missing"))
        self.assertIn("Is a directory", self.refusal("-e", "main", "/"))
        self.assertIn("no command", self.refusal("-e", "main"))

    def test_a_script_saved_on_windows(self):
        (self.dir / "script").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
        (self.dir / "script").chmod(0o755)
        self.assertIn("carriage return", self.refusal("-e", "read", "./script"))

    def test_a_static_program(self):
        for flag in "-static", "-static-pie":
            self.assertIn("statically linked", self.refusal("-e", "work", program(flag), "once", 1))

    def test_a_script_with_a_static_interpreter(self):
        (self.dir / "script").write_text(f"#!{program('-static')}\n")
        (self.dir / "script").chmod(0o755)
        self.assertRegex(self.refusal("-e", "work", "./script"), "its interpreter .* is statically linked")

    def test_a_32_bit_program(self):
        image = bytearray(program().read_bytes())
        image[4], image[18] = 1, 3
        (self.dir / "narrow").write_bytes(image)
        (self.dir / "narrow").chmod(0o755)
        self.assertIn("32-bit", self.refusal("-e", "work", "./narrow"))

    def test_a_setuid_program(self):
        path = "/usr/bin/passwd"
        if os.getuid() == 0:
            path = shutil.copy(program(), self.dir)
            os.chown(path, NOBODY, -1)
            os.chmod(path, 0o4755)
        if os.statvfs(path).f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in open("/proc/self/status").read():
            self.skipTest("setuid has no effect here")
        self.assertIn("setuid", self.refusal("-e", "work", path, "--help"))

    @harness.needs("gofmt")
    def test_a_go_program(self):
        self.assertIn("Go program", self.refusal("-e", "main.main", "gofmt"))

    def test_descendants_that_cannot_be_counted_are_named(self):
        script = f"{program()} once 1; {program('-static')} once 10"
        report = self.stat("work", "sh", "-c", script)
        self.assertEqual(report.counts(), {"work": 1})
        self.assertIn("statically linked", self.unobserved(report)[str(program("-static"))])
        self.stat("work", "sh", "-c", script, flags=["--strict"], status=125)
        self.stat("work", program(), "once", 1, flags=["--strict"])

    def test_descendants_that_stay_are_not_waited_for(self):
        report = self.stat("read", "sh", "-c", "sleep 60 >/dev/null 2>&1 & echo $!")
        os.kill(int(report.stdout), signal.SIGKILL)
        self.assertIn("left processes running", "".join(self.unobserved(report).values()))

    def test_a_duration_ends_the_counting_but_not_the_command(self):
        script = f"{program()} once 3; until test -s report.json; do sleep 0.05; done; {program()} once 4; exit 7"
        report = self.stat("work", "sh", "-c", script, flags=["-d", f"{harness.SLOWNESS}s"], status=7)
        self.assertEqual(report.counts(), {"work": 3})

    def test_a_full_map(self):
        report = self.stat("work by arg0", program(), "once", 100, flags=["--capacity=10"])
        [entry] = report.maps.values()
        self.assertEqual((len(entry["series"]), entry["dropped"]), (10, 90))
        self.stat("work by arg0", program(), "once", 100, flags=["--capacity=10", "--strict"], status=125)

    def test_a_mistake_keeps_the_command_from_starting(self):
        for rule in "work by", "work by no_such_variable":
            result = self.tally("stat", "-e", rule, program("-g"), "threads", 1, status=125)
            self.assertIn("^", result.stderr)
            self.assertEqual(result.stdout, "")

    def test_a_report_that_cannot_be_written(self):
        self.assertIn("No such file", self.refusal("-o", "missing/out", "-e", "read", "touch", "ran"))
        self.assertFalse((self.dir / "ran").exists())
        self.assertIn("No space left", self.refusal("-o", "/dev/full", "-e", "read", "true"))


harness.main()
