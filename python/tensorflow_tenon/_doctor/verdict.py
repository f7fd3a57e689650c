"""Chooses the fault to mend first, the package that has it, and a command that mends it."""

import functools
import os
import shlex
from pathlib import Path

from tensorflow_tenon._doctor import installed, packages, releases
from tensorflow_tenon._doctor.report import Finding, Report, Verdict

# Faults that cause or hide others, in the order in which they must be mended.
_FIRST = [
    "no-tensorflow",
    "two-tensorflows",
    "breaks-import",
    "unreadable",
    "architecture",
    "missing-dependency",
    "absl-release",
]
# What a library shows in any other release of TensorFlow than its own.
_OF_ANOTHER_RELEASE = {
    "absl-release",
    "cxx-standard",
    "cxx11-abi",
    "protobuf-release",
    "symbol-version",
    "tensorflow-release",
}


def _rank(finding: Finding) -> int:
    return _FIRST.index(finding.code) if finding.code in _FIRST else len(_FIRST)


def _install_tensorflow(specifier: object, *flags: str) -> str:
    tensorflow = installed.tensorflow()
    package = tensorflow and packages.owner(tensorflow.folder / "__init__.py")
    if not package:
        return packages.pip("install", *flags, f"tensorflow{specifier}")
    return package.pip("install", *flags, f"{package.name}{specifier}")


def _remove_plugin(path: Path, package: packages.Package | None, is_damaged: bool) -> str:
    named = os.environ.get(installed.PLUGIN_VARIABLE)
    if named and Path(named).absolute() == path:
        return f"unset {installed.PLUGIN_VARIABLE}"
    if not package:
        # TensorFlow loads any name that ends in .so, or has .so.N in it.
        aside = path.with_name(path.name.replace(".so", "_so") + ".off")
        return shlex.join(["mv", str(path), str(aside)])
    if is_damaged:
        release = f"{package.name}=={package.version}"
        return package.pip("install", "--force-reinstall", "--no-deps", release)
    return package.pip("uninstall", package.name)


def _mend_tensorflow(lead: Finding) -> str | None:
    if not (tensorflow := installed.tensorflow()):
        return _install_tensorflow("") if lead.code == "no-tensorflow" else None
    if lead.file != tensorflow.folder / "__init__.py":
        return None
    if lead.code == "two-tensorflows":
        remove = packages.pip("uninstall", *sorted(tensorflow.distributions))
        name, version = next(iter(tensorflow.distributions.items()))
        return f"{remove} && {packages.pip('install', f'{name}=={version}')}"
    return _install_tensorflow(f"=={tensorflow.version}", "--force-reinstall")


def decide(report: Report, plugins: list[Path] | None = None) -> Verdict | None:
    """Call it while the findings' files exist. `plugins` are those that the import loads."""
    if not report.faults:
        return None
    owner = functools.cache(lambda file: file and packages.owner(file))

    def culprit(finding: Finding) -> Path | None:
        return package.folder if (package := owner(finding.file)) else finding.file

    lead = min(report.faults, key=_rank)
    package = owner(lead.file)
    kin = [fault for fault in report.faults if lead.file and culprit(fault) == culprit(lead)]
    is_damaged = any(fault.code == "unreadable" for fault in kin)
    is_plugin = lead.file in (plugins or [])
    cause, evidence, fix = lead.cause, lead.evidence, lead.fix
    command = _mend_tensorflow(lead)
    if lead.file and is_plugin:
        command = _remove_plugin(lead.file, package, is_damaged)
    explained = [lead]

    outdated = [f.file for f in kin if f.file and f.code in _OF_ANOTHER_RELEASE]
    mismatch = next(filter(None, (releases.mismatch(file, package) for file in outdated)), None)
    tensorflow = installed.tensorflow()
    if mismatch and tensorflow and lead.code not in ("architecture", "unreadable"):
        name = str(package or outdated[0].name)
        name += " breaks `import tensorflow`: it" * (lead.code == "breaks-import")
        cause = (
            f"{name} was built for TensorFlow {mismatch.releases}, and this is {tensorflow.version}"
        )
        evidence, explained = [mismatch.evidence], kin
        switch = _install_tensorflow(mismatch.specifier)
        if is_plugin:
            fix = f"Remove it, or get its build for {tensorflow.release}. To keep it: {switch}"
        elif package:
            command = switch
            fix = f"Install that TensorFlow, or get the package's build for {tensorflow.release}."
        else:
            fix = f"Build it again with `tenon build`, against no absl of your own. Or: {switch}"
    also = [fault.cause for fault in report.faults if fault not in explained]
    return Verdict(cause, evidence, str(package) if package else None, command, fix, also)
