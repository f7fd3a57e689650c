"""The checks that read a library and run nothing. Each is a function and a line in _CHECKS."""

import collections
import dataclasses
import platform
import re
from collections.abc import Iterator

from tensorflow_tenon._doctor import copies, entry_points, installed, manylinux, symbols
from tensorflow_tenon._doctor.report import Finding
from tensorflow_tenon._doctor.subject import Subject

# What glibc sets aside for the static TLS of all the libraries that a process loads later.
_STATIC_TLS_SURPLUS = 1664
_LARGEST_PAGE = 64 << 10


def _architecture(subject: Subject) -> Iterator[Finding]:
    if subject.library.architecture != subject.architecture:
        yield Finding(
            "architecture",
            f"{subject.name} is for the wrong architecture",
            [f"it is for {subject.library.architecture}, not {subject.architecture}"],
            f"Build or install it for {subject.architecture}.",
        )


def _dependencies(subject: Subject) -> Iterator[Finding]:
    # Another architecture's system libraries are not on this machine to be found.
    chains = subject.closure.missing if subject.is_native else []
    if not subject.is_for_this_release:
        chains = [chain for chain in chains if not chain[-1].startswith("libtensorflow_")]
    evidence = [" -> ".join(chain) + " (not found)" for chain in chains]
    if chains and subject.is_optional:
        yield Finding(
            "missing-dependency",
            f"{subject.library.name} is optional, and would need {chains[0][-1]}",
            evidence,
            "Nothing in the package is linked to it. To use it, install what it needs.",
            "warning",
        )
    elif chains:
        yield Finding(
            "missing-dependency",
            f"{subject.name} needs a library that the loader will not find",
            evidence,
            "Install it, add its folder to LD_LIBRARY_PATH, or link with -Wl,-rpath,'$ORIGIN'.",
        )


def _glibc_number(version: str) -> tuple[int, ...]:
    found = re.fullmatch(r"GLIBC_(\d+(\.\d+)+)", version)
    return tuple(map(int, found[1].split("."))) if found else ()


def _versions(subject: Subject) -> Iterator[Finding]:
    glibc: list[str] = []
    others: list[str] = []
    for library in subject.companions:
        for name, versions in library.versions_needed.items():
            provider = subject.closure.found.get(name)
            if provider and subject.provides(provider) and not subject.is_for_this_release:
                continue
            for version in versions:
                need = f"{library.name} needs version {version} of {name}"
                if subject.glibc and _glibc_number(version)[:2] > subject.glibc:
                    promise = ".".join(map(str, subject.glibc))
                    glibc.append(f"{need}, and the wheel's name promises glibc {promise}")
                elif provider and subject.is_native and version not in provider.versions_defined:
                    lines = glibc if version.startswith("GLIBC_") else others
                    lines.append(f"{need}, which {provider.path} lacks")
    if glibc:
        fix = "Build on an older system, such as a manylinux image, or against its sysroot."
        yield Finding("glibc", f"{subject.name} needs too new a glibc", glibc, fix)
    if others:
        cause = f"{subject.name} was linked to another release of a dependency"
        fix = "Rebuild against the installed one, or install the one that it was built with."
        yield Finding("symbol-version", cause, others, fix)


def _pages(subject: Subject) -> Iterator[Finding]:
    if subject.library.architecture != "aarch64":
        return
    evidence = [
        f"the segment at {s.p_vaddr:#x} has offset {s.p_offset:#x} and alignment {s.p_align:#x}"
        for s in subject.library.segments
        if s.p_type == "PT_LOAD"
        and (s.p_align % _LARGEST_PAGE or (s.p_vaddr - s.p_offset) % _LARGEST_PAGE)
    ]
    if evidence:
        cause = f"{subject.name} does not load on Arm kernels with 64 KiB pages"
        yield Finding("page-size", cause, evidence, "Link with -Wl,-z,max-page-size=65536.")


def _static_tls(subject: Subject) -> Iterator[Finding]:
    for library in subject.companions:
        if size := library.static_tls_bytes:
            yield Finding(
                "static-tls",
                f'{library.name} risks "cannot allocate memory in static TLS block"',
                [f"it takes {size:,} bytes; all libraries share about {_STATIC_TLS_SURPLUS:,}"],
                "Compile with -fPIC and no initial-exec TLS model, or name it in LD_PRELOAD.",
                "fault" if size > _STATIC_TLS_SURPLUS else "warning",
            )


def _unresolved(subject: Subject) -> set[str]:
    wanted = {symbol for library in subject.companions for symbol in library.undefined}
    wanted = {symbol for symbol in wanted if not re.match(r"_?Py", symbol)}
    if subject.closure.missing or not subject.is_native:
        # The absent library may define any of the others.
        wanted = set(filter(symbols.is_tensorflows, wanted))
    if not subject.is_native:
        # absl's hash tables have the machine's vector width in these types' names.
        wanted = {symbol for symbol in wanted if not re.search("4absl.*BitMask", symbol)}
    for library in sorted([subject.library, *subject.closure.found.values()], key=lambda d: d.size):
        if wanted:
            wanted -= library.defined
    return wanted


def _undefined_symbols(subject: Subject) -> Iterator[Finding]:
    tensorflow = subject.tensorflow
    if not tensorflow or not subject.is_for_this_release:
        return
    groups = collections.defaultdict(list)
    for symbol in sorted(_unresolved(subject)):
        owners = (
            name
            for name in (installed.FRAMEWORK, installed.CC)
            if name in tensorflow.libraries and symbol in tensorflow.libraries[name].defined
        )
        if owner := next(owners, None):
            fix = f"Link with -L{tensorflow.folder} -l:{owner}, after the object files."
            reason = symbols.Reason("not-linked", f"uses {owner} but is not linked to it", fix)
            groups[reason].append(f"needs   {symbols.demangle(symbol)}")
            continue
        match = symbols.nearest(symbol, tensorflow)
        groups[symbols.explain(symbol, match, tensorflow)] += [
            f"needs   {symbols.demangle(symbol)}",
            f"nearest {symbols.demangle(match) if match else '(nothing like it in TensorFlow)'}",
        ]
    for (code, cause, fix), evidence in groups.items():
        if not subject.is_native:
            evidence.append(
                f"(compared with TensorFlow for {platform.machine()}, which may differ)"
            )
        # A name can be exported on one architecture alone; a wrong ABI is wrong on both.
        unsure = not subject.is_native and code in ("tensorflow-release", "compiler", "not-linked")
        yield Finding(
            code, f"{subject.name} {cause}", evidence, fix, "warning" if unsure else "fault"
        )


# These hold for any library. The rest are judged from the library that TensorFlow opens, since
# its dependencies may rely on its search path and its symbols.
_CHECKS_OF_ANY = [_architecture, _pages, copies.second_framework, manylinux.check]
_CHECKS = [
    *_CHECKS_OF_ANY,
    _dependencies,
    _versions,
    _static_tls,
    _undefined_symbols,
    copies.second_protobuf,
    entry_points.check,
]


def check(subject: Subject, is_dependency: bool = False) -> list[Finding]:
    checks = _CHECKS_OF_ANY if is_dependency else _CHECKS
    findings = (finding for function in checks for finding in function(subject))
    return [dataclasses.replace(finding, file=subject.library.path) for finding in findings]
