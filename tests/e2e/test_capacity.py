# SPDX-License-Identifier: MIT
"""A CPU device's memory is shared between processes, which give it back when they checkpoint."""

import ast
import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from allocator import ANSWER_TIMEOUT_S, OUT_OF_MEMORY, CudaError, OutOfMemory, Vgpu
from harness import BUILD, MIB, ROOT, Gpurt, eventually, read_answer

CARD = 100 * MIB
MOST = 60 * MIB
INVALID_VALUE, OPERATING_SYSTEM, NOT_SUPPORTED = "^1$", "^304$", "^801$"


class User:
    """Runs programs/card_user.py, whose functions are its methods."""

    def __init__(self, gpurt, **env):
        self.channel, theirs = socket.socketpair()
        env = {**gpurt.env, "LD_LIBRARY_PATH": str(BUILD / "lib"), **env}
        command = [sys.executable, ROOT / "tests/e2e/programs/card_user.py", str(theirs.fileno())]
        with theirs:
            self.process = subprocess.Popen(command, env=env, pass_fds=[theirs.fileno()], text=True,
                                            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                            stderr=subprocess.PIPE)
        gpurt.processes.append(self.process)

    def begin(self, name, *arguments):
        print(f"{name}(*{arguments})", file=self.process.stdin, flush=True)

    def answer(self):
        line = read_answer(self.process, ANSWER_TIMEOUT_S)
        result, value = ast.literal_eval(line)
        if result:
            raise (OutOfMemory if result == OUT_OF_MEMORY else CudaError)(result)
        return value

    def __getattr__(self, name):
        return lambda *arguments: self.begin(name, *arguments) or self.answer()

    def end(self):
        self.process.kill()
        self.process.wait()

    def export(self, handle):
        self.send(handle)
        return socket.recv_fds(self.channel, 1, 1)[1][0]

    def take(self, file):
        socket.send_fds(self.channel, [b"."], [file])
        return self.receive()


@pytest.fixture
def gpurt(gpurt):
    gpurt.env.update(GPURT_CPU_MEMORY=str(CARD), GPURT_CPU_DEVICES="3")
    gpurt("devices")
    return gpurt


@pytest.mark.parametrize("kind, free", [
    ("plain", "free"), ("pitched", "free"), ("managed", "free"), ("pooled", "free"),
    ("array", "destroy_array"), ("handle", "release"), ("module", "unload"),
])
def test_each_kind_of_memory_is_shared(gpurt, kind, free):
    vgpu = Vgpu(gpurt, "v")
    first, second = vgpu.tenant(), vgpu.tenant()
    held = getattr(first, kind)(MOST)
    assert second.ask("memory_info") == [CARD - MOST, CARD]
    with pytest.raises(OutOfMemory):
        getattr(second, kind)(MOST)
    assert vgpu.used() == MOST  # another's memory is not taken for one's own overhead
    first.synchronize_stream()
    getattr(first, free)(held)
    getattr(second, kind)(MOST)


@pytest.mark.skipif(not (BUILD / "lib/libnvidia-ml.so.1").exists(), reason="needs nvml.h")
def test_nvml_shows_each_devices_free_memory(gpurt):
    User(gpurt, CUDA_VISIBLE_DEVICES="1").allocate(MOST)
    report = gpurt("run", "--", sys.executable, ROOT / "tests/cuda/quota/nvml_report.py").stdout
    assert [device["memory"]["free"] for device in json.loads(report)] == [CARD, CARD - MOST, CARD]


def test_a_killed_process_gives_back_its_part_though_its_child_lives(gpurt):
    files = set(gpurt.dir.iterdir())
    parent, other = User(gpurt), User(gpurt)
    parent.allocate(MOST)
    parent.fork()
    parent.channel.recv(1)
    assert other.free_bytes() == CARD - MOST
    parent.end()
    other.allocate(CARD)
    parent.channel.close()
    assert set(gpurt.dir.iterdir()) == files


def test_processes_that_race_fill_the_card_and_no_more(gpurt):
    size = 64 << 10
    users = [User(gpurt) for _ in range(4)]
    assert {user.free_bytes() for user in users} == {CARD}
    for user in users:
        user.begin("fill_card", size)
    count = sum(user.answer() for user in users)
    assert count + users[0].fill_card(size) == CARD // size


def test_another_socket_is_another_card(gpurt):
    User(gpurt).allocate(CARD)
    with Gpurt("cpu") as other:
        User(other, GPURT_CPU_MEMORY=str(CARD)).allocate(CARD)
        other.socket = gpurt.dir / "beside"
        other.start_daemon()
        User(other, GPURT_CPU_MEMORY=str(CARD), GPURT_SOCKET=str(other.socket)).allocate(CARD)
    assert User(gpurt, GPURT_SOCKET=f"{gpurt.dir}/./socket").free_bytes() == 0


def test_without_a_socket_all_users_share(gpurt):
    # The driver alone, so that no daemon starts, and a device that nothing else on the machine uses.
    (gpurt.dir / "libcuda.so.1").symlink_to(BUILD / "lib/cpu/libgpurt-cpu.so")
    gpurt.env.pop("GPURT_SOCKET", None)
    gpurt.env.update(GPURT_CPU_DEVICES="32", CUDA_VISIBLE_DEVICES="31", GPURT_CPU_MEMORY="1024g")
    first, second = (User(gpurt, LD_LIBRARY_PATH=str(gpurt.dir)) for _ in range(2))
    if os.getuid() == 0:
        first.become(65534)
        second.become(65533)
    first.allocate(MOST)
    second.allocate(MOST)
    assert max(first.free_bytes(), second.free_bytes()) <= (1 << 40) - 2 * MOST


def test_a_stopped_process_holds_up_nobody(gpurt):
    stopped, other = User(gpurt), User(gpurt)
    stopped.allocate(MOST)
    stopped.begin("churn")
    eventually(lambda: other.free_bytes() < CARD - MOST)
    stopped.process.send_signal(signal.SIGSTOP)
    os.waitpid(stopped.process.pid, os.WUNTRACED)
    other.allocate(other.free_bytes())
    assert other.free_bytes() == 0


def test_each_process_measures_everyones_use_against_its_own_size(gpurt):
    small, large = User(gpurt), User(gpurt, GPURT_CPU_MEMORY="1024g")
    small.allocate(MOST)
    large.allocate(CARD)
    assert (small.free_bytes(), large.free_bytes()) == (0, (1 << 40) - MOST - CARD)
    with pytest.raises(OutOfMemory):
        small.allocate(1)


def test_exported_memory_counts_once_while_anyone_has_a_handle_or_mapping(gpurt):
    creator, importer, other = User(gpurt), User(gpurt), User(gpurt)
    handle = creator.create(MOST)
    file = creator.export(handle)
    creator.write(creator.map_and_release(handle, MOST), 42)
    address = importer.map_and_release(importer.take(file), MOST)
    handle = other.take(file)
    assert {user.free_bytes() for user in (creator, importer, other)} == {CARD - MOST}
    creator.end()
    other.release(handle)
    assert (importer.read(address), other.free_bytes()) == (42, CARD - MOST)
    importer.unmap(address, MOST)
    assert other.free_bytes() == CARD

    other.allocate(MOST)
    assert importer.read(importer.map_and_release(importer.take(file), MOST)) == 42
    assert other.free_bytes() == 0
    os.close(file)


def test_only_exported_memory_can_be_imported(gpurt):
    user = User(gpurt)
    with open(__file__, "rb") as file, pytest.raises(CudaError, match=INVALID_VALUE):
        user.take(file.fileno())


def test_running_out_of_descriptors_says_so(gpurt):
    user = User(gpurt)
    user.limit_files(30)
    handles = []
    with pytest.raises(CudaError, match=OPERATING_SYSTEM):
        while True:
            handles.append(user.create(2 * MIB))
    assert user.free_bytes() == CARD - len(handles) * 2 * MIB
    user.release(handles.pop())
    user.create(2 * MIB)
    assert "the limit is 30: raise it with `ulimit -n`" in user.process.communicate()[1]


def test_a_checkpoint_lends_the_card_until_there_is_room_to_restore(gpurt):
    first, second = User(gpurt), User(gpurt)
    address = first.allocate(MOST)
    first.write(address, 42)
    first.suspend()
    borrowed = second.allocate(CARD)
    with pytest.raises(OutOfMemory):
        first.resume()
    second.free(borrowed)
    first.resume()
    assert (first.read(address), second.free_bytes()) == (42, CARD - MOST)
    first.free(address)
    assert second.free_bytes() == CARD


def test_a_process_moves_to_a_device_that_it_could_not_see(gpurt):
    mover, *watchers = (User(gpurt, CUDA_VISIBLE_DEVICES=index) for index in "002")
    handle = mover.create(2 * MIB)
    address = mover.allocate(MOST - 2 * MIB)
    mover.write(address, 42)
    mover.suspend()
    mover.resume((0, 2), (2, 1), (1, 0))
    assert (mover.name(), mover.read(address), mover.free_bytes()) == ("cpu2", 42, CARD - MOST)
    assert [watcher.free_bytes() for watcher in watchers] == [CARD, CARD - MOST]
    file = mover.export(handle)
    watchers[1].take(file)
    os.close(file)


def test_a_restore_takes_all_its_devices_or_none(gpurt):
    mover, first, last = (User(gpurt, CUDA_VISIBLE_DEVICES=seen) for seen in ("0,1", "0", "2"))
    mover.allocate(MOST)
    mover.use(1)
    mover.allocate(MOST)
    last.allocate(MOST)
    mover.suspend()
    with pytest.raises(OutOfMemory):
        mover.resume((0, 0), (1, 2), (2, 1))
    assert first.free_bytes() == CARD
    mover.resume((0, 1), (1, 0))
    assert (mover.name(0), mover.name(1)) == ("cpu1", "cpu0")


def test_bad_pairs_leave_the_process_checkpointed(gpurt):
    user = User(gpurt, CUDA_VISIBLE_DEVICES="0")
    user.suspend()
    for pairs in ([(0, 1)], [(0, 1), (1, 1)], [(0, 0), (0, 0)], [(0, 3), (3, 0)], [(1, 2), (2, 1)]):
        with pytest.raises(CudaError, match=INVALID_VALUE):
            user.resume(*pairs)
    user.resume((0, 0))
    assert user.name() == "cpu0"


def test_neither_exporter_nor_importer_can_checkpoint(gpurt):
    creator, importer = User(gpurt), User(gpurt)
    handle = creator.create(MOST)
    file = creator.export(handle)
    for user, handle in (creator, handle), (importer, importer.take(file)):
        with pytest.raises(CudaError, match=NOT_SUPPORTED):
            user.suspend()
        user.call("cuCheckpointProcessUnlock", user.process.pid, None)
        user.release(handle)
        user.suspend()
    os.close(file)
