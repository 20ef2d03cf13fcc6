"""What `make install` leaves for users."""

import harness


class Install(harness.TestCase):
    def test_installs(self):
        self.run_command("make", "-C", harness.BUILD, "install", f"DESTDIR={self.dir}")


harness.main()
