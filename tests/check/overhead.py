"""Measures the CPU time of a step with and without checked mode, and fails on any fault.

tools/bazel run //tests/check:overhead -- [--steps=N] [WORKLOAD...]
"""

import os
import subprocess
import sys

from absl import app, flags

from tensorflow_tenon._bench import workloads

_STEPS = flags.DEFINE_integer("steps", 30, "Steps in each run.", lower_bound=3)

_TIME = """
import statistics, sys, time
from tensorflow_tenon._bench import subjects

clock = []

def enough(steps):
    clock.append(time.process_time())  # Of all threads. Other programs disturb it little.
    return len(steps) >= int(sys.argv[2])

subjects.load(sys.argv[1], 1, "tensorflow").run(enough)
print(statistics.median(after - before for before, after in zip(clock, clock[1:])))
"""


def _seconds(name, check):
    command = [sys.executable, "-c", _TIME, name, str(_STEPS.value)]
    variables = os.environ | {"TENON": "on", "TENON_CHECK": check}
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{name} failed:\n{result.stderr}")
    return float(result.stdout)


def main(argv):
    if unknown := set(argv[1:]) - workloads.WORKLOADS.keys():
        raise app.UsageError(f"no such workload: {', '.join(sorted(unknown))}")
    for name in argv[1:] or workloads.WORKLOADS:
        off, on = _seconds(name, "0"), _seconds(name, "1")
        print(f"{name}: {off * 1e3:.1f} ms, checked {on * 1e3:.1f} ms, {on / off:.1f} times")


if __name__ == "__main__":
    app.run(main)
