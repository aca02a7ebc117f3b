# SPDX-License-Identifier: MIT
"""Measures the examples of gpurt/loop.cuh against their targets, under a private gpurtd.

Documentation/loop.md has the method. Rates and latencies are the programs' own.
"""
import argparse
import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

TWINS = ["sort", "particles", "stencil", "histogram", "search", "raycast"]
SCENARIOS = ["alone", "shares", "periodic", "idle"]
# Times the blocks that fill the device. Whether 4, 6 or 8 fit a multiprocessor, no wave is ragged.
WAVES = 15
RUN_S = 0.1

Command = Sequence[object]
Report = dict[str, Any]


class Bench:
    def __init__(self, build: Path, scale: float, cleanup: contextlib.ExitStack) -> None:
        self.build, self.scale, self.cleanup = build, scale, cleanup
        self.missed = 0
        socket = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "socket"
        os.environ["GPURT_SOCKET"] = str(socket)
        self.on_gpu = os.environ.get("GPURT_DRIVER") != "cpu" and Path("/dev/nvidiactl").exists()
        os.environ["GPURT_DRIVER"] = "nvidia" if self.on_gpu else "cpu"
        daemon = self.start([build / "bin/gpurtd", "--socket", socket])
        while not socket.exists():
            if daemon.poll() is not None:
                sys.exit("gpurtd has failed")
            time.sleep(0.01)

        self.load = build / "bin/gpurt-load"
        found = self.result(self.start(self.bare(self.load, "calibrate")))
        self.device, fill = found["device"], found["blocks"]
        self.blocks = fill * WAVES if self.on_gpu else fill
        # On a GPU these are the short hog and the periodic job of Documentation/performance.md.
        self.hog = (800, 4 * fill, 16) if self.on_gpu else (found["iters"], fill, 4)
        self.job = (400, fill, 20, 9973) if self.on_gpu else (found["iters"], fill, 2, 19973)

    def start(self, command: Command) -> "subprocess.Popen[str]":
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, text=True)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    @staticmethod
    def first_line(process: "subprocess.Popen[str]") -> str:
        assert process.stdout
        line: str = process.stdout.readline()
        if not line:
            sys.exit(f"{process.args!r} has failed")
        return line

    @staticmethod
    def result(process: "subprocess.Popen[str]") -> Any:
        output = process.communicate()[0]
        if process.returncode:
            sys.exit(f"{process.args!r} has failed: {output}")
        return json.loads(output)

    def under(self, options: str, *command: object) -> Command:
        return [self.build / "bin/gpurt", "run", *options.split(), "--", *command]

    def bare(self, *command: object) -> Command:
        """Without gpurt, but the CPU device is a part of it."""
        return command if self.on_gpu else self.under("", *command)

    def together(self, *commands: Command) -> list[Report]:
        processes = [self.start(command) for command in commands]
        for process in processes:
            self.first_line(process)
        start = time.time() + 0.05
        for process in processes:
            print(start, file=process.stdin, flush=True)
        return [self.result(process) for process in processes]

    @functools.cache
    def sized(self, name: str) -> Command:
        """An example, with as many steps as make a run of its plain twin take about RUN_S."""
        example = self.build / f"examples/loop-{name}", "--blocks", self.blocks
        trial = 1 if name == "sort" or not self.on_gpu else 64
        command = self.bare(*example, "--plain", "--steps", trial, "--seconds", 0.05)
        rate = self.result(self.start(command))["runs_per_s"]
        return *example, "--steps", max(1, round(trial * rate * RUN_S * self.scale))

    def example(self, name: str, seconds: float) -> Command:
        return *self.sized(name), "--seconds", seconds * self.scale, "--wait"

    def loader(self, mode: str, shape: Command, seconds: float) -> Command:
        return self.load, mode, *shape, seconds * self.scale, "-"

    @functools.cache
    def solo(self, name: str) -> Report:
        return self.together(self.under("", *self.example(name, 1)))[0]

    def judge(self, what: str, figure: str, target: str, met: bool) -> None:
        self.missed += not met
        print(f"{what:<44}{figure:>10}   {target:<16}{'met' if met else 'MISSED'}", flush=True)

    def alone(self) -> None:
        for name in TWINS:
            plain, = self.together(self.bare(*self.example(name, 1), "--plain"))
            ported = self.solo(name)
            if ported["digest"] != plain["digest"]:
                sys.exit(f"the twins of {name} disagree")
            slower = 100 * (plain["runs_per_s"] / ported["runs_per_s"] - 1)
            self.judge(f"{name}: slower than its twin", f"{slower:.1f}%", "at most 5%", slower <= 5)

    def shares(self) -> None:
        asked = {"particles": 50, "stencil": 30, "hog": 20}
        *names, _ = asked
        hog, = self.together(self.under("", *self.loader("hog", self.hog, 1)))
        solo = [self.solo(name)["runs_per_s"] for name in names]
        *ports, last = self.together(
            *[self.under(f"--share {asked[name]}", *self.example(name, 6)) for name in names],
            self.under(f"--share {asked['hog']}", *self.loader("hog", self.hog, 6)))
        parts = [port["runs_per_s"] / rate for port, rate in zip(ports, solo)]
        parts.append(last["kernels_per_s"] / hog["kernels_per_s"])
        for (name, share), part in zip(asked.items(), parts):
            got = 100 * part / sum(parts)
            self.judge(f"{name}: share, at {part:.1%} of its solo rate", f"{got:.1f}",
                       f"{share} within 3", abs(got - share) <= 3)

    def periodic(self) -> None:
        job = self.loader("periodic", self.job, 3)
        solo, = self.together(self.bare(*job))
        for name in "particles", "stencil":
            urgent, _ = self.together(self.under("--priority 10", *job),
                                      self.under("", *self.example(name, 3)))
            ratio = urgent["p99_us"] / solo["p99_us"]
            self.judge(f"periodic beside {name}: p99 of {urgent['p99_us']} us", f"{ratio:.2f}x",
                       "at most 1.55x", ratio <= 1.55)

    def idle(self) -> None:
        def usage() -> tuple[float, float, float]:
            listed = self.result(self.start([self.build / "bin/gpurt", "list", "--json"]))
            vgpu, = (vgpu for vgpu in listed if vgpu["contexts"])
            stat = Path(f"/proc/{vgpu['contexts'][0]['pid']}/stat").read_text()
            ticks = sum(map(int, stat.rpartition(")")[2].split()[11:13]))
            return time.monotonic(), vgpu["gpu_time_ns"] / 1e9, ticks / os.sysconf("SC_CLK_TCK")

        server = self.start(self.under("", self.build / "examples/loop-matmul-server", 0))
        port = int(self.first_line(server))
        self.result(self.start([self.build / "examples/loop-matmul-client", port, 64, 10]))
        before = usage()
        time.sleep(5 * self.scale)
        elapsed, *used = (after - start for start, after in zip(before, usage()))
        server.kill()
        for what, seconds in zip(("charged of the GPU", "used of a core"), used):
            self.judge(f"idle server: {what}", f"{seconds / elapsed:.2%}", "under 1%",
                       seconds < elapsed / 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("scenarios", nargs="*", metavar="|".join(SCENARIOS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies all its times")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(unknown)}")
    with contextlib.ExitStack() as cleanup:
        bench = Bench(options.build.resolve(), options.scale, cleanup)
        print(bench.device if bench.on_gpu else f"{bench.device}: the targets are for a real GPU")
        for scenario in options.scenarios or SCENARIOS:
            getattr(bench, scenario)()
    sys.exit(1 if bench.missed and bench.on_gpu else 0)


if __name__ == "__main__":
    main()
