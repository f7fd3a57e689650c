"""What the doctor learned about one subject, as text or as JSON."""

import dataclasses
from typing import Literal


class Unreadable(Exception):
    """The subject cannot be examined at all. The message is one line."""


@dataclasses.dataclass(frozen=True)
class Finding:
    """Only a fault changes the exit status. `code` is for scripts, and does not change."""

    code: str
    cause: str
    evidence: list[str]
    fix: str
    severity: Literal["fault", "warning"] = "fault"


@dataclasses.dataclass
class Report:
    subject: str
    facts: dict[str, str] = dataclasses.field(default_factory=dict)
    findings: list[Finding] = dataclasses.field(default_factory=list)

    @property
    def faults(self) -> int:
        return sum(finding.severity == "fault" for finding in self.findings)

    def __str__(self) -> str:
        if [finding.code for finding in self.findings] == ["unreadable"] and not self.facts:
            return f"{self.subject}: {self.findings[0].cause}"
        lines = [self.subject, *(f"  {name}: {value}" for name, value in self.facts.items())]
        for finding in self.findings:
            lines += ["", f"  {finding.severity} [{finding.code}]: {finding.cause}"]
            lines += [f"      {line}" for line in finding.evidence]
            lines += [f"    fix: {finding.fix}"]
        verdict = {0: "no fault found", 1: "1 fault"}.get(self.faults, f"{self.faults} faults")
        return "\n".join([*lines, "", f"  {verdict}"])


def unreadable(cause: str) -> Finding:
    return Finding("unreadable", cause, [], "Build or download the file again.")
