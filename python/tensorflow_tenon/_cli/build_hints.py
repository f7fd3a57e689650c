"""What `tenon build` adds to the compiler's own messages. docs/writing-an-op.md has the table."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple


class Port(NamedTuple):
    """`sign` is searched for in each error, with its source line and notes, from gcc or clang."""

    old: str
    new: str
    sign: str


PORTS = [
    Port("`Status::OK()`", "`absl::OkStatus()`", r"'OK' is not a member of .*Status|named 'OK' in"),
    Port("`status.error_message()`", "`status.message()`", r"member named 'error_message'"),
    Port(
        "`Status(error::INVALID_ARGUMENT, text)`",
        "`absl::InvalidArgumentError(text)`",
        r"from '[\w:]*error::Code' to '[\w:]*StatusCode'",
    ),
    Port(
        "`errors::IsNotFound(status)`",
        "`absl::IsNotFound(status)`",
        r"'Is\w+' (is not a member of|in namespace) '\w+::errors'",
    ),
    Port(
        "`GUARDED_BY`, `EXCLUSIVE_LOCKS_REQUIRED` and the other lock annotations",
        "`TF_GUARDED_BY`, `TF_EXCLUSIVE_LOCKS_REQUIRED` and so on",
        r"\b((PT_)?GUARDED_BY|(EXCLUSIVE|SHARED)_(LOCKS_REQUIRED|(TRY)?LOCK_FUNCTION)"
        r"|LOCKS_EXCLUDED|LOCK_RETURNED|UNLOCK_FUNCTION|ACQUIRED_(AFTER|BEFORE)"
        r"|NO_THREAD_SAFETY_ANALYSIS)\b",
    ),
    Port(
        "`string DebugString()` in a resource",
        "`std::string DebugString() const override`",
        r"DebugString\(\)' marked 'override'|(virtual|pure).*DebugString",
    ),
    Port(
        "`flat<string>()`, `scalar<string>()`",
        "`flat<tstring>()`, `scalar<tstring>()`",
        r"(IsValidDataType|DataTypeToEnum)<std::(__cxx11::)?basic_string",
    ),
    Port("`piece.ToString()`", "`std::string(piece)`", r"named 'ToString'.*view|view.*'ToString'"),
    Port(
        "`PersistentTensor`, `allocate_persistent`",
        "`Tensor`, `allocate_temp`",
        r"'(PersistentTensor|allocate_persistent)'",
    ),
    Port(
        '`#include "third_party/eigen3/Eigen/Core"`',
        '`#include "Eigen/Core"`',
        r"error: '?third_party/eigen3/",
    ),
]

_ALLOCATE_TEMP = (
    "allocate_temp writes through its pointer, whereas allocate_output fills one in. Declare "
    "`Tensor scratch;` and pass `&scratch`."
)
_ENTRY_POINT = (
    "An entry point must have the parameters that TensorFlow's header gives it, and not be static."
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_START_OF_DIAGNOSTIC = re.compile(r"^(?=\S.*?: (?:fatal error|error|warning): )", re.M)
_CUDA_SUFFIXES = (".cu", ".cu.cc", ".cu.cpp")


def for_output(output: str) -> list[str]:
    """Returns the hints for what a compiler printed."""
    plain = re.sub("[‘’]", "'", _COLOUR.sub("", output))
    diagnostics = _START_OF_DIAGNOSTIC.split(plain)
    errors = [text for text in diagnostics if "error: " in text.partition("\n")[0]]
    hints = [
        f"For {port.old}, write {port.new}."
        for port in PORTS
        if any(re.search(port.sign, error) for error in errors)
    ]
    misuse = re.compile(r"uninitialized|Tensor ?\*\*")
    if any("allocate_temp" in text and misuse.search(text) for text in diagnostics):
        hints.append(_ALLOCATE_TEMP)
    if any("entry_points.h" in error and "TENON_ENTRY_POINT" in error for error in errors):
        hints.append(_ENTRY_POINT)
    return hints


def for_cuda(arguments: list[str], output: str, nvcc_flags: list[str]) -> list[str]:
    """Returns how to build CUDA sources, if there are any or the compiler missed CUDA's headers."""
    sources = [argument for argument in arguments if argument.endswith(_CUDA_SUFFIXES)]
    if not sources and not re.search(r"error: .*(gpus/cuda/|cuda\w*\.h|__global__)", output):
        return []
    source = sources[0] if sources else "kernel.cu.cc"
    target = Path(source).name.partition(".")[0] + ".cu.o"
    command = ["nvcc", "-x", "cu", "--expt-relaxed-constexpr", "-DGOOGLE_CUDA=1", "-Icuda"]
    command += [*nvcc_flags, "-Xcompiler", "-fPIC", "-c", source, "-o", target]
    return [
        "CUDA sources need nvcc; a C++ compiler fails on them, or leaves their GPU code out. Run\n"
        # TensorFlow's headers include CUDA's by this path.
        '    mkdir -p cuda/third_party/gpus && ln -sfn "$CUDA_HOME" cuda/third_party/gpus/cuda\n'
        f"    {shlex.join(command)}\n"
        f"  and give {target} in the source's place, with\n"
        '    -- -DGOOGLE_CUDA=1 -Icuda -I"$CUDA_HOME/include" -L"$CUDA_HOME/lib64" -lcudart'
    ]
