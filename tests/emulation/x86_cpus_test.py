"""The C++ tests on emulated x86 CPUs. qemu has no AVX-512, which runs only on a host that has."""

from absl.testing import absltest, parameterized

from tests.emulation import qemu
from tests.release import runfiles

# The first x86-64 CPU, without even SSE3.
OLDEST = "qemu64,-sse3,-cx16,-lahf-lm"


@runfiles.needs_bazel
class X86Test(parameterized.TestCase):
    @parameterized.named_parameters(
        ("oldest", OLDEST, "sse2", 4),
        ("avx_without_avx2", "SandyBridge", "sse2", 4),
        ("avx2_without_fma", "Haswell,-fma", "sse2", 4),
        ("avx2_that_the_system_does_not_save", "Haswell,-xsave", "sse2", 4),
        ("avx2", "Haswell", "avx2,sse2", 8),
    )
    def test_kernels(self, cpu, isas, lanes):
        command = [*qemu.x86(cpu), runfiles.path("plugin/compute/compute_test")]
        qemu.assert_doctest_passes(command, TENON_EXPECT_ISAS=isas, TENON_EXPECT_LANES=str(lanes))

    @parameterized.parameters("ops/sphere/transform_test", "plugin/device/tenon_test")
    def test_on_the_oldest(self, test):
        qemu.assert_doctest_passes([*qemu.x86(OLDEST), runfiles.path(test)])


if __name__ == "__main__":
    absltest.main()
