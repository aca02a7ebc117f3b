# SPDX-License-Identifier: MIT
"""What libnvidia-ml.so.1 shows a tenant."""

import ctypes
import json
import re
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, eventually, finish
from tenant import MIB, Vgpu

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
    known = json.loads(gpurt("devices", "--json").stdout)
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
