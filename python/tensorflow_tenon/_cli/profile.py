"""Runs a Python script, and lists what ran on the device and on the CPU, and what was copied.

  tenon profile SCRIPT [ARGUMENT...]
  tenon profile -m MODULE [ARGUMENT...]

The tables go to standard error when the script ends, slowest op first, summed over the processes
that it started. Ops run side by side, and one that calls a function or waits for data includes
that time, so the times may add up to more than the script's.

The exit status is the script's if that failed, and otherwise 1 if nothing was recorded.
"""

import sys

from tensorflow_tenon import _trace
from tensorflow_tenon._cli import script

FLAGS_COME_FIRST = True

_NOTHING = (
    "tenon profile: nothing was recorded: the script ran no op, Tenon is off (`tenon doctor` says "
    "why), or the process ended by a signal or by os._exit"
)


def main(argv: list[str]) -> int:
    status, log = script.run(argv, "TENON_PROFILE_LOG")
    totals = _trace.parse_totals(log)
    on_device, on_cpu = (_trace.records(totals, on_cpu=on_cpu) for on_cpu in (False, True))
    if not on_device and not on_cpu:
        print(_NOTHING, file=sys.stderr)
        return status or 1
    lines = []
    for place, ops in {"the device": on_device, "the CPU": on_cpu}.items():
        lines += ["", f"on {place}:", *_trace.table(ops)] if ops else ["", f"on {place}: nothing"]
    print(*lines, "", _trace.copies(_trace.bytes_copied(totals)), sep="\n", file=sys.stderr)
    return status
