# SPDX-License-Identifier: MIT
"""Kernels to boot: the distribution's packages, unpacked but never installed; a debugging
kernel built from its source; or a path."""

import contextlib
import fcntl
import lzma
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

DEFAULT_SERIES = "6.12"
SERIES = re.compile(r"(\d+\.\d+)(-rt)?")

# The packages that follow a distribution's own kernel: Debian's, then Ubuntu's.
STOCK_HEADERS = ["linux-headers-amd64", "linux-headers-generic"]

DEBUG_CONFIG = Path(__file__).with_name("debug.config")

SOURCE_FILES = [
    "scripts/checkpatch.pl",
    "scripts/const_structs.checkpatch",
    "scripts/spelling.txt",
    "tools/testing/selftests/kselftest.h",
    "tools/testing/selftests/kselftest_harness.h",
]


class Error(Exception):
    """A failure whose text is meant for the user."""


def say(text: str) -> None:
    print(f"tools/vm/run: {text}", file=sys.stderr, flush=True)


def call(*command: str | Path, cwd: Path | None = None, data: bytes = b"") -> bytes:
    """Returns a command's output, and shows it only if the command fails."""
    done = subprocess.run(command, cwd=cwd, input=data, capture_output=True, check=False)
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace").rstrip()
        raise Error(f"`{' '.join(map(str, command))}` failed:\n{output}")
    return done.stdout


def make(*arguments: str, cwd: Path) -> None:
    # A calling make's flags and job server are not meant for this one.
    call("env", "-u", "MAKEFLAGS", "make", "-s", f"-j{len(os.sched_getaffinity(0))}", *arguments,
         cwd=cwd)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other runs away from the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields an empty directory, which takes the path's name once it is complete."""
    stage = Path(f"{path}.partial")
    shutil.rmtree(stage, ignore_errors=True)
    stage.mkdir()
    try:
        yield stage
        stage.rename(path)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


@dataclass(frozen=True)
class Kernel:
    release: str
    image: Path
    headers: Path
    modules: Path

    def load_modules(self, names: list[str]) -> dict[str, bytes]:
        """Returns those that are not built in, each after the ones that it needs."""
        order = (self.modules / "modules.order").read_text().split()
        stems = {Path(line).stem.replace("-", "_"): Path(line).with_suffix("") for line in order}
        found: dict[str, bytes] = {}

        def visit(name: str) -> None:
            if name in found or name not in stems:
                return
            files = sorted(self.modules.glob(f"{stems[name]}.ko*"))
            if not files:
                raise Error(f"Linux {self.release} has no module {name} under {self.modules}")
            contents = decompress(files[0].read_bytes())
            for needed in re.findall(rb"\0depends=([^\0]*)", contents)[0].decode().split(","):
                visit(needed.replace("-", "_"))
            found[name] = contents

        built_in = (self.modules / "modules.builtin").read_text().split()
        known = {*stems, *(Path(line).stem.replace("-", "_") for line in built_in)}
        for name in names:
            if name.replace("-", "_") not in known:
                raise Error(f"Linux {self.release} has no module {name}")
            visit(name.replace("-", "_"))
        return found


def decompress(data: bytes) -> bytes:
    if data.startswith(b"\xfd7zXZ"):
        return lzma.LZMADecompressor().decompress(data)
    if data.startswith(b"\x28\xb5\x2f\xfd"):
        return call("zstd", "-d", data=data)
    return data


def depends(package: str) -> list[str]:
    """The versioned kernel packages that a package needs; none if apt does not know it."""
    shown = subprocess.run(["apt-cache", "show", "--no-all-versions", package],
                           capture_output=True, text=True, check=False).stdout
    line = re.search(r"^Depends:(.*)", shown, re.MULTILINE)
    return re.findall(r"(?:^|,) (linux-\S*\d\.\d[^\s,]*)", line[1]) if line else []


def release_of(headers: str) -> str | None:
    needed = [name for name in depends(headers) if name.startswith("linux-headers-")]
    return needed[0].removeprefix("linux-headers-") if needed else None


def find_release(series: str) -> str | None:
    """The newest release that apt offers of a series, or of "stock"."""
    parts = SERIES.fullmatch(series)
    if not parts:
        return next(filter(None, map(release_of, STOCK_HEADERS)), None)
    version, rt = parts[1], parts[2] or ""
    candidates = [f"linux-headers-{version}{rt}-amd64"]
    candidates += [f"linux-headers{rt}-amd64"] if rt else STOCK_HEADERS
    releases = filter(None, map(release_of, candidates))
    return next((release for release in releases if release.startswith(f"{version}.")), None)


def unpack(packages: list[str], root: Path) -> None:
    try:
        call("apt-get", "download", *packages, cwd=root)
    except Error as error:
        raise Error(f"{error}\nIf the package lists are old, run `apt-get update`.") from None
    for archive in list(root.glob("*.deb")):
        call("dpkg-deb", "--extract", archive, root)
        archive.unlink()


def download_kernel(release: str, path: Path) -> None:
    say(f"unpacking Linux {release} under {path}")
    packages = [f"linux-headers-{release}", f"linux-image-{release}"]
    for package in packages:
        packages += [name for name in depends(package) if name not in packages]
    with staged(path) as root:
        unpack(packages, root)
        (root / "release").write_text(release)
        # Debian's headers name their other half by where it would have been installed.
        makefile = root / f"usr/src/linux-headers-{release}/Makefile"
        if not makefile.is_symlink():
            here = "$(dir $(realpath $(lastword $(MAKEFILE_LIST))))../"
            makefile.write_text(makefile.read_text().replace("/usr/src/", here))


def installed(root: Path, release: str) -> Kernel:
    """A kernel that is laid out under root as packages lay it out."""

    def first(*names: str) -> Path:
        for name in names:
            if (root / name).exists():
                return root / name
        raise Error(f"Linux {release} is incomplete: {root / names[0]} is missing")

    modules = first(f"lib/modules/{release}/modules.order",
                    f"usr/lib/modules/{release}/modules.order").parent
    return Kernel(release, first(f"boot/vmlinuz-{release}", f"usr/lib/modules/{release}/vmlinuz"),
                  first(f"usr/src/linux-headers-{release}", f"lib/modules/{release}/build"),
                  modules)


def from_series(series: str, cache: Path) -> Kernel | None:
    path = cache / series
    with locked(path):
        if not path.exists():
            release = find_release(series)
            if not release:
                return None
            download_kernel(release, path)
    return installed(path, (path / "release").read_text())


def from_path(path: Path) -> Kernel:
    if path.is_file() and path.name.startswith("vmlinuz-"):
        return installed(path.parent.parent, path.name.removeprefix("vmlinuz-"))
    for tree in [path, *path.parents[3:4]]:
        image, release = tree / "arch/x86/boot/bzImage", tree / "include/config/kernel.release"
        if path in (tree, image) and image.exists() and release.exists():
            return Kernel(release.read_text().strip(), image, tree, tree)
    raise Error(f"--kernel: {path} is not a series such as 6.12, a built kernel tree, "
                "or a boot/vmlinuz-RELEASE")


def unpack_source(root: Path, *names: str) -> None:
    """Unpacks the distribution's source tree; or the named files, without their directories."""
    preferred = f"linux-source-{DEFAULT_SERIES}"
    packages = [preferred] if find_release(DEFAULT_SERIES) else depends("linux-source")
    if not packages:
        raise Error("apt offers no linux-source here. Run `apt-get update`.")
    with staged(root / "package") as package:
        unpack(packages[:1], package)
    call("tar", "--extract", "--file", next(root.glob("package/usr/src/linux-source-*.tar.*")),
         "--transform=s,.*/,," if names else "--strip-components=1",
         *(f"{packages[0]}/{name}" for name in names), cwd=root)
    shutil.rmtree(root / "package")


def debug_kernel(cache: Path) -> Kernel:
    """Builds it unless that is done. A build that was interrupted goes on where it stopped."""
    tree = cache / "debug"
    built = tree / "built.config"
    wanted = re.findall(r"^CONFIG_.*\n", DEBUG_CONFIG.read_text(), re.MULTILINE)
    with locked(tree):
        if not built.exists() or built.read_text() != "".join(wanted):
            say(f"building a debugging kernel under {tree}, which takes minutes")
            built.unlink(missing_ok=True)
            if not tree.exists():
                with staged(tree) as root:
                    unpack_source(root)
            make("allnoconfig", f"KCONFIG_ALLCONFIG={DEBUG_CONFIG}", cwd=tree)
            lost = set(wanted) - set((tree / ".config").read_text().splitlines(keepends=True))
            if lost:
                raise Error(f"{DEBUG_CONFIG} asks for what this source or compiler does not "
                            f"allow:\n{''.join(sorted(lost))}".rstrip())
            make("bzImage", "modules", cwd=tree)
            built.write_text("".join(wanted))
    return from_path(tree)


def choose(wanted: str | None, cache: Path) -> Kernel:
    if wanted == "debug":
        return debug_kernel(cache)
    if wanted is not None and not SERIES.fullmatch(wanted):
        return from_path(Path(wanted).resolve())
    kernel = from_series(wanted or DEFAULT_SERIES, cache)
    if not kernel and not wanted:
        kernel = from_series("stock", cache)
        if kernel:
            say(f"this distribution has no Linux {DEFAULT_SERIES}; "
                f"using its stock kernel, {kernel.release}")
    if not kernel:
        raise Error(f"apt offers no Linux {wanted or 'kernel'} here. Run `apt-get update`, "
                    "or choose another kernel with --kernel.")
    return kernel


def source_files(cache: Path) -> Path:
    """Returns a directory that holds SOURCE_FILES, without their own directories."""
    path = cache / "source"
    with locked(path):
        if not path.exists():
            say(f"unpacking checkpatch and the kselftest harness under {path}")
            with staged(path) as root:
                unpack_source(root, *SOURCE_FILES)
    return path
