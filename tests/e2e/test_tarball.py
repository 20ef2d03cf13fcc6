"""What is distributed is whole: the tarball, and what the Debian package asks for."""

import re
import unittest

import harness


class Tarball(harness.TestCase):
    @harness.needs("git")
    @unittest.skipUnless((harness.SOURCE / ".git").exists(), "this is not a git checkout")
    def test_it_has_every_tracked_file_and_nothing_that_was_built(self):
        tracked = self.run_command("git", "-c", "safe.directory=*", "-C", harness.SOURCE, "ls-files", "-z").stdout
        wanted = {name for name in tracked.split("\0") if name and not name.startswith((".git", ".ci/"))}
        self.run_command("make", "-C", harness.BUILD, "distdir", f"distdir={self.dir}/dist")
        found = {str(path.relative_to(self.dir / "dist")) for path in self.dir.glob("dist/**/*") if path.is_file()}
        self.assertGreater(len(wanted), 100)
        self.assertEqual(wanted - found, set(), "list them in a build.am, as sources or in EXTRA_DIST")
        self.assertEqual([name for name in found if "__pycache__" in name or not (harness.SOURCE / name).exists()], [])

    def test_the_debian_package_asks_for_the_libraries_that_the_build_needs(self):
        needed = set(re.findall(r"(?m)^\S+-dev$", (harness.SOURCE / "scripts/packages/build").read_text()))
        asked = set(re.findall(r"(?m)^ (\S+-dev)\b", (harness.SOURCE / "debian/control").read_text()))
        self.assertEqual(needed - asked, {"libc6-dev"})


harness.main()
