# SPDX-License-Identifier: MIT
"""What the tests use to drive gpurt as a user does."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = (ROOT / os.environ.get("O", "build")).resolve()
TIMEOUT_S = 300
MIB = 1 << 20
# In a guest the tests may change the system. The arbiter there is gpurtd too, unless USE_MODULE.
IN_GUEST = os.path.exists("/run/gpurt.ko")
USE_MODULE = "GPURT_TEST_MODULE" in os.environ
SANITIZERS = os.environ.get("SANITIZE", "")
# Has tests/cuda/submit/tenant.cpp shrink its kernels where the CPU device is many times slower.
TENANT_ENV = {"GPURT_TEST_SLOW": "1"} if IN_GUEST or SANITIZERS else {}


def has_gpu():
    return os.path.exists("/dev/nvidiactl")


def cuda_home():
    return ROOT / subprocess.check_output([ROOT / "tools/setup/locate", "cuda"], cwd=ROOT, text=True).strip()


def nvcc(*words):
    return subprocess.run([cuda_home() / "bin/nvcc", *words], cwd=ROOT, capture_output=True, text=True)


def eventually(condition, timeout_s=60):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


@contextlib.contextmanager
def public_build(program):
    """A copy of the build and a test program that other users can read, wherever the build lies."""
    with tempfile.TemporaryDirectory() as name:
        path = Path(name)
        path.chmod(0o755)
        for part in "bin", "lib":
            shutil.copytree(BUILD / part, path / part, symlinks=True, ignore=shutil.ignore_patterns("*.a"))
        (path / program).parent.mkdir(parents=True)
        shutil.copy(BUILD / program, path / program)
        yield path


class Gpurt:
    """Calls the command against a private arbiter. Leaving the `with` ends all that it started."""

    def __init__(self, driver):
        self.dir = Path(tempfile.mkdtemp(prefix="gpurt-"))
        self.socket = self.dir / "socket"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("GPURT_")}
        self.env.update(TENANT_ENV, GPURT_SOCKET=str(self.socket), GPURT_DRIVER=driver,
                        GPURT_CACHE=str(self.dir / "cache"))
        self.on_gpu = driver == "nvidia"
        self.processes = []
        self.daemon = None

    def __enter__(self):
        if USE_MODULE:
            del self.env["GPURT_SOCKET"]
        else:
            self.start_daemon()
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.kill()
            process.wait()
        # A daemon that a command has started may still be saving its state there.
        eventually(lambda: shutil.rmtree(self.dir, ignore_errors=True) or not self.dir.exists())
        if USE_MODULE:
            eventually(lambda: subprocess.run(["rmmod", "gpurt"], capture_output=True).returncode == 0)
            subprocess.run(["insmod", "/run/gpurt.ko"], check=True)

    def start_daemon(self, *options):
        self.socket.unlink(missing_ok=True)
        command = [BUILD / "bin/gpurtd", "--socket", self.socket, *options]
        self.daemon = subprocess.Popen(command, env=self.env)
        self.processes.append(self.daemon)
        eventually(self.socket.exists)

    def stop_daemon(self, how=signal.SIGKILL):
        self.daemon.send_signal(how)
        self.daemon.wait()

    def start(self, *args, env=None, **options):
        """Starts `gpurt ARGS`, with its output in pipes. `env` adds to the environment."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        command = [BUILD / "bin/gpurt", *map(str, args)]
        process = subprocess.Popen(command, env={**self.env, **(env or {})}, **options)
        self.processes.append(process)
        return process

    def __call__(self, *args, check=True, **options):
        """Runs `gpurt ARGS` to its end, and returns a CompletedProcess."""
        return finish(self.start(*args, **options), check)

    def failure(self, *args):
        """Runs `gpurt ARGS`, which must exit with 1, and returns its message."""
        result = self(*args, check=False)
        assert result.returncode == 1, result
        return result.stderr

    def devices(self, **options):
        return json.loads(self("devices", "--json", **options).stdout)

    def vgpus(self):
        return {vgpu["name"]: vgpu for vgpu in json.loads(self("list", "--json").stdout)}


def has_output(process, timeout_s):
    return bool(select.select([process.stdout], [], [], timeout_s)[0])


def read_answer(process, timeout_s=TIMEOUT_S):
    """The next line of a program that answers each request with one."""
    assert has_output(process, timeout_s), "it hangs"
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return line


def cpu_ticks(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def finish(process, check=True):
    out, err = process.communicate(timeout=TIMEOUT_S)
    assert not check or process.returncode == 0, f"{process.args}: {process.returncode}\n{out}{err}"
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)
