# SPDX-License-Identifier: MIT
"""Tenants whose jobs end with real fences, in a guest with vgem, under both arbiters.

With GPURT_TEST_SECONDS=10 or more it is a benchmark, whose figures `-rP` shows.
"""

import os
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, USE_MODULE, eventually
from tenants import Tenant, rates

SECONDS = float(os.environ.get("GPURT_TEST_SECONDS", 1))
MEASURING = SECONDS >= 10
JOB_US = 20_000  # long beside an emulated guest's delays

pytestmark = pytest.mark.skipif(not (USE_MODULE and Path("/sys/devices/platform/vgem").exists()),
                                reason="runs in the guest, which has vgem")


class FenceTenant(Tenant):
    def __init__(self, gpurt, vgpu, job_us):
        self.process = subprocess.Popen([BUILD / "tests/fence/tenant", vgpu, str(job_us)],
                                        env=gpurt.env, text=True, stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE)
        gpurt.processes.append(self.process)
        assert self.process.stdout.readline().startswith("ready")


@pytest.mark.parametrize("arbiter", ["module", "daemon"])
def test_shares_and_a_priority_hold(gpurt, arbiter):
    if arbiter == "daemon":
        gpurt.env["GPURT_SOCKET"] = str(gpurt.socket)
        gpurt.start_daemon()
    gpurt("create", "a", "--share", 75)
    gpurt("create", "b", "--share", 25)
    a, b = FenceTenant(gpurt, "a", JOB_US), FenceTenant(gpurt, "b", JOB_US)
    for tenant in a, b:
        tenant.go().advance()
    first, second = rates(a, b, seconds=SECONDS)
    print(f"{arbiter}: the first has {100 * first / (first + second):.1f}% "
          f"of {first + second:.0f} jobs a second")
    assert abs(100 * first / (first + second) - 75) <= 4 if MEASURING else first > second

    gpurt("set", "b", "--priority", 1)
    b.advance()
    low, high = rates(a, b, seconds=SECONDS)
    print(f"{arbiter}: with a priority the second has {100 * high / (low + high):.1f}%")
    assert high > (9 if MEASURING else 1) * low

    b.process.kill()
    eventually(lambda: gpurt.vgpus()["b"]["contexts"] == [])
    a.advance()
    assert gpurt.vgpus()["a"]["gpu_time_ns"] > 0
