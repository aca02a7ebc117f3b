# SPDX-License-Identifier: MIT
"""What a user is told at each stated limit. test_isolation.py has the one on a user's contexts."""

import os
import resource

import pytest
import raw
from harness import BUILD, USE_MODULE

VGPUS = CONTEXTS = 1024


@pytest.fixture
def path(gpurt):
    gpurt("devices")
    return None if USE_MODULE else str(gpurt.socket)


def test_one_vgpu_too_many(gpurt, path):
    control = raw.File(path)
    for index in range(VGPUS - len(gpurt.vgpus())):
        control("VGPU_CREATE", raw.name(f"v{index}"))
    for command in "create more", "run --share 5 -- true":
        result = gpurt(*command.split(), check=False)
        assert result.returncode and f"more than {VGPUS} vGPUs" in result.stderr
    gpurt("remove", "v0")
    gpurt("create", "more")


def test_one_context_too_many(gpurt, path, request):
    files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if os.geteuid() != 0 or files[1] < 4 * CONTEXTS:
        pytest.skip("needs root, and a high limit on open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (files[1], files[1]))
    request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_NOFILE, files))
    contexts = [raw.File(path, "default.0") for _ in range(CONTEXTS)]
    for context in contexts:
        context("ATTACH")

    job = "run", "--", BUILD / "bench/load", "hog", 10, 1, 1, 0.01
    result = gpurt(*job, check=False)
    assert result.returncode == 1 and f"a device takes {CONTEXTS} processes" in result.stderr
    del contexts[0]
    gpurt(*job)
