"""scripts/check: each check explains itself, and refuses a wrong call before it builds anything."""

import harness

CHECK = harness.SOURCE / "scripts" / "check"
NAMES = sorted(path.name for path in (CHECK.parent / "checks").iterdir())


class Checks(harness.TestCase):
    def test_each_is_listed_and_answers_a_wrong_call_with_its_help(self):
        listing = self.run_command(CHECK, "--help").stdout
        self.assertIn("suite", NAMES)
        for name in NAMES:
            with self.subTest(name):
                text = self.run_command(CHECK, name, "--help").stdout
                self.assertIn(f"  {name:11} {text.splitlines()[0]}\n", listing)
                self.assertEqual(self.run_command(CHECK, name, "wrong", status=2).stderr, text)

    def test_an_unknown_one(self):
        self.assertIn("no check called 'wrong'", self.run_command(CHECK, "wrong", status=2).stderr)


harness.main()
