# SPDX-License-Identifier: MIT
"""Programs get what their vGPUs say, by their own throughput.

The CPU device shares its cores with whatever else runs, so there only the order is asserted.
"""

import json

import pytest
from harness import BUILD, eventually
from tenants import Tenant, assert_outruns, both_ways, rates

pytestmark = pytest.mark.any_device


@both_ways
def test_load_computes_the_right_result(gpurt, way):
    result = gpurt("run", "--submit", way, "--", BUILD / "bench/load", "hog", 100, 16, 4, 0.2)
    assert json.loads(result.stdout)["right"]
    assert result.stderr == ""
    default = gpurt.vgpus()["default.0"]
    assert default["gpu_time_ns"] > 0 and default["copy_time_ns"] > 0


@both_ways
def test_set_changes_a_running_jobs_share(gpurt, way):
    gpurt("create", "a", "--share", 800)
    gpurt("create", "b", "--share", 200)
    a, b = (Tenant(gpurt, f"--vgpu {name} --submit {way}", "hog", "plain").go() for name in "ab")
    assert_outruns(a, b, 2)
    gpurt("set", "a", "--share", 50)
    assert_outruns(b, a, 2)


@pytest.mark.parametrize(
    "form, way",
    [(form, "gate") for form in ("plain", "ex", "cooperative", "graph", "null", "legacy",
                                 "per-thread", "memset", "copy")]
    + [(form, "ioctl") for form in ("plain", "per-thread", "copy")],
)
def test_cap_holds_for_every_form_of_work(gpurt, form, way):
    gpurt("create", "a")
    tenant = Tenant(gpurt, f"--vgpu a --submit {way}", "hog", form).go()
    tenant.advance()
    [free] = rates(tenant, seconds=0.7)
    # On a busy machine the CPU device gets little more than a quarter of a core without any cap.
    cap, low, high = (25, 0.21, 0.28) if gpurt.on_gpu else (10, 0.01, 0.6)
    gpurt("set", "a", "--cap", cap)
    [capped] = rates(tenant, seconds=1, at_least=60 if gpurt.on_gpu else 15)
    assert low < capped / free < high


def test_low_priority_waits_during_saturating_work(gpurt):
    low = Tenant(gpurt, "--share 10000", "hog", "plain")
    high = Tenant(gpurt, "--share 1 --priority 1", "hog", "plain").go()
    high.advance()
    assert_outruns(high, low.go(), 50 if gpurt.on_gpu else 4, starved=True)
    high.finish()
    low.advance()


@both_ways
def test_streams_behave_under_contention(gpurt, way):
    rival = Tenant(gpurt, "--share 100", "hog", "plain").go()
    gpurt("run", "--share", 100, "--submit", way, "--", BUILD / "tests/cuda/submit_test")
    rival.advance()


@both_ways
@pytest.mark.parametrize("args", ["stray plain", "stray null", "stray per-thread", "fault"])
def test_engine_is_let_go_without_the_programs_help(gpurt, way, args):
    gpurt("create", "a")
    tenant = Tenant(gpurt, f"--vgpu a --submit {way}", *args.split()).go()

    def is_idle():
        vgpu = gpurt.vgpus()["a"]
        return vgpu["gpu_time_ns"] > 0 and [c["state"] for c in vgpu["contexts"]] == ["idle"]

    eventually(is_idle)
    tenant.finish()


@both_ways
def test_work_that_cannot_run_yet_is_not_charged(gpurt, way):
    gpurt("run", "--submit", way, "--", BUILD / "tests/cuda/tenant", "held")
    assert 0 < gpurt.vgpus()["default.0"]["gpu_time_ns"] < 400e6


@both_ways
def test_wait_behind_finished_work_is_not_charged(gpurt, way):
    tenant = Tenant(gpurt, f"--submit {way}", "trailing")
    before_ns = gpurt.vgpus()["default.0"]["gpu_time_ns"]
    tenant.go().finish()
    assert gpurt.vgpus()["default.0"]["gpu_time_ns"] - before_ns < 200e6
