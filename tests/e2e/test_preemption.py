# SPDX-License-Identifier: MIT
"""Long kernels are stopped half-way, at random times, and compute what they do undisturbed."""

import contextlib
import os
import subprocess

import pytest
from harness import BUILD, eventually, finish

# Each kernel's arguments, and whether it gets flushed and switched. None leaves that to chance.
VICTIMS = {
    "copying": (True, True),
    "copying aliased": (True, True),
    "in_place": (True, True),
    "atomics": (True, True),
    "shared": (True, True),
    "divergent": (True, True),
    "warps": (True, True),
    "warps aliased": (False, True),
    "tiled": (True, True),
    "shuffled": (True, True),
    "variables": (None, True),
    "counting": (False, False),
}
STOPS = int(os.environ.get("GPURT_TEST_STOPS", 1000))  # for each technique, over all kernels


@contextlib.contextmanager
def running(gpurt, vgpu, *arguments, submit="gate"):
    program = BUILD / "tests/cuda" / ("preempted-static" if gpurt.on_gpu else "preempted")
    process = gpurt.start("run", "--vgpu", vgpu, "--submit", submit, "--", program, *arguments,
                          stdin=subprocess.PIPE)
    assert process.stdout.readline() == "ready\n", finish(process)
    yield process
    assert "gpurt: the kernel" not in finish(process).stderr


def counters_of(gpurt, victim, done, submit="gate", role="victim"):
    """Preempts the victim until `done` holds of its counters. It checks each of its results."""
    kernel, *options = victim.split()
    size, gap_us = ((6000, 20000), 1500) if gpurt.on_gpu else ((12, 4000), 3000)
    gpurt("create", "victim")
    with running(gpurt, "victim", role, kernel, *size, *options, submit=submit):
        with running(gpurt, "urgent", "urgent", gap_us):
            eventually(lambda: done(gpurt.vgpus()["victim"]), 5 if gpurt.on_gpu else 120)
    counters = gpurt.vgpus()["victim"]
    gpurt("remove", "victim")
    return counters


@pytest.fixture
def urgent(gpurt):
    gpurt("create", "urgent", "--priority", 10, "--latency", "100us")


@pytest.mark.any_device
@pytest.mark.parametrize("way", ["drain", "flush", "switch", "auto"])
def test_results_do_not_depend_on_preemption(gpurt, urgent, way):
    gpurt("policy", "--param", f"preempt={way}")
    stops = STOPS / len(VICTIMS) / (4 if way == "auto" else 1)  # that only mixes the others
    for victim, (flushes, switches) in VICTIMS.items():
        expected = {"flushed_blocks": way == "flush" and flushes, "switched_blocks": way == "switch" and switches}
        counters = counters_of(gpurt, victim, lambda seen: seen["stops"] >= stops and all(
            seen[name] for name in expected if expected[name]))
        print(way, victim, {name: counters[name] for name in ("preemptions", "late_preemptions", "stops", *expected)})
        assert counters["preemptions"] > 0
        for name, wanted in expected.items():
            assert way == "auto" or wanted in (None, counters[name] > 0), (victim, name)


@pytest.mark.any_device
def test_streams_are_stopped_side_by_side(gpurt, urgent):
    counters_of(gpurt, "shared streams", lambda seen: seen["switched_blocks"] >= 30)


@pytest.mark.any_device
@pytest.mark.parametrize("company, stops", [("capture", 100), ("legacy", 1000), ("host_function", 100)])
def test_rounds_keep_the_promises_of_streams(gpurt, urgent, company, stops):
    counters_of(gpurt, company, lambda seen: seen["stops"] >= stops, role="beside")


@pytest.mark.any_device
def test_streams_do_not_share_a_copy_of_the_constants(gpurt, urgent):
    counters_of(gpurt, "variables streams", lambda seen: seen["switched_blocks"] >= 10)


@pytest.mark.any_device
@pytest.mark.parametrize("victim, way, submit", [
    ("copying", "off", "gate"), ("chained", "auto", "gate"), ("copying", "auto", "ioctl")])
def test_what_runs_unchanged_misses_the_bound(gpurt, urgent, victim, way, submit):
    gpurt("policy", "--param", f"preempt={way}")
    counters = counters_of(gpurt, victim, lambda seen: seen["gpu_time_ns"] > 3e8 and seen["late_preemptions"],
                           submit)
    assert counters["stops"] == 0
    assert counters["preemption_time_ns"] > 1e5 * counters["late_preemptions"]


def test_trace_shows_requests_and_missed_bounds(gpurt, urgent, tmp_path):
    gpurt("policy", "--param", "preempt=drain")
    tracer = gpurt.start("trace", "-o", tmp_path / "trace.csv", "--", "sh", "-c", "echo; cat", stdin=subprocess.PIPE)
    tracer.stdout.readline()
    counters = counters_of(gpurt, "copying", lambda seen: seen["stops"] and seen["late_preemptions"])
    finish(tracer)
    events = (tmp_path / "trace.csv").read_text()
    assert (events.count(",stop,"), events.count(",late,")) == (counters["preemptions"], counters["late_preemptions"])


@pytest.mark.parametrize("how", [[], ["--full"]])
def test_a_stopped_kernel_is_finished_before_its_memory_leaves(gpurt, urgent, how):
    gpurt("create", "victim", "--swappable")
    with running(gpurt, "victim", "victim", "in_place", 12, 4000), running(gpurt, "urgent", "urgent", 3000):
        for _ in range(3):
            before = gpurt.vgpus()["victim"]
            eventually(lambda: gpurt.vgpus()["victim"]["switched_blocks"] > before["switched_blocks"])
            gpurt("suspend", *how, before["contexts"][0]["pid"])
            gpurt("resume", before["contexts"][0]["pid"])
        assert gpurt.vgpus()["victim"]["swapped_out"] > 0


def test_cache_is_used_and_a_damaged_entry_is_replaced(gpurt, urgent):
    def entries():
        counters_of(gpurt, "variables", lambda seen: seen["switched_blocks"])
        return {path: (path.stat().st_ino, path.read_bytes()) for path in (gpurt.dir / "cache").iterdir()}

    gpurt("policy", "--param", "preempt=switch")
    first = entries()
    assert len(first) == 1
    assert entries() == first

    (path, (_, contents)), = first.items()
    path.write_bytes(contents.replace(b"add.", b"sub."))
    assert entries()[path][1] == contents
