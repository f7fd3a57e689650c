"""Examines this Python's TensorFlow, its plugins and Tenon's device."""

import dataclasses
import os
import platform
import re
import sys
from pathlib import Path

from tensorflow_tenon._doctor import children, elf, files, installed, library
from tensorflow_tenon._doctor.report import Finding, Report, Unreadable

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
        report.findings += library.check(library.Subject(elf.read(path)))
    except Unreadable as error:
        fix = f"Reinstall or remove it. If {installed.PLUGIN_VARIABLE} names it, unset that."
        report.findings.append(Finding("unreadable", f"the plugin {path} {error}", [], fix))


def _blame(plugins: list[Path], failure: Finding, seconds: float) -> list[Finding]:
    """Loads the plugins one by one, and again without each that fails."""
    findings = []
    while plugins:
        outcome = children.run("plugins", *plugins, seconds=seconds)
        if not outcome.failure:
            break
        if "loading" not in outcome.facts:
            return [outcome.failure]  # TensorFlow fails with no plugin at all.
        culprit = Path(outcome.facts["loading"])
        findings.append(
            dataclasses.replace(
                outcome.failure,
                code="breaks-import",
                cause=f"{culprit} breaks `import tensorflow`: {outcome.failure.cause}",
                fix=f"Uninstall or move it. `tenon doctor {culprit}` examines it alone.",
            )
        )
        plugins = list(plugins)
        plugins.remove(culprit)
    return findings or [failure]


def _why_absent(outcome: children.Outcome, plugins: list[Path]) -> Finding:
    def absent(evidence: str, fix: str, chosen: bool = False) -> Finding:
        cause = "TensorFlow has no TENON device"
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


def examine(static: bool, seconds: float) -> Report:
    report = Report("environment")
    report.facts["Python"] = f"{platform.python_version()}, {sys.executable}"
    report.facts["CPU"] = _cpu()
    report.facts["C library"] = " ".join(platform.libc_ver())
    tensorflow = installed.tensorflow()
    if not tensorflow:
        report.findings.append(files.NO_TENSORFLOW)
        return report
    report.facts["TensorFlow"] = f"{tensorflow.version}, {tensorflow.folder}"
    report.facts["ABI"] = tensorflow.abi
    if len(set(tensorflow.distributions.values())) > 1:
        evidence = [f"{name} {version}" for name, version in tensorflow.distributions.items()]
        cause = "two releases of TensorFlow share one folder"
        fix = "Uninstall both, then install one."
        report.findings.append(Finding("two-tensorflows", cause, evidence, fix))
    plugins = installed.plugins()
    distinct = {path.resolve(): path for path in reversed(plugins)}
    for number, path in enumerate(sorted(distinct.values()), 1):
        report.facts[f"plugin {number}"] = str(path)
        _read_plugin(path, report)
    if static:
        return report

    outcome = children.run("tenon_device", seconds=seconds)
    if outcome.failure and "devices" not in outcome.facts:
        report.findings += _blame(plugins, outcome.failure, seconds)
        return report
    outcome.add_to(report)
    if "TENON:0" not in outcome.facts["devices"]:
        report.findings.append(_why_absent(outcome, plugins))
    elif said := re.findall(r"^tenon: .*", outcome.output, re.M):
        cause, fix = "Tenon complained as it loaded", "Do as these lines say."
        report.findings.append(Finding("complaint", cause, said, fix, "warning"))
    return report
