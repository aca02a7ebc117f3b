# SPDX-License-Identifier: MIT
"""gpurt apply, on four CPU devices under the daemon."""

import errno
import random
import re
import socket
import struct
import threading

import pytest
from harness import ROOT
from raw import NUMBERS, Context
from tenants import Tenant

EXAMPLE = ROOT / "tools/examples/eight-users.toml"
DEFAULTS = {f"default.{i}" for i in range(4)}
EDF = '[device.all]\npolicy = "edf"\n'
CHANGES = [NUMBERS[name] for name in ("DEVICE_SET", "VGPU_CREATE", "VGPU_SET", "VGPU_REMOVE")]
REMOVE = NUMBERS["VGPU_REMOVE"]


@pytest.fixture
def apply(gpurt):
    """Applies text or bytes as the file "node.toml"."""
    gpurt.env["GPURT_CPU_DEVICES"] = "4"

    def run(content, *options, **popen):
        (gpurt.dir / "node.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return gpurt("apply", *options, "node.toml", cwd=gpurt.dir, **popen)
    return run


def state(gpurt):
    return gpurt.devices(), gpurt.vgpus()


def pick(vgpu, *fields):
    return tuple(vgpu[field] for field in fields)


def count_a_job(gpurt, name, *settings):
    """Makes a vGPU by hand and gives it a counter to lose."""
    context = Context(gpurt, name, *settings)
    context.job(1, 5, 3)
    context.socket.close()


def reserving(**budgets_ms):
    return EDF + "[vgpu]\n" + "".join(f'{name} = {{ period = "100ms", budget = "{ms}ms" }}\n'
                                      for name, ms in budgets_ms.items())


class Proxy:
    """Stands between one command and the daemon, and refuses its change number `refused`."""

    def __init__(self, gpurt, refused=None, before=lambda number: None):
        self.changes = []
        path = gpurt.dir / "proxy"
        path.unlink(missing_ok=True)
        self.env = {"GPURT_SOCKET": str(path)}
        listener, daemon = (socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(2))
        listener.bind(str(path))
        listener.listen()
        daemon.connect(str(gpurt.socket))

        def serve():
            with listener, daemon, listener.accept()[0] as client:
                while request := client.recv(8192):
                    if request[0] in CHANGES:
                        self.changes.append(request[0])
                        before(request[0])
                        if len(self.changes) - 1 == refused:
                            client.send(request[:8] + struct.pack("i4x", -errno.ENOMEM))
                            continue
                    daemon.send(request)
                    client.send(daemon.recv(8192))
        threading.Thread(target=serve, daemon=True).start()


def test_eight_users_on_four_devices(gpurt, apply):
    lines = [line for line in EXAMPLE.read_text().splitlines(True) if not line.startswith("#")]
    assert len(lines) <= 12 and "".join(lines) in (ROOT / "Documentation/configuration.md").read_text()

    planned = gpurt("apply", "--dry-run", EXAMPLE).stdout
    assert set(gpurt.vgpus()) == DEFAULTS
    done = gpurt("apply", EXAMPLE).stdout
    assert done.startswith("created vGPU 'u1' on device 0: share=100 priority=0 memory=38GiB user=")
    assert planned.replace("would create", "created") == done
    assert {name: pick(vgpu, "user", "device", "memory_max") for name, vgpu in gpurt.vgpus().items()
            if vgpu["declared"]} == {f"u{i + 1}": (1001 + i, i // 2, 38 << 30) for i in range(8)}

    proxy = Proxy(gpurt)
    assert gpurt("apply", EXAMPLE, env=proxy.env).stdout == "" and proxy.changes == []
    assert apply("").stdout == "".join(f"removed vGPU 'u{i + 1}'\n" for i in range(8))
    assert set(gpurt.vgpus()) == DEFAULTS


def test_every_example_of_the_manual_applies(apply):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "Documentation/configuration.md").read_text(), re.DOTALL)
    assert len(examples) == 4
    for example in examples:
        apply(example)
        assert apply(example).stdout == ""


def test_every_key_is_taken_and_goes_back_to_its_default(gpurt, apply):
    before = state(gpurt)
    uuid = before[0][2]["uuid"]
    text = f"""version = 1
        [defaults]
        share = 50
        memory = "1g"
        device = "all"
        [vgpu.everywhere]
        [vgpu.some]
        device = [3, "{uuid}"]
        memory = "none"
        [vgpu."team.a"]
        device = "{uuid}"
        share = 7
        copy-share = 8
        cap = "25%"
        priority = 9
        user = "root"
        group = 77
        cgroup = "/sys/fs/cgroup/not/there/"
        period = "10ms"
        deadline = "5ms"
        budget = "1ms"
        [vgpu."default.1"]
        cap = 5
        [vgpu.default]
        cap = 10
        priority = 1
        [device.{uuid}]
        policy = "fair"
        [device.3]
        admission = false
        [device.all]
        policy = "edf"
        overhead = "100us"
        slice = "200us"
        watchdog_kill = true
        """
    assert "changed device 2: slice=200us watchdog_kill=1\n" in apply(text).stdout
    cards, vgpus = state(gpurt)
    assert set(vgpus) == DEFAULTS | {"team.a", "some.2", "some.3"} | {f"everywhere.{i}" for i in range(4)}
    assert pick(vgpus["everywhere.3"], "device", "share", "memory_max") == (3, 50, 1 << 30)
    assert pick(vgpus["some.2"], "device", "share", "memory_max") == (2, 50, None)
    assert pick(vgpus["team.a"], "device", "share", "copy_share", "cap", "priority", "user", "group", "cgroup",
                "period_ns", "deadline_ns", "budget_ns") == (2, 7, 8, 25, 9, 0, 77, "/not/there", 10**7, 5 * 10**6, 10**6)
    assert [pick(vgpus[f"default.{i}"], "cap", "priority", "share") for i in (0, 1)] == [(10, 1, 100), (5, 1, 100)]
    assert [card["policy"] for card in cards] == ["edf", "edf", "fair", "edf"]
    assert {card["slice_ns"] for card in cards} == {200_000}
    assert cards[3]["policy_params"] == {"overhead_ns": 100_000, "admission": 0}
    assert apply(text).stdout == ""

    gpurt("create", "plain", "--device", 2)
    apply('[vgpu."team.a"]\ndevice = 2')
    cards, vgpus = state(gpurt)
    assert vgpus.pop("team.a") == vgpus.pop("plain") | {"name": "team.a", "declared": True}
    assert (cards, vgpus) == before


def test_a_running_job_goes_on_and_keeps_its_vgpu(gpurt, apply):
    apply("[vgpu.a]\n[vgpu.idle]")
    tenant = Tenant(gpurt, "--vgpu a", "hog", "plain").go()
    tenant.advance()
    used_ns = gpurt.vgpus()["a"]["gpu_time_ns"]
    assert apply("[vgpu.a]\nshare = 5\n[vgpu.idle]").stdout == "changed vGPU 'a': share=5\n"

    busy = f"vGPU 'a': it is in use (pid {tenant.process.pid})"
    assert f"node.toml: cannot remove {busy}" in apply("[vgpu.b]", check=False).stderr
    assert f"node.toml:2: cannot move {busy}" in apply("\n[vgpu.a]\ndevice = 1", "--dry-run", check=False).stderr
    tenant.advance()
    vgpus = gpurt.vgpus()
    assert set(vgpus) == DEFAULTS | {"a", "idle"} and vgpus["a"]["gpu_time_ns"] >= used_ns > 0


def test_vgpus_made_by_hand_stay_until_they_are_declared(gpurt, apply):
    count_a_job(gpurt, "hand", "--user", 5001, "--cap", 9)
    gpurt("create", "job", "--user", 5002, "--cgroup", "/job")
    before = gpurt.vgpus()
    apply("[vgpu.a]\nuser = 5002")
    apply("")
    assert gpurt.vgpus() == before
    for text, cause in [("[vgpu.a]\nuser = 5001", "already: 'hand', which no file declares"),
                        ("[vgpu.a]\ncgroup = 'job'", "already: 'job'"),
                        ("[vgpu.hand]\ndevice = 'all'", "would hide this family")]:
        assert cause in apply(text, check=False).stderr

    assert apply("[vgpu.hand]").stdout == ("changed vGPU 'hand': cap=none user=none\n"
                                           "declared vGPU 'hand', which was made by hand\n")
    assert gpurt.vgpus()["hand"]["jobs"] == 1
    assert apply("").stdout == "removed vGPU 'hand'\n"


def test_admission_is_checked_before_any_change(gpurt, apply):
    gpurt("create", "hand", "--period", "100ms", "--budget", "60ms")
    proxy = Proxy(gpurt)
    refusal = apply(reserving(a=30, b=30), check=False, env=proxy.env).stderr
    assert "node.toml:5: cannot have vGPU 'b': the policy could not meet" in refusal and proxy.changes == []
    gpurt("create", "other", "--period", "100ms", "--budget", "60ms")
    assert "node.toml:1: cannot change device 0" in apply(EDF, "--dry-run", check=False).stderr


def test_any_valid_state_is_reached_from_any_other(gpurt, apply):
    chance = random.Random(1)
    for _ in range(25):
        policy = chance.choice(["edf", "edf", "fair"])
        text, wanted = f"[device.all]\npolicy = '{policy}'\n[vgpu]\n", {}
        for slot, name in enumerate(chance.sample("abcde", 4)):
            # Each device is nearly full under edf, and past that under fair.
            if slot % 2 == 0:
                budget = chance.choice([5, 30, 90])
            budget = 95 - budget if policy == "edf" else 90
            wanted[name] = (slot // 2, 5000 + slot, budget * 10**6)
            text += f"{name} = {{ device = {slot // 2}, user = {5000 + slot}, period = '100ms', budget = '{budget}ms' }}\n"
        apply(text)
        assert wanted == {name: pick(vgpu, "device", "user", "budget_ns")
                          for name, vgpu in gpurt.vgpus().items() if not vgpu["default"]}


def test_a_refusal_at_any_step_is_undone(gpurt, apply):
    for name in "a", "b", "moves", "goes", "hand":
        count_a_job(gpurt, name)
    old = reserving(a=60, b=10, goes=10, moves=10)
    apply(old)
    new = (reserving(b=60, a=10, new=20) + "moves = { device = 1 }\nhand = { cgroup = '/x' }\n"
           "default = { share = 1 }\n[device.2]\npolicy = 'fifo'")
    for step in range(100):
        before = state(gpurt)
        proxy = Proxy(gpurt, refused=step)
        run = apply(new, check=False, env=proxy.env)
        if run.returncode == 0:
            break
        assert re.search(r"node.toml(:\d+)?: cannot .*: Cannot allocate memory", run.stderr) and not run.stdout
        # Only once the arbiter has accepted every setting may a counter be lost, and never in silence.
        for name in re.findall(r"'(\w+)', but its counters start anew", run.stderr):
            assert name in ("moves", "goes") and REMOVE in proxy.changes[:step]
            before[1][name].update(jobs=0, response_time_ns=0, max_response_ns=0)
        assert state(gpurt) == before
    assert step == len(proxy.changes) > 15
    assert set(gpurt.vgpus()) == DEFAULTS | {"a", "b", "new", "moves", "hand"}


def test_a_process_that_joins_at_the_last_moment_keeps_its_vgpu(gpurt, apply):
    apply("[vgpu.a]")
    tenants = []

    def join(number):
        if number == REMOVE and not tenants:
            tenants.append(Tenant(gpurt, "--vgpu a", "hog", "plain").go())
            tenants[0].advance()
    run = apply("[vgpu.b]", check=False, env=Proxy(gpurt, before=join).env)
    assert "cannot remove vGPU 'a': a process has just joined it" in run.stderr
    assert set(gpurt.vgpus()) == DEFAULTS | {"a"}


def test_a_full_arbiter_can_exchange_its_vgpus(gpurt, apply):
    def families(*numbers):
        return "[defaults]\ndevice = 'all'\n" + "".join(f"[vgpu.v{n}]\n" for n in numbers)
    apply(families(*range(255)))
    assert len(apply(families(*range(1, 256))).stdout.splitlines()) == 8
    assert "node.toml:258: too many vGPUs: the arbiter holds 1024" in apply(families(*range(9999)), check=False).stderr


BAD = [
    ("version = 2\nlater = 1.5", 1, "is of version 2, and gpurt"),
    ('version = "1"', 1, "write version = 1"),
    ("[vgpus.a]", 1, "unknown key 'vgpus': give one of version, defaults, vgpu"),
    ("[vgpu.a]\ncopy_share = 1", 2, "unknown key 'copy_share': give one of device, cgroup, share, copy-share"),
    ("[vgpu]\nshare = 1", 2, "belongs under [vgpu.NAME]"),
    ("[[vgpu]]\nname = 'a'", 1, "single brackets"),
    ("[vgpu.a]\nshare = 0", 2, "bad value '0' for share: give a whole number from 1"),
    ("[defaults]\nshare = -1", 2, "bad value '-1' for share"),
    ("[vgpu.a]\nshare = true", 2, "bad value 'true' for share"),
    ("[vgpu.a]\nshare = 0.5", 2, "no fraction"),
    ("[vgpu.a]\nuser = ['root', 'daemon']", 2, "'user' takes one value, not a list"),
    ("[vgpu.a]\nuser = 'no such user'", 2, "bad value 'no such user' for user"),
    ('[vgpu.a]\nuser = "root\\u0000x"', 2, "control character"),
    ("[vgpu.a]\ncgroup = '/a/../b'", 2, "without '..'"),
    ("[vgpu.a]\nperiod = 10", 2, "with its unit"),
    ("\n[vgpu.a]\nbudget = '1ms'", 2, "a budget needs a period"),
    ("[vgpu.a]\ndevice = 4", 2, "bad value '4' for device: give an index up to 3"),
    ("[vgpu.a]\ndevice = [1,\n'cpu1']", 3, "device 1 is listed twice"),
    ("[vgpu.a]\ndevice = []", 2, "empty"),
    ("[vgpu.control]", 1, "reserved"),
    ('[vgpu.""]', 1, "bad name"),
    (f"[vgpu.{'n' * 63}]\ndevice = 'all'", 1, "over 63 characters"),
    ("[vgpu.team.a]", 1, 'quote it: "team.a"'),
    ("[vgpu.default.0]", 1, 'quote it: "default.0"'),
    ('[vgpu."default.4"]', 1, "no device has"),
    ("[vgpu.default]\nuser = 0", 2, "everyone's"),
    ("[vgpu.a]\n[vgpu.a]", 2, "redefine"),
    ("[vgpu.a]\nshare = 1\nshare = 2", 3, "redefine"),
    ("[vgpu.a]\ndevice = 'all'\n[vgpu.'a.1']", 3, "declared already, at node.toml:1"),
    ("[vgpu]\nz = {user = 0, device = 1}\na = {user = 'root', device = 'all'}", 3,
     "user root has a vGPU on device 1 already: 'z', at node.toml:2"),
    ("[vgpu]\na.cgroup = 'x'\nb.cgroup = '/x/'", 3, "cgroup /x has a vGPU"),
    ("[device]\npolicy = 'edf'", 2, "belongs under [device.all]"),
    ("[device.9]", 1, "for device"),
    ("[device.0]\n[device.cpu0]", 2, "has a table already"),
    ("[device.0]\npolicy = 'best'", 2, "unknown policy 'best'"),
    ("[device.0]\noverhead = '1ms'", 2, "unknown key 'overhead': give one of policy, slice"),
    ("[device.0]\nwatchdog = '1ms'", 2, "bad value '1ms' for watchdog: give a time from 100ms"),
    ("[bypass]\naction = 'Kill'", 2, "report or kill"),
    ("[bypass]\ngrace = 30", 2, "with its unit"),
    ("[bypass]\nexempt-users = ['no such user']", 2, "for exempt-users"),
    ("[bypass]\nexempt-programs = ['nvidia-*']", 2, "without wildcards"),
    ("[vgpu.a]\nmemory = 4g # all", 2, 'write "4g"'),
    ("[vgpu]\na = { share = 1, user = root }", 2, 'write "root"'),
    ("[vgpu.a]\nmemory = \u201c4g\u201d", 2, "is no quote here"),
    ('[vgpu.a]\nmemory = "4g\u201d', 2, "is no quote here"),
    ("[vgpu.a]\nshare =\u00a01", 2, "no-break space"),
    ("[vgpu.caf\u00e9]", 1, "only ASCII"),
    ("[.]", 1, "expected"),
    ("# one\r[vgpu.a]\r", 1, "CR alone"),
    ("[vgpu.a]".encode("utf-16"), 1, "save the file as UTF-8"),
    ("[vgpu.a]\n# caf\u00e9".encode("latin-1"), 2, "save the file as UTF-8"),
    ("a." * 400_000 + "a = 1", 1, "2048 bytes at most"),
]


def test_errors_name_the_line_and_change_nothing(gpurt, apply):
    apply("[vgpu.kept]\nshare = 3\n[device.all]\nqueues = 1")
    before = state(gpurt)
    for content, line, cause in BAD:
        run = apply(content, check=False)
        assert (run.returncode, run.stdout) == (1, ""), (content, run.stderr)
        assert run.stderr.startswith(f"gpurt: node.toml:{line}: ") and cause in run.stderr, (content, run.stderr)
    for path, cause in ("/dev/zero", "1MiB at most"), (gpurt.dir, "Is a directory"), ("absent", "No such file"):
        assert cause in gpurt("apply", path, check=False).stderr
    assert state(gpurt) == before


def test_files_as_editors_save_them(apply):
    text = "# \u201ccaf\u00e9\u201d\n[vgpu.a]\nperiod = '500\u00b5s' # it's \u00bd ms\nmemory = \"4 GiB\"\n"
    assert "memory=4GiB period=500us" in apply(text).stdout
    for variant in "\ufeff" + text, text.replace("\n", "\r\n"), text.replace("\n", " \t\n\n\t"), text.strip():
        assert apply(variant).stdout == ""
