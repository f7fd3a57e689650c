"""Explains a symbol that TensorFlow lacks, from the one most like it that TensorFlow has."""

import bisect
import ctypes
import difflib
import functools
import os
import re
from typing import Any, NamedTuple

from tensorflow_tenon._doctor.installed import TensorFlow

_ABSL_RELEASE = re.compile(r"(?:4absl12|^Absl\w+_)(lts_\d{8})")
_OF_TENSORFLOW = re.compile(
    r"^(TF|TFE|SE|TSL)_|^_Z[A-Z]*(10tensorflow|3tsl|3xla|4absl|6google8protobuf|15stream_executor)"
)
# absl has types of its own for these under an older standard, and aliases under a newer.
_STANDARD_TYPES = r"\w*(string_view|optional|variant|source_location|SourceLocation|_ordering)\b"
_NEIGHBOURS = 12


class Reason(NamedTuple):
    code: str
    cause: str
    fix: str


@functools.cache
def _demangler() -> Any:
    try:
        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except (OSError, AttributeError):
        return None
    function.restype = ctypes.c_void_p
    return function


@functools.cache
def demangle(symbol: str) -> str:
    """Returns the C++ name, or `symbol` itself if the machine's libstdc++ cannot read it."""
    if not symbol.startswith("_Z") or len(symbol) > 2000 or not _demangler():
        return symbol
    address = _demangler()(symbol.encode("latin-1"), None, None, None)
    if not address:
        return symbol
    name = ctypes.string_at(address).decode("latin-1")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    name = name.replace("<char, std::char_traits<char>, std::allocator<char> >", "<char>")
    name = name.replace("<char, std::char_traits<char> >", "<char>")
    return re.sub(r"basic_(string(?:_view)?)<char>", r"\1", name)


def is_tensorflows(symbol: str) -> bool:
    return bool(_OF_TENSORFLOW.search(symbol))


def _own_name(symbol: str) -> str:
    """Returns the last identifier of the qualified name: `Compute` for ns::Op::Compute(int)."""
    start = re.match(r"_Z[A-Z]*", symbol)
    at, name = start.end() if start else len(symbol), symbol
    while length := re.match(r"\d{1,4}", symbol[at:]):
        at += length.end() + int(length[0])
        name = symbol[at - int(length[0]) : at]
    return name


@functools.cache
def nearest(symbol: str, tensorflow: TensorFlow) -> str | None:
    """Mangled names sort by scope and then by name, so overloads are neighbours."""
    wanted = symbol
    if tensorflow.absl:
        namespace = f"4absl{len(tensorflow.absl)}{tensorflow.absl}"
        wanted = re.sub(r"4absl(12lts_\d{8})?", namespace, symbol)
    spellings = {wanted, wanted.replace("10tensorflow", "3tsl", 1)}
    spellings |= {re.sub(r"^_ZNK?", start, s) for s in spellings for start in ("_ZN", "_ZNK")}
    known = tensorflow.sorted_symbols
    candidates = set()
    for spelling in spellings:
        at = bisect.bisect_left(known, spelling)
        if known[at : at + 1] == [spelling]:
            return spelling
        candidates.update(known[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS])
    namesakes = sorted(c for c in candidates if _own_name(c) == _own_name(symbol))
    cutoff = 0 if namesakes else 0.8
    return next(iter(difflib.get_close_matches(wanted, namesakes or candidates, 1, cutoff)), None)


def _standard_types(name: str) -> set[tuple[str, str]]:
    return set(re.findall(rf"\b(std|absl)::(?:\w+::)?{_STANDARD_TYPES}", name))


def _differs_by_compiler(symbol: str, match: str) -> bool:
    # Since clang 18, the type of a dependent non-type template parameter is mangled, as `Tn`.
    at = len(os.path.commonprefix([symbol, match]))
    return symbol.startswith("Tn", at) != match.startswith("Tn", at) or (
        demangle(symbol) == demangle(match)
    )


def explain(symbol: str, match: str | None, tensorflow: TensorFlow) -> Reason:
    name, other = demangle(symbol), demangle(match or "")
    namesake = match is not None and _own_name(match) == _own_name(symbol)
    rebuild = f"Rebuild against TensorFlow {tensorflow.version}'s headers, as `tenon build` does."
    absl = _ABSL_RELEASE.search(symbol)
    if "std::__1::" in name:
        return Reason(
            "cxx-library",
            "was built with libc++, and TensorFlow with libstdc++",
            "Compile with -stdlib=libstdc++.",
        )
    if (absl or "4absl" in symbol) and tensorflow.absl and tensorflow.absl not in symbol:
        return Reason(
            "absl-release",
            f"was built with absl {absl[1] if absl else 'of no numbered release'}, "
            f"and TensorFlow with {tensorflow.absl}",
            f"{rebuild} Keep any other absl off the include path.",
        )
    if namesake and match:
        has_strings = re.search(r"std::(string\b|list<)", name) or "[abi:cxx11]" in other
        if ("cxx11" in symbol) != ("cxx11" in match) and (has_strings or not tensorflow.cxx11_abi):
            return Reason(
                "cxx11-abi",
                "was built with another std::string than TensorFlow",
                f"Compile every file with -D_GLIBCXX_USE_CXX11_ABI={tensorflow.cxx11_abi}.",
            )
        ours, theirs = _standard_types(name), _standard_types(other)
        if len({namespace for namespace, _ in ours ^ theirs}) == 2:
            return Reason(
                "cxx-standard",
                "was built for another C++ standard than TensorFlow, so absl's types differ",
                "Compile with -std=c++17.",
            )
        if _differs_by_compiler(symbol, match):
            return Reason(
                "compiler",
                "was built by a compiler that mangles templates unlike TensorFlow's",
                "Compile with clang 18 or later, not gcc, and without -fclang-abi-compat.",
            )
    if re.match(r"_Z[A-Z]*6google8protobuf", symbol):
        return Reason(
            "protobuf-release",
            f"was built with another protobuf than TensorFlow's {tensorflow.protobuf or 'own'}",
            f"{rebuild} Generate .pb.cc files with the protoc of that release.",
        )
    if is_tensorflows(symbol):
        return Reason(
            "tensorflow-release",
            f"needs symbols that TensorFlow {tensorflow.version} does not export",
            f"{rebuild} Or install the release that it was built for.",
        )
    return Reason(
        "undefined-symbol",
        "needs symbols that none of its dependencies defines",
        "Link the source or library that defines them. -Wl,-z,defs finds these when linking.",
    )
