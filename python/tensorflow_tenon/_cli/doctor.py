"""Finds why TensorFlow, a plugin, an op library or a model does not load or work.

  tenon doctor            this environment: TensorFlow, its plugins and Tenon's device
  tenon doctor PATH...    libraries, wheels, folders of libraries, and models

A model is a SavedModel, a folder of its versions, a frozen graph, or a .keras or .h5 file. The op
libraries among the paths are loaded before any model is examined.

This RUNS THE LIBRARY'S CODE, with your rights, in child processes. With --static it only reads
libraries. A wheel may have up to 50,000 members and unpack to 4 GiB.

The exit status is 0 if no fault was found, 1 if one was, and 2 for wrong usage.
"""

import json
import os

from absl import app, flags

from tensorflow_tenon._doctor import environment, files

_DETAILS = flags.DEFINE_bool("details", False, "After the verdict, print every finding in full.")
_JSON = flags.DEFINE_bool("json", False, "Print the reports as JSON.")
_STATIC = flags.DEFINE_bool("static", False, "Read the libraries, and run none of their code.")
_TIMEOUT = flags.DEFINE_integer(
    "timeout", 60, "The seconds without progress that count as a hang.", lower_bound=1
)


def main(argv: list[str]) -> int:
    paths, static, seconds = argv[1:], _STATIC.value, _TIMEOUT.value
    for path in paths:
        if not os.path.exists(path):
            raise app.UsageError(f"there is no file or folder {path}")
    if paths:
        reports = files.examine(paths, static, seconds)
    else:
        reports = [environment.examine(static, seconds)]
    healthy = not any(report.faults for report in reports)
    if _JSON.value:
        print(json.dumps({"healthy": healthy, "reports": [r.as_json() for r in reports]}, indent=2))
    else:
        # In one write, so that `| head -1` leaves the exit status as it is.
        print("".join(f"{report.as_text(_DETAILS.value)}\n" for report in reports), end="")
    return 0 if healthy else 1
