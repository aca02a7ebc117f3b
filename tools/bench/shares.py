#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Measures the shares that programs receive, by their own throughput.

Each program runs alone, and then beside the others on a vGPU. Its part of the device is the ratio
of the two throughputs. The parts add up to the device used, and a program's share is its part of
that sum. On a GPU, alone means without gpurt. The arbiter is the one that `gpurt run` finds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ.get("O", "build")).resolve()
GPURT = str(BUILD / "bin/gpurt")


@dataclass(frozen=True)
class Program:
    """A command that takes SECONDS and START, and prints its throughput as JSON."""

    command: tuple[str, ...]
    warm_up_s: float


def hog(binary: str, iterations: int, blocks: int, depth: int, warm_up_s: float) -> Program:
    numbers = map(str, (iterations, blocks, depth))
    return Program((str(BUILD / "bench" / binary), "hog", *numbers), warm_up_s)


def scenarios(driver: str, rounds: int, warm_up_s: float) -> dict[str, list[tuple[str, Program]]]:
    """For each scenario, the settings and the program of each tenant."""
    if driver == "cpu":
        short, long = hog("load", rounds, 16, 1, warm_up_s), hog("load", rounds, 160, 4, warm_up_s)
        return {
            "sync-long": [("--share 75", short), ("--share 25", long)],
            "long-sync": [("--share 75", long), ("--share 25", short)],
            "cap": [("--cap 50", long)],
        }
    short = hog("load-static", rounds, 4224, 16, warm_up_s)
    sync = hog("load-static", rounds, 4224, 1, warm_up_s)
    long = hog("load-static", rounds, 422400, 4, warm_up_s)
    train = Program((sys.executable, str(Path(__file__).parent / "torch_load.py"), "train"),
                    10 * warm_up_s)
    return {
        "alone": [("--share 100", short)],
        "short-short": [("--share 75", short), ("--share 25", short)],
        "short-long": [("--share 75", short), ("--share 25", long)],
        "long-short": [("--share 75", long), ("--share 25", short)],
        "sync-long": [("--share 75", sync), ("--share 25", long)],
        "30-70": [("--share 30", short), ("--share 70", long)],
        "cap": [("--cap 50", short)],
        "train-train": [("--share 75", train), ("--share 25", train)],
    }


def throughputs(runs: list[tuple[list[str], Program]], seconds: float) -> list[float]:
    """Runs the programs together, each behind its prefix."""
    warm_up_s = max(program.warm_up_s for _, program in runs)
    start = time.time() + warm_up_s if len(runs) > 1 else 0
    processes = [
        subprocess.Popen([*prefix, *program.command, str(seconds), str(start)],
                         stdout=subprocess.PIPE)
        for prefix, program in runs
    ]
    try:
        outputs = [p.communicate(timeout=60 + 2 * (warm_up_s + seconds))[0] for p in processes]
    finally:
        for process in processes:
            process.kill()
    if any(process.returncode for process in processes):
        sys.exit("shares.py: a program failed")
    results = [json.loads(output) for output in outputs]
    if any(result["late"] for result in results):
        sys.exit("shares.py: a program was not ready in time; raise --warm-up")
    return [float(result.get("kernels_per_s") or result["steps_per_s"]) for result in results]


def spread(percentages: list[float]) -> str:
    return (f"{statistics.median(percentages):5.1f} "
            f"({min(percentages):.1f} to {max(percentages):.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", choices=["nvidia", "cpu"])
    parser.add_argument("scenario", nargs="*", help="default: all")
    parser.add_argument("--submit", default="gate", choices=["gate", "ioctl"])
    parser.add_argument("--rounds", type=int, default=800, help="of arithmetic, in each thread")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--warm-up", type=float, default=2, help="seconds that a hog needs to start")
    options = parser.parse_args()
    os.environ["GPURT_DRIVER"] = options.driver
    known = scenarios(options.driver, options.rounds, options.warm_up)
    for name in set(options.scenario) - set(known):
        parser.error(f"no scenario {name}; there are {', '.join(known)}")

    run = [GPURT, "run", "--submit", options.submit]
    solo_prefix = [*run, "--"] if options.driver == "cpu" else []
    # A GPU keeps its speed, but the cores of the CPU device may not.
    solo: dict[Program, float] = {}
    for name in options.scenario or known:
        tenants, shares, used = known[name], [], []
        for _ in range(options.repeat):
            for _, program in tenants:
                if program not in solo or options.driver == "cpu" or name == "alone":
                    [solo[program]] = throughputs([(solo_prefix, program)], options.seconds / 2)
            together = throughputs([([*run, *settings.split(), "--"], program)
                                    for settings, program in tenants], options.seconds)
            parts = [100 * got / solo[program] for got, (_, program) in zip(together, tenants)]
            shares.append(100 * parts[0] / sum(parts))
            used.append(sum(parts))
        first = f"first's share {spread(shares)}  " if len(tenants) > 1 else ""
        print(f"{name:12} {options.submit:5} {tenants[0][0]:11} {first}device used {spread(used)}",
              flush=True)


if __name__ == "__main__":
    main()
