# SPDX-License-Identifier: MIT
"""Drives the program in tests/cuda/quota, one CUDA call at a time."""

import subprocess

import pytest
from harness import BUILD, MIB, read_answer

OUT_OF_MEMORY = 2
ANSWER_TIMEOUT_S = 60


class CudaError(Exception):
    pass


class OutOfMemory(CudaError):
    pass


class Allocator:
    """A process on a vGPU. Its methods are the program's commands, and give the first answer."""

    def __init__(self, gpurt, vgpu, context=True, env=None, wrapper=(), options=()):
        self.process = gpurt.start("run", "--vgpu", vgpu, *options, "--", *wrapper,
                                   BUILD / "tests/cuda/allocator", stdin=subprocess.PIPE, env=env)
        if context:
            self.retain_primary()

    def send(self, command, a=0, b=0):
        print(command, a, b, file=self.process.stdin, flush=True)

    def receive(self):
        line = read_answer(self.process, ANSWER_TIMEOUT_S)
        result, *answers = map(int, line.split())
        if result:
            raise (OutOfMemory if result == OUT_OF_MEMORY else CudaError)(result)
        return answers

    def ask(self, *request):
        self.send(*request)
        return self.receive()

    def __getattr__(self, command):
        return lambda *numbers: self.ask(command, *numbers)[0]

    def finish(self):
        """Ends the process, and returns what it wrote to stderr."""
        return self.process.communicate()[1]


class Vgpu:
    def __init__(self, gpurt, name, *settings, wrapper=()):
        self.gpurt, self.name, self.wrapper = gpurt, name, wrapper
        gpurt("create", name, *settings)

    def tenant(self, **options):
        return Allocator(self.gpurt, self.name, **{"wrapper": self.wrapper, **options})

    def used(self):
        return self.gpurt.vgpus()[self.name]["memory_used"]

    def set_quota(self, quota):
        self.gpurt("set", self.name, "--memory", quota)

    def leave_room(self, room):
        """Sets the quota so far above what is in use, whatever a context takes on this device."""
        used = self.used()
        self.set_quota(used + room)
        return used

    def card_bytes(self):
        """What the vendor's own nvidia-smi counts for the processes of the vGPU."""
        query = ["nvidia-smi", "--query-compute-apps=pid,used_memory",
                 "--format=csv,noheader,nounits"]
        rows = subprocess.check_output(query, text=True).splitlines()
        mib_by_pid = dict(map(int, row.split(",")) for row in rows)
        pids = [context["pid"] for context in self.gpurt.vgpus()[self.name]["contexts"]]
        if not mib_by_pid.keys() >= set(pids):
            pytest.skip("nvidia-smi does not know processes by their pids here")
        return MIB * sum(mib_by_pid[pid] for pid in pids)
