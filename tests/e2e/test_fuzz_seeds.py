"""Gives each fuzz target its seeds, and the inputs that once failed."""

import sys

import harness

sys.path.append(str(harness.SOURCE / "tests" / "fuzz"))
import seeds  # noqa: E402


class Seeds(harness.TestCase):
    def test_each_target_holds_for_its_seeds(self):
        for target in seeds.TARGETS:
            with self.subTest(target):
                self.run_command(harness.BUILD / "tests" / "fuzz" / target,
                                 *seeds.write(target, self.dir / target))


harness.main()
