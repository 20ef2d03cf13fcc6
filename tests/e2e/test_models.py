"""The lock-free protocols of a map, checked by Spin."""

import harness

MODELS = harness.SOURCE / "tests" / "models"


@harness.unsanitized("the model is the same")
@harness.needs("spin")
class Models(harness.TestCase):
    def verify(self, model, *flags):
        self.run_command("spin", *flags, "-a", MODELS / f"{model}.pml")
        self.run_command("cc", "-DSAFETY", "-o", "pan", "pan.c")
        return self.run_command("./pan", "-w22").stdout

    def check(self, model, *faults):
        """The model holds, and fails with each of the faults."""
        report = self.verify(model)
        self.assertIn("errors: 0", report)
        self.assertNotIn("Search not completed", report)
        self.assertNotIn("depth too small", report)
        for fault in faults:
            with self.subTest(fault):
                self.assertRegex(self.verify(model, f"-D{fault}"), "pan:1: assertion violated")

    def test_no_schedule_doubles_or_loses_a_key(self):
        self.check("keys", "SEARCH_FIRST", "ADVANCE_FIRST", "SWITCH_FIRST")

    def test_no_schedule_tears_a_wide_cell_or_leaks_a_box(self):
        self.check("wide", "NO_RECHECK", "NO_USES")

    def test_no_schedule_leaves_a_stale_estimate(self):
        self.check("estimate", "NO_CROSSINGS")


harness.main()
