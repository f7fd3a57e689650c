"""Runs programs on emulated CPUs."""

import re
import shutil
import subprocess

from tests.release import runfiles


def arm(cpu, *, glibc_of="python-aarch64"):
    """Returns the start of a command that runs an aarch64 program."""
    sysroot = runfiles.prefix(glibc_of) / "aarch64-conda-linux-gnu/sysroot"
    libraries = runfiles.prefix("python-aarch64") / "lib"
    program = runfiles.prefix("qemu") / "bin/qemu-execve-aarch64"
    return [program, "-cpu", cpu, "-L", sysroot, "-E", f"LD_LIBRARY_PATH={libraries}"]


def x86(cpu):
    """Returns the start of a command that runs an x86_64 program."""
    program = shutil.which("qemu-x86_64")
    assert program, "qemu-x86_64 is not pinned, and not in /usr/bin: install the qemu-user package"
    return [program, "-cpu", cpu]


def run(command, **variables):
    """Returns the status and the output. The program sees no variables but these."""
    result = subprocess.run(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    return result.returncode, result.stdout


def assert_doctest_passes(command, **variables):
    status, output = run(command, **variables)
    assert status == 0, f"status {status}\n{output}"
    assert re.search(r"assertions: +[1-9]\d* \|", output), f"nothing was tested\n{output}"
