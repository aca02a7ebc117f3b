# SPDX-License-Identifier: MIT
"""A node to administer, made of namespaces, for tests of programs that expect to own a machine.

It has its own processes and loopback, an empty /run, and an /etc whose changes go nowhere. gpurt
lies in PREFIX, where every user can reach it. Its arbiter is the module if USE_MODULE is set.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, USE_MODULE, eventually, finish

PREFIX = Path("/run/prefix")
GPURT = PREFIX / "bin/gpurt"
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
UNSHARE = ["unshare", "--mount", "--net", "--pid", "--kill-child", "--mount-proc"]

# The shell stays as the first process, so closing its input ends every other.
BOOT = f"""
exec 3<"$1"
mount -t tmpfs -o mode=755 run /run
mkdir {PREFIX} /run/etc /run/etc.work
mount --no-canonicalize --bind /proc/self/fd/3 {PREFIX}
exec 3<&-
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work etc /etc
for directory in /dev/shm /tmp /var/cache /var/lib /var/log /var/spool /var/tmp; do
    mount -t tmpfs scratch $directory
done
rm -rf /etc/cdi /etc/gpurt
{"" if USE_MODULE else "[ ! -d /dev/gpurt ] || mount -t tmpfs no-module /dev/gpurt"}
busybox ip link set lo up
# Slurm resolves with AI_ADDRCONFIG, which wants some address besides 127.0.0.1.
busybox ip address add 127.0.0.2/8 dev lo
echo up
read -r _
"""


def require(*programs):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    if missing := [each for each in ("busybox", *programs) if not shutil.which(each, path=PATH)]:
        pytest.skip(f"needs {', '.join(missing)}: see `tools/setup/run cluster`")


class Node:
    def __init__(self):
        self.env = {"PATH": PATH, "HOME": "/tmp"}
        self.processes = []
        self.init = subprocess.Popen(
            [*UNSHARE, "bash", "-ec", BOOT, "boot", BUILD], env=self.env, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        if self.init.stdout.readline() != "up\n":
            pytest.skip(f"needs namespaces and mounts: {self.init.communicate()[1].strip()}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.init.communicate()
        for process in self.processes:
            process.kill()
            process.wait()
        if USE_MODULE:
            eventually(lambda: subprocess.run(["rmmod", "gpurt"]).returncode == 0)
            subprocess.run(["insmod", "/run/gpurt.ko"], check=True)

    def path(self, inside):
        """How the test reaches one of the node's files."""
        return Path(f"/proc/{self.init.pid}/root{inside}")

    def write(self, inside, text, mode=0o644):
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def start(self, *command, env=None, user=0, **options):
        spaces = f"/proc/{self.init.pid}/ns"
        enter = ["nsenter", f"--mount={spaces}/mnt", f"--net={spaces}/net",
                 f"--pid={spaces}/pid_for_children", f"--setuid={user}", f"--setgid={user}"]
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                   "text": True, "umask": 0o022, **options}
        process = subprocess.Popen([*enter, *map(str, command)], env={**self.env, **(env or {})},
                                   **options)
        self.processes.append(process)
        return process

    def __call__(self, *command, check=True, **options):
        return finish(self.start(*command, **options), check)

    def start_arbiter(self):
        if USE_MODULE:
            return
        self.daemon = self.start("sh", "-c", f"echo $$; exec {PREFIX}/bin/gpurtd --system",
                                 stderr=None)
        self.daemon_pid = int(self.daemon.stdout.readline())
        eventually(self.path("/run/gpurt/gpurtd.sock").exists)

    def stop_arbiter(self):
        self("sh", "-c", f"kill {self.daemon_pid}")
        self.daemon.wait()

    def vgpus(self):
        return {vgpu["name"]: vgpu for vgpu in json.loads(self(GPURT, "list", "--json").stdout)}


def ask(process, request):
    """Gives a command to tests/cuda/quota/allocator.cpp. Returns the CUresult and two numbers."""
    print(*(request.split() + ["0", "0"])[:3], file=process.stdin, flush=True)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return [int(word) for word in line.split()]
