"""A control daemon for versions 10 and 11 of the LTTng-UST ABI.

It shares no code with Tally and knows none of its extensions, so it checks the runtime against the
protocol itself.
"""

import collections
import contextlib
import ctypes
import errno
import math
import mmap
import os
import platform
import re
import socket
import struct
import threading
from pathlib import Path

import harness

PATIENCE_SECONDS = 30 * harness.SLOWNESS
POSSIBLE_CPUS = int(re.findall(r"\d+", Path("/sys/devices/system/cpu/possible").read_text())[-1]) + 1

ROOT = 0
RELEASE = 0x01
SESSION, TRACER_VERSION, TRACEPOINT_LIST, WAIT_QUIESCENT = range(0x40, 0x44)
REGISTER_DONE, FIELD_LIST, NOTIFIER_GROUP_CREATE = range(0x44, 0x47)
CHANNEL, SESSION_START, SESSION_STOP = range(0x51, 0x54)
ENABLE, DISABLE = 0x80, 0x81
TRACEPOINT_LIST_GET, FIELD_LIST_GET = 0x90, 0x91
FILTER, EXCLUSION = 0xA0, 0xA1
COUNTER = 0xC1
COUNTER_GLOBAL, COUNTER_CPU, COUNTER_EVENT = range(0xD2, 0xD5)
KEY = 3

# ret_code and ret_val
TOO_BIG, BUSY = (-1024, -errno.E2BIG), (-1024, -errno.EBUSY)
NO_ENTRY, END_OF_LIST = (-1025, -errno.ENOENT), (-1025, -1025)
INVALID, FORBIDDEN = (-1027, -errno.EINVAL), (-1028, -errno.EPERM)
UNSUPPORTED = (-1029, -errno.ENOSYS)

EVENT_NAME, PROVIDER_NAME = 1, 2
FULL_NAME = [PROVIDER_NAME, ":", EVENT_NAME]
LEVEL_RANGE, LEVEL_SINGLE = 1, 2

Dimension = collections.namedtuple("Dimension", "size integer underflow overflow",
                                   defaults=(False, None, None))
Integer = collections.namedtuple("Integer", "argument", defaults=(None,))
KeyRequest = collections.namedtuple("KeyRequest", "session counter indexes token key")


class Refused(Exception):
    """Its arguments are the reply's ret_code and ret_val."""


def text_of(name):
    return name.split(b"\0")[0].decode()


def receive(connection, size):
    data = b""
    while len(data) < size:
        piece = connection.recv(size - len(data))
        if not piece:
            raise EOFError
        data += piece
    return data


def key_dimension(key):
    """From an Integer, or a list of strings, EVENT_NAME and PROVIDER_NAME."""
    if isinstance(key, Integer):
        return struct.pack("II", 8, 1) if key.argument is None else struct.pack(
            "III", 12, 1, key.argument)
    record = struct.pack("III", 12, 0, len(key))
    for token in key:
        if isinstance(token, str):
            record += struct.pack("III", 12, 0, len(token) + 1) + token.encode() + b"\0"
        else:
            record += struct.pack("II", 8, token)
    return record


class Shard:
    def __init__(self, slots, bits):
        self.slots, self.cell = slots, struct.Struct("i" if bits == 32 else "q")
        self.size = slots * self.cell.size + 2 * math.ceil(slots / 8)
        self.file = open(os.memfd_create("shard"), "r+b")
        self.file.truncate(self.size)
        self.memory = mmap.mmap(self.file.fileno(), self.size)

    def __getitem__(self, slot):
        return self.cell.unpack_from(self.memory, slot * self.cell.size)[0]

    def __setitem__(self, slot, value):
        self.cell.pack_into(self.memory, slot * self.cell.size, value)

    def flagged(self):
        """The slots that have overflowed, and those that have underflowed."""
        bits = int.from_bytes(self.memory[self.slots * self.cell.size:], "little")
        return tuple([slot for slot in range(self.slots) if bits >> (start + slot) & 1]
                     for start in (0, 8 * math.ceil(self.slots / 8)))


class Counter:
    """A configuration with its shards and keys. Several programs may share it."""

    def __init__(self, *dimensions, bits=64, saturating=False, step=0, coalesce=False):
        self.dimensions = dimensions or [Dimension(100)]
        self.slots = math.prod(dimension.size for dimension in self.dimensions)
        self.cpus = [Shard(self.slots, bits) for _ in range(POSSIBLE_CPUS)]
        self.global_shard = Shard(self.slots, bits)
        self.step = step
        self.keys = [{} for _ in self.dimensions]  # -1 for a key refuses it
        self.payload = struct.pack("IIIIqII", 32, coalesce, saturating, bits == 64, step,
                                   len(self.dimensions), 32)
        for size, integer, underflow, overflow in self.dimensions:
            flags = (underflow is not None) | (overflow is not None) << 1
            self.payload += struct.pack("IIQQQ", integer, flags, size, underflow or 0,
                                        overflow or 0)

    def index(self, dimension, key):
        return self.keys[dimension].setdefault(key, len(self.keys[dimension]))

    def _name(self, slot):
        parts = []
        for dimension, keys in zip(reversed(self.dimensions), reversed(self.keys)):
            slot, index = divmod(slot, dimension.size)
            parts.insert(0, next((key for key in keys if keys[key] == index), index))
        return parts[0] if len(parts) == 1 else tuple(parts)

    def sums(self):
        """Those that are not zero, by key or else by index."""
        shards = [*self.cpus, self.global_shard]
        sums = ((slot, sum(shard[slot] for shard in shards)) for slot in range(self.slots))
        return {self._name(slot): value for slot, value in sums if value}

    def close(self):
        for shard in (*self.cpus, self.global_shard):
            shard.memory.close()
            shard.file.close()


class App:
    """One registered program."""

    def __init__(self, listener):
        self.command, self.notify = listener.accept()[0], listener.accept()[0]
        for socket_type, connection in enumerate((self.command, self.notify)):
            connection.settimeout(PATIENCE_SECONDS)
            record = struct.unpack("14I16s64s", receive(connection, 136))
            assert (record[0], record[13], record[15]) == (0xC57C57C5, socket_type, bytes(64))
        self.version, self.pid, self.name = record[1], record[3], text_of(record[14])
        self.piece_size = None
        self.counters, self.requests = {}, []
        self.notify.settimeout(None)
        self.thread = threading.Thread(target=self._serve_keys)
        self.thread.start()

    def close(self):
        with contextlib.suppress(OSError):
            self.notify.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.command.close()
        self.notify.close()

    def _serve_keys(self):
        request_size, answer_size = (52, 48) if self.version == 10 else (68, 36)
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                kind, session, counter, dimension, size, token = struct.unpack_from(
                    "=5IQ", receive(self.notify, request_size))
                assert kind == KEY
                indexes = struct.unpack(f"{dimension}Q", receive(self.notify, 8 * dimension))
                key = text_of(receive(self.notify, size))
                self.requests.append(KeyRequest(session, counter, indexes, token, key))
                index = self.counters[counter].index(dimension, key)
                answer = struct.pack("IiQ", KEY, min(index, 0), max(index, 0))
                self._send(self.notify, answer.ljust(answer_size, b"\0"))

    def _send(self, connection, data, fds=()):
        while data:
            piece = data[:self.piece_size]
            sent = socket.send_fds(connection, [piece], fds) if fds else connection.send(piece)
            data, fds = data[sent:], ()

    def _reply(self, handle, command):
        size, result = (324, 48) if self.version == 10 else (352, 32)
        reply = receive(self.command, size)
        *echo, code, value = struct.unpack_from("IIii", reply)
        assert echo == [handle, command]
        if code:
            raise Refused(code, value)
        self.result = reply[result:]
        return value

    def call(self, handle, command, payload=b"", fds=(), head=None):
        """`head` is what FILTER, EXCLUSION and CHANNEL have before their data. Gives ret_val."""
        if self.version == 11:
            payload = (head or b"") + payload or bytes(len(fds))
            self._send(self.command,
                       struct.pack("4I", handle, command, len(payload), 4 * len(fds)))
            self._send(self.command, payload, fds)
            return self._reply(handle, command)
        arguments = head or struct.pack("I", len(payload))
        self._send(self.command, struct.pack("II32x572s", handle, command, arguments))
        if head is None and (payload or fds):
            assert self._reply(handle, command) == 0
        self._send(self.command, payload)
        self._send(self.command, b"\0" if fds else b"", fds)
        return self._reply(handle, command)

    def send_shard(self, handle, cpu, shard):
        return self.call(handle, COUNTER_CPU, struct.pack("=IQI", 16, shard.size, cpu),
                         [shard.file.fileno()])

    def add_counter(self, session, counter):
        handle = self.call(session, COUNTER, counter.payload)
        self.counters[handle] = counter
        for cpu, shard in enumerate(counter.cpus):
            self.send_shard(handle, cpu, shard)
        if counter.step:
            self.call(handle, COUNTER_GLOBAL, struct.pack("=IQ", 12, counter.global_shard.size),
                      [counter.global_shard.file.fileno()])
        return handle

    def event(self, pattern, *keys, token=0, level_type=0, level=-1):
        """The payload of COUNTER_EVENT."""
        keys = keys or [FULL_NAME]
        if self.version == 10:
            record = struct.pack("=III256siiQ296xI", 584, 0, 0, pattern.encode(), level_type,
                                 level, token, len(keys))
        else:
            record = struct.pack("=IIIiiQ256s44xI", 332, 0, 0, level_type, level, token,
                                 pattern.encode(), len(keys))
        return record + b"".join(map(key_dimension, keys))

    def exclude(self, enabler, *patterns):
        self.call(enabler, EXCLUSION, b"".join(struct.pack("256s", p.encode()) for p in patterns),
                  head=struct.pack("I28x", len(patterns)))

    def add_rule(self, counter, *event, excluding=(), **details):
        enabler = self.call(counter, COUNTER_EVENT, self.event(*event, **details))
        if excluding:
            self.exclude(enabler, *excluding)
        self.call(enabler, ENABLE)
        return enabler

    def _entries(self, make, get):
        handle = self.call(ROOT, make)
        try:
            while True:
                yield self.call(handle, get)
        except Refused as refusal:
            assert refusal.args == END_OF_LIST
        self.call(handle, RELEASE)

    def tracepoints(self):
        """Their names and log levels."""
        entries = [struct.unpack_from("256si", self.result)
                   for _ in self._entries(TRACEPOINT_LIST, TRACEPOINT_LIST_GET)]
        return sorted((text_of(name), level) for name, level in entries)

    def fields(self):
        """Their tracepoints, names and types."""
        size = 808 if self.version == 10 else 640
        entries = [struct.unpack_from("256s256si", receive(self.command, size))
                   for _ in self._entries(FIELD_LIST, FIELD_LIST_GET)]
        return sorted((text_of(event), text_of(name), kind) for event, name, kind in entries)


def listen(path):
    listener = socket.socket(socket.AF_UNIX)
    listener.settimeout(PATIENCE_SECONDS)
    listener.bind(str(path))
    listener.listen()
    return listener


def wake(path, value):
    """Stores the word of a wait object and wakes its sleepers. Gives how many there were."""
    futex, futex_wake = {"x86_64": 202, "aarch64": 98}[platform.machine()], 1
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 4) as memory:
        memory[:] = struct.pack("I", value)
        return ctypes.CDLL(None).syscall(futex, ctypes.byref(ctypes.c_char.from_buffer(memory)),
                                         futex_wake, 2**31 - 1)
