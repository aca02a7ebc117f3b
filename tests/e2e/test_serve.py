# SPDX-License-Identifier: MIT
"""`gpurt serve`, with clients on the same machine. test_guests.py has real guests."""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest
from allocator import Allocator, CudaError, OutOfMemory
from harness import BUILD, MIB, cpu_ticks, eventually, finish
from serving import Server
from tenants import Tenant, assert_outruns

pytestmark = pytest.mark.any_device
WAYS = pytest.mark.parametrize("way", ["window", "tcp"])
DEVICE_UNAVAILABLE = 46
NO_DEVICE = 100
NOT_SUPPORTED = 801


@pytest.fixture
def server(gpurt):
    gpurt("create", "guest")
    return Server(gpurt, "--vgpu", "guest")


def client(gpurt, server, way):
    return Allocator(gpurt, "default", env=server.env(way))


@WAYS
def test_work_is_right_and_charged_to_the_servers_vgpu(gpurt, server, way):
    result = gpurt("run", "--", BUILD / "bin/gpurt-load", "hog", 100, 16, 4, 0.2, env=server.env(way))
    answer = json.loads(result.stdout)
    assert answer["right"] and answer["device"].startswith("remote ")
    assert result.stderr == ""
    assert gpurt.vgpus()["guest"]["gpu_time_ns"] > 0
    assert gpurt.vgpus()["default.0"]["gpu_time_ns"] == 0


def test_each_connection_has_a_process_that_submits_by_ioctl(gpurt, server):
    clients = [client(gpurt, server, way) for way in ("window", "window", "tcp")]
    for each in clients:
        each.paint(each.plain(MIB), MIB)
    contexts = gpurt.vgpus()["guest"]["contexts"]
    assert len({context["pid"] for context in contexts}) == 3
    assert {context["submit"] for context in contexts} == {"ioctl"}


def test_settings_make_a_vgpu_on_the_device_of_that_server(gpurt, server):
    for way in "window", "tcp":
        Tenant(gpurt, "--share 7", "hog", "plain", env=server.env(way))
    made = [vgpu for vgpu in gpurt.vgpus().values() if vgpu["transient"]]
    assert [len(vgpu["contexts"]) for vgpu in made] == [1, 1]
    assert made[0]["device"] != made[1]["device"]


def test_servers_get_their_shares(gpurt):
    hogs = []
    for name, share in ("a", 800), ("b", 200):
        gpurt("create", name, "--share", share)
        server = Server(gpurt, "--vgpu", name, name=name)
        hogs.append(Tenant(gpurt, "", "hog", "plain", env=server.env("window")))
    assert_outruns(hogs[0].go(), hogs[1].go(), 2)


@WAYS
def test_quota_holds_over_all_connections(gpurt, server, way):
    first, second = (client(gpurt, server, way) for _ in range(2))
    gpurt("set", "guest", "--memory", gpurt.vgpus()["guest"]["memory_used"] + 100 * MIB)
    address = first.plain(64 * MIB)
    with pytest.raises(OutOfMemory):
        second.plain(64 * MIB)
    first.free(address)
    assert second.plain(64 * MIB)


@WAYS
def test_client_that_dies_frees_all(gpurt, server, way):
    dying = client(gpurt, server, way)
    dying.plain(64 * MIB)
    dying.stall() if way == "window" else dying.synchronize_stream()
    assert gpurt.vgpus()["guest"]["memory_used"] >= 64 * MIB
    dying.process.kill()
    eventually(lambda: not server.helpers())
    eventually(lambda: gpurt.vgpus()["guest"]["memory_used"] == 0)


@WAYS
@pytest.mark.parametrize("victim", ["server", "worker"])
def test_server_that_dies_gives_an_error(gpurt, server, way, victim):
    orphan = client(gpurt, server, way)
    address = orphan.plain(MIB)
    eventually(lambda: len(gpurt.vgpus()["guest"]["contexts"]) == 1)  # `gpurt run` had one too
    [context] = gpurt.vgpus()["guest"]["contexts"]
    os.kill(server.process.pid if victim == "server" else context["pid"], signal.SIGKILL)
    with pytest.raises(CudaError, match=str(DEVICE_UNAVAILABLE)):
        eventually(lambda: orphan.paint(address, MIB))
    assert "lost the server" in orphan.finish()


def test_server_that_dies_ends_a_wait(gpurt, server):
    orphan = client(gpurt, server, "window")
    orphan.stall()
    orphan.send("synchronize_stream")
    server.process.kill()
    with pytest.raises(CudaError, match=str(DEVICE_UNAVAILABLE)):
        orphan.receive()


@WAYS
def test_fault_ends_only_its_own_connection(gpurt, server, way):
    bystander = client(gpurt, server, way)
    address = bystander.plain(MIB)
    Tenant(gpurt, "", "fault", env=server.env(way)).finish()
    bystander.paint(address, MIB)
    assert bystander.survey(address, MIB) == MIB


@WAYS
def test_idle_server_does_not_spin(gpurt, server, way):
    idle = client(gpurt, server, way)
    idle.paint(idle.plain(MIB), MIB)
    eventually(lambda: len(server.helpers()) == (2 if way == "window" else 1))  # not `gpurt run`'s
    pids = [server.process.pid, *server.helpers()]
    time.sleep(0.2)
    before = sum(map(cpu_ticks, pids))
    time.sleep(1)
    assert sum(map(cpu_ticks, pids)) - before < 0.1 * os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("call", ["managed", "array", "handle", "pooled"])
def test_what_the_protocol_lacks_is_refused_by_name(gpurt, server, call):
    refused = client(gpurt, server, "window")
    with pytest.raises(CudaError, match=str(NOT_SUPPORTED)):
        refused.ask(call, 2 * MIB)
    assert " cu" in refused.finish()


def test_static_runtime_is_refused_by_name(gpurt, server):
    result = gpurt("run", "--", BUILD / "tests/cuda/tenant-static", "held", check=False,
                   env=server.env("window"))
    assert result.returncode == 1
    assert "tenant-static" in result.stderr and "-cudart shared" in result.stderr


@pytest.mark.parametrize("way", ["window", "tcp", "funnel"])
def test_program_can_hide_the_device(gpurt, server, way):
    options, env = (["--funnel"], {}) if way == "funnel" else ([], server.env(way))
    code = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    for visible, expected in ("", NO_DEVICE), ("-1", NO_DEVICE), ("0", 0):
        result = gpurt("run", *options, "--", "env", f"CUDA_VISIBLE_DEVICES={visible}",
                       sys.executable, "-c", code, env=env)
        assert (int(result.stdout), result.stderr) == (expected, ""), visible


def test_no_network_address_unless_told(gpurt):
    server = gpurt.start("serve", "--socket", gpurt.dir / "serve", "--trust")
    assert server.stderr.readline() == f"gpurt serve: listening on {gpurt.dir}/serve\n"
    held = {fd.readlink().name for fd in Path(f"/proc/{server.pid}/fd").iterdir()}
    sockets = {name for name in held if name.startswith("socket:")}
    local = {f"socket:[{line.split()[6]}]" for line in Path("/proc/net/unix").open()}
    assert sockets and sockets <= local
    assert (gpurt.dir / "serve").stat().st_mode & 0o077 == 0
    server.terminate()
    finish(server)
    assert not (gpurt.dir / "serve").exists()


def test_connections_past_the_limit_are_refused(server):
    connections = [socket.create_connection(("127.0.0.1", server.port), 60) for _ in range(65)]
    assert connections[-1].recv(1) == b""
    assert "there are 64 already" in server.process.stderr.readline()
    for connection in connections:
        connection.close()
    eventually(lambda: not server.helpers())


@pytest.mark.parametrize("words, cause", [
    ("--window 100m", "power of two"),
    ("--window 1m", "64m"),
    ("--vgpu absent", "absent"),
    ("--listen 127.0.0.1", "HOST:PORT"),
    ("--listen 127.0.0.1:70000", "HOST:PORT"),
])
def test_bad_option_is_named(gpurt, words, cause):
    result = gpurt("serve", "--socket", gpurt.dir / "serve", "--trust", *words.split(), check=False)
    assert result.returncode != 0 and cause in result.stderr


def test_socket_is_not_taken_from_a_server_or_a_file(gpurt, server):
    notes = gpurt.dir / "notes"
    notes.write_text("kept")
    for path in server.socket, notes:
        result = gpurt("serve", "--socket", path, "--trust", check=False)
        assert result.returncode != 0 and str(path) in result.stderr
    assert notes.read_text() == "kept"
    assert client(gpurt, server, "window").plain(MIB)


@pytest.mark.parametrize("driver, cause", [("remote", "ivshmem"), ("remote:absent", "gpurt serve")])
def test_client_without_a_server_says_so(gpurt, driver, cause):
    result = gpurt("run", "--", "true", check=False, env={"GPURT_DRIVER": driver}, cwd=gpurt.dir)
    assert result.returncode == 125 and cause in result.stderr
