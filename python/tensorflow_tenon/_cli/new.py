"""Writes a project that builds, tests and releases a TensorFlow op or device.

  tenon new op NAME        a library of custom ops, with one example
  tenon new device NAME    a pluggable device, on simulated hardware
  tenon new update FOLDER  give such a project this Tenon's build rules

NAME is the new folder, and its last part names the wheel and the Python package. The project makes
manylinux2014 wheels for x86_64 and aarch64, which do not need Tenon. Its README has the commands.
"""

import shlex
import sys
from pathlib import Path

from absl import app

from tensorflow_tenon._new import project


def _create(kind: str, folder: Path) -> None:
    files = project.create(kind, folder)
    print(f"Wrote {folder}. These files are yours to change:", *files, sep="\n  ")
    print(f"Next:\n  cd {shlex.quote(str(folder))} && tools/bazel test //...")


def _update(folder: Path) -> None:
    changed = project.update(folder)
    print("Updated:" if changed else f"{folder} is up to date.", *changed, sep="\n  ")


def main(argv: list[str]) -> int:
    try:
        match argv[1:]:
            case [("op" | "device") as kind, folder]:
                _create(kind, Path(folder))
            case ["update", folder]:
                _update(Path(folder))
            case _:
                raise app.UsageError("give `op NAME`, `device NAME` or `update FOLDER`")
    except (project.ProjectError, OSError) as error:
        print(f"tenon new: {error}", file=sys.stderr)
        return 1
    return 0
