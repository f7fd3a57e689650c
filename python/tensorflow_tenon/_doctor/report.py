"""What the doctor learned about one subject, as text or as JSON."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

# How much of a list the short form of a report shows.
_EVIDENCE_SHOWN = 6
_OTHERS_SHOWN = 3


class Unreadable(Exception):
    """The subject cannot be examined at all. The message is one line."""


@dataclasses.dataclass(frozen=True)
class Finding:
    """Only a fault changes the exit status. `code` is for scripts, and does not change.

    `file` is the one to blame, from which the verdict finds the package. It is never printed.
    """

    code: str
    cause: str
    evidence: list[str]
    fix: str
    severity: Literal["fault", "warning"] = "fault"
    file: Path | None = dataclasses.field(default=None, compare=False)


@dataclasses.dataclass(frozen=True)
class Verdict:
    """The fault to mend first. `also` has the causes of those that it does not account for."""

    cause: str
    evidence: list[str]
    package: str | None
    command: str | None
    fix: str
    also: list[str]


@dataclasses.dataclass
class Report:
    subject: str
    facts: dict[str, str] = dataclasses.field(default_factory=dict)
    findings: list[Finding] = dataclasses.field(default_factory=list)
    verdict: Verdict | None = None

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "fault"]

    def as_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        for finding in fields["findings"]:
            del finding["file"]
        return fields

    def as_text(self, details: bool) -> str:
        """The verdict comes first. Without `details`, a report's length has a fixed bound."""
        verdict = self.verdict
        lines = [f"{self.subject}: {verdict.cause if verdict else 'no fault found'}"]
        if [finding.code for finding in self.findings] == ["unreadable"] and not self.facts:
            return lines[0]
        if verdict:
            lines += [f"      {line}" for line in verdict.evidence[:_EVIDENCE_SHOWN]]
            labelled = {"package": verdict.package, "run": verdict.command, "fix": verdict.fix}
            lines += [f"  {label}: {text}" for label, text in labelled.items() if text]
        if details or not verdict:
            lines += [""] * bool(verdict)
            lines += [f"  {name}: {value}" for name, value in self.facts.items()]
        return "\n".join(lines + (self._every_finding() if details else self._other_findings()))

    def _every_finding(self) -> list[str]:
        lines = []
        for finding in self.findings:
            lines += ["", f"  {finding.severity} [{finding.code}]: {finding.cause}"]
            lines += [f"      {line}" for line in finding.evidence]
            lines += [f"    fix: {finding.fix}"]
        return lines

    def _other_findings(self) -> list[str]:
        warnings = [finding.cause for finding in self.findings if finding.severity == "warning"]
        if self.verdict:
            lines = [f"  also: {cause}" for cause in self.verdict.also[:_OTHERS_SHOWN]]
        else:
            lines = [f"  warning: {cause}" for cause in warnings[:_OTHERS_SHOWN]]
        counts = {"fault": len(self.faults), "warning": len(warnings)}
        if totals := [f"{n} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n]:
            lines.append(f"  {' and '.join(totals)}; --details says more")
        return lines


def unreadable(cause: str, file: Path | None = None) -> Finding:
    return Finding("unreadable", cause, [], "Build or download the file again.", file=file)
