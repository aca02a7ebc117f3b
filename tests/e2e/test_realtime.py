# SPDX-License-Identifier: MIT
"""Periods, budgets, job marks and the other policies, with real programs.

Exact figures are in tests/unit/core. Here only the order is asserted.
"""

import errno
import os
import subprocess

import pytest
from harness import BUILD, ROOT
from tenants import Tenant, assert_outruns, both_ways

pytestmark = pytest.mark.any_device


def test_marked_jobs_are_counted(gpurt):
    gpurt("create", "a", "--period", "1s", "--deadline", "10ms")
    lines = gpurt("run", "--vgpu", "a", "--", BUILD / "tests/cuda/marks").stdout.splitlines()
    assert {what: -int(result) for what, result in map(str.split, lines)} == {
        "no-context": errno.ENODEV, "no-job": errno.ENOENT, "future": errno.EINVAL,
        "backwards": errno.EINVAL, "begin": 0, "twice": errno.EBUSY, "late-begin": 0,
        "late-end": 0, "end": 0,
    }
    vgpu = gpurt.vgpus()["a"]
    assert (vgpu["jobs"], vgpu["missed"]) == (2, 1)
    assert vgpu["response_time_ns"] > vgpu["max_response_ns"] >= 50e6
    assert gpurt("list").stdout.splitlines()[2].split()[5:7] == ["-/10ms/1s", "1/2"]


def test_marks_are_c_and_say_when_there_is_no_gpurt(gpurt, tmp_path):
    source = "#include <gpurt/rt.h>\nint main(void) { return -gpurt_job_begin(0, 0); }\n"
    subprocess.run(["cc", "-std=gnu99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-I",
                    ROOT / "include", "-xc", "-", "-o", tmp_path / "task"],
                   input=source, text=True, check=True)
    assert subprocess.run([tmp_path / "task"]).returncode == errno.ENOSYS


def test_bad_timing_is_refused_with_its_cause(gpurt):
    def refusal(*args):
        result = gpurt(*args, check=False)
        assert result.returncode != 0
        return result.stderr

    assert "--period" in refusal("create", "a", "--period", 10)
    assert "needs a period" in refusal("create", "a", "--budget", "1ms")
    for name in "ab":
        gpurt("create", name, "--period", "10ms", "--budget", "6ms")
    assert "deadlines" in refusal("policy", "edf")
    assert "overhead" in refusal("policy", "edf", "--param", "yield=1ms")
    gpurt("set", "b", "--budget", "3ms")
    gpurt("policy", "edf", "--param", "overhead=100us")
    assert "deadlines" in refusal("set", "b", "--budget", "4ms")
    assert "deadlines" in refusal("run", "--period", "10ms", "--budget", "1ms", "--", "true")
    assert gpurt.vgpus()["b"]["budget_ns"] == 3e6
    assert gpurt.devices()[0]["policy_params"] == {
        "overhead_ns": 100e3, "admission": 1}
    assert gpurt("policy").stdout.split()[-2:] == ["overhead=100us", "admission=1"]


def test_budget_bounds_a_high_priority_and_edf_reserves_it(gpurt):
    gpurt("policy", "--param", "preempt=off")  # on the CPU device it would slow only the second
    gpurt("create", "a", "--priority", 9, "--share", 1, "--period", "100ms", "--budget", "15ms")
    first = Tenant(gpurt, "--vgpu a", "hog", "plain").go()
    second = Tenant(gpurt, "--share 1000", "hog", "plain").go()
    assert_outruns(second, first, 2)
    gpurt("set", "a", "--priority", 0, "--budget", "85ms")
    gpurt("policy", "edf")
    assert_outruns(first, second, 2)


def test_nice_orders_the_processes_of_a_vgpu(gpurt):
    first, second = (Tenant(gpurt, "", "hog", "plain").go() for _ in range(2))
    os.setpriority(os.PRIO_PROCESS, first.process.pid, os.getpriority(os.PRIO_PROCESS, 0) + 1)
    assert_outruns(second, first, 3, starved=True)


@both_ways
def test_streams_behave_while_policies_change(gpurt, way):
    rival = Tenant(gpurt, "--share 100", "hog", "copy").go()
    tests = gpurt.start("run", "--share", 100, "--submit", way, "--", BUILD / "tests/cuda/submit_test")
    for turn in range(10**6):
        gpurt("policy", ["band", "edf", "fifo", "fair", "credit"][turn % 5], "--param",
              f"queues={turn % 2 + 1}")
        rival.advance(1)
        if turn >= 10 and tests.poll() is not None:
            break
    assert tests.returncode == 0, tests.stdout.read()
