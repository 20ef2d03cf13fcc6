"""What the tests of show, add, clear and rm share."""

import json

import harness


def fill_maps():
    return harness.build("fill_maps.c", *harness.linked_with("tally"))


class TestCase(harness.TestCase):
    def fill(self, *arguments, **options):
        self.run_command(fill_maps(), *arguments, **options)

    def show(self, *arguments, **options):
        process = self.tally("show", "--format=json", *arguments, **options)
        return harness.Report(process, json.loads(process.stdout))

    def text(self, format_name, *arguments):
        """The output with its carriage returns intact, which must be UTF-8."""
        self.tally("show", "--format", format_name, "-o", "out", *arguments)
        return (self.dir / "out").read_bytes().decode()

    def file_of(self, name):
        path, = self.maps_dir.glob(f"{name}.*")
        return path
