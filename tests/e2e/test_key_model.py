"""The protocol that adds keys, checked by Spin."""

import harness

MODEL = harness.SOURCE / "tests" / "models" / "keys.pml"


@harness.needs("spin")
@harness.unsanitized("the model is the same")
class KeyModel(harness.TestCase):
    def verify(self, *flags):
        self.run_command("spin", *flags, "-a", MODEL)
        self.run_command("cc", "-DSAFETY", "-o", "pan", "pan.c")
        return self.run_command("./pan", "-w22").stdout

    def test_no_schedule_doubles_or_loses_a_key(self):
        report = self.verify()
        self.assertIn("errors: 0", report)
        self.assertNotIn("Search not completed", report)
        self.assertNotIn("depth too small", report)

    def test_the_order_of_the_steps_matters(self):
        for swap in "SEARCH_FIRST", "ADVANCE_FIRST", "SWITCH_FIRST":
            with self.subTest(swap):
                self.assertRegex(self.verify(f"-D{swap}"), "pan:1: assertion violated")


harness.main()
