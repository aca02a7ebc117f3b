# SPDX-License-Identifier: MIT
"""gpurt inspect, on programs as nvcc builds them."""

import json
import subprocess

import pytest
from harness import BUILD, cuda_home, nvcc

PROGRAM = BUILD / "tests/cuda/preempted"


def kernels_of(gpurt, path):
    return {kernel["name"]: kernel for kernel in json.loads(gpurt("inspect", "--json", path).stdout)["kernels"]}


def test_says_what_applies_and_why(gpurt):
    kernels = kernels_of(gpurt, PROGRAM)
    ways = {name: [way for way in ("drain", "flush", "switch") if kernel[way]["applies"]]
            for name, kernel in kernels.items()}
    assert (ways.pop("chained"), ways.pop("counting")) == ([], ["drain"])
    assert list(ways.values()) == [["drain", "flush", "switch"]] * 9
    assert [name for name, kernel in kernels.items() if "sub-grids" in kernel["drain"]["why"]] == ["warps", "counting"]
    assert "if its arguments overlap" in kernels["copying"]["flush"]["why"]
    assert "in place" in kernels["in_place"]["flush"]["why"]
    assert "until atom" in kernels["atomics"]["flush"]["why"]
    assert "352 of shared memory, and what the launch adds" in kernels["shared"]["switch"]["why"]
    assert "chained\n  runs unchanged: it may wait for other blocks (line" in gpurt("inspect", PROGRAM).stdout


def test_vendors_assembler_takes_the_rewritten_kernels(gpurt, tmp_path):
    for name in "shared", "warps", "tiled", "shuffled", "variables":
        for form in [], ["--drain-only"]:
            (tmp_path / "k.ptx").write_text(gpurt("inspect", PROGRAM, "--ptx", name, *form).stdout)
            subprocess.run([cuda_home() / "bin/ptxas", "-arch=sm_90", "--warning-as-error",
                            tmp_path / "k.ptx", "-o", tmp_path / "k.cubin"], check=True)


@pytest.mark.parametrize("codes, usable", [
    (["arch=compute_90,code=sm_90", "arch=compute_90,code=compute_90"], True),
    (["arch=compute_90,code=sm_90"], False),
    (["arch=compute_90a,code=sm_90a", "arch=compute_90,code=compute_90"], False),
])
def test_ptx_must_stand_for_the_machine_code(gpurt, tmp_path, codes, usable):
    (tmp_path / "k.cu").write_text("__global__ void fill(int* out) { *out = 1; }")
    nvcc("-fatbin", *(f"-gencode={code}" for code in codes), "-o", tmp_path / "k.fatbin",
         tmp_path / "k.cu").check_returncode()
    found = json.loads(gpurt("inspect", "--json", tmp_path / "k.fatbin").stdout)
    assert [kernel["name"] for kernel in found["kernels"]] == ["fill(int*)"] * usable
    assert found["units_without_ptx"] == (not usable)


def test_refusals(gpurt, tmp_path):
    (tmp_path / "bad.ptx").write_text(".version 8.0\n.entry k( {")
    for words, cause in (([tmp_path / "missing"], "cannot read"), (["/bin/sh"], "no fat binary"),
                         ([tmp_path / "bad.ptx"], "line 2"), ([PROGRAM, "--ptx", "chained"], "can be rewritten")):
        result = gpurt("inspect", *words, check=False)
        assert result.returncode == 1 and cause in result.stderr and not result.stdout
