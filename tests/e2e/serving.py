# SPDX-License-Identifier: MIT
"""Runs `gpurt serve`, and finds the processes of servers."""

import re
from pathlib import Path

from harness import BUILD


class Server:
    def __init__(self, gpurt, *options, name="serve"):
        self.socket = gpurt.dir / name
        # A card may let kernels reach the server's memory.
        self.process = gpurt.start("serve", "--socket", self.socket, "--listen", "127.0.0.1:0",
                                   "--trust", *options)
        line = self.process.stderr.readline()
        found = re.fullmatch(r"gpurt serve: listening on .* and 127.0.0.1:(\d+)\n", line)
        assert found, line + self.process.stderr.read()
        self.port = int(found[1])

    def env(self, way):
        """For a client that comes by `window` or `tcp`."""
        address = self.socket if way == "window" else f"tcp:127.0.0.1:{self.port}"
        return {"GPURT_DRIVER": f"remote:{address}"}

    def helpers(self):
        """The processes that it has forked, each before its own."""
        return [pid for pid in servers_of(self.socket.parent) if pid != self.process.pid]


def servers_of(directory):
    """The pids of the gpurt-servers whose arbiter listens in the directory."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if ((process / "exe").readlink() == BUILD / "libexec/gpurt-server"
                    and f"GPURT_SOCKET={directory}/".encode() in (process / "environ").read_bytes()):
                pids.append(int(process.name))
        except OSError:
            pass
    return sorted(pids)
