# SPDX-License-Identifier: MIT
"""`gpurt run --funnel`. The core's tests have the exact shares of those that ride together."""

import json
import os
import signal

import pytest
from allocator import Allocator, CudaError, OutOfMemory
from harness import BUILD, MIB, eventually
from serving import servers_of
from tenants import Tenant, assert_outruns, rates

pytestmark = pytest.mark.any_device
LOAD = [BUILD / "bin/gpurt-load", "hog", 100, 16, 4, 0.2]


def client(gpurt, vgpu="default"):
    return Allocator(gpurt, vgpu, options=["--funnel"])


@pytest.mark.parametrize("hint", [[], ["--fill", 30]])
def test_work_is_right_and_charged_to_the_programs_vgpu(gpurt, hint):
    gpurt("create", "a")
    result = gpurt("run", "--vgpu", "a", "--funnel", *hint, "--", *LOAD)
    assert json.loads(result.stdout)["right"]
    assert result.stderr == ""
    assert gpurt.vgpus()["a"]["gpu_time_ns"] > 0
    assert gpurt.vgpus()["default.0"]["gpu_time_ns"] == 0


def test_processes_share_one_server_which_ends_after_them(gpurt):
    clients = [Allocator(gpurt, "default", context=False, options=["--funnel"])
               for _ in range(4)]
    for each in clients:
        each.retain_primary()
    assert len({each.plain(MIB) for each in clients}) == 4
    eventually(lambda: len(servers_of(gpurt.dir)) == 1)
    for each in clients:
        assert each.finish() == ""
    eventually(lambda: not servers_of(gpurt.dir))


def test_one_cannot_copy_or_free_a_mates_memory(gpurt):
    owner, mate = client(gpurt), client(gpurt)
    address = owner.plain(MIB)
    for request in ("paint", address, MIB), ("survey", address, MIB), ("free", address):
        with pytest.raises(CudaError):
            mate.ask(*request)
    assert owner.survey(address, MIB) == 0


def test_mates_stalled_stream_holds_nobody_up(gpurt):
    stalled, mate = client(gpurt), client(gpurt)
    stalled.stall()
    address = mate.plain(MIB)
    mate.paint(address, MIB)
    mate.synchronize_context()
    assert mate.survey(address, MIB) == MIB
    stalled.resume()


def test_shares_hold_once_the_gpu_is_full(gpurt):
    a, b = (Tenant(gpurt, f"--funnel --share {share}", "hog", "plain") for share in (800, 200))
    assert_outruns(a.go(), b.go(), 2)


def test_priority_holds(gpurt):
    low = Tenant(gpurt, "--funnel --fill 10 --share 10000", "hog", "plain")
    high = Tenant(gpurt, "--funnel --fill 10 --share 1 --priority 1", "hog", "plain").go()
    high.advance()
    assert_outruns(high, low.go(), 3, starved=True)


def test_cap_holds(gpurt):
    gpurt("create", "a")
    hog = Tenant(gpurt, "--funnel --vgpu a", "hog", "plain").go()
    hog.advance()
    [free] = rates(hog, seconds=0.7)
    gpurt("set", "a", "--cap", 10)
    [capped] = rates(hog, seconds=1, at_least=15)
    assert 0.01 < capped / free < 0.6


def test_small_mates_run_at_once(gpurt):
    hogs = [Tenant(gpurt, "--funnel --fill 40", "hog", "plain").go() for _ in range(2)]

    def states():
        return [context["state"] for context in gpurt.vgpus()["default.0"]["contexts"]]

    eventually(lambda: states() == ["running", "running"])
    for hog in hogs:
        hog.finish()


def test_each_has_its_own_quota(gpurt):
    gpurt("create", "small", "--memory", "100m")
    small, large = client(gpurt, "small"), client(gpurt)
    large.plain(256 * MIB)
    small.plain(64 * MIB)
    with pytest.raises(OutOfMemory):
        small.plain(64 * MIB)


def test_one_that_dies_frees_all_and_its_mates_go_on(gpurt):
    gpurt.env["GPURT_CPU_MEMORY"] = "256m"
    mate = client(gpurt)
    free = mate.memory_info()
    dying = client(gpurt)
    address = dying.plain(200 * MIB)
    dying.stall()
    dying.paint_async(address, MIB)
    assert mate.memory_info() < free - 100 * MIB
    dying.process.kill()
    eventually(lambda: mate.memory_info() > free - 100 * MIB)
    mate.paint(mate.plain(200 * MIB), MIB)


def test_fault_ends_the_mates_work_but_not_the_next_funnel(gpurt):
    mate = client(gpurt)
    address = mate.plain(MIB)
    Tenant(gpurt, "--funnel", "fault").finish()
    with pytest.raises(CudaError, match="700"):
        mate.paint(address, MIB)
    assert json.loads(gpurt("run", "--funnel", "--", *LOAD).stdout)["right"]


def test_server_that_dies_gives_an_error_and_frees_the_gpu(gpurt):
    hog = Tenant(gpurt, "--funnel", "hog", "plain").go()
    hog.advance()
    [server] = servers_of(gpurt.dir)
    os.kill(server, signal.SIGKILL)
    assert hog.process.wait(60) == 1
    assert "lost the server" in hog.process.stderr.read()
    assert json.loads(gpurt("run", "--funnel", "--", *LOAD).stdout)["right"]


def test_bench_compares_the_three_modes(gpurt):
    results = json.loads(gpurt("bench", "halves", "--json", "--seconds", 0.3, "--repeat", 1,
                               "--launcher", "gate,funnel,funnel-hint").stdout)
    assert [(trial["launcher"], trial["status"]) for trial in results["trials"]] == [
        ("gate", "done"), ("funnel", "done"), ("funnel-hint", "done")]


@pytest.mark.parametrize("words, cause", [
    ("--fill 10", "--funnel"),
    ("--funnel --fill 101", "100"),
    ("--funnel --submit ioctl", "gates"),
])
def test_bad_option_is_named(gpurt, words, cause):
    result = gpurt("run", *words.split(), "--", "true", check=False)
    assert result.returncode != 0 and cause in result.stderr
