"""Installations and machines where the device has to stand aside, with the import unharmed."""

import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from absl.testing import absltest

from tests.support import processes

SITE = Path(importlib.util.find_spec("tensorflow_tenon").origin).parents[1]
LOADER = "tensorflow-plugins/libtenon_loader.so"
BUILT = Path(os.environ.get("TEST_SRCDIR", "bazel-bin"), *["tenon"] * ("TEST_SRCDIR" in os.environ))

# TensorFlow's import visits the folders of plugins in no fixed order. This hides them from it,
# and then does what it does for each of the given ones.
REPORT = """
    import os, sys
    exists = os.path.exists
    os.path.exists = lambda path: exists(path) and not str(path).endswith("tensorflow-plugins")
    import tensorflow as tf
    os.path.exists = exists
    from tensorflow.python.framework import load_library
    for folder in sys.argv[1:]:
        load_library.load_library(folder + "/tensorflow-plugins")
        load_library.load_pluggable_device_library(folder + "/tensorflow-plugins")
    print(*sorted(device.device_type for device in tf.config.list_physical_devices()), end=" > ")
    print(tf.sin(tf.ones(2)).device.split(":")[-2])
"""


def tf_version():
    names = ("tensorflow", "tensorflow_cpu")
    return next(d.version for name in names for d in importlib.metadata.distributions(name=name))


class GuestTest(absltest.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        (self.folder / LOADER).parent.mkdir()

    def report(self, *folders, **variables):
        result = processes.run_python(REPORT, *folders, **variables)
        return result.stdout.strip(), processes.tenon_lines(result)

    def built(self, name):
        release = ".".join(tf_version().split(".")[:2])
        path = BUILT / f"tests/device/{release}/lib{name}.so"
        if not path.exists():
            self.skipTest(f"needs //tests/device:{name}")
        return path.absolute()

    def test_missing_core(self):
        shutil.copy(SITE / LOADER, self.folder / LOADER)
        devices, [line] = self.report(self.folder)
        self.assertEqual(devices, "CPU > CPU")
        self.assertRegex(line, "cannot load the core .* reinstall tensorflow-tenon")

    def test_reached_through_a_link_and_installed_twice(self):
        shutil.copy(SITE / LOADER, self.folder / LOADER)
        (self.folder / "lib64").symlink_to(SITE)
        devices, [line] = self.report(SITE, self.folder / "lib64", self.folder)
        self.assertEqual(devices, "CPU TENON > TENON")
        self.assertRegex(line, f"installed twice.*uninstall {self.folder / LOADER}")

    def test_unsupported_release(self):
        # A copy of the loader whose list of releases has none that exists.
        release = next((SITE / "tensorflow_tenon/lib").glob("*.*")).name
        loader = (SITE / LOADER).read_bytes()
        self.assertIn(f" {release} ".encode(), loader)
        for minor in range(20, 100):
            loader = loader.replace(b" 2.%d " % minor, b" 0.%d " % minor)
        (self.folder / LOADER).write_bytes(loader)
        devices, [line] = self.report(self.folder)
        self.assertEqual(devices, "CPU > CPU")
        self.assertRegex(line, r"TensorFlow 2\.\d+\S* is not supported; install one of")

    def test_another_accelerator_loaded_later(self):
        shutil.copy(self.built("other_plugin"), (self.folder / LOADER).parent)
        self.assertEqual(self.report(SITE, self.folder), ("CPU OTHER > CPU", []))

    def test_another_accelerator_loaded_first(self):
        shutil.copy(self.built("other_plugin"), (self.folder / LOADER).parent)
        self.assertEqual(self.report(self.folder, SITE), ("CPU OTHER > CPU", []))

    def test_on_beside_another_accelerator(self):
        shutil.copy(self.built("other_plugin"), (self.folder / LOADER).parent)
        self.assertEqual(
            self.report(SITE, self.folder, TENON="on"), ("CPU OTHER TENON > TENON", [])
        )

    def test_other_python_programs_pay_for_one_small_module(self):
        code = "import sys; print(*[name for name in sys.modules if 'tensorflow' in name])"
        modules = subprocess.check_output([sys.executable, "-c", code], text=True)
        self.assertEqual(modules.split(), ["_tensorflow_tenon_imports"])

    def test_an_op_library_loaded_later_can_use_variables(self):
        code = """
            import sys
            import tensorflow as tf
            import tensorflow_tenon
            variable = tf.Variable([1.0, 2.0])
            ops = tf.load_op_library(sys.argv[1])
            with tensorflow_tenon.trace() as trace:
                eager = ops.example_variable_sum(variable.handle)
                traced = tf.function(lambda: ops.example_variable_sum(variable.handle) * 2)()
            print(eager.numpy(), traced.numpy(), *trace.routes("ExampleVariableSum"))
        """
        library = self.built("cpu_op_library")
        self.assertEqual(processes.run_python(code, library).stdout, "3.0 6.0 host\n")

    def test_another_authors_op_sees_a_cpu_and_leaves_no_stale_weights(self):
        code = """
            import sys
            import tensorflow as tf
            import tensorflow_tenon
            ops = tf.load_op_library(sys.argv[1])
            with tensorflow_tenon.trace() as trace:
                print(ops.example_is_on_cpu().numpy())
            print(*trace.routes("ExampleIsOnCpu"))
            for device in "TENON:0", "CPU:0":
                for write in (
                    lambda v: ops.example_double_variable_later(v.handle),
                    lambda v: ops.example_double_input(v.value()),
                ):
                    v = tf.Variable(tf.ones((64, 64)))
                    product = tf.function(lambda: tf.ones((4, 64)) @ v)
                    product(), product()
                    with tf.device(device):
                        write(v)
                    print(product()[0, 0].numpy())
        """
        lines = processes.run_python(code, self.built("cpu_op_library")).stdout.split()
        self.assertEqual(lines, ["True", "host"] + ["128.0"] * 4)
