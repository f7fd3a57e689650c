"""The cache outside the checkout, where a folder is either complete or made again."""

import fcntl
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

_STAMP = ".complete"


def root() -> Path:
    """Returns $TENON_CACHE, or `tenon` in the user's cache folder."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon"
    return Path(os.environ.get("TENON_CACHE") or default).expanduser().resolve()


def ensure(name: str, digest: str, fill: Callable[[Path], None]) -> Path:
    """Returns the folder for `name` at `digest`, calling `fill(folder)` unless it is complete.

    Environments hold their own path, so they cannot be made elsewhere and renamed. A stamp,
    written last, tells a complete folder from one whose installation was interrupted.
    """
    folder = root() / f"{name}-{digest}"
    if (folder / _STAMP).exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        # An installer goes on writing if this process alone is killed, so it holds the lock too.
        os.set_inheritable(lock.fileno(), True)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _report(f"waiting for another process that is installing {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / _STAMP).exists():
            _report(f"installing {name} into {folder}")
            start = time.monotonic()
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            (folder / _STAMP).touch()
            _report(f"installed {name} in {time.monotonic() - start:.0f} s")
    return folder


def _report(message: str) -> None:
    print(f"tools/bazel: {message}", file=sys.stderr, flush=True)
