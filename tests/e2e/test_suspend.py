# SPDX-License-Identifier: MIT
"""gpurt suspend and resume."""

import os
import pty
import resource
import signal
import time
from pathlib import Path

import pytest
from allocator import Vgpu
from harness import IN_GUEST, MIB, USE_MODULE, eventually, finish
from holders import Holder

# How the job is run, and how it is suspended.
WAYS = {"swapped": ("--swappable", []), "checkpointed": ("--share 100", []),
        "both": ("--swappable --submit ioctl", ["--full"])}
every_way = pytest.mark.parametrize("options, flags", WAYS.values(), ids=WAYS)


@pytest.mark.any_device
@every_way
def test_a_running_job_leaves_the_card_and_goes_on(gpurt, options, flags):
    holder = Holder(gpurt, options, 16).run()
    for _ in range(3):
        assert gpurt("suspend", holder.pid, *flags).stderr == ""
        gpurt("suspend", holder.pid)
        context = holder.context()
        assert context["state"] == "suspended" and context["memory_swapped"] >= 16 * MIB
        time.sleep(0.1)
        assert holder.context()["gpu_time_ns"] == context["gpu_time_ns"]
        for _ in range(2):
            gpurt("resume", holder.pid)
        assert holder.context()["memory_swapped"] == 0
        holder.advance()
    holder.finish()


@every_way
def test_resuming_onto_a_full_card_can_be_tried_again(gpurt, options, flags):
    gpurt.env["GPURT_CPU_MEMORY"] = "40m"
    holder = Holder(gpurt, options, 24).run()
    gpurt("suspend", holder.pid, *flags)
    out = holder.context()["memory_swapped"]
    squatter = Holder(gpurt, "", 24)
    assert "no room" in gpurt.failure("resume", holder.pid)
    assert (holder.context()["state"], holder.context()["memory_swapped"]) == ("suspended", out)
    squatter.finish()
    swappable = Holder(gpurt, "--swappable", 24)
    gpurt("resume", holder.pid)
    holder.advance()
    holder.finish()
    swappable.finish()


def test_a_suspend_that_runs_out_of_host_memory_can_be_tried_again(gpurt):
    holder = Holder(gpurt, "--swappable", 96).run()
    gpurt("resume", holder.pid)  # which starts its threads
    status = dict(line.split(":") for line in Path(f"/proc/{holder.pid}/status").read_text().splitlines())
    limit = int(status["VmData"].split()[0]) * 1024 + 48 * MIB
    resource.prlimit(holder.pid, resource.RLIMIT_DATA, (limit, resource.RLIM_INFINITY))
    assert "too little memory" in gpurt.failure("suspend", holder.pid)
    assert holder.context()["memory_swapped"] == 0
    holder.advance()

    resource.prlimit(holder.pid, resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    gpurt("suspend", holder.pid)
    gpurt("resume", holder.pid)
    holder.finish()


@pytest.mark.parametrize("options, flags", list(WAYS.values())[:2], ids=list(WAYS)[:2])
def test_more_than_the_host_has_is_not_tried(gpurt, options, flags):
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    gpurt.env["GPURT_CPU_MEMORY"] = "1024g"
    if host > 400 << 30:
        pytest.skip("this machine has more memory than the test can ask of a CPU device")
    tenant = Vgpu(gpurt, "v", *options.split()).tenant()
    address = tenant.plain(host + (1 << 30))
    tenant.paint(address, MIB)
    assert "too little memory" in gpurt.failure("suspend", tenant.pid(), *flags)
    assert tenant.survey(address, MIB) == MIB


@pytest.mark.skipif(not IN_GUEST, reason="changes the system, so it runs in a guest")
def test_a_cgroups_limit_is_not_run_into(gpurt):
    outer = Path("/sys/fs/cgroup/tight")
    (outer.parent / "cgroup.subtree_control").write_text("+memory")
    (outer / "inner").mkdir(parents=True, exist_ok=True)
    tenant = Vgpu(gpurt, "v", "--swappable").tenant()
    (outer / "inner/cgroup.procs").write_text(str(tenant.pid()))
    tenant.paint(address := tenant.plain(16 * MIB), 4096)
    (outer / "memory.max").write_text("12M")
    assert "too little memory" in gpurt.failure("suspend", tenant.pid())
    (outer / "memory.max").write_text("max")
    for verb in "suspend", "resume":
        gpurt(verb, tenant.pid())
    assert tenant.survey(address, 4096) == 4096


@pytest.mark.any_device
@pytest.mark.parametrize("options, flags", list(WAYS.values())[:2], ids=list(WAYS)[:2])
def test_commands_killed_midway_can_be_tried_again(gpurt, options, flags):
    holder = Holder(gpurt, options, 96).run()
    for verb, state in ("suspend", "suspended"), ("resume", None):
        before = holder.context()["memory_swapped"]
        command = gpurt.start(verb, holder.pid, *flags)
        eventually(lambda: holder.context()["memory_swapped"] != before)
        command.kill()
        gpurt(verb, holder.pid, *flags)
        assert (holder.context()["state"] == "suspended") == bool(state)
    holder.advance()
    holder.finish()


@pytest.mark.any_device
@pytest.mark.parametrize("setting", [["--swappable"], []])
def test_work_that_waits_for_something_else_is_refused_and_unharmed(gpurt, setting):
    tenant = Vgpu(gpurt, "v", *setting).tenant()
    address = tenant.plain(4 * MIB)
    tenant.stall()
    tenant.paint_async(address, 4 * MIB)
    assert "does not end" in gpurt.failure("suspend", tenant.pid(), "--wait", "500ms")
    tenant.resume()
    for verb in "suspend", "resume":
        gpurt(verb, tenant.pid())
    assert tenant.survey(address, 4 * MIB) == 4 * MIB


@pytest.mark.any_device
def test_a_checkpoint_that_would_lose_the_job_is_refused(gpurt):
    tenant = Vgpu(gpurt, "v").tenant()
    tenant.paint(address := tenant.managed(MIB), MIB)
    assert "standard error says why" in gpurt.failure("suspend", tenant.pid())
    assert tenant.survey(address, MIB) == MIB
    assert "managed memory" in tenant.finish()


def test_a_stopped_job_is_left_as_it_was(gpurt):
    holder = Holder(gpurt, "--swappable", 8).run()
    os.kill(holder.pid, signal.SIGSTOP)
    assert "does not answer" in gpurt.failure("suspend", holder.pid, "--wait", "200ms")
    os.kill(holder.pid, signal.SIGCONT)
    holder.advance()
    holder.finish()


@pytest.mark.skipif(USE_MODULE, reason="the module cannot go away")
def test_a_job_stays_suspended_under_the_next_daemon(gpurt):
    gpurt("create", "v", "--swappable")
    holder = Holder(gpurt, "--vgpu v", 8).run()
    gpurt("suspend", holder.pid)
    gpurt.stop_daemon()
    gpurt.start_daemon()
    holder.reaches("suspended")
    gpurt("resume", holder.pid)
    holder.finish()


def test_a_terminal_gets_a_progress_bar(gpurt):
    holder = Holder(gpurt, "--swappable", 256)
    screen, terminal = pty.openpty()
    finish(gpurt.start("suspend", holder.pid, stderr=terminal))
    shown = os.read(screen, 1 << 16).decode()
    assert f"\rsuspending {holder.pid} [" in shown and "of 258" in shown and shown.endswith(" \r")


def test_bad_requests(gpurt):
    assert "uses no vGPU" in gpurt.failure("suspend", os.getpid())
    for words in ["suspend"], ["resume", "x"], ["suspend", "0"], ["migrate", "1"]:
        assert gpurt(*words, check=False).returncode == 2
