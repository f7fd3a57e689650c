"""Decides whether this machine can run the pinned tools."""

import platform
import shutil
from pathlib import Path

# TensorFlow's wheels need 2.27, and those of its dependencies 2.28.
MINIMUM_GLIBC = (2, 28)


class BootstrapError(Exception):
    """A failure whose message is all that the user needs."""


def check(cache: Path) -> None:
    """Raises BootstrapError, saying why, unless the pinned tools can run here from `cache`."""
    system, machine = platform.system(), platform.machine()
    if (system, machine) != ("Linux", "x86_64"):
        raise BootstrapError(
            f"building needs Linux on x86_64, and this is {system} on {machine}: the pinned Bazel "
            "exists for no other host. The aarch64 wheel is cross-built there."
        )
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < MINIMUM_GLIBC:
        found = f"{library} {version}" if library else "another C library"
        needed = ".".join(map(str, MINIMUM_GLIBC))
        raise BootstrapError(f"building needs glibc {needed} or newer, and this host has {found}")
    if not shutil.which("bash"):
        raise BootstrapError("Bazel needs bash, which is not on PATH")
    if any(character.isspace() for character in str(cache)):
        raise BootstrapError(
            f"the compiler cannot run from '{cache}', which has a space in it; "
            "set TENON_CACHE to another folder"
        )
