"""MINI built with AddressSanitizer, in a Python that has the sanitizer's runtime preloaded."""

from pathlib import Path

from absl.testing import absltest

from tests.minimal_device import mini

PROGRAM = """
    import ctypes, gc

    # The imports alone leak from more places than one report has room for.
    sanitizer = ctypes.CDLL(None)
    sanitizer.__lsan_disable()
    import keras, numpy as np, tensorflow as tf
    sanitizer.__lsan_enable()

    x = tf.random.uniform((4, 28, 28, 3))
    ones = tf.ones((3, 3, 3, 12))

    def use(layer):
        held = layer.kernel.value.read_value()
        layer.kernel.value.assign_add(ones)
        return layer(x), held

    for i in range(1000):
        layer = keras.layers.Conv2D(12, 3, use_bias=False)
        y = layer(x)
        assert y.backing_device.endswith("MINI:0") and "MINI" in layer.kernel.value.device
        if i % 50 == 0:
            y, held = (tf.function(use, autograph=False) if i % 100 else use)(layer)
            with tf.device("CPU"):
                expected = tf.nn.conv2d(x, held + 1, 1, "VALID")
            np.testing.assert_allclose(y, expected, rtol=1e-5)
        del layer
    gc.collect()
    y.numpy()

    # A leak for the check to find, to show that it looks.
    for _ in range(10):
        sanitizer.malloc(12347)
    sanitizer.__lsan_do_recoverable_leak_check()
    print("finished")
"""


@absltest.skipUnless(mini.is_supported(), "MINI stands down in this TensorFlow")
class AddressSanitizerTest(absltest.TestCase):
    def test_a_thousand_layers_are_made_and_dropped_cleanly(self):
        toolchain = Path(mini.built("../toolchain/prefix").read_text().strip())
        (runtime,) = toolchain.glob("lib/clang/*/lib/linux/libclang_rt.asan-x86_64.so")
        options = [
            "leak_check_at_exit=0",
            "malloc_context_size=6",
            "symbolize=0",
            # TensorFlow's own libraries do not keep to these.
            "alloc_dealloc_mismatch=0",
            "new_delete_type_mismatch=0",
        ]
        result = mini.run(
            "tests/minimal_device/libmini_asan.so",
            PROGRAM,
            LD_PRELOAD=str(runtime),
            ASAN_OPTIONS=":".join(options),
        )
        self.assertEqual(result.stdout, "finished\n")
        self.assertNotIn("ERROR: AddressSanitizer", result.stderr)
        self.assertNotIn("Too many leaks", result.stderr)

        # Python and TensorFlow have leaks of their own. Ours have the plugin in their stack.
        leaks = [text for text in result.stderr.split("\n\n") if " leak of " in text]
        sizes = [int(leak.split(" leak of ")[1].split()[0]) for leak in leaks]
        self.assertTrue(any(size % 12347 == 0 for size in sizes), result.stderr[-2000:])
        self.assertEmpty([leak for leak in leaks if "libmini" in leak])
