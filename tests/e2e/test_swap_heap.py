# SPDX-License-Identifier: MIT
"""A swappable vGPU's allocations behave as the driver's own."""

import os
import random

import pytest
from allocator import CudaError, Vgpu
from harness import BUILD, MIB, eventually
from holders import Holder

pytestmark = pytest.mark.any_device

CONTEXT, BUFFER_ID, RANGE_START, RANGE_SIZE = 1, 7, 11, 12


@pytest.fixture
def vgpu(gpurt, tmp_path):
    gpurt.env["IPC_FILE"] = str(tmp_path / "handle")
    return Vgpu(gpurt, "v", "--swappable")


def swapped(vgpu):
    return vgpu.gpurt.vgpus()[vgpu.name]["memory_swapped"]


def cycle(vgpu, tenant):
    """Suspends and resumes it, and returns how much was out."""
    pid = tenant.process.pid
    vgpu.gpurt("suspend", pid)
    out = swapped(vgpu)
    vgpu.gpurt("resume", pid)
    return out


# An allocation from a granule that exists asks the driver nothing, so it succeeds where these
# expect it to fail.
LENIENT = "Process.FaultIsSticky*:Graphs.AnotherThreadsUnsafeCall*"


@pytest.mark.parametrize("program", ["api_test", "copy_test", "submit_test"])
def test_the_cuda_tests_pass_there(gpurt, program):
    gpurt("set", "default.0", "--swappable")
    result = gpurt("run", "--", BUILD / "tests/cuda" / program, f"--gtest_filter=-{LENIENT}",
                   "--gtest_brief=1")
    assert "[  PASSED  ]" in result.stdout


def test_small_allocations_share_granules_and_never_overlap(vgpu):
    tenant = vgpu.tenant()
    chance, live = random.Random(1), {}
    for _ in range(600):
        if live and chance.random() < 0.4:
            tenant.free(address := chance.choice(sorted(live)))
            del live[address]
        else:
            size = chance.choice([1, 512, 513, 4000, 70000])
            live[tenant.plain(size)] = size
    spans = sorted(live.items())
    assert all(start % 512 == 0 for start, _ in spans)
    assert all(a + size <= b for (a, size), (b, _) in zip(spans, spans[1:]))
    assert cycle(vgpu, tenant) <= sum(live.values()) + 4 * MIB
    for address in live:
        tenant.free(address)
    assert cycle(vgpu, tenant) == 0


def test_a_pointer_tells_of_its_own_allocation(vgpu):
    tenant = vgpu.tenant(context=False)
    context = tenant.retain_primary()
    ids = set()
    for size in 1000, 1000, 600 * MIB + 1:
        address = tenant.plain(size)
        last = address + size - 1
        assert tenant.ask("range", last) == [address, size]
        assert [tenant.attribute(last, which) for which in (CONTEXT, RANGE_START, RANGE_SIZE)] == [
            context, address, size]
        ids.add(tenant.attribute(last, BUFFER_ID))
    assert len(ids) == 3
    with pytest.raises(CudaError):
        tenant.retain(address)
    for wrong in address + 512, 12345:
        with pytest.raises(CudaError):
            tenant.free(wrong)
    tenant.free(address)
    with pytest.raises(CudaError):
        tenant.free(address)


def test_a_large_piece_returns_as_several(gpurt):
    gpurt.env["GPURT_CPU_MEMORY"] = "32g"
    holder = Holder(gpurt, "--swappable", 550, 1)
    for verb in "suspend", "resume", "suspend", "resume":
        gpurt(verb, holder.pid)
    holder.finish()


def test_allocations_end_with_their_context(vgpu):
    tenant = vgpu.tenant()
    kept = tenant.plain(4 * MIB)
    tenant.paint(kept, 4 * MIB)
    context = tenant.create_context()
    tenant.plain(8 * MIB)
    tenant.pitched(2 * MIB)
    assert cycle(vgpu, tenant) == 14 * MIB
    tenant.destroy_context(context)
    assert cycle(vgpu, tenant) == 4 * MIB
    tenant.retain_primary()
    assert tenant.survey(kept, 4 * MIB) == 4 * MIB
    tenant.begin_capture()
    tenant.reset_primary()
    assert cycle(vgpu, tenant) == 0


@pytest.mark.parametrize("size", [1000, 600 * MIB])
def test_ipc_works_and_what_is_exported_stays(vgpu, size):
    owner, guest = vgpu.tenant(), Vgpu(vgpu.gpurt, "plain").tenant()
    owner.plain(512)
    shared, _ = owner.plain(size), owner.plain(6 * MIB)
    owner.export_ipc(shared)
    with pytest.raises(CudaError):
        owner.open_ipc()
    seen = guest.open_ipc()
    assert guest.open_ipc() == seen and guest.ask("range", seen + 1) == [seen, size]

    vgpu.gpurt("suspend", owner.process.pid)
    assert swapped(vgpu) == (6 if size < MIB else 8) * MIB
    guest.paint(seen + size - 1000, 1000)
    vgpu.gpurt("resume", owner.process.pid)
    assert owner.survey(shared + size - 1000, 1000) == 1000

    guest.close_ipc(seen)
    assert guest.survey(seen + size - 1000, 1000) == 1000
    guest.close_ipc(seen)
    owner.free(shared)
    with pytest.raises(CudaError):
        guest.open_ipc()


def test_an_ipc_handle_that_is_damaged_or_outlives_its_owner_is_refused(vgpu):
    owner, guest = vgpu.tenant(), vgpu.tenant()
    owner.export_ipc(owner.plain(MIB))
    with open(vgpu.gpurt.env["IPC_FILE"], "r+b") as file:
        good = file.read()
        os.pwrite(file.fileno(), bytes([good[30] ^ 1]), 30)
        with pytest.raises(CudaError):
            guest.open_ipc()
        os.pwrite(file.fileno(), good, 0)
    owner.finish()
    with pytest.raises(CudaError):
        guest.open_ipc()


@pytest.mark.parametrize("leaves_by", ["suspend", "free", "exit"])
def test_nobody_sees_anothers_old_bytes(vgpu, leaves_by):
    size = 8 * MIB
    first, second = vgpu.tenant(), vgpu.tenant()
    first.paint(address := first.plain(size), size)
    if leaves_by == "suspend":
        vgpu.gpurt("suspend", first.process.pid)
    elif leaves_by == "free":
        first.free(address)
    else:
        first.finish()
        eventually(lambda: len(vgpu.gpurt.vgpus()["v"]["contexts"]) == 1)
    for each in 4096, size, size:
        assert second.ask("survey", second.plain(each), each) == [0, 0]
