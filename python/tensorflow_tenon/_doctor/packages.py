"""The Python package that a file belongs to: what it asks of TensorFlow, and how to remove it."""

import contextlib
import os
import re
import shlex
import sys
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

_TENSORFLOW = re.compile(r"tensorflow(.(cpu|gpu|rocm|aarch64))?", re.I)


class Package:
    """A .dist-info folder, whether installed or in an unpacked wheel."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name, _, self.version = folder.name.removesuffix(".dist-info").partition("-")
        self.name = self.name.replace("_", "-")

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def _read(self, name: str) -> str:
        path = self.folder / name
        return path.read_text("utf-8", "replace") if os.access(path, os.R_OK) else ""

    def holds(self, file: Path) -> bool:
        line = re.escape(str(file.relative_to(self.folder.parent)))
        return bool(re.search(rf'^"?([^/\n]+\.data/\w+/)?{line}"?,', self._read("RECORD"), re.M))

    @property
    def tensorflows(self) -> list[SpecifierSet]:
        """Its requirements of TensorFlow. Many packages state them in extras alone."""
        found = []
        for line in re.findall(r"^Requires-Dist: *(.+)", self._read("METADATA"), re.M):
            with contextlib.suppress(InvalidRequirement):
                requirement = Requirement(line)
                if _TENSORFLOW.fullmatch(requirement.name) and requirement.specifier:
                    found.append(requirement.specifier)
        return found

    def pip(self, *arguments: str) -> str:
        """Returns a command of the installer that put it here, for this Python."""
        if self._read("INSTALLER").strip() == "uv":  # Its environments have no pip.
            return shlex.join(["uv", "pip", *arguments, "--python", sys.executable])
        return pip(*arguments)


def pip(*arguments: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", *arguments])


def owner(file: Path) -> Package | None:
    for folder in file.parents:
        for package in map(Package, sorted(folder.glob("*.dist-info"))):
            if package.holds(file):
                return package
    return None
