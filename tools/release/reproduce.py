"""Builds from the checkout and from a copy of it, and compares the results byte for byte.

    tools/bazel run //tools/release:reproduce [-- TARGET...]

The copy shares the pinned tools, and nothing that was built. The default is both release wheels.
"""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from absl import app

_WHEELS = ["//:release_wheel", "//tools/release:aarch64_wheel"]


def _copy(checkout: Path, copy: Path) -> None:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(command, cwd=checkout, text=True).split("\0"):
        if (checkout / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(checkout / name, copy / name)


def _bazel(checkout: Path, *arguments: str) -> list[str]:
    result = subprocess.run(["tools/bazel", *arguments], cwd=checkout, stdout=subprocess.PIPE)
    if result.returncode:
        raise SystemExit(f"`tools/bazel {' '.join(arguments)}` failed in {checkout}")
    return result.stdout.decode().splitlines()


def _build(checkout: Path, targets: list[str]) -> dict[str, str]:
    """Returns the hash of each file that the targets make."""
    _bazel(checkout, "build", "--disk_cache=", "--remote_cache=", *targets)
    (root,) = _bazel(checkout, "info", "execution_root")
    query = f"config(set({' '.join(targets)}), target)"
    outputs = [Path(root, name) for name in _bazel(checkout, "cquery", "--output=files", query)]
    return {
        str(path.relative_to(root)): hashlib.sha256(path.read_bytes()).hexdigest()
        for output in outputs
        for path in [output, *output.rglob("*")]
        if path.is_file()
    }


def main(argv: list[str]) -> None:
    targets = argv[1:] or _WHEELS
    checkout = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
    with tempfile.TemporaryDirectory() as copy:
        _copy(checkout, Path(copy))
        first = _build(checkout, targets)
        if not first:
            raise SystemExit("these targets make no file to compare")
        try:
            second = _build(Path(copy), targets)
        finally:
            _bazel(Path(copy), "clean", "--expunge")
    for name in sorted(first | second):
        print("identical" if first.get(name) == second.get(name) else "DIFFERENT", name)
    if first != second:
        raise SystemExit("the two builds differ")


if __name__ == "__main__":
    app.run(main)
