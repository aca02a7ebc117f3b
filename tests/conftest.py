# SPDX-License-Identifier: MIT
"""Runs every test of the project under pytest, and ends with one line that counts them.

Besides the Python tests, each case of $O/tests/*_test is a test, and so is each case of
$O/tests/cuda/*_test, which runs under `gpurt run`. Tests use the CPU device; with `-m gpu`, those
that are marked for it and the CUDA programs run on a real GPU instead.
"""

import subprocess

import pytest
from harness import BUILD, Gpurt, has_gpu

CASE_TIMEOUT_S = 300


def on_gpu(config):
    return config.getoption("markexpr") == "gpu"


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on a real GPU, with `make check-gpu`")
    config.addinivalue_line("markers", "any_device: runs on the CPU device and on a real GPU")
    config.addinivalue_line("markers", "guest: boots a guest; one such test runs at a time")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # A file stays with one worker, for its fixtures. The guests take longest, so they start first.
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: not item.get_closest_marker("guest"))
        for item in items:
            group = "guest" if item.get_closest_marker("guest") else item.path.stem
            item.add_marker(pytest.mark.xdist_group(group))
    for item in items:
        if on_gpu(config) and item.get_closest_marker("any_device"):
            item.add_marker("gpu")
        if item.get_closest_marker("gpu") and not (on_gpu(config) and has_gpu()):
            item.add_marker(pytest.mark.skip(reason="needs a real GPU and `make check-gpu`"))


@pytest.fixture
def gpurt(request):
    """The command, with a daemon of its own."""
    with Gpurt("nvidia" if on_gpu(request.config) else "cpu") as instance:
        yield instance


def google_test_cases(pattern):
    """Every case of the programs that match, as parameters."""
    programs = sorted(BUILD.glob(pattern))
    assert programs, f"no {BUILD / pattern}: run `make check`"
    for program in programs:
        listing = subprocess.run(
            [program, "--gtest_list_tests"],
            env={"LD_LIBRARY_PATH": f"{BUILD}/lib:{BUILD}/lib/cpu", "GPURT_DRIVER": "cpu"},
            capture_output=True, text=True, check=True, timeout=CASE_TIMEOUT_S,
        ).stdout
        for line in listing.splitlines():
            word = line.split()[0] if line.strip() else ""
            if not line.startswith(" "):
                suite = word
            else:
                yield pytest.param((program, suite + word), id=f"{program.name}:{suite}{word}")


def pytest_generate_tests(metafunc):
    for name, pattern in ("unit_case", "tests/*_test"), ("cuda_case", "tests/cuda/*_test"):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, list(google_test_cases(pattern)))


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, skipped = len(stats.get("passed", [])), len(stats.get("skipped", []))
    failed = len(stats.get("failed", [])) + len(stats.get("error", []))
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
