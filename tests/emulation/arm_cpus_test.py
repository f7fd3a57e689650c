"""The cross-built C++ tests, on emulated Arm CPUs and the oldest glibc that the wheel claims."""

from absl.testing import absltest, parameterized

from tests.emulation import qemu
from tests.release import runfiles

# Each with its instruction sets, and the floats that kernels use of its widest vector.
CPUS = [
    ("cortex_a53", "cortex-a53", "neon", 4),
    ("neoverse_n1", "neoverse-n1", "neon", 4),
    ("a64fx", "a64fx", "sve,neon", 16),
    # The length is in bytes.
    ("sve128", "a64fx,sve-default-vector-length=16", "sve,neon", 4),
    ("sve256", "neoverse-v1", "sve,neon", 8),
    ("sve2048", "max,pauth=off,sve-default-vector-length=256", "sve,neon", 16),
]


def _command(cpu, test):
    return [
        *qemu.arm(cpu, glibc_of="toolchain"),
        runfiles.path(f"tools/release/aarch64_tests/{test}"),
    ]


@runfiles.needs_bazel
class ArmTest(parameterized.TestCase):
    @parameterized.named_parameters(CPUS)
    def test_kernels(self, cpu, isas, lanes):
        expected = {"TENON_EXPECT_ISAS": isas, "TENON_EXPECT_LANES": str(lanes)}
        qemu.assert_doctest_passes(_command(cpu, "compute_test"), **expected)

    @parameterized.named_parameters(row[:2] for row in CPUS)
    def test_sphere(self, cpu):
        qemu.assert_doctest_passes(_command(cpu, "transform_test"))

    @parameterized.product(cpu=["cortex-a53", "a64fx"], test=["tenon_test", "platform_test"])
    def test_conformance(self, cpu, test):
        qemu.assert_doctest_passes(_command(cpu, test))

    def test_a_missing_instruction_set_is_noticed(self):
        command = [*_command("cortex-a53", "compute_test"), "--test-case=*instruction sets*"]
        status, output = qemu.run(command, TENON_EXPECT_ISAS="sve,neon")
        self.assertEqual(status, 1, output)
        self.assertIn("CHECK( neon == ", output)


if __name__ == "__main__":
    absltest.main()
