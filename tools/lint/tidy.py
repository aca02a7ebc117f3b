# SPDX-License-Identifier: MIT
"""Runs clang-tidy: `make --dry-run OBJECT... | tidy.py BUILD SOURCE...`.

Each source is checked with the flags that make would compile it with. They are left in
BUILD/compile_commands.json, which editors can use too.
"""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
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


def passes(build: Path, source: str) -> bool:
    # The flags are gcc's, and so is the judgement of what deserves a compiler's warning.
    done = subprocess.run(["clang-tidy", "--quiet", "-p", build, "--extra-arg=-w", source],
                          capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def main(build: Path, sources: list[str]) -> str | None:
    commands = compile_commands(sys.stdin)
    if unknown := [source for source in sources if source not in commands]:
        return f"make gave no command for {' '.join(unknown)}"
    database = [{"directory": os.getcwd(), "file": source, "arguments": ["g++", *arguments]}
                for source, arguments in commands.items()]
    (build / "compile_commands.json").write_text(json.dumps(database, indent=1))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(lambda source: passes(build, source), sources)).count(False)
    return f"clang-tidy found faults in {failures} of {len(sources)} files" if failures else None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
