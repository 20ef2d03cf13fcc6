#!/usr/bin/env python3
"""Tally from Python, through ctypes: counts the words of standard input, and their lengths.

    python3 word_lengths.py <README.md

Every run adds to the same two maps, which `tally show 'word*'` also prints.
"""

import sys
from collections.abc import Iterator
from ctypes import (CDLL, POINTER, Structure, byref, c_char_p, c_double, c_int, c_int64, c_size_t,
                    c_uint, c_uint32, c_uint64, c_void_p, sizeof)

COUNTER, HISTOGRAM = 0, 3


class Options(Structure):
    _fields_ = [("size", c_size_t), ("kind", c_int), ("arithmetic", c_int), ("labels", c_char_p),
                ("help", c_char_p), ("scale", c_double), ("width", c_uint32), ("reserve", c_uint32),
                ("capacity", c_uint64), ("sum_step", c_uint64), ("bounds", POINTER(c_uint64)),
                ("bound_count", c_size_t)]


class Handle(Structure):
    """A counter, a gauge or a histogram."""
    _fields_ = [("first", c_size_t), ("second", c_void_p)]


class Series(Structure):
    """The members that this program reads; more follow them."""
    _fields_ = [("key", POINTER(c_char_p)), ("key_lengths", POINTER(c_size_t)), ("parts", c_size_t),
                ("value", c_int64), ("flags", c_uint32), ("sum", c_uint64)]


tally = CDLL("libtally.so.0")
for function, result, *arguments in [
    (tally.tally_map_open, c_int, c_char_p, POINTER(Options), POINTER(c_void_p)),
    (tally.tally_counter_str, Handle, c_void_p, c_char_p),
    (tally.tally_add, None, Handle, c_int64),
    (tally.tally_histogram, Handle, c_void_p, POINTER(c_char_p), c_size_t),
    (tally.tally_observe, None, Handle, c_uint64),
    (tally.tally_cursor_open, c_int, c_void_p, c_uint, POINTER(c_void_p)),
    (tally.tally_cursor_next, c_int, c_void_p, POINTER(POINTER(Series))),
    (tally.tally_cursor_close, None, c_void_p),
    (tally.tally_strerror, c_char_p, c_int),
]:
    function.restype, function.argtypes = result, arguments


def checked(result: int) -> int:
    if result < 0:
        raise OSError(-result, tally.tally_strerror(result).decode())
    return result


def open_map(name: bytes, **options: int | bytes) -> c_void_p:
    opened = c_void_p()
    checked(tally.tally_map_open(name, Options(size=sizeof(Options), **options), byref(opened)))
    return opened


def read(opened: c_void_p) -> Iterator[tuple[list[bytes], int, int]]:
    """Yields the key, value and sum of each series."""
    cursor, series = c_void_p(), POINTER(Series)()
    checked(tally.tally_cursor_open(opened, 0, byref(cursor)))
    try:
        while checked(tally.tally_cursor_next(cursor, byref(series))):
            yield series[0].key[:series[0].parts], series[0].value, series[0].sum
    finally:
        tally.tally_cursor_close(cursor)


words = open_map(b"words_total", kind=COUNTER, labels=b"word")
lengths = open_map(b"word_bytes", kind=HISTOGRAM, labels=b"")
length = tally.tally_histogram(lengths, None, 0)
for line in sys.stdin.buffer:
    for word in line.replace(b"\0", b" ").split():
        tally.tally_add(tally.tally_counter_str(words, word), 1)
        tally.tally_observe(length, len(word))

for (word,), count, _ in sorted(read(words), key=lambda series: -series[1])[:3]:
    print(count, ascii(word.decode(errors="replace")))
for _, count, total in read(lengths):
    print(f"{count} words, {total} bytes")
