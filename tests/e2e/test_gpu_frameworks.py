# SPDX-License-Identifier: MIT
"""On a real GPU, beside a competing tenant, frameworks give the results that they give natively."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, Gpurt, finish

pytestmark = pytest.mark.gpu
SCRIPT = Path(__file__).parent / "programs/frameworks.py"
NAMES = re.findall(r"@program\ndef (\w+)", SCRIPT.read_text())


@pytest.fixture(scope="module")
def runs():
    """Runs them all at once, since most of their time goes into starting."""
    with Gpurt("nvidia") as gpurt:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started = [subprocess.Popen([sys.executable, SCRIPT, name], **pipes) for name in NAMES]
        gpurt.processes += started
        native = [finish(process, check=False) for process in started]

        for name in NAMES:
            gpurt("create", name)
        hog = gpurt.start("run", "--", BUILD / "bin/gpurt-load", "hog", 800, 4224, 16, 600)
        started = [gpurt.start("run", "--vgpu", name, "--", sys.executable, SCRIPT, name)
                   for name in NAMES]
        managed = [finish(process, check=False) for process in started]
        assert hog.poll() is None
        return dict(zip(NAMES, zip(native, managed))), gpurt.vgpus()


@pytest.mark.parametrize("name", NAMES)
def test_result_is_the_native_one(runs, name):
    results, vgpus = runs
    native, managed = results[name]
    if "ModuleNotFoundError" in native.stderr:
        pytest.skip(native.stderr.splitlines()[-1])
    assert native.returncode == 0, native.stderr
    assert managed.returncode == 0, managed.stderr
    assert managed.stdout == native.stdout
    assert "gpurt:" not in managed.stderr
    assert vgpus[name]["gpu_time_ns"] > 0
