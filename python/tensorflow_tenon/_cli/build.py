"""Compiles a custom op or a device plugin against the installed TensorFlow.

  tenon build SOURCE... -o LIBRARY [-- COMPILER_FLAG...]

The compiler is $CXX, or else the first of clang++, c++ and g++ on the PATH. Build again for each
minor release of TensorFlow. Load an op with tf.load_op_library.

Warnings are those of -Wall, less sign-compare, nonnull and deprecations. To see the last, add
`-- -Wdeprecated-declarations`.
"""

import contextlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from absl import app, flags

from tensorflow_tenon._cli import build_hints
from tensorflow_tenon._doctor import elf, entry_points
from tensorflow_tenon._doctor.report import Unreadable

# The `tenon` command prints this after a flag that it does not know.
UNKNOWN_FLAG_HINT = "The compiler's flags go after `--`: tenon build a.cc -o liba.so -- -g -O0"

_OUTPUT = flags.DEFINE_string("output", None, "The library to write.", short_name="o")
_DRY_RUN = flags.DEFINE_bool("dry_run", False, "Print the compiler's command and do not run it.")

# TensorFlow's classes have another layout under any other value of these.
_ABI_FLAGS = ["-std=c++17", "-DNDEBUG", "-D_GLIBCXX_USE_CXX11_ABI=1", "-DEIGEN_MAX_ALIGN_BYTES=64"]
_COMPILE_FLAGS = [
    "-O2",
    "-fPIC",
    "-shared",
    # Kernel classes of the same name in two libraries must not be merged.
    "-fvisibility=hidden",
    *("-include", str(Path(__file__).with_name("entry_points.h"))),
    "-Wall",
    # TensorFlow's API mixes signed sizes with unsigned ones, and deprecates names that nearly
    # every op uses, such as Status. Either warning would bury the rest.
    "-Wno-sign-compare",
    "-Wno-deprecated-declarations",
    # gcc raises it falsely inside TensorFlow's tstring.
    "-Wno-nonnull",
]


class _BuildError(Exception):
    pass


def _compiler() -> list[str]:
    if chosen := shlex.split(os.environ.get("CXX", "")):
        if not shutil.which(chosen[0]):
            raise _BuildError(f"CXX names {chosen[0]}, which is not a program")
        return chosen
    for name in ("clang++", "c++", "g++"):
        if shutil.which(name):
            return [name]
    raise _BuildError("found no C++ compiler; install clang++ or g++, or set CXX")


def _tensorflow() -> Path:
    """Returns TensorFlow's folder without importing it."""
    spec = importlib.util.find_spec("tensorflow")
    if not spec or not spec.origin:
        raise _BuildError(f"TensorFlow is not installed for {sys.executable}")
    folder = Path(spec.origin).parent
    if not (folder / "include/tensorflow/core/framework/op_kernel.h").is_file():
        raise _BuildError(f"the TensorFlow in {folder} has no C++ headers")
    return folder


def _tensorflow_flags() -> list[str]:
    return [*_ABI_FLAGS, "-isystem", str(_tensorflow() / "include")]


def _command(arguments: list[str], output: str) -> list[str]:
    tensorflow = _tensorflow()
    return [
        *_compiler(),
        *_tensorflow_flags(),
        *_COMPILE_FLAGS,
        # TensorFlow comes before the user's libraries, so that its protobuf and absl are the ones
        # that get used. Neither library leaves a path behind: both are loaded before the op is.
        f"-L{tensorflow}",
        "-Wl,--no-as-needed",
        "-l:libtensorflow_framework.so.2",
        "-Wl,--as-needed",
        *arguments,
        "-l:libtensorflow_cc.so.2",
        # A missing symbol is an error now, and not when the library is loaded.
        "-Wl,-z,defs",
        *("-o", output),
    ]


def _compile(command: list[str]) -> tuple[int, str]:
    """Returns the exit status and the compiler's messages, which it also passes on."""
    colour = ["-fdiagnostics-color=always"] if sys.stderr.isatty() else []
    lines = []
    with subprocess.Popen(
        [*command, *colour],
        stderr=subprocess.PIPE,
        env=os.environ | {"LANGUAGE": "C"},  # The hints know gcc's messages in English only.
        errors="replace",
    ) as compiler:
        for line in compiler.stderr or []:
            sys.stderr.write(line)
            lines.append(line)
    return compiler.returncode, "".join(lines)


def _has_cuda_flags(arguments: list[str]) -> bool:
    """Whether the user has set clang up to compile CUDA itself."""
    return any(argument.startswith(("--cuda-", "--offload-arch")) for argument in arguments)


def _unreachable_entry_points(output: str) -> list[str]:
    # With a flag such as -c or -E, the output is no library.
    with contextlib.suppress(Unreadable):
        return entry_points.unreachable(elf.read(Path(output)))
    return []


def _say(message: str) -> None:
    print(f"tenon build: {message}", file=sys.stderr)


def main(argv: list[str]) -> int:
    arguments, output = argv[1:], _OUTPUT.value
    if not arguments or not output:
        raise app.UsageError("give a source file, and the library to write with -o")
    try:
        if not Path(arguments[0]).is_file():
            raise _BuildError(f"there is no file {arguments[0]}")
        for argument in arguments:
            if Path(argument).resolve() == Path(output).resolve():
                raise _BuildError(f"the library would overwrite {argument}")
        command = _command(arguments, output)
    except _BuildError as error:
        _say(str(error))
        return 1
    if _DRY_RUN.value:
        print(shlex.join(command))
        return 0
    status, printed = _compile(command)
    hints = build_hints.for_output(printed)
    if status or not _has_cuda_flags(arguments):
        hints += build_hints.for_cuda(arguments, printed, _tensorflow_flags())
    if status:
        _say(f"this command failed: {shlex.join(command)}")
    elif unreachable := _unreachable_entry_points(output):
        _say(f"TensorFlow would never call {output}: {', '.join(unreachable)}")
        hints.append("Define entry points outside any namespace, and let no flag hide them.")
        status = 1
    for hint in hints:
        _say(f"hint: {hint}")
    return 1 if status else 0
