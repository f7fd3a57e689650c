"""Each check on a library finds its planted fault, and only that."""

import tempfile
from pathlib import Path

from absl.testing import absltest, parameterized

from tests.release import planted, runfiles
from tools.release import library_checks

BOTH = parameterized.parameters("x86_64", "aarch64")


def _function(name, instruction=""):
    return f'void {name}(void) {{ __asm__(R"({instruction})"); }}'


@runfiles.needs_bazel
class ChecksTest(parameterized.TestCase):
    def setUp(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def faults(self, architecture, source, *flags, name="libtenon_loader.so"):
        path = planted.library(self.folder / name, architecture, source, *flags)
        return library_checks.faults(library_checks.Library(path, architecture, [planted.RELEASE]))

    def assert_fault(self, faults, pattern):
        self.assertNotEmpty(faults)
        for fault in faults:
            self.assertRegex(fault, pattern)

    @BOTH
    def test_glibc(self, architecture):
        def linked_to(version):
            libc = planted.versioned_stub(self.folder / "libc.so.6", architecture, version)
            return self.faults(architecture, "void call(void); void f(void) { call(); }", libc)

        for version in ["GLIBC_2.2.5", "GLIBC_2.17"]:
            self.assertEmpty(linked_to(version))
        for version in ["GLIBC_2.18", "GLIBC_PRIVATE"]:
            self.assert_fault(linked_to(version), f"needs {version}")

    @BOTH
    def test_exports(self, architecture):
        source = _function("SE_InitPlugin") + _function("tenon_isa"), "-fvisibility=default"
        self.assertEmpty(self.faults(architecture, *source, name="libtenon_core.so"))
        self.assert_fault(self.faults(architecture, *source), "exports tenon_isa")
        self.assertLen(self.faults(architecture, *source, name="libtenon_ops.so"), 2)

    @parameterized.product(
        architecture=["x86_64", "aarch64"],
        symbol=[
            "_ZN10tensorflow6TensorD1Ev",
            "_ZN6google8protobuf2io16CodedInputStreamD1Ev",
            "absl",
        ],
    )
    def test_copies(self, architecture, symbol):
        if symbol == "absl":  # Its names hold the version that TensorFlow was built with.
            theirs = library_checks._tensorflow_symbols(planted.RELEASE, architecture)
            symbol = min(name for name in theirs if name.startswith("_ZN4absl"))
        self.assert_fault(self.faults(architecture, _function(symbol)), f"own copy of {symbol}")

    def test_a_stripped_library_cannot_pass(self):
        self.assert_fault(self.faults("x86_64", planted.SOUND, "-s"), "no symbol table")

    def test_build_paths(self):
        for path in [runfiles.prefix("toolchain") / "a.h", "/home/a/b.cc", "/b/execroot/tenon/c.h"]:
            faults = self.faults("x86_64", f'char text[] = "in {path}";')
            self.assert_fault(faults, "holds the build path")
        self.assertEmpty(self.faults("x86_64", 'char text[] = "plugin/root/a.cc /proc/meminfo";'))
        self.assert_fault(self.faults("x86_64", planted.SOUND, "-Wl,-rpath,/opt"), "RUNPATH")

    @BOTH
    def test_static_tls(self, architecture):
        source = "__thread " + planted.SOUND
        self.assertEmpty(self.faults(architecture, source))
        faults = self.faults(architecture, source, "-ftls-model=initial-exec")
        self.assert_fault(faults, "uses static TLS")

    def test_page_alignment(self):
        faults = self.faults("aarch64", planted.SOUND, "-Wl,-z,max-page-size=16384")
        self.assert_fault(faults, "not aligned for 65536-byte pages")

    @parameterized.parameters(
        ("x86_64", "haddps %xmm0, %xmm1"),
        ("x86_64", "pshufb %xmm8, %xmm1"),
        ("x86_64", "roundps $0, %xmm0, %xmm1"),
        ("x86_64", "popcnt %rax, %rbx"),
        ("x86_64", "lock cmpxchg16b (%rax)"),
        ("x86_64", "shlx %rax, %rbx, %rcx"),
        ("x86_64", "vaddps %fs:(%rax), %ymm0, %ymm1"),
        ("x86_64", "vaddps %zmm0, %zmm1, %zmm2"),
        ("aarch64", ".arch armv8.1-a; ldadd x0, x1, [x2]"),
        ("aarch64", ".arch armv8.2-a+fp16; fadd v0.8h, v1.8h, v2.8h"),
        ("aarch64", ".arch armv8.2-a+dotprod; sdot v0.4s, v1.16b, v2.16b"),
        ("aarch64", ".arch armv8-a+aes; aese v0.16b, v1.16b"),
        ("aarch64", ".arch armv8-a+crc; crc32w w0, w1, w2"),
        ("aarch64", ".arch armv8.2-a+sve; ptrue p0.s"),
    )
    def test_baseline(self, architecture, instruction):
        dispatched = "_ZN5tenon6N_AVX21fEv" if architecture == "x86_64" else "_ZN5tenon5N_SVE1fEv"
        source = _function(dispatched, instruction) + _function("plain", instruction)
        self.assert_fault(self.faults(architecture, source), "beyond the baseline, in plain$")

    def test_other_architecture(self):
        path = planted.library(self.folder / "a.so", "x86_64")
        faults = library_checks.faults(library_checks.Library(path, "aarch64", []))
        self.assert_fault(faults, "not aarch64")


if __name__ == "__main__":
    absltest.main()
