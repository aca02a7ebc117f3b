# SPDX-License-Identifier: MIT
"""Drives tools/examples/holder.cpp, on a small card."""

import subprocess

from harness import BUILD, eventually, finish, has_output, read_answer

HOLDER = BUILD / "examples/holder"


class Holder:
    """The program under `gpurt run OPTIONS`."""

    def __init__(self, gpurt, options, mib, parts=4, wait=True, **popen):
        self.gpurt = gpurt
        self.process = gpurt.start("run", *options.split(), "--", HOLDER, f"{mib}m", parts,
                                   stdin=subprocess.PIPE, **popen)
        self.pid = self.process.pid
        if wait:
            self.ready()

    def has_answered(self, timeout_s):
        return has_output(self.process, timeout_s)

    def answer(self):
        return read_answer(self.process).strip()

    def ready(self):
        assert self.answer() == "ready"
        return self

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def ask(self, line=""):
        """Returns the rounds done."""
        self.tell(line)
        return int(self.answer())

    def run(self):
        self.ask("run")
        return self

    def advance(self):
        before = self.ask()
        eventually(lambda: self.ask() > before)

    def context(self):
        """Its entry in `gpurt list`, with its vGPU's name and device."""
        return next(({**context, "vgpu": name, "device": vgpu["device"]}
                     for name, vgpu in self.gpurt.vgpus().items()
                     for context in vgpu["contexts"] if context["pid"] == self.pid), {})

    def reaches(self, state):
        eventually(lambda: self.context().get("state") == state)

    def finish(self):
        assert finish(self.process).stdout == "right\n"
