"""What stock TensorFlow does for CPU nodes alone: oneDNN's kernels, and some Grappler rules."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.python.framework import op_def_registry

from tests.drop_in.comparison import assert_same, compare, data, outcome, same_as_stock, submit

nn = tf.nn
IMAGE, VOLUME = (2, 6, 6, 4), (1, 5, 5, 5, 4)

# Each has the shapes of its inputs, and a function of them.
CASES = {
    "conv2d": ([IMAGE, (2, 2, 4, 2)], lambda x, w: nn.conv2d(x, w, 1, "SAME")),
    "dilated": ([IMAGE, (2, 2, 4, 2)], lambda x, w: nn.conv2d(x, w, 1, "SAME", dilations=2)),
    "grouped": ([IMAGE, (2, 2, 2, 4)], lambda x, w: nn.conv2d(x, w, 1, "SAME")),
    "padded": (
        [IMAGE, (2, 2, 4, 2)],
        lambda x, w: nn.conv2d(x, w, 2, [[0, 0], [1, 2], [0, 1], [0, 0]], dilations=2),
    ),
    "channels_first": ([IMAGE, (2, 2, 6, 2)], lambda x, w: nn.conv2d(x, w, 1, "SAME", "NCHW")),
    "conv3d": ([VOLUME, (2, 2, 2, 4, 2)], lambda x, w: nn.conv3d(x, w, [1] * 5, "SAME")),
    "conv3d_dilated": (
        [VOLUME, (2, 2, 2, 4, 2)],
        lambda x, w: nn.conv3d(x, w, [1] * 5, "SAME", dilations=[1, 2, 2, 2, 1]),
    ),
    "conv3d_grouped": ([VOLUME, (2, 2, 2, 2, 4)], lambda x, w: nn.conv3d(x, w, [1] * 5, "SAME")),
    "depthwise": (
        [IMAGE, (2, 2, 4, 2)],
        lambda x, w: nn.depthwise_conv2d(x, w, [1] * 4, "SAME"),
    ),
    "depthwise_dilated": (
        [IMAGE, (2, 2, 4, 1)],
        lambda x, w: tf.compat.v1.nn.depthwise_conv2d_native(
            x, w, [1] * 4, "SAME", dilations=[1, 2, 2, 1]
        ),
    ),
    "depthwise_uneven_strides": (
        [IMAGE, (2, 2, 4, 1)],
        lambda x, w: nn.depthwise_conv2d(x, w, [1, 1, 2, 1], "SAME"),
    ),
    "max_pool": ([IMAGE], lambda x: nn.max_pool2d(x, 2, 2, "SAME")),
    "max_pool_first": ([IMAGE], lambda x: nn.max_pool2d(x, 2, 2, "SAME", "NCHW")),
    "max_pool3d": ([VOLUME], lambda x: nn.max_pool3d(x, 2, 2, "SAME")),
    "avg_pool": ([IMAGE], lambda x: nn.avg_pool2d(x, 2, 2, "SAME")),
    "avg_pool3d": ([VOLUME], lambda x: nn.avg_pool3d(x, 2, 2, "SAME")),
    "bias_first": ([IMAGE, (6,)], lambda x, b: nn.bias_add(x, b, "NCHW")),
    "batch_norm": (
        [IMAGE],
        lambda x: tf.compat.v1.nn.fused_batch_norm(x, data(4), data(4))[0],
    ),
    "products": ([(2, 3, 3)], lambda x: nn.softmax(tf.einsum("bij,bkj->bik", x, x @ x))),
}


def run(name, dtype):
    shapes, function = CASES[name]
    inputs = [tf.cast(data(*shape), dtype) for shape in shapes]

    def gradient(index):
        with tf.GradientTape() as tape:
            tape.watch(inputs[index])
            y = function(*inputs)
            loss = y * tf.cast(data(*y.shape, seed=1), dtype)
        return tape.gradient(loss, inputs[index])

    results = [outcome(function, *inputs), outcome(tf.function(function, autograph=False), *inputs)]
    return results + [outcome(gradient, index) for index in range(len(inputs))]


def old_matmul(compiled):
    """The first version of this op has no tuned kernel, and has one in oneDNN."""

    def step(x, w):
        return tf.raw_ops.BatchMatMul(x=x, y=w)

    inputs = [tf.constant(data(*shape)) for shape in ((2, 5, 6), (2, 6, 7))]
    return (tf.function(step) if compiled else step)(*inputs)


def fused_with_a_head(name):
    shapes, function = CASES[name]
    return outcome(tf.function(lambda *x: tf.tanh(function(*x))), *(data(*s) for s in shapes))


def powers():
    return tf.function(lambda x: [x**3.0, tf.sinh(tf.math.asinh(x))])(np.abs(data(64)))


def _has_onednn():
    return op_def_registry.get("_MklNativeConv3D") is not None


class OneDnnTest(parameterized.TestCase):
    @same_as_stock("", [(name, "float32") for name in CASES], [True])
    def test_with_onednn(name, dtype):
        return run(name, dtype)

    @parameterized.product(dtype=["bfloat16", "float16"], onednn=[False, True])
    def test_16_bits_work_wherever_stocks_do(self, dtype, onednn):
        """Which forms stock has depends on the CPU. Those that only Tenon has match float32."""
        for name in CASES:
            futures = [
                submit(True, run, name, dtype, onednn=onednn),
                submit(False, run, name, dtype, onednn=onednn),
                submit(False, run, name, "float32", onednn=True),
            ]
            for actual, stock, wide in zip(*(f.result()[0] for f in futures), strict=True):
                if isinstance(stock, str) and not isinstance(actual, str):
                    if isinstance(wide, str):
                        continue  # Such as a grouped gradient, in a TensorFlow without oneDNN.
                    stock = wide.astype(actual.dtype)
                assert_same(actual, stock, exact=False, where=name)

    @parameterized.parameters(False, True)
    def test_the_host_route_takes_onednns_kernels(self, compiled):
        if not _has_onednn():
            self.skipTest("this TensorFlow was built without oneDNN")
        trace = compare(old_matmul, compiled, on_device="_MklBatchMatMul", onednn=True)
        self.assertEqual(trace.routes("_MklBatchMatMul"), {"host"})
        self.assertEmpty(trace.routes("BatchMatMul"))
        compare(old_matmul, compiled, on_device="BatchMatMul", onednn=False)

    def test_a_convolution_that_is_stocks_says_so(self):
        op = "DepthwiseConv2dNative"
        trace = compare(fused_with_a_head, "depthwise_uneven_strides", on_device=op, onednn=True)
        self.assertEqual(trace.routes(op), {"host"})

    def test_grapplers_rules_for_the_cpu_apply(self):
        trace = compare(powers, on_device="_TenonFused _UnaryOpsComposition")
        self.assertEmpty(trace.routes("Pow"))
