# SPDX-License-Identifier: MIT
"""The main end-to-end tests once more, in a guest, with gpurt.ko as the arbiter."""

import os
import subprocess
import sys

import pytest
from harness import ROOT

TESTS = [
    "test_sharing.py::test_load_computes_the_right_result",
    "test_sharing.py::test_set_changes_a_running_jobs_share",
    "test_survival.py::test_killed_holder_is_gone_though_its_child_lives",
]


@pytest.mark.parametrize("kernel, tests", [("6.1", TESTS[:2]), ("6.12", TESTS)], ids=["6.1", "6.12"])
def test_programs_share_a_device(kernel, tests):
    command = [ROOT / "tools/vm/run", "--kernel", kernel, "--", sys.executable, "-m", "pytest", "-rP",
               *(f"tests/e2e/{test}" for test in tests)]
    run = subprocess.run(command, cwd=ROOT, env={**os.environ, "GPURT_TEST_MODULE": "1"},
                         stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900)
    if f"apt offers no Linux {kernel}" in run.stderr:
        pytest.skip(f"this distribution has no Linux {kernel}")
    print(run.stdout)
    assert run.returncode == 0, run.stderr
    assert run.stdout.endswith(f"{2 * len(tests)} passed, 0 failed, 0 skipped\n")
