"""The pinned environments and LLVM's tools, as a program that Bazel runs finds them."""

import subprocess
from pathlib import Path
from typing import NamedTuple


class Symbol(NamedTuple):
    name: str  # Mangled, without its version.
    kind: str  # nm's letter.


def prefix(environment: str) -> Path:
    """Returns an environment's folder. `@ENVIRONMENT//:prefix` must be in the target's data."""
    return Path(Path("..", environment, "prefix").read_text())


def run(tool: str, *arguments: str | Path) -> str:
    """Returns the output of one of the toolchain's programs."""
    return subprocess.check_output([prefix("toolchain") / f"bin/{tool}-22", *arguments], text=True)


def defined_symbols(library: Path, *, exported: bool) -> list[Symbol]:
    """Returns the symbols that the library exports, or all that it defines."""
    flags = ["--defined-only", "--portability", "--no-sort", *(["--dynamic"] if exported else [])]
    rows = map(str.split, run("llvm-nm", *flags, library).splitlines())
    return [Symbol(row[0].partition("@")[0], row[1]) for row in rows]
