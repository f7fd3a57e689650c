"""The check that a wheel's manylinux tag allows the C++ runtime that its libraries need."""

import re
from collections.abc import Iterator

from tensorflow_tenon._doctor.report import Finding
from tensorflow_tenon._doctor.subject import Subject

# By the tag's glibc, the newest symbol versions that auditwheel 6.8 allows on x86_64 or aarch64.
# A tag between two of these is held to the later one.
_NEWEST = {
    (2, 5): {"GLIBCXX": "3.4.8", "CXXABI": "1.3.1", "GCC": "4.2.0"},
    (2, 12): {"GLIBCXX": "3.4.13", "CXXABI": "1.3.3", "GCC": "4.3.0"},
    (2, 17): {"GLIBCXX": "3.4.19", "CXXABI": "1.3.7", "GCC": "4.8.0"},
    (2, 24): {"GLIBCXX": "3.4.22", "CXXABI": "1.3.10", "GCC": "4.8.0"},
    (2, 28): {"GLIBCXX": "3.4.24", "CXXABI": "1.3.11", "GCC": "7.0.0"},
    (2, 31): {"GLIBCXX": "3.4.28", "CXXABI": "1.3.12", "GCC": "7.0.0"},
    (2, 34): {"GLIBCXX": "3.4.29", "CXXABI": "1.3.13", "GCC": "11.0"},
    (2, 38): {"GLIBCXX": "3.4.30", "CXXABI": "1.3.13", "GCC": "12.0.0"},
    (2, 41): {"GLIBCXX": "3.4.33", "CXXABI": "1.3.15", "GCC": "14.0.0"},
}
_RUNTIMES = ("libstdc++.so.6", "libgcc_s.so.1")


def _is_allowed(version: str, glibc: tuple[int, ...]) -> bool:
    newest = next((limits for tag, limits in _NEWEST.items() if tag >= glibc), {})
    found = re.fullmatch(r"([A-Z]+)_(\d+(\.\d+)*)", version)
    if not found or found[1] not in newest:
        return True
    needed, limit = ([*map(int, text.split("."))] for text in (found[2], newest[found[1]]))
    return needed <= limit


def check(subject: Subject) -> Iterator[Finding]:
    if not subject.glibc or not subject.root:
        return
    too_new = {
        version: runtime
        for runtime in _RUNTIMES
        for version in subject.library.versions_needed.get(runtime, [])
        if not _is_allowed(version, subject.glibc) and not any(subject.root.rglob(runtime))
    }
    if too_new:
        tag = "manylinux_{}_{}".format(*subject.glibc)
        yield Finding(
            "wheel-tag",
            f"{subject.name} needs a newer C++ runtime than the wheel's tag, {tag}, allows",
            [f"it needs version {version} of {runtime}" for version, runtime in too_new.items()],
            "Build in that manylinux image, or use the tag that `auditwheel show` names.",
        )
