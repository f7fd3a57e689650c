"""The Python hooks go unnoticed: under pickle, under a device policy and in a frozen bundle."""

import ast
import importlib.metadata
import pickle
import runpy
import sys
import tracemalloc
import types
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
from absl.testing import absltest

import tensorflow_tenon
from tests.support import processes

PACKAGE = Path(tensorflow_tenon.__file__).parent


def replaced_functions():
    """Finds what the hooks have put into TensorFlow's modules and classes."""
    modules = [m for name, m in list(sys.modules.items()) if name.split(".")[0] == "tensorflow"]
    members = [value for module in modules for value in vars(module).values()]
    members += [value for c in members if issubclass(type(c), type) for value in vars(c).values()]
    functions = {value for value in members if type(value) is types.FunctionType}
    return [f for f in functions if Path(f.__code__.co_filename).parent == PACKAGE / "hooks"]


class PickleTest(absltest.TestCase):
    def test_functions_are_pickled_by_names_that_stock_has(self):
        public = [
            tf.config.list_physical_devices,
            tf.config.list_logical_devices,
            tf.config.experimental.list_physical_devices,
            tf.compat.v1.config.list_physical_devices,
            tf.io.write_graph,
            tf.compat.v1.train.write_graph,
            tf.__internal__.saved_model.parse_saved_model,
        ]
        replaced = replaced_functions()
        self.assertGreater(len(replaced), 10)
        for function in public + replaced:
            self.assertIs(pickle.loads(pickle.dumps(function)), function)
            self.assertNotIn(b"tenon", pickle.dumps(function))
        processes.on_stock(len, public + replaced)


class FunctionTypeTest(absltest.TestCase):
    def test_a_warm_call_does_not_hash_the_captured_variables(self):
        def count_hashes(variables):
            function = tf.function(lambda x: x + tf.add_n(variables))
            for _ in range(3):
                function(tf.ones([]))
            with mock.patch.object(
                tf.TensorSpec, "__hash__", autospec=True, side_effect=tf.TensorSpec.__hash__
            ) as hashed:
                self.assertEqual(function(tf.ones([])), 1 + len(variables))
            self.assertEqual(function.experimental_get_tracing_count(), 1)
            return hashed.call_count

        variables = [tf.Variable(1.0) for _ in range(20)]
        self.assertEqual(count_hashes(variables), count_hashes(variables[:1]))

    def test_a_pickle_leaves_the_hash_behind(self):
        # The hash of a string differs from one process to the next.
        kind = tf.function(lambda x: x).function_type
        hash(kind)
        self.assertNotIn(b"tenon", pickle.dumps(kind))


class LargeArrayTest(absltest.TestCase):
    def test_a_tensor_has_its_own_copy_however_the_array_lies(self):
        values = np.arange(1 << 19).reshape(1024, 512)
        for array in (
            values.astype("float32").T,
            values.astype(">f8"),
            values.astype("int32")[::-2],
            values % 3 == 0,
        ):
            tensor, expected = tf.constant(array), array.copy()
            array[...] = 0
            np.testing.assert_array_equal(tensor.numpy(), expected)

    def test_it_is_copied_once(self):
        arrays = [np.ones(100_000 + i, "float32") for i in range(20)]
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        tensors = [tf.constant(array) for array in arrays]
        tf.reduce_sum(tensors[0])  # TensorFlow now frees the arrays that it is done with.
        self.assertGreater(tracemalloc.get_traced_memory()[0], sum(a.nbytes for a in arrays))


_UNDER_POLICIES = """
import sys, threading
import tensorflow as tf

policies = tf.config.experimental


def program():
    weight = tf.Variable([1.0, 2.0])
    with tf.device("CPU:0"):
        on_cpu = tf.ones(2) * weight
    for x in tf.data.Dataset.from_tensor_slices(tf.eye(2) * on_cpu):
        weight.assign_add(x * on_cpu)
    text = tf.strings.as_string(tf.reduce_sum(weight), precision=0).numpy().decode()
    print(policies.get_device_policy(), text, weight.device.split(":")[-2])


policies.set_device_policy(sys.argv[1])  # Before the runtime starts, so for every thread.
program()
for policy in ("warn", "silent_for_int32", "silent", "explicit", "warn"):
    policies.set_device_policy(policy)
    program()
thread = threading.Thread(target=program)
thread.start()
thread.join()
"""


class DevicePolicyTest(absltest.TestCase):
    def test_no_policy_objects_to_the_device(self):
        result = processes.run_python(_UNDER_POLICIES, "explicit")
        policies = [
            "explicit",
            "warn",
            "silent_for_int32",
            "silent",
            "explicit",
            "warn",
            "explicit",
        ]
        self.assertEqual(result.stdout.splitlines(), [f"{name} 8 TENON" for name in policies])
        self.assertNotIn("triggers a copy", result.stderr)

    def test_the_policy_still_holds_between_two_cpus(self):
        code = """
            import tensorflow as tf
            [cpu] = tf.config.list_physical_devices("CPU")
            tf.config.set_logical_device_configuration(
                cpu, [tf.config.LogicalDeviceConfiguration()] * 2
            )
            tf.config.experimental.set_device_policy("explicit")
            with tf.device("CPU:1"):
                x = tf.identity(1.0)
            with tf.device("CPU:0"):
                x + x
        """
        result = processes.run_python(code, check=False)
        self.assertRegex(result.stderr, "Tensors on conflicting devices.*CPU:1")


class PyInstallerTest(absltest.TestCase):
    """Follows the chain that PyInstaller follows. A real bundle takes minutes to make."""

    def setUp(self):
        entries = importlib.metadata.distribution("tensorflow-tenon").entry_points
        [entry] = entries.select(group="pyinstaller40", name="hook-dirs")
        [self.folder] = map(Path, entry.load()())

    def test_the_loader_brings_the_package_and_its_libraries(self):
        [package] = runpy.run_path(self.folder / "hook-tensorflow-plugins.py")["hiddenimports"]
        files = (path.relative_to(PACKAGE.parent) for path in PACKAGE.rglob("*.py"))
        modules = [".".join(path.with_suffix("").parts) for path in files]
        utilities = types.SimpleNamespace(
            collect_dynamic_libs=lambda name: [f"the libraries of {name}"],
            collect_submodules=lambda name, filter: [m for m in modules if filter(m)],
        )
        with mock.patch.dict(sys.modules, {"PyInstaller.utils.hooks": utilities}):
            hook = runpy.run_path(self.folder / f"hook-{package}.py")
        self.assertEqual(hook["binaries"], ["the libraries of tensorflow_tenon"])
        imported_by_name = ["hooks.saved_devices", "_ops.gradients", "_array_container", "sphere"]
        self.assertContainsSubset(
            [f"{package}.{m}" for m in imported_by_name], hook["hiddenimports"]
        )
        self.assertNotRegex(" ".join(hook["hiddenimports"]), "_bench|_doctor")

    def test_the_runtime_hook_stands_in_for_the_pth_file(self):
        hooks = ast.literal_eval((self.folder / "rthooks.dat").read_text())
        [script] = hooks["_tensorflow_tenon_imports"]
        code = """
            import runpy, sys
            sys.meta_path.remove(sys.modules.pop("_tensorflow_tenon_imports")._Finder)
            runpy.run_path(sys.argv[1])
            assert sys.modules["_tensorflow_tenon_imports"]._Finder in sys.meta_path
        """
        processes.run_python(code, self.folder / "rthooks" / script)
