"""The checks for a library that loads without an error, and that TensorFlow then ignores."""

import re
from collections.abc import Iterator

from tensorflow_tenon._doctor import elf, symbols
from tensorflow_tenon._doctor.report import Finding
from tensorflow_tenon._doctor.subject import ENTRY_POINTS, Subject

FIX = (
    'Declare each entry point extern "C" and __attribute__((visibility("default"))), as '
    "`tenon build` does, and list it in any version script."
)
# Linkers and start-up files export these from any library.
_OF_THE_LINKER = {"_init", "_fini", "_edata", "_end", "__bss_start"}
# A C++ function of an entry point's name, in any namespace.
_NAMES = "|".join(f"{len(name)}{name}" for name in sorted(ENTRY_POINTS))
_MANGLED = re.compile(rf"(?<=\0)_Z(?:L|N\w*?)?(?P<name>{_NAMES})\w*(?=\0)")


def unreachable(library: elf.Library) -> list[str]:
    """Says which entry points it defines so that TensorFlow cannot find them."""
    evidence = [f"{name} is hidden" for name in sorted(ENTRY_POINTS) if library.hides(name)]
    names = (library.section(".dynstr") + library.section(".strtab")).decode("latin-1")
    mangled = {
        found[0]
        for found in _MANGLED.finditer(names)
        if found["name"].lstrip("0123456789") not in library.defined
        and found[0] not in library.undefined
    }
    return evidence + [f"{symbols.demangle(name)} has C++ linkage" for name in sorted(mangled)]


def exports_nothing(library: elf.Library) -> bool:
    return library.exported <= _OF_THE_LINKER


def dead(subject: Subject, evidence: str) -> Finding:
    cause = f"{subject.name} does nothing: it exports no entry point, and registers no op or kernel"
    return Finding("no-entry-point", cause, [evidence], FIX, file=subject.library.path)


def check(subject: Subject) -> Iterator[Finding]:
    # Elsewhere in a package, a library may keep a plugin's code for itself.
    if subject.root and not subject.is_in_plugin_folder:
        return
    if evidence := unreachable(subject.library):
        cause = f"{subject.name} does not export an entry point, so TensorFlow never calls it"
        yield Finding("hidden-entry-point", cause, evidence, FIX)
    elif exports_nothing(subject.library) and not subject.registers and not subject.uses_cxx_api:
        yield dead(subject, "it exports no symbol, and calls nothing that registers one")
