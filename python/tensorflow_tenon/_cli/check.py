"""Runs a Python script with its ops checked for memory errors.

  tenon check SCRIPT [ARGUMENT...]
  tenon check -m MODULE [ARGUMENT...]

It catches, at the op that did it: a read or write past either end of a tensor, use of a freed
tensor, an output left unset or unwritten, a changed input, and a fatal signal. Your own kernels
are checked on the CPU too. Those on a GPU or a plugin's device cannot be.

The exit status is the script's if that failed. Otherwise it is 1 if there was a fault, even one
that the script caught, if one of your kernels ran unchecked, or if no op was checked.
Setting TENON_CHECK=1 checks any other program.
"""

import sys

from tensorflow_tenon._cli import script

FLAGS_COME_FIRST = True


def main(argv: list[str]) -> int:
    status, log = script.run(argv, "TENON_CHECK_LOG", TENON_CHECK="1", PYTHONFAULTHANDLER="1")
    events = set(log.split())
    if not events:
        print("tenon check: failed: no op ran on the device, so none was checked", file=sys.stderr)
    return status or (0 if events == {"checked"} else 1)
