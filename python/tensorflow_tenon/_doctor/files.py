"""Examines the paths that the user gave: libraries, wheels and folders of them, then models."""

import contextlib
import dataclasses
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tensorflow_tenon._doctor import children, installed, libraries, models, verdict, wheel
from tensorflow_tenon._doctor.report import Report, Unreadable, unreadable


@dataclasses.dataclass
class _Given:
    """One path, with the models and the op libraries that it turned out to hold."""

    path: Path
    report: Report
    models: list[Path] = dataclasses.field(default_factory=list)
    ops: list[Path] = dataclasses.field(default_factory=list)


@contextlib.contextmanager
def _reporting_unreadable(report: Report) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        report.findings.append(unreadable(str(error)))
    except OSError as error:
        report.findings.append(unreadable(f"cannot be read: {error}"))


def _is_wheel(path: Path) -> bool:
    if path.suffix.lower() == ".whl":
        return True
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(name.endswith(".dist-info/WHEEL") for name in archive.namelist())
    return False


def _examine_libraries(given: _Given, seconds: float | None, stack: contextlib.ExitStack) -> None:
    """Also finds the models. A wheel stays unpacked until `stack` closes."""
    path, report = given.path, given.report
    if path.is_dir():
        given.models = models.in_folder(path)
        # A library inside a model is run only if it is named.
        found = [lib for lib in libraries.find(path) if set(lib.parents).isdisjoint(given.models)]
        if found:
            given.ops = libraries.examine_folder(path, found, "", report, seconds)
        elif not given.models:
            raise Unreadable("is a folder with no model and no shared library")
    elif not path.is_file():
        raise Unreadable("is not a regular file")
    elif path.stat().st_size == 0:
        raise Unreadable("is empty")
    elif _is_wheel(path):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tenon-doctor-")))
        wheel.unpack(path, folder)
        found, tags = libraries.find(folder), wheel.tags(path, folder)
        given.ops = libraries.examine_folder(folder, found, tags, report, seconds)
    elif models.is_model(path):
        given.models = [path]
    else:
        given.ops = libraries.examine_file(path, report, seconds)


def _examine_models(given: _Given, ops: list[Path], static: bool, seconds: float) -> None:
    if not installed.tensorflow():
        if installed.NO_TENSORFLOW not in given.report.findings:
            given.report.findings.append(installed.NO_TENSORFLOW)
        return
    arguments = [*(f"ops={op}" for op in ops), *(f"model={model}" for model in given.models)]
    mode = "static" if static else "run"
    children.run("models", mode, given.path, *arguments, seconds=seconds).add_to(given.report)


def examine(paths: list[str], static: bool, seconds: float) -> list[Report]:
    """Returns a report for each path. Every sound op library among them serves every model."""
    all_given = [_Given(Path(path).absolute(), Report(path)) for path in paths]
    with contextlib.ExitStack() as stack:
        for given in all_given:
            with _reporting_unreadable(given.report):
                _examine_libraries(given, None if static else seconds, stack)
        ops = [op for given in all_given if not given.report.faults for op in given.ops]
        for given in all_given:
            if given.models:
                _examine_models(given, ops, static, seconds)
            given.report.verdict = verdict.decide(given.report)
    return [given.report for given in all_given]
