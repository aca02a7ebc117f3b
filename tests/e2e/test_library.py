# SPDX-License-Identifier: MIT
"""libgpurt as a library in other people's processes."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, eventually
from tenants import Tenant

LIBRARY = BUILD / "lib/libcuda.so.1"
HOG = [BUILD / "bench/load", "hog", 100, 4, 4, 0.1]


def output(*command, **options):
    command = list(map(str, command))
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_table_knows_every_function_of_cuda_h():
    assert (BUILD / "gen/libcuda/unclassified.txt").read_text() == ""


def test_function_that_the_table_lacks_is_reported_and_refused(tmp_path):
    (tmp_path / "cuda.i").write_text("CUresult cuLaunchRocket(int stage);")
    source = ROOT / "libgpurt/cuda"
    output(sys.executable, source / "generate.py", source / "calls.txt", tmp_path / "cuda.i", tmp_path)
    assert (tmp_path / "unclassified.txt").read_text() == "cuLaunchRocket\n"
    assert 'refuse("cuLaunchRocket"' in (tmp_path / "hooks.cpp").read_text()


def test_allocating_call_that_the_header_lacks_is_refused(tmp_path):
    (tmp_path / "cuda.i").write_text("CUresult cuInit(unsigned flags);")
    source = ROOT / "libgpurt/cuda"
    output(sys.executable, source / "generate.py", source / "calls.txt", tmp_path / "cuda.i", tmp_path)
    assert 'refuse("cuMemCreate"' in (tmp_path / "hooks.cpp").read_text()


def test_exports_only_the_driver_api_and_needs_only_the_c_runtime():
    exports = [line.split()[-1] for line in output("nm", "-D", "--defined-only", LIBRARY).splitlines()]
    assert len(exports) > 600 and all(re.match("cu[A-Z]|gpurt_rt_|gpurt_whereabouts$", name) for name in exports)
    needed = re.findall(r"NEEDED +(\S+)", output("objdump", "-p", LIBRARY))
    assert set(needed) <= {"libc.so.6", "libm.so.6", "libgcc_s.so.1", "ld-linux-x86-64.so.2"}


@pytest.mark.parametrize("library", sorted(BUILD.glob("lib/**/*.so*")), ids=lambda path: path.name)
def test_needs_only_the_stated_glibc(library):
    built_with = int(os.confstr("CS_GNU_LIBC_VERSION").split(".")[1])
    stated = 34 if built_with < 38 else built_with  # 2.38 renamed strtol and its kin
    needs = output("objdump", "-p", library)
    assert "GLIBC_PRIVATE" not in needs
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= stated


def test_loading_it_starts_nothing(gpurt):
    script = ("import ctypes, os; ctypes.CDLL('libcuda.so.1');"
              "print(len(os.listdir('/proc/self/task')), 'gpurt-cpu' in open('/proc/self/maps').read())")
    assert gpurt("run", "--", sys.executable, "-c", script).stdout == "1 False\n"


def test_call_that_the_driver_lacks_is_named(gpurt):
    script = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuGLInit())"
    result = gpurt("run", "--", sys.executable, "-c", script)
    assert result.stdout == "801\n"
    assert "cuGLInit is not supported by the cpu driver" in result.stderr


UNKNOWN_DRIVER = """
static int new_version(void) { return 0; }
int cuDriverGetVersion(int *version) { *version = 99000; return 0; }
int cuGetProcAddress_v2(const char *name, void **function) { *function = new_version; return 0; }
"""
CALLER = """
import ctypes
cuda, version, function = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.CFUNCTYPE(ctypes.c_int)()
print(cuda.cuDriverGetVersion(ctypes.byref(version)), version.value)
for name in b"cuDeviceGetName", b"cuMemAlloc", b"cuLaunchKernel":
    cuda.cuGetProcAddress_v2(name, ctypes.byref(function), 99000, 0, None)
    print(function())
"""


def test_unknown_driver_works_but_for_unknown_ways_to_submit_or_allocate(tmp_path):
    output("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1", input=UNKNOWN_DRIVER)
    env = {"LD_LIBRARY_PATH": f"{BUILD}/lib:{tmp_path}", "GPURT_DRIVER": "nvidia"}
    result = subprocess.run([sys.executable, "-c", CALLER], env=env, capture_output=True, text=True)
    assert result.stdout.split() == ["0", "99000", "0", "801", "801"], result.stderr
    assert "newer than the headers" in result.stderr


@pytest.mark.parametrize("variable", ["GPURT_VGPU", "GPURT_SUBMIT", "GPURT_DRIVER"])
def test_bad_variable_is_named(gpurt, variable):
    result = gpurt("run", "--", "env", f"{variable}=typo", *HOG, check=False)
    assert result.returncode != 0
    assert f"{variable} is 'typo'" in result.stderr


@pytest.mark.any_device
def test_works_under_an_odd_prefix(gpurt, tmp_path):
    prefix = tmp_path / "ödd prefix (1)"
    for part in "bin", "lib":
        shutil.copytree(BUILD / part, prefix / part, symlinks=True)
    assert json.loads(output(prefix / "bin/gpurt", "run", "--", *HOG, env=gpurt.env))["right"]
    assert gpurt.vgpus()["default.0"]["gpu_time_ns"] > 0


@pytest.mark.parametrize("visible, charged", [("0", "a"), ("1", "b"), ("1,0", "b")])
def test_work_is_charged_by_uuid(gpurt, visible, charged):
    gpurt.env["GPURT_CPU_DEVICES"] = "2"
    for device, name in enumerate("ab"):
        gpurt("create", name, "--device", device)
    gpurt("run", "--vgpu", "b,a", "--", "env", f"CUDA_VISIBLE_DEVICES={visible}", *HOG)
    assert [name for name, vgpu in gpurt.vgpus().items() if vgpu["gpu_time_ns"]] == [charged]


@pytest.mark.any_device
@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to be two users")
def test_two_users_both_progress(gpurt):
    gpurt.stop_daemon()
    gpurt.start_daemon("--system")
    gpurt.dir.chmod(0o755)
    for part in "bin", "lib":  # the build may lie where others cannot read
        shutil.copytree(BUILD / part, gpurt.dir / part, symlinks=True)
    users = (4001, 4002)
    for user in users:
        gpurt("create", f"u{user}", "--user", user)
    command = [gpurt.dir / "bin/gpurt", "run", "--", gpurt.dir / "bin/gpurt-load", "hog", "100", "4", "4", "2"]
    jobs = [subprocess.Popen(command, user=user, group=user, extra_groups=[], env=gpurt.env, cwd="/",
                             stdout=subprocess.PIPE) for user in users]
    gpurt.processes += jobs
    eventually(lambda: all(gpurt.vgpus()[f"u{user}"]["contexts"] for user in users))
    assert all(json.loads(job.communicate()[0])["right"] for job in jobs)


@pytest.mark.gpu
def test_static_and_shared_runtimes_are_charged_alike(gpurt):
    per_round = []
    for program in "tenant", "tenant-static":
        gpurt("create", program)
        tenant = Tenant(gpurt, f"--vgpu {program}", "hog", "plain", program=program).go()
        tenant.advance(200)
        rounds = tenant.progress()[0]
        tenant.finish()
        per_round.append(gpurt.vgpus()[program]["gpu_time_ns"] / rounds)
    assert per_round[0] == pytest.approx(per_round[1], rel=0.05)
