# SPDX-License-Identifier: MIT
"""What one unprivileged user cannot do to another, under gpurtd --system and under the module.

Alice has a program on her vGPU throughout. Bob, who is bound to a humbler one, tries things.
"""

import ast
import contextlib
import ctypes
import errno
import os
import signal
import struct
import subprocess
import traceback
from pathlib import Path

import pytest
import raw
from harness import USE_MODULE, Gpurt, eventually, finish, public_build
from tenants import Tenant, rates

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be several users")
under_module = pytest.mark.skipif(not USE_MODULE, reason="runs in the guest of test_under_module.py")

ALICE, BOB = 60001, 60002
CLONE_NEWUSER = 0x10000000
QUOTA = 1 << 30


@pytest.fixture(scope="module")
def prefix():
    with public_build("tests/cuda/tenant") as path:
        yield path


class User:
    def __init__(self, node, uid):
        self.node, self.uid = node, uid

    def start(self, *args, **options):
        """Starts `gpurt ARGS`."""
        command = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups",
                   self.node.prefix / "bin/gpurt", *args]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        process = subprocess.Popen(command, env=self.node.root.env, cwd="/", **options)
        self.node.root.processes.append(process)
        return process

    def refusal(self, *args, **options):
        """What a command says that must fail."""
        result = finish(self.start(*args, stdin=subprocess.DEVNULL, **options), check=False)
        assert result.returncode > 0, result.stdout
        return result.stderr

    def refusal_to_run(self, *options, **env):
        """The variables are set after `gpurt run`, so that only the library sees them."""
        variables = [f"{name}={value}" for name, value in env.items()]
        return self.refusal("run", *options, "--", "env", *variables, self.node.prefix / "tests/cuda/tenant",
                            "held")

    def tenant(self, options="", **popen):
        return Tenant(self, options, "hog", "plain", program=self.node.prefix / "tests/cuda/tenant", **popen)

    def fork(self, function, saved_uid=None):
        """Returns the pid of a process of this user that calls the function."""
        if pid := os.fork():
            return pid
        try:
            os.setgroups([])
            os.setresgid(self.uid, self.uid, self.uid)
            os.setresuid(self.uid, self.uid, self.uid if saved_uid is None else saved_uid)
            function()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    def call(self, function):
        """Returns what the function does in a process of this user."""
        reader, writer = os.pipe()
        pid = self.fork(lambda: os.write(writer, repr(function()).encode()))
        os.close(writer)
        assert os.waitpid(pid, 0)[1] == 0
        with open(reader) as result:
            return ast.literal_eval(result.read())


class Node:
    def __init__(self, root, prefix, daemon):
        self.root, self.prefix = root, prefix
        self.socket = str(root.socket) if daemon else None
        if daemon:
            if root.daemon:
                root.stop_daemon()
            root.dir.chmod(0o755)
            root.env["GPURT_SOCKET"] = self.socket
            root.start_daemon("--system")
        self.alice, self.bob = User(self, ALICE), User(self, BOB)
        root("create", "hers", "--user", ALICE)
        root("create", "his", "--user", BOB, "--memory", QUOTA)

    def open(self, vgpu=None):
        return raw.File(self.socket, vgpu)

    def join(self, vgpu):
        file = self.open(vgpu)
        file("ATTACH")
        return file

    def pids(self, vgpu):
        return [context["pid"] for context in self.root.vgpus()[vgpu]["contexts"]]

    def settings(self):
        """All that the administrator has chosen."""
        control = self.open()
        vgpus = [control("VGPU_GET", raw.name(name)) for name in ("default.0", "hers", "his")]
        return [control("DEVICE_GET"), outcome(control, "VGPU_GET", raw.name("more")),
                outcome(control, "DEVICE_GET", struct.pack("I", 1)),
                *((vgpu[88:88 + 256], vgpu[88 + 512:]) for vgpu in vgpus)]


@pytest.fixture(scope="module")
def node(prefix):
    with Gpurt("cpu") as root:
        node = Node(root, prefix, daemon=not USE_MODULE)
        node.victim = node.alice.tenant()
        [node.victim_pid] = node.pids("hers")
        yield node
        node.victim.finish()


def outcome(function, *args):
    """The name of the error, or "done"."""
    try:
        function(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "done"


def as_root_of_a_namespace(function):
    libc = ctypes.CDLL(None)
    uid = os.getuid()
    if libc.unshare(CLONE_NEWUSER) != 0:
        return None
    libc.prctl(4, 1)  # PR_SET_DUMPABLE: after a change of user, /proc/self is root's
    Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
    assert os.geteuid() == 0
    return function()


@pytest.fixture(params=["plain", "namespace"])
def as_bob(node, request):
    if request.param == "plain":
        return node.bob.call
    if node.bob.call(lambda: as_root_of_a_namespace(os.getuid)) is None:
        pytest.skip("users may not make user namespaces here")
    return lambda function: node.bob.call(lambda: as_root_of_a_namespace(function))


def test_requests_join_only_his_own(node, as_bob):
    joined = as_bob(lambda: [outcome(node.join, name) for name in ("hers", "default.0", "his")])
    assert joined == ["EACCES", "EACCES", "done"]


def test_programs_join_only_his_own(node):
    assert "hers" in node.bob.refusal_to_run("--vgpu", "hers")
    assert "hers" in node.bob.refusal_to_run(GPURT_VGPU="hers")
    assert "bound to another" in node.bob.refusal_to_run(GPURT_VGPU="default")


def test_commands_change_nothing(node):
    before = node.settings()
    for command in ("set his --priority 99 --memory none", "remove his", "run --share 9999 -- true",
                    "policy --param watchdog_kill=1"):
        assert "administrator" in node.bob.refusal(*command.split()), command
    assert node.settings() == before


def test_he_moves_only_his_own_processes_and_only_within_his_own(node):
    for words in ["suspend"], ["resume"], ["migrate", "--to", "his"]:
        assert "another user's" in node.bob.refusal(*words, str(node.victim_pid))
    own = node.bob.tenant()
    pid = str(own.process.pid)
    for target in "hers", "default.0":
        assert "may not use" in node.bob.refusal("migrate", pid, "--to", target)
    for verb in "suspend", "resume":
        finish(node.bob.start(verb, pid))
    own.finish()


def test_requests_change_nothing(node, as_bob):
    def set_vgpu(name, setting, number):
        return "VGPU_SET", raw.name(name) + raw.value("SETTING", setting, number)

    requests = [
        set_vgpu("his", "SHARE", 10000), set_vgpu("his", "PRIORITY", 99),
        set_vgpu("his", "MEMORY", 2 * QUOTA), set_vgpu("his", "USER", ALICE),
        set_vgpu("hers", "CAP", 1), set_vgpu("hers", "USER", BOB),
        ("VGPU_CREATE", raw.name("more")), ("VGPU_REMOVE", raw.name("hers")),
        ("DEVICE_SET", bytes(8) + raw.name("none")), ("DEVICE_ADD", bytes(16) + raw.name("GPU")),
    ]
    before = node.settings()
    assert as_bob(lambda: {outcome(node.open(), *request) for request in requests}) == {"EPERM"}
    assert node.settings() == before

    # The same request from root does change something.
    node.open()(*set_vgpu("his", "SHARE", 10000))
    assert node.settings() != before
    node.open()(*set_vgpu("his", "SHARE", 100))


@pytest.mark.skipif(not USE_MODULE, reason="only the module has files in sysfs")
def test_sysfs_changes_nothing(node, as_bob):
    files = [Path("/sys/class/gpurt", name) for name in
             ("his/priority", "his/memory_max", "hers/cap", "hers/user", "device:0/watchdog_kill")]
    before = node.settings()
    assert as_bob(lambda: {outcome(file.write_text, "1") for file in files}) == {"EACCES"}
    with open(files[0], "wb", buffering=0) as inherited:
        assert as_bob(lambda: outcome(inherited.write, b"1")) == "EPERM"
    assert node.settings() == before


def test_more_contexts_bring_no_more_memory(node):
    def charge_twice():
        first, second = node.join("his"), node.join("his")
        return [outcome(first, "MEMORY", struct.pack("q", QUOTA)),
                outcome(second, "MEMORY", struct.pack("q", -QUOTA)),
                outcome(second, "MEMORY", struct.pack("q", 1))]

    assert node.bob.call(charge_twice) == ["done", "ERANGE", "EDQUOT"]


def test_his_contexts_are_limited_and_leave_room_for_hers(node):
    def fill():
        held = [node.join("his") for _ in range(256)]
        os.write(writer, outcome(node.join, "his").encode())
        while held:
            signal.pause()

    reader, writer = os.pipe()
    pid = node.bob.fork(fill)
    os.close(writer)
    try:
        assert os.read(reader, 64) == b"EUSERS"
        assert "a user may have 256 processes" in node.bob.refusal_to_run()
        assert node.alice.call(lambda: outcome(node.join, "hers")) == "done"
    finally:
        os.close(reader)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    eventually(lambda: not node.pids("his"))


def test_her_memory_and_control_page_are_closed_to_him(node, as_bob):
    paths = []
    for pid in [node.victim_pid, *([node.root.daemon.pid] if node.socket else [])]:
        maps = [line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
        shared = [fields for fields in maps if fields[1] == "rw-s"]
        # Nothing that she shares has a name by which he could open it.
        assert shared and all(fields[5].endswith("(deleted)") for fields in shared), shared
        paths += [f"/proc/{pid}/mem", *(f"/proc/{pid}/map_files/{fields[0]}" for fields in shared),
                  *map(str, Path(f"/proc/{pid}/fd").iterdir())]
    opened = as_bob(lambda: {outcome(os.open, path, os.O_RDONLY) for path in paths})
    assert opened <= {"EACCES", "EPERM"}


def hang(node, then=lambda: None):
    context = node.join("his")
    then()
    context("SUBMIT", struct.pack("3I", 0, 0, 100))
    while True:
        signal.pause()


def test_watchdog_kills_only_what_he_could(node):
    def become_alice():
        os.seteuid(0)
        os.setresuid(ALICE, ALICE, ALICE)

    def hung():
        return int.from_bytes(control("VGPU_GET", raw.name("his"))[88 + 256 + 88:][:8], "little")

    control = node.open()
    node.root("policy", "--param", "watchdog=100ms", "--param", "watchdog_kill=1")
    # It attaches as his and then is hers, as if it had run a set-user-id program of hers.
    hers = node.bob.fork(lambda: hang(node, become_alice), saved_uid=0)
    try:
        eventually(hung)
        his = node.bob.fork(lambda: hang(node))
        assert eventually(lambda: os.waitpid(his, os.WNOHANG)[1]) == signal.SIGKILL
    finally:
        os.kill(hers, signal.SIGTERM)
        node.root("policy", "--param", "watchdog=none", "--param", "watchdog_kill=none")
    assert os.waitpid(hers, 0)[1] == signal.SIGTERM
    assert node.pids("hers") == [node.victim_pid]


@pytest.fixture(scope="module")
def busy_victim(node):
    return node.victim.go()


def test_his_trace_has_only_his_own(node, busy_victim, as_bob):
    def trace_a_slice():
        pids = node.open().trace()
        context = node.join("his")
        for command in "SUBMIT", "COMPLETE":
            context(command, struct.pack("3I", 0, 0, 100))
        busy_victim.advance(2)
        return os.getpid(), pids()

    roots_pids = node.open().trace()
    his_pid, seen = as_bob(trace_a_slice)
    assert seen == {his_pid}
    assert roots_pids() == {his_pid, node.victim_pid}


def test_more_processes_bring_no_more_share(node, busy_victim):
    his = [node.bob.tenant() for _ in range(4)]
    for tenant in his:
        tenant.go()
    hers, *theirs = rates(busy_victim, *his)
    for tenant in his:
        tenant.finish()
    # Shared by process, she would have a quarter of what he has.
    assert hers > sum(theirs) / 2 > 0


@under_module
@pytest.mark.parametrize("arbiter", ["module", "daemon"])
def test_no_way_out_of_a_cgroups_binding(node, prefix, arbiter):
    def from_the_cgroup():
        return [outcome(node.join, name) for name in ("his", "default.0", "job")]

    def enter(cgroup):
        (cgroup / "cgroup.procs").write_text("0")

    root, job = Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup", arbiter)
    with contextlib.ExitStack() as stack:
        if arbiter == "daemon":
            administrator = Gpurt("cpu")
            stack.callback(lambda: [process.kill() for process in administrator.processes])
            node = Node(administrator, prefix, daemon=True)
        node.root("create", "job", "--cgroup", job)
        assert node.bob.call(lambda: outcome(node.join, "job")) == "EACCES"

        (job / "step").mkdir(parents=True)
        enter(job / "step")
        stack.callback(enter, root)
        expected = ["EACCES", "EACCES", "done"]
        assert node.bob.call(from_the_cgroup) == expected
        assert node.bob.call(lambda: as_root_of_a_namespace(from_the_cgroup)) == expected
        assert node.bob.call(lambda: outcome(enter, root)) == "EACCES"

        tenant = node.bob.tenant(wrapper=["env", "GPURT_VGPU=his"])
        assert len(node.pids("job")) == 1
        tenant.process.kill()


@under_module
def test_managed_node_takes_no_daemon_of_his(node):
    configuration = Path("/etc/gpurt/gpurt.toml")
    configuration.parent.mkdir(exist_ok=True)
    configuration.touch()
    try:
        assert str(configuration) in node.bob.refusal_to_run(GPURT_SOCKET="/dev/shm/his-own")
    finally:
        configuration.unlink()
    assert not Path("/dev/shm/his-own").exists()
