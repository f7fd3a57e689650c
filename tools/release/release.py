"""Writes the wheel: `tools/bazel run //tools/release -- --out DIR`."""

import os
import shutil
from pathlib import Path

from absl import app, flags

_OUT = flags.DEFINE_string("out", None, "The folder to write to.", required=True)


def main(argv: list[str]) -> None:
    out = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), _OUT.value)
    out.mkdir(parents=True, exist_ok=True)
    for wheel in Path(argv[1]).glob("*.whl"):
        print(shutil.copyfile(wheel, out / wheel.name))


if __name__ == "__main__":
    app.run(main)
