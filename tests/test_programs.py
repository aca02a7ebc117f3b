# SPDX-License-Identifier: MIT
"""Each case of each GoogleTest program, in a process of its own."""

import subprocess

import pytest
from harness import TIMEOUT_S


def judge(result):
    assert result.returncode == 0, result.stdout + result.stderr
    if "[  SKIPPED ]" in result.stdout:
        pytest.skip(result.stdout.partition("Skipped")[2].partition("[  SKIPPED ]")[0].strip())
    assert "[  PASSED  ] 1 test" in result.stdout


def test_unit(unit_case):
    program, case = unit_case
    command = [program, f"--gtest_filter={case}"]
    judge(subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S))


@pytest.mark.any_device
def test_cuda(gpurt, cuda_case):
    program, case = cuda_case
    judge(gpurt("run", "--", program, f"--gtest_filter={case}", check=False))
