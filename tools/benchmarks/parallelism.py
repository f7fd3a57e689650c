"""How far each benchmark's work divides, read from its plans for 64 threads: parallelism [NAME...]

The plans run on one core, so that a step's time is its work. A step is taken to divide evenly
between its tasks. Host steps, memory bandwidth and Python are left out, so the
result is a bound and not a forecast.
"""

import os
import re
import subprocess
import sys
from typing import NamedTuple

from absl import app, flags

from tensorflow_tenon._bench.suites import SUITES

_THREADS = 64
_STEPS = flags.DEFINE_integer("steps", 0, "Also lists this many steps that divide worst.")

_PROGRAM = """
import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from tensorflow_tenon._bench import subjects
subjects.load(sys.argv[1], 1, "tensorflow").run(lambda times: len(times) > 10)
"""
_WARM_PLAN = re.compile(r"^tenon: plan of .*, run 10: .*\n(?: .*\n)*", re.MULTILINE)
# The steps inside a loop are indented further, and are part of the loop's time.
_STEP = re.compile(r"^ *([\d.]+) us +(\d+) tasks  (\S.*)", re.MULTILINE)


class Step(NamedTuple):
    microseconds: float
    tasks: int
    text: str

    @property
    def divided(self) -> float:
        return self.microseconds / min(self.tasks, _THREADS)


def _steps(name: str) -> list[Step]:
    settings = {"TENON": "on", "TENON_DUMP": "on", "TF_NUM_INTRAOP_THREADS": str(_THREADS)}
    command = [sys.executable, "-c", _PROGRAM, name]
    run = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, check=True
    )
    plans = "".join(_WARM_PLAN.findall(run.stderr))
    return [Step(float(time), int(tasks), text) for time, tasks, text in _STEP.findall(plans)]


def main(argv: list[str]) -> None:
    print("| Workload | Work, ms | In host steps | In steps of 64 tasks or more | Divides by |")
    print("|---|---|---|---|---|")
    for name in argv[1:] or [name for suite in SUITES.values() for name in suite]:
        steps = _steps(name)
        tuned = [step for step in steps if not step.text.startswith(("host ", "loop, planned"))]
        if not tuned:
            print(f"| `{name}` | no tuned step in a region | | | |", flush=True)
            continue
        host = sum(step.microseconds for step in steps if step.text.startswith("host "))
        work = sum(step.microseconds for step in tuned)
        wide = sum(step.microseconds for step in tuned if step.tasks >= _THREADS)
        bound = work / sum(step.divided for step in tuned)
        shares = f"{host / (host + work):.0%} | {wide / work:.0%}"
        print(f"| `{name}` | {work / 1e3:.1f} | {shares} | {bound:.0f} |", flush=True)
        for step in sorted(tuned, key=lambda step: -step.divided)[: _STEPS.value]:
            print(f"  {step.microseconds:9.1f} us {step.tasks:4} tasks  {step.text}")


if __name__ == "__main__":
    app.run(main)
