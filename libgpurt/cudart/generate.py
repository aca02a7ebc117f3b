# SPDX-License-Identifier: MIT
"""Writes the runtime's boilerplate to standard output.

    generate.py HEADER                      api.h: declares api::NAME, and defines driver::NAME
    generate.py HEADER FORWARDS SOURCE...   exports.cpp: exports every call of the runtime

HEADER is headers.h, preprocessed. An export calls api::NAME if a source defines it, else the driver
if FORWARDS lists it, and else says that it is not supported.
"""

import sys
from pathlib import Path

import cuda_headers
from cuda_headers import Function

PREPARATIONS = {
    "[needs nothing]": "",
    "[needs the driver]": "initialize();",
    "[needs a context]": "activate();",
}

# They return the last error, and so must not record it.
ERROR_QUERIES = {"cudaGetLastError", "cudaPeekAtLastError"}

# Programs and their users know these by the vendor's words.
ERROR_TEXTS = {
    "cudaSuccess": "no error",
    "cudaErrorInvalidValue": "invalid argument",
    "cudaErrorMemoryAllocation": "out of memory",
    "cudaErrorInvalidConfiguration": "invalid configuration argument",
    "cudaErrorInvalidDevice": "invalid device ordinal",
    "cudaErrorNoDevice": "no CUDA-capable device is detected",
    "cudaErrorIllegalAddress": "an illegal memory access was encountered",
    "cudaErrorAssert": "device-side assert triggered",
    "cudaErrorNotSupported": "operation not supported",
}


def returns_value(function: Function) -> bool:
    return function.result != "cudaError_t" or function.name in ERROR_QUERIES


def driver_call(driver: dict[str, Function], name: str, arguments: str) -> str:
    """The call in the form that suits the runtime call in progress."""
    twins = [twin for twin in (f"{name}_ptsz", f"{name}_ptds") if twin in driver]
    callee = f"(Call::per_thread() ? ::{twins[0]} : ::{name})" if twins else f"::{name}"
    return f"{callee}({arguments})"


def api_header(runtime: dict[str, Function], driver: dict[str, Function]) -> str:
    prototypes = "".join(
        f"{f.result if returns_value(f) else 'void'} {f.name}({', '.join(f.types)});\n"
        for f in runtime.values()
        if not f.per_thread
    )
    checked = "".join(
        f"inline void {f.name}({f.parameters}) "
        f"{{ check({driver_call(driver, f.name, f.arguments)}); }}\n"
        for f in driver.values()
        if not f.per_thread
    )
    return (
        f'#pragma once\n#include "cudart/call.h"\n{cuda_headers.undefines(runtime | driver)}'
        f"namespace gpurt::cudart::api {{\n{prototypes}}}\n"
        f"namespace gpurt::cudart::driver {{\n{checked}}}\n"
    )


def read_forwards(path: str, driver: dict[str, Function]) -> dict[str, str]:
    """The body of each call that is listed."""
    bodies = {}
    preparation = ""
    for line in Path(path).read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            preparation = PREPARATIONS[line]
        elif line and not line.startswith("#"):
            name, base, *_ = *line.split(), "cu" + line.removeprefix("cuda")
            forms = [f for f in driver.values() if f.base == base and not f.per_thread]
            target = max(forms, key=lambda f: f.version)
            arguments = ", ".join(f"convert<{t}>(a{i})" for i, t in enumerate(target.types))
            call = driver_call(driver, target.name, arguments)
            bodies[name] = f"{preparation} return record({call});"
    return bodies


def export(function: Function, defined: set[str], forwards: dict[str, str]) -> str:
    name = function.name.removesuffix("_ptsz").removesuffix("_ptds")
    call = f"api::{name}({function.arguments})"
    head = f'extern "C" [[gnu::visibility("default")]] {function.result} {function.name}'
    if name not in defined and name not in forwards:
        return f'{head}({", ".join(function.types)}) {{ return unsupported("{name}"); }}\n'
    if returns_value(function):
        return f"{head}({function.parameters}) {{ return {call}; }}\n"
    body = forwards.get(name, f"{call}; return cudaSuccess;")
    return (
        f"{head}({function.parameters}) try {{ Call::begin({str(function.per_thread).lower()}); "
        f"{body} }} catch (...) {{ return record_current_error(); }}\n"
    )


def main(header_path: str, forwards_path: str = "", *sources: str) -> None:
    header = Path(header_path).read_text(encoding="utf-8")
    runtime = cuda_headers.functions(header, "cuda")
    driver = cuda_headers.functions(header, "cu")
    print(cuda_headers.BANNER, end="")
    if not sources:
        print(api_header(runtime, driver), end="")
        return
    defined = cuda_headers.defined_in(list(sources))
    forwards = read_forwards(forwards_path, driver)
    errors = cuda_headers.error_table(header, "cudaError", "cudaError", ERROR_TEXTS)
    print(
        '#include "cudart/runtime.h"\nusing namespace gpurt::cudart;\n'
        f"{''.join(export(f, defined, forwards) for f in runtime.values())}"
        f"static const ErrorText kErrors[] = {{\n{errors}}};\n"
        "std::span<const ErrorText> gpurt::cudart::error_texts() { return kErrors; }"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
