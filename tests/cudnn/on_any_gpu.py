"""What must hold on any GPU, real or simulated. The reference is stock's CPU in float64."""

import concurrent.futures
import contextlib
import functools

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.python.framework import config

from tensorflow_tenon import _ops, cudnn

CASES = {
    "even": ((2, 7, 6, 3), (3, 3, 3, 5), 1, "SAME"),
    "uneven": ((2, 8, 6, 3), (3, 3, 3, 4), 2, "SAME"),
    "uneven_rows": ((3, 5, 7, 2), (4, 3, 2, 3), [1, 2], "SAME"),
    "uneven_columns": ((1, 7, 5, 2), (3, 2, 2, 3), [1, 2, 1, 1], "SAME"),
    "large_window": ((1, 3, 2, 1), (5, 4, 1, 1), [1], "SAME"),
    "valid_with_rest": ((2, 9, 8, 4), (2, 3, 4, 2), (3, 2), "VALID"),
    "skipped_pixels": ((2, 6, 6, 32), (1, 1, 32, 16), 4, "SAME"),
    "long_stride": ((2, 5, 4, 2), (2, 3, 2, 3), 1000, "SAME"),
    "wide": ((2, 8, 8, 16), (3, 3, 16, 16), 1, "VALID"),
}


def draw(*shapes):
    random = np.random.default_rng(0)
    return [random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]


def with_gradients(conv2d, x, filters, dy, strides, padding):
    with tf.GradientTape() as tape:
        tape.watch([x, filters])
        y = conv2d(x, filters, strides, padding)
    return [y, *tape.gradient(y, [x, filters], dy)]


def on_gpu(function, *arrays, gpu=0):
    with tf.device(f"GPU:{gpu}"):
        return [result.numpy() for result in function(*map(tf.constant, arrays))]


def on_cpu(function, *arrays):
    with tf.device("CPU:0"):
        return [r.numpy() for r in function(*(tf.constant(a, tf.float64) for a in arrays))]


class Case:
    """A convolution and both its gradients, on random values."""

    def __init__(self, x_shape, filter_shape, strides, padding):
        window = {"strides": strides, "padding": padding}
        x, filters = draw(x_shape, filter_shape)
        [y] = on_cpu(lambda x, w: [tf.nn.conv2d(x, w, **window)], x, filters)
        self.arrays = [x, filters, *draw(y.shape)]
        self.ours = functools.partial(with_gradients, cudnn.conv2d, **window)
        stock = functools.partial(with_gradients, tf.nn.conv2d, **window)
        self.expected = on_cpu(stock, *self.arrays)
        # A sum's rounding error scales with the sum of its terms' magnitudes.
        self.magnitudes = on_cpu(stock, *map(np.abs, self.arrays))

    def run(self, wrap=lambda function: function, gpu=0):
        return on_gpu(wrap(self.ours), *self.arrays, gpu=gpu)

    def error(self, results):
        """Returns the largest error, relative to those magnitudes."""
        errors = []
        for result, expected, scale in zip(results, self.expected, self.magnitudes, strict=True):
            assert (result.dtype, result.shape) == (np.float32, expected.shape)
            errors.append(np.max(np.abs(result - expected) / (scale + 1e-30)))
        return np.max(errors)


@contextlib.contextmanager
def tensor_float_32(enabled):
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(enabled)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


@contextlib.contextmanager
def determinism():
    tf.config.experimental.enable_op_determinism()
    try:
        yield
    finally:
        config.disable_op_determinism()


class GpuTestCase(parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.assertNotEmpty(tf.config.list_logical_devices("GPU"), "TensorFlow sees no GPU")
        self.enter_context(tensor_float_32(False))

    def assert_right(self, case, results):
        # TensorFloat-32 would not pass: it keeps 10 bits of each factor.
        self.assertLess(case.error(results), 1e-5)


class AgreementTest(GpuTestCase):
    other_ops_device = "GPU:0"

    @parameterized.named_parameters((name, *case) for name, case in CASES.items())
    def test_values_and_gradients(self, *arguments):
        case = Case(*arguments)
        self.assert_right(case, case.run())
        with tensor_float_32(True):
            self.assertLess(case.error(case.run()), 4e-3)

    @parameterized.parameters("known", "sizes unknown", "rank unknown")
    def test_in_a_function(self, shapes):
        case = Case(*CASES["uneven_rows"])
        known = {"sizes unknown": [None] * 4, "rank unknown": None}
        specs = [tf.TensorSpec(known.get(shapes, array.shape)) for array in case.arrays]
        function = tf.function(lambda x, w, dy: case.ours(x, w, dy), specs, autograph=False)
        self.assert_right(case, on_gpu(function, *case.arrays))
        for output, expected in zip(
            function.get_concrete_function().outputs, case.expected, strict=True
        ):
            self.assertEqual(output.shape, expected.shape if shapes == "known" else [None] * 4)

    def test_gradients_of_gradients(self):
        def second(conv2d, x, filters, dy, ddx, ddfilters):
            with tf.GradientTape(persistent=True) as tape:
                tape.watch([x, filters, dy])
                _, dx, dfilters = with_gradients(conv2d, x, filters, dy, 2, "SAME")
            return tape.gradient(dx, [filters, dy], ddx) + tape.gradient(
                dfilters, [x, dy], ddfilters
            )

        x, filters = (2, 6, 5, 3), (3, 2, 3, 4)
        arrays = draw(x, filters, (2, 3, 3, 4), x, filters)
        results = on_gpu(functools.partial(second, cudnn.conv2d), *arrays)
        expected = on_cpu(functools.partial(second, tf.nn.conv2d), *arrays)
        for result, reference in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, reference, atol=1e-4)

    def test_between_other_ops(self):
        def model(conv2d, device, x, *layers):
            for filters in layers:
                x = conv2d(x, filters, 2, "SAME")
                with tf.device(device):
                    x = tf.tanh(x)
            with tf.device(device):
                loss = tf.reduce_sum(x * x)
                return [loss, *tf.gradients(loss, list(layers))]

        arrays = draw((2, 16, 15, 3), (3, 3, 3, 4), (2, 2, 4, 4), (3, 2, 4, 2))
        ours = tf.function(functools.partial(model, cudnn.conv2d, self.other_ops_device))
        expected = on_cpu(tf.function(functools.partial(model, tf.nn.conv2d, "CPU:0")), *arrays)
        for _ in range(5):
            for result, reference in zip(on_gpu(ours, *arrays), expected, strict=True):
                np.testing.assert_allclose(result, reference, atol=1e-4 * np.abs(reference).max())

    @parameterized.parameters(((0, 4, 4, 2), (0, 2, 2, 3)), ((2, 0, 4, 2), (2, 0, 2, 3)))
    def test_empty_images(self, x_shape, y_shape):
        ours = functools.partial(with_gradients, cudnn.conv2d, strides=2, padding="SAME")
        y, dx, dfilters = on_gpu(ours, *draw(x_shape, (3, 3, 2, 3), y_shape))
        self.assertEqual((y.shape, dx.shape), (y_shape, x_shape))
        np.testing.assert_array_equal(dfilters, np.zeros((3, 3, 2, 3), np.float32), strict=True)

    def test_threads_share_the_handle(self):
        cases = [Case(*arguments) for arguments in CASES.values()] * 4
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            for case, results in zip(cases, pool.map(Case.run, cases), strict=True):
                self.assert_right(case, results)

    def test_determinism_repeats_every_bit(self):
        case = Case(*CASES["wide"])
        with determinism():
            first, *later = [case.run() for _ in range(4)]
        self.assert_right(case, first)
        for results in later:
            for result, expected in zip(results, first, strict=True):
                np.testing.assert_array_equal(result, expected)


class BadInputTest(GpuTestCase):
    @parameterized.parameters(
        ((4, 4, 2), (1, 1, 2, 3), "SAME", "rank 4"),
        ((1, 4, 4, 2), (1, 2, 3), "SAME", "rank 4"),
        ((1, 4, 4, 4), (1, 1, 2, 3), "SAME", "x has 4 channels, but filters take 2"),
        ((1, 4, 4, 2), (0, 1, 2, 3), "SAME", "filters must not be empty"),
        ((1, 4, 4, 2), (1, 5, 2, 3), "VALID", "a window of 5 does not fit an axis of 4"),
        ((0, 2**31, 1, 1), (1, 1, 1, 1), "SAME", "32-bit limit"),
        ((0, 1, 2**31 - 1, 1), (2, 2, 1, 1), "SAME", "a padded axis .* 32-bit limit"),
    )
    def test_shapes(self, x_shape, filter_shape, padding, message):
        arrays = draw(x_shape, filter_shape)
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, message):
            cudnn.conv2d(*arrays, 1, padding)
        with self.assertRaisesRegex(ValueError, message):
            tf.function(cudnn.conv2d, autograph=False)(*arrays, 1, padding)

    def test_an_output_too_large_is_refused_before_it_is_allocated(self):
        message = r"the output has shape \[1,1024,1024,2048\], beyond cuDNN's 32-bit limit"
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, message):
            cudnn.conv2d(*draw((1, 1024, 1024, 1), (1, 1, 1, 2048)), 1, "SAME")

    @parameterized.parameters(
        ((1, 4, 4), [1, 1], "x must have rank 4"),
        ((1, 4, 5, 1), [1, 1], r"the output's shape \[1,4,5,1\], but has \[1,4,4,1\]"),
        ((1, 4, 4, 1), [1], "strides must have 2 values"),
        ((1, 4, 4, 1), [1, 0], "a stride is 0"),
        # An empty batch counts as one image, so these need no memory.
        ((0, 2**16, 2**15, 1), [1, 1], "x has shape .* 32-bit limit"),
        ((0, 2**16 - 1, 2**15, 1), [1, 1], "x with its uneven padding .* 32-bit limit"),
    )
    def test_arguments_of_a_raw_gradient_op(self, x_shape, strides, message):
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, message):
            _ops.library().tenon_cudnn_conv2d_backprop_input(
                *draw((2, 2, 1, 1), (1, 4, 4, 1), x_shape), strides=strides, padding="SAME"
            )
