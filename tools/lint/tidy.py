# SPDX-License-Identifier: MIT
"""Runs clang-tidy: `make --dry-run OBJECT... | tidy.py CLANG_TIDY BUILD SOURCE...`.

Each source is checked with the flags that make would compile it with. They are left in
BUILD/compile_commands.json, which editors can use too.

Most of the time goes into the system's headers, so a directory's sources are checked as one.
Where they do not compile together, each is checked by itself.
"""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path


def compile_commands(recipes: Iterable[str]) -> dict[str, list[str]]:
    """The arguments for each source, with the compiler's own name taken off."""
    commands = {}
    for line in recipes:
        if " -c -o " in line and line.rstrip().endswith(".cpp"):
            words = shlex.split(line)
            first_flag = next(i for i, word in enumerate(words) if word.startswith("-"))
            commands[words[-1]] = words[first_flag:]
    return commands


def batches(commands: dict[str, list[str]], sources: list[str]) -> list[list[str]]:
    def likeness(source: str) -> tuple[Path, list[str]]:
        return Path(source).parent, commands[source][:commands[source].index("-o")]

    groups = [list(group) for _, group in groupby(sorted(sources, key=likeness), likeness)]
    return sorted(groups, key=len, reverse=True)


def is_clean(program: str, build: Path, batch: list[str]) -> bool:
    # The flags are gcc's, and so is the judgement of what deserves a compiler's warning.
    extra = ["-w", *(f"-include{other}" for other in batch[1:])]
    done = subprocess.run([program, "--quiet", "-p", build, batch[0],
                           *(f"--extra-arg={argument}" for argument in extra)],
                          capture_output=True, text=True, errors="replace", check=False)
    if len(batch) > 1 and "[clang-diagnostic-error]" in done.stdout:
        return all([is_clean(program, build, [source]) for source in batch])
    if done.returncode:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def main(program: str, build: Path, sources: list[str]) -> str | None:
    commands = compile_commands(sys.stdin)
    if unknown := [source for source in sources if source not in commands]:
        return f"make gave no command for {' '.join(unknown)}"
    database = [{"directory": os.getcwd(), "file": source, "arguments": ["g++", *arguments]}
                for source, arguments in commands.items()]
    (build / "compile_commands.json").write_text(json.dumps(database, indent=1))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(partial(is_clean, program, build), batches(commands, sources)))
    return None if all(clean) else "clang-tidy found faults"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]))
