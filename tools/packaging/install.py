# SPDX-License-Identifier: MIT
"""`make install` and `make uninstall`.

An installation keeps a list of its files, and of the directories made for them. So uninstalling
needs no build and removes nothing else, and installing again removes what is no longer wanted.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import tree

RECORD = tree.HOME / "installed.json"
LOADER_ENTRY = Path("/etc/ld.so.conf.d/0-gpurt.conf")
ENABLED_UNIT = Path("/etc/systemd/system/multi-user.target.wants/gpurt.service")

# As in tools/gpurt/layout.cpp.
UNSEARCHABLE = [":", ";", "$ORIGIN", "$LIB", "$PLATFORM", "${ORIGIN}", "${LIB}", "${PLATFORM}"]


def recorded(root: Path) -> set[Path]:
    path = root / RECORD
    return set(map(Path, json.loads(path.read_bytes()))) if path.exists() else set()


def record(names: set[Path]) -> tree.Tree:
    return {RECORD: tree.File(json.dumps(sorted(map(str, names)), indent=0).encode())}


def remove(names: set[Path], root: Path) -> None:
    """A directory stays if anything else is in it."""
    for path in sorted((root / name for name in names), reverse=True):
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        else:
            with contextlib.suppress(OSError):
                path.rmdir()


def install(contents: argparse.Namespace, prefix: Path, root: Path) -> None:
    for token in UNSEARCHABLE:
        if token in str(prefix):
            sys.exit(f"the dynamic loader cannot search {prefix}, because of the '{token}'; "
                     "choose another PREFIX")
    if (root / tree.HOME / "bin/gpurt").exists() and not (root / RECORD).exists():
        sys.exit(f"{root / tree.HOME} is a package's; remove that, or choose another PREFIX")

    files = tree.programs(contents) | tree.documents(contents) | tree.module(contents)
    if tree.systemd_can_run(prefix):
        files |= tree.services(prefix)
    else:
        print("Not installing the services: systemd refuses quotes and backslashes in a path.")

    old = recorded(root)
    directories = {parent for name in files for parent in name.parents}
    new = {RECORD, *files, *(name for name in directories if name in old or not (root / name).exists())}
    # Recorded first, so that an interrupted installation can be uninstalled.
    tree.write(record(old | new) | files, root)
    remove(old - new, root)
    tree.write(record(new), root)
    print(f"Installed gpurt under {root}. {prefix / tree.DOCS}/Documentation/install.md has the "
          "next steps.")


def withdraw(prefix: Path) -> None:
    """Undoes `gpurt enable` and `systemctl enable`, if they were for this installation."""
    libraries = os.fsencode((prefix / tree.HOME / "lib").resolve())
    if LOADER_ENTRY.exists() and libraries in LOADER_ENTRY.read_bytes().splitlines():
        subprocess.run([prefix / tree.HOME / "bin/gpurt", "disable"], check=True)
    if ENABLED_UNIT.resolve() == (prefix / "lib/systemd/system/gpurt.service").resolve():
        now = ["--now"] if Path("/run/systemd/system").exists() else []
        subprocess.run(["systemctl", "disable", *now, "gpurt.service"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", required=True)
    parser.add_argument("--destdir", required=True)
    actions = parser.add_subparsers(dest="action", required=True)
    tree.add_arguments(actions.add_parser("install"))
    actions.add_parser("uninstall")
    arguments = parser.parse_args()

    # Some shells leave the tilde of PREFIX=~/x alone.
    prefix = Path(os.path.abspath(os.path.expanduser(arguments.prefix or "/")))
    root = Path(os.path.expanduser(arguments.destdir) + str(prefix))
    if arguments.action == "install":
        install(arguments, prefix, root)
    elif names := recorded(root):
        if not arguments.destdir:
            withdraw(prefix)
        remove(names, root)
    else:
        print(f"`make install` has put nothing under {root}.")


if __name__ == "__main__":
    try:
        main()
    except PermissionError as error:
        sys.exit(f"{error.filename}: {error.strerror}; do it as root, or choose another PREFIX")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
