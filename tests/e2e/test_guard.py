# SPDX-License-Identifier: MIT
"""gpurt guard. A stand-in for NVML lists processes that each test has started, and no others."""

import os
import re
import shutil
import signal
import subprocess
import time

import pytest
import raw
from harness import BUILD, eventually
from tenants import Tenant

GRACE_S = 1
KILL = f'action = "kill"\ngrace = "{GRACE_S}s"\n'
UNSHARE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]

kills = pytest.mark.skipif(os.stat("/proc/self/ns/pid").st_ino != 0xEFFFFFFC,
                           reason="the guard kills only in the host's pid namespace")


class Node:
    def __init__(self, gpurt):
        self.gpurt, self.file, self.log = gpurt, gpurt.dir / "node.toml", gpurt.dir / "log"
        self.env = {"LD_LIBRARY_PATH": str(BUILD / "tests/stand-in-list"), "STAND_IN_COMPUTE": str(gpurt.dir / "list")}
        gpurt.env["GPURT_CPU_DEVICES"] = "2"
        gpurt("devices")

    def replace(self, name, text):
        (self.gpurt.dir / "next").write_text(text)
        (self.gpurt.dir / "next").rename(self.gpurt.dir / name)

    def rules(self, text):
        self.replace("node.toml", "[bypass]\n" + text)

    def show(self, *processes):
        """Has NVML list them on every device."""
        self.replace("list", "".join(f"{process.pid} 1\n" for process in processes))

    def sleeper(self, name=None, **options):
        program = shutil.copy(shutil.which("sleep"), self.gpurt.dir / name) if name else "sleep"
        self.gpurt.processes.append(subprocess.Popen([program, "600"], **options))
        return self.gpurt.processes[-1]

    def attached(self):
        """A process on device 1 that has none of gpurt's library."""
        def attach():
            file = raw.File(str(self.gpurt.socket), "default.1")
            file("ATTACH")
            os.dup2(file.socket.fileno(), 0)
        return self.sleeper(preexec_fn=attach)

    def once(self):
        return self.gpurt("guard", "--once", self.file, env=self.env, check=False)

    def serve(self):
        with open(self.log, "w") as log:
            self.gpurt.start("guard", self.file, env=self.env, stdout=log, stderr=log)

    def await_log(self, text):
        eventually(lambda: text in self.log.read_text())


@pytest.fixture
def node(gpurt):
    return Node(gpurt)


def reported(text):
    return [int(pid) for pid in re.findall(r"^pid (\d+) .*bypasses gpurt", text, re.MULTILINE)]


def alive(*processes):
    return all(process.poll() is None for process in processes)


def killed(process):
    return process.wait(timeout=60) == -signal.SIGKILL


def test_once_reports_and_says_so_by_its_status(node):
    tenant, stranger = node.attached(), node.sleeper("a\x1b[2J\nb")
    node.rules("")
    node.show(tenant)
    assert (node.once().returncode, node.once().stdout) == (0, "")
    node.show(tenant, stranger)
    run = node.once()
    assert (run.returncode, reported(run.stdout)) == (3, [stranger.pid])
    assert "/a?[2J?b) bypasses gpurt on device 0" in run.stdout and alive(stranger)


def test_once_fails_where_it_cannot_look(node):
    node.rules("grace = 1")
    assert "node.toml:2: bad value '1' for grace" in node.once().stderr
    node.rules("[vgpu.a]\nuser = 'no concern of the guard'")
    node.replace("list", "lost")
    assert node.once().returncode == 1
    node.gpurt.stop_daemon()
    assert (node.once().returncode, node.once().stderr) == (1, "gpurt: no arbiter is running\n")


def test_each_is_reported_once(node):
    first, second = node.sleeper(), node.sleeper()
    node.rules(f'grace = "{GRACE_S}s"')
    node.show(first)
    node.serve()
    node.await_log("bypasses")
    node.replace("list", "lost")
    node.await_log("knows no GPU")
    node.show(first, second)
    node.await_log(f"pid {second.pid} ")
    time.sleep(1.5 * GRACE_S)
    assert reported(node.log.read_text()) == [first.pid, second.pid] and alive(first, second)


@kills
def test_only_the_stranger_is_killed(node):
    tenant, unlisted, server = node.attached(), node.sleeper(), node.sleeper("Xorg")
    by_name, by_path, stranger = node.sleeper("a-rather-long-monitor"), node.sleeper("probe"), node.sleeper("stray")
    starting = node.sleeper(env={"LD_PRELOAD": str(BUILD / "lib/libcuda.so.1")})
    (node.gpurt.dir / "link").symlink_to("probe")
    (node.gpurt.dir / "a-rather-long-monitor").unlink()  # as by an upgrade
    node.rules(KILL + f'exempt-programs = ["a-rather-long-monitor", "{node.gpurt.dir}/link", "/opt/stray"]')
    node.show(tenant, server, by_name, by_path, starting, stranger)

    began = time.monotonic()
    run = node.once()
    assert killed(stranger) and time.monotonic() - began >= GRACE_S
    assert alive(tenant, unlisted, server, by_name, by_path, starting)
    assert sorted(reported(run.stdout)) == sorted([server.pid, starting.pid, stranger.pid])
    assert re.findall(r"^killed pid (\d+)", run.stdout, re.MULTILINE) == [str(stranger.pid)]


@kills
def test_a_program_under_gpurt_goes_on(node):
    tenant, stranger = Tenant(node.gpurt, "", "hog", "plain").go(), node.sleeper()
    tenant.advance(1)
    node.rules(KILL)
    node.show(tenant.process, stranger)
    assert reported(node.once().stdout) == [stranger.pid] and killed(stranger)
    tenant.advance(1)


def test_an_exempt_user_is_left_alone(node):
    process = node.sleeper()
    node.rules(KILL + f"exempt-users = [{os.getuid()}]")
    node.show(process)
    assert node.once().returncode == 0 and alive(process)


@kills
def test_a_tenant_that_is_stopped_across_a_restart_lives(node):
    tenant, stranger = Tenant(node.gpurt, "", "hog", "plain").go(), node.sleeper()
    tenant.advance()
    tenant.process.send_signal(signal.SIGSTOP)
    node.gpurt.stop_daemon()
    node.rules(KILL)
    node.show(tenant.process, stranger)
    node.serve()
    node.await_log("no arbiter is running; waiting")
    time.sleep(1.5 * GRACE_S)
    assert alive(stranger)

    node.gpurt.start_daemon()
    node.gpurt("devices")
    assert killed(stranger)
    node.await_log("it has loaded gpurt, and may yet attach")
    tenant.process.send_signal(signal.SIGCONT)
    tenant.advance()


@kills
@pytest.mark.parametrize("doubt", ["query", "absence", "file"])
def test_the_grace_starts_again_after_a_doubt(node, doubt):
    stranger, marker = node.sleeper(), node.sleeper()
    rules = f'action = "kill"\ngrace = "{3 * GRACE_S}s"'
    node.rules(rules)
    node.show(stranger)
    node.serve()
    node.await_log("killing it after 3s")
    if doubt == "query":
        node.replace("list", f"{stranger.pid} 1 lost")
        node.await_log("knows no GPU")
    elif doubt == "absence":
        node.show(marker)
        node.await_log(f"pid {marker.pid} ")
    else:
        node.rules(rules + "\nexempt-programs = [sleep]")
        node.await_log('node.toml:4: text needs quotes: write "sleep"; only reporting')

    resumed = time.monotonic()
    node.show(stranger)
    if doubt == "file":
        node.rules(rules)
    assert killed(stranger) and time.monotonic() - resumed >= 3 * GRACE_S


def test_nobody_is_blamed_if_nvml_does_not_know_the_tenants(node):
    Tenant(node.gpurt, "", "hog", "plain").go().advance()
    tenant, others = node.attached(), [node.sleeper(), node.sleeper()]
    node.rules(KILL)
    node.show(*others)
    run = node.once()
    assert "device 0 has 1 more" in run.stdout and reported(run.stdout) == [] and alive(tenant, *others)


@pytest.mark.parametrize("inside", ["guard", "daemon"])
def test_nobody_is_killed_across_pid_namespaces(node, inside):
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a pid namespace here")
    gpurt = node.gpurt
    node.rules(KILL)
    if inside == "guard":
        script = 'sleep 600 & echo $! 1 >"$STAND_IN_COMPUTE"; "$0" guard --once "$1"; kill -0 $!'
        said = subprocess.run([*UNSHARE, "sh", "-c", script, BUILD / "bin/gpurt", node.file], text=True, check=True,
                              env=gpurt.env | node.env, capture_output=True, timeout=60).stdout
    else:
        path = gpurt.dir / "contained"
        gpurt.env["GPURT_SOCKET"] = str(path)
        gpurt.processes.append(subprocess.Popen([*UNSHARE, BUILD / "bin/gpurtd"], env=gpurt.env))
        eventually(path.exists)
        gpurt("devices")
        node.show(process := node.sleeper())
        said = node.once().stdout
        assert alive(process)
    assert "never killed, since the pid may be of another namespace" in said
