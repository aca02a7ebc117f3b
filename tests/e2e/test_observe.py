# SPDX-License-Identifier: MIT
"""gpurt trace, top and metrics, under the daemon."""

import csv
import fcntl
import http.client
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
from xml.etree import ElementTree

import pytest
from harness import BUILD, eventually, finish
from raw import Context

GPURT = BUILD / "bin/gpurt"
LOAD = [BUILD / "bin/gpurt-load", "hog", 10, 1, 1, 0.05]
STAND_IN = {"LD_LIBRARY_PATH": str(BUILD / "tests/stand-in-list")}
NASTY = b'\x1b[2J"\\\n\xc2\x9b\xff\xc3\xa9'
SECOND = 10**9


@pytest.fixture
def nasty_name():
    with open("/proc/self/comm", "rb") as file:
        before = file.read()[:-1]
    with open("/proc/self/comm", "wb") as file:
        file.write(NASTY)
    yield
    with open("/proc/self/comm", "wb") as file:
        file.write(before)


def rows(path):
    return [row for row in csv.DictReader(path.open()) if row["event"]]


def start_tracing(gpurt, path):
    tracer = gpurt.start("trace", "-o", path)
    assert "Ctrl-C" in tracer.stderr.readline()
    return tracer


def stop(tracer, number=signal.SIGINT):
    tracer.send_signal(number)
    return finish(tracer).stderr


def test_trace_follows_a_command_and_returns_its_status(gpurt, tmp_path):
    script = '"$@" >/dev/null; echo "$0"; exit 7'
    run = gpurt("trace", "-o", tmp_path / "t.csv", "--", "sh", "-c", script, "-o $x", *LOAD, check=False)
    events = rows(tmp_path / "t.csv")
    assert (run.returncode, run.stdout) == (7, "-o $x\n")
    assert f"recorded {len(events)} events" in run.stderr and "; 0 lost" in run.stderr
    compute = [event["event"] for event in events if event["engine"] == "compute"]
    assert compute[:2] == ["arrive", "grant"] and "done" in compute
    assert {event["vgpu"] for event in events} == {"default.0"}


def test_tracers_at_once_write_each_format(gpurt, tmp_path):
    tracers = [start_tracing(gpurt, tmp_path / f"t.{ending}") for ending in ("json", "svg", "csv")]
    gpurt("run", "--period", "10ms", "--", *LOAD)
    for tracer, number in zip(tracers, [signal.SIGINT, signal.SIGTERM, signal.SIGINT]):
        stop(tracer, number)

    name, = {event["vgpu"] for event in rows(tmp_path / "t.csv")}
    assert name.startswith("run-")  # it was gone before anything was written
    perfetto = json.loads((tmp_path / "t.json").read_text())
    assert {"running", "release"} <= {event["name"] for event in perfetto["traceEvents"]}
    assert perfetto["metadata"]["parameters"]["policy"] == "fair"
    assert name in "".join(ElementTree.parse(tmp_path / "t.svg").getroot().itertext())


def test_trace_shows_preemption_and_misses(gpurt, tmp_path):
    low, high = Context(gpurt, "low"), Context(gpurt, "high", "--priority", 1)
    low.start_work()
    tracer = start_tracing(gpurt, tmp_path / "t.csv")
    high.start_work()
    high.job(1, 2, 3)
    stop(tracer)
    story = [(event["vgpu"], event["event"]) for event in rows(tmp_path / "t.csv")]
    assert story.index(("low", "grant")) < story.index(("low", "preempt")) < story.index(("high", "grant"))
    assert ("high", "miss") in story


def test_trace_counts_what_it_loses(gpurt, tmp_path):
    context = Context(gpurt, "a")
    tracer = start_tracing(gpurt, tmp_path / "t.json")
    tracer.send_signal(signal.SIGSTOP)
    os.waitpid(tracer.pid, os.WUNTRACED)
    for left in reversed(range(20_000)):
        context.job(1, 2, 3, tag=int(not left))
    tracer.send_signal(signal.SIGCONT)
    recorded, lost = map(int, re.search(r"recorded (\d+) .*; (\d+) lost", stop(tracer)).groups())
    assert recorded + lost == 40_000 and lost > 0
    assert json.loads((tmp_path / "t.json").read_text())["metadata"]["lost_events"] == lost


def test_duration_ends_the_trace_and_signals_reach_the_command(gpurt, tmp_path):
    gpurt("trace", "-o", tmp_path / "a.csv", "--duration", "10ms")
    assert rows(tmp_path / "a.csv") == []

    tracer = gpurt.start("trace", "-o", tmp_path / "b.csv", "--duration", "10ms", "--", "sleep", 300)
    assert "recorded" in tracer.stderr.readline() and tracer.poll() is None
    tracer.terminate()
    assert finish(tracer, check=False).returncode == 128 + signal.SIGTERM


def test_trace_keeps_what_it_has_when_the_arbiter_goes(gpurt, tmp_path):
    tracer = start_tracing(gpurt, tmp_path / "t.json")
    gpurt.daemon.kill()
    run = finish(tracer, check=False)
    assert run.returncode == 125 and "has gone away" in run.stderr
    assert "traceEvents" in json.loads((tmp_path / "t.json").read_text())


@pytest.mark.parametrize("args, status, shown", [
    (["-o", "t.txt"], 2, ".json or .csv or .svg"),
    (["-o", "absent/t.csv"], 125, "cannot write"),
    (["-o", "t.csv", "--duration", "5"], 2, "--duration"),
    ([], 2, "--output"),
])
def test_bad_trace_runs_nothing(gpurt, tmp_path, args, status, shown):
    run = gpurt("trace", *args, "--", "touch", "ran", cwd=tmp_path, check=False)
    assert (run.returncode, list(tmp_path.iterdir())) == (status, [])
    assert shown in run.stderr


def table(gpurt, *args, **env):
    return gpurt("top", "--interval", "50ms", *args, env={"LC_ALL": "C.UTF-8", **env}).stdout


def test_top_prints_a_table(gpurt, nasty_name):
    big, small = Context(gpurt, "big", "--share", 75, "--memory", "1g"), Context(gpurt, "small", "--share", 25)
    big.start_work()
    small.start_work(tag=0)
    big.charge(3 << 20)
    big.job(1, 2, 1 + SECOND)
    big.job(1, 5, 3)

    text = table(gpurt)
    assert text.count("ASKED") == 1 and "policy fair" in text
    assert re.search(r"^big .*\] +75\.0% .* 3MiB/1GiB +1/2 +1s$", text, re.MULTILINE), text
    assert re.search(r"^small .*\] +25\.0% ", text, re.MULTILINE), text
    assert f'  {os.getpid()} ?[2J"\\???é ' in text
    assert table(gpurt, "--count", 2, LC_ALL="C").count("ASKED") == 2
    assert table(gpurt, LC_ALL="C").isascii()


def bypassers(gpurt, compute, graphics=()):
    env = {"STAND_IN_COMPUTE": " ".join(f"{pid} {5 << 20}" for pid in compute),
           "STAND_IN_GRAPHICS": " ".join(f"{pid} {2**64 - 1}" for pid in graphics), **STAND_IN}
    found = re.findall(r"^  (\S+) .*BYPASS +(\S+)$", table(gpurt, **env), re.MULTILINE)
    assert parse(gpurt("metrics", env=env).stdout)['device_bypassing_processes{device="0"}'] == len(found)
    return found


def test_bypassing_processes_are_marked(gpurt):
    tenant, me = Context(gpurt, "a"), os.getpid()
    assert bypassers(gpurt, [me]) == []
    assert bypassers(gpurt, [me, 1], graphics=[1, 2]) == [("1", "5MiB"), ("2", "?")]
    assert len(bypassers(gpurt, [me, *range(5_000_000, 5_000_100)])) == 100
    # As in a container, where NVML has other numbers for processes.
    assert bypassers(gpurt, [1]) == []
    assert bypassers(gpurt, [1, 2]) == bypassers(gpurt, [me, me]) == [("?", "?")]
    tenant.socket.close()


class Terminal:
    def __init__(self, gpurt, term="xterm"):
        self.master, slave = pty.openpty()
        self.seen = b""
        self.resize(24, 100)
        self.modes = termios.tcgetattr(self.master)
        gpurt.env.pop("COLUMNS", None), gpurt.env.pop("LINES", None)
        self.process = gpurt.start("top", "--interval", "20ms", stdin=slave, stdout=slave, env={"TERM": term})
        self.slave = slave

    def resize(self, lines, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HH4x", lines, columns))

    def expect(self, text):
        def shown():
            while select.select([self.master], [], [], 0)[0]:
                self.seen += os.read(self.master, 1 << 16)
            return text in self.seen
        eventually(shown)
        before, _, self.seen = self.seen.partition(text)
        return before


def test_top_in_a_terminal(gpurt):
    gpurt("create", "first")
    terminal = Terminal(gpurt)
    assert b"WORST" in terminal.expect(b"first")

    terminal.resize(4, 30)
    terminal.process.send_signal(signal.SIGWINCH)
    assert b"GOT" in terminal.expect(b"arrows scroll")

    gpurt.stop_daemon()
    terminal.expect(b"gone")
    terminal.resize(24, 100)
    terminal.process.send_signal(signal.SIGWINCH)
    gpurt.start_daemon()
    gpurt("create", "ZZZZ")
    terminal.expect(b"ZZZZ")

    os.write(terminal.master, b"q")
    assert finish(terminal.process).stderr == ""
    assert termios.tcgetattr(terminal.master) == terminal.modes


@pytest.mark.parametrize("term", ["dumb", "unheard-of"])
def test_top_on_a_terminal_that_cannot_draw(gpurt, term):
    terminal = Terminal(gpurt, term)
    assert b"\x1b" not in terminal.expect(b"default.0")
    assert "set TERM" in finish(terminal.process).stderr


def test_top_leaves_with_its_terminal(gpurt):
    terminal = Terminal(gpurt)
    terminal.expect(b"default.0")
    os.close(terminal.master)
    finish(terminal.process)


def test_batch_fails_when_the_arbiter_goes(gpurt):
    top = gpurt.start("top", "--batch", "--interval", "10ms")
    top.stdout.readline()
    gpurt.daemon.kill()
    run = finish(top, check=False)
    assert run.returncode == 1 and "has gone away" in run.stderr


def parse(text):
    """Checks the format, and returns the values by series, without the prefix."""
    label = r'[a-z]+="(?:[^"\\\n]|\\["\\n])*"'
    values, declared = {}, []
    assert text.endswith("\n")
    for line in text[:-1].split("\n"):
        if match := re.fullmatch(r"# TYPE gpurt_(\w+) (counter|gauge)", line):
            assert match[1] not in declared and match[1].endswith("_total") == (match[2] == "counter")
            declared.append(match[1])
        elif not line.startswith("# HELP "):
            match = re.fullmatch(rf"gpurt_((\w+)(?:\{{{label}(?:,{label})*\}})?) (\S+)", line)
            assert match and match[2] == declared[-1] and match[1] not in values, line
            values[match[1]] = float(match[3])
    return values


def test_metrics(gpurt, nasty_name):
    a = Context(gpurt, "a", "--share", 300, "--memory", "1g", "--period", "10ms")
    b = Context(gpurt, "b", "--cap", 10)
    a.charge(4096)
    a.job(1, 2, 1 + SECOND // 2)
    b.start_work()

    values = parse(gpurt("metrics").stdout)
    expected = {"share": 300, "asked_ratio": 0.75, "memory_used_bytes": 4096, "memory_max_bytes": 1 << 30,
                "period_seconds": 0.01, "jobs_total": 1, "missed_total": 1, "max_response_seconds": 0.5,
                "gpu_seconds_total": 0, "wait_seconds_total": 0, "processes": 1, "cap_ratio": None}
    assert {key: values.get(f'vgpu_{key}{{device="0",vgpu="a"}}') for key in expected} == expected
    assert values['vgpu_asked_ratio{device="0",vgpu="b"}'] == 0.1
    assert values['vgpu_gpu_seconds_total{device="0",vgpu="b"}'] > 0
    series, = (key for key in values if key.startswith('process_missed_total{device="0",vgpu="a"'))
    assert series.endswith(f'pid="{os.getpid()}",command="?[2J\\"\\\\\\n?\ufffdé"}}') and values[series] == 1


def test_metrics_are_served_on_loopback_and_outlive_the_arbiter(gpurt):
    gpurt("create", "a")
    server = gpurt.start("metrics", "--listen", 0)
    port = int(re.search(r"http://127\.0\.0\.1:(\d+)/metrics", server.stderr.readline())[1])

    def get(path):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.getheader("Content-Type"), response.read().decode()

    assert get("/metrics") == (200, "text/plain; version=0.0.4; charset=utf-8", gpurt("metrics").stdout)
    assert get("/other")[0] == 404
    assert f" 0100007F:{port:04X} 00000000:0000 0A " in open("/proc/net/tcp").read()
    assert "already in use" in gpurt("metrics", "--listen", f"127.0.0.1:{port}", check=False).stderr

    gpurt.stop_daemon(signal.SIGTERM)
    assert parse(get("/metrics")[2]) == {"up": 0}
    assert not gpurt.socket.exists()


@pytest.mark.parametrize("address", ["", "65536", "127.0.0.1", "127.0.0.1:", "::1:80", "-1"])
def test_bad_address(gpurt, address):
    run = gpurt("metrics", "--listen", address, check=False)
    assert run.returncode == 2 and "--listen" in run.stderr


def test_command_needs_neither_library():
    needed = subprocess.check_output(["readelf", "-d", GPURT], text=True)
    assert "libc.so" in needed and not re.search("curses|tinfo|httplib", needed)
