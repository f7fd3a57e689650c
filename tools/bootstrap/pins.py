"""Reads third_party/environments.bzl and finds each environment's lock file."""

import ast
import hashlib
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[2]


def _read_tables() -> dict[str, Any]:
    tree = ast.parse((CHECKOUT / "third_party/environments.bzl").read_text())
    return {
        ast.unparse(node.targets[0]): ast.literal_eval(node.value)
        for node in tree.body
        if isinstance(node, ast.Assign)
    }


_TABLES = _read_tables()
PYTHON_VERSION: str = _TABLES["PYTHON_VERSION"]
RELEASES: dict[str, list[str]] = _TABLES["RELEASES"]
CONDA: dict[str, list[str]] = _TABLES["CONDA"]
PYPI: dict[str, list[str]] = _TABLES["PYPI"] | {
    f"tensorflow-{release}-{architecture}": [p.format(release=release) for p in packages] + further
    for release, further in RELEASES.items()
    for architecture, packages in _TABLES["ARCHITECTURES"].items()
}


def architecture(name: str) -> str:
    """Returns the architecture that the environment's binaries are for."""
    return "aarch64" if name.endswith("-aarch64") else "x86_64"


def uv_target(name: str) -> list[str]:
    """Returns uv's flags for choosing the same wheels on every host."""
    return [
        f"--python-platform={architecture(name)}-manylinux_2_28",
        f"--python-version={PYTHON_VERSION}",
        "--only-binary=:all:",
    ]


def lock_file(name: str) -> Path:
    return CHECKOUT / f"third_party/pins/{name}.lock"


def digest(*names: str) -> str:
    """Returns a short hash of the named environments' lock files."""
    return hashlib.sha256(b"".join(lock_file(n).read_bytes() for n in names)).hexdigest()[:12]
