"""Checks and writes the wheels: `tools/bazel run //tools/release -- --out DIR`.

DIR also gets the C++ tests for each architecture, manifest.json and SHA256SUMS. If a wheel fails a
check, nothing is written.
"""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from absl import app, flags, logging

from tools.bootstrap import pins
from tools.release import instructions, project, wheel_checks

_OUT = flags.DEFINE_string("out", None, "The folder to write to, new or empty.", required=True)

# Where Bazel has put them, among this program's runfiles.
_AARCH64_WHEELS = Path("tools/release/aarch64_wheel")
_AARCH64_TESTS = Path("tools/release/aarch64_tests")


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _source(checkout: Path) -> dict[str, Any]:
    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=checkout, text=True).strip()

    try:
        commit, changes = git("rev-parse", "HEAD"), git("status", "--porcelain")
    except (OSError, subprocess.CalledProcessError) as error:
        if project.read().needs_commit:
            raise SystemExit(f"the manifest needs the commit of {checkout}: {error}") from error
        logging.warning("the manifest will name no commit, since git finds none: %s", error)
        return {"commit": None, "uncommitted_changes": True}
    if changes:
        logging.warning("the checkout has uncommitted changes, which the manifest will say")
    return {"commit": commit, "uncommitted_changes": bool(changes)}


def _toolchain() -> dict[str, str]:
    """Returns the pinned version of each package that was asked for by name."""
    versions = {}
    for environment in ("bazel", "toolchain"):
        wanted = {specification.split()[0] for specification in pins.CONDA[environment]}
        for line in pins.lock_file(environment).read_text().splitlines():
            name, version, _ = Path(line.split()[0]).name.rsplit("-", 2)
            if name in wanted:
                versions[name] = version
    return versions


def write(
    out: Path, wheels: dict[str, Path], tests: dict[str, Path], releases: list[str], checkout: Path
) -> None:
    """Writes a release, or exits with every fault of its wheels.

    Args:
        out: The folder to write to.
        wheels: The wheel of each architecture.
        tests: Test binaries, by their path in `out`.
        releases: Those of TensorFlow that each wheel must serve.
        checkout: The git repository that they were built from.
    """
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SystemExit(f"{out} must be a new or an empty folder, so that no old file is released")
    manifest = _source(checkout)
    manifest.update(toolchain=_toolchain(), tensorflow=releases, wheels={})
    faults = []
    for architecture, wheel in wheels.items():
        logging.info("checking %s", wheel.name)
        faults += [f"{wheel.name}: {f}" for f in wheel_checks.faults(wheel, architecture, releases)]
        sets = instructions.INSTRUCTION_SETS[architecture] if project.read().simd else {}
        manifest["wheels"][wheel.name] = {
            "architecture": architecture,
            "instruction_sets": list(sets),
            "sha256": _sha256(wheel),
        }
    if faults:
        raise SystemExit("\n".join([*faults, "nothing was written"]))

    files = {wheel.name: wheel for wheel in wheels.values()} | tests
    for name, source in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, out / name)
        (out / name).chmod(0o755 if name in tests else 0o644)
    (out / "manifest.json").write_text(json.dumps(manifest, indent=2, sort_keys=True) + "\n")
    sums = [f"{_sha256(out / name)}  {name}\n" for name in sorted([*files, "manifest.json"])]
    (out / "SHA256SUMS").write_text("".join(sums))


def main(argv: list[str]) -> None:
    out = Path(os.environ["BUILD_WORKING_DIRECTORY"], _OUT.value)
    wheels, tests = {"aarch64": next(_AARCH64_WHEELS.glob("*/*.whl"))}, {}
    for path in map(Path, argv[1].split()):  # For x86_64: the tests, and the wheel's folder.
        if path.is_dir():
            wheels["x86_64"] = next(path.glob("*.whl"))
        else:
            tests[f"x86_64_{path.name}"] = path
            tests[f"aarch64_{path.name}"] = _AARCH64_TESTS / path.name
    releases = project.read().releases or list(pins.RELEASES)
    try:
        write(out, wheels, tests, releases, Path(os.environ["BUILD_WORKSPACE_DIRECTORY"]))
    except OSError as error:
        raise SystemExit(f"cannot write the release: {error}") from error
    print((out / "SHA256SUMS").read_text(), end="")


if __name__ == "__main__":
    app.run(main)
