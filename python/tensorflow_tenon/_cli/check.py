"""Runs a Python script with every op on the device checked for memory errors.

  tenon check SCRIPT [ARGUMENT...]
  tenon check -m MODULE [ARGUMENT...]

It catches, at the op that did it: a write past either end of a tensor, a read into a guard page,
use of a freed tensor, an output left unset or unwritten, a changed input, and a fatal signal.
Ops that stay on the CPU are listed; only their fatal signals are traced.

The exit status is the script's if that failed, and otherwise 1 if there was a fault, even one
that the script caught, or if no op was checked. Setting TENON_CHECK=1 checks any other program.
"""

import sys

from tensorflow_tenon._cli import script

FLAGS_COME_FIRST = True


def main(argv: list[str]) -> int:
    status, log = script.run(argv, "TENON_CHECK_LOG", TENON_CHECK="1")
    events = set(log.split())
    if not events:
        print("tenon check: failed: no op ran on the device, so none was checked", file=sys.stderr)
    return status or (0 if events == {"checked"} else 1)
