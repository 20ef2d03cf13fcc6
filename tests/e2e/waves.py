"""A strict reader of value change dumps, for the tests of what writes them."""

import re
import subprocess


def _text(word):
    simple = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v"))
    def unescape(match):
        code = match[1]
        return bytes([int(code, 8) if len(code) == 3 else simple.get(code[0], code[0])])
    return re.sub(rb"\\([0-7]{3}|.)", unescape, word.encode("ascii"))


class Waves(dict):
    """From each signal's path, with dots, to its list of (nanoseconds, value)."""

    def __init__(self, text):
        head, body = text.split("$enddefinitions $end\n")
        scopes, by_id, self.end = [], {}, -1
        for words in map(str.split, head.splitlines()):
            if words[:1] == ["$scope"]:
                scopes.append(words[2])
            elif words[:1] == ["$upscope"]:
                scopes.pop()
            elif words[:1] == ["$var"]:
                path = ".".join([*scopes, words[4]])
                assert words[5:] in (["$end"], ["[63:0]", "$end"]), words
                assert path not in self and words[3] not in by_id, words
                self[path] = by_id[words[3]] = []
        assert not scopes and body.endswith("\n")
        for line in body.splitlines():
            if line[0] == "#":
                assert int(line[1:]) > self.end, line
                self.end = int(line[1:])
            elif line[0] in "brs":
                word, name = line[1:].split(" ")
                read = {"b": lambda bits: int(bits, 2), "r": float, "s": _text}[line[0]]
                by_id[name].append((self.end, read(word)))
            elif line[0] != "$":
                by_id[line[1:]].append((self.end, line[0]))

    @classmethod
    def read(cls, path):
        if path.suffix == ".fst":
            return cls(subprocess.check_output(["fst2vcd", path], text=True))
        return cls(path.read_text("ascii"))

    def values(self, path):
        return [value for _, value in self[path]]

    def last(self, path):
        return self[path][-1][1]

    def area(self, path):
        """A row's integral over seconds."""
        ends = [time for time, _ in self[path][1:]] + [self.end]
        return sum(value * (end - time) for (time, value), end in zip(self[path], ends)) / 1e9
