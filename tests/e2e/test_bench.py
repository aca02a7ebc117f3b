# SPDX-License-Identifier: MIT
"""gpurt bench on the CPU device. Its windows are brief here, so no speed is asserted."""

import csv
import json
import os
import shlex
import shutil
import signal
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
from harness import BUILD, eventually, finish

RUN = shlex.join([str(BUILD / "bin/gpurt"), "run"])
BRIEF = "--seconds", 0.1, "--repeat", 1


def bench(gpurt, *args, **options):
    """The trials, by scenario and launcher."""
    results = json.loads(gpurt("bench", "--json", *args, **options).stdout)
    assert results["complete"]
    return {(trial["scenario"], trial["launcher"]): trial for trial in results["trials"]}


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_list_and_selection(gpurt):
    def listed(*words):
        return [line.split()[0] for line in gpurt("bench", "--list", *words).stdout.splitlines()[1:]]

    assert {"alone-short", "infer", "eight", "cap", "copy", "edf", "gdev-two-band"} < set(listed())
    assert listed("pageable", "periodic-1", "*-in") == ["pageable-in", "pageable-out", "periodic-1"]
    assert len(listed("gdev")) == 8


@pytest.mark.parametrize("words, cause", [
    ("nothing", "--list"),
    ("cap --seconds 0", "--seconds"),
    ("cap --launcher gate,other", "'other'"),
    ("cap --prefix env", "NAME=COMMAND"),
    ("cap --prefix gate=env", "taken"),
    ("cap --policy other", "unknown policy"),
    ("cap --param yield=1ms", "quantum"),
    ("cap --handover 1us", "--tasks"),
    ("cap --launcher none", "CPU device"),
    ("cap -o missing/out.json", "cannot write"),
    ("gdev --plots missing", "cannot write"),
    ("--tasks one.csv cap", "leave out"),
    ("--tasks one.csv --jobs ./one.csv", "overwrite"),
    ("--tasks many.csv", "too many"),
    ("--tasks slow.csv", "limit"),
])
def test_refusals_come_before_any_work(gpurt, tmp_path, words, cause):
    head = "name,period,gpu\n"
    (tmp_path / "one.csv").write_text(head + "a,10ms,1ms\n")
    (tmp_path / "many.csv").write_text(head + "".join(f"t{i},1s,1ms\n" for i in range(65)))
    (tmp_path / "slow.csv").write_text(head + "a,601s,1ms\n")
    result = gpurt("bench", *words.split(), check=False, cwd=tmp_path)
    assert result.returncode and cause in result.stderr and not result.stdout


def test_figures_follow_from_the_jobs(gpurt, tmp_path):
    del gpurt.env["GPURT_SOCKET"]
    trials = bench(gpurt, "short-short", "--seconds", 0.4, "--repeat", 2, "--launcher", "gate",
                   "--param", "quantum=2ms", "--jobs", tmp_path / "jobs.csv")
    trial = trials["short-short", "gate"]
    assert (trial["policy"], trial["params"]["quantum_ns"]) == ("fair", 2_000_000)
    assert trial["figures"]["first"]["median"] > 50
    jobs = rows(tmp_path / "jobs.csv")
    for repeat in 0, 1:
        windows = [tenant["windows"][repeat] for tenant in trial["tenants"]]
        parts = [each["together"]["jobs_per_s"] / each["solo"]["jobs_per_s"] for each in windows]
        assert trial["figures"]["used"]["values"][repeat] == pytest.approx(100 * sum(parts), 0.01)
        for tenant, window in enumerate(windows):
            own = [job for job in jobs if (int(job["repeat"]), int(job["tenant"])) == (repeat, tenant)]
            assert len(own) == window["jobs"]
            assert max(float(job["response_us"]) for job in own[1:] or own) == window["together"]["max_us"]


def test_each_kind_of_scenario_runs_and_the_policy_is_put_back(gpurt, tmp_path):
    gpurt("policy", "band", "--param", "yield=300us", "--param", "linger=1ms")
    before = gpurt("policy").stdout
    trials = bench(gpurt, "alone-empty", "infer", "periodic-1-period", "eight", "cap", "copy",
                   "pageable-out", "edf", "small", "halves", "gdev-two-fifo", "gdev-two-band", *BRIEF,
                   "--launcher", "gate", "--plots", tmp_path)
    assert gpurt("policy").stdout == before

    assert trials.pop(("infer", "gate"))["reason"] == "PyTorch needs a GPU"
    for trial in trials.values():
        assert trial["status"] == "done" and trial["figures"]
        assert all(window["right"] for tenant in trial["tenants"] for window in tenant["windows"])
    assert trials["edf", "gate"]["policy"] == "edf"
    assert [bool(tenant["budget_ns"]) for tenant in trials["edf", "gate"]["tenants"]] == [1] * 5 + [0]
    params = trials["gdev-two-band", "gate"]["params"]
    assert (params["queues"], params["yield_ns"], params["linger_ns"]) == (1, 300_000, 1_000_000)
    plot = set(ElementTree.parse(tmp_path / "gdev-two.svg").getroot().itertext())
    assert {"short", "long", "fifo, by gate", "band, by gate"} < plot


def test_each_kernel_of_the_preemption_study_computes_rightly(gpurt):
    trials = bench(gpurt, "preempt-*-switch", "stoppable-stream", "--seconds", 0.2, "--latency", "1ms")
    assert len(trials) == 9
    for trial in trials.values():
        assert trial["status"] == "done" and trial["params"]["preempt"] == (4 if "switch" in trial["scenario"] else 1)
        assert trial["tenants"][0]["latency_ns"] == 1e6
        assert all(window["right"] for tenant in trial["tenants"] for window in tenant["windows"])
    assert sum(trial["figures"].get("preemptions", {}).get("value", 0) for trial in trials.values()) > 0


def test_prefixes_learn_the_settings_and_fail_alone(gpurt, tmp_path):
    spy = f"spy=echo $BENCH_ROLE $BENCH_PRIORITY $BENCH_PERCENT >seen-$BENCH_TENANT; {RUN} --"
    liar = f'liar=lie() {{ {RUN} -- "$@" | sed -u s/true/false/; }}; lie'
    result = gpurt("bench", "periodic-1", *BRIEF, "--launcher", "dead,liar,spy", "-o", "out.json",
                   "--prefix", "dead=false", "--prefix", liar, "--prefix", spy,
                   cwd=tmp_path, check=False)
    assert result.returncode == 1
    dead, lying, spying = result.stdout.splitlines()[2:]
    assert "ended early" in dead and "wrong result" in lying and "others_keep" in spying
    trials = json.loads((tmp_path / "out.json").read_text())["trials"]
    assert [trial["status"] for trial in trials] == ["failed", "failed", "done"]
    assert (tmp_path / "seen-0").read_text() == "urgent 10 50\n"
    assert (tmp_path / "seen-1").read_text() == "background 0 50\n"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_an_ended_run_keeps_its_results_and_stops_mps(gpurt, tmp_path, ending):
    control = tmp_path / "nvidia-cuda-mps-control"
    control.write_text('#!/bin/sh\necho "${1:-$(cat)} $CUDA_MPS_PIPE_DIRECTORY" >>calls\n')
    control.chmod(0o755)
    stuck = tmp_path / "stuck"
    process = gpurt.start(
        "bench", "alone-empty", *BRIEF, "--policy", "fifo", "--launcher", "gate+mps,stuck",
        "--prefix", "stuck=echo $$ $BENCH_DIRECTORY >pid; mv pid stuck; exec sleep 300; :",
        "-o", "out.json", cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    eventually(stuck.exists)
    process.send_signal(ending)
    assert finish(process, check=False).returncode == -ending

    results = json.loads((tmp_path / "out.json").read_text())
    assert not results["complete"]
    [trial] = results["trials"]
    assert (trial["status"], trial["notes"]) == ("done", ["the driver reports no MPS"])
    start, stop = (line.split() for line in (tmp_path / "calls").read_text().splitlines())
    assert (start[0], stop) == ("-d", ["quit", start[1]])
    pid, directory = stuck.read_text().split()
    eventually(lambda: not alive(pid))
    scratch = Path(directory).parent
    if ending == signal.SIGTERM:
        assert gpurt("policy").stdout.startswith("fair")
        assert not scratch.exists()
    else:
        shutil.rmtree(scratch, ignore_errors=True)


def test_a_task_set_beside_its_simulation_and_bounds(gpurt, tmp_path):
    name = '=<b>"é" $x'
    tasks = tmp_path / "tasks.csv"
    tasks.write_text('name,period,gpu,cpu,copy,offset,jitter\n'
                     '"=<b>""é"" $x",20ms,2ms,1ms,500us,3ms,1ms\nslow,50ms,5ms,,,,\n')
    device = "--policy", "edf", "--slice", "500us", "--handover", "20us", "--param", "overhead=1ms"
    trial = bench(gpurt, "--tasks", tasks, "--seconds", 0.3, "--jobs", tmp_path / "jobs.csv",
                  *device)["tasks", "gate"]
    assert trial["params"]["slice_ns"] == 500_000

    simulated = json.loads(gpurt("sim", tasks, "--duration", "300ms", "--json", *device).stdout)
    assert [task["name"] for task in trial["tasks"]] == [name, "slow"]
    for task, alone in zip(trial["tasks"], simulated["tasks"]):
        assert task["simulated_us"] == alone["max_response_us"] <= task["bound_us"]
        assert 0 < task["p99_us"] <= task["max_us"]

    first = [job for job in rows(tmp_path / "jobs.csv") if job["tenant"] == "0"]
    assert first[0]["name"] == "'" + name
    assert [float(job["release_us"]) for job in first] == [3000 + 20000 * i for i in range(len(first))]
    assert all(float(job["end_us"]) - float(job["start_us"]) > 1000 for job in first)


def serve(gpurt, request):
    process = gpurt.start("run", "--", BUILD / "bin/gpurt-load", "serve", stdin=-1)
    process.stdin.write(request + "\n")
    return finish(process, check=False)


def test_a_task_that_falls_behind_misses_the_jobs_that_it_never_began(gpurt):
    answer = json.loads(serve(gpurt, "kernels=1 cpu_ns=30000000 period_ns=10000000 "
                                     "deadline_ns=10000000 length_ns=100000000").stdout)
    assert answer["missed"] == 10 and len(answer["jobs"]) <= 4


@pytest.mark.parametrize("request_line", ["colour=1", "iters", "iters=-1", "iters=0", "deadline_ns=1"])
def test_a_bad_request_is_named(gpurt, request_line):
    result = serve(gpurt, request_line)
    assert result.returncode == 1 and request_line in result.stderr
