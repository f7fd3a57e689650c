"""Runs a Python script, and shows where its time goes and why.

  tenon profile [FLAG...] SCRIPT [ARGUMENT...]
  tenon profile [FLAG...] -m MODULE [ARGUMENT...]

When the script ends, a summary goes to standard error. It sets the steady state apart from set-up,
and has its time by route and by Keras layer, the reason for each large op that is not tuned, and
how close the slowest tuned steps come to the machine's limits. Tables of all ops follow. Both are
summed over the processes that the script started.

The exit status is the script's if that failed, and otherwise 1 if nothing was recorded.
"""

import json
import sys

from absl import flags

from tensorflow_tenon._cli import script
from tensorflow_tenon._profile import report, summary

FLAGS_COME_FIRST = True

_JSON = flags.DEFINE_bool(
    "json", False, "Print JSON to standard output. The script's own goes to standard error."
)
_TABLES = flags.DEFINE_bool("tables", True, "Follow the summary with tables of all ops.")

_NOTHING = (
    "tenon profile: nothing was recorded: the script ran no op, Tenon is off (`tenon doctor` says "
    "why), or the process ended by a signal or by os._exit"
)


def main(argv: list[str]) -> int:
    status, log = script.run(argv, "TENON_PROFILE_LOG", stdout=sys.stderr if _JSON.value else None)
    profile = summary.summarize(log)
    if profile is None:
        print(_NOTHING, file=sys.stderr)
        return status or 1
    if _JSON.value:
        print(json.dumps(profile, indent=1))
    else:
        tables = report.tables(profile) if _TABLES.value else []
        print("", *report.summary(profile), *tables, sep="\n", file=sys.stderr)
    return status
