# SPDX-License-Identifier: MIT
"""gpurt cdi: the specs, and containers of podman and crun that use them."""

import json
import os
import re
import shutil

import pytest
from allocator import OUT_OF_MEMORY
from harness import BUILD, MIB, USE_MODULE, eventually, finish
from node import GPURT, PREFIX, Node, ask, require

TWO_CPUS = {"GPURT_DRIVER": "cpu", "GPURT_CPU_DEVICES": "2"}
ROOTFS = "/run/rootfs"
VENDOR_DIRECTORY = "/usr/lib/vendor"
under_daemon = pytest.mark.skipif(USE_MODULE, reason="concerns gpurtd")

# The CPU device, under another name. A lookup in this library goes on into that one.
STAND_IN_DRIVER = """
#include <stdio.h>
int cuDeviceGetName(char *name, int size, int device) {
    return snprintf(name, size, "Stand-in GPU") < 0;
}
"""

# Prints where each library that it is told to open has its function.
FINDER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) {
    for (Dl_info found; *++argv; argv++)
        puts(dladdr(dlsym(dlopen(argv[0], RTLD_NOW), argv[1]), &found) ? found.dli_fname : "none");
}
"""


def edits(directory, name):
    spec = json.loads((directory / f"gpurt-vgpu_{name}.json").read_text())
    (device,) = spec["devices"]
    assert (spec["kind"], device["name"]) == ("gpurt/vgpu", name)
    return device["containerEdits"]


def test_specs_follow_the_vgpus_and_leave_other_files(gpurt, tmp_path):
    directory = tmp_path / 'a "new" $directory' / "cdi"
    gpurt("create", "old")
    gpurt("create", "odd-")
    gpurt("cdi", "--directory", directory, umask=0o077)
    assert edits(directory, "old")["mounts"][1]["hostPath"].startswith(str(directory))
    assert {file.stat().st_mode & 0o777 for file in directory.iterdir()} == {0o644}
    others = [directory / name for name in ("nvidia.json", "gpurt-site.json", "gpurt-vgpu_old.bak")]
    for other in others:
        other.write_text("theirs")

    gpurt("remove", "old")
    gpurt("create", "new")
    with open(directory / "gpurt-vgpu_default.json") as being_read:
        # The vGPU that this makes is gone too soon to deserve a spec.
        result = gpurt("run", "--share", 1, "--", BUILD / "bin/gpurt", "cdi", "--directory",
                       directory, env={"GPURT_CPU_DEVICES": "1"})
        assert os.fstat(being_read.fileno()).st_nlink == 0, "it was written in place"
    names = ["default", "default.0", "new"]
    assert result.stdout.split() == [f"gpurt/vgpu={name}" for name in names]
    assert "leaving out 'odd-'" in result.stderr
    assert {file.name for file in directory.glob("gpurt-vgpu_*.json")} == {
        f"gpurt-vgpu_{name}.json" for name in names}
    assert [other.read_text() for other in others] == ["theirs"] * 3
    assert not list(directory.glob(".*"))


def test_a_directory_that_cannot_be_made_is_named(gpurt, tmp_path):
    (tmp_path / "file").write_text("kept")
    result = gpurt("cdi", "--directory", tmp_path / "file", check=False)
    assert result.returncode == 1 and f"cannot make {tmp_path}/file" in result.stderr
    assert (tmp_path / "file").read_text() == "kept"


@under_daemon
def test_files_beside_the_socket_are_not_handed_to_containers(gpurt, tmp_path):
    (gpurt.dir / "diary").touch()
    result = gpurt("cdi", "--directory", tmp_path, check=False)
    assert result.returncode == 1 and f"would see {gpurt.dir}/diary" in result.stderr
    assert not list(tmp_path.iterdir())


def compile_c(node, source, *options):
    node.write("/tmp/source.c", source)
    node("gcc", "/tmp/source.c", *options)


def make_rootfs(node):
    """An image with some programs and this machine's C library, but nothing of CUDA."""
    programs = [shutil.which("busybox"), GPURT, PREFIX / "bin/gpurt-load",
                PREFIX / "tests/cuda/allocator"]
    listing = node("ldd", *programs[1:], PREFIX / "lib/cpu/libgpurt-cpu.so").stdout
    libraries = set(re.findall(r"\s(/\S+) \(0x", listing))
    node("mkdir", "-p", f"{ROOTFS}/bin", f"{ROOTFS}/etc")
    node("cp", *programs, f"{ROOTFS}/bin")
    node("cp", "--parents", *(each for each in libraries if "libcuda" not in each), ROOTFS)
    node.write(f"{ROOTFS}/etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n")


@pytest.fixture(scope="module")
def vendor(node):
    """A driver and a spec like those of NVIDIA's toolkit: the library is mounted under its version,
    and a hook makes its links and rebuilds the loader's cache."""
    compile_c(node, FINDER, "-o", f"{ROOTFS}/bin/finder")
    node("mkdir", "/run/vendor")
    node("cp", PREFIX / "lib/cpu/libgpurt-cpu.so", "/run/vendor")
    compile_c(node, STAND_IN_DRIVER, "-shared", "-fPIC", "-o", "/run/vendor/libcuda.so.999",
              "-Wl,-soname,libcuda.so.1,-rpath,$ORIGIN,--no-as-needed",
              "/run/vendor/libgpurt-cpu.so")
    node("ln", "-s", "libcuda.so.999", "/run/vendor/libcuda.so.1")
    hook = f"""root=$(sed -n 's/.*"root": *"\\([^"]*\\)".*/\\1/p')
        ln -sf libcuda.so.1 "$root{VENDOR_DIRECTORY}/libcuda.so"
        mkdir -p "$root/etc/ld.so.conf.d"
        echo {VENDOR_DIRECTORY} >"$root/etc/ld.so.conf.d/00-nvcr-1.conf"
        ldconfig -r "$root" """
    node.write("/etc/cdi/vendor.json", json.dumps({
        "cdiVersion": "0.5.0",
        "kind": "vendor.example/gpu",
        "devices": [{"name": "0", "containerEdits": {
            "deviceNodes": [{"path": "/dev/nvidia0", "hostPath": "/dev/null"}]}}],
        "containerEdits": {
            "env": ["NVIDIA_VISIBLE_DEVICES=void"],
            "hooks": [{"hookName": "createContainer", "path": "/bin/sh", "args": ["sh", "-ec", hook],
                       "env": [f"PATH={node.env['PATH']}"]}],
            "mounts": [{"hostPath": f"/run/vendor/{name}",
                        "containerPath": f"{VENDOR_DIRECTORY}/{name}",
                        "options": ["ro", "nosuid", "nodev", "rbind", "rprivate"]}
                       for name in ("libcuda.so.999", "libgpurt-cpu.so")]}}))
    # The third of its devices is the only one whose UUID is new.
    node(GPURT, "create", "real", "--device", 2, "--memory", "512m", env={
        "GPURT_DRIVER": "nvidia", "GPURT_CPU_DEVICES": "3", "LD_LIBRARY_PATH": "/run/vendor"})
    node(GPURT, "cdi")


def podman(*options):
    # Hosts whose hard limits are low refuse podman's default ones.
    return ["podman", "--runtime=crun", "--storage-driver=vfs", "--cgroup-manager=cgroupfs",
            "--events-backend=none", "run", "--rm", "--interactive", "--network=none",
            f"--cgroups={'enabled' if USE_MODULE else 'disabled'}", "--log-driver=none",
            "--ulimit=host", *options, "--rootfs", f"{ROOTFS}:O"]


def on(vgpu, *options):
    return podman(f"--device=gpurt/vgpu={vgpu}", *options)


@pytest.fixture(scope="module")
def node():
    require("podman", "crun")
    if not os.path.exists("/sys/fs/cgroup/cgroup.controllers"):
        pytest.skip("needs cgroup v2 alone, as in a guest: see Documentation/containers.md")
    with Node() as node:
        node.env.update(TWO_CPUS)
        make_rootfs(node)
        node.start_arbiter()
        node(GPURT, "create", "small", "--device", 1, "--memory", "256m")
        node(GPURT, "create", "pair", "--device", "all", "--memory", "128m", "--user", 1000)
        node(GPURT, "cdi")
        yield node


def test_a_program_is_charged_and_kept_to_its_quota(node):
    program = node.start(*on("small"), "busybox", "sh", "-c", "gpurt-load hog 100 4 2 0.05; allocator")
    report = program.stdout.readline()
    assert report, program.stderr.read()
    assert json.loads(report)["right"]
    assert ask(program, "retain_primary")[0] == 0
    assert ask(program, "memory_info")[2] == 256 * MIB
    assert ask(program, f"plain {200 * MIB}")[0] == 0
    assert ask(program, f"plain {100 * MIB}")[0] == OUT_OF_MEMORY
    vgpus = node.vgpus()
    assert vgpus["small"]["memory_used"] >= 200 * MIB
    assert vgpus["small"]["gpu_time_ns"] > 0 == vgpus["default.1"]["gpu_time_ns"]
    assert finish(program).stderr == ""


def test_the_containers_root_changes_nothing(node):
    script = """busybox id -u; gpurt set small --memory 1g; gpurt remove pair.0
                echo >/opt/gpurt/lib/new; echo >/etc/ld.so.preload"""
    result = node(*on("small"), "busybox", "sh", "-c", script, check=False)
    assert result.stdout == "0\n"
    assert result.stderr.count("only the administrator") == 2
    assert result.stderr.count("Read-only file system") == 2
    assert node.vgpus()["small"]["memory_max"] == 256 * MIB and "pair.0" in node.vgpus()


def test_a_family_gives_its_user_a_vgpu_on_each_device(node):
    program = node.start(*on("pair", "--user=1000"), "allocator")
    assert [ask(program, f"total {device}")[:2] for device in (0, 1)] == [[0, 128 * MIB]] * 2
    program.communicate()


@pytest.mark.parametrize("vendor_first", [True, False])
def test_it_comes_before_the_vendors_driver_and_runs_on_it(node, vendor, vendor_first):
    devices = ["--device=vendor.example/gpu=0", "--device=gpurt/vgpu=real"]
    script = """echo $LD_LIBRARY_PATH
                finder libcuda.so.1 cuInit libcuda.so cuInit
                busybox env -u LD_LIBRARY_PATH gpurt-load hog 100 4 2 0.05"""
    before = node.vgpus()["real"]["gpu_time_ns"]
    # As in an image that carries a driver for forward compatibility.
    path = f"/app/lib:{VENDOR_DIRECTORY}" if vendor_first else "/app/lib"
    result = node(*podman(*devices[::1 if vendor_first else -1], f"--env=LD_LIBRARY_PATH={path}",
                          "--env=GPURT_CPU_DEVICES=3", "--env=CUDA_VISIBLE_DEVICES=2"),
                  "busybox", "sh", "-ec", script)
    kept, by_soname, by_link, report = result.stdout.splitlines()
    assert kept == path
    assert by_soname == "/opt/gpurt/lib/libcuda.so.1"
    assert vendor_first or by_link == by_soname
    assert json.loads(report)["right"] and json.loads(report)["device"] == "Stand-in GPU"
    assert node.vgpus()["real"]["gpu_time_ns"] > before


def test_without_the_vendors_device_a_program_fails(node, vendor):
    result = node(*on("real"), "gpurt-load", "hog", 100, 4, 2, 0.05, check=False)
    assert result.returncode == 1 and "cannot load the nvidia driver" in result.stderr


@pytest.mark.skipif(not USE_MODULE, reason="needs gpurt.ko: see Documentation/containers.md")
def test_only_its_own_nodes_are_in_the_container(node):
    script = "busybox ls /dev/gpurt; GPURT_VGPU=small gpurt-load hog 100 4 2 0.05"
    result = node(*on("pair"), "busybox", "sh", "-c", script, check=False)
    assert result.stdout.split() == ["control", "pair.0", "pair.1"]
    assert result.returncode == 1 and "cannot open vGPU 'small'" in result.stderr


@under_daemon
def test_a_container_outlives_a_restart_of_the_daemon(node):
    program = node.start(*on("small"), "allocator")
    assert ask(program, "retain_primary")[0] == ask(program, f"plain {64 * MIB}")[0] == 0
    node.stop_arbiter()
    node.start_arbiter()
    eventually(lambda: node.vgpus()["small"]["memory_used"] >= 64 * MIB)
    program.communicate()
