# SPDX-License-Identifier: MIT
"""The examples of gpurt/loop.cuh: their results, and that they share a device as others do."""

import json
import os
import random
import socket
import struct
import subprocess
import sys
import time

import pytest
from harness import BUILD, ROOT, SANITIZERS, TIMEOUT_S, cpu_ticks, eventually, finish
from tenants import assert_first_wins

TWINS = ["sort", "particles", "stencil", "histogram", "search", "raycast"]
CHUNK = 64 << 10  # of loop-grep


def example(name):
    return BUILD / f"examples/loop-{name}"


def size(gpurt, name="particles", scale=1):
    """Many turns' work, in more blocks than the device holds."""
    blocks, steps = (3000, 400) if gpurt.on_gpu else (11, 12)
    return "--blocks", blocks, "--steps", scale * (steps // 6 if name == "sort" else steps)


def report(result):
    fields = json.loads(result.stdout)
    assert fields["right"]
    return fields


@pytest.mark.any_device
@pytest.mark.parametrize("name", TWINS)
def test_port_computes_what_its_twin_does_however_often_it_is_stopped(gpurt, name):
    # By ioctl a turn is one slice, and beside another tenant that is short.
    with Server(gpurt):
        for scale in 1, 4, 16:  # a faster machine needs more work to be stopped as often
            words = example(name), *size(gpurt, name, scale)
            plain = report(gpurt("run", "--", *words, "--plain"))
            ported = report(gpurt("run", "--submit", "ioctl", "--", *words))
            assert ported["digest"] == plain["digest"]
            if ported["resumed"] > 3:
                return
    pytest.fail(f"it was hardly ever stopped: {ported}")


def together(gpurt, seconds, *commands):
    """Starts `gpurt run COMMAND` for each, at one time, and returns their reports."""
    processes = [gpurt.start("run", *command, "--seconds", seconds, "--wait", stdin=subprocess.PIPE)
                 for command in commands]
    for process in processes:
        assert process.stdout.readline() == "ready\n"
    for process in processes:
        print(time.time(), file=process.stdin, flush=True)
    return [report(finish(process)) for process in processes]


@pytest.mark.any_device
@pytest.mark.parametrize("winner", ["ported", "plain"])
def test_shares_hold_between_a_port_and_an_unmodified_program(gpurt, winner):
    words = "--", example("particles"), *size(gpurt)
    shares = {"ported": 10, "plain": 10, winner: 90}

    def race():
        ported, plain = together(gpurt, 2, ("--share", shares["ported"], *words),
                                 ("--share", shares["plain"], *words, "--plain"))
        assert ported["digest"] == plain["digest"]
        rates = {"ported": ported["runs_per_s"], "plain": plain["runs_per_s"]}
        return rates.pop(winner), *rates.values()

    assert_first_wins(race, 2)


@pytest.mark.any_device
def test_turn_lasts_until_someone_more_urgent_comes(gpurt):
    gpurt("create", "long")
    blocks, job = (30000, (400, 1056, 20)) if gpurt.on_gpu else (8, (100 if SANITIZERS else 2000, 4, 2))
    words = "--vgpu", "long", "--", example("particles"), "--blocks", blocks, "--steps", 200
    alone = report(gpurt("run", *words))
    urgent = gpurt.start("run", "--priority", 10, "--", BUILD / "bin/gpurt-load", "periodic", *job, 5000, 60)
    eventually(lambda: any(vgpu["priority"] and vgpu["gpu_time_ns"] for vgpu in gpurt.vgpus().values()))
    beside = report(gpurt("run", *words))
    urgent.kill()
    assert beside["digest"] == alone["digest"]
    assert beside["turns"] > 2 * alone["turns"]
    assert gpurt.vgpus()["long"]["preemptions"] > 0


def lines_of(count, seed):
    pick = random.Random(seed)
    return b"".join(bytes(pick.choices(b"abn ", k=pick.randrange(60))) + b"\n" for _ in range(count))


def grep_agrees(gpurt, word, path, *options):
    expected = subprocess.run(["grep", "-c", "-F", "-e", word, path], capture_output=True, text=True,
                              env={"LC_ALL": "C", "PATH": os.environ["PATH"]}).stdout
    assert gpurt("run", *options, "--", example("grep"), word, path).stdout == expected
    return int(expected)


TEXTS = {
    "empty": ("nab", b"", 0),
    "no last newline": ("nab", b"nab\n\nban\nnab nab", 2),
    "cut short": ("nab", b"nab\nna", 1),
    "empty word": ("", b"\n\nx\n" * CHUNK + b"y", 3 * CHUNK + 1),
    "across chunks": ("nab", b"".join(b"\n" * (CHUNK - 1 - i % 3) + b"nab" for i in range(40)), 40),
    "one long line": ("nab", b"nab" + b"." * 40 * CHUNK + b"nab\n" + b"." * CHUNK + b"nab", 2),
    "binary": ("nab", b"nab\0nab\xff\nn\0ab\n", 2),
}


@pytest.mark.any_device
@pytest.mark.parametrize("case", TEXTS)
def test_grep_agrees_with_grep(gpurt, tmp_path, case):
    word, text, count = TEXTS[case]
    (tmp_path / "text").write_bytes(text)
    assert grep_agrees(gpurt, word, tmp_path / "text") == count


@pytest.mark.any_device
def test_grep_reads_a_file_larger_than_its_quota(gpurt, tmp_path):
    quota = 1 << 30 if gpurt.on_gpu else 6 << 20  # a card charges for the context too
    text = lines_of(5000, seed=1)
    with open(tmp_path / "text", "wb") as file:
        while file.tell() <= quota:
            file.write(text)
    assert grep_agrees(gpurt, "banana", tmp_path / "text", "--memory", quota) > 100


def test_grep_reads_a_file_that_has_no_size(gpurt):
    assert grep_agrees(gpurt, "nodev", "/proc/filesystems") > 0


@pytest.mark.parametrize("name, words, status, message", [
    ("grep", ["a", "/nonexistent"], 1, "/nonexistent: No such file or directory"),
    ("grep", ["a", "/proc"], 1, "/proc: Is a directory"),
    ("grep", ["a\nb", "/proc/filesystems"], 2, "WORD must be one line"),
    ("sort", ["--blocks", "0"], 2, "bad value '0' for --blocks"),
    ("matmul-server", ["0", "10", "nowhere"], 1, "cannot listen on nowhere, port 0: Invalid argument"),
    ("matmul-client", ["1", "513"], 2, "bad value '513' for ORDER")])
def test_bad_input_is_named(gpurt, name, words, status, message):
    result = gpurt("run", "--", example(name), *words, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


class Server:
    def __init__(self, gpurt, patience_ms=60000):
        self.gpurt = gpurt
        gpurt("create", "server")
        self.process = gpurt.start("run", "--vgpu", "server", "--", example("matmul-server"), 0, patience_ms)
        self.port = int(self.process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.process.poll() is None
        self.process.kill()

    def connect(self, message=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(message)
        return connection

    def client(self, order, requests=1):
        return self.gpurt.start("run", "--", example("matmul-client"), self.port, order, requests)


REQUEST = struct.pack("<I8f", 2, 1, 2, 3, 4, 5, 6, 7, 8)
ANSWER = struct.pack("<4f", 19, 22, 43, 50)


@pytest.mark.any_device
def test_server_multiplies_for_several_clients(gpurt):
    with Server(gpurt) as server:
        for client in [server.client(order, 3) for order in (1, 17, 65, 512 if gpurt.on_gpu else 130)]:
            assert report(finish(client))["requests"] == 3


@pytest.mark.any_device
def test_server_outlives_clients_that_disconnect_or_talk_nonsense(gpurt):
    with Server(gpurt) as server:
        for length in [0, 2, 4, 20, len(REQUEST)] * 8:
            for linger in (0, 1):  # which closes with a reset
                with server.connect(REQUEST[:length]) as connection:
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", linger, 0))
        for order in (0, 513, 2**32 - 1):
            with server.connect(struct.pack("<I", order)) as connection:
                assert connection.recv(1) == b""
        with server.connect(REQUEST * 2) as connection:
            assert connection.makefile("rb").read(2 * len(ANSWER)) == 2 * ANSWER


@pytest.mark.any_device
def test_stalled_clients_hold_up_nobody(gpurt):
    with Server(gpurt) as server:
        stalled = [server.connect(REQUEST[:length]) for length in range(15)]
        report(finish(server.client(8)))
        for length, connection in enumerate(stalled):
            with connection:
                connection.sendall(REQUEST[length:])
                assert connection.recv(len(ANSWER), socket.MSG_WAITALL) == ANSWER


@pytest.mark.any_device
def test_server_drops_stalled_clients_to_seat_others(gpurt):
    with Server(gpurt, patience_ms=500) as server:
        stalled = [server.connect(REQUEST[:length]) for length in range(20)]
        with server.connect(REQUEST) as connection:
            assert connection.recv(len(ANSWER), socket.MSG_WAITALL) == ANSWER
        for connection in stalled:
            with connection:
                assert connection.recv(1) == b""


@pytest.mark.any_device
def test_idle_server_launches_nothing_and_sleeps(gpurt):
    def usage():
        vgpu = gpurt.vgpus()["server"]
        return vgpu["gpu_time_ns"], cpu_ticks(vgpu["contexts"][0]["pid"]) / os.sysconf("SC_CLK_TCK")

    def is_idle():
        before = usage()
        time.sleep(3)
        after = usage()
        return after[0] == before[0] > 0 and after[1] - before[1] < 0.025

    with Server(gpurt) as server, server.connect(REQUEST) as connection:
        assert connection.recv(len(ANSWER), socket.MSG_WAITALL) == ANSWER
        eventually(is_idle, 20)


def test_benchmark_gives_a_figure_for_each_target(gpurt):
    report = subprocess.run([sys.executable, ROOT / "tools/bench/loop/measure.py", BUILD, "--scale", "0.1"],
                            env=gpurt.env, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert report.returncode == 0, report.stderr
    device, *figures = report.stdout.splitlines()
    assert device.endswith("the targets are for a real GPU")
    assert len(figures) == 13 and all(line.endswith(("met", "MISSED")) for line in figures)
