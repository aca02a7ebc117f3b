# SPDX-License-Identifier: MIT
"""The packages, installed in guests that cannot see the source tree.

Emulated, this takes many minutes, so it is run by `make check-packages` and not by `make check`.
The steps are in packages/.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT

VM = ROOT / "tools/vm/run"
TIMEOUT_S = 3600


@pytest.mark.parametrize("script", ["dkms", "systemd"])
def test_in_a_guest(script, tmp_path):
    shutil.copytree(ROOT / "tests/e2e/packages", tmp_path, dirs_exist_ok=True)
    for package in "gpurt", "gpurt-dkms":
        newest = max(BUILD.glob(f"{package}_*.deb"), key=os.path.getmtime)
        shutil.copy(newest, tmp_path / f"{package}.deb")
    subprocess.run(["apt-get", "install", "--simulate", "-qq", *tmp_path.glob("*.deb")], check=True)
    subprocess.run(["apt-get", "download", "-qq", "dkms", "udev"], cwd=tmp_path, check=True)

    headers = Path(subprocess.check_output([VM, "--print", "headers"], text=True).strip())
    run = subprocess.run([VM, "--timeout", str(TIMEOUT_S), "--", "env", "-i", f"CHECKOUT={ROOT}",
                          f"KERNEL={headers.parents[2]}", "bash", script],
                         cwd=tmp_path, stdin=subprocess.DEVNULL, check=False)
    assert run.returncode == 0 and (tmp_path / "passed").exists()
