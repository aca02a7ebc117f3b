# SPDX-License-Identifier: MIT
"""Drives tests/cuda/submit/tenant.cpp."""

import subprocess
import time

import pytest

from harness import BUILD, eventually, finish

# Of a comparison of speeds: the CPU device follows the arbiter only while it gets a core.
TRIES = 5

both_ways = pytest.mark.parametrize("way", ["gate", "ioctl"])


class Tenant:
    """The program under `gpurt run OPTIONS`. It is ready, and begins at go()."""

    def __init__(self, gpurt, options, *args, program="tenant", wrapper=(), **popen):
        command = ["run", *options.split(), "--", *wrapper, BUILD / "tests/cuda" / program, *args]
        self.process = gpurt.start(*command, stdin=subprocess.PIPE, **popen)
        line = self.process.stdout.readline()
        assert line.startswith("ready"), line + self.process.stderr.read()
        self.child = int(line.split()[1])

    def go(self):
        print(file=self.process.stdin, flush=True)
        return self

    def progress(self):
        """Rounds done, and the time in seconds."""
        rounds, ns = self.go().process.stdout.readline().split()
        return int(rounds), int(ns) / 1e9

    def advance(self, rounds=3):
        """Waits until it has done that many more."""
        target = self.progress()[0] + rounds
        eventually(lambda: self.progress()[0] >= target)

    def finish(self):
        return finish(self.process)


def rates(*tenants, seconds=1.5, at_least=60):
    """Each one's rounds a second."""
    before = [tenant.progress() for tenant in tenants]
    time.sleep(seconds)
    # Where the device is slow, wait for enough rounds to tell a ratio.
    enough = sum(rounds for rounds, _ in before) + at_least
    eventually(lambda: sum(tenant.progress()[0] for tenant in tenants) >= enough)
    after = [tenant.progress() for tenant in tenants]
    return [(b[0] - a[0]) / (b[1] - a[1]) for a, b in zip(before, after)]


def assert_first_wins(race, factor, starved=False):
    """`race` gives two speeds. Both advance, unless the second may be `starved`, and the first by
    that factor faster."""
    tries = []
    for _ in range(TRIES):
        fast, slow = race()
        if fast > factor * slow and (starved or slow > 0):
            return
        tries.append((fast, slow))
    raise AssertionError(f"not {factor} times as fast; speeds: {tries}")


def assert_outruns(first, second, factor, starved=False):
    assert_first_wins(lambda: rates(first, second), factor, starved)
