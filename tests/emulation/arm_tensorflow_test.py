"""The aarch64 release wheel and MINI, in aarch64 TensorFlow on emulated CPUs."""

import tempfile
import zipfile
from pathlib import Path

from absl.testing import absltest, parameterized

from tests.emulation import qemu
from tests.release import runfiles

MINI_LAYER = """
from tests.minimal_device import on_mini

on_mini.check_keras_layer(lambda function: function)
on_mini.check_keras_layer(on_mini.tf.function)
"""


@runfiles.needs_bazel
class ArmTensorFlowTest(parameterized.TestCase):
    def setUp(self):
        # No installer runs here, so the virtual environment is laid out by hand.
        self.venv = Path(self.enter_context(tempfile.TemporaryDirectory()))
        python = runfiles.prefix("python-aarch64") / "bin/python3"
        (self.venv / "bin").mkdir()
        (self.venv / "bin/python").symlink_to(python)
        (self.venv / "pyvenv.cfg").write_text(f"home = {python.parent}\n")
        tensorflow = runfiles.prefix("tensorflow-*-aarch64")
        (pinned,) = tensorflow.glob("lib/python*/site-packages")
        self.site = self.venv / pinned.relative_to(tensorflow)
        self.site.mkdir(parents=True)
        (self.site / "pinned.pth").write_text(f"{pinned}\n")

    def python(self, cpu, *arguments, **variables):
        command = [*qemu.arm(cpu), self.venv / "bin/python", "-B", *arguments]
        variables |= {"PYTHONPATH": str(runfiles.path(".")), "HOME": str(self.venv)}
        status, output = qemu.run(command, **variables)
        self.assertEqual(status, 0, output)
        return output

    @parameterized.named_parameters(
        ("on_a64fx", "a64fx", "sve,neon"), ("on_neoverse", "neoverse-n1", "neon")
    )
    def test_wheel(self, cpu, isas):
        (wheel,) = runfiles.path("tools/release/aarch64_wheel/release_wheel").glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.site)
        programs = runfiles.path("tests/release/wheel_programs_test.py")
        output = self.python(cpu, programs, TENON_EXPECT_ISAS=isas)
        self.assertRegex(output, r"Ran [1-9]\d* tests in .*\n\nOK\n")

    def test_minimal_device_on_a64fx(self):
        plugin = str(runfiles.path("tests/emulation/mini/libmini.so"))
        settings = {"TF_PLUGGABLE_DEVICE_LIBRARY_PATH": plugin, "MINI_DELAY_US": "200"}
        self.python("a64fx", "-c", MINI_LAYER, **settings)


if __name__ == "__main__":
    absltest.main()
