"""MINI in TensorFlow, with random delays in its queues."""

from absl.testing import absltest, parameterized
from elftools.elf.elffile import ELFFile

from tests.minimal_device import mini
from tests.support import processes

CHECKS = [
    "keras_layer",
    "convolutions_queued_together",
    "earlier_reads_keep_their_values",
    "eight_threads_lose_no_update",
    "variables_of_other_types",
    "bad_input_is_an_error",
]


def _check(name, mode):
    from tests.minimal_device import on_mini

    wrap = on_mini.tf.function if mode == "function" else lambda function, **_: function
    try:
        getattr(on_mini, "check_" + name)(wrap)
    except on_mini.tf.errors.OpError as error:  # It may hold a graph, which cannot be pickled.
        raise AssertionError(error.message) from error


@absltest.skipUnless(mini.is_supported(), "MINI stands down in this TensorFlow")
class DeviceTest(parameterized.TestCase):
    @parameterized.named_parameters(
        (f"{name}_{mode}", name, mode) for name in CHECKS for mode in ["eager", "function"]
    )
    def test_check(self, name, mode):
        processes.worker(**mini.settings(mini.PLUGIN)).submit(_check, name, mode).result()

    def test_survives_a_second_load_and_a_bad_setting(self):
        code = """
            import os
            import tensorflow as tf
            from tensorflow.python.framework import load_library

            path = os.environ["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"]
            load_library.load_pluggable_device_library(path)
            print([device.device_type for device in tf.config.list_logical_devices()])
            print(tf.Variable(1.0).assign_add(1.0).numpy(), flush=True)
        """
        result = mini.run(mini.PLUGIN, code, MINI_DELAY_US="soon")
        self.assertEqual(result.stdout.splitlines(), ["['CPU', 'MINI']", "2.0"])
        self.assertEqual(result.stderr.count("mini: ignoring MINI_DELAY_US=soon"), 1)


class LibraryTest(absltest.TestCase):
    def test_needs_only_c_symbols_and_exports_only_entry_points(self):
        with mini.built(mini.PLUGIN).open("rb") as file:
            symbols = list(ELFFile(file).get_section_by_name(".dynsym").iter_symbols())
        needed = {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}
        self.assertIn("TF_AssignVariable", needed)
        # _ZGTt names are libstdc++'s optional hooks for transactional memory.
        self.assertEmpty([n for n in needed if n.startswith("_Z") and not n.startswith("_ZGTt")])
        self.assertEqual({s.name for s in symbols} - needed, {"SE_InitPlugin", "TF_InitKernel"})

    @absltest.skipIf(mini.is_supported(), "needs --tensorflow=2.21")
    def test_stands_down_without_the_variable_functions(self):
        code = """
            import tensorflow as tf

            print([device.device_type for device in tf.config.list_logical_devices()])
            print(tf.Variable(1.0).assign_add(1.0).numpy())
        """
        result = mini.run(mini.PLUGIN, code)
        self.assertEqual(result.stdout.splitlines(), ["['CPU']", "2.0"])
        lines = [line for line in result.stderr.splitlines() if "mini" in line]
        self.assertLen(lines, 1)
        self.assertRegex(lines[0], "^mini: off: .*variables.*2.22")
