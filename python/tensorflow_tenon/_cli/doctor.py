"""Finds why TensorFlow, a plugin, an op library or a model does not load or work.

  tenon doctor            this environment: TensorFlow, its plugins and Tenon's device
  tenon doctor PATH...    libraries, wheels, folders of libraries and SavedModels

This RUNS THE LIBRARY'S CODE, with your rights, in child processes. With --static it only reads
libraries. A wheel may have up to 50,000 members and unpack to 4 GiB.

The exit status is 0 if no fault was found, 1 if one was, and 2 for wrong usage.
"""

import dataclasses
import json
import os

from absl import app, flags

from tensorflow_tenon._doctor import environment, files

_JSON = flags.DEFINE_bool("json", False, "Print the reports as JSON.")
_STATIC = flags.DEFINE_bool("static", False, "Read the libraries, and run none of their code.")
_TIMEOUT = flags.DEFINE_integer(
    "timeout", 60, "The seconds after which one step counts as hung.", lower_bound=1
)


def main(argv: list[str]) -> int:
    paths, static, seconds = argv[1:], _STATIC.value, _TIMEOUT.value
    for path in paths:
        if not os.path.exists(path):
            raise app.UsageError(f"there is no file or folder {path}")
    reports = []
    for path in paths or [""]:
        report = (
            files.examine(path, static, seconds) if path else environment.examine(static, seconds)
        )
        reports.append(report)
        if not _JSON.value:
            print(report, flush=True)
    healthy = not any(report.faults for report in reports)
    if _JSON.value:
        subjects = [dataclasses.asdict(report) for report in reports]
        print(json.dumps({"healthy": healthy, "reports": subjects}, indent=2))
    return 0 if healthy else 1
