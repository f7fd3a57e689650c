"""Builds tiny libraries and wheels, each with the fault that a test plants."""

import subprocess
import zipfile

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


def wheel(path, members):
    """Writes a wheel of these files, by their names in it."""
    info = "-".join(path.name.split("-")[:2]) + ".dist-info"
    tag = path.stem.split("-", 2)[2]
    texts = {
        f"{info}/METADATA": "Metadata-Version: 2.4\nName: planted\nVersion: 1\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in members.items():
            archive.write(file, name)
        for name, text in texts.items():
            archive.writestr(name, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{name},,\n" for name in [*members, *texts]))
    return path
