"""Examines this Python's TensorFlow, its plugins and Tenon's device."""

import dataclasses
import os
import platform
import re
import sys
from pathlib import Path

from tensorflow_tenon._doctor import children, elf, installed, library, verdict
from tensorflow_tenon._doctor.report import Finding, Report, Unreadable
from tensorflow_tenon._doctor.subject import Subject

_LOADER = "libtenon_loader.so"


def _cpu() -> str:
    path = Path("/proc/cpuinfo")
    text = path.read_text() if path.exists() else ""
    model = re.search(r"^model name\s*: (.+)", text, re.M)
    features = [
        f for f in ("avx", "avx2", "avx512f", "asimd", "sve") if re.search(rf" {f}\b", text)
    ]
    return ", ".join([platform.machine(), *([model[1]] if model else []), *features])


def _read_plugin(path: Path, report: Report) -> None:
    try:
        report.findings += library.check(Subject(elf.read(path)))
    except Unreadable as error:
        fix = f"Reinstall or remove it. If {installed.PLUGIN_VARIABLE} names it, unset that."
        cause = f"the plugin {path} {error}"
        report.findings.append(Finding("unreadable", cause, [], fix, file=path))


def _blame(
    plugins: list[Path], failure: Finding, tensorflow: Path, seconds: float
) -> list[Finding]:
    """Loads the plugins one by one, and again without each that fails."""
    findings = []
    while plugins:
        outcome = children.run("plugins", *plugins, seconds=seconds)
        if not outcome.failure:
            break
        if "loading" not in outcome.facts:
            # TensorFlow fails with no plugin at all. Reinstalling it mends no hang.
            file = None if outcome.failure.code == "hang" else tensorflow
            return [dataclasses.replace(outcome.failure, file=file)]
        culprit = Path(outcome.facts["loading"])
        findings.append(
            dataclasses.replace(
                outcome.failure,
                code="breaks-import",
                cause=f"{culprit} breaks `import tensorflow`: {outcome.failure.cause}",
                fix=f"Uninstall or move it. `tenon doctor {culprit}` examines it alone.",
                file=culprit,
            )
        )
        plugins = list(plugins)
        plugins.remove(culprit)
    return findings or [failure]


def _why_absent(outcome: children.Outcome, plugins: list[Path]) -> Finding:
    def absent(evidence: str, fix: str, chosen: bool = False) -> Finding:
        cause = "TensorFlow has no TENON device" + f": {evidence}" * chosen
        return Finding("device-absent", cause, [evidence], fix, "warning" if chosen else "fault")

    if not any(plugin.name == _LOADER for plugin in plugins):
        evidence = f"no {installed.PLUGIN_FOLDER} folder that TensorFlow searches holds {_LOADER}"
        return absent(evidence, "Install tensorflow-tenon with pip, not through PYTHONPATH.")
    if said := re.search(r"^tenon: off: .*", outcome.output, re.M):
        return absent(said[0], "Do as that line says.")
    if os.environ.get("TENON", "").lower() == "off":
        return absent("TENON=off is set", "Unset TENON.", chosen=True)
    if others := [d for d in outcome.facts["devices"].split(", ") if not d.startswith("CPU:")]:
        evidence = f"Tenon stands down beside another device: {', '.join(others)}"
        return absent(evidence, "Set TENON=on to have both.", chosen=True)
    evidence = "TensorFlow did not load the plugin: it does so only from a site-packages folder"
    return absent(evidence, "Install TensorFlow with pip, in the same environment as Tenon.")


def _examine(report: Report, plugins: list[Path], static: bool, seconds: float) -> None:
    report.facts["Python"] = f"{platform.python_version()}, {sys.executable}"
    report.facts["CPU"] = _cpu()
    report.facts["C library"] = " ".join(platform.libc_ver())
    tensorflow = installed.tensorflow()
    if not tensorflow:
        report.findings.append(installed.NO_TENSORFLOW)
        return
    report.facts["TensorFlow"] = f"{tensorflow.version}, {tensorflow.folder}"
    package = tensorflow.folder / "__init__.py"
    report.facts["ABI"] = tensorflow.abi
    if len(set(tensorflow.distributions.values())) > 1:
        evidence = [f"{name} {version}" for name, version in tensorflow.distributions.items()]
        cause = "two releases of TensorFlow share one folder"
        fix = "Uninstall both, then install one."
        report.findings.append(Finding("two-tensorflows", cause, evidence, fix, file=package))
    distinct = {path.resolve(): path for path in reversed(plugins)}
    for number, path in enumerate(sorted(distinct.values()), 1):
        report.facts[f"plugin {number}"] = str(path)
        _read_plugin(path, report)
    if static:
        return

    outcome = children.run("tenon_device", seconds=seconds)
    if outcome.failure and "devices" not in outcome.facts:
        report.findings += _blame(plugins, outcome.failure, package, seconds)
        return
    outcome.add_to(report)
    if "TENON:0" not in outcome.facts["devices"]:
        report.findings.append(_why_absent(outcome, plugins))
    elif said := re.findall(r"^tenon: .*", outcome.output, re.M):
        cause, fix = "Tenon complained as it loaded", "Do as these lines say."
        report.findings.append(Finding("complaint", cause, said, fix, "warning"))


def examine(static: bool, seconds: float) -> Report:
    report, plugins = Report("environment"), installed.plugins()
    _examine(report, plugins, static, seconds)
    report.verdict = verdict.decide(report, plugins)
    return report
