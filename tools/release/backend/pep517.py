"""The build back end behind `pip install .`: it has Bazel build the x86_64 wheel.

`--config-settings tensorflow=RELEASE` builds for that TensorFlow release alone, which is quicker.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path


class UnsupportedOperation(Exception):
    """Tells a front end that there is no source distribution."""


def _bazel(*arguments: str) -> str:
    # pip's isolation would hide from the bootstrap the pip that it fetches its installer with.
    variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    # pip may delete this checkout, so a server that starts for it should not stay.
    command = [sys.executable, "tools/bazel", "--max_idle_secs=15", *arguments]
    result = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        raise SystemExit(f"`tools/bazel {' '.join(arguments)}` failed, for the reason above")
    return result.stdout.strip()


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    settings = dict(config_settings or {})
    release = settings.pop("tensorflow", None)
    if settings:
        raise SystemExit(f"the only setting is `tensorflow`; got: {', '.join(settings)}")
    target = [f"--tensorflow={release}", "//:wheel"] if release else ["//:release_wheel"]
    _bazel("build", *target)
    folder = Path(_bazel("info", "execution_root"), _bazel("cquery", "--output=files", *target))
    (wheel,) = folder.glob("*.whl")
    shutil.copyfile(wheel, Path(wheel_directory, wheel.name))
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    raise UnsupportedOperation("There is no source distribution: build from the git repository")
