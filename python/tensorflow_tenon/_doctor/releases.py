"""Finds which TensorFlow release a library was built for, if it is not the installed one."""

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from tensorflow_tenon._doctor import elf, installed, packages

# absl's symbols carry its release, and a library takes them from TensorFlow. These are the values
# of ABSL_OPTION_INLINE_NAMESPACE_NAME in the headers of TensorFlow's wheels.
_BY_ABSL = {
    "lts_20230125": ">=2.13,<2.16",
    "lts_20230802": ">=2.16,<2.20",
    "lts_20250127": "==2.20.*",
    "lts_20250814": "==2.21.*",
    "lts_20260526": "==2.22.*",
}


class Mismatch(NamedTuple):
    """`releases` is `specifier` in words."""

    releases: str
    specifier: SpecifierSet
    evidence: str


def _in_words(specifier: SpecifierSet, release: str) -> str:
    known = [f"{major}.{minor}" for major in (1, 2) for minor in range(100)]
    allowed = [r for r in known if any(f"{r}.{patch}" in specifier for patch in range(10))]
    if not allowed or release in allowed:
        return str(specifier)
    first, last = allowed[0], allowed[-1]
    if last == known[-1]:
        return f"{first} or later"
    if first == known[0]:
        return f"{last} or earlier"
    return first if first == last else f"{first} to {last}"


def _from_metadata(package: packages.Package, tensorflow: installed.TensorFlow) -> Mismatch | None:
    wanted = package.tensorflows
    with contextlib.suppress(InvalidVersion):
        version = Version(tensorflow.version).base_version
        if wanted and not any(version in specifier for specifier in wanted):
            evidence = f"its metadata requires tensorflow{wanted[0]}"
            return Mismatch(_in_words(wanted[0], tensorflow.release), wanted[0], evidence)
    return None


def _from_absl(library: elf.Library, tensorflow: installed.TensorFlow) -> Mismatch | None:
    needed = set(re.findall(r"lts_\d{8}", " ".join(library.undefined)))
    # With two, the library has mixed an absl of its own with TensorFlow's.
    absl = needed.pop() if len(needed) == 1 else None
    if absl not in _BY_ABSL or absl == tensorflow.absl or not library.links_tensorflow:
        return None
    specifier = SpecifierSet(_BY_ABSL[absl])
    releases = _in_words(specifier, tensorflow.release)
    evidence = f"{library.name} needs absl {absl}, which is part of TensorFlow {releases}"
    return Mismatch(releases, specifier, evidence)


def mismatch(file: Path, package: packages.Package | None) -> Mismatch | None:
    """`file` is a readable library, and `package` its owner."""
    if not (tensorflow := installed.tensorflow()):
        return None
    stated = _from_metadata(package, tensorflow) if package else None
    return stated or _from_absl(elf.read(file), tensorflow)
