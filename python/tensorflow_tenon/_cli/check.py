"""Runs a Python script with every op on the device checked for memory errors.

  tenon check SCRIPT [ARGUMENT...]
  tenon check -m MODULE [ARGUMENT...]

It catches, at the op that did it: a write past either end of a tensor, a read into a guard page,
use of a freed tensor, an output left unset or unwritten, a changed input, and a fatal signal.
Ops that stay on the CPU are listed; only their fatal signals are traced.

The exit status is the script's if that failed, and otherwise 1 if there was a fault, even one
that the script caught, or if no op was checked. Setting TENON_CHECK=1 checks any other program.
"""

import os
import signal
import subprocess
import sys
import tempfile

from absl import app, flags

FLAGS_COME_FIRST = True

_MODULE = flags.DEFINE_bool("m", False, "Run a module, as `python -m` does.")


def main(argv: list[str]) -> int:
    if len(argv) < 2:
        raise app.UsageError("give the script to run")
    if not _MODULE.value and not os.path.exists(argv[1]):
        raise app.UsageError(f"there is no file {argv[1]}")
    # An interrupt reaches the script too, which decides what it means.
    signal.signal(signal.SIGINT, lambda *_: None)
    # Each process that the script starts adds its verdict here, however it ends.
    with tempfile.NamedTemporaryFile("r", prefix="tenon-check-") as log:
        status = subprocess.call(
            [sys.executable, "-m" if _MODULE.value else "--", *argv[1:]],
            env=os.environ | {"TENON_CHECK": "1", "TENON_CHECK_LOG": log.name},
        )
        events = set(log.read().split())
    if not events:
        print("tenon check: failed: no op ran on the device, so none was checked", file=sys.stderr)
    if status:
        return status if status > 0 else 128 - status
    return 0 if events == {"checked"} else 1
