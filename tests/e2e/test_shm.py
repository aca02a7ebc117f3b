# SPDX-License-Identifier: MIT
"""Shared device memory, as programs and administrators use it."""

import collections
import contextlib
import json
import os
import signal
import struct
import subprocess
import time

import pytest
import raw
from harness import BUILD, MIB, ROOT, USE_MODULE, cuda_home, eventually, has_output, public_build, read_answer

GRANULE = 2 * MIB
KEY = 0x5EED
PRIVATE, CREATE, EXCLUSIVE, READ_ONLY, DESTROYED = 0, 0o1000, 0o2000, 0o10000, 0o1000
IPC_SET, IPC_STAT = 1, 2
INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, UNAVAILABLE, INVALID_DEVICE = 1, 2, 3, 46, 101
INVALID_CONTEXT, EXISTS, OPERATING_SYSTEM, NOT_FOUND, NOT_PERMITTED = 201, 210, 304, 500, 800
ALICE, BOB, LAB = 60001, 60002, 60100
ANSWER_TIMEOUT_S = 60

any_device = pytest.mark.any_device
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be several users")
Stat = collections.namedtuple("Stat", "key uid gid cuid cgid mode cpid lpid atime dtime ctime size nattch")


class Refused(Exception):
    pass


@contextlib.contextmanager
def refused(result):
    with pytest.raises(Refused) as caught:
        yield
    assert caught.value.args == (result,)


class Sharer:
    """tests/cuda/shm/sharer.cpp under `gpurt run OPTIONS`. Its methods are the program's commands."""

    def __init__(self, gpurt, *options, wrapper=(), prefix=BUILD, device=0):
        command = [*wrapper, prefix / "bin/gpurt", "run", *options, "--", prefix / "tests/cuda/sharer"]
        self.process = subprocess.Popen(command, env=gpurt.env, cwd="/", text=True, stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        gpurt.processes.append(self.process)
        if device is not None:
            self.use(device)

    def send(self, command, *numbers):
        print(command, *(*numbers, 0, 0, 0, 0)[:4], file=self.process.stdin, flush=True)

    def answers_within(self, seconds):
        return has_output(self.process, seconds)

    def receive(self):
        line = read_answer(self.process, ANSWER_TIMEOUT_S)
        result, *answers = map(int, line.split())
        if result:
            raise Refused(result)
        return answers[0] if len(answers) == 1 else answers

    def ask(self, *request):
        self.send(*request)
        return self.receive()

    def __getattr__(self, command):
        return lambda *numbers: self.ask(command, *numbers)

    def stat(self, segment):
        return Stat(*self.ask("stat", segment))

    def make(self, byte, key=KEY, size=GRANULE, mode=0o600):
        """A segment that is full of one byte, and not attached."""
        segment = self.get(key, size, CREATE | EXCLUSIVE | mode)
        address = self.attach(segment)
        self.start_fill(address, size, byte)
        self.detach(address)
        return segment

    def finish(self):
        """Ends the process, and returns what it wrote to stderr."""
        return self.process.communicate()[1]


def segments(gpurt):
    return {segment["id"]: segment for segment in json.loads(gpurt("shm", "--json").stdout)}


def used(gpurt, vgpu):
    return gpurt.vgpus()[vgpu]["memory_used"]


@pytest.fixture(scope="module")
def prefix():
    with public_build("tests/cuda/sharer") as path:
        yield path


def acting_as(uid, groups="--clear-groups"):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", groups]


@pytest.fixture
def node(gpurt):
    """The arbiter serves every user."""
    if not USE_MODULE:
        gpurt.stop_daemon(signal.SIGTERM)
        gpurt.dir.chmod(0o755)
        gpurt.start_daemon("--system")
    gpurt("devices")
    return gpurt


@any_device
def test_segment_outlives_its_creator_and_is_charged_once(gpurt):
    gpurt("create", "a")
    gpurt("create", "b")
    creator = Sharer(gpurt, "--vgpu", "a")
    segment = creator.make(7, size=3 * MIB)
    creator.finish()
    eventually(lambda: used(gpurt, "a") == 4 * MIB)

    first, second = Sharer(gpurt, "--vgpu", "b"), Sharer(gpurt, "--vgpu", "b")
    assert first.get(KEY, 0, 0) == second.get(KEY, 3 * MIB, CREATE | 0o600) == segment
    here, there = first.attach(segment), second.attach(segment)
    assert first.scan(here, 3 * MIB) == [7, 7]
    first.fill(here, 3 * MIB, 9)
    assert second.scan(there, 3 * MIB) == [9, 9]
    assert used(gpurt, "a") == 4 * MIB

    first.remove(segment)
    with refused(NOT_FOUND):
        second.get(KEY, 0, 0)
    first.detach(here)
    stat = second.stat(segment)
    assert (stat.key, stat.mode, stat.nattch) == (PRIVATE, DESTROYED | 0o600, 1)
    assert second.scan(there, 3 * MIB) == [9, 9] and used(gpurt, "a") == 4 * MIB
    second.detach(there)
    assert not segments(gpurt) and used(gpurt, "a") == 0


@any_device
def test_quota_counts_a_segment_once_whoever_attaches(gpurt):
    size = 64 * MIB
    gpurt("create", "a", "--memory", "8g")
    creator, other = Sharer(gpurt, "--vgpu", "a"), Sharer(gpurt, "--vgpu", "a")
    for each in creator, other:
        each.remove(each.make(1, PRIVATE))  # for what the driver takes at first use
        each.measure()
    before = used(gpurt, "a")
    gpurt("set", "a", "--memory", before + size + 8 * MIB)

    with refused(OUT_OF_MEMORY):
        creator.get(KEY, 2 * size, CREATE | 0o600)
    assert not segments(gpurt)
    segment = creator.get(KEY, size, CREATE | 0o600)
    for each in creator, other, other:
        each.attach(segment)
        each.measure()
        assert size <= used(gpurt, "a") - before <= size + 2 * GRANULE
    with refused(OUT_OF_MEMORY):
        other.allocate(size)


@any_device
def test_new_segment_holds_zeros_to_the_end_of_its_granule(gpurt):
    sharer = Sharer(gpurt)
    for _ in range(3):
        address = sharer.allocate(2 * GRANULE)
        sharer.fill(address, 2 * GRANULE, 0xAA)
        sharer.free(address)
        sharer.remove(sharer.make(0xBB, size=2 * GRANULE))
        segment = sharer.get(KEY, GRANULE + 1, CREATE | 0o600)
        address = sharer.attach(segment)
        assert sharer.scan(address, 2 * GRANULE) == [0, 0]
        sharer.remove(segment)
        sharer.detach(address)


@any_device
def test_calls_follow_system_v(gpurt):
    sharer = Sharer(gpurt, device=None)
    for call in ("get", KEY, 1, CREATE), ("attach", 1), ("detach", 1), ("remove", 1):
        with refused(INVALID_CONTEXT):
            sharer.ask(*call)
    sharer.use(0)
    start = int(time.time()) - 1
    segment = sharer.get(-5, 100, CREATE | 0o640)
    for result, *call in [
            (NOT_FOUND, "get", KEY, 1, 0o600), (EXISTS, "get", -5, 1, CREATE | EXCLUSIVE),
            (INVALID_VALUE, "get", -5, 101, 0), (INVALID_VALUE, "get", KEY, 0, CREATE),
            (INVALID_VALUE, "get", KEY, 1, CREATE | 0o4000), (OUT_OF_MEMORY, "get", KEY, -1, CREATE),
            (INVALID_VALUE, "get_nowhere"), (INVALID_VALUE, "attach_nowhere", segment),
            (INVALID_VALUE, "attach", segment, 1), (NOT_FOUND, "attach", -1), (INVALID_VALUE, "detach", 0),
            (INVALID_VALUE, "control", segment, IPC_STAT), (INVALID_VALUE, "control", segment, IPC_SET),
            (INVALID_VALUE, "control", segment, 3), (NOT_FOUND, "remove", 0)]:
        with refused(result):
            sharer.ask(*call)
    assert list(segments(gpurt)) == [segment]
    assert sharer.get(PRIVATE, 1, 0o600) != sharer.get(PRIVATE, 1, 0o600)

    made, pid, user, group = sharer.stat(segment), sharer.process.pid, os.geteuid(), os.getegid()
    assert made._replace(ctime=0) == (-5, user, group, user, group, 0o640, pid, 0, 0, 0, 0, 100, 0)
    writable, readable = sharer.attach(segment), sharer.attach(segment, READ_ONLY)
    assert (sharer.access(writable), sharer.access(readable)) == (3, 1)
    with refused(INVALID_VALUE):
        sharer.detach(writable + 1)
    sharer.detach(writable)
    with refused(INVALID_VALUE):
        sharer.detach(writable)
    later = sharer.stat(segment)
    assert (later.nattch, later.lpid) == (1, pid)
    assert start <= later.ctime <= later.atime <= later.dtime <= time.time()


@any_device
def test_killed_attacher_lets_go_though_its_child_lives(gpurt):
    gpurt("create", "a")
    sharer = Sharer(gpurt, "--vgpu", "a")
    segment = sharer.make(1)
    assert sharer.fork(sharer.attach(segment)) == NOT_INITIALIZED
    gpurt("shm", "--remove", segment)
    listed = segments(gpurt)[segment]
    assert (listed["state"], listed["attachments"], listed["charged"]) == ("removed", 1, GRANULE)
    sharer.process.kill()
    eventually(lambda: not segments(gpurt))
    assert used(gpurt, "a") == 0
    sharer.finish()


def test_racing_creators_make_one_segment_in_room_for_one(gpurt):
    size = 32 * MIB
    gpurt("create", "a")
    racers = [Sharer(gpurt, "--vgpu", "a") for _ in range(3)]
    gpurt("set", "a", "--memory", used(gpurt, "a") + size + MIB)
    for key in range(1, 6):
        for racer in racers:
            racer.send("get", key, size, CREATE | 0o600)
        [segment] = {racer.receive() for racer in racers}
        racers[0].remove(segment)


def test_waiter_makes_the_segment_if_its_maker_ends(gpurt):
    waiter = Sharer(gpurt)
    maker = raw.File(None if USE_MODULE else str(gpurt.socket), "default.0")
    maker("ATTACH")
    [empty] = struct.unpack_from("24xI", maker("SHM_GET", struct.pack("IIQI", KEY, 1, MIB, 0o600)))
    waiter.send("get", KEY, MIB, CREATE | 0o600)
    assert segments(gpurt)[empty]["state"] == "empty" and not waiter.answers_within(0.2)
    (maker.socket or maker.fd).close()
    segment = waiter.receive()
    assert segment != empty and segments(gpurt)[segment]["state"] == "ready"


def test_each_device_has_its_own_keys(gpurt):
    gpurt.env["GPURT_CPU_DEVICES"] = "2"
    gpurt("devices")
    sharer = Sharer(gpurt)
    first = sharer.make(1)
    sharer.use(1)
    with refused(INVALID_DEVICE):
        sharer.attach(first)
    second = sharer.make(2)
    assert sharer.scan(sharer.attach(second), GRANULE) == [2, 2]
    assert {key: each["vgpu"] for key, each in segments(gpurt).items()} == {
        first: "default.0", second: "default.1"}


def test_segment_keeps_its_vgpu_until_it_is_removed(gpurt, tmp_path):
    (tmp_path / "with.toml").write_text("[vgpu.a]\n")
    (tmp_path / "without.toml").write_text("")
    gpurt("apply", tmp_path / "with.toml")
    creator, holder = Sharer(gpurt, "--vgpu", "a"), Sharer(gpurt)
    segment = creator.make(5)
    creator.finish()
    address = holder.attach(segment)
    eventually(lambda: not gpurt.vgpus()["a"]["contexts"])
    for command in ("remove", "a"), ("apply", tmp_path / "without.toml"):
        result = gpurt(*command, check=False)
        assert result.returncode == 1 and f"segment {segment}" in result.stderr

    before = used(gpurt, "default.0")
    gpurt("shm", "--remove", segment)
    gpurt("remove", "a")
    assert used(gpurt, "default.0") == before + GRANULE
    assert holder.scan(address, GRANULE) == [5, 5]
    holder.detach(address)
    assert used(gpurt, "default.0") == before


def test_transient_vgpu_lasts_as_long_as_its_segment(gpurt):
    creator = Sharer(gpurt, "--memory", "1g")
    segment = creator.make(5)
    creator.finish()
    vgpu = segments(gpurt)[segment]["vgpu"]
    eventually(lambda: used(gpurt, vgpu) == GRANULE)
    reader = Sharer(gpurt)
    assert reader.scan(reader.attach(reader.get(KEY, 0, 0)), GRANULE) == [5, 5]
    assert vgpu in gpurt.vgpus()
    reader.remove(segment)
    eventually(lambda: vgpu not in gpurt.vgpus())


def test_command_lists_and_removes(gpurt):
    sharer = Sharer(gpurt)
    first, second = sharer.make(1, size=MIB, mode=0o640), sharer.make(1, PRIVATE)
    sharer.attach(first)
    heading, *rows = (line.split() for line in gpurt("shm").stdout.splitlines())
    shown = {int(row[0]): dict(zip(heading, row)) for row in rows}
    assert shown.keys() == {first, second} and shown[second]["KEY"] == "-"
    assert shown[first].items() >= {"KEY": "0x00005eed", "VGPU": "default.0", "MODE": "640", "ATTACHED": "1",
                                    "CREATOR": str(sharer.process.pid), "STATE": "ready"}.items()
    assert segments(gpurt)[first].items() >= {"key": KEY, "size": MIB, "charged": GRANULE, "mode": 0o640}.items()

    assert set(gpurt("complete", "--", "shm", "--remove", "").stdout.split()) == {str(first), str(second)}

    for bad in ["--remove", "x"], ["--remove", 0], ["--remove", 1 << 31], ["--remove", first, "--json"]:
        assert gpurt("shm", *bad, check=False).returncode == 2
    result = gpurt("shm", "--remove", second, "--remove", second, "--remove", first, check=False)
    assert result.returncode == 1 and f"cannot remove segment {second}: there is none" in result.stderr
    assert [each["state"] for each in segments(gpurt).values()] == ["removed"]


def test_attaching_without_a_free_descriptor_counts_nothing(gpurt):
    sharer = Sharer(gpurt)
    segment = sharer.make(1)
    assert sharer.limit_files(3) == 0
    with refused(OPERATING_SYSTEM):
        sharer.attach(segment)
    assert sharer.limit_files(256) == 0
    assert sharer.stat(segment).nattch == 0
    assert "ulimit -n" in sharer.finish()


@needs_root
def test_modes_and_owners_hold_between_users(node, prefix):
    alice = Sharer(node, wrapper=acting_as(ALICE), prefix=prefix)
    bob = Sharer(node, wrapper=acting_as(BOB, f"--groups={LAB}"), prefix=prefix)
    segment = alice.make(3)
    assert bob.get(KEY, 0, 0) == segment
    for call in [("get", KEY, 0, 0o400), ("attach", segment), ("attach", segment, READ_ONLY),
                 ("stat", segment), ("set", segment, BOB, BOB, 0o666), ("remove", segment)]:
        with refused(NOT_PERMITTED):
            bob.ask(*call)
    removal = subprocess.run([*acting_as(BOB), prefix / "bin/gpurt", "shm", "--remove", str(segment)],
                             env=node.env, capture_output=True, text=True, check=False)
    assert removal.returncode == 1 and "only its owner" in removal.stderr

    alice.set(segment, ALICE, LAB, 0o640)
    assert bob.scan(bob.attach(segment, READ_ONLY), GRANULE) == [3, 3]
    with refused(NOT_PERMITTED):
        bob.attach(segment)
    alice.set(segment, BOB, LAB, 0o600)
    bob.fill(bob.attach(segment), GRANULE, 4)
    assert alice.scan(alice.attach(segment), GRANULE) == [4, 4]
    assert bob.stat(segment)[1:5] == (BOB, LAB, ALICE, ALICE)
    node("shm", "--remove", segment)
    assert segments(node)[segment]["state"] == "removed"


@needs_root
def test_each_ipc_namespace_has_its_own_segments(node, prefix):
    if subprocess.run(["unshare", "--ipc", "true"], check=False).returncode:
        pytest.skip("needs IPC namespaces")
    made = []
    # Linux gives a namespace's number to the next, unless something holds it.
    for wrapper in [], ["unshare", "--ipc"], ["unshare", "--ipc"]:
        sharer = Sharer(node, wrapper=[*wrapper, *acting_as(ALICE)], prefix=prefix)
        for other in made:
            with refused(NOT_FOUND):
                sharer.attach(other)
        made.append(sharer.make(1, mode=0o666))
        sharer.finish()
    assert segments(node).keys() == set(made)


@needs_root
def test_a_user_namespace_cannot_give_a_segment_to_the_hosts_root(node, prefix):
    if USE_MODULE or subprocess.run([*acting_as(ALICE), "unshare", "-Ur", "true"], check=False).returncode:
        pytest.skip("is about the daemon, and needs user namespaces")
    sharer = Sharer(node, wrapper=[*acting_as(ALICE), "unshare", "-Ur"], prefix=prefix)
    segment = sharer.make(1)
    with refused(INVALID_VALUE):
        sharer.set(segment, 0, 0, 0o660)
    sharer.set(segment, ALICE, ALICE, 0o640)
    assert segments(node)[segment]["mode"] == 0o640


def test_a_job_waits_for_an_attached_segment_and_a_swapped_one_can_detach(gpurt):
    gpurt.env["GPURT_CPU_MEMORY"] = "40m"
    first, second = Sharer(gpurt, "--swappable"), Sharer(gpurt, "--swappable")
    first.allocate(8 * MIB)
    address = first.attach(segment := first.get(KEY, 24 * MIB, CREATE | 0o600))
    first.remove(segment)
    Sharer(gpurt).allocate(16 * MIB)
    second.send("allocate", 20 * MIB)
    assert not second.answers_within(2.5)
    first.detach(address)
    second.receive()


def test_a_process_stays_on_the_device_of_its_segments(gpurt):
    gpurt.env["GPURT_CPU_DEVICES"] = "2"
    sharer = Sharer(gpurt)
    segment = sharer.get(KEY, GRANULE, CREATE | 0o600)
    assert gpurt("migrate", sharer.process.pid, "--to", "default.1", check=False).returncode == 1
    sharer.attach(segment)
    assert "shared device memory" in sharer.finish()


def test_the_cpu_device_counts_every_segment(gpurt):
    sharer = Sharer(gpurt)
    free = sharer.measure()
    for segment in [sharer.get(PRIVATE, GRANULE, CREATE | 0o600) for _ in range(300)]:
        sharer.attach(segment)
    assert free - sharer.measure() == 300 * GRANULE


@any_device
def test_restart_loses_segments_but_no_mapping(gpurt):
    sharer = Sharer(gpurt)
    segment = sharer.make(6)
    address = sharer.attach(segment)
    gpurt.stop_daemon()
    with refused(UNAVAILABLE):
        sharer.get(KEY, 0, 0)
    gpurt.start_daemon()
    eventually(lambda: gpurt.vgpus()["default.0"]["contexts"])

    def is_unknown():
        with pytest.raises(Refused) as caught:
            sharer.attach(segment)
        return caught.value.args == (NOT_FOUND,)

    eventually(is_unknown)
    fresh = sharer.make(8)
    assert fresh != segment and sharer.scan(address, GRANULE) == [6, 6]
    sharer.detach(address)
    sharer.finish()
    eventually(lambda: used(gpurt, "default.0") == GRANULE)


def test_daemon_on_demand_stays_for_a_segment(gpurt):
    gpurt.stop_daemon(signal.SIGTERM)
    gpurt.env["GPURT_IDLE_EXIT"] = "50ms"
    creator = Sharer(gpurt)
    segment = creator.make(1)
    creator.finish()
    time.sleep(0.3)
    gpurt("shm", "--remove", segment)
    eventually(lambda: not gpurt.socket.exists())


def test_header_is_c_and_needs_no_gpurt(tmp_path):
    headers = [*cuda_home().glob("include/cuda.h"), *cuda_home().glob("targets/*/include/cuda.h")]
    source = ("#include <gpurt/shm.h>\n"
              "int main(void) { int id; return cuShmGet(&id, 1, 1, IPC_CREAT) != CUDA_ERROR_NOT_SUPPORTED; }\n")
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include", "-I", headers[0].parent,
                    "-x", "c", "-", "-o", tmp_path / "program", "-ldl"], input=source, text=True, check=True)
    assert subprocess.run([tmp_path / "program"], env={}, check=False).returncode == 0


@any_device
def test_tree_example_sums_rightly_and_leaves_nothing(gpurt):
    tree = ["run", "--", BUILD / "examples/tree"]
    out = gpurt(*tree, "--levels", 3, "--side", 50, "--trials", 1, "--passes", 2).stdout
    assert "7 processes" in out and "every sum was right" in out
    assert not segments(gpurt)
    assert gpurt(*tree, "--levels", 8, check=False).returncode == 2
