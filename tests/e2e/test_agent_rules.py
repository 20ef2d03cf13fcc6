"""Files of rules: save, load, --config and SIGHUP."""

import signal

import agents
import harness

RULES = ['work', 'big=work,other if arg0 > 1 key "a #{event_name}"', "--capacity 10 --saturate malloc"]
NAMED = ['work=work', 'big=work if arg0 > 1 key "a #{event_name}"',
         'big=other if arg0 > 1 key "a #{event_name}"', "--capacity 10 --saturate malloc=malloc"]


class Format(agents.TestCase):
    def read(self, data, **options):
        (self.dir / "rules").write_bytes(data)
        return self.tally("load", "--dry-run", "rules", **options)

    def test_loose_files_read_like_clean_ones(self):
        clean = "\n".join(RULES) + "\n"
        loose = ('\n  # all of them\n\twork # again\nwork\n\n'
                 ' big = work , other\u00a0 if  arg0 > 1 key "a #{event_name}"  #\n'
                 '--saturate\t--capacity=10   malloc')
        for name, data in {
            "clean": clean.encode(),
            "loose": loose.encode(),
            "windows": clean.replace("\n", "\r\n").encode("utf-8-sig"),
            "notepad": clean.replace("\n", "\r\n").encode("utf-16"),
            "dos": clean.replace("\n", "\r\n").encode() + b"\x1a",
            "mac": clean.replace("\n", "\r").encode(),
            "latin-1 comment": b"# caf\xe9\n" + clean.encode(),
        }.items():
            with self.subTest(name):
                self.assertEqual(self.read(data).stdout.splitlines(), NAMED)

    def test_a_mistake_is_named_by_file_and_line(self):
        for line, cause in {
            b"work sum": "expected",
            b"--width 16 work": "32 or 64",
            b"--capacity many work": "a number",
            b"--fast work": "the options are",
            b"--saturate": "empty",
            b"a=other hist arg0": "a counter",
            b"w\0o\0": "NUL",
            b"x" * 20000: "at most",
        }.items():
            with self.subTest(line[:20]):
                result = self.read(b"# first\r\n\r\na=work\r\n" + line + b"\r\n", status=1)
                self.assertRegex(result.stderr, f"^tally: rules:4: .*{cause}")
                self.assertEqual(result.stdout, "")
        self.assertIn("cannot read absent", self.tally("load", "absent", status=1).stderr)

    def test_what_is_printed_reads_back_the_same(self):
        first = self.read(b'operator+\n"operator new[]" sum arg0\nf;*#if*\nf if arg0 == \'"\' # c\n')
        self.assertEqual(len(first.stdout.splitlines()), 4)
        self.assertTrue(first.stdout.endswith("""arg0 == '"'\n"""))
        self.assertEqual(self.read(first.stdout.encode()).stdout, first.stdout)

    def test_the_most_rules_are_named_apart_and_more_are_refused(self):
        lines = [b"work if arg0 == %d\n" % number for number in range(10001)]
        printed = self.read(b"".join(lines[:-1])).stdout.splitlines()
        self.assertEqual(len({line.split("=")[0] for line in printed}), 10000)
        self.assertIn("rules:10001: there can be", self.read(b"".join(lines), status=1).stderr)

    def test_stat_reads_it(self):
        self.write_rules("work  # calls", "both=work", "--capacity 1 both=other")
        report = self.stat([], agents.servant_path(), flags=("--config", "rules.conf"),
                           input="work 3\nother 3\n")
        self.assertEqual(report.counts("work"), {"work": 3})
        self.assertEqual(report.maps["both"]["dropped"], 3)


class Loading(agents.TestCase):
    def test_save_and_load_keep_names_and_settings(self):
        self.start_agent()
        servant = self.start_servant()
        self.tally("enable", "--capacity=5", "--width=32", "--saturate", "work sum 2000000000")
        self.tally("enable", "work")
        self.tally("save", "saved")
        self.assertEqual((self.dir / "saved").read_text(),
                         "# Tally rules, format 1\n"
                         "--capacity 5 --width 32 --saturate work=work sum 2000000000\nwork_2=work\n")
        self.assertEqual(self.tally("load", "-", input="other\nwork\n").stdout,
                         "disabled work=work sum 2000000000\nenabled other=other\n")
        self.tally("rm", "work")
        self.tally("load", "saved")
        servant.ask("work", 2)
        servant.ask("other", 2)
        report = self.show()
        self.assertEqual(report.counts("work"), {"work": 2**31 - 1})
        self.assertEqual(report.maps["work"]["capacity"], 5)
        self.assertEqual((self.total("work_2"), self.total("other")), (2, 0))

    def test_a_rule_without_a_name_adds_only_to_its_own_counts(self):
        self.tally("add", "work", 5)
        self.start_agent()
        for rule, name in ("work", "work_2"), ("work sum arg0", "work_3"), ("work", "work_2"):
            self.assertEqual(self.tally("enable", rule).stdout, f"enabled {name}={rule}\n")
            self.tally("disable", name)

    def test_load_is_all_or_nothing(self):
        self.tally("add", "taken", "colour=red")
        self.start_agent(rules=["work"])
        for line in "taken=other", "--width 32 work=other", "--saturate work", "other by":
            with self.subTest(line):
                self.write_rules("fresh=other", line, name="new")
                self.assertIn("new:2: ", self.tally("load", "new", status=1).stderr)
                self.assertEqual(self.saved(), ["work=work"])
                self.assertEqual(set(self.show().maps), {"taken", "work"})

    def test_sighup_reloads_unless_the_file_is_wrong(self):
        agent = self.start_agent(rules=["stays=work", "goes=work"])
        servant = self.start_servant()
        servant.ask("work", 1)
        self.write_rules("comes=work", "stays=work")
        agent.send_signal(signal.SIGHUP)
        self.until(lambda: "reloaded" in self.log())
        servant.ask("work", 10)
        self.write_rules("other", "work if")
        agent.send_signal(signal.SIGHUP)
        self.until(lambda: "rules.conf:2: " in self.log())
        servant.ask("work", 100)
        self.assertEqual([self.total(name) for name in ("goes", "comes", "stays")], [1, 110, 111])
        self.assertEqual(self.status()["agent"]["reload_failures"], 1)
        self.stop_agent(agent)
        self.assertIn("rules.conf:2: ", self.tally("agent", "--config=rules.conf", status=1).stderr)


if __name__ == "__main__":
    harness.main()
