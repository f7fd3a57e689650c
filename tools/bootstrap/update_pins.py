"""Solves the named environments, or all of them, and rewrites their lock files."""

import asyncio
import subprocess

import rattler
from absl import app, logging

from tools.bootstrap import conda, install, pins


def _solve_conda(name: str) -> str:
    build = rattler.BuildString("0")
    host = [
        rattler.GenericVirtualPackage(rattler.PackageName(package), rattler.Version(version), build)
        for package, version in {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}.items()
    ]
    subdirs = [conda.SUBDIRS[pins.architecture(name)], "noarch"]
    records = asyncio.run(
        rattler.solve([conda.CHANNEL], pins.CONDA[name], platforms=subdirs, virtual_packages=host)
    )
    lines = []
    for record in records:
        if record.sha256 is None:
            raise SystemExit(f"{record.file_name} has no SHA-256, so it cannot be pinned")
        noarch = "python" if record.noarch.python else "generic" if record.noarch.generic else "-"
        lines.append(f"{record.subdir}/{record.file_name} {record.sha256.hex()} {noarch}\n")
    return "".join(sorted(lines))


def _solve_pypi(name: str) -> str:
    command = [*install.uv(), "pip", "compile", "-", "--quiet", *pins.uv_target(name)]
    command += ["--generate-hashes", "--no-header", "--no-annotate"]
    # tf_keras asks for `tensorflow`, which would be installed over the files of tensorflow-cpu.
    if any(requirement.startswith("tensorflow-cpu") for requirement in pins.PYPI[name]):
        command.append("--no-emit-package=tensorflow")
    return subprocess.check_output(command, input="\n".join(pins.PYPI[name]), text=True)


def main(argv: list[str]) -> None:
    for name in argv[1:] or [*pins.CONDA, *pins.PYPI]:
        if name not in pins.CONDA and name not in pins.PYPI:
            raise app.UsageError(f"no environment is named '{name}'")
        logging.info("solving %s", name)
        solve = _solve_conda if name in pins.CONDA else _solve_pypi
        pins.lock_file(name).write_text(solve(name))


if __name__ == "__main__":
    app.run(main)
