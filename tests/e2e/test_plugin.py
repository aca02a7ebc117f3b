# SPDX-License-Identifier: MIT
"""Policies from outside the tree, in the daemon. tests/kselftest/policy_test.c has the module."""

import os
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT

LLF_SOURCE = ROOT / "tools/examples/policy/llf.c"
LLF = BUILD / "examples/llf.so"
ROGUE = BUILD / "tests/rogue.so"
FAULTS = [(1, "picked something that is not eligible"),
          (2, "picked nothing and set no timer while work was eligible")]


def build(path, *edits, flags=()):
    """Builds the example as the tutorial does, after replacing each old text by a new one."""
    source = LLF_SOURCE.read_text()
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    subprocess.run(["cc", "-shared", "-fPIC", "-I", ROOT / "include", *flags, "-xc", "-", "-o", path],
                   input=source, text=True, check=True)
    path.chmod(0o755)
    return path


def work(gpurt, *settings, **options):
    """The program checks its own results."""
    gpurt("run", *settings, "--", BUILD / "bin/gpurt-load", "hog", 10, 1, 1, 0.05, **options)


def policy(gpurt):
    words = gpurt("policy").stdout.split()
    return words[0], dict(word.split("=") for word in words[1:])


def test_example_is_short():
    assert len(LLF_SOURCE.read_text().splitlines()) < 100


def test_llf_schedules_programs(gpurt, tmp_path):
    shutil.copy(LLF, tmp_path / "my llf.so")
    gpurt("policy", "my llf.so", "--param", "margin=2ms", cwd=tmp_path)
    (tmp_path / "my llf.so").write_bytes(b"")  # the daemon has its own copy
    work(gpurt, "--period", "10ms")
    work(gpurt)
    name, params = policy(gpurt)
    assert (name, params["margin"]) == ("llf", "2ms")

    gpurt("policy", "fair")
    gpurt("policy", "llf")
    assert policy(gpurt)[1]["margin"] == "1ms"


@pytest.mark.parametrize("flags", [[], ["-Wl,-z,nodelete"]])
def test_rebuilt_file_replaces_the_old_one_on_every_device(gpurt, tmp_path, flags):
    gpurt.env["GPURT_CPU_DEVICES"] = "2"
    gpurt("policy", LLF, "--device", "all")
    for margin in 3, 4, 5:
        edit = "NSEC_PER_SEC, NSEC_PER_MSEC", f"NSEC_PER_SEC, {margin} * NSEC_PER_MSEC"
        gpurt("policy", build(tmp_path / "llf.so", edit, flags=flags))
        lines = gpurt("policy", "--device", "all").stdout.splitlines()
        assert [(line.split()[1], line.split()[-1]) for line in lines] == [("llf", f"margin={margin}ms")] * 2


@pytest.mark.parametrize("fault, why", FAULTS)
def test_faulty_policy_is_replaced(gpurt, tmp_path, fault, why):
    # This daemon is started on demand, so it has no standard error.
    env = {"GPURT_SOCKET": str(gpurt.dir / "own"), "GPURT_IDLE_EXIT": "60s"}
    gpurt("policy", ROGUE, "--param", f"fault={fault}", env=env)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as peer:
        peer.connect(env["GPURT_SOCKET"])
        daemon = struct.unpack("i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))[0]
    try:
        work(gpurt, env=env)
        shown = gpurt("policy", env=env)
    finally:
        os.kill(daemon, signal.SIGTERM)
    line = f"device 0: policy rogue {why}; using fair instead\n"
    assert (shown.stdout.split()[0], shown.stderr) == ("fair", f"gpurt: {line}")
    assert Path(env["GPURT_SOCKET"] + ".log").read_text().endswith(f"Z gpurtd: {line}")


def written(contents):
    return lambda path: path.write_bytes(contents())


def edited(old, new):
    return lambda path: build(path, (old, new))


@pytest.mark.parametrize("make, shown", [
    (lambda path: None, "No such file"),
    (Path.mkdir, "not a regular file"),
    (os.mkfifo, "not a regular file"),
    (written(LLF_SOURCE.read_bytes), "not a shared object; build it with"),
    (written(lambda: LLF.read_bytes()[:2000]), "cut short"),
    (written(lambda: bytes(17 << 20)), "larger than 16 MiB"),
    (lambda path: build(path).chmod(0o666), "every user may write it"),
    (edited("module_gpurt_policy(llf);", ""), "end its source with module_gpurt_policy"),
    (edited("enum { MARGIN };", "#undef GPURT_POLICY_VERSION\n#define GPURT_POLICY_VERSION 0\n"
            "enum { MARGIN };"), "another version; rebuild it"),
    (edited('"llf"', '"edf"'), "'edf' is a built-in policy"),
    (edited('"llf"', '"L F"'), "names of a-z"),
    (edited(".pick\t\t= llf_pick,", ""), "needs a pick function"),
    (edited("task->spent_ns = 0;", "extern void nowhere(void); nowhere();"), "undefined symbol: nowhere"),
])
def test_bad_file_changes_nothing(gpurt, tmp_path, make, shown):
    gpurt("policy", LLF, "--param", "margin=7ms")
    make(tmp_path / "bad.so")
    run = gpurt("policy", tmp_path / "bad.so", check=False)
    assert run.returncode == 1
    assert f"cannot load '{tmp_path}/bad.so'" in run.stderr and shown in run.stderr
    assert policy(gpurt)[1]["margin"] == "7ms"


def test_bad_parameter_keeps_the_loaded_policy(gpurt):
    gpurt("policy", LLF, "--param", "margin=7ms")
    assert gpurt("policy", LLF, "--param", "margin=2s", check=False).returncode == 2
    assert policy(gpurt)[1]["margin"] == "7ms"


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a file away needs root")
def test_another_users_file_is_refused(gpurt, tmp_path):
    path = shutil.copy(LLF, tmp_path)
    os.chown(path, 60001, 60001)
    assert "belongs to another user" in gpurt("policy", path, check=False, env={"SUDO_UID": "1"}).stderr
    gpurt("policy", path, env={"SUDO_UID": "60001"})
