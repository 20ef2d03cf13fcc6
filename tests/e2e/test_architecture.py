"""The tree is as ARCHITECTURE.md says."""

import re
import unittest

import harness
from harness import SOURCE

TEXT = (SOURCE / "ARCHITECTURE.md").read_text()
USES = {folder: set(re.findall(r"`(\w+)`", uses))
        for folder, uses in re.findall(r"^\| `(\w+)/` \|.*\|(.*)\|$", TEXT, re.MULTILINE)}


def sources(folder):
    return sorted((SOURCE / folder).rglob("*.[chS]"))


class Architecture(unittest.TestCase):
    def test_each_folder_uses_just_those_of_its_row_which_come_before_it(self):
        self.assertIn("cli", USES)
        for position, (folder, uses) in enumerate(USES.items()):
            included = {name for path in sources(folder)
                        for name in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE)}
            with self.subTest(folder):
                self.assertEqual(included - {folder}, uses)
                self.assertLessEqual(uses, set(list(USES)[:position]))

    def test_only_arch_folders_know_the_processor(self):
        knowing = [str(path.relative_to(SOURCE)) for folder in USES for path in sources(folder)
                   if re.search(r"__x86_64__|__aarch64__|\b(R|EM)_(X86_64|AARCH64)|Zydis", path.read_text())]
        self.assertTrue(knowing)
        self.assertEqual([path for path in knowing if "/arch/" not in path], [])

    def test_the_files_that_it_names_exist(self):
        paths = re.findall(r"`(\w+/[\w/.]*)`", TEXT.replace("`arch/`", ""))
        self.assertTrue(paths)
        self.assertEqual([path for path in paths if not (SOURCE / path).exists()], [])


if __name__ == "__main__":
    harness.main()
