"""Compiles a custom op against the installed TensorFlow.

  tenon build SOURCE... -o LIBRARY [-- COMPILER_FLAG...]

The compiler is $CXX, or else the first of clang++, c++ and g++ on the PATH. Build again for each
minor release of TensorFlow. Load the result with tf.load_op_library.
"""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from absl import app, flags

_OUTPUT = flags.DEFINE_string("output", None, "The library to write.", short_name="o")
_DRY_RUN = flags.DEFINE_bool("dry_run", False, "Print the compiler's command and do not run it.")

_COMPILE_FLAGS = [
    # TensorFlow's classes have another layout under any other value of these four.
    "-std=c++17",
    "-DNDEBUG",
    "-D_GLIBCXX_USE_CXX11_ABI=1",
    "-DEIGEN_MAX_ALIGN_BYTES=64",
    "-O2",
    "-fPIC",
    "-shared",
    # Kernel classes of the same name in two libraries must not be merged.
    "-fvisibility=hidden",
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


def _command(arguments: list[str], output: str) -> list[str]:
    tensorflow = _tensorflow()
    return [
        *_compiler(),
        *_COMPILE_FLAGS,
        *("-isystem", str(tensorflow / "include")),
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
        print(f"tenon build: {error}", file=sys.stderr)
        return 1
    if _DRY_RUN.value:
        print(shlex.join(command))
        return 0
    if subprocess.call(command):
        print(f"tenon build: this command failed: {shlex.join(command)}", file=sys.stderr)
        return 1
    return 0
