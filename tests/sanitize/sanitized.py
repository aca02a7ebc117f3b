# SPDX-License-Identifier: MIT
"""A pytest plug-in for a sanitized build: a report fails the test, from whichever process it came."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import BUILD

OPTIONS = {
    # The tests ask for more memory than there is.
    "ASAN": "allocator_may_return_null=1",
    "UBSAN": "print_stacktrace=1",
    "TSAN": "allocator_may_return_null=1 halt_on_error=1 atexit_sleep_ms=0",
}


@pytest.fixture(scope="session", autouse=True)
def report_directory():
    directory = Path(tempfile.mkdtemp(prefix="gpurt-reports-"))
    directory.chmod(0o1777)
    for sanitizer, options in OPTIONS.items():
        os.environ[f"{sanitizer}_OPTIONS"] = f"{options} log_path={directory}/report"
    yield directory
    left = take_reports(directory)
    shutil.rmtree(directory)
    assert not left, left


def take_reports(directory):
    text = ""
    for report in directory.iterdir():
        text += report.read_text(errors="replace")
        report.unlink()
    return text


@pytest.fixture(autouse=True)
def no_report(report_directory):
    yield
    if text := take_reports(report_directory):
        pytest.fail(text, pytrace=False)


def pytest_collection():
    # Not earlier: the workers themselves need no sanitizer.
    sys.executable = str(BUILD / "python")
