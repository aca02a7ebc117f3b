# SPDX-License-Identifier: MIT
"""Requests to an arbiter as include/uapi/gpurt.h lays them out, with no library in between."""

import fcntl
import os
import re
import socket
import struct

from harness import ROOT, TIMEOUT_S

HEADER = "".join((ROOT / "include/uapi" / name).read_text() for name in ("gpurt.h", "gpurt_shm.h"))
NUMBERS = {name: int(number, 16) for name, number
           in re.findall(r"GPURT_IOC_(\w+)\s+_IO\w+\(GPURT_IOC_TYPE, (\w+),", HEADER)}
# An argument may be longer than its structure, if the rest is zero.
ARGUMENT_SIZE = 4096
MESSAGE = struct.Struct("IIiI")


def code_of(command, size):
    """_IOWR(), for an argument of that size."""
    return 3 << 30 | size << 16 | 0xB9 << 8 | NUMBERS[command]


def name(text):
    return text.encode().ljust(64, b"\0")


def value(kind, wanted, number):
    """A struct gpurt_values with one member, such as ("SETTING", "SHARE", 100)."""
    index = re.findall(rf"^\tGPURT_{kind}_(\w+),", HEADER, re.MULTILINE).index(wanted)
    return struct.pack(f"Q{8 * index}xQ", 1 << index, number)


class File:
    """The control node or a vGPU's, of the daemon at `path` or else of the module."""

    def __init__(self, path, vgpu=None):
        self.socket = path and socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if not path:
            self.fd = open(f"/dev/gpurt/{vgpu or 'control'}", "r+b", buffering=0)
            return
        self.socket.settimeout(TIMEOUT_S)
        self.socket.connect(path)
        if vgpu:
            self("OPEN", name(vgpu))

    def __call__(self, command, argument=b""):
        """Returns the output, or raises OSError."""
        code = code_of(command, ARGUMENT_SIZE)
        buffer = bytearray(argument.ljust(ARGUMENT_SIZE, b"\0"))
        if not self.socket:
            fcntl.ioctl(self.fd, code, buffer)
            return buffer
        self.socket.send(MESSAGE.pack(code, 1, 0, 0) + buffer)
        reply = self.socket.recv(MESSAGE.size + ARGUMENT_SIZE)
        if error := -MESSAGE.unpack_from(reply)[2]:
            raise OSError(error, os.strerror(error))
        return reply[MESSAGE.size:]

    def trace(self):
        """Starts tracing device 0. The function returned gives the pids of the events since."""
        cursor = self("TRACE_START")[8:16]

        def pids():
            nonlocal cursor
            found = set()
            while True:
                batch = self("TRACE_READ", bytes(8) + cursor)
                cursor, head, count = struct.unpack_from("8x8s8s12xI", batch)
                events = batch[40 + 12 * 64:][:24 * count]
                found.update(pid for pid, in struct.iter_unpack("16xI4x", events))
                if cursor == head:
                    return found

        return pids


class Context:
    """This process on a new vGPU of the daemon, so that what happens there is exact."""

    def __init__(self, gpurt, vgpu, *settings):
        gpurt("create", vgpu, *settings)
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.connect(str(gpurt.socket))
        self.call("OPEN", name(vgpu) + bytes(8))
        self.call("ATTACH", bytes(16))

    def call(self, command, argument, tag=1):
        """Without a tag there is no reply to wait for."""
        self.socket.send(MESSAGE.pack(code_of(command, len(argument)), tag, 0, 0) + argument)
        assert not tag or MESSAGE.unpack_from(self.socket.recv(8192))[2] == 0

    def start_work(self, tag=1):
        self.call("SUBMIT", struct.pack("8xI20x", 500_000), tag)

    def charge(self, size):
        self.call("MEMORY", struct.pack("q24x", size))

    def job(self, release, deadline, end, tag=1):
        self.call("JOB", struct.pack("QQQ8x", release, deadline, end), tag)
