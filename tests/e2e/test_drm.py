# SPDX-License-Identifier: MIT
"""gpurt run --drm. Most of it needs the double of nouveau, which test_under_module.py provides."""

import errno
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, MIB, ROOT, USE_MODULE, eventually, finish, has_output, read_answer

LIBRARY = BUILD / "lib/libgpurt-drm.so"
DOUBLE = Path("/sys/module/fake_nouveau/parameters")
BIG_PAGE = 128 << 10
WAYS = ["pushbuf", "exec"]
COMPILE = ["g++", "-std=c++20", "-D__user=", "-xc++", "-"]


def render_node(device):
    return f"/dev/dri/{next(Path('/sys/devices/platform', device, 'drm').glob('renderD*')).name}"


class Client:
    """tests/drm/client.cpp, under gpurt run --drm."""

    def __init__(self, gpurt, way, *options, device="nouveau"):
        self.process = gpurt.start("run", "--drm", *options, "--", BUILD / "tests/drm-client",
                                   render_node(device), way, stdin=subprocess.PIPE)

    def send(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def answer(self):
        return int(read_answer(self.process))

    def __call__(self, *words):
        self.send(*words)
        return self.answer()

    def stays_silent(self):
        return not has_output(self.process, 0.3)


def hold(on):
    (DOUBLE / "hold").write_text(str(int(on)))


def jobs():
    return int((DOUBLE / "jobs").read_text())


@pytest.fixture
def card(gpurt):
    """The command, on a machine whose only GPU is the double."""
    if not DOUBLE.exists():
        subprocess.run(["insmod", "/run/fake_nouveau.ko"], check=True)
    (DOUBLE / "jobs").write_text("0")
    del gpurt.env["GPURT_DRIVER"]
    yield gpurt
    hold(False)


@pytest.mark.skipif(not USE_MODULE, reason="runs in the guest of test_under_module.py")
class TestDouble:
    def test_is_a_device_like_any_other(self, card):
        configuration = Path("/etc/gpurt/gpurt.toml")
        configuration.parent.mkdir(exist_ok=True)
        configuration.write_text("")
        try:
            [device] = card.devices()
            card("create", "a", "--device", device["uuid"])
            containers = card("cdi", "--directory", card.dir / "cdi").stdout
            refusal = card("run", "--vgpu", "a", "--", "true", check=False).stderr
        finally:
            configuration.unlink()
        assert (device["driver"], device["name"]) == ("drm", "drm:nouveau NV174 at nouveau")
        assert device["uuid"] == "GPU-2f6e86dd-cca6-b184-e972-ddee60a10b29"
        assert device["memory_total"] == 1 << 30
        assert "--drm" in refusal and containers == ""

        other = Client(card, "none", device="vgem")
        other("vram", other("open"), MIB)
        complaint = "gpurt: the DRM driver vgem is not supported, so its work is not scheduled\n"
        assert finish(other.process).stderr == complaint

    def test_time_is_charged_to_the_channels_engine(self, card):
        for way in [*WAYS, "copy"]:
            card("create", way)
            client = Client(card, way, "--vgpu", way)
            client("open")
            start = time.monotonic_ns()
            assert (client("submit", 10, 10_000_000), client("finish")) == (10, 0)
            if way == "exec":
                assert client("stray") == -errno.ENOENT
            vgpu = card.vgpus()[way]
            used, other = vgpu["gpu_time_ns"], vgpu["copy_time_ns"]
            if way == "copy":
                used, other = other, used
            assert 90_000_000 < used < time.monotonic_ns() - start and other == 0
            assert vgpu["contexts"][0]["state"] == "idle"

    def test_quota_follows_buffers_and_files(self, card):
        card("create", "a", "--memory", "4m")
        client = Client(card, "none", "--vgpu", "a")

        def fits(fd, size):
            handle = client("vram", fd, size)
            assert handle == -errno.ENOMEM or client("free", fd, handle) == 0
            return handle > 0

        def room_is(size):
            return fits(spare, size) and not fits(spare, size + 1)

        spare, first = client("open"), client("open")
        handle = client("vram", first, MIB)
        assert client("gart", first, 8 * MIB) > 0 and client("vram", first, 0) == -errno.EINVAL
        assert room_is(3 * MIB) and not fits(spare, 1 << 62)

        # The file outlives the descriptor, whose number goes to another file with the same handle.
        twin = client("dup", first)
        assert client("close", first) == 0 and client("open") == first
        assert client("vram", first, 1) == handle
        assert room_is(3 * MIB - BIG_PAGE)
        assert client("free", twin, handle) == 0
        assert client("vram", twin, 2 * MIB) > 0 and client("close", twin) == 0
        assert card.vgpus()["a"]["memory_used"] == BIG_PAGE
        assert client("dup2", spare, first) == first
        assert room_is(4 * MIB)

        # What counts is the size that the driver gives.
        card("set", "a", "--memory", MIB + 1)
        assert room_is(MIB)

    def test_forked_child_is_a_tenant_of_its_own(self, card):
        client = Client(card, "exec")
        fd = client("open")
        assert client("vram", fd, MIB) > 0 and client("submit", 1, 4) == 1
        child = client("fork")
        assert client("vram", fd, 2 * MIB) > 0 and client("submit", 1, 4) == 1
        vgpu = card.vgpus()["default.0"]
        assert {context["pid"] for context in vgpu["contexts"]} == {client.process.pid, child}
        assert vgpu["memory_used"] == 3 * MIB

        client.process.kill()
        eventually(lambda: card.vgpus()["default.0"]["memory_used"] == 2 * MIB)
        assert (client("crowd", 40, 3), jobs()) == (40, 122)
        os.kill(child, signal.SIGKILL)

    @pytest.mark.parametrize("way, point", [("pushbuf", 0), ("exec", 1)])
    def test_job_waits_for_another_tenant_without_a_turn(self, card, way, point):
        card("create", "high", "--priority", 10)
        low, high = Client(card, way), Client(card, way, "--vgpu", "high")
        assert high("import", low.process.pid, low("export"), point) == 0
        hold(True)
        assert low("submit", 1, 4096) == 1
        high.send("submit", 1, 4096)
        assert high.stays_silent()
        assert (jobs(), card.vgpus()["high"]["gpu_time_ns"]) == (1, 0)

        # The fence outlives its process.
        low.process.kill()
        low.process.wait()
        assert card.vgpus()["default.0"]["contexts"] == [] and high.stays_silent()
        hold(False)
        assert (high.answer(), high("finish"), jobs()) == (1, 0, 2)

    @pytest.mark.parametrize("way", WAYS)
    def test_fence_that_needs_the_others_turn_is_no_deadlock(self, card, way):
        card("create", "high", "--priority", 10)
        low, high = Client(card, way), Client(card, way, "--vgpu", "high")
        low("open"), high("open")
        assert high("after", low.process.pid, low("promise")) == 0
        high.send("submit", 1, 4096)
        assert high.stays_silent()
        assert (low("submit", 5, 4096), low("finish"), jobs()) == (5, 0, 5)
        assert card.vgpus()["high"]["grants"] == 0
        assert (low("keep"), high.answer(), high("finish"), jobs()) == (0, 1, 0, 6)

    def test_jobs_in_flight_are_bounded_by_predicted_time(self, card):
        client = Client(card, "exec")

        def overlaps(count, job_ms):
            assert (client("submit", 2, job_ms * 1_000_000), client("finish")) == (2, 0)
            (DOUBLE / "overlaps").write_text("0")
            assert (client("submit", count, job_ms * 1_000_000), client("finish")) == (count, 0)
            return int((DOUBLE / "overlaps").read_text())

        # Two slices hold several short jobs, but one long job, unless a stall makes that overdue.
        card("policy", "--param", "slice=50ms", "--param", "quantum=50ms")
        assert overlaps(10, 10) >= 3 and overlaps(4, 120) <= 1

    def test_jobs_in_flight_are_bounded_though_predicted_short(self, card):
        client = Client(card, "exec")
        assert (client("submit", 20, 4), client("finish")) == (20, 0)
        hold(True)
        client.send("submit", 20, 4)
        eventually(lambda: jobs() > 20)
        assert client.stays_silent() and jobs() <= 28
        hold(False)
        assert (client.answer(), client("finish"), jobs()) == (20, 0, 40)

    def test_program_outlives_the_daemon(self, card):
        card.env["GPURT_SOCKET"] = str(card.socket)
        card.start_daemon()
        card("create", "a", "--memory", "4m")
        client = Client(card, "pushbuf", "--vgpu", "a")
        fd = client("open")
        assert client("vram", fd, 3 * MIB) > 0 and client("submit", 3, MIB) == 3

        card.stop_daemon()
        assert (client("submit", 3, MIB), client("finish")) == (3, 0)
        assert client("vram", fd, 2 * MIB) == -errno.ENOMEM
        card.start_daemon()
        eventually(lambda: card.vgpus()["a"]["memory_used"] == 3 * MIB)
        assert (client("submit", 5, 10_000_000), client("finish")) == (5, 0)
        vgpu = card.vgpus()["a"]
        assert vgpu["gpu_time_ns"] > 45_000_000 and vgpu["contexts"][0]["state"] == "idle"

    def test_owner_can_check_the_card(self, card):
        result = card("doctor", "--drm", "--verify", "--seconds", 2, check=False)
        print(result.stdout, result.stderr)
        assert re.search(r"^note +DRM +gpurt has not run on a nouveau card", result.stdout, re.M)
        assert re.findall(r"^Load: .* by (\w+),", result.stdout, re.M) == WAYS
        received = re.findall(r"^1 +75% +([\d.]+)%", result.stdout, re.M)
        assert [float(share) > 55 for share in received] == [True, True]
        assert result.stdout.count("The quota held") == 2
        assert (result.returncode == 0) == (result.stdout.count("The shares held") == 2)


@pytest.fixture(scope="module")
def kernels_header():
    found = subprocess.run([ROOT / "tools/vm/run", "--kernel", "6.12", "--print", "headers"],
                           capture_output=True, text=True)
    if "apt offers no Linux 6.12" in found.stderr:
        pytest.skip("this distribution has no Linux 6.12")
    [header] = Path(found.stdout.strip()).parent.glob("*/include/uapi/drm/nouveau_drm.h")
    return header


def test_libdrms_structures_match_the_kernels(kernels_header):
    """Each member of each structure that nouveau.cpp names, and each constant."""
    code = (ROOT / "libgpurt/drm/nouveau.cpp").read_text()
    facts = sorted(set(re.findall(r"\b(?:DRM_)?NOUVEAU_\w+", code)))
    for name in sorted(set(re.findall(r"\bdrm_nouveau_\w+", code))):
        [body] = re.findall(rf"^struct {name} {{(.*?)^}};", kernels_header.read_text(), re.M | re.S)
        facts.append(f"sizeof({name})")
        for field in re.findall(r"^\t[^\t].* (\w+)(?:\[\d+\])?;", body, re.M):
            facts += [f"offsetof({name}, {field})", f"sizeof({name}::{field})"]
    assert len(facts) > 90

    def values(header):
        source = f'#include <cstddef>\n#include "{header}"\nsize_t facts[] = {{{", ".join(facts)}}};'
        flags = subprocess.check_output(["pkg-config", "--cflags", "libdrm"], text=True).split()
        listing = subprocess.check_output([*COMPILE, *flags, f"-I{ROOT}/libgpurt", "-S", "-o-"],
                                          input=source, text=True)
        return dict(zip(facts, re.findall(r"\.(?:quad|xword)\s+(\d+)", listing), strict=True))

    assert values("drm/nouveau_abi.h") == values(kernels_header)


def test_our_structures_match_the_kernels(kernels_header):
    ours = ROOT / "libgpurt/drm/nouveau_exec.h"

    def words(name):
        return "_".join(re.findall("[A-Z][a-z]*", name))

    claims = []
    for name, value in re.findall(r"constexpr \w+ k(\w+) = (\w+);", ours.read_text()):
        prefix = "NOUVEAU" if name.startswith("Fifo") else "DRM_NOUVEAU"
        claims.append(f"{value} == {prefix}_{words(name).upper()}")
    for name, body in re.findall(r"^struct (\w+) \{(.*?)\};", ours.read_text(), re.M | re.S):
        twin = f"drm_nouveau_{words(name).lower()}"
        claims.append(f"sizeof({name}) == sizeof({twin})")
        for field in re.findall(r"(\w+);", body):
            claims.append(f"offsetof({name}, {field}) == offsetof({twin}, {field})")
            claims.append(f"sizeof({name}::{field}) == sizeof({twin}::{field})")
    assert len(claims) > 60

    source = f'#include <cstddef>\n#include "{ours}"\n#include "{kernels_header}"\n'
    source += "using namespace gpurt::drm::nouveau;\n"
    source += "".join(f"static_assert({claim});\n" for claim in claims)
    subprocess.run([*COMPILE, "-fsyntax-only"], input=source, text=True, check=True)


def test_library_exports_only_what_it_replaces():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["close", "ioctl"]


@pytest.mark.skipif(os.path.exists("/dev/dri"), reason="needs a machine without a GPU")
def test_without_a_card(gpurt):
    result = gpurt("run", "--drm", "--", "true", check=False)
    assert result.returncode == 125 and "found no render node of nouveau" in result.stderr
    assert "by ioctl" in gpurt("run", "--drm", "--submit", "gate", "true", check=False).stderr
    report = gpurt("doctor").stdout
    assert "has not run on a nouveau card" in report
    assert "CUDA programs do not run on nouveau" in report
    assert gpurt("doctor", "--drm", "--verify", check=False).returncode == 1
