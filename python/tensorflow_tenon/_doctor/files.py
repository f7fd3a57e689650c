"""Examines one path: a library, a wheel, a folder of libraries or a SavedModel."""

import platform
import tempfile
from pathlib import Path

from tensorflow_tenon._doctor import children, elf, installed, library, wheel
from tensorflow_tenon._doctor.report import Finding, Report, Unreadable, unreadable

_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")

NO_TENSORFLOW = Finding(
    "no-tensorflow",
    "TensorFlow is not installed for this Python",
    ["there is no package `tensorflow` on sys.path"],
    "pip install 'tensorflow-tenon[tensorflow]'",
)


def _is_plugin(subject: library.Subject) -> bool:
    # Elsewhere in a wheel, such a library is one that the real plugin opens.
    placed = subject.root is None or subject.library.path.parent.name == installed.PLUGIN_FOLDER
    return placed and bool(library.ENTRY_POINTS & subject.library.defined)


def _is_op_library(subject: library.Subject) -> bool:
    if any(name.startswith(("SE_InitPlugin", "PyInit_")) for name in subject.library.defined):
        return False
    return subject.root is None or subject.registers


def _run(subjects: list[library.Subject], report: Report, seconds: float) -> None:
    tensorflow = installed.tensorflow()
    subjects = [s for s in subjects if s.is_native and s.is_for_this_release]
    plugins = [s.library for s in subjects if _is_plugin(s)]
    ops = [s.library for s in subjects if not _is_plugin(s) and _is_op_library(s)]
    for plugin in plugins:
        if tensorflow and "SE_InitPlugin" in plugin.defined:
            outcome = children.run("callbacks", tensorflow.folder, plugin.path, seconds=seconds)
            outcome.add_to(report)
    if tensorflow and ops:
        paths = [op.path for op in ops]
        children.run("op_names", tensorflow.folder, *paths, seconds=seconds).add_to(report)
    if report.faults:
        report.facts["not run"] = "in TensorFlow, until the faults below are mended"
    elif plugins or ops:
        arguments = [*(f"plugin={p.path}" for p in plugins), *(f"ops={o.path}" for o in ops)]
        children.run("in_tensorflow", *arguments, seconds=seconds).add_to(report)


def _libraries(subjects: list[library.Subject], report: Report, seconds: float | None) -> None:
    if tensorflow := installed.tensorflow():
        report.facts["compared with"] = f"TensorFlow {tensorflow.version}"
        if others := [s.name for s in subjects if not s.is_for_this_release]:
            report.facts["for another release, so not compared"] = ", ".join(others)
    else:
        report.findings.append(NO_TENSORFLOW)
    needed = {found for s in subjects for found in s.closure.found.values()}
    for subject in subjects:
        findings = library.check(subject, is_dependency=subject.library in needed)
        report.findings += [finding for finding in findings if finding not in report.findings]
    if seconds is None:
        return
    if report.faults:
        report.facts["not run"] = "until the faults below are mended"
    elif any(subject.is_native for subject in subjects):
        _run([s for s in subjects if s.library not in needed], report, seconds)
    elif subjects:
        report.facts["not run"] = f"this machine is {platform.machine()}"


def _folder(folder: Path, name: str, report: Report, seconds: float | None) -> None:
    """`name` is the wheel's, if `folder` is an unpacked one."""
    architecture = wheel.architecture(name) or platform.machine()
    subjects = []
    for path in sorted(folder.rglob("*.so*")):
        if not elf.is_library_name(path.name) or not path.is_file():
            continue
        try:
            root = folder.parent if folder.name == installed.PLUGIN_FOLDER else folder
            subjects.append(library.Subject(elf.read(path), root, architecture, wheel.glibc(name)))
        except Unreadable as error:
            report.findings.append(unreadable(f"{path.relative_to(folder)} {error}"))
    if not name and not subjects and not report.findings:
        raise Unreadable("is a folder with no SavedModel and no shared library")
    report.facts["libraries"] = f"{len(subjects)}, for {architecture}"
    _libraries(subjects, report, seconds)


def _saved_model(path: Path, report: Report, seconds: float) -> None:
    if not installed.tensorflow():
        report.findings.append(NO_TENSORFLOW)
    else:
        children.run("saved_model", path, seconds=seconds).add_to(report)


def _examine(path: Path, report: Report, static: bool, seconds: float) -> None:
    limit = None if static else seconds
    if path.is_dir():
        models = [path / name for name in _MODEL_FILES if (path / name).is_file()]
        if not models:
            return _folder(path, "", report, limit)
        path = models[0]
    if not path.is_file():
        raise Unreadable("is not a regular file")
    if path.stat().st_size == 0:
        raise Unreadable("is empty")
    if path.name in _MODEL_FILES:
        _saved_model(path, report, seconds)
    elif path.suffix == ".whl":
        with tempfile.TemporaryDirectory(prefix="tenon-doctor-") as folder:
            wheel.unpack(path, Path(folder))
            _folder(Path(folder), path.name, report, limit)
    else:
        subject = library.Subject(elf.read(path))
        report.facts["built"] = ", ".join(
            [f"for {subject.library.architecture}", *subject.library.compilers]
        )
        _libraries([subject], report, limit)


def examine(path: str, static: bool, seconds: float) -> Report:
    report = Report(path)
    try:
        _examine(Path(path).absolute(), report, static, seconds)
    except Unreadable as error:
        report.findings.append(unreadable(str(error)))
    except OSError as error:
        report.findings.append(unreadable(f"cannot be read: {error}"))
    return report
