"""Installs pinned environments into the cache. Uses the standard library alone."""

import functools
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from tools.bootstrap import cache, pins
from tools.bootstrap.host import BootstrapError


def environment(name: str) -> Path:
    """Returns the folder of the named environment, installing it if need be."""
    if name == "installer":
        return cache.ensure(name, pins.digest(name), _install_installer)
    if name in pins.CONDA:
        return cache.ensure(name, pins.digest(name), functools.partial(_install_conda, name))
    if name in pins.PYPI:
        digest = pins.digest(name, "python")
        return cache.ensure(name, digest, functools.partial(_install_pypi, name))
    known = ", ".join([*pins.CONDA, *pins.PYPI])
    raise BootstrapError(f"no environment is named '{name}'; there are: {known}")


def run_with_installer(module: str, *arguments: str) -> None:
    """Runs a module of this package where it can import rattler and absl."""
    path = os.pathsep.join([str(pins.CHECKOUT), str(environment("installer"))])
    _run(sys.executable, "-BS", "-m", f"tools.bootstrap.{module}", *arguments, PYTHONPATH=path)


def uv() -> list[str]:
    """Returns the command that runs the pinned uv, with its downloads kept in the cache."""
    return [str(environment("installer") / "bin/uv"), f"--cache-dir={cache.root() / 'uv'}"]


def _run(*command: str | Path, **variables: str) -> None:
    # Standard output is Bazel's, or the folder that --prefix prints. The command inherits the
    # lock of cache.ensure.
    status = subprocess.call(
        command, env=os.environ | variables, stdout=sys.stderr, close_fds=False
    )
    if status:
        raise BootstrapError(
            f"`{' '.join(map(str, command))}` failed with status {status}, for the reason above. "
            "Run the command again to resume."
        )


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    # A wheel of pip runs without being installed.
    spec = importlib.util.find_spec("ensurepip")
    bundled = [Path(spec.origin).parent / "_bundled"] if spec and spec.origin else []
    for folder in [*bundled, Path("/usr/share/python-wheels")]:
        for wheel in folder.glob("pip-*.whl"):
            return [sys.executable, f"{wheel}/pip"]
    raise BootstrapError(
        f"{sys.executable} has neither pip nor ensurepip, so it cannot fetch anything; "
        "install your distribution's python3-pip or python3-venv"
    )


def _install_installer(folder: Path) -> None:
    flags = ["--require-hashes", "--no-deps", "--only-binary=:all:", f"--target={folder}"]
    _run(*_pip(), "install", *flags, "-r", pins.lock_file("installer"),
         PIP_ROOT_USER_ACTION="ignore", PIP_USER="0", PIP_REQUIRE_VIRTUALENV="0")  # fmt: skip


def _install_conda(name: str, folder: Path) -> None:
    run_with_installer("conda", name, str(folder))


def _install_pypi(name: str, folder: Path) -> None:
    _run(*uv(), "venv", "--quiet", f"--python={environment('python')}/bin/python3", folder)
    # Compiled ahead, TensorFlow imports in a third of the time in every read-only test sandbox.
    _run(*uv(), "pip", "install", f"--python={folder}/bin/python", *pins.uv_target(name),
         "--require-hashes", "--no-deps", "--compile-bytecode",
         "-r", pins.lock_file(name))  # fmt: skip
