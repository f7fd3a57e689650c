"""Finds instructions that the oldest CPU of an architecture lacks: x86-64 v1, or Armv8.0-A."""

import re
from collections.abc import Iterator
from pathlib import Path

from tools.release import binutils

# Each instruction set by its name in TENON_ISA, best first, with Highway's namespace for its code.
INSTRUCTION_SETS = {
    "aarch64": {"sve": "N_SVE", "neon": "N_NEON_WITHOUT_AES"},
    "x86_64": {"avx512": "N_AVX3", "avx2": "N_AVX2", "sse2": "N_SSE2"},
}

# Functions that run only after a test of the CPU: Highway's, libgcc's atomics, and its own test.
_DISPATCHED = re.compile(
    r"6N_AVX[23]|5N_SVE"
    # The GEMM's tiles for dot products, which WordTiles::Get offers only to a CPU that has them.
    r"|4TileINS1_(12IntegerQuads|13BFloat16Pairs)E"
    r"|^__aarch64_(cas|swp|ld(add|clr|eor|set))\d+_"
    r"|^__cpu_indicator_init$"
    r"|^_ZNSt12_GLOBAL__N_1\d+__x86_rd(rand|seed)"  # Behind std::random_device.
)

# After the legacy and REX prefixes: VEX, EVEX, and the opcode maps that came with SSSE3.
_NEWER_X86_ENCODING = re.compile(r"((66|67|f[023]|[23][6e]|6[45]) )*(4. )?(c4|c5|62|0f 3[8a]) ")
# What later CPUs added to the original maps. tzcnt is missing: it is encoded as `rep bsf`, which
# compilers use for the baseline too.
_NEWER_X86_MNEMONIC = re.compile(
    r"addsubp|h(add|sub)p|movddup|movs[hl]dup|lddqu|fisttp|monitor|mwait|cmpxchg16b|[ls]ahf"
    r"|popcnt|lzcnt|extrq|insertq|movnts[sd]|rd(rand|seed|pid|tscp)|(rd|wr)[fg]sbase"
    r"|x(getbv|save|rstor|begin|end|abort|test)|clflushopt|clwb|serialize"
)


def disassemble(library: Path, *flags: str) -> Iterator[tuple[str, str, str]]:
    """Yields each instruction's function, bytes and text."""
    function = ""
    for line in binutils.run("llvm-objdump", "-d", *flags, library).splitlines():
        if line.endswith(">:"):
            function = line[line.index("<") + 1 : -2]
        elif line.startswith(" ") and "\t" in line:
            encoding, _, text = line.partition(": ")[2].partition("\t")
            yield function, encoding, text.replace("\t", " ")


def beyond_baseline(library: Path, architecture: str) -> dict[str, str]:
    """Returns the functions outside dispatched code that have such an instruction, with one."""
    if architecture == "aarch64":
        # Told the CPU, the disassembler knows only its instructions. Later hints are no-ops there.
        listing = disassemble(library, "--mcpu=generic", "--mattr=+v8a")
        found = {f: encoding.strip() for f, encoding, text in listing if "<unknown>" in text}
    else:
        found = {
            function: text
            for function, encoding, text in disassemble(library)
            if _NEWER_X86_ENCODING.match(encoding) or _NEWER_X86_MNEMONIC.match(text)
        }
    return {function: what for function, what in found.items() if not _DISPATCHED.search(function)}


def instruction_sets(library: Path, architecture: str) -> list[str]:
    """Returns the instruction sets that the library has code for."""
    names = " ".join(symbol.name for symbol in binutils.defined_symbols(library, exported=False))
    return [
        isa
        for isa, space in INSTRUCTION_SETS[architecture].items()
        if f"{len(space)}{space}" in names
    ]
