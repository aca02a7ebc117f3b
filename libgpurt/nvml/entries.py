# SPDX-License-Identifier: MIT
"""Writes libnvidia-ml.so.1's entry points from nvml.h, as cuda/generate.py does for CUDA.

usage: entries.py PREPROCESSED_NVML_H OUTPUT_DIRECTORY
"""

import re
import sys
from pathlib import Path

from generate import write_stubs

# What view.cpp and devices.cpp define. Everything else passes through.
SHOWS_THE_VGPU = re.compile(
    r"nvmlDeviceGet(MemoryInfo(_v2)?|UtilizationRates|ProcessUtilization|ProcessesUtilizationInfo"
    r"|(Compute|Graphics|MPSCompute)RunningProcesses(_v[23])?|RunningProcessDetailList"
    r"|(Count|HandleByIndex)(_v2)?|Index)")

# The vendor exports these too. nvidia-smi needs the first.
UNDECLARED = [
    "nvmlInternalGetExportTable",
    "nvmlDeviceGetRemappedRows_v2",
    "nvmlGetBlacklistDeviceCount",
    "nvmlGetBlacklistDeviceInfoByIndex",
]


def write_header(symbols: list[str], hooks: dict[str, str]) -> str:
    source = "#pragma once\nnamespace gpurt::nvml {\ninline constexpr const char* kSymbols[] = {\n"
    source += "".join(f'  "{symbol}",\n' for symbol in symbols) + "};\nnamespace real {\n"
    for symbol in [*hooks, "nvmlDeviceGetUUID", "nvmlDeviceGetHandleByUUID"]:
        source += (f'[[gnu::visibility("hidden")]] decltype(::{symbol}) {symbol}'
                   f' asm("gpurt_real_{symbol}");\n')
    return source + "}\n}\n"


def main() -> None:
    header, output = map(Path, sys.argv[1:])
    symbols = sorted({*re.findall(r"\b(nvml\w+)\s*\(", header.read_text()), *UNDECLARED})
    hooks = dict.fromkeys(filter(SHOWS_THE_VGPU.fullmatch, symbols), "")
    (output / "stubs.S").write_text(write_stubs(hooks, symbols))
    (output / "real.h").write_text(write_header(symbols, hooks))


if __name__ == "__main__":
    main()
