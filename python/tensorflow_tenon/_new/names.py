"""A project's name, in each of the spellings that its files need."""

import keyword
import re
import sys

_PACKAGES = {"absl", "keras", "numpy", "pytest", "tenon", "tensorflow", "tensorflow_tenon", "tests"}
_REPOSITORIES = {"bazel", "bazel_tools", "installer", "lint", "platforms", "python", "qemu"}
_TAKEN = _PACKAGES | _REPOSITORIES | {"third_party", "toolchain", "tools", "xprof"}
_DEVICE_TYPES = {"CPU", "DEFAULT", "GPU", "TPU", "XLA_CPU", "XLA_GPU"}


def _package(name: str) -> str:
    return name.lower().replace("-", "_")


def problem(name: str, kind: str) -> str | None:
    """Returns why a project of this kind cannot have the name, if it cannot."""
    package = _package(name)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name):
        return "a name starts with a letter, and has letters and digits with `_` or `-` between"
    if keyword.iskeyword(package) or package in sys.stdlib_module_names | _TAKEN:
        return f"Python or the build already has something called `{package}`"
    if kind == "device" and package.upper() in _DEVICE_TYPES:
        return f"TensorFlow already has the device type {package.upper()}"
    if kind == "device" and re.search(r"\d", name):
        return "TensorFlow allows no digit in a device's type"
    return None


def replace(text: str, replacements: dict[str, str]) -> str:
    """Replaces in one pass, so that nothing which was put in is replaced again."""
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda match: replacements[match[0]], text)


def in_templates(name: str) -> dict[str, str]:
    package = _package(name)
    return {
        "my_project": package,
        "my-project": package.replace("_", "-"),
        "MyProject": "".join(word.capitalize() for word in package.split("_")),
        "MY_PROJECT": package.upper(),
    }


def in_mini(name: str) -> dict[str, str]:
    """For the sources of the minimal device."""
    package = _package(name)
    return {
        "examples/minimal_device/": "src/",
        "namespace mini": f"namespace {package}_device",
        "mini::": f"{package}_device::",
        "mini: ": f"{package}: ",
        "MINI": package.upper(),
    }
