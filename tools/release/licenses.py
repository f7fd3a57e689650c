"""Checks that a wheel declares, and holds the text of, the licence of all that is linked in."""

import email
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tools.release import binutils, project


class _Project(NamedTuple):
    name: str  # As in third_party/licenses/NOTICE.txt.
    namespaces: list[str]
    license: str  # In SPDX's terms. Where a project offers a choice, the one that Tenon takes.
    phrase: str  # One that only the licence's text has.


_APACHE = ("Apache-2.0", "TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION")
# A wheel must cover all of these, since code that is inlined leaves no symbol to find it by.
_PROJECTS = [
    _Project("TensorFlow", ["ml_dtypes", "stream_executor", "tensorflow", "tsl", "xla"], *_APACHE),
    _Project("Abseil", ["absl"], *_APACHE),
    _Project("Highway", ["hwy"], *_APACHE),
    _Project("fast_float", ["fast_float"], *_APACHE),
    _Project("Protocol Buffers", ["google"], "BSD-3-Clause", "Copyright 2008 Google Inc."),
    _Project("Eigen", ["Eigen"], "MPL-2.0", "Mozilla Public License Version 2.0"),
    _Project(
        "libstdc++",
        ["__cxxabiv1", "__gnu_cxx", "__gnu_internal"],  # And `std`, which mangles to no name.
        "GPL-3.0-or-later WITH GCC-exception-3.1",
        "GCC RUNTIME LIBRARY EXCEPTION",
    ),
]
# The start of a mangled function, variable, vtable, type or guard in a namespace, up to its name.
_NESTED_NAME = re.compile(r"_Z(?:T[HISVW]|GV)?Z*N[KOR]*(\d+)")


def _namespaces(library: Path) -> set[str]:
    """Returns the outermost named namespace of each symbol that the library defines."""
    symbols = binutils.defined_symbols(library, exported=False)
    matches = filter(None, (_NESTED_NAME.match(symbol.name) for symbol in symbols))
    names = {match.string[match.end() :][: int(match[1])] for match in matches}
    return names - {"_GLOBAL__N_1"}


def faults(folder: Path) -> Iterator[str]:
    """Yields a line for everything that the unpacked wheel's licences leave out."""
    known = {namespace for linked in _PROJECTS for namespace in linked.namespaces}
    known.update(project.read().namespaces)
    for library in sorted(folder.rglob("*.so")):
        for namespace in sorted(_namespaces(library) - known):
            name = library.relative_to(folder)
            yield (
                f"{name} has code in namespace {namespace}; once the wheel's licences cover it, "
                "list it under [tool.tenon] namespaces in pyproject.toml"
            )

    (info,) = folder.glob("*.dist-info")
    metadata = email.message_from_bytes((info / "METADATA").read_bytes())
    declared = metadata.get("License-Expression", "").split(" AND ")
    files = [info / "licenses" / name for name in metadata.get_all("License-File", [])]
    texts = "".join(file.read_text() for file in files)
    notice = "".join(file.read_text() for file in files if file.name == "NOTICE.txt")
    for linked in _PROJECTS:
        if linked.license not in declared:
            yield f"its licence expression lacks {linked.license}, for {linked.name}"
        if linked.phrase not in texts:
            yield f"it lacks the text of {linked.license}, for {linked.name}"
        if linked.name not in notice:
            yield f"its NOTICE.txt does not name {linked.name}"
