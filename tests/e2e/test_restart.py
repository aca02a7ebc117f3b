# SPDX-License-Identifier: MIT
"""gpurtd ends, one way or another, and the next one carries on."""

import json
import os
import random
import signal
import socket
import subprocess
import time

import pytest
from allocator import OutOfMemory, Vgpu
from harness import BUILD, MIB, eventually, finish
from tenants import Tenant, both_ways, rates


def restart_with_log(gpurt):
    """Starts a daemon, stops it, and returns its log and the names of its vGPUs."""
    gpurt.socket.unlink(missing_ok=True)
    daemon = subprocess.Popen([BUILD / "bin/gpurtd"], env=gpurt.env, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    gpurt.processes.append(daemon)
    eventually(gpurt.socket.exists)
    names = set(gpurt.vgpus())
    daemon.terminate()
    return finish(daemon).stderr, names


@pytest.mark.any_device
@both_ways
def test_program_runs_unscheduled_and_then_under_its_cap_again(gpurt, way):
    gpurt("create", "a", "--cap", 10)
    tenant = Tenant(gpurt, f"--vgpu a --submit {way}", "hog", "plain").go()
    tenant.advance()
    gpurt.stop_daemon()
    tenant.advance(20)
    [unscheduled] = rates(tenant, seconds=0.5)

    gpurt.start_daemon()
    eventually(lambda: gpurt.vgpus()["a"]["contexts"])
    tenant.advance()
    assert rates(tenant)[0] < unscheduled / 2
    assert "the arbiter has gone" in tenant.finish().stderr


@pytest.mark.any_device
def test_results_are_right_through_many_kills(gpurt):
    gpurt("create", "a", "--share", 75)
    ways = ["--vgpu a", "--vgpu a --submit ioctl", "--share 25"]
    loads = [gpurt.start("run", *way.split(), "--", BUILD / "bin/gpurt-load", "hog", 100, 4, 8, 6,
                         "-", stdin=subprocess.PIPE) for way in ways]
    for load in loads:
        assert load.stdout.readline() == "ready\n", load.stderr.read()
    for load in loads:
        print(time.time(), file=load.stdin, flush=True)

    def all_attached_or_done():
        running = {load.pid for load in loads if load.poll() is None}
        return running <= {c["pid"] for v in gpurt.vgpus().values() for c in v["contexts"]}

    chance, kills = random.Random(1), 0
    while all(load.poll() is None for load in loads):
        gpurt.stop_daemon()
        kills += 1
        time.sleep(chance.uniform(0, 0.2))
        gpurt.start_daemon()
        eventually(all_attached_or_done)
        time.sleep(chance.uniform(0, 0.1))
    print(f"{kills} kills")
    assert kills >= 2
    assert [json.loads(finish(load).stdout)["right"] for load in loads] == [True] * 3


@pytest.mark.any_device
def test_charges_come_back_with_what_changed_meanwhile(gpurt):
    vgpu = Vgpu(gpurt, "v")
    first, second = vgpu.tenant(), vgpu.tenant()
    base = vgpu.leave_room(256 * MIB)
    freed = first.plain(64 * MIB)
    second.plain(128 * MIB)
    gpurt.stop_daemon()
    first.free(freed)
    first.plain(32 * MIB)

    gpurt.start_daemon()
    eventually(lambda: vgpu.used() == base + 160 * MIB)
    with pytest.raises(OutOfMemory):
        first.plain(128 * MIB)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_all_that_was_set_is_restored(gpurt, how):
    gpurt.env["GPURT_CPU_DEVICES"] = "2"
    gpurt("create", "f", "--device", "all", "--user", 4321, "--group", 7, "--memory", "1g")
    gpurt("create", "gone")
    gpurt("create", "rt", "--device", 1, "--period", "10ms", "--budget", "2ms", "--cgroup", "/a/b")
    gpurt("remove", "gone")
    gpurt("set", "default.0", "--cap", 5)
    gpurt("policy", "edf", "--device", 1, "--param", "watchdog=2s")
    before = gpurt.vgpus(), gpurt("devices", "--json").stdout
    gpurt.stop_daemon(how)
    gpurt.start_daemon()
    assert (gpurt.vgpus(), gpurt("devices", "--json").stdout) == before


def test_transient_vgpu_stays_with_its_command_and_no_longer(gpurt):
    command = ["run", "--share", 7, "--", "sh", "-c", "echo; exec cat"]
    stays, ends = (gpurt.start(*command, stdin=subprocess.PIPE) for _ in range(2))
    assert stays.stdout.readline() == ends.stdout.readline() == "\n"
    gpurt.stop_daemon()
    finish(ends)
    gpurt.start_daemon()
    eventually(lambda: f"run-{ends.pid}" not in gpurt.vgpus())
    assert gpurt.vgpus()[f"run-{stays.pid}"]["share"] == 7
    finish(stays)
    eventually(lambda: set(gpurt.vgpus()) == {"default.0"})


def test_plug_in_gives_way_to_the_default(gpurt):
    gpurt("policy", BUILD / "examples/llf.so", "--param", "margin=2ms", "--param", "slice=1ms")
    gpurt.stop_daemon()
    gpurt.start_daemon()
    [device] = gpurt.devices()
    assert (device["policy"], device["slice_ns"]) == ("fair", 1_000_000)
    shown = gpurt("policy")
    assert "llf was a plug-in" in shown.stdout + shown.stderr


@pytest.mark.parametrize("damage, said, restored", [
    (lambda data: data[:-1], "cut short", True),
    (lambda data: b"my notes", "did not write it", False),
    (lambda data: data + bytes(9 << 20), "too large", False),
])
def test_damaged_state_is_named_and_kept(gpurt, damage, said, restored):
    gpurt("create", "a")
    gpurt.stop_daemon()
    state = gpurt.dir / "socket.state"
    damaged = damage(state.read_bytes())
    state.write_bytes(damaged)
    log, names = restart_with_log(gpurt)
    assert said in log and ("a" in names) == restored
    assert (gpurt.dir / "socket.state.bad").read_bytes() == damaged


def test_what_could_be_restored_is_kept_for_the_next_daemon(gpurt):
    gpurt("create", "a")
    gpurt.stop_daemon()
    state = gpurt.dir / "socket.state"
    state.write_bytes(state.read_bytes()[:-1])
    restart_with_log(gpurt)
    assert restart_with_log(gpurt) == ("", {"default.0", "a"})


def test_state_of_another_boot_or_that_others_could_write_is_not_used(gpurt):
    gpurt("create", "a")
    gpurt.stop_daemon()
    state = gpurt.dir / "socket.state"
    saved = state.read_bytes()
    state.chmod(0o666)
    log, names = restart_with_log(gpurt)
    assert "not restoring" in log and names == {"default.0"}
    state.write_bytes(saved.replace(b"gpurtd ", b"gpurtd 0", 1))
    state.chmod(0o600)
    assert restart_with_log(gpurt) == ("", {"default.0"})


def test_service_manager_is_told_once_the_vgpus_are_back(gpurt):
    gpurt("create", "a")
    gpurt.stop_daemon()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0gpurt-test-{os.getpid()}")
        manager.settimeout(60)
        gpurt.env["NOTIFY_SOCKET"] = f"@gpurt-test-{os.getpid()}"
        gpurt.start_daemon()
        assert manager.recv(64) == b"READY=1"
    assert "a" in gpurt.vgpus()
