"""What the project's pyproject.toml says of its wheels, under [tool.tenon]."""

import functools
from pathlib import Path
from typing import NamedTuple


class Project(NamedTuple):
    # Each library that a wheel must hold, with patterns of the symbols that it may export.
    # `{release}` in a path stands for each TensorFlow release.
    libraries: dict[str, list[str]]
    # The C++ namespaces, and classes outside any, whose code the project's own licence covers.
    namespaces: list[str] = []
    # Those of TensorFlow that the wheels serve, if not all that are pinned.
    releases: list[str] = []
    # Whether each release's libraries must have Highway's code for every instruction set.
    simd: bool = False
    most_bytes: int = 100_000_000
    # Whether a release is refused where git finds no commit, as in a project that is new.
    needs_commit: bool = False

    def exports(self, file_name: str) -> list[str]:
        """A library that is not listed may export nothing."""
        matches = (s for path, s in self.libraries.items() if Path(path).name == file_name)
        return next(matches, [])


@functools.cache
def read() -> Project:
    import tomllib  # Python 3.10 lacks it, and may import this module without running it.

    table = tomllib.loads(Path("pyproject.toml").read_text()).get("tool", {}).get("tenon", {})
    try:
        return Project(**{key.replace("-", "_"): value for key, value in table.items()})
    except TypeError as error:
        raise SystemExit(f"[tool.tenon] in pyproject.toml is wrong: {error}") from error
