# SPDX-License-Identifier: MIT
"""gpurt migrate, and placement by --device auto, on two CPU devices of 40 MiB."""

import subprocess
import sys

import pytest
from allocator import Vgpu
from harness import BUILD, MIB, USE_MODULE, eventually
from holders import Holder


@pytest.fixture
def cards(gpurt):
    gpurt.env.update(GPURT_CPU_DEVICES="2", GPURT_CPU_MEMORY="40m")
    gpurt("create", "soft", "--swappable", "--device", "all")
    return gpurt


def refused(gpurt, pid, target):
    return gpurt.failure("migrate", pid, "--to", target)


def free_bytes(gpurt, device):
    tenant = Vgpu(gpurt, f"probe{len(gpurt.processes)}", "--device", device).tenant()
    free = tenant.memory_info()
    tenant.finish()
    return free


@pytest.mark.parametrize("family, way, times", [("soft", "gate", 100), ("soft", "ioctl", 6),
                                                ("default", "gate", 6)])
def test_a_running_job_goes_to_and_fro(cards, family, way, times):
    holder = Holder(cards, f"--vgpu {family}.0 --submit {way}", 8).run()
    for move in range(1, (3 if USE_MODULE else times) + 1):
        cards("migrate", holder.pid, "--to", f"{family}.{move % 2}")
        holder.advance()
        if move < 3:
            context = holder.context()
            assert context["device"] == move % 2 and context["gpu_time_ns"] > 0
            assert free_bytes(cards, move % 2) == 40 * MIB - context["memory_used"]
            assert free_bytes(cards, 1 - move % 2) == 40 * MIB
    holder.finish()


@pytest.mark.any_device
@pytest.mark.parametrize("flags", [[], ["--full"]])
@pytest.mark.parametrize("setting", [["--swappable"], []])
def test_to_another_vgpu_of_the_same_device(gpurt, setting, flags):
    gpurt("create", "a", *setting)
    gpurt("create", "b", *setting)
    holder = Holder(gpurt, "--vgpu a", 16).run()
    used = holder.context()["memory_used"]
    for target in "bbab":
        gpurt("migrate", holder.pid, "--to", target, *flags)
        holder.advance()
        assert (holder.context()["vgpu"], holder.context()["memory_used"]) == (target, used)
    vgpus = gpurt.vgpus()
    assert vgpus["a"]["memory_used"] == 0 and bool(vgpus["a"]["swapped_out"]) == bool(flags)
    holder.finish()


def test_a_job_that_cannot_go_stays_and_goes_on(cards):
    cards("create", "tight", "--device", 1, "--memory", "8m")
    holder = Holder(cards, "--vgpu soft.0", 24).run()
    assert "quota" in refused(cards, holder.pid, "tight")
    assert "no vGPU 'nowhere'" in refused(cards, holder.pid, "nowhere")
    assert "name one" in refused(cards, holder.pid, "soft")
    squatter = Holder(cards, "--device 1", 24)
    assert "no room" in refused(cards, holder.pid, "soft.1")
    holder.advance()
    assert holder.context()["vgpu"] == "soft.0" and holder.context()["swapped_out"] == 0
    squatter.finish()

    swappable = Holder(cards, "--vgpu soft.1", 24)
    cards("migrate", holder.pid, "--to", "soft.1")
    holder.finish()
    swappable.finish()


def test_a_job_on_two_devices_is_refused(cards):
    tenant = Vgpu(cards, "both", "--swappable", "--device", "all").tenant()
    tenant.paint(address := tenant.plain(MIB), MIB)
    tenant.retain_primary(1)
    tenant.plain(MIB)
    assert "several devices" in refused(cards, tenant.pid(), "soft.1")
    cards("suspend", tenant.pid(), "--full")
    assert free_bytes(cards, 0) == free_bytes(cards, 1) == 40 * MIB
    cards("resume", tenant.pid())
    tenant.retain_primary(0)
    assert tenant.survey(address, MIB) == MIB


def test_a_suspended_job_resumes_where_it_was_sent(cards):
    holder = Holder(cards, "--vgpu soft.0", 24).run()
    cards("suspend", holder.pid)
    squatter = Holder(cards, "--device 0", 24)
    cards("migrate", holder.pid, "--to", "soft.1")
    assert holder.context()["state"] == "suspended"
    cards("resume", holder.pid)
    holder.advance()
    assert free_bytes(cards, 1) == 14 * MIB
    holder.finish()
    squatter.finish()


@pytest.mark.skipif(USE_MODULE, reason="the module cannot go away")
def test_the_next_daemon_finds_it_where_it_went(cards):
    holder = Holder(cards, "--vgpu soft.0", 8).run()
    cards("migrate", holder.pid, "--to", "soft.1")
    cards.stop_daemon()
    cards.start_daemon()
    assert eventually(holder.context)["vgpu"] == "soft.1"
    holder.finish()


IDENTITY = """
import ctypes as c, sys
cuda, nvml = c.CDLL("libcuda.so.1"), c.CDLL("libnvidia-ml.so.1")
context, card = c.c_void_p(), c.c_void_p()
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0) or nvml.nvmlInit_v2())
for _ in sys.stdin:
    uuid, text = c.create_string_buffer(16), c.create_string_buffer(96)
    total, memory = c.c_size_t(), (c.c_ulonglong * 3)()
    assert not (cuda.cuDeviceGetUuid_v2(uuid, 0) or cuda.cuDeviceTotalMem_v2(c.byref(total), 0)
                or nvml.nvmlDeviceGetHandleByIndex_v2(0, c.byref(card))
                or nvml.nvmlDeviceGetUUID(card, text, 96) or nvml.nvmlDeviceGetMemoryInfo(card, memory))
    print(uuid.raw.hex(), text.value.decode()[4:].replace("-", ""), total.value, memory[0], flush=True)
"""


@pytest.mark.skipif(not (BUILD / "lib/libnvidia-ml.so.1").exists(), reason="built without nvml.h")
@pytest.mark.parametrize("options", [["--vgpu", "soft.0"], []])
def test_cuda_and_nvml_agree_on_where_it_is(cards, options):
    cards("create", "small", "--device", 1, "--memory", "8m")
    process = cards.start("run", *options, "--", sys.executable, "-c", IDENTITY, stdin=subprocess.PIPE)

    def identity():
        print(file=process.stdin, flush=True)
        by_cuda, by_nvml, *totals = process.stdout.readline().split()
        assert by_cuda == by_nvml and totals[0] == totals[1]
        return by_cuda[:2], int(totals[0])

    assert identity() == ("c0", 40 * MIB)
    cards("migrate", process.pid, "--to", "small")
    assert identity() == ("c1", 8 * MIB)


@pytest.mark.parametrize("busy", [0, 1])
def test_auto_takes_the_least_busy_device_with_room(cards, busy):
    Holder(cards, f"--device {busy}", 4).run()
    Holder(cards, f"--device {1 - busy}", 24)
    for options, device in [("", 1 - busy), ("--vgpu soft", 1 - busy), ("--memory 8m", 1 - busy),
                            ("--memory 24m", busy), ("--memory 24m --swappable", busy)]:
        holder = Holder(cards, f"--device auto {options}", 4)
        assert holder.context()["device"] == device, options
        holder.finish()


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_a_waiting_job_goes_to_whichever_device_frees_first(cards, first_to_end):
    squatters = [Holder(cards, f"--device {device}", 24 + device) for device in (0, 1)]
    waiting = Holder(cards, "--device auto --swappable", 24, wait=False)
    waiting.reaches("queued")
    assert waiting.context()["device"] == 0
    squatters[first_to_end].finish()
    assert waiting.ready().context()["device"] == first_to_end
    waiting.finish()
