"""Finds a library's dependencies as the dynamic loader would, once TensorFlow is imported."""

import collections
import dataclasses
import functools
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tensorflow_tenon._doctor import elf, installed
from tensorflow_tenon._doctor.report import Unreadable

# Python has loaded these for every library to see, whether or not it names them.
_GLOBAL = ["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"]


@dataclasses.dataclass
class Closure:
    """`found` is by the name asked for. Each of `missing` is a chain from the library down."""

    found: dict[str, elf.Library] = dataclasses.field(default_factory=dict)
    missing: list[list[str]] = dataclasses.field(default_factory=list)


@functools.cache
def _cache() -> dict[str, list[Path]]:
    paths = collections.defaultdict(list)
    if ldconfig := shutil.which("ldconfig", path=f"/sbin:/usr/sbin:{os.defpath}"):
        listing = subprocess.run([ldconfig, "-p"], capture_output=True, timeout=60).stdout
        for name, path in re.findall(r"^\s+(\S+) .* => (.+)$", os.fsdecode(listing), re.M):
            paths[name].append(Path(path))
    return paths


def _expand(folders: list[str], library: elf.Library, root: Path | None) -> list[Path]:
    origins = [library.path.parent]
    if root and library.path.is_relative_to(root):
        # Once its wheel is installed, a library can reach into other packages.
        inside = library.path.parent.relative_to(root)
        origins += [folder / inside for folder in installed.site_folders()]
    return [
        Path(os.path.normpath(re.sub(r"\$\{?ORIGIN\}?", lambda _, o=origin: str(o), folder)))  # type: ignore[misc]
        for folder in folders
        for origin in origins
    ]


def _find(name: str, chain: list[elf.Library], root: Path | None) -> elf.Library | None:
    tensorflow = installed.tensorflow()
    if tensorflow and name in tensorflow.libraries:
        return tensorflow.libraries[name]
    user = chain[-1]
    inherited = [] if user.runpath else [f for up in chain for f in _expand(up.rpath, up, root)]
    folders = [
        *inherited,
        *map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))),
        *_expand(user.runpath, user, root),
        Path(sys.base_prefix, "lib"),  # Where a conda Python has loaded its libstdc++ from.
    ]
    candidates = [folder / name for folder in folders] + _cache().get(name, [])
    candidates += [Path(folder, name) for folder in ("/lib64", "/usr/lib64", "/lib", "/usr/lib")]
    for path in [Path(name)] if "/" in name else candidates:
        try:
            if os.path.isfile(path) and elf.read(path).architecture == chain[0].architecture:
                return elf.read(path)
        except Unreadable:
            continue
    return None


def resolve(library: elf.Library, root: Path | None) -> Closure:
    """`root` is the folder of the unpacked wheel that holds `library`, if there is one."""
    closure = Closure()
    seen = {library.soname}
    chains = collections.deque([[library]])
    while chains:
        chain = chains.popleft()
        native = chain[-1].architecture == platform.machine()
        for name in chain[-1].needed + (_GLOBAL if len(chain) == 1 and native else []):
            if name in seen:
                continue
            seen.add(name)
            if found := _find(name, chain, root):
                closure.found[name] = found
                if found.architecture == library.architecture:
                    chains.append([*chain, found])
            elif name in chain[-1].needed:
                closure.missing.append([*(link.name for link in chain), name])
    return closure
