# SPDX-License-Identifier: MIT
"""More tenants than memory, on a CPU device of 40 MiB."""

import os
import signal
import time

import pytest
from allocator import OutOfMemory, Vgpu
from harness import MIB, USE_MODULE, eventually, finish
from holders import HOLDER, Holder

CARD = 40
MOST = 22  # and a granule for its small allocations: 60%


@pytest.fixture
def card(gpurt):
    gpurt.env["GPURT_CPU_MEMORY"] = f"{CARD}m"
    gpurt("create", "soft", "--swappable")
    gpurt("policy", "--param", "swap_percent=50")  # for short turns
    return gpurt


def impatient(gpurt):
    gpurt("policy", "--param", "watchdog=4s" if USE_MODULE else "watchdog=1s")


@pytest.mark.parametrize("way", ["gate", "ioctl"])
def test_four_that_each_need_most_of_the_card_all_finish(card, way):
    holders = [Holder(card, f"--vgpu soft --submit {way}", MOST, 1, wait=False) for _ in range(4)]
    for holder in holders:
        holder.ready().run()
    for holder in holders * 2:
        holder.advance()
    assert all(holder.context()["evictions"] > 0 for holder in holders)
    assert card.vgpus()["soft"]["memory_used"] >= 4 * MOST * MIB
    for holder in holders:
        holder.finish()
    eventually(lambda: card.vgpus()["soft"]["memory_swapped"] == 0)


def test_without_swapping_they_fail(card):
    card("set", "soft", "--no-swappable")
    first = Holder(card, "--vgpu soft", MOST, 1)
    for _ in range(3):
        late = card("run", "--vgpu", "soft", "--", HOLDER, f"{MOST}m", 1, 1, check=False)
        assert late.returncode == 1 and "CUDA_ERROR_OUT_OF_MEMORY" in late.stderr
    first.finish()
    assert card.vgpus()["soft"]["evictions"] == 0


def test_no_more_is_evicted_than_is_needed_and_idle_memory_stays_out(card):
    first = Holder(card, "--vgpu soft", MOST, 1)
    second = Holder(card, "--vgpu soft", MOST, 1)
    assert 8 * MIB <= first.context()["memory_swapped"] <= 12 * MIB
    second.finish()
    assert first.context()["state"] == "swapped"
    first.finish()


def test_victims_are_the_lowest_and_then_the_longest_idle(card):
    card("create", "high", "--swappable", "--priority", 1)
    high, old, recent = (Holder(card, f"--vgpu {vgpu}", 8, 1) for vgpu in ("high", "soft", "soft"))
    recent.ask("step")
    newcomer = Holder(card, "--priority 1 --swappable", 12, 1)
    assert [each.context()["evictions"] for each in (high, old, recent)] == [0, 1, 0]
    for holder in high, old, recent, newcomer:
        holder.finish()


def test_a_tenant_that_cannot_swap_evicts_others_and_keeps_its_memory(card):
    soft = Holder(card, "--vgpu soft", MOST).run()
    hard = Holder(card, "", MOST)
    soft.reaches("queued")
    hard.ask("step")
    assert hard.context()["memory_swapped"] == 0
    hard.finish()
    soft.advance()
    soft.finish()


def test_a_job_waits_for_room_and_lets_a_small_one_pass(card):
    hard = Holder(card, "", MOST)
    waiting = Holder(card, "--vgpu soft", MOST, 1, wait=False)
    waiting.reaches("queued")
    Holder(card, "--vgpu soft", 4).finish()
    hard.finish()
    waiting.ready().finish()


def test_a_waiting_job_gets_the_room_that_is_freed(card):
    hard = Vgpu(card, "hard").tenant()
    address = hard.plain(24 * MIB)
    waiting = Holder(card, "--vgpu soft", MOST, 1, wait=False)
    assert not waiting.has_answered(2.5)
    hard.free(address)
    waiting.ready().finish()


def test_a_large_job_gets_its_turn_among_busy_small_ones(card):
    small = [Holder(card, "--vgpu soft", 8, 1).run() for _ in range(5)]
    large = Holder(card, "--vgpu soft", CARD - 4, 1)
    large.ask("step")
    for holder in large, *small:
        holder.finish()


def test_what_can_never_fit_is_refused(card):
    tenant = Vgpu(card, "v", "--swappable").tenant()
    tenant.plain(30 * MIB)
    for size in 12 * MIB, 1 << 60:
        with pytest.raises(OutOfMemory):
            tenant.plain(size)
    tenant.plain(8 * MIB)


def test_jobs_that_wait_for_each_other_are_not_left_so(card):
    vgpu = Vgpu(card, "v", "--swappable")
    tenants = [vgpu.tenant(), vgpu.tenant()]
    for tenant in tenants:
        tenant.handle(16 * MIB)  # which cannot move
    for tenant in tenants:
        tenant.send("plain", 16 * MIB)
        eventually(lambda: sum(c["state"] == "queued" for c in card.vgpus()["v"]["contexts"])
                   == tenants.index(tenant) + 1)
    with pytest.raises(OutOfMemory):
        tenants[1].receive()
    tenants[1].finish()
    tenants[0].receive()


def test_the_quota_counts_swapped_memory_and_evicts_nobody(card):
    bystander = Holder(card, "--vgpu soft", MOST)
    vgpu = Vgpu(card, "v", "--swappable", "--memory", "14m")
    tenant = vgpu.tenant()
    tenant.plain(10 * MIB)
    with pytest.raises(OutOfMemory):
        tenant.plain(10 * MIB)
    assert bystander.context()["evictions"] == 0
    card("suspend", tenant.pid())
    assert vgpu.used() == card.vgpus()["v"]["memory_swapped"] == 10 * MIB


def test_a_stopped_victim_is_passed_over(card):
    impatient(card)
    stopped, other = Holder(card, "--vgpu soft", 14, 1), Holder(card, "--vgpu soft", 14, 1)
    os.kill(stopped.pid, signal.SIGSTOP)
    newcomer = Holder(card, "--vgpu soft", 14, 1)
    assert other.context()["evictions"] == 1
    os.kill(stopped.pid, signal.SIGCONT)
    for holder in stopped, other, newcomer:
        holder.finish()


def test_nobody_waits_for_good_for_a_stopped_victim(card):
    impatient(card)
    stopped = Holder(card, "--vgpu soft", MOST)
    os.kill(stopped.pid, signal.SIGSTOP)
    late = card("run", "--vgpu", "soft", "--", HOLDER, f"{MOST}m", 1, 1, check=False)
    assert "CUDA_ERROR_OUT_OF_MEMORY" in late.stderr
    os.kill(stopped.pid, signal.SIGCONT)
    stopped.finish()


def test_a_stopped_claimant_loses_its_place(card):
    impatient(card)
    hard = Holder(card, "", MOST)
    stopped = Holder(card, "--vgpu soft", MOST, 1, wait=False)
    stopped.reaches("queued")
    os.kill(stopped.pid, signal.SIGSTOP)
    hard.finish()
    for holder in [Holder(card, "--vgpu soft", MOST, 1) for _ in range(2)]:
        holder.finish()
    os.kill(stopped.pid, signal.SIGCONT)
    stopped.ready().finish()


def test_a_victim_whose_work_waits_for_its_own_next_call_goes_on(card):
    tenant = Vgpu(card, "v", "--swappable").tenant()
    address = tenant.plain(24 * MIB)
    tenant.stall()
    tenant.paint_async(address, 24 * MIB)
    late = Holder(card, "--vgpu soft", MOST, 1, wait=False)
    late.reaches("queued")
    tenant.plain(256)
    tenant.resume()
    late.ready().finish()
    assert tenant.survey(address, 24 * MIB) == 24 * MIB


def test_a_capture_is_let_finish(card):
    tenant = Vgpu(card, "v", "--swappable").tenant()
    address = tenant.plain(24 * MIB)
    tenant.begin_capture()
    late = Holder(card, "--vgpu soft", MOST, 1, wait=False)
    late.reaches("queued")
    tenant.paint_async(address, MIB)
    tenant.end_capture()
    late.ready().finish()


def test_killing_those_that_take_turns_leaves_the_rest_right(card):
    survivor = Holder(card, "--vgpu soft", MOST).run()
    for delay_ms in range(0, 200, 40):
        doomed = Holder(card, "--vgpu soft", MOST).run()
        time.sleep(delay_ms / 1000)
        doomed.process.kill()
    survivor.advance()
    survivor.finish()


@pytest.mark.skipif(USE_MODULE, reason="the module cannot go away")
def test_turns_go_on_under_the_next_daemon(card):
    holders = [Holder(card, "--vgpu soft", MOST).run() for _ in range(2)]
    card.stop_daemon()
    card.start_daemon()
    for holder in holders * 2:
        holder.advance()
    for holder in holders:
        holder.finish()


def test_free_memory_includes_what_others_would_give_up(card):
    other = Holder(card, "--vgpu soft", MOST, 1)
    assert Vgpu(card, "v", "--swappable").tenant().memory_info() == CARD * MIB
    assert Vgpu(card, "w").tenant().memory_info() == (CARD - MOST - 2) * MIB
    other.finish()


def test_an_evicted_job_frees_and_ends_without_coming_back(card):
    tenant = Vgpu(card, "v", "--swappable").tenant()
    first, _ = tenant.plain(12 * MIB), tenant.plain(12 * MIB)
    hard = Holder(card, "", CARD - 2, 1)
    tenant.free(first)
    tenant.release_primary()
    assert card.vgpus()["v"]["memory_used"] == card.vgpus()["v"]["memory_swapped"] == 0
    assert finish(tenant.process).stderr == ""
    hard.finish()
