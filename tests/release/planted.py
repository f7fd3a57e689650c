"""Builds tiny libraries and wheels, each with the fault that a test plants."""

import subprocess
import zipfile

import tomllib

from tests.release import runfiles
from tools.bootstrap import pins

RELEASE = list(pins.RELEASES)[-1]
SOUND = "int calls; int count(void) { return ++calls; }"


def library(path, architecture, source=SOUND, *flags):
    """Compiles C that exports nothing, unless the flags say otherwise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [runfiles.prefix("toolchain") / "bin/clang-22", "--no-default-config", "-fuse-ld=lld"]
    command += [f"--target={architecture}-linux-gnu", "-shared", "-nostdlib", "-fPIC"]
    command += ["-fvisibility=hidden", "-o", path, "-xc", "-", "-xnone", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def versioned_stub(path, architecture, version):
    """Returns a library to link to, which defines `call` at this symbol version."""
    script = path.with_suffix(".lds")
    script.write_text(f"{version} {{ global: call; }};")
    flags = ["-fvisibility=default", f"-Wl,--version-script={script},-soname,{path.name}"]
    return library(path, architecture, "void call(void) {}", *flags)


def licenses():
    """Returns the project's licence expression, and the text of each licence file by its name."""
    root = runfiles.path(".")
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    files = [file for pattern in project["license-files"] for file in root.glob(pattern)]
    return project["license"], {file.name: file.read_text() for file in files}


def wheel(path, members, expression, licenses):
    """Writes a wheel of these files, by their names in it, and with these licences."""
    info = "-".join(path.name.split("-")[:2]) + ".dist-info"
    tag = path.stem.split("-", 2)[2]
    fields = ["Metadata-Version: 2.4", "Name: planted", "Version: 1"]
    fields += [f"License-Expression: {expression}", *(f"License-File: {n}" for n in licenses)]
    texts = {
        **{f"{info}/licenses/{name}": text for name, text in licenses.items()},
        f"{info}/METADATA": "\n".join(fields) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in members.items():
            archive.write(file, name)
        for name, text in texts.items():
            archive.writestr(name, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{name},,\n" for name in [*members, *texts]))
    return path
