"""What is distributed is whole: the tarball, and what the Debian package asks for."""

import re
import unittest

import harness


class Tarball(harness.TestCase):
    @unittest.skipUnless((harness.SOURCE / ".git").exists(), "this is not a git checkout")
    def test_it_has_every_tracked_file(self):
        tracked = self.run_command("git", "-c", "safe.directory=*", "-C", harness.SOURCE, "ls-files", "-z").stdout
        listed = self.run_command("make", "-s", "-C", harness.BUILD, "--eval=listed: ; @echo $(DISTFILES)", "listed")
        names = {(harness.BUILD / name).resolve() for name in listed.stdout.split() if name.startswith((".", "/"))}
        names |= {harness.SOURCE / name for name in listed.stdout.split()}
        paths = [harness.SOURCE / name for name in tracked.split("\0") if name and not name.startswith((".git", ".ci/"))]
        self.assertGreater(len(paths), 100)
        self.assertEqual([str(path) for path in paths if names.isdisjoint([path, *path.parents])], [],
                         "list them in a build.am, as sources or in EXTRA_DIST")

    def test_the_debian_package_asks_for_the_libraries_that_the_build_needs(self):
        needed = set(re.findall(r"(?m)^\S+-dev$", (harness.SOURCE / "scripts/packages/build").read_text()))
        asked = set(re.findall(r"(?m)^ (\S+-dev)\b", (harness.SOURCE / "debian/control").read_text()))
        self.assertEqual(needed - asked, {"libc6-dev"})


harness.main()
