"""What stock TensorFlow can run only through oneDNN, which is on by default on most machines."""

import tensorflow as tf
from absl.testing import absltest

from tests.drop_in.comparison import data, outcome, same_as_stock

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


class OneDnnTest(absltest.TestCase):
    @same_as_stock("", [(n, t) for n in CASES for t in ("float32", "bfloat16", "float16")], True)
    def test_with_onednn(name, dtype):
        return run(name, dtype)
