# SPDX-License-Identifier: MIT
"""Tenants die, stop and spin. The others go on."""

import os
import random
import signal
import time

import pytest
from harness import BUILD, eventually
from tenants import Tenant, both_ways


@pytest.mark.any_device
@both_ways
def test_killed_holder_is_gone_though_its_child_lives(gpurt, way):
    gpurt("create", "a", "--priority", 1)
    other = Tenant(gpurt, "--share 100", "hog", "plain")
    holder = Tenant(gpurt, f"--vgpu a --submit {way}", "fork").go()
    try:
        holder.advance()
        other.go()
        time.sleep(0.2)
        rounds, killed_at = other.progress()
        holder.process.kill()
        # The round that was under way may have been nearly over, so wait for a whole one.
        while (seen := other.progress())[0] < rounds + 2:
            assert seen[1] - killed_at < 60
            time.sleep(0.001)
        print(f"two rounds of the next tenant were done {(seen[1] - killed_at) * 1e3:.0f} ms later")
        eventually(lambda: gpurt.vgpus()["a"]["contexts"] == [])
    finally:
        os.kill(holder.child, signal.SIGKILL)  # raises if it did not survive


def test_a_thousand_kills_leave_limits_intact(gpurt):
    gpurt("create", "victims", "--memory", "1g")
    gpurt("create", "steady")
    steady = Tenant(gpurt, "--vgpu steady", "hog", "plain").go()
    chance = random.Random(1)
    busy_at_death = 0
    for wave in range(250):
        command = ["--vgpu", "victims", "--submit", ["gate", "ioctl"][wave % 2], "--",
                   BUILD / "bin/gpurt-load", "hog", 100, 4, 4, 60]
        victims = [gpurt.start("run", *command) for _ in range(4)]
        time.sleep(chance.uniform(0, 0.08))
        busy_at_death += len(gpurt.vgpus()["victims"]["contexts"])
        for victim in victims:
            victim.kill()
            time.sleep(chance.uniform(0, 0.003))
        for victim in victims:
            victim.communicate()
            assert victim.returncode == -signal.SIGKILL
    assert busy_at_death > 0
    eventually(lambda: gpurt.vgpus()["victims"]["contexts"] == [])
    victims = gpurt.vgpus()["victims"]
    assert (victims["memory_used"], victims["memory_max"]) == (0, 1 << 30)
    steady.advance()


@pytest.mark.any_device
@both_ways
def test_others_go_on_beside_a_stopped_tenant(gpurt, way):
    other = Tenant(gpurt, "--share 100", "hog", "plain")
    stopped = Tenant(gpurt, f"--priority 1 --submit {way}", "hog", "plain").go()
    stopped.advance()
    stopped.process.send_signal(signal.SIGSTOP)
    other.go().advance()
    stopped.process.send_signal(signal.SIGCONT)
    stopped.advance()


@both_ways
def test_ranks_that_spin_on_each_other_make_progress_on_contended_devices(gpurt, way):
    gpurt.env["GPURT_CPU_DEVICES"] = "2"
    for device, name in enumerate("ab"):
        gpurt("create", name, "--device", device)
    hogs = [Tenant(gpurt, f"--share 300 --device {d}", "hog", "plain").go() for d in (0, 1)]
    page = gpurt.dir / "page"
    page.write_bytes(bytes(4096))
    ranks = [Tenant(gpurt, f"--vgpu a,b --submit {way}", "rank", page, rank) for rank in (0, 1)]
    for rank in ranks:
        rank.go()
    for rank in ranks:
        rank.finish()
    assert list(memoryview(page.read_bytes()).cast("I")[:3]) == [30, 30, 0]
    assert all(gpurt.vgpus()[name]["gpu_time_ns"] > 0 for name in "ab")
    for hog in hogs:
        hog.advance()
