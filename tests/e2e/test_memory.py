# SPDX-License-Identifier: MIT
"""Memory quotas, and what CUDA shows of them."""

import os
import signal

import pytest
from allocator import Allocator, CudaError, OutOfMemory, Vgpu
from harness import MIB, eventually

# One LARGE allocation fits, and two do not. Both are multiples of a card's coarsest unit.
ROOM = 256 * MIB
LARGE = 160 * MIB
KEEP_ALL = 2**64 - 1

any_device = pytest.mark.any_device


@pytest.fixture
def vgpu(gpurt):
    return Vgpu(gpurt, "v")


@pytest.fixture
def tenant(vgpu):
    """A process with a context, and ROOM left in its quota."""
    process = vgpu.tenant()
    process.base = vgpu.leave_room(ROOM)
    return process


def refused(allocate, *numbers):
    try:
        allocate(*numbers)
    except OutOfMemory:
        return True
    return False


KINDS = [
    ("plain", "free"),
    ("pitched", "free"),
    ("managed", "free"),
    ("pooled", "free"),
    ("array", "destroy_array"),
    ("array3d", "destroy_array"),
    ("handle", "release"),
    ("built_graph", "destroy_graph"),
    ("captured_graph", "destroy_graph"),
    ("module", "unload"),
]


# The CPU device has no mipmaps.
@pytest.mark.parametrize("kind, free", [
    *(pytest.param(*kind, marks=any_device) for kind in KINDS),
    pytest.param("mipmap", "destroy_mipmap", marks=pytest.mark.gpu),
])
def test_each_kind_is_counted_refused_and_returned(gpurt, vgpu, tenant, kind, free):
    allocate = getattr(tenant, kind)
    first = allocate(LARGE)
    held = vgpu.used()
    if gpurt.on_gpu:
        assert vgpu.card_bytes() <= held
    assert tenant.base + LARGE <= held <= tenant.base + ROOM
    assert refused(allocate, LARGE)
    assert refused(tenant.plain, LARGE)
    assert vgpu.used() == held

    tenant.synchronize_stream()
    getattr(tenant, free)(first)
    tenant.plain(LARGE)
    assert vgpu.used() < tenant.base + LARGE + 8 * MIB


@any_device
@pytest.mark.parametrize("kind", ["plain", "pitched", "managed", "pooled", "array", "handle"])
def test_an_absurd_size_is_refused(vgpu, tenant, kind):
    assert refused(getattr(tenant, kind), 2**64 - 2 * MIB)
    assert vgpu.used() == tenant.base


@any_device
def test_a_call_that_the_driver_refuses_costs_nothing(vgpu, tenant):
    address = tenant.plain(LARGE)
    with pytest.raises(CudaError, match="^1$"):
        tenant.handle(MIB + 1)
    with pytest.raises(CudaError, match="^1$"):
        tenant.free(address + MIB)
    assert vgpu.used() == tenant.base + LARGE


def test_a_full_device_costs_nothing(vgpu):
    tenant = vgpu.tenant(env={"GPURT_CPU_MEMORY": "64m"})
    assert refused(tenant.plain, LARGE)
    assert vgpu.used() == 0


@any_device
@pytest.mark.parametrize("version", [1, 2])
def test_an_entry_point_found_through_a_found_resolver_is_hooked(tenant, version):
    tenant.resolved(LARGE, version)
    assert refused(tenant.resolved, LARGE, version)


@any_device
def test_pointer_attributes_are_the_drivers(tenant):
    memory_type, is_managed, range_start, range_size, device_memory = 2, 8, 11, 12, 2
    size = 3 * MIB + 512
    for address, managed in (tenant.plain(size), 0), (tenant.managed(size), 1):
        assert tenant.attribute(address + 64, is_managed) == managed
        assert tenant.attribute(address + 64, memory_type) == device_memory
        assert tenant.attribute(address + 64, range_start) == address
        assert tenant.attribute(address + 64, range_size) == size


@any_device
def test_small_allocations_share_blocks(vgpu):
    tenant = vgpu.tenant()
    base = vgpu.leave_room(4 * MIB)
    assert tenant.fill(64 << 10, 1) == 64
    assert vgpu.used() == base + 4 * MIB


def test_the_smallest_allocations_stop_at_the_quota(vgpu):
    tenant = vgpu.tenant()
    vgpu.leave_room(4096)
    assert tenant.fill(1, 1) == 8
    assert vgpu.used() == 4096


@any_device
def test_use_is_counted_without_a_quota(vgpu):
    tenant = vgpu.tenant()
    base = vgpu.used()
    address = tenant.plain(LARGE)
    assert vgpu.used() == base + LARGE
    tenant.free(address)
    assert vgpu.used() == base


# Virtual memory


@any_device
def test_a_handle_counts_once_until_released_and_unmapped(vgpu, tenant):
    handle = tenant.handle(LARGE)
    first, second = tenant.map(handle, LARGE), tenant.map(handle, LARGE)
    assert vgpu.used() == tenant.base + LARGE
    tenant.release(handle)
    tenant.unmap(first, LARGE)
    assert refused(tenant.handle, LARGE)
    tenant.unmap(second, LARGE)
    assert vgpu.used() == tenant.base


@any_device
def test_a_retained_handle_keeps_its_charge(vgpu, tenant):
    handle = tenant.handle(LARGE)
    address = tenant.map(handle, LARGE)
    tenant.release(handle)
    retained = tenant.retain(address)
    tenant.unmap(address, LARGE)
    assert vgpu.used() == tenant.base + LARGE
    tenant.release(retained)
    assert vgpu.used() == tenant.base


@any_device
def test_an_imported_handle_is_paid_by_its_creator(vgpu, tenant):
    imported = tenant.reimport(tenant.handle(LARGE))
    address = tenant.map(imported, LARGE)
    assert vgpu.used() == tenant.base + LARGE
    tenant.unmap(address, LARGE)
    tenant.release(imported)
    assert vgpu.used() == tenant.base + LARGE


@pytest.mark.gpu
def test_a_handle_on_the_host_is_free(vgpu, tenant):
    tenant.handle(2 * ROOM, 1)
    assert vgpu.used() == tenant.base


# Pools and graphs


@any_device
@pytest.mark.parametrize("wait", ["synchronize_stream", "synchronize_context", "synchronize_event"])
def test_a_pool_gives_back_at_a_synchronisation(vgpu, tenant, wait):
    tenant.free_async(tenant.pooled(LARGE))
    assert vgpu.used() >= tenant.base + LARGE
    getattr(tenant, wait)()
    assert vgpu.used() < tenant.base + 8 * MIB


@any_device
def test_a_pool_pays_for_what_it_keeps(vgpu, tenant):
    pool = tenant.create_pool(KEEP_ALL)
    for _ in range(3):
        tenant.free_async(tenant.pooled(LARGE, pool))
    tenant.synchronize_stream()
    assert vgpu.used() >= tenant.base + LARGE
    tenant.trim(pool)
    assert vgpu.used() < tenant.base + 8 * MIB


@any_device
@pytest.mark.parametrize("kind", ["plain", "pooled"])
def test_pools_are_trimmed_before_a_refusal(vgpu, tenant, kind):
    tenant.free_async(tenant.pooled(LARGE, tenant.create_pool(KEEP_ALL)))
    tenant.synchronize_stream()
    getattr(tenant, kind)(LARGE)
    assert vgpu.used() <= tenant.base + ROOM


def test_a_pool_sheds_idle_blocks_that_it_cannot_use(vgpu, tenant):
    """The CPU device does not join blocks, so the pool grows by more than seemed necessary."""
    pool = tenant.create_pool(KEEP_ALL)
    for address in [tenant.pooled(64 * MIB, pool) for _ in range(3)]:
        tenant.free_async(address)
    tenant.synchronize_stream()
    tenant.pooled(LARGE, pool)
    assert vgpu.used() == tenant.base + LARGE


def test_a_pool_that_overshoots_is_refused_even_behind_a_stalled_stream(vgpu, tenant):
    addresses = [tenant.pooled(64 * MIB) for _ in range(3)]
    tenant.stall()
    for address in addresses:
        tenant.free_async(address)
    assert refused(tenant.pooled, LARGE)
    tenant.resume()
    tenant.synchronize_stream()
    assert vgpu.used() == tenant.base


@any_device
def test_a_destroyed_pool_pays_until_its_allocations_are_freed(tenant):
    pool = tenant.create_pool(0)
    address = tenant.pooled(LARGE, pool)
    tenant.destroy_pool(pool)
    assert refused(tenant.plain, LARGE)
    tenant.free_async(address)
    tenant.synchronize_stream()
    tenant.plain(LARGE)


@any_device
def test_an_allocation_that_outlives_its_graph_still_counts(vgpu, tenant):
    executable, address = tenant.ask("built_graph", LARGE, 1)
    tenant.destroy_graph(executable)
    assert refused(tenant.built_graph, LARGE)
    tenant.free(address)
    tenant.trim_graphs()
    assert vgpu.used() < tenant.base + 8 * MIB


@any_device
def test_a_graph_keeps_its_promise_through_a_trim(tenant):
    tenant.built_graph(LARGE)
    tenant.trim_graphs()
    assert refused(tenant.plain, LARGE)


@any_device
def test_a_refusal_leaves_a_capture_valid(tenant):
    tenant.free_async(tenant.pooled(LARGE, tenant.create_pool(KEEP_ALL)))
    tenant.destroy_graph(tenant.built_graph(32 * MIB))
    tenant.begin_capture()
    assert refused(tenant.pooled, 8192 * MIB)
    assert refused(tenant.handle, 2 * ROOM)
    tenant.end_capture()


# Contexts


@any_device
@pytest.mark.parametrize("end", ["release_primary", "reset_primary", "destroy_context"])
def test_the_end_of_a_context_returns_its_memory(vgpu, end):
    tenant = vgpu.tenant(context=False)
    created = end == "destroy_context"
    context = tenant.create_context() if created else tenant.retain_primary()
    for kind in "plain", "managed", "array", "module":
        getattr(tenant, kind)(32 * MIB)
    assert vgpu.used() >= 128 * MIB
    getattr(tenant, end)(context if created else 0)
    assert vgpu.used() == 0


@any_device
def test_other_contexts_and_references_keep_their_memory(vgpu):
    tenant = vgpu.tenant()
    tenant.managed(LARGE)
    held = vgpu.used()
    context = tenant.create_context()
    tenant.managed(LARGE)
    tenant.destroy_context(context)
    tenant.retain_primary()
    tenant.release_primary()
    assert vgpu.used() == held


@any_device
def test_a_wrong_vgpu_fails_when_the_context_is_made(gpurt, vgpu):
    tenant = vgpu.tenant(context=False)
    tenant.pid()
    gpurt("remove", vgpu.name)
    with pytest.raises(CudaError):
        tenant.retain_primary()
    assert "no such vGPU" in tenant.finish()


def test_a_thread_that_waits_in_a_free_holds_up_nobody(vgpu, tenant):
    """A card would hold them up by itself."""
    address = tenant.plain(LARGE)
    tenant.stall()
    tenant.free_in_thread(address)
    assert refused(tenant.plain, LARGE)
    tenant.plain(32 * MIB)
    assert tenant.memory_info() == ROOM - LARGE - 32 * MIB
    tenant.resume()
    assert vgpu.used() == tenant.base + 32 * MIB


# The view


@any_device
def test_totals_show_the_quota(gpurt):
    vgpu = Vgpu(gpurt, "v", "--memory", "2g")
    tenant = vgpu.tenant(context=False)
    assert tenant.total() == 2048 * MIB
    assert gpurt.vgpus()["v"]["contexts"] == []

    tenant.retain_primary()
    vgpu.tenant().plain(LARGE)
    free, total = tenant.ask("memory_info")
    assert (free, total) == (2048 * MIB - vgpu.used(), 2048 * MIB)
    assert tenant.total() == total
    tenant.plain(free)
    assert tenant.memory_info() == 0


def test_the_view_is_never_larger_than_the_device(gpurt):
    tenant = Vgpu(gpurt, "v", "--memory", "1g").tenant(env={"GPURT_CPU_MEMORY": "64m"})
    tenant.plain(MIB)
    assert tenant.ask("memory_info") == [63 * MIB, 64 * MIB]
    assert tenant.total() == 64 * MIB


def test_each_device_has_its_own_quota_whatever_its_ordinal(gpurt):
    gpurt.env["GPURT_CPU_DEVICES"] = "2"
    a = Vgpu(gpurt, "a", "--device", 0, "--memory", "64m")
    b = Vgpu(gpurt, "b", "--device", 1, "--memory", "256m")
    tenant = Allocator(gpurt, "a,b", wrapper=["env", "CUDA_VISIBLE_DEVICES=1,0"])
    assert (tenant.total(0), tenant.total(1)) == (256 * MIB, 64 * MIB)
    tenant.plain(LARGE)
    tenant.retain_primary(1)
    assert refused(tenant.plain, LARGE)
    tenant.plain(MIB)
    assert (a.used(), b.used()) == (MIB, LARGE)


# Several processes


@any_device
def test_processes_share_a_quota(gpurt, vgpu):
    first, second = vgpu.tenant(), vgpu.tenant()
    vgpu.leave_room(ROOM)
    address = first.plain(LARGE)
    assert refused(second.plain, LARGE)
    Vgpu(gpurt, "other").tenant().plain(LARGE)
    first.free(address)
    second.plain(LARGE)


@any_device
def test_racing_allocations_never_pass_the_quota(vgpu):
    tenants = [vgpu.tenant() for _ in range(3)]
    base = vgpu.leave_room(ROOM)
    for tenant in tenants:
        tenant.send("fill", 2 * MIB, 4)
    count = sum(tenant.receive()[0] for tenant in tenants)
    # The last refusals may have met allocations that were about to be freed.
    count += tenants[0].fill(2 * MIB, 1)
    assert count == ROOM // (2 * MIB)
    assert vgpu.used() == base + ROOM


@any_device
def test_a_quota_changes_live(vgpu, tenant):
    address = tenant.plain(LARGE)
    vgpu.set_quota(tenant.base + 32 * MIB)
    assert tenant.ask("memory_info") == [0, tenant.base + 32 * MIB]
    assert refused(tenant.plain, 2 * MIB)
    tenant.free(address)
    tenant.plain(32 * MIB)
    vgpu.set_quota("none")
    tenant.plain(2 * ROOM)


@any_device
def test_a_killed_process_returns_its_memory(vgpu):
    survivor = vgpu.tenant()
    base = vgpu.used()
    victim = vgpu.tenant()
    vgpu.leave_room(ROOM)
    victim.plain(ROOM)
    assert refused(survivor.plain, LARGE)
    os.kill(victim.pid(), signal.SIGKILL)
    eventually(lambda: vgpu.used() == base)
    survivor.plain(ROOM)


def test_the_quota_holds_while_the_arbiter_is_gone(gpurt, tenant):
    tenant.plain(LARGE)
    gpurt.stop_daemon()
    assert refused(tenant.plain, LARGE)
    tenant.plain(ROOM - LARGE)
