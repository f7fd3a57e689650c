"""Matmuls and convolutions that are large enough for Winograd's inner product, with weights in
variables, and the residuals that a convolution overwrites."""

import pathlib
import re

import numpy as np
from absl.testing import parameterized

from tests.graph.graph_runs import check, normals, on_tenon, untraced, with_gradients
from tests.support import accuracy, processes


def _has_inner_product():
    cpu = pathlib.Path("/proc/cpuinfo").read_text()
    family = re.search(r"cpu family\s*: (\d+)", cpu)
    return "AuthenticAMD" in cpu and "avx512f" in cpu and int(family[1]) >= 26


def dense(tf, x, w):
    return tf.nn.gelu(x @ w + 1)


def siblings(tf, x, q, k, v):
    return x @ q, x @ k + 1, tf.matmul(x, v, transpose_b=True)


def trained(tf, x, w):
    return with_gradients(tf, x @ w / 16, x, w)


def strided(tf, x, w):
    return tf.nn.relu(tf.nn.conv2d(x, w, 2, "SAME"))


def same(tf, x, w):
    return tf.nn.conv2d(x, w, 1, "SAME")


def volumes(tf, x, w):
    return tf.nn.conv3d(x, w, [1] * 5, "SAME")


def gram(tf, x):
    return tf.exp(tf.matmul(x, x, transpose_b=True) / 256)


def calls(program, x, weights, dtype="float32"):
    """Returns the results of three calls, over which the weights come to be cached."""
    import tensorflow as tf

    variables = [tf.Variable(w.astype(dtype)) for w in weights]
    function = tf.function(lambda x: program(tf, x, *variables), autograph=False)
    return [[y.numpy() for y in tf.nest.flatten(function(x.astype(dtype)))] for _ in range(3)]


class InnerProductTest(parameterized.TestCase):
    @parameterized.parameters(
        (dense, [(3, 50, 400), (400, 300)]),
        (dense, [(50, 400), (400, 300)]),
        (siblings, [(130, 256), (256, 256), (256, 40), (100, 256)]),
        (trained, [(600, 200), (200, 260)]),
        (strided, [(2, 15, 14, 48), (3, 3, 48, 136)]),
        (same, [(1, 14, 14, 200), (1, 1, 200, 260)]),
        (same, [(1, 14, 14, 144), (3, 3, 144, 160)], 16),
        (volumes, [(1, 8, 16, 16, 64), (3, 3, 3, 64, 128)], 16),
        (same, [(1, 17, 17, 128), (1, 7, 128, 192)], 16),
        (same, [(9, 28, 28, 128), (3, 3, 128, 130)], 16),
    )
    def test_results_are_stock_s_on_every_call(self, program, shapes, times=4):
        x, *weights = normals(*shapes)
        first, *later = on_tenon(calls, program, x, weights)
        stock = processes.on_stock(calls, program, x, weights)[0]
        exact = processes.on_stock(calls, program, x, weights, "float64")[0]
        for ours, *references in zip(first, stock, exact, strict=True):
            accuracy.assert_as_accurate(ours, *references, times=times)
        for results in later:
            for ours, earlier in zip(results, first, strict=True):
                np.testing.assert_array_equal(ours, earlier)

    def test_it_runs_where_it_is_faster_unless_it_is_turned_off(self):
        x, w = normals((130, 256), (256, 256))
        off = processes.worker(TENON="on", TENON_WINOGRAD="off", TF_NUM_INTRAOP_THREADS="3")
        direct = off.submit(calls, dense, x, [w]).result()
        differs = not np.array_equal(on_tenon(calls, dense, x, [w]), direct)
        self.assertEqual(differs, _has_inner_product())

    def test_a_matrix_times_its_transpose_is_symmetric(self):
        (y,) = on_tenon(calls, gram, *normals((1024, 256)), [])[0]
        np.testing.assert_array_equal(y, y.T)

    def test_one_hot_rows_pick_weights_exactly(self):
        (w,) = normals((500, 300))
        picks = np.arange(150) * 3
        for q, *_ in on_tenon(calls, siblings, np.eye(500)[picks], [w, w, w.T.copy()]):
            np.testing.assert_array_equal(q, w[picks])


def residuals(tf, x, thin, w, reads_again=False):
    first = y = tf.tanh(x)
    for i in range(3):
        y = tf.nn.relu(tf.nn.conv2d(thin, w[i], 1, "SAME") + y)
    return tf.reduce_max(y * first if reads_again else y, 0)


def read_again(tf, *inputs):
    return residuals(tf, *inputs, reads_again=True)


class ResidualTest(parameterized.TestCase):
    @parameterized.product(
        sizes=[
            (1, 14, 96, 512),
            (1, 14, 400, 512),
            (1, 3, 384, 1400),
            (40, 14, 64, 128),
            (2, 9, 32, 3),
        ],
        program=[residuals, read_again],
    )
    def test_results_are_stock_s(self, sizes, program):
        batch, side, channels, features = sizes
        image = (batch, side, side)
        x, thin, w = normals((*image, features), (*image, channels), (3, 1, 1, channels, features))
        thin[0, 1, ::2, 4:] = 0  # Such pixels are summed apart from the others.
        check(program, x, thin, w)

    def test_a_convolution_overwrites_its_residual(self):
        x, thin, w = normals((1, 14, 14, 512), (1, 14, 14, 96), (3, 1, 1, 96, 512))
        worker = processes.worker(TENON="on", TENON_DUMP="on", TF_NUM_INTRAOP_THREADS="3")
        _, dump = worker.submit(untraced, residuals, [x, thin, w]).result()
        self.assertEqual(max(map(int, re.findall(r"workspace of (\d+) bytes", dump))), x.nbytes)
