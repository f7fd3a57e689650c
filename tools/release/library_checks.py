"""Checks on one shared library. Each yields a line for every fault that it finds."""

import dataclasses
import fnmatch
import functools
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from tools.bootstrap import pins
from tools.release import binutils, instructions, project

_GLIBC = (2, 17)
_LARGEST_PAGE = {"aarch64": 65536, "x86_64": 4096}
_DF_STATIC_TLS = 0x10


@dataclasses.dataclass
class Library:
    path: Path
    architecture: str
    releases: list[str]  # Those of TensorFlow that it is loaded into.

    @functools.cached_property
    def elf(self) -> Any:
        return ELFFile(io.BytesIO(self.path.read_bytes()))

    def dynamic_tags(self, *kinds: str) -> list:
        tags = self.elf.get_section_by_name(".dynamic").iter_tags()
        return [tag for tag in tags if tag["d_tag"] in kinds]


def glibc_versions(library: Library) -> Iterator[str]:
    for section in library.elf.iter_sections("SHT_GNU_verneed"):
        for name in (v.name for _, versions in section.iter_versions() for v in versions):
            number = re.fullmatch(r"GLIBC_([\d.]+)", name)
            old = number and tuple(map(int, number[1].split("."))) <= _GLIBC
            if name.startswith("GLIBC_") and not old:
                yield f"needs {name}, which glibc 2.17 lacks"


def exports(library: Library) -> Iterator[str]:
    allowed = project.read().exports(library.path.name)
    for symbol in binutils.defined_symbols(library.path, exported=True):
        if not any(fnmatch.fnmatchcase(symbol.name, pattern) for pattern in allowed):
            yield f"exports {symbol.name}, which is no entry point"


@functools.cache
def _tensorflow_symbols(release: str, architecture: str) -> set[str]:
    site = binutils.prefix(f"tensorflow-{release}-{architecture}") / "lib"
    path = site / f"python{pins.PYTHON_VERSION}/site-packages/tensorflow"
    theirs = re.compile(r"TF_|_ZNK?(10tensorflow|3tsl|4absl|6google8protobuf)")
    symbols = binutils.defined_symbols(path / "libtensorflow_framework.so.2", exported=True)
    # Inline functions are weak symbols, and every user of a header has its own copy of those.
    return {name for name, kind in symbols if kind in "BDT" and theirs.match(name)}


def copies(library: Library) -> Iterator[str]:
    names = {symbol.name for symbol in binutils.defined_symbols(library.path, exported=False)}
    if not names:
        yield "has no symbol table, so what it holds cannot be checked"
    for release in library.releases:
        for name in sorted(names & _tensorflow_symbols(release, library.architecture)):
            yield f"has its own copy of {name}, which TensorFlow {release} defines"


def build_paths(library: Library) -> Iterator[str]:
    for tag in library.dynamic_tags("DT_RPATH", "DT_RUNPATH"):
        yield f"has a {tag['d_tag']}"
    cache = binutils.prefix("toolchain").parent
    folders = [cache, os.environ.get("BUILD_WORKSPACE_DIRECTORY", cache), "/home", "/root", "/tmp"]
    starts = "|".join(re.escape(str(folder)) for folder in folders)
    # The strings of a library end with a zero, so an absolute path follows no other character.
    for text in re.findall(rb"[ -~]{6,}", library.path.read_bytes()):
        if re.search(rf"(?<![\w./-])({starts})/|/execroot/", text.decode()):
            yield f"holds the build path {text.decode()}"


def static_tls(library: Library) -> Iterator[str]:
    # dlopen fails once other libraries have used up the few bytes that glibc reserves for it.
    flagged = any(tag["d_val"] & _DF_STATIC_TLS for tag in library.dynamic_tags("DT_FLAGS"))
    relocations = binutils.run("llvm-objdump", "--dynamic-reloc", library.path)
    if flagged or re.search("R_X86_64_TPOFF|R_AARCH64_TLS_TPREL", relocations):
        yield "uses static TLS"


def page_alignment(library: Library) -> Iterator[str]:
    page = _LARGEST_PAGE[library.architecture]
    for segment in library.elf.iter_segments("PT_LOAD"):
        if segment["p_align"] % page or (segment["p_vaddr"] - segment["p_offset"]) % page:
            yield f"has a segment at {segment['p_vaddr']:#x} not aligned for {page}-byte pages"


def baseline(library: Library) -> Iterator[str]:
    for function, what in instructions.beyond_baseline(library.path, library.architecture).items():
        yield f"has `{what}`, which is beyond the baseline, in {function}"


def faults(library: Library) -> list[str]:
    """Runs every check."""
    machine = {"EM_AARCH64": "aarch64", "EM_X86_64": "x86_64"}.get(library.elf["e_machine"])
    if machine != library.architecture:
        return [f"is for {library.elf['e_machine']}, not {library.architecture}"]
    checks = [glibc_versions, exports, copies, build_paths, static_tls, page_alignment, baseline]
    return [fault for check in checks for fault in check(library)]
