"""Examines libraries: one alone, or those of a folder or of an unpacked wheel."""

import platform
from pathlib import Path

from tensorflow_tenon._doctor import children, elf, entry_points, installed, library, wheel
from tensorflow_tenon._doctor.report import Report, Unreadable, unreadable
from tensorflow_tenon._doctor.subject import ENTRY_POINTS, Subject


def _is_plugin(subject: Subject) -> bool:
    # Elsewhere in a wheel, such a library is one that the real plugin opens.
    placed = subject.root is None or subject.is_in_plugin_folder
    return placed and bool(ENTRY_POINTS & subject.library.defined)


def _is_op_library(subject: Subject) -> bool:
    if _is_plugin(subject) or subject.is_python_module:
        return False
    is_core = "SE_InitPlugin" in subject.library.defined
    return not is_core and (subject.root is None or subject.registers)


def _run(plugins: list[Subject], ops: list[Subject], report: Report, seconds: float) -> None:
    tensorflow = installed.tensorflow()
    for plugin in (subject.library for subject in plugins):
        if tensorflow and "SE_InitPlugin" in plugin.defined:
            outcome = children.run("callbacks", tensorflow.folder, plugin.path, seconds=seconds)
            outcome.add_to(report, plugin.path)
    # Any one of them leads to the package that holds them all.
    file = (plugins + ops)[0].library.path
    paths = [op.library.path for op in ops]
    if tensorflow and ops:
        children.run("op_names", tensorflow.folder, *paths, seconds=seconds).add_to(report, file)
    if report.faults:
        report.facts["not run"] = "in TensorFlow, until the faults below are mended"
        return
    arguments = [*(f"plugin={p.library.path}" for p in plugins), *(f"ops={p}" for p in paths)]
    children.run("in_tensorflow", *arguments, seconds=seconds).add_to(report, file)
    if not plugins and report.facts.get("ops registered") == "0":
        _check_alive(ops, report)


def _check_alive(ops: list[Subject], report: Report) -> None:
    """Finds a stripped plugin whose entry points are hidden, which reading it cannot."""
    if report.facts["kernels registered"] != "0":
        return
    for op in ops:
        # Through the C++ API, it may have registered a pass, a file system or much else.
        if entry_points.exports_nothing(op.library) and not op.uses_cxx_api:
            report.findings.append(entry_points.dead(op, "it loaded, and added nothing"))


def _examine(subjects: list[Subject], report: Report, seconds: float | None) -> list[Path]:
    if tensorflow := installed.tensorflow():
        report.facts["compared with"] = f"TensorFlow {tensorflow.version}"
        if others := [s.name for s in subjects if not s.is_for_this_release]:
            report.facts["for another release, so not compared"] = ", ".join(others)
    else:
        report.findings.append(installed.NO_TENSORFLOW)
    needed = {found for s in subjects for found in s.closure.found.values()}
    for subject in subjects:
        findings = library.check(subject, is_dependency=subject.library in needed)
        report.findings += [finding for finding in findings if finding not in report.findings]
    opened = [
        s for s in subjects if s.library not in needed and s.is_native and s.is_for_this_release
    ]
    plugins, ops = [*filter(_is_plugin, opened)], [*filter(_is_op_library, opened)]
    if seconds is not None:
        if report.faults:
            report.facts["not run"] = "until the faults below are mended"
        elif plugins or ops:
            _run(plugins, ops, report, seconds)
        elif subjects and not any(subject.is_native for subject in subjects):
            report.facts["not run"] = f"this machine is {platform.machine()}"
    return [op.library.path for op in ops]


def _mark_optional(subjects: list[Subject]) -> None:
    """Beside what Python or TensorFlow loads, any other library is a back end or the like."""
    spare = [
        s
        for s in subjects
        if not (s.is_python_module or s.is_in_plugin_folder or s.reaches_tensorflow)
    ]
    if len(spare) < len(subjects):
        for subject in spare:
            subject.is_optional = True


def find(folder: Path) -> list[Path]:
    paths = sorted(folder.rglob("*.so*"))
    return [path for path in paths if elf.is_library_name(path.name) and path.is_file()]


def examine_folder(
    folder: Path, paths: list[Path], tags: str, report: Report, seconds: float | None
) -> list[Path]:
    """Returns the op libraries among `paths`, and runs nothing if `seconds` is None.

    `tags` are the wheel's, if `folder` is an unpacked one.
    """
    architecture = wheel.architecture(tags) or platform.machine()
    root = folder.parent if folder.name == installed.PLUGIN_FOLDER else folder
    subjects = []
    for path in paths:
        try:
            subjects.append(Subject(elf.read(path), root, architecture, wheel.glibc(tags)))
        except Unreadable as error:
            report.findings.append(unreadable(f"{path.relative_to(folder)} {error}", path))
    report.facts["libraries"] = f"{len(subjects)}, for {architecture}"
    _mark_optional(subjects)
    return _examine(subjects, report, seconds)


def examine_file(path: Path, report: Report, seconds: float | None) -> list[Path]:
    """As examine_folder, for a library alone."""
    subject = Subject(elf.read(path))
    built = [f"for {subject.library.architecture}", *subject.library.compilers]
    report.facts["built"] = ", ".join(built)
    return _examine([subject], report, seconds)
