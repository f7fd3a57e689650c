"""Runs a probe in a process of its own, and turns its crash or hang into a finding."""

import contextlib
import dataclasses
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tensorflow_tenon._doctor import progress
from tensorflow_tenon._doctor.report import Finding, Report

# With -m, a folder named `tensorflow` in the working directory would be imported.
_START = (
    "import sys; sys.path[:] = filter(None, sys.path);"
    f"from {__package__}.probes import channel; channel.main()"
)
_DUPLICATE = re.compile(r"already registered|already exists in database|Op with name \w+", re.I)
_CHATTER = re.compile(r"I\d{4} |WARNING|To enable the following instructions")
_LAST_LINES = 6


@dataclasses.dataclass
class Outcome(Report):
    """`failure` is the finding for the step that ended the probe early, if one did."""

    failure: Finding | None = None
    output: str = ""

    def add_to(self, report: Report, file: Path | None = None) -> None:
        """`file` is the one to blame for the findings."""
        report.facts.update(self.facts)
        findings = self.findings + ([self.failure] if self.failure else [])
        report.findings += [dataclasses.replace(finding, file=file) for finding in findings]


def _wait(child: subprocess.Popen, log: Path, seconds: float) -> int | None:
    """Returns the exit status, or None once the child has made no progress for `seconds`."""
    clock = progress.Clock(child.pid, log)
    try:
        while clock.seconds_stalled() < seconds:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return child.wait(0.1)
        return None
    finally:
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - (1 << 16), 0))
        return file.read().decode(errors="replace")


def _failure(step: dict[str, str], status: int | None, seconds: float, output: str) -> Finding:
    # What absl prints after a failed CHECK is addresses, and the reason comes before it.
    lines = output.partition("*** Check failure stack trace")[0].splitlines()
    lines = [line[:300] for line in lines if line.strip() and not _CHATTER.match(line)]
    if status is None:
        code, what = "hang", f"hung for {seconds:g} s"
    elif status < 0:
        code, what = "crash", f"crashed ({signal.strsignal(-status)})"
    else:
        code, what = "error", "failed"
    lines = lines[-_LAST_LINES:]
    if any(_DUPLICATE.search(line) for line in lines):
        fix = "Rename it, or remove one of the two libraries or paths that register it."
        cause = f"the step `{step['step']}` registered a name that is taken"
        return Finding("duplicate-registration", cause, lines, fix)
    evidence = lines or ["the process printed nothing"]
    if status is None:
        where = f" after it began to import {step['module']}" if "module" in step else ""
        evidence = [f"it made no progress{where}; if it is only slow, raise --timeout", *lines]
    return Finding(code, f"the step `{step['step']}` {what}", evidence, step["fix"])


def run(probe: str, *arguments: object, seconds: float) -> Outcome:
    """Calls `main(*arguments)`, as strings, of a module in probes/.

    It counts as hung after `seconds` without progress.
    """
    with tempfile.TemporaryDirectory(prefix="tenon-doctor-") as folder:
        log, printed = Path(folder, "log"), Path(folder, "printed")
        log.touch()
        with printed.open("wb") as output:
            child = subprocess.Popen(
                [sys.executable, "-c", _START, log, probe, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | {"TENON_CHECK": "0"},
                start_new_session=True,
            )
        status = _wait(child, log, seconds)
        outcome = Outcome(probe, output=_tail(printed))
        records = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
    step = {"step": "start Python", "fix": "Reinstall tensorflow-tenon, or raise --timeout."}
    for record in records:
        if "step" in record:
            step = record
        elif "module" in record:
            step = step | record
        elif "fact" in record:
            outcome.facts[record["fact"]] = record["value"]
        else:
            outcome.findings.append(Finding(**record))
    if status != 0 or step["step"] != "exit":
        outcome.failure = _failure(step, status, seconds, outcome.output)
    return outcome
