# SPDX-License-Identifier: MIT
"""gpurt doctor, and the trial that it shares with the demo."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, TIMEOUT_S, finish, has_gpu

SECURE_BOOT = "firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"

without_gpu = pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")


def findings(output):
    """Maps each topic to its grade and its text."""
    entries = re.findall(r"^(ok|note|FAIL) +(.{13})(.*(?:\n {19}.*)?)", output, re.MULTILINE)
    return {topic.strip(): (grade, text) for grade, topic, text in entries}


def shares(output):
    rows = re.findall(r"^\d +(\d+)% +([\d.]+)% +([\d.]+)$", output, re.MULTILINE)
    total = sum(float(rate) for _, _, rate in rows)
    for _, received, rate in rows:
        assert float(received) == pytest.approx(100 * float(rate) / total, abs=0.5)
    return {int(asked): float(received) for asked, received, _ in rows}


def doctor_with_sys(gpurt, root, files):
    """What the doctor finds where /sys holds just these files."""
    isolate = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*isolate, "true"]).returncode != 0:
        pytest.skip("needs user namespaces")
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    command = [*isolate, "sh", "-c", 'mount --bind "$1" /sys && exec "$2" doctor', "-",
               root, BUILD / "bin/gpurt"]
    env = {**gpurt.env, "GPURT_SOCKET": str(gpurt.dir / "absent")}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT_S)
    return findings(result.stdout)


@pytest.mark.any_device
def test_reports_every_topic(gpurt):
    found = findings(gpurt("doctor").stdout)
    assert list(found) == ["install", "loader", "driver", "GPUs", "DRM", "module", "Secure Boot",
                           "daemon", "permissions"]
    assert str(gpurt.socket) in found["daemon"][1]
    assert found["GPUs"][0] == found["permissions"][0] == "ok"


def test_registers_no_device(gpurt):
    assert "cpu1" in gpurt("doctor", env={"GPURT_CPU_DEVICES": "2"}).stdout
    assert len(gpurt.devices()) == 1


def test_starts_no_daemon(gpurt, tmp_path):
    found = findings(gpurt("doctor", env={"GPURT_SOCKET": str(tmp_path / "s")}).stdout)
    assert "none is running" in found["daemon"][1]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("env, topic, text", [
    ({"GPURT_DRIVER": "amd"}, "driver", "GPURT_DRIVER"),
    ({"GPURT_CPU_DEVICES": "many"}, "GPUs", "cuInit"),
    pytest.param({"GPURT_DRIVER": "nvidia"}, "driver", "nvidia-smi", marks=without_gpu),
])
def test_a_fault_fails_and_stops_the_trial(gpurt, env, topic, text):
    result = gpurt("doctor", "--verify", env=env, check=False)
    grade, finding = findings(result.stdout)[topic]
    assert (result.returncode, grade) == (1, "FAIL") and text in finding
    assert shares(result.stdout) == {}


@pytest.mark.parametrize("files, grade, text", [
    ({SECURE_BOOT: "\6\0\0\0\0"}, "ok", "off"),
    ({SECURE_BOOT: "\6\0\0\0\1"}, "note", "mokutil"),
    ({SECURE_BOOT: "\6\0\0\0\1", "module/gpurt/refcnt": "0"}, "ok", "on"),
    ({"kernel/security/lockdown": "none [integrity] confidentiality"}, "note", "signed"),
])
def test_secure_boot(gpurt, tmp_path, files, grade, text):
    finding = doctor_with_sys(gpurt, tmp_path, files)["Secure Boot"]
    assert finding[0] == grade and text in finding[1]


@without_gpu
def test_a_card_without_its_driver(gpurt, tmp_path):
    del gpurt.env["GPURT_DRIVER"]
    card = {"bus/pci/devices/0/vendor": "0x10de\n", "bus/pci/devices/0/class": "0x030200\n"}
    assert "GPU without a driver" in doctor_with_sys(gpurt, tmp_path, card)["driver"][1]


def test_verify_exits_as_it_measured(gpurt):
    result = gpurt("doctor", "--verify", "--seconds", 1, check=False)
    miss = abs(shares(result.stdout)[75] - 75)
    if abs(miss - 4) > 0.1:  # the table is rounded
        assert result.returncode == (miss > 4)
    assert ("shares held" in result.stdout) == (result.returncode == 0)
    assert str(gpurt.socket) in result.stdout.split("Arbiter:")[1]


def test_verify_fails_where_shares_cannot_hold(gpurt):
    gpurt("policy", "none")
    result = gpurt("doctor", "--verify", "--seconds", 2, check=False)
    assert result.returncode == 1 and "did not hold" in result.stdout


@pytest.mark.parametrize("interrupted", [False, True])
def test_demo_leaves_nothing_behind(gpurt, tmp_path, interrupted):
    env = {**gpurt.env, "GPURT_SOCKET": str(tmp_path / "s")}
    demo = subprocess.Popen([BUILD / "examples/demo"], env=env, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    gpurt.processes.append(demo)
    assert "cpu0" in demo.stdout.readline()
    assert "a private gpurtd" in demo.stdout.readline()
    daemon = Path("/proc", Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()[0])
    socket = Path((daemon / "cmdline").read_text().split("\0")[2])
    assert socket.exists()

    if interrupted:
        demo.terminate()
        assert finish(demo, check=False).returncode == -signal.SIGTERM
    else:
        assert list(shares(finish(demo).stdout)) == [50, 30, 20]
    assert not daemon.exists() and not socket.parent.exists() and not any(tmp_path.iterdir())
