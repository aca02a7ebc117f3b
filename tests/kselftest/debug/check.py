# SPDX-License-Identifier: MIT
"""`make check-debug`: gpurt.ko on the debugging kernel, where any report or leak fails a run."""

import os
import re
import subprocess

import pytest
from harness import BUILD, ROOT

VM = [ROOT / "tools/vm/run", "--kernel", "debug"]
SOURCES = ROOT / "tests/kselftest"
PROGRAMS = BUILD / "tests/kselftest"
MODULES = ["--policy", ROOT / "tools/examples/policy/llf.c", "--policy", SOURCES / "rogue/rogue.c",
           "--client", SOURCES / "client/client.c"]


def in_guest(*command, options=()):
    """Shows the output as it comes."""
    run = subprocess.run([*VM, "--timeout", "7200", *options, "--", *command], check=False,
                         stdin=subprocess.DEVNULL)
    assert run.returncode == 0


@pytest.mark.parametrize("fault, report", [
    ("invert", "possible circular locking dependency"),
    ("atomic", "sleeping function called from invalid context"),
    ("relink", "list_add double add"),
    ("armed", "ODEBUG: free active"),
    ("overflow", "KASAN: slab-out-of-bounds"),
    ("stale", "KASAN: slab-use-after-free"),
    ("leak", r"unreferenced object .*size 256"),
])
def test_detector_fires(fault, report):
    run = subprocess.run([*VM, "--policy", SOURCES / "faulty/faulty.c", "--",
                          "busybox", "insmod", "/run/faulty.ko", f"{fault}=1"],
                         stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert run.returncode == 125 and re.search(report, run.stderr), run.stderr


def test_kselftests():
    programs = [PROGRAMS / source.stem for source in sorted(SOURCES.glob("*_test.c"))]
    script = 'status=0; for program; do "$program" || status=1; done; exit $status'
    in_guest("sh", "-c", script, "sh", *programs, options=[*MODULES, "--module", "vgem"])


def test_failing_allocations():
    in_guest(PROGRAMS / "debug/fail_nth")


def test_stress():
    in_guest(PROGRAMS / "stress/stress", "--full", "--seed", os.environ.get("SEED", "1"))
