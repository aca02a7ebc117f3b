# SPDX-License-Identifier: MIT
"""Large copies are cut into scheduling points, and pageable ones staged on bounded threads."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, eventually, finish, has_output, read_answer

pytestmark = pytest.mark.any_device
MOST_THREADS = 7


class Copier:
    def __init__(self, gpurt, form, mib, *options, **popen):
        program = [sys.executable, ROOT / "tests/e2e/programs/copier.py", form, mib]
        self.process = gpurt.start("run", *options, "--", *program, stdin=subprocess.PIPE, **popen)
        self.pid = self.answer()

    def answer(self):
        return int(read_answer(self.process))

    def start(self, command=""):
        print(command, file=self.process.stdin, flush=True)
        return self

    def copy(self):
        return self.start().answer()

    def crew(self):
        """The status of each staging thread."""
        statuses = (task.read_text() for task in Path(f"/proc/{self.pid}/task").glob("*/status"))
        return [status for status in statuses if "gpurt-copy" in status]


@pytest.mark.parametrize(
    "form, env",
    [("pinned", {}), ("pinned", {"GPURT_SUBMIT": "ioctl"}), ("pageable", {}),
     ("pageable", {"GPURT_STAGING": "off"}), ("device", {}), ("rows", {})],
)
def test_cap_stops_a_copy_midway(gpurt, form, env):
    """Left whole, the copy would overrun the cap's 20 ms and be done."""
    if gpurt.on_gpu and form == "device":
        pytest.skip("a card copies within itself in less than a cap holds")
    gpurt("create", "a")
    copier = Copier(gpurt, form, 3072 if gpurt.on_gpu else 1024 if form == "device" else 384, "--vgpu", "a", env=env)
    gpurt("set", "a", "--cap", 1)
    assert not has_output(copier.start().process, 0.7)
    gpurt("set", "a", "--cap", "none")
    assert copier.answer() == 0


@pytest.mark.parametrize(
    "env, cases",
    [({"GPURT_SUBMIT": "ioctl"}, "*EveryForm*:*Legacy*:*MoreThreads*"),
     ({"GPURT_STAGING": "off"}, "*EveryForm*/Pageable:*Legacy*/Pageable:*PartlyRegistered*"),
     ({"GPURT_CPU_DEVICES": "2"}, "*Peer*")],
)
def test_copies_behave_in_other_modes(gpurt, env, cases):
    result = gpurt("run", "--", BUILD / "tests/cuda/copy_test", f"--gtest_filter={cases}", env=env)
    assert "[       OK ]" in result.stdout


def test_crew_is_bounded_sleeps_and_takes_no_signals(gpurt):
    copier = Copier(gpurt, "pageable", 16)
    assert copier.crew() == []
    assert copier.copy() == copier.copy() == 0
    assert len(copier.crew()) == min(len(os.sched_getaffinity(0)) - 1, MOST_THREADS)
    eventually(lambda: all("(sleeping)" in status for status in copier.crew()))
    for status in copier.crew():
        blocked = int(re.search(r"SigBlk:\s+(\w+)", status)[1], 16)
        assert all(blocked >> (number - 1) & 1 for number in (signal.SIGINT, signal.SIGUSR1))


def test_one_core_gets_no_crew(gpurt):
    core = {min(os.sched_getaffinity(0))}
    copier = Copier(gpurt, "pageable", 16, preexec_fn=lambda: os.sched_setaffinity(0, core))
    assert copier.copy() == 0 and copier.crew() == []


@pytest.mark.parametrize("mib, staging", [(4, "on"), (16, "off")])
def test_small_copy_or_staging_off_starts_no_crew(gpurt, mib, staging):
    copier = Copier(gpurt, "pageable", mib, env={"GPURT_STAGING": staging})
    assert copier.copy() == 0 and copier.crew() == []


def test_bad_staging_value_is_named(gpurt):
    copier = Copier(gpurt, "pageable", 16, env={"GPURT_STAGING": "maybe"})
    assert copier.copy() != 0
    assert "GPURT_STAGING is 'maybe'; use on or off" in finish(copier.process).stderr


def test_forked_child_is_refused_and_the_parent_goes_on(gpurt):
    copier = Copier(gpurt, "pageable", 16)
    assert copier.copy() == 0
    assert copier.start("fork").answer() != 0
    assert copier.copy() == 0
