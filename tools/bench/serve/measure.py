# SPDX-License-Identifier: MIT
"""Measures `gpurt serve` on the device that is there, under a private gpurtd.

usage: measure.py BUILD_DIRECTORY [speed|guests|module]...

Documentation/serve.md has the method. All times are gpurt-load's own.
"""
import contextlib
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

VM = Path(__file__).resolve().parents[2] / "vm/run"
COPY_BYTES = 32 << 20
WINDOW_NS = 2_000_000_000
COPY_WINDOW_NS = 500_000_000
SHARING_S = 10
START_UP_S = 8  # for a program in an emulated guest
QUANTA = "4ms", "16ms"  # the default, and one that suits an emulated guest's slow hand-overs
GPU_HOG = {"iters": 800, "blocks": 4224, "kernels": 16}  # the short one of gpurt bench
CPU_HOG = {"iters": 8000, "blocks": 4, "kernels": 16}


class Shell:
    """A place where programs run: the host, or a guest."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process
        self.ask("echo")
        self.clock_ahead_s = float(self.ask("date +%s.%N")) - time.time()

    def tell(self, command: str) -> None:
        print(command, file=self.process.stdin, flush=True)

    def answer(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if line in ("", "failed\n"):
            sys.exit("a program has failed")
        return line

    def ask(self, command: str) -> str:
        self.tell(f"{command} || echo failed")
        return self.answer()


class Bench:
    def __init__(self, build: Path, scratch: Path, stack: contextlib.ExitStack) -> None:
        self.command, self.scratch, self.stack = build / "bin/gpurt", scratch, stack
        self.gpurt = shlex.quote(str(self.command))
        self.load = shlex.quote(str(build / "bin/gpurt-load"))
        os.environ["GPURT_SOCKET"] = str(scratch / "socket")
        daemon = self.start(build / "bin/gpurtd", "--socket", scratch / "socket")
        while not (scratch / "socket").exists() and daemon.poll() is None:
            time.sleep(0.01)
        device = json.loads(subprocess.check_output([self.command, "devices", "--json"]))[0]
        os.environ["GPURT_DRIVER"] = device["driver"]
        self.host = Shell(self.start("sh"))
        self.on_cpu = device["driver"] == "cpu"
        self.hog = CPU_HOG if self.on_cpu else GPU_HOG
        for name, share in ("large", 75), ("small", 25):
            subprocess.run([self.command, "create", name, "--share", str(share)], check=True,
                           stdout=subprocess.DEVNULL)
        print(f"{device['name']}; the host's arbiter is gpurtd")

    def start(self, *command: object, stderr: int | None = None) -> "subprocess.Popen[str]":
        process = self.stack.enter_context(subprocess.Popen(
            list(map(str, command)), cwd=self.scratch, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=stderr, text=True))
        self.stack.callback(process.terminate)
        return process

    def guest(self, vgpu: str) -> Shell:
        # Each program has a thread that waits by spinning, and a helper.
        cpus = 4 if len(os.sched_getaffinity(0)) >= 8 else 2
        return Shell(self.start(VM, "--gpu", vgpu, "--memory", 1024, "--cpus", cpus, "--", "sh"))

    def median_job_s(self, shell: Shell, prefix: str, work: dict[str, int],
                     length_ns: int = WINDOW_NS) -> tuple[float, float]:
        """And the jobs a second. The first window only warms up."""
        request = " ".join(f"{key}={value}" for key, value in work.items())
        requests = f"'{request} length_ns=1' '{request} length_ns={length_ns}'"
        shell.ask(f"printf '%s\\n' {requests} | {prefix} {self.load} serve")
        window = json.loads(shell.answer())
        if not window["right"]:
            sys.exit("a result is wrong")
        jobs = window["jobs"]
        return (statistics.median(end - begin for _, begin, end in jobs) / 1e9,
                len(jobs) / jobs[-1][2] * 1e9)

    def speed(self) -> None:
        socket = self.scratch / "serve"
        server = self.start(self.command, "serve", "--vgpu", "large", "--socket", socket, "--trust",
                            "--listen", "127.0.0.1:0", stderr=subprocess.PIPE)
        assert server.stderr
        port = server.stderr.readline().split()[-1]
        run = f"{self.gpurt} run --"
        # The CPU device is reached only through gpurt.
        places = {"native": (self.host, run if self.on_cpu else ""),
                  "host, window": (self.host, f"GPURT_DRIVER=remote:{socket} {run}"),
                  "host, TCP": (self.host, f"GPURT_DRIVER=remote:tcp:{port} {run}"),
                  "guest, window": (self.guest("large"), run)}
        print(f"{'':14} {'hog':>6} {'round trip':>11}   GB/s: pinned in, out; pageable in, out")
        native_rate = None
        for name, (shell, prefix) in places.items():
            rate = self.median_job_s(shell, prefix, self.hog)[1]
            native_rate = native_rate or rate
            round_trip_s = self.median_job_s(shell, prefix, {"kernels": 1})[0]
            copies = (self.median_job_s(shell, prefix, {way: COPY_BYTES, "pageable": pageable},
                                        COPY_WINDOW_NS)[0]
                      for pageable in (0, 1) for way in ("bytes_in", "bytes_out"))
            print(f"{name:14} {rate / native_rate:6.1%} {round_trip_s * 1e6:8.0f} us  ",
                  *(f"{COPY_BYTES / copy_s / 1e9:7.2f}" for copy_s in copies))

    def share(self, what: str, hogs: Sequence[tuple[Shell, str]]) -> None:
        """Each hog is a shell and options of `gpurt run` there; the first should get 75%."""
        start_s = time.time() + START_UP_S
        work = " ".join(map(str, self.hog.values()))
        for number, (shell, options) in enumerate(hogs):
            shell.tell(f"{{ {self.gpurt} run {options} -- {self.load} hog {work} {SHARING_S} "
                       f"{start_s + shell.clock_ahead_s:.3f} >hog{number} || rm hog{number}; }} &")
        results: list[dict[str, Any]] = [json.loads(shell.ask(f"wait; cat hog{number}"))
                                         for number, (shell, _) in enumerate(hogs)]
        if any(result["late"] for result in results):
            sys.exit(f"a hog took over {START_UP_S} s to start")
        first, second = (result["kernels_per_s"] for result in results)
        print(f"{what} at 75/25: the first gets {first / (first + second):.1%} of "
              f"{first + second:.0f} kernels a second")

    def guests(self) -> None:
        self.share("two guests", [(self.guest("large"), ""), (self.guest("small"), "")])

    def module(self) -> None:
        guest = self.guest("large")
        for quantum in QUANTA:
            guest.ask(f"{self.gpurt} policy --param quantum={quantum} >/dev/null && echo")
            self.share(f"two programs under a guest's gpurt.ko, with a quantum of {quantum},",
                       [(guest, f"--submit ioctl --share {share}") for share in (75, 25)])


SCENARIOS: dict[str, Callable[[Bench], None]] = {
    "speed": Bench.speed, "guests": Bench.guests, "module": Bench.module}


def main(build: str, *names: str) -> None:
    if unknown := set(names) - SCENARIOS.keys():
        sys.exit(f"no scenario '{unknown.pop()}'; use {', '.join(SCENARIOS)}")
    for name in names or SCENARIOS:
        with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
            SCENARIOS[name](Bench(Path(build).resolve(), Path(scratch), stack))


if __name__ == "__main__":
    main(*sys.argv[1:])
