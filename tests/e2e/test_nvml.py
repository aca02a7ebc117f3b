# SPDX-License-Identifier: MIT
"""What libnvidia-ml.so.1 shows a tenant."""

import ctypes
import json
import os
import re
import subprocess
import sys

import pytest
from allocator import OutOfMemory, Vgpu
from harness import BUILD, MIB, ROOT, eventually, finish

LIBRARY = BUILD / "lib/libnvidia-ml.so.1"
REPORT = [sys.executable, ROOT / "tests/cuda/quota/nvml_report.py"]

pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="was built without nvml.h")


def report(gpurt, vgpu, *wrapper):
    return json.loads(gpurt("run", "--vgpu", vgpu, "--", *wrapper, *REPORT).stdout)


def run_alone(gpurt, **env):
    """The report with the library installed, but without `gpurt run`."""
    env = {**gpurt.env, "LD_LIBRARY_PATH": str(LIBRARY.parent), **env}
    process = subprocess.Popen(REPORT, env=env, text=True, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE)
    return finish(process, check=False)


def test_every_function_of_the_header_is_exported():
    names = re.findall(r"nvmlReturn_t\s+(nvml\w+)\s*\(", (BUILD / "gen/libnvml/nvml.i").read_text())
    library = ctypes.CDLL(str(LIBRARY))
    assert len(names) > 200
    assert [name for name in names if not hasattr(library, name)] == []


@pytest.mark.any_device
def test_nvml_and_cuda_show_the_same_quota(gpurt):
    vgpu = Vgpu(gpurt, "v", "--memory", "2g")
    tenant = vgpu.tenant()
    tenant.plain(64 * MIB)
    Vgpu(gpurt, "other").tenant().plain(32 * MIB)

    free, total = tenant.ask("memory_info")
    assert total == tenant.total() == 2048 * MIB
    device = report(gpurt, "v")[0]
    assert device["memory"] == {"total": total, "free": free, "used": vgpu.used()}
    assert device["memory_v2"] == {**device["memory"], "reserved": 0}


@pytest.mark.any_device
def test_the_processes_are_those_of_the_vgpu(gpurt):
    vgpu = Vgpu(gpurt, "v")
    first, second = vgpu.tenant(), vgpu.tenant()
    overhead = vgpu.used() // 2
    first.plain(8 * MIB)
    second.plain(16 * MIB)
    Vgpu(gpurt, "other").tenant().plain(32 * MIB)

    device = report(gpurt, "v")[0]
    expected = {str(first.pid()): overhead + 8 * MIB, str(second.pid()): overhead + 16 * MIB}
    assert device["processes"] == [expected] * 3
    assert device["graphics"] == {}


@pytest.mark.any_device
def test_utilisation_is_the_vgpus_own(gpurt):
    Vgpu(gpurt, "busy")
    Vgpu(gpurt, "idle")
    load = gpurt.start("run", "--vgpu", "busy", "--", BUILD / "bin/gpurt-load", "hog", 1000, 4, 16,
                       600)
    try:
        busy = eventually(lambda: (device := report(gpurt, "busy")[0])["busy"] > 0 and device)
        idle = report(gpurt, "idle")[0]
    finally:
        load.terminate()
        load.wait()
    assert len(busy["busy_by_pid"]) == 1 and busy["busy"] <= 100
    assert (idle["busy"], idle["busy_by_pid"]) == (0, "Not Found")


@pytest.mark.any_device
def test_bad_arguments_are_refused(gpurt):
    Vgpu(gpurt, "v")
    device = report(gpurt, "v")[0]
    assert (device["null"], device["short"]) == ("Invalid Argument", "Insufficient Size")


def test_cpu_devices_are_listed_whatever_cuda_may_see(gpurt):
    gpurt.env["GPURT_CPU_DEVICES"] = "2"
    Vgpu(gpurt, "a", "--device", 0, "--memory", "64m")
    Vgpu(gpurt, "b", "--device", 1, "--memory", "128m")
    devices = report(gpurt, "a,b", "env", "CUDA_VISIBLE_DEVICES=1")
    known = gpurt.devices()
    assert [(d["name"], d["uuid"]) for d in devices] == [(d["name"], d["uuid"]) for d in known]
    assert [device["memory"]["total"] for device in devices] == [64 * MIB, 128 * MIB]
    assert devices[0]["power"] == "Not Supported"


def test_without_an_arbiter_the_device_is_whole_and_none_is_started(gpurt):
    socket = gpurt.dir / "none"
    result = run_alone(gpurt, GPURT_SOCKET=str(socket), GPURT_CPU_MEMORY="64m")
    assert json.loads(result.stdout)[0]["memory"] == {"total": 64 * MIB, "free": 64 * MIB, "used": 0}
    assert not socket.exists()


@pytest.mark.parametrize("variable", ["GPURT_VGPU", "GPURT_DRIVER", "GPURT_CPU_DEVICES"])
def test_a_bad_variable_is_an_error_that_names_it(gpurt, variable):
    Vgpu(gpurt, "v")
    result = run_alone(gpurt, **{variable: "wrong"})
    assert result.returncode != 0
    assert f"gpurt: {variable} is 'wrong'" in result.stderr


# The ways of the nvidia driver, on a stand-in for the vendor's libraries


@pytest.fixture
def stand_in(gpurt):
    if "2016" in os.uname().version:
        pytest.skip("under gVisor the list of processes is not used")
    driver = gpurt.dir / "libcuda.so.1"
    driver.symlink_to(BUILD / "lib/cpu/libgpurt-cpu.so")
    uuid = gpurt.devices()[0]["uuid"]
    gpurt.env.update(LD_LIBRARY_PATH=f"{gpurt.dir}:{BUILD}/tests/stand-in",
                     STAND_IN_DRIVER=str(driver), STAND_IN_UUID=uuid, STAND_IN_ENTRIES="1")
    return Vgpu(gpurt, "v", "--memory", "1g", wrapper=["env", "GPURT_DRIVER=nvidia"])


def test_the_overhead_is_read_from_the_entry_that_follows_us(stand_in):
    tenant = stand_in.tenant()
    assert stand_in.used() == 100 * MIB
    tenant.module(64 * MIB)
    tenant.handle(32 * MIB)
    assert stand_in.used() == 196 * MIB
    tenant.reset_primary()
    assert stand_in.used() == 32 * MIB


@pytest.mark.parametrize("entries", ["0", "2"])
def test_without_an_entry_of_our_own_a_context_is_estimated(stand_in, entries):
    tenant = stand_in.tenant(env={"STAND_IN_ENTRIES": entries})
    estimate = stand_in.used()
    assert 384 * MIB < estimate < 768 * MIB
    tenant.set_stack(64 << 10)
    assert stand_in.used() > estimate


@pytest.mark.parametrize("make", ["retain_primary", "create_context"])
def test_a_context_whose_overhead_passes_the_quota_is_refused(stand_in, make):
    stand_in.set_quota("64m")
    tenant = stand_in.tenant(context=False)
    with pytest.raises(OutOfMemory):
        getattr(tenant, make)()
    assert stand_in.used() == 0
    stand_in.set_quota("128m")
    getattr(tenant, make)()
    assert stand_in.used() == 100 * MIB


def test_a_program_gets_our_nvml_after_libgpurt_has_loaded_the_vendors(gpurt, stand_in):
    program = """
from ctypes import CDLL, byref, c_uint64, c_void_p
cuda = CDLL("libcuda.so.1")
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(c_void_p()), 0) == 0
nvml, memory = CDLL("libnvidia-ml.so.1"), (c_uint64 * 3)()
assert nvml.nvmlDeviceGetMemoryInfo(None, memory) == 0
print(memory[0] >> 20, memory[1] >> 20, nvml.nvmlInternalGetExportTable(50, 8), nvml.nvmlShutdown())
"""
    output = gpurt("run", "--vgpu", "v", "--", *stand_in.wrapper, sys.executable, "-c",
                   program).stdout
    quota_mib, card_free_mib, passed_through, function_not_found = 1024, 900, 42, 13
    assert output == f"{quota_mib} {card_free_mib} {passed_through} {function_not_found}\n"
