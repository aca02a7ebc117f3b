# SPDX-License-Identifier: MIT
"""The gpurt command and gpurt-load, as a user meets them."""

import grp
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from harness import BUILD, TIMEOUT_S, eventually, finish, has_gpu

LOAD = BUILD / "bin/gpurt-load"
NOBODY = 65534
USAGE, FAILURE, RUN_FAILED = 2, 1, 125

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")


@pytest.fixture
def two(gpurt):
    """The command, with two devices."""
    gpurt.env["GPURT_CPU_DEVICES"] = "2"
    return gpurt


def made(gpurt):
    return sorted(name for name, vgpu in gpurt.vgpus().items() if not vgpu["default"])


def refused(gpurt, status, *args, **options):
    """The message of a command that must fail."""
    result = gpurt(*args, check=False, **options)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    return result.stderr


def environment(gpurt, *args, **options):
    output = gpurt("run", *args, "--", "env", "-0", **options).stdout
    return dict(entry.split("=", 1) for entry in output.split("\0") if entry)


def start_ready(gpurt, *args):
    """Starts a command that prints "ready", and waits for that."""
    process = gpurt.start("run", *args, stdin=subprocess.PIPE, start_new_session=True)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def hold(gpurt, vgpu):
    """An idle program on the vGPU."""
    return start_ready(gpurt, "--vgpu", vgpu, "--", LOAD, "hog", 1, 1, 1, 0.01, "-")


def install(prefix):
    for part in "bin", "lib":
        shutil.copytree(BUILD / part, prefix / part, symlinks=True)
    return prefix / "bin/gpurt"


def call(gpurt, *command, **options):
    return subprocess.run(command, env=gpurt.env, capture_output=True, text=True,
                          timeout=TIMEOUT_S, **options)


def test_help_names_every_subcommand(gpurt):
    text = gpurt("--help").stdout
    for name in "devices", "create", "set", "remove", "list", "policy", "run", "doctor":
        assert name in text
        assert "Usage" in gpurt(name, "--help").stdout
    assert gpurt("--version").stdout.startswith("gpurt 0.")
    assert "Usage" in refused(gpurt, USAGE)


@pytest.mark.parametrize("args, named", [
    ("frobnicate", "frobnicate"),
    ("create", "NAME"),
    ("create a --shear 3", "unknown option '--shear'"),
    ("create --shear", "unknown option '--shear'"),
    ("create a --share", "--share"),
    ("create a --share 1 --share 2", "--share"),
    ("create a surplus", "surplus"),
    ("set a", "--copy-share"),
    ("run", "after --"),
    ("run --", "after --"),
    ("run --shear 3 -- true", "--shear"),
    ("run --submit poll -- true", "gate or ioctl"),
    ("run --vgpu a --share 3 -- true", "--vgpu"),
    ("policy lottery", "fair"),
    ("policy --param slice", "KEY=VALUE"),
    ("policy --param slab=1ms", "quantum"),
    ("policy --param slice=150", "unit"),
    ("policy --param slice=9us", "10us to 1s"),
    ("doctor --seconds 1", "--verify"),
])
def test_bad_usage_is_named(gpurt, args, named):
    assert named in refused(gpurt, USAGE, *args.split())


@pytest.mark.parametrize("option, values, allowed", [
    ("--share", ["0", "10001", "-5", "1.5", "5x", "0x10", "", "18446744073709551615"], "1 to 10000"),
    ("--copy-share", ["0", "10001"], "1 to 10000"),
    ("--cap", ["0", "101%", "%", "25%%"], "1 to 100"),
    ("--priority", ["100", "-1"], "0 to 99"),
    ("--memory", ["0", "4x", "-1g", "99999p"], "4g"),
    ("--user", ["no such user", "4294967295"], "name or number"),
    ("--group", ["{}%s"], "name or number"),
])
def test_bad_value_is_named_with_what_is_allowed(gpurt, option, values, allowed):
    for value in values:
        message = refused(gpurt, USAGE, "create", "a", option, value)
        assert option in message and f"'{value}'" in message and allowed in message
    assert made(gpurt) == []


def test_names(gpurt):
    for name in "", ".a", "_a", "a/b", "a,b", "a b", "é", "a" * 64, "control", "default.7":
        assert f"'{name}'" in refused(gpurt, USAGE, "create", name)
    good = ["0", "A.b_c-d", "a" * 63, "list"]
    for name in good:
        gpurt("create", name)
    assert "63 characters" in refused(gpurt, USAGE, "create", "b" * 62, "--device", "all")
    assert made(gpurt) == good


def test_devices_are_registered_once_whatever_is_visible(two):
    listed = two.devices(env={"CUDA_VISIBLE_DEVICES": "1", "GPURT_CPU_MEMORY": "3g"})
    assert [(d["index"], d["name"], d["driver"], d["memory_total"]) for d in listed] == [
        (0, "cpu0", "cpu", 3 << 30), (1, "cpu1", "cpu", 3 << 30)]
    assert two.devices() == listed
    assert listed[1]["uuid"] in two("devices").stdout.splitlines()[2]


def test_more_cpu_devices_are_noticed(gpurt):
    assert list(gpurt.vgpus()) == ["default.0"]
    gpurt.env["GPURT_CPU_DEVICES"] = "2"
    assert list(gpurt.vgpus()) == ["default.0", "default.1"]


def test_settings_are_set_listed_and_cleared(gpurt):
    def settings():
        vgpu = gpurt.vgpus()["a"]
        return [vgpu[key] for key in "share copy_share cap priority memory_max user group".split()]

    assert gpurt("create", "a", "--share", 30, "--cap", "25%", "--memory", "4GiB").stdout == ""
    assert settings() == [30, 30, 25, 0, 4 << 30, None, None]
    group = grp.getgrgid(0).gr_name
    gpurt("set", "a", "--copy-share=7", "--cap", 50, "--priority", 9, "--user", 1, "--group", group)
    assert settings() == [30, 7, 50, 9, 4 << 30, 1, 0]
    row = gpurt("list").stdout.splitlines()[2].split()
    assert row[:10] == ["a", "0", "30/7", "50%", "9", "-", "-", "0", "0", "0/4GiB"]

    refused(gpurt, USAGE, "set", "a", "--share", 1, "--cap", 200)
    assert settings()[0] == 30
    names = "share copy-share cap priority memory user group".split()
    gpurt("set", "a", *(f"--{name}=none" for name in names))
    assert settings() == [100, 100, None, 0, None, None, None]


def test_existence(gpurt):
    gpurt("create", "a", "--share", 5)
    assert "already exists" in refused(gpurt, FAILURE, "create", "a")
    assert gpurt.vgpus()["a"]["share"] == 5
    assert "no vGPU ''" in refused(gpurt, FAILURE, "remove", "")
    gpurt("remove", "a")
    assert "no vGPU 'a'" in refused(gpurt, FAILURE, "remove", "a")
    assert "no vGPU 'a'" in refused(gpurt, FAILURE, "set", "a", "--share", 1)
    assert "keeps its default" in refused(gpurt, FAILURE, "remove", "default.0")


def test_a_default_vgpu_stays_everyones(gpurt):
    for option in "--user", "--group":
        assert option in refused(gpurt, FAILURE, "set", "default", option, 1)
        gpurt("set", "default", option, "none")


def test_device_by_index_uuid_or_name(two):
    uuid = two.devices()[1]["uuid"]
    for number, selector in enumerate(["1", uuid, uuid[4:].upper(), "cpu1"]):
        two("create", f"v{number}", "--device", selector)
        assert two.vgpus()[f"v{number}"]["device"] == 1
    for selector in "2", "", uuid[:-1]:
        assert "--device" in refused(two, FAILURE, "create", "b", "--device", selector)


def test_a_name_stands_for_its_family(two):
    two("create", "a", "--device", "all")
    two("create", "a.7")
    two("set", "a", "--share", 9)
    vgpus = two.vgpus()
    assert [(vgpus[name]["device"], vgpus[name]["share"]) for name in made(two)] == [
        (0, 9), (1, 9), (0, 100)]
    assert environment(two, "--vgpu", "a")["GPURT_VGPU"] == "a.0,a.1"
    assert "already exists" in refused(two, FAILURE, "create", "a")
    two("remove", "a")
    assert made(two) == ["a.7"]


def test_a_family_is_made_whole_or_not_at_all(two):
    two("create", "a.1", "--device", 0)
    assert "already exists" in refused(two, FAILURE, "create", "a", "--device", "all")
    assert made(two) == ["a.1"]


def test_a_family_in_use_stays_whole(two):
    two("create", "a", "--device", "all")
    program = hold(two, "a.1")
    assert str(program.pid) in refused(two, FAILURE, "remove", "a")
    assert made(two) == ["a.0", "a.1"]


def test_list_shows_processes_and_their_use(gpurt):
    gpurt("create", "a")
    program = hold(gpurt, "a")
    eventually(lambda: [c["state"] for c in gpurt.vgpus()["a"]["contexts"]] == ["idle"])
    assert gpurt.vgpus()["a"]["contexts"][0]["pid"] == program.pid
    assert gpurt.vgpus()["a"]["gpu_time_ns"] > 0
    assert f"{program.pid} (idle)" in gpurt("list").stdout


def test_output_that_cannot_be_written_is_an_error(gpurt):
    with open("/dev/full", "w") as full:
        result = gpurt("list", stdout=full, check=False)
    assert result.returncode == FAILURE and "cannot write" in result.stderr


def test_policy(two):
    before = two.devices()
    assert two("policy").stdout.startswith("fair ")
    two("policy", "--device", 1, "--param", "slice=123us", "--param", "linger=2ms", "none")
    first, second = two.devices()
    assert first == before[0]
    assert (second["policy"], second["slice_ns"], second["linger_ns"]) == ("none", 123000, 2000000)
    assert "1: none slice=123us" in two("policy", "--device", "all").stdout
    two("policy", "--device", "all", "fair", "--param", "slice=none", "--param", "linger=none")
    assert two.devices() == before


@needs_root
def test_another_user_is_told_what_to_do(gpurt):
    gpurt.dir.chmod(0o755)
    command = install(gpurt.dir)
    gpurt.stop_daemon()
    gpurt.start_daemon("--system")
    gpurt("create", "theirs", "--user", NOBODY)
    gpurt("create", "ours")

    def as_nobody(args):
        return call(gpurt, command, *args.split(), user=NOBODY, group=NOBODY, extra_groups=[], cwd="/")

    for args in "create b", "set ours --cap 5", "remove ours", "policy none", "run --cap 5 -- true":
        result = as_nobody(args)
        assert result.returncode != 0 and "administrator" in result.stderr, args
    for args in "devices", "list", "run --vgpu theirs -- true":
        assert as_nobody(args).returncode == 0, args
    result = as_nobody("run --vgpu ours -- true")
    assert result.returncode == RUN_FAILED and "ours" in result.stderr
    assert "not create or change" in as_nobody("doctor").stdout
    assert "a private gpurtd" in as_nobody("doctor --verify --seconds 1").stdout


def test_no_private_daemon_takes_the_systems_socket(gpurt):
    isolate = ["unshare", "--map-root-user", "--mount"]
    if call(gpurt, *isolate, "true").returncode != 0:
        pytest.skip("needs user namespaces")
    script = """mount -t tmpfs run /run && mkdir /run/gpurt &&
        GPURT_SOCKET=/run/gpurt/gpurtd.sock GPURT_IDLE_EXIT=1ms "$0" list"""
    result = call(gpurt, *isolate, "sh", "-c", script, BUILD / "bin/gpurt")
    assert result.returncode == FAILURE and "gpurtd --system" in result.stderr


both_ways = pytest.mark.parametrize("settings", [(), ("--share", 10)], ids=["plain", "transient"])


@both_ways
def test_run_is_the_command_itself(gpurt, settings):
    process = gpurt.start("run", *settings, "--", "sh", "-c", "echo $$; echo e >&2; exit 42")
    result = finish(process, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (42, f"{process.pid}\n", "e\n")


@both_ways
def test_run_passes_on_no_descriptor_and_no_child(gpurt, settings):
    script = "import os; print(sorted(os.listdir('/proc/self/fd'))); os.wait()"
    result = gpurt("run", *settings, "--", sys.executable, "-c", script, check=False)
    assert result.stdout == "['0', '1', '2', '3']\n"  # the last is the listing's own
    assert "No child processes" in result.stderr


@both_ways
def test_run_of_what_cannot_run(gpurt, settings):
    assert "no-such-program" in refused(gpurt, 127, "run", *settings, "--", "no-such-program")
    assert "/dev/null" in refused(gpurt, 126, "run", *settings, "--", "/dev/null")
    eventually(lambda: made(gpurt) == [])


def test_run_leaves_arguments_alone(gpurt):
    words = ["", "--", "--help", "[a,b]", "list", "--share=3", " $HOME ", "++", "{}"]
    for dashes in ["--"], []:
        assert gpurt("run", *dashes, "printf", "%s\n", *words).stdout.splitlines() == words
    assert gpurt("run", "echo", "list", "-h", "--cap", "x").stdout == "list -h --cap x\n"


def test_transient_vgpu_lasts_as_long_as_the_command(gpurt):
    script = """if True:
        import os, signal, sys
        os.closerange(3, 1024)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        print("ready", flush=True)
        signal.sigwait([signal.SIGINT])
        print("interrupted", flush=True)
        sys.stdin.read()"""
    process = start_ready(gpurt, "--cap", 40, "--", sys.executable, "-c", script)
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "interrupted\n"
    vgpu = gpurt.vgpus()[f"run-{process.pid}"]
    assert (vgpu["cap"], vgpu["transient"]) == (40, True)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    eventually(lambda: made(gpurt) == [])


def test_run_inside_run(gpurt):
    inner = environment(gpurt, "--share", 1, "--", BUILD / "bin/gpurt", "run", "--share", 2)
    assert inner["GPURT_VGPU"].endswith("-2")
    for name in "LD_LIBRARY_PATH", "LD_PRELOAD":
        assert inner[name] == environment(gpurt)[name]


def test_run_environment(two):
    uuids = [device["uuid"] for device in two.devices()]
    two("create", "a")
    two("create", "b", "--device", 1)

    plain = environment(two, env={"LD_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": "1"})
    assert plain["LD_LIBRARY_PATH"] == f"{BUILD}/lib:{BUILD}/lib/cpu"
    assert (plain["GPURT_SUBMIT"], plain["CUDA_VISIBLE_DEVICES"]) == ("gate", "1")
    assert "GPURT_VGPU" not in plain

    named = environment(two, "--vgpu", "b,a", "--submit", "ioctl", env={"LD_LIBRARY_PATH": "/x"})
    assert named["LD_LIBRARY_PATH"] == f"{BUILD}/lib:{BUILD}/lib/cpu:/x"
    assert (named["GPURT_SUBMIT"], named["GPURT_VGPU"]) == ("ioctl", "b,a")
    assert named["CUDA_VISIBLE_DEVICES"] == f"{uuids[1]},{uuids[0]}"

    assert environment(two, env={"GPURT_VGPU": "b"})["CUDA_VISIBLE_DEVICES"] == uuids[1]
    assert environment(two, "--device", 1)["CUDA_VISIBLE_DEVICES"] == uuids[1]
    assert environment(two, "--device", "all", "--cap", 5)["CUDA_VISIBLE_DEVICES"] == ",".join(uuids)


def test_run_checks_its_vgpus_first(two):
    two("create", "a")
    two("create", "b", "--device", 1)
    for names, message in ("a,c", "no vGPU 'c'"), ("a,", "no vGPU ''"), ("a,default.0", "both"):
        assert message in refused(two, RUN_FAILED, "run", "--vgpu", names, "--", "echo", "ran")
    message = refused(two, RUN_FAILED, "run", "--vgpu", "b", "true", env={"GPURT_CPU_DEVICES": "1"})
    assert "GPURT_CPU_DEVICES" in message


@pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")
def test_run_says_once_that_it_fell_back(gpurt):
    del gpurt.env["GPURT_DRIVER"]
    result = gpurt("run", "--", LOAD, "hog", 1, 1, 1, 0.01)
    assert result.stderr.count("CPU device") == 1


def test_run_under_an_odd_prefix(gpurt):
    command = install(gpurt.dir / "it's a $prefix, é*")
    (gpurt.dir / "link").symlink_to(command)
    result = call(gpurt, gpurt.dir / "link", "run", "--", LOAD, "hog", "1", "1", "1", "0.01")
    assert (json.loads(result.stdout)["right"], result.stderr) == (True, "")

    moved = command.parents[1].rename(gpurt.dir / "a:b")
    result = call(gpurt, moved / "bin/gpurt", "run", "--", "true")
    assert result.returncode == RUN_FAILED and "':'" in result.stderr


def test_our_runtime_beats_an_rpath(gpurt, tmp_path):
    def build(source, *options):
        subprocess.run(["cc", "-xc", "-", *options], input=source, text=True, check=True, cwd=tmp_path)

    build("int cudaGetLastError() { return 77; }",
          "-shared", "-Wl,-soname,libcudart.so.13", "-o", "libcudart.so.13")
    build("int cudaGetLastError(); int main() { return cudaGetLastError(); }",
          "-L.", "-l:libcudart.so.13", f"-Wl,--disable-new-dtags,-rpath,{tmp_path}", "-o", "program")
    assert call(gpurt, tmp_path / "program").returncode == 77
    assert gpurt("run", "--", "env", tmp_path / "program", check=False).returncode == 0


@pytest.mark.any_device
def test_load_starts_when_told_and_keeps_its_period(gpurt):
    process = start_ready(gpurt, "--", LOAD, "periodic", 50, 3, 2, 100_000, 0.5, "-")
    start = time.time() + 0.5
    process.stdin.write(f"{start}\n")
    report = json.loads(finish(process).stdout)
    assert time.time() >= start + 0.5
    assert (report["mode"], report["right"]) == ("periodic", True)
    assert 0 < report["kernels_per_s"] <= 2 * 6 / 0.5


def test_load_reports_a_missed_start_and_bad_arguments(gpurt):
    assert json.loads(gpurt("run", "--", LOAD, "hog", 9, 2, 3, 0.01, 1).stdout)["late"]
    assert "BLOCKS" in refused(gpurt, USAGE, "run", "--", LOAD, "hog", 1, 0, 1, 1)
    assert "usage" in refused(gpurt, USAGE, "run", "--", LOAD)
