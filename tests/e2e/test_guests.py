# SPDX-License-Identifier: MIT
"""CUDA programs in QEMU guests, on the host's device. `make bench-serve` measures their shares."""

import json
import shlex
import subprocess

import pytest
from allocator import OUT_OF_MEMORY
from harness import BUILD, MIB, ROOT, Gpurt, eventually
from tenants import assert_first_wins

pytestmark = pytest.mark.guest
RUN = f"{shlex.quote(str(BUILD / 'bin/gpurt'))} run"
PROGRAMS = shlex.quote(str(BUILD))
HOG = f"{PROGRAMS}/bin/gpurt-load hog 8000 4 16"


class Guest:
    """A shell in one."""

    def __init__(self, gpurt, vgpu):
        self.process = subprocess.Popen(
            [ROOT / "tools/vm/run", "--gpu", vgpu, "--memory", "1024", "--timeout", "600", "--", "sh"],
            cwd=gpurt.dir, env=gpurt.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        gpurt.processes.append(self.process)

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def answer(self):
        return self.process.stdout.readline().strip()

    def ask(self, command):
        """Its output and errors, in lines."""
        self.tell(f"{{ {command}\n}} 2>&1; echo status $?")
        lines = []
        while not (line := self.answer()).startswith("status "):
            assert self.process.poll() is None, lines
            lines.append(line)
        assert line == "status 0", "\n".join(lines)
        return lines


@pytest.fixture(scope="module")
def host():
    with Gpurt("cpu") as gpurt:
        gpurt("create", "a", "--share", 75, "--memory", "256m")
        gpurt("create", "b", "--share", 25)
        # A guest that has to wait for a core pauses for milliseconds between its kernels.
        gpurt("policy", "--param", "linger=10ms")
        yield gpurt


@pytest.fixture(scope="module")
def guests(host):
    pair = Guest(host, "a"), Guest(host, "b")
    for guest in pair:
        guest.ask("test -e /dev/gpurt/control")
    return pair


def allocate(*mib):
    requests = "".join(f"plain {each * MIB} 0\n" for each in mib)
    return f"printf 'retain_primary 0 0\n{requests}' | {RUN} -- {PROGRAMS}/tests/cuda/allocator"


def speeds(lines):
    """Of two hogs, from their reports."""
    first, second = map(json.loads, lines)
    assert first["right"] and second["right"]
    return first["kernels_per_s"], second["kernels_per_s"]


def test_programs_compute_right_results(guests):
    lines = guests[0].ask(f"{RUN} -- {PROGRAMS}/tests/cuda/api_test --gtest_filter="
                          "Memory.LargeCopies*:Memory.Symbols*:Streams.HostFunctions*:"
                          "Streams.LegacyStreamIs*:Driver.EveryFormOfLaunch*")
    assert "[  PASSED  ] 5 tests." in lines


def test_two_guests_get_their_shares(guests):
    def race():
        for guest in guests:
            guest.tell(f"{RUN} -- {HOG} 4 -")
        for guest in guests:
            assert guest.answer() == "ready"
        for guest in guests:
            guest.tell(0)
        return speeds(guest.answer() for guest in guests)

    assert_first_wins(race, 1.5)


def test_quota_holds(guests):
    results = [int(line.split()[0]) for line in guests[0].ask(allocate(200, 100, 20))
               if not line.startswith("gpurt")]
    assert results == [0, 0, OUT_OF_MEMORY, 0]


def test_guests_module_divides_the_hosts_device(guests):
    script = ("start=$(($(date +%s) + 6)); for share in 80 20; do "
              f"{RUN} --submit ioctl --share $share -- {HOG} 4 $start >$share & done; wait; cat 80 20")
    assert_first_wins(lambda: speeds(guests[1].ask(script)), 1.5)


def test_guest_goes_on_after_a_fault(guests):
    guests[0].ask(f"{RUN} -- {PROGRAMS}/tests/cuda/tenant fault </dev/null")
    assert json.loads(guests[0].ask(f"{RUN} -- {HOG} 0.1")[0])["right"]


def test_killed_program_frees_all_while_another_stays(host, guests):
    def used():
        return host.vgpus()["a"]["memory_used"]

    for name, mib in ("stays", 1), ("dies", 200):
        guests[0].ask(f"(printf 'retain_primary 0 0\nplain {mib * MIB} 0\n'; sleep 600) 2>&- | "
                      f"{RUN} -- {PROGRAMS}/tests/cuda/allocator >/dev/null 2>&1 & {name}=$!")
    eventually(lambda: used() > 200 * MIB)
    guests[0].ask("kill -9 $dies")
    eventually(lambda: MIB <= used() < 200 * MIB)
    guests[0].ask("kill -9 $stays")
    eventually(lambda: not host.vgpus()["a"]["contexts"])
