"""tally list: what it shows is what a rule can count."""

import json
import re
import shutil
import struct

import harness
from harness import build, needs
from place_programs import PLACES, functions, line_of, versions_library, versions_user


class List(harness.TestCase):
    def modules(self, *arguments, **options):
        return json.loads(self.tally("list", "--format=json", *arguments, **options).stdout)["modules"]

    def places(self, *arguments, **options):
        return {entry["place"]: entry
                for module in self.modules(*arguments, **options) for entry in module["places"]}

    def pasteable(self, *arguments):
        lines = self.tally("list", *arguments).stdout.splitlines()
        return [place for line in lines if (place := line.partition("#")[0].strip())]

    def test_a_program_on_the_path_with_its_libraries(self):
        program = versions_user()
        places = self.places(program.name, env={"PATH": str(program.parent)})
        self.assertLessEqual({"main", "answer", "library_private", "malloc"}, set(places))
        self.assertEqual(places["answer"]["site_count"], 2)
        self.assertIn("ifunc", places["strlen"]["note"])
        self.assertNotIn("stdout", places)

    def test_a_place_finds_as_much_after_many_others(self):
        """From the ninth rule on, functions are found through an index."""
        program = build("places/shop.cc")
        others = ",".join(f"absent{number}" for number in range(9))
        for place in ("malloc", "pthread_mutex_*", "elf:libc:*_unlocked", "elf:libc:st?len", "abs",
                      "shop::Cart::add", "shop::pay", "shop::Cart::~Cart", "shop::C*t::ad[cd]",
                      '"shop::Cart::add(char const*)"', "_ZN4shop4Cart3addEi", "mal\\loc_t*",
                      "std::basic_string::replace", "std::ios_base::*word*", "__cxa_throw"):
            with self.subTest(place):
                self.assertEqual(self.places(program, f"{others},{place}").keys(),
                                 self.places(program, place).keys())

    def test_libraries_are_found_as_the_loader_finds_them(self):
        library = versions_library()
        for directory in "bin", "lib", "other":
            (self.dir / directory).mkdir()
        for directory in "lib", "other":
            shutil.copy(library, self.dir / directory)
        for tags, chosen in ("enable", "other"), ("disable", "lib"):
            shutil.copy(build("places/versions_user.c", library, "-Wl,-rpath,$ORIGIN/../lib",
                              f"-Wl,--{tags}-new-dtags"), self.dir / "bin/user")
            [module] = self.modules("bin/user", "answer", env={"LD_LIBRARY_PATH": "other"})
            self.assertTrue((self.dir / module["path"]).samefile(self.dir / chosen / library.name))
        shutil.rmtree(self.dir / "lib")
        self.assertIn("cannot find libversions.so.1", self.tally("list", "bin/user").stderr)

    def test_listed_places_can_be_pasted_into_rules(self):
        for program, place in [(build("places/shop.cc"), "shop::*"),
                               (build("places/sdt.c"), "sdt:*:*"),
                               (functions("-g"), "leaves_three_ways"),
                               (functions("-g"), "left_twin.c"),
                               (versions_user(), "elf:libversions*:*answer%return")]:
            with self.subTest(place):
                places = self.pasteable(program, place)
                self.assertGreater(len(places), 0)
                report = self.stat(places, program)
                self.assertEqual((len(report.maps), report.skipped), (len(places), {}))

    def test_markers_show_their_arguments(self):
        places = self.places(build("places/sdt.c"), "sdt:shop:*")
        self.assertEqual(list(places), ["sdt:shop:refund", "sdt:shop:sale"])
        for site in places["sdt:shop:sale"]["sites"]:
            self.assertEqual([(argument["name"], argument["type"]) for argument in site["variables"]],
                             [("arg0", "s32"), ("arg1", "u64")])

    def test_a_function_shows_its_lines_and_variables(self):
        [module] = self.modules(functions("-g"), "leaves_three_ways")
        [site] = module["places"][0]["sites"]
        self.assertEqual(site["variables"], [{"name": "n", "type": "int"}])
        lines = {line["text"].strip(): line.get("place") for line in module["lines"]}
        self.assertEqual(lines["return sink + 1;"], line_of("functions.c", "return sink + 1;"))

    def test_a_file_marks_only_the_lines_with_code(self):
        [module] = self.modules(functions("-g"), "left_twin.c")
        self.assertEqual([line["text"] for line in module["lines"]],
                         (PLACES / "left_twin.c").read_text().splitlines())
        marked = {line["line"] for line in module["lines"] if "place" in line}
        self.assertEqual(marked & {1, 2, 3, 4, 5, 8, 10, 13}, {8, 13})

    def test_what_cannot_be_counted_says_why(self):
        place = self.places(functions("-g"), "only_inlined%return")["only_inlined%return"]
        self.assertEqual((place["countable"], place["reason"]),
                         (False, "an inlined copy has no return"))
        self.assertEqual(self.pasteable(functions("-g"), "only_inlined%return"), [])

    @needs("go")
    def test_go_is_refused(self):
        go_root = self.run_command("go", "env", "GOROOT").stdout.strip()
        (self.dir / "main.go").write_text("package main\nfunc main() {}\n")
        self.run_command("go", "build", "main.go",
                         env={"GOCACHE": str(self.dir / "cache"), "GOROOT": go_root})
        self.assertIn("Go program", self.places("./main", "main.main")["main.main"]["reason"])

    def test_names_stay_text(self):
        self.run_command("objcopy", "--redefine-sym", 'work_one=work_\x1b[31m"\n', functions(), "odd")
        self.assertNotIn("\x1b", self.tally("list", "./odd", "work_*").stdout)
        [place] = [place for place in self.places("./odd", "work_*") if "\x1b" in place]
        self.assertEqual(self.stat(place, "./odd").counts(), {'work_\x1b[31m"\n': 11})

    def test_failures_name_their_cause(self):
        (self.dir / "notes.txt").write_text("no program\n")
        (self.dir / "cut").write_bytes(functions().read_bytes()[:3000])
        for arguments, status, cause in [(["no-such-program"], 1, "cannot find no-such-program"),
                                         (["notes.txt"], 1, "not an ELF"),
                                         (["./cut"], 1, "cut is damaged"),
                                         ([functions(), "work_oen"], 1, "did you mean 'work_one'"),
                                         ([functions(), "f:x"], 2, "line number"),
                                         (["--format=csv", functions()], 2, "table or JSON"),
                                         ([], 2, "name a program")]:
            with self.subTest(arguments):
                self.assertIn(cause, self.tally("list", *arguments, status=status).stderr)


class MarkerNotes(harness.TestCase):
    """Notes as a prelinker or a damaged disk leaves them."""

    def edited(self, edit):
        image = bytearray(build("places/sdt.c").read_bytes())
        for owner in re.finditer(b"\3\0\0\0stapsdt\0", bytes(image)):
            edit(image, owner.end())
        path = self.dir / "edited"
        path.write_bytes(image)
        path.chmod(0o755)
        return path

    def test_addresses_follow_the_base(self):
        def move(image, at):
            addresses = struct.unpack_from("3Q", image, at)
            struct.pack_into("3Q", image, at, *(address + 0x5000 for address in addresses))

        self.assertEqual(self.stat("sdt:shop:sale", self.edited(move)).counts(), {"shop:sale": 15})

    def test_a_damaged_note_names_the_file(self):
        for size in 8, 26, 1 << 30:
            program = self.edited(lambda image, at: struct.pack_into("I", image, at - 16, size))
            self.assertIn("edited is damaged: its SDT notes",
                          self.tally("list", program, "sdt:*:*", status=1).stderr)

    def test_a_semaphore_in_code_is_left_alone(self):
        def aim_at_site(image, at):
            image[at + 16:at + 24] = image[at:at + 8]

        report = self.stat("sdt:shop:sale,main", self.edited(aim_at_site), status=None)
        self.assertIn("semaphore", report.skipped["shop:sale"])
        self.assertEqual(report.stdout, "0 0 0\n")


if __name__ == "__main__":
    harness.main()
