# SPDX-License-Identifier: MIT
"""gpurt.ko's kselftests on each supported kernel, and the tool that boots those kernels."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, eventually

pytestmark = pytest.mark.guest

VM = ROOT / "tools/vm/run"
KSELFTESTS = ROOT / "tests/kselftest"
MODULES = ["--policy", ROOT / "tools/examples/policy/llf.c", "--policy", KSELFTESTS / "rogue/rogue.c",
           "--client", KSELFTESTS / "client/client.c"]
TIMEOUT_S = 900  # the first run also unpacks a kernel and builds the module

CASES = [
    (source.stem, name)
    for source in sorted(KSELFTESTS.glob("*_test.c"))
    for name in re.findall(r"^CASE\((\w+)\)", source.read_text(), re.MULTILINE)
]


# The tutorial's steps, and the tools that watch them. It leaves the policy loaded.
WORKBENCH = """
exec 2>&1; PATH=$BUILD/bin:$PATH:/usr/sbin; echo "== workbench"
rmmod gpurt && insmod /run/gpurt.ko && insmod /run/llf.ko
gpurt policy "$BUILD/examples/llf.so"
gpurt policy llf --param margin=2ms
gpurt trace -o /run/t.csv -- gpurt run --period 10ms -- gpurt-load hog 10 1 1 0.05 && cat /run/t.csv
gpurt top --interval 10ms
"""


def vm(*args, **options):
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    options = {"capture_output": True, "text": True, "timeout": TIMEOUT_S, **options}
    return subprocess.run([VM, *args], check=False, **options)


def start_vm(script, cwd):
    return subprocess.Popen([VM, "--", "sh", "-c", script], cwd=cwd, stdin=subprocess.DEVNULL)


@pytest.fixture(scope="module", params=["6.1", "6.12", "6.12-rt"])
def guest(request):
    """Runs every program in one boot. Returns the kernel's series and the run."""
    programs = [BUILD / "tests/kselftest" / name for name in dict(CASES)]
    script = 'uname -rv; for program; do echo "== ${program##*/}"; "$program" 2>&1; done'
    script += WORKBENCH if request.param == "6.1" else "; true"
    env = {name: value for name, value in os.environ.items() if name != "GPURT_SOCKET"}
    run = vm("--kernel", request.param, *MODULES, "--module", "vgem",
             "--", "sh", "-c", script, "sh", *programs,
             env={**env, "BUILD": str(BUILD), "GPURT_DRIVER": "cpu"})
    if f"apt offers no Linux {request.param}" in run.stderr:
        pytest.skip(f"this distribution has no Linux {request.param}")
    return request.param, run


def test_kernel_has_no_complaint(guest):
    series, run = guest
    assert (run.returncode, run.stdout[:1].isdigit()) == (0, True), run.stderr
    uname = run.stdout.splitlines()[0]
    assert uname.startswith(series.removesuffix("-rt") + ".")
    assert ("PREEMPT_RT" in uname) == series.endswith("-rt")


@pytest.mark.parametrize("program, case", CASES)
def test_kselftest(guest, program, case):
    tap = guest[1].stdout.partition(f"== {program}\n")[2].partition("\n== ")[0]
    # A skip would end in a directive.
    assert re.search(rf"^ok \d+ gpurt\.{case}$", tap, re.MULTILINE), tap or guest[1].stderr


@pytest.mark.parametrize("guest", ["6.1"], indirect=True)
def test_policy_module_runs_a_program_under_the_tools(guest):
    run = guest[1]
    shown = run.stdout.partition("== workbench\n")[2]
    assert "takes policies as kernel modules" in shown, run.stderr
    assert re.search(r'"right": ?true', shown) and "; 0 lost" in shown
    assert re.search(r"arbiter=gpurt\.ko .*policy=llf .*margin=2ms", shown)
    assert {"release", "arrive", "grant", "done", "exit"} <= set(re.findall(r",(\w+),0,\w*,run-", shown))
    assert "device 0: cpu0  policy llf" in shown


PROBE = """
import json, os, socket, sys, tempfile
for directory in "/run", "/dev/shm", "/tmp":
    socket.socket(socket.AF_UNIX).bind(f"{directory}/{sys.argv[1]}")
with tempfile.TemporaryFile() as unlinked:
    unlinked.truncate(10)
os.ftruncate(os.memfd_create("page"), 4096)
with open("result", "w") as result:
    json.dump({
        "args": sys.argv[2:], "cwd": os.getcwd(), "uid": os.getuid(), "stdin": sys.stdin.read(),
        "variable": os.environ["odd.name"], "outside": open("../outside").read(),
        "cpus": len(os.sched_getaffinity(0)),
        "nodes": os.listdir("/dev/gpurt"), "traced": os.path.isdir("/sys/kernel/tracing/events/gpurt"),
    }, result)
open("../outside", "w").write("changed")
sys.stdout.buffer.write(bytes(range(256)) * 4096)
open("/dev/stderr", "w").write("WARNING: only the command's")
sys.stdout.flush()
if os.fork() == 0:
    os.open("/dev/gpurt/control", os.O_RDWR)
    os.execvp("sleep", ["sleep", "infinity"])
sys.exit(42)
"""


def qemu_that_panics(directory, times):
    """A PATH whose QEMU shows a kernel's panic that many times, and then works."""
    qemu = directory / "qemu-system-x86_64"
    qemu.write_text(f"""#!/bin/bash
        echo >>"$0.boots"
        (($(wc -l <"$0.boots") <= {times})) || exec {shutil.which(qemu.name)} "$@"
        [[ $* =~ id=console,fd=([0-9]+) ]] && echo 'Kernel panic' >&"${{BASH_REMATCH[1]}}"
    """)
    qemu.chmod(0o755)
    return f"{directory}:{os.environ['PATH']}"


def test_kernel_that_never_boots_fails_the_run(tmp_path):
    run = vm("--", "true", env={**os.environ, "PATH": qemu_that_panics(tmp_path, 3)})
    assert (run.returncode, run.stderr.count("booting again")) == (125, 2)
    assert "Kernel panic" in run.stderr


def test_command_runs_as_it_would_here_after_a_failed_boot(tmp_path):
    cwd = tmp_path / "it's a, dir"
    cwd.mkdir()
    (tmp_path / "outside").write_text("visible")
    args = ["two words", "", "'\"$(x)`y`\\", "line\nbreak", "--", "*", "é"]
    unique = f"socket-{os.getpid()}"
    env = {**os.environ, "odd.name": "a 'b'\n$c", "PATH": qemu_that_panics(tmp_path, 1)}
    run = vm("--", "/usr/bin/python3", "-c", PROBE, unique, *args, cwd=cwd, text=False,
             input=b"typed", env=env)

    assert run.returncode == 42, run.stderr
    assert run.stdout == bytes(range(256)) * 4096
    assert re.sub(rb"tools/vm/run: .*\n", b"", run.stderr) == b"WARNING: only the command's"
    assert json.loads((cwd / "result").read_text()) == {
        "args": args, "cwd": str(cwd), "uid": 0, "stdin": "typed", "variable": "a 'b'\n$c",
        "outside": "visible", "cpus": 2, "nodes": ["control"], "traced": True,
    }
    assert (tmp_path / "outside").read_text() == "visible"
    assert not any(Path(directory, unique).exists() for directory in ("/run", "/dev/shm", "/tmp"))
    assert not list((ROOT / "kmod").rglob("*.o"))


@pytest.fixture(scope="module")
def faulty_module():
    headers = vm("--print", "headers").stdout.strip()
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(KSELFTESTS / "faulty", directory, dirs_exist_ok=True)
        subprocess.run(["make", "-sC", headers, f"M={directory}", "CONFIG_DEBUG_INFO_BTF_MODULES="],
                       env={"PATH": os.environ["PATH"]}, check=True, timeout=TIMEOUT_S)
        yield Path(directory, "faulty.ko")


@pytest.mark.parametrize("fault, shown", [
    ("warn", "as requested"), ("overflow", "Redzone overwritten|KFENCE"), ("hold", "rmmod.*gpurt"),
])
def test_fault_in_the_kernel_fails_the_run(faulty_module, fault, shown):
    run = vm("--", "busybox", "insmod", faulty_module, f"{fault}=1")
    assert run.returncode == 125
    assert re.search(shown, run.stderr), run.stderr
    assert run.stderr.count("booting again") < 2


def test_two_guests_at_once_and_an_interrupt(tmp_path):
    script = "touch {}; until [ -e {} ]; do sleep 0.1; done; "
    first = start_vm(script.format("a", "b"), tmp_path)
    second = start_vm(script.format("b", "a") + "sleep infinity", tmp_path)
    try:
        assert first.wait(TIMEOUT_S) == 0
        qemu = Path(f"/proc/{second.pid}/task/{second.pid}/children").read_text().strip()
        assert Path(f"/proc/{qemu}/comm").read_text().startswith("qemu")
        second.send_signal(signal.SIGINT)
        assert second.wait(TIMEOUT_S) == 128 + signal.SIGINT
        eventually(lambda: not Path(f"/proc/{qemu}").exists())
    finally:
        for process in first, second:
            process.kill()
            process.wait()


def test_timeout():
    run = vm("--timeout", "1", "--", "sleep", "infinity")
    assert run.returncode == 124
    assert "--timeout" in run.stderr


@pytest.mark.parametrize("args, status, shown", [
    (["--kernel", "2.6", "--", "true"], 125, "no Linux 2.6"),
    (["--kernel", "/nowhere", "--", "true"], 125, "--kernel: /nowhere"),
    (["--module", "nowhere", "--", "true"], 125, "has no module nowhere"),
    (["--timeout", "0", "--", "true"], 2, "--timeout"),
    (["--policy", "nowhere.c", "--", "true"], 2, "no such file"),
    (["--policy", "a b.c", "--", "true"], 2, "NAME.c"),
    (["--"], 2, "command"),
])
def test_bad_usage(args, status, shown):
    run = vm(*args)
    assert (run.returncode, run.stdout) == (status, "")
    assert shown in run.stderr


@pytest.fixture
def ubuntu(tmp_path):
    """An environment in which apt offers one small kernel, packaged as Ubuntu does it."""
    release = "6.8.0-1-generic"
    packages = {
        "linux-headers-generic": (f"linux-headers-{release}", None),
        f"linux-headers-{release}": ("linux-headers-6.8.0-1, libc6 (>= 2.38)", None),
        "linux-headers-6.8.0-1": ("coreutils", f"usr/src/linux-headers-{release}/Makefile"),
        f"linux-image-{release}": (f"kmod, linux-base (>= 4.5), linux-modules-{release}",
                                   f"boot/vmlinuz-{release}"),
        f"linux-modules-{release}": ("kmod", f"lib/modules/{release}/modules.order"),
    }
    for name, (depends, file) in packages.items():
        tree = tmp_path / name
        (tree / "DEBIAN").mkdir(parents=True)
        (tree / "DEBIAN/control").write_text(
            f"Package: {name}\nVersion: 1\nArchitecture: all\nDepends: {depends}\n")
        if file:
            (tree / file).parent.mkdir(parents=True)
            (tree / file).touch()
        subprocess.run(["dpkg-deb", "--nocheck", "--build", tree], check=True, capture_output=True)
    for program, script in {
        "apt-cache": 'cat "${0%/*}/$3/DEBIAN/control"',
        "apt-get": 'shift; for name; do cp "${0%/*}/$name.deb" .; done',
    }.items():
        (tmp_path / program).write_text(f"#!/bin/sh -e\n{script}\n")
        (tmp_path / program).chmod(0o755)
    return {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}",
            "GPURT_VM_CACHE": str(tmp_path / "cache")}


def test_default_falls_back_to_the_stock_kernel(ubuntu):
    run = vm("--print", "headers", env=ubuntu)
    assert run.stdout.endswith("/usr/src/linux-headers-6.8.0-1-generic\n"), run.stderr
    assert "no Linux 6.12; using its stock kernel, 6.8.0-1-generic" in run.stderr

    run = vm("--kernel", "6.12", "--print", "headers", env=ubuntu)
    assert run.returncode == 125
    assert "no Linux 6.12" in run.stderr
