# SPDX-License-Identifier: MIT
"""Which devices a process sees, and how a cgroup is spelled. test_isolation.py has the guards."""

import json
import os
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, finish

NAMES = """
import ctypes
cuda, count, name = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(64)
if cuda.cuInit(0) == 0:
    cuda.cuDeviceGetCount(ctypes.byref(count))
for ordinal in range(count.value):
    cuda.cuDeviceGetName(name, len(name), ordinal)
    print(name.value.decode())
"""


def plainly(gpurt, *arguments, **env):
    """Python with the library installed, but without `gpurt run`."""
    env = {**gpurt.env, "LD_LIBRARY_PATH": str(BUILD / "lib"), **env}
    return finish(subprocess.Popen([sys.executable, *arguments], env=env, text=True,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE))


@pytest.fixture
def bound(gpurt):
    """Four devices, of which the user has the second and the last."""
    gpurt.env["GPURT_CPU_DEVICES"] = "4"
    gpurt("create", "named", "--device", 2)
    for device in 1, 3:
        gpurt("create", f"mine{device}", "--device", device, "--user", os.getuid())
    return gpurt


def test_cuda_shows_the_devices_with_a_vgpu_and_counts_within_them(bound):
    uuids = [device["uuid"] for device in bound.devices()]
    for env, expected in [
        ({}, "cpu1 cpu3"),
        ({"GPURT_VGPU": "named"}, "cpu2"),
        ({"CUDA_VISIBLE_DEVICES": "1"}, "cpu3"),
        ({"CUDA_VISIBLE_DEVICES": "1, 0"}, "cpu3 cpu1"),
        ({"CUDA_VISIBLE_DEVICES": "0,x,1"}, "cpu1"),
        ({"CUDA_VISIBLE_DEVICES": f"{uuids[0]},{uuids[3][:8]}"}, "cpu3"),
        ({"CUDA_VISIBLE_DEVICES": ""}, ""),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, ""),
    ]:
        run = plainly(bound, "-c", NAMES, **env)
        assert (run.stdout.split(), run.stderr) == (expected.split(), ""), env


def test_an_index_past_them_is_explained(bound):
    run = plainly(bound, "-c", NAMES, CUDA_VISIBLE_DEVICES="3")
    assert run.stdout == "" and "has vGPUs on 2 of the devices" in run.stderr


@pytest.mark.skipif(not (BUILD / "lib/libnvidia-ml.so.1").exists(), reason="built without nvml.h")
def test_nvml_shows_the_same(bound):
    report = json.loads(plainly(bound, ROOT / "tests/cuda/quota/nvml_report.py").stdout)
    assert [device["name"] for device in report] == ["cpu1", "cpu3"]


def test_cgroup_as_people_type_it(gpurt):
    gpurt("create", "a")
    for typed in ["/x.slice/y", "x.slice/y/", "/sys/fs/cgroup/x.slice//y", "0::/x.slice/y"]:
        gpurt("set", "a", "--cgroup", "none")
        assert gpurt.vgpus()["a"]["cgroup"] is None
        gpurt("set", "a", "--cgroup", typed)
        assert gpurt.vgpus()["a"]["cgroup"] == "/x.slice/y"
    for typed in ["", "/", "/sys/fs/cgroup", "/a/../b", "/a\nb", "/" + "x" * 255]:
        run = gpurt("set", "a", "--share", 1, "--cgroup", typed, check=False)
        assert run.returncode == 2 and "--cgroup" in run.stderr
    assert "everyone's" in gpurt("set", "default.0", "--cgroup", "/a", check=False).stderr
    assert gpurt.vgpus()["a"]["share"] == 100
    assert "/x.slice/y" in gpurt("list").stdout
