"""Checks on a whole wheel."""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tools.release import instructions, library_checks, licenses, project


def _auditwheel(wheel: Path, architecture: str, out: Path) -> Iterator[str]:
    # `show` cannot be told that TensorFlow supplies its libraries. `repair` can, and names its
    # result after the oldest platform that the wheel runs on. That result is not kept.
    command = [sys.executable, "-m", "auditwheel", "repair", "--plat=auto", "--patcher=none"]
    command += ["--exclude=libtensorflow_*", "-z0", f"--wheel-dir={out}", str(wheel)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        yield f"auditwheel refuses it: {result.stderr.strip().splitlines()[-1]}"
        return
    (repaired,) = out.glob("*.whl")
    glibcs = re.findall(rf"manylinux_2_(\d+)_{architecture}", repaired.name)
    if not any(int(minor) <= 17 for minor in glibcs):
        yield f"auditwheel finds that it is not manylinux2014, and names it {repaired.name}"
    with zipfile.ZipFile(repaired) as archive:
        for name in archive.namelist():
            if re.search(r"\.libs/.", name):
                yield f"auditwheel finds that it needs {Path(name).name}"


def _libraries(folder: Path, architecture: str, releases: list[str]) -> Iterator[str]:
    paths = project.read().libraries
    for name in sorted({path.format(release=release) for path in paths for release in releases}):
        if not (folder / name).exists():
            yield f"{name} is missing"
    for path in sorted(folder.rglob("*.so")):
        name = str(path.relative_to(folder))
        own = [path.parent.name] if path.parent.name in releases else releases
        faults = library_checks.faults(library_checks.Library(path, architecture, own))
        if project.read().simd and path.parent.name in releases:
            found = instructions.instruction_sets(path, architecture)
            claimed = instructions.INSTRUCTION_SETS[architecture]
            faults += [f"has no code for {isa}" for isa in claimed if isa not in found]
        yield from (f"{name} {fault}" for fault in faults)


def faults(wheel: Path, architecture: str, releases: list[str]) -> list[str]:
    """Returns a line for everything that makes the wheel unfit for these TensorFlow releases."""
    found = []
    if not wheel.name.endswith(f"-py3-none-manylinux2014_{architecture}.whl"):
        found.append(f"it is not tagged py3-none-manylinux2014_{architecture}")
    if (size := wheel.stat().st_size) >= (most := project.read().most_bytes):
        found.append(f"it has {size:,} bytes, and must stay under {most:,}")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        archive.extractall(Path(folder, "files"))
        found += _libraries(Path(folder, "files"), architecture, releases)
        found += licenses.faults(Path(folder, "files"))
        found += _auditwheel(wheel, architecture, Path(folder, "repaired"))
    return found
