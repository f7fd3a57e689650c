"""Reads a shared library without loading it."""

import functools
import re
import struct
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from tensorflow_tenon._doctor.report import Unreadable

MAGIC = b"\x7fELF"
LFS_POINTER = b"version https://git-lfs"
_FOREIGN = {
    b"MZ": "a Windows library",
    b"\xcf\xfa\xed\xfe": "a macOS library",
    b"\xca\xfe\xba\xbe": "a macOS library",
    b"!<arch>": "a static archive",
}
_ARCHITECTURES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_THREAD_POINTER_RELOCATION = {"x86_64": 18, "aarch64": 1030}
_GLOBAL = 1
_WEAK = 2


def is_library_name(name: str) -> bool:
    """TensorFlow's own rule for which files of a plugin folder it loads."""
    return bool(re.search(r"\.so$|\.so\.\d", name))


class Library:
    """A 64-bit little-endian ELF library.

    Raises:
        Unreadable: The file is anything else, or is damaged.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        try:
            with path.open("rb") as file:
                _check_start(file.read(64))
                self.size = path.stat().st_size
                self._read_headers(ELFFile(file))
        except Unreadable:
            raise
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}") from error
        except Exception as error:  # pyelftools raises many kinds on damaged input.
            raise Unreadable(f"is a damaged or truncated ELF file ({error})") from error

    def _read_headers(self, elf: Any) -> None:
        machine = str(elf["e_machine"])
        self.architecture = _ARCHITECTURES.get(machine, machine.removeprefix("EM_").lower())
        if elf["e_type"] != "ET_DYN":
            raise Unreadable("is an object file or a program, not a shared library")
        end = elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"]
        if end > self.size:
            raise Unreadable(f"is truncated: it has {self.size:,} bytes of at least {end:,}")
        self.segments = [elf._get_segment_header(i) for i in range(elf.num_segments())]
        if any(segment.p_offset + segment.p_filesz > self.size for segment in self.segments):
            raise Unreadable(f"is truncated: a segment ends past its {self.size:,} bytes")

        # By header alone: pyelftools would parse TensorFlow's large hash tables on sight.
        headers = [elf._get_section_header(i) for i in range(elf.num_sections())]
        index = {elf._get_section_name(header): i for i, header in enumerate(headers)}
        self._sections = {n: (headers[i].sh_offset, headers[i].sh_size) for n, i in index.items()}
        if not {".dynamic", ".dynsym", ".dynstr"} <= index.keys():
            raise Unreadable("has no table of dynamic symbols")
        tags = list(elf.get_section(index[".dynamic"]).iter_tags())

        def values(tag: str) -> list[str]:
            return [getattr(t, tag) for t in tags if t.entry.d_tag == f"DT_{tag.upper()}"]

        self.needed = values("needed")
        self.soname = next(iter(values("soname")), self.name)
        self.runpath, self.rpath = (
            [folder for value in values(tag) for folder in value.split(":") if folder]
            for tag in ("runpath", "rpath")
        )
        self.versions_needed: dict[str, list[str]] = {}
        self.versions_defined: set[str] = set()
        if ".gnu.version_r" in index:
            for need, names in elf.get_section(index[".gnu.version_r"]).iter_versions():
                self.versions_needed[need.name] = [name.name for name in names]
        if ".gnu.version_d" in index:
            versions = elf.get_section(index[".gnu.version_d"]).iter_versions()
            self.versions_defined = {next(names).name for _, names in versions}

    def section(self, name: str, entry_size: int = 1) -> bytes:
        """Returns the whole entries of a section, which are none if it is absent."""
        offset, size = self._sections.get(name, (0, 0))
        with self.path.open("rb") as file:
            file.seek(min(offset, self.size))
            data = file.read(min(size, self.size))
        return data[: len(data) - len(data) % entry_size]

    @functools.cached_property
    def _symbols(self) -> tuple[set[str], set[str], set[str]]:
        # pyelftools needs half a minute for TensorFlow's half a million symbols.
        names = self.section(".dynstr").decode("latin-1")
        defined, undefined, exported = set(), set(), set()
        for start, info, section in struct.iter_unpack("<IBxH16x", self.section(".dynsym", 24)):
            if section:
                name = names[start : names.find("\0", start)]
                defined.add(name)
                if info >> 4 == _GLOBAL:
                    exported.add(name)
            elif start and info >> 4 != _WEAK:
                undefined.add(names[start : names.find("\0", start)])
        return defined, undefined, exported

    @property
    def defined(self) -> set[str]:
        return self._symbols[0]

    @property
    def undefined(self) -> set[str]:
        """The symbols without which it does not load, so not the weak ones."""
        return self._symbols[1]

    @property
    def exported(self) -> set[str]:
        """Those of `defined` that are its own, so not inline functions and templates."""
        return self._symbols[2]

    @property
    def links_tensorflow(self) -> bool:
        return any(name.startswith("libtensorflow_") for name in self.needed)

    def hides(self, symbol: str) -> bool:
        """Whether it has a private definition. A stripped library does not tell."""
        public = symbol in self.defined or symbol in self.undefined
        return not public and f"\0{symbol}\0".encode() in self.section(".strtab")

    @property
    def compilers(self) -> list[str]:
        notes = self.section(".comment").decode("latin-1")
        return sorted(set(re.findall(r"clang version [\d.]+|GCC: [^\0]+", notes)))

    @property
    def static_tls_bytes(self) -> int:
        """The size of its thread-local data, if that must lie at a fixed offset in each thread."""
        size = sum(segment.p_memsz for segment in self.segments if segment.p_type == "PT_TLS")
        if not size:
            return 0
        # Not every linker sets DF_STATIC_TLS, so the relocations decide.
        relocations = struct.iter_unpack("<8xI12x", self.section(".rela.dyn", 24))
        return size if (_THREAD_POINTER_RELOCATION.get(self.architecture),) in relocations else 0


def _check_start(start: bytes) -> None:
    if not start:
        raise Unreadable("is empty")
    if start.startswith(LFS_POINTER):
        raise Unreadable("is a Git LFS pointer; `git lfs pull` fetches the file itself")
    if start[4:8] == b"TFL3":
        raise Unreadable("is a LiteRT model; give the model that it was converted from")
    for magic, kind in _FOREIGN.items():
        if start.startswith(magic):
            raise Unreadable(f"is {kind}, not a Linux shared library")
    if not start.startswith(MAGIC):
        raise Unreadable("is not a shared library, a wheel or a model")
    if len(start) < 64:
        raise Unreadable(f"is truncated: it has only {len(start)} bytes")
    if start[4:6] != b"\2\1":
        raise Unreadable("is a 32-bit or big-endian library, which TensorFlow cannot load")


@functools.cache
def read(path: Path) -> Library:
    return Library(path)
