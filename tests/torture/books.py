"""The writers' own record, as books.h lays it out, and what it says that Tally must report."""

import collections
import ctypes
import enum
import mmap
from ctypes import c_int64, c_uint32, c_uint64

SEATS, THREADS, ACCOUNTS, COLUMNS, FRESH_KEYS = 8, 2, 4, 8, 4096
AMOUNTS = 1, 2, 7, 32, 64, 1024, 1 << 16, 1 << 20
Belief = enum.IntEnum("Belief", "UNSURE ON OFF", start=0)
Order = enum.IntEnum("Order", "NONE FORK SPAWN VFORK EXEC EXIT DIE", start=0)

RULES = {
    "plain": "hit_plain_*",
    "sums": "hit_sums_* by arg0 sum (size_t)arg1",
    "sizes": "hit_sizes_* hist arg1",
    "words": "hit_words_* if arg0 != 3 by str(arg2)",
    "times": "hit_times_* time",
    "returns": "hit_returns_*%return",
    "marks": "sdt:torture:* by arg0",
    "all": "hit_*",
}
CHANGING_RULES = list(RULES)[:-1]
UNFINISHED = "times_unfinished"


def observation(name, key, value):
    return {(name, key, "value"): 1, (name, key, "sum"): value, (name, key, value): 1}


def row_effects(column):
    """For each row, what one update adds to which figures: a map, a key and a field."""
    word, amount = f"w{column}", AMOUNTS[column]
    return [{("handles", (word,), "value"): amount},
            {("strings", ("word", word), "value"): amount},
            {("stepped", (word,), "value"): amount},
            {("site", (), "value"): amount},
            observation("histogram", ("w0",), amount),
            {("levels", (word,), "value"): amount},
            {("levels", (word,), "value"): -amount}]


def call_effect(rule, belief, column):
    function = f"hit_{rule}_{belief}"
    if rule == "sums":
        return {(rule, (function, str(column)), "value"): AMOUNTS[column]}
    if rule == "sizes":
        return observation(rule, (function,), AMOUNTS[column])
    if rule == "words":
        return {(rule, (function, f"w{column}"), "value"): int(column != 3)}
    if rule == "marks":
        return {(rule, (f"torture:{belief}", str(column)), "value"): 1}
    return {(rule, (function,), "value"): 1}


def effects(fresh_map):
    """Those of an account's entries, in their order."""
    places = [(rule, belief.name.lower()) for rule in CHANGING_RULES for belief in Belief]
    return [*(effect for row in zip(*map(row_effects, range(COLUMNS))) for effect in row),
            *(call_effect(*place, column) for place in places for column in range(COLUMNS)),
            *({("all", (f"hit_{rule}_{belief}",), "value"): 1} for rule, belief in places),
            *({(fresh_map, (str(key),), "value"): 1} for key in range(FRESH_KEYS))]


class Seat(ctypes.Structure):
    _fields_ = [("pid", c_uint32), ("is_ready", c_uint32), ("order", c_uint32), ("child", c_uint32),
                ("parked", c_uint32 * THREADS), ("beliefs", c_uint32 * len(RULES)),
                ("seed", c_uint64), ("shares", c_int64 * ACCOUNTS)]


class Books(ctypes.Structure):
    _fields_ = [("round", c_uint32), ("newest_key", c_uint32), ("seats", Seat * SEATS),
                ("accounts", c_uint64 * (1 + 2 * len(effects(""))) * (SEATS * ACCOUNTS))]

    @classmethod
    def create(cls, path):
        with open(path, "w+b") as file:
            file.truncate(ctypes.sizeof(cls))
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    def close_accounts(self, fresh_map, tallies):
        """Gives the least and the most that each figure can have moved, and starts afresh."""
        accounts = [account[:] for account in self.accounts]
        ctypes.memset(self.accounts, 0, ctypes.sizeof(self.accounts))
        self.newest_key = 0
        updates, *entries = map(sum, zip(*accounts))
        tallies["updates"] += updates
        tallies["updates in signal handlers"] += sum(account[0] for account in accounts[1::2])
        bounds = collections.defaultdict(lambda: [0, 0])
        for effect, least, most in zip(effects(fresh_map), entries[::2], entries[1::2]):
            for figure, weight in effect.items() if most else ():
                bounds[figure][0] += min(least * weight, most * weight)
                bounds[figure][1] += max(least * weight, most * weight)
        # A timing can stay unfinished only if its call is in doubt.
        for (name, key, field), (least, most) in list(bounds.items()):
            if name == "times":
                bounds[UNFINISHED, key, field] = 0, most - least
        return bounds
