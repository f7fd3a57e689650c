"""Runs a user's script, unchanged, for the commands that watch one."""

import os
import signal
import subprocess
import sys
import tempfile
from typing import TextIO

from absl import app, flags

_MODULE = flags.DEFINE_bool("m", False, "Run a module, as `python -m` does.")


def is_module() -> bool:
    return _MODULE.value


def command(argv: list[str]) -> list[str]:
    """Returns the command line that runs the script of `tenon COMMAND SCRIPT [ARGUMENT...]`."""
    if len(argv) < 2:
        raise app.UsageError("give the script to run")
    if not _MODULE.value and not os.path.exists(argv[1]):
        raise app.UsageError(f"there is no file {argv[1]}")
    return [sys.executable, "-m" if _MODULE.value else "--", *argv[1:]]


def run(
    argv: list[str], log_variable: str, *, stdout: TextIO | None = None, **variables: str
) -> tuple[int, str]:
    """Returns the script's exit status, as a shell gives it, and what its processes logged.

    Each process that the script starts finds the log's path in `log_variable`, and appends to it.
    """
    words = command(argv)
    # An interrupt reaches the script too, which decides what it means.
    signal.signal(signal.SIGINT, lambda *_: None)
    with tempfile.NamedTemporaryFile("r", prefix="tenon-") as log:
        environment = os.environ | variables | {log_variable: log.name}
        status = subprocess.call(words, env=environment, stdout=stdout)
        return status if status >= 0 else 128 - status, log.read()
