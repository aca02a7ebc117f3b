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
    # The tests ask for more memory than there is, and preload gpurt into shells. GCC 12's leak
    # checker crashes on the bounds that it guesses for a loaded library's thread-local storage.
    "ASAN": "allocator_may_return_null=1 verify_asan_link_order=0 intercept_tls_get_addr=0",
    "UBSAN": "print_stacktrace=1",
    "TSAN": "allocator_may_return_null=1 halt_on_error=1 atexit_sleep_ms=0",
}

# Tests, and fixtures.
SKIPPED = {
    "it is about the files of a release, which has no sanitizer's runtime": (
        "test_exports_only_the_driver_api_and_needs_only_the_c_runtime",
        "test_every_function_of_the_header_is_exported", "test_the_packages"),
    "it preloads gpurt into programs with a clean environment, which OPTIONS do not reach": (
        "test_enable_manages_a_plain_program_until_disable", "test_only_the_stranger_is_killed",
        "booted"),
}


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, names in SKIPPED.items():
            if {item.originalname, *item.fixturenames} & set(names):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(scope="session", autouse=True)
def report_directory():
    directory = Path(tempfile.mkdtemp(prefix="gpurt-reports-"))
    directory.chmod(0o1777)
    for sanitizer, options in OPTIONS.items():
        os.environ[f"{sanitizer}_OPTIONS"] = f"{options} log_path={directory}/report"
    os.environ["LSAN_OPTIONS"] = f"suppressions={Path(__file__).with_name('leaks')} print_suppressions=0"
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
