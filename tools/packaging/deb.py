# SPDX-License-Identifier: MIT
"""`make deb`: wraps what has been built as two Debian packages. It needs no privilege.

deb/PACKAGE/ has each one's control file and scripts.
"""

import argparse
import email.utils
import gzip
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tree
from tree import File, Tree

PREFIX = Path("/usr")
MAINTAINER = (f"{os.environ.get('DEBFULLNAME', 'The gpurt authors')} "
              f"<{os.environ.get('DEBEMAIL', 'root@localhost')}>")


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True).strip()


def compressed(data: bytes) -> File:
    return File(gzip.compress(data, mtime=0))


def in_debian_form(files: Tree, package: str, version: str) -> Tree:
    result: Tree = {}
    for path, entry in files.items():
        if isinstance(entry, File) and path.is_relative_to("share/man"):
            result[Path(f"{path}.gz")] = compressed(entry.data)
        else:
            result[path] = entry
    date = email.utils.formatdate(float(os.environ.get("SOURCE_DATE_EPOCH", time.time())))
    changes = (f"gpurt ({version}) unstable; urgency=medium\n\n  * Built with `make deb`.\n\n"
               f" -- {MAINTAINER}  {date}\n")
    result[Path("share/doc", package, "changelog.gz")] = compressed(changes.encode())
    result[Path("share/doc", package, "copyright")] = File(
        Path("LICENSE").read_bytes() + b"\nThe GPL is in /usr/share/common-licenses/GPL-2.\n")
    return result


def needed_libraries(binaries: list[Path], scratch: Path) -> str:
    """The libcuda.so.1 that these need is the package's own, and no other package may rely on it."""
    tree.write({Path("control"): File(b"Source: gpurt\n\nPackage: gpurt\nArchitecture: any\n"),
                Path("shlibs.local"): File(b"libcuda 1\n")}, scratch / "debian")
    found = output("dpkg-shlibdeps", "-O", "--warnings=0", f"-l{scratch}/root{PREFIX}/{tree.HOME}/lib",
                   *binaries, cwd=scratch)
    return found.removeprefix("shlibs:Depends=")


def build(package: str, files: Tree, contents: argparse.Namespace, scratch: Path) -> Path:
    root = scratch / "root"
    tree.write(in_debian_form(files, package, contents.version), Path(f"{root}{PREFIX}"))
    (root / "DEBIAN").mkdir()

    binaries = [Path(f"{root}{PREFIX}", path) for path, entry in files.items()
                if isinstance(entry, File) and entry.data.startswith(b"\x7fELF")]
    architecture, libraries = "all", ""
    if binaries:
        output("strip", "--strip-unneeded", "--remove-section=.comment", *binaries)
        architecture = output("dpkg", "--print-architecture")
        libraries = needed_libraries(binaries, scratch)
        (root / "etc/gpurt").mkdir(parents=True)

    data = {path.relative_to(root): path.read_bytes() for path in sorted(root.rglob("*"))
            if path.is_file() and not path.is_symlink()}
    sums = "".join(f"{hashlib.md5(data[path], usedforsecurity=False).hexdigest()}  {path}\n"
                   for path in data)
    control: Tree = {Path("md5sums"): File(sums.encode())}
    for path in (tree.HERE / "deb" / package).iterdir():
        text = tree.filled(path, VERSION=contents.version, ARCHITECTURE=architecture,
                           MAINTAINER=MAINTAINER, LIBRARIES=libraries,
                           SIZE_KIB=str(sum(map(len, data.values())) // 1024)).data
        control[Path(path.name)] = File(text, 0o755 if text.startswith(b"#!") else 0o644)
    tree.write(control, root / "DEBIAN")

    archive = Path(contents.build, f"{package}_{contents.version}_{architecture}.deb")
    output("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, archive)
    return archive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tree.add_arguments(parser)
    contents = parser.parse_args()
    if not shutil.which("dpkg-shlibdeps"):
        sys.exit("dpkg-shlibdeps is missing; run `apt-get install dpkg-dev`")

    tools = tree.programs(contents) | tree.documents(contents) | tree.services(PREFIX)
    for package, files in ("gpurt", tools), ("gpurt-dkms", tree.module(contents)):
        with tempfile.TemporaryDirectory(prefix="gpurt-deb-") as scratch:
            print(f"  DEB   {build(package, files, contents, Path(scratch))}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
