# SPDX-License-Identifier: MIT
"""The hooks for Slurm: with its real daemons, and with the output of releases that Debian lacks."""

import json
import time

import pytest
from harness import TENANT_ENV, USE_MODULE, eventually, finish
from node import GPURT, PREFIX, Node, ask, require
from tenants import Tenant, assert_outruns

GIB = 1 << 30
USER = 65534
HOOKS = PREFIX / "libexec/slurm"
LOAD = PREFIX / "bin/gpurt-load"
ALLOCATOR = PREFIX / "tests/cuda/allocator"
SITE = {"GPURT_DRIVER": "cpu", "GPURT_CPU_DEVICES": "2"}

# A guest has cgroup v2, and may be changed. Elsewhere Slurm is kept away from cgroups.
SLURM_CONF = f"""
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
SlurmctldLogFile=/var/log/slurmctld.log
SlurmdLogFile=/var/log/slurmd.log
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,requeue_delay=0
AuthInfo=cred_expire=5
MessageTimeout=100
MpiDefault=none
ProctrackType=proctrack/{"cgroup" if USE_MODULE else "pgid"}
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu,shard
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=8 Gres=gpu:2,shard:8
PartitionName=all Nodes=n1 Default=yes
Prolog=/etc/slurm/prolog
Epilog={HOOKS}/epilog
TaskProlog={HOOKS}/task-prolog
"""

# The file holds a prolog back, for tests of what happens meanwhile.
PROLOG = f"""#!/bin/sh
while [ -e /run/hold ]; do echo >/run/held; /bin/sleep 0.05; done
exec {HOOKS}/prolog
"""


class Cluster(Node):
    def boot(self):
        self.env.update(SITE)
        self.write("/etc/gpurt/slurm.env", "".join(f"{k}={v}\n" for k, v in SITE.items()))
        self.write("/etc/gpurt/gpurt.toml", "")
        self("rm", "-rf", "/etc/slurm", "/etc/munge")
        self.write("/etc/slurm/slurm.conf", SLURM_CONF)
        self.write("/etc/slurm/gres.conf", "Name=gpu File=/run/gpu[0-1]\nName=shard Count=8\n")
        self.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\n"
                   if USE_MODULE else "CgroupPlugin=cgroup/v1\n")
        self.write("/etc/slurm/prolog", PROLOG, 0o755)
        self.write("/var/log/gpurt-slurm.log", "")
        self("sh", "-ec", """mknod /run/gpu0 c 1 3; mknod /run/gpu1 c 1 5
            mkdir /etc/munge /run/munge /var/lib/munge /var/log/munge /var/spool/slurmctld
            mungekey; munged --force""")
        if USE_MODULE:
            self("sh", "-ec", """cd /sys/fs/cgroup; mkdir -p system.slice/slurmd.service
                echo +cpu +cpuset +memory | tee cgroup.subtree_control >system.slice/cgroup.subtree_control""")
        self.start_arbiter()
        self("slurmctld")
        join = "echo $$ >/sys/fs/cgroup/system.slice/slurmd.service/cgroup.procs;" * USE_MODULE
        self("sh", "-ec", join + "slurmd -N n1")
        eventually(lambda: self.state() == "idle")

    def state(self):
        return self("sinfo", "--noheader", "--format=%T").stdout.strip()

    def srun(self, *arguments, **options):
        """As a user who knows nothing of gpurt."""
        return self.start("env", "-u", "GPURT_DRIVER", "-u", "GPURT_CPU_DEVICES", "srun", "--quiet",
                          *arguments, user=USER, **options)

    def sbatch(self, script, *options, env=None):
        return int(self("sbatch", "--parsable", "--output=/tmp/%j.out", "--open-mode=append",
                        *options, "--wrap", script, user=USER, env=env).stdout)

    def job_vgpus(self):
        return {name: vgpu for name, vgpu in self.vgpus().items() if name.startswith("slurm-")}

    def records(self):
        return [json.loads(line) for line in self.path("/var/log/gpurt-slurm.log").open()]

    def settle(self):
        """Waits for every job's epilog, and returns the records."""
        eventually(lambda: self.state() in ("idle", "drained"))
        assert self.state() == "idle", self.records()
        assert not self.job_vgpus()
        return self.records()


class Hog(Tenant):
    def __init__(self, cluster, shards):
        script = f"echo total 0 0 | {ALLOCATOR}; exec {PREFIX}/tests/cuda/tenant hog plain"
        self.process = cluster.srun(f"--gres=shard:{shards}", "sh", "-c", script, env=TENANT_ENV)
        answer = self.process.stdout.readline()
        assert self.process.stdout.readline().startswith("ready"), answer + self.process.stderr.read()
        self.memory = int(answer.split()[1])


@pytest.fixture(scope="module")
def booted():
    require("munged", "slurmctld", "slurmd", "srun")
    with Cluster() as cluster:
        cluster.boot()
        yield cluster


@pytest.fixture
def cluster(booted):
    booted.write("/var/log/gpurt-slurm.log", "")
    yield booted
    booted("scancel", "--partition=all")
    print(booted.path("/var/log/slurmd.log").read_text()[-4000:])
    eventually(lambda: booted.state() in ("idle", "drained"))
    booted("scontrol", "update", "NodeName=n1", "State=resume", check=False)


def test_jobs_divide_a_gpu_by_their_shards(cluster):
    # This one takes the first GPU, so the others must meet on the second.
    whole = cluster.srun("--gres=gpu:1", ALLOCATOR)
    assert ask(whole, "total 0")[:2] == [0, 4 * GIB]
    large, small = Hog(cluster, 3), Hog(cluster, 1)
    assert (large.memory, small.memory) == (3 * GIB, GIB)
    assert sorted((vgpu["share"], vgpu["memory_max"], vgpu["device"])
                  for vgpu in cluster.job_vgpus().values()) == [
                      (25, GIB, 1), (75, 3 * GIB, 1), (100, None, 0)]
    assert_outruns(large.go(), small.go(), 1.75)
    for process in large.process, small.process, whole:
        finish(process)

    records = {record["share"]: record for record in cluster.settle()}
    assert records[75]["gpu_time_ns"] > records[25]["gpu_time_ns"] > records[100]["gpu_time_ns"]
    assert {(record["event"], record["node"], record["uid"], record["bound"], record["killed"])
            for record in records.values()} == {
                ("end", "n1", USER, "cgroup" if USE_MODULE else "user", 0)}


def test_a_job_cannot_leave_for_the_default_vgpu(cluster):
    script = f"""for vgpu in '' default; do
                     echo retain_primary 0 0 memory_info 0 0 | GPURT_VGPU=$vgpu {ALLOCATOR}; echo end
                 done"""
    unnamed, default, _ = finish(cluster.srun("--gres=shard:1", "sh", "-c", script)).stdout.split("end")
    assert unnamed.split()[-1] == str(GIB)
    # A cgroup goes before the name. A bound user is refused.
    assert default.split()[-1] == str(GIB) if USE_MODULE else not default.strip().startswith("0 ")


@pytest.mark.skipif(not USE_MODULE, reason="needs cgroup v2: see Documentation/slurm.md")
def test_two_jobs_of_one_user_stay_apart(cluster):
    other = cluster.srun("--gres=shard:3", ALLOCATOR)
    assert ask(other, "total 0")[1] == 3 * GIB
    (name,) = cluster.job_vgpus()
    intruder = cluster.srun("--gres=shard:1", "env", f"GPURT_VGPU={name}", ALLOCATOR)
    assert ask(intruder, "total 0")[1] == GIB
    assert cluster(GPURT, "run", "--vgpu", name, "--", "true", user=USER, check=False).returncode


def test_each_task_gets_the_gpu_that_slurm_bound_it_to(cluster):
    job = cluster.srun("--ntasks=2", "--gpus-per-task=1", "sh", "-c",
                       'echo "$SLURM_PROCID ${GPURT_VGPU#*.} $CUDA_VISIBLE_DEVICES"')
    uuids = [device["uuid"] for device in json.loads(cluster(GPURT, "devices", "--json").stdout)]
    assert sorted(finish(job).stdout.splitlines()) == [f"{i} {i} {uuids[i]}" for i in (0, 1)]
    assert [(record["gpu"], record["share"], record["memory_max"])
            for record in cluster.settle()] == [(0, 100, None), (1, 100, None)]


def test_an_exclusive_job_has_every_gpu_without_a_quota(cluster):
    finish(cluster.srun("--exclusive", "true"))
    assert [record["memory_max"] for record in cluster.settle()] == [None, None]


def test_a_job_without_a_gpu_is_left_alone(cluster):
    script = 'echo "$GPURT_VGPU,$LD_LIBRARY_PATH"'
    from_a_job = {"GPURT_VGPU": "slurm-1.0", "SLURM_GPUS_ON_NODE": "1", "SLURM_SHARDS_ON_NODE": "1"}
    batch = cluster.sbatch(script, env=from_a_job)
    assert finish(cluster.srun("sh", "-c", script, env=from_a_job)).stdout == ",\n"
    eventually(lambda: not cluster("squeue", "--noheader").stdout)
    assert cluster.path(f"/tmp/{batch}.out").read_text() == ",\n"
    assert cluster.settle() == []


def test_users_text_gains_nothing(cluster):
    forged = "".join(f"\n     Nodes={nodes} CPU_IDs=0 Mem=0 GRES={gres}" for nodes, gres in [
        ("n1", "gpu:1(IDX:0)"), ("n1", "shard:4(IDX:0)"), ("n1", "shard:0(0/0)"),
        ("n[1-99999999999]", "shard:99999999999999999999999(IDX:0)"), ("n[[", "shard:(")]) + "\n"
    path = "/a b/$(touch /tmp/ran)=%s"
    job = cluster.srun("--gres=shard:1", f"--job-name=$(touch /tmp/ran){forged}",
                       f"--comment={forged}", "printenv", "LD_LIBRARY_PATH",
                       env={"LD_LIBRARY_PATH": path})
    assert finish(job).stdout == f"{PREFIX}/lib:{PREFIX}/lib/cpu:{path}\n"
    (record,) = cluster.settle()
    assert (record["share"], record["memory_max"]) == (25, GIB)
    assert forged in cluster("scontrol", "--details", "show", "job", record["job"]).stdout
    assert not cluster.path("/tmp/ran").exists()

    job = cluster.srun("--gres=shard:1", "true", env={"LD_LIBRARY_PATH": "/a\nexport B=c"})
    result = finish(job, check=False)
    assert result.returncode and "LD_LIBRARY_PATH holds a line break" in result.stdout


def test_requeue_and_scancel_each_leave_a_record(cluster):
    job = cluster.sbatch(f"exec {LOAD} periodic 100 4 1 20000 600", "--gres=shard:2", "--requeue")
    for ending in ["scontrol", "requeue"], ["scancel"]:
        eventually(lambda: cluster.job_vgpus().get(f"slurm-{job}.0", {}).get("gpu_time_ns"))
        cluster(*ending, job)
        cluster.settle()
        time.sleep(2)  # any sooner, slurmd may still know the job, and skip its prolog
        cluster("scontrol", "update", f"JobId={job}", "StartTime=now", check=False)
    assert [(record["job"], record["event"], record["share"], record["gpu_time_ns"] > 0)
            for record in cluster.records()] == [(job, "end", 50, True)] * 2


@pytest.mark.parametrize("ending", ["scancel", "scontrol requeuehold"])
def test_a_job_that_ends_during_its_prolog_does_not_drain_the_node(cluster, ending):
    cluster.write("/run/hold", "")
    job = cluster.sbatch("true", "--gres=shard:1", "--requeue")
    eventually(cluster.path("/run/held").exists)
    cluster(*ending.split(), job)
    cluster("sh", "-c", "rm /run/hold; sleep 0.1; rm /run/held")
    assert [record["event"] for record in cluster.settle()] in (["end"], ["missing"])


@pytest.mark.skipif(USE_MODULE, reason="no process escapes proctrack/cgroup")
def test_a_process_that_escapes_slurm_is_killed(cluster):
    script = f"""setsid {LOAD} periodic 100 4 1 20000 600 </dev/null >/dev/null 2>&1 & read -r _"""
    job = cluster.srun("--gres=shard:1", "sh", "-c", script)
    eventually(lambda: any(vgpu["gpu_time_ns"] for vgpu in cluster.job_vgpus().values()))
    job.communicate("\n")
    assert [record["killed"] for record in cluster.settle()] == [1]


def test_a_jobs_segments_end_with_it(cluster):
    script = f"printf 'use 0 0 0 0 get 0 1 384 0' | {PREFIX}/tests/cuda/sharer; {GPURT} shm"
    assert "ready" in finish(cluster.srun("--gres=shard:1", "sh", "-c", script)).stdout
    assert [record["event"] for record in cluster.settle()] == ["end"]
    assert json.loads(cluster(GPURT, "shm", "--json").stdout) == []


def test_a_leftover_vgpu_is_swept_by_the_next_prolog(cluster):
    for name in "slurm-9999.1", "slurm-tests":
        cluster(GPURT, "create", name)
    finish(cluster.srun("--gres=shard:1", "true"))
    cluster(GPURT, "remove", "slurm-tests")
    leftover, own = cluster.settle()
    assert (leftover["job"], leftover["event"], own["event"]) == (9999, "leftover", "end")


@pytest.mark.skipif(USE_MODULE, reason="concerns gpurtd")
def test_without_an_arbiter_the_job_is_held_and_the_node_drained(cluster):
    cluster.stop_arbiter()
    try:
        finish(cluster.srun("true"))
        job = cluster.sbatch("touch /tmp/unmanaged", "--gres=shard:1")
        eventually(lambda: cluster.state() == "drained")
    finally:
        cluster.start_arbiter()
    assert cluster("squeue", "--noheader", "--format=%T", "--jobs", job).stdout == "PENDING\n"
    assert "no arbiter is running" in cluster.records()[0]["message"]
    assert not cluster.path("/tmp/unmanaged").exists()


def prolog(gpurt, tmp_path, gpus, lines, node="gpu:2,shard:8", **env):
    """Runs the prolog of job 7 on gpu03, beside commands that print what they are given."""
    (tmp_path / "job").write_text("".join(
        f"     Nodes={nodes} CPU_IDs=0-1 Mem=0 GRES={gres}\n" for nodes, gres in lines.items()))
    (tmp_path / "scontrol").write_text(f"""#!/bin/sh
        case $* in *job*) cat '{tmp_path}/job';; *node*) echo '   Gres={node}';; *) echo;; esac""")
    (tmp_path / "squeue").write_text("#!/bin/sh\necho JOBID; echo 7")
    for program in "scontrol", "squeue":
        (tmp_path / program).chmod(0o755)
    return gpurt("slurm", "prolog", check=False, env={
        **SITE, "PATH": f"{tmp_path}:/usr/bin:/bin", "GPURT_SLURM_LOG": str(tmp_path / "log"),
        "SLURM_JOB_ID": "7", "SLURM_JOB_UID": "1000", "SLURM_JOB_GPUS": gpus,
        "SLURMD_NODENAME": "gpu03", **env})


@pytest.mark.parametrize("gpus, lines, options, expected", [
    pytest.param("1", {"gpu03": "shard:3(0/4,3/4)"}, {}, {1: (75, 3 * GIB)}, id="24.05"),
    pytest.param("0,1", {"gpu03": "nic:1(IDX:0),shard:a100:6(4/4,2/8)"}, {},
                 {0: (100, None), 1: (26, GIB)}, id="shards of two GPUs"),
    pytest.param("0", {"gpu[01-02,3],gpu030": "shard:1(1/4)", "a,gpu[03-04],b": "shard:2(2/4)"}, {},
                 {0: (50, 2 * GIB)}, id="many nodes"),
    pytest.param("0", {"gpu03": "shard:256(IDX:0)"}, {"node": "gpu:a:1(S:0),gpu:b:1,shard:2K(S:0-1)"},
                 {0: (256, GIB)}, id="many shards"),
    pytest.param("1", {"gpu03": "shard:1(IDX:1)"}, {"GPURT_SLURM_SHARDS": "6,2"}, {1: (50, 2 * GIB)},
                 id="uneven"),
    pytest.param("0", {"gpu03": "shard:3(3/4)", "gpu[03]": "shard:7499(7499/10000)"}, {},
                 {0: (3, 4 * GIB * 3 // 10000)}, id="a forged total only loses"),
])
def test_allocations_as_slurm_prints_them(gpurt, tmp_path, gpus, lines, options, expected):
    result = prolog(gpurt, tmp_path, gpus, lines, **options)
    assert result.returncode == 0, result.stderr
    assert {vgpu["device"]: (vgpu["share"], vgpu["memory_max"])
            for name, vgpu in gpurt.vgpus().items() if name.startswith("slurm-7.")} == expected


@pytest.mark.parametrize("gpus, gres, options, message", [
    ("0", "shard=3", {}, "cannot tell"),
    ("2", "gpu:1(IDX:2)", {}, "Slurm chose GPU 2"),
    ("0", "shard:1(IDX:0)", {"GPURT_SLURM_SHARDS": "4 8"}, "not a list of numbers"),
    ("0", "gpu:1(IDX:0)", {"CUDA_VISIBLE_DEVICES": "MIG-1"}, "MIG"),
    ("0", "gpu:1(IDX:0)", {"PATH": "/nonexistent"}, "no answer from 'scontrol"),
])
def test_a_prolog_that_fails_says_why(gpurt, tmp_path, gpus, gres, options, message):
    result = prolog(gpurt, tmp_path, gpus, {"gpu03": gres}, **options)
    assert result.returncode == 1 and message in result.stderr
    assert message in json.loads((tmp_path / "log").read_text())["message"]
    assert not any(name.startswith("slurm-") for name in gpurt.vgpus())
