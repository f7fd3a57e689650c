"""Convolutions of every kind in graphs: batch norm, layouts, dilation, groups and chains."""

import functools
from pathlib import Path

import numpy as np
from absl.testing import parameterized

from tests.graph.graph_runs import check, normals, on_tenon, run, untraced
from tests.support import processes

_PLUMBING = {"Identity", "_Arg", "_EagerConst", "_Retval", "_Send"}


def batch_norm(tf, x, vectors, version="V3", training=False, rate=1.0, first=False):
    """Returns the result and the moving statistics. Stock has no such op for float64."""
    scale, offset, mean, variance = tf.unstack(vectors)
    variance = tf.abs(variance)
    if x.dtype == tf.float32:
        layout = ["NHWC", "NDHWC", "NCHW"][2 if first else x.shape.rank - 4]
        moving = {"mean": mean, "variance": variance, "exponential_avg_factor": rate}
        if training and rate == 1:
            moving = {"mean": [], "variance": []}
        op = getattr(tf.raw_ops, "FusedBatchNorm" + version)
        options = {"epsilon": 0.01, "is_training": training, "data_format": layout}
        return op(x=x, scale=scale, offset=offset, **moving, **options)[:3]
    x = tf.transpose(x, [0, 2, 3, 1]) if first else x
    own = tf.nn.moments(x, list(range(x.shape.rank - 1))) if training else (mean, variance)
    y = tf.nn.batch_normalization(x, *own, offset, scale, 0.01)
    if training:
        count = np.prod(x.shape[:-1])
        mean += rate * (own[0] - mean)
        variance += rate * (own[1] * count / (count - 1) - variance)
    return tf.transpose(y, [0, 3, 1, 2]) if first else y, mean, variance


def normalized(options, tf, x, vectors):
    results = batch_norm(tf, x, vectors, **options)
    return results, tf.gradients(tf.sin(results[0]), [x, vectors])


def old_unit(tf, x, w, vectors):
    return tf.nn.relu(batch_norm(tf, tf.nn.conv2d(x, w, 1, "SAME"), vectors)[0])


def upsampled(filters, stride, tf, x, bias, residual):
    """The filters are constants, as steady as a variable that nothing writes."""
    y = tf.nn.conv_transpose(x, tf.constant(filters, x.dtype), residual.shape, stride)
    return tf.nn.relu(tf.nn.bias_add(y, bias) + residual)


def exported(tf, x, w, bias):
    """Channels first, with a transpose on each side of each convolution."""
    x = tf.transpose(x, [0, 3, 1, 2])
    for _ in range(2):
        y = tf.transpose(tf.nn.conv2d(tf.transpose(x, [0, 2, 3, 1]), w, 1, "SAME"), [0, 3, 1, 2])
        x = tf.nn.relu(y + bias[:, None, None] + x)
    return tf.transpose(x, [0, 2, 3, 1])


def in_either_order(tf, x, y):
    x, y = (tf.transpose(t, [0, 3, 1, 2]) for t in (x, y))
    joined = tf.concat([tf.tanh(x), x * y], 1)
    padded = tf.pad(joined, [[0, 0], [1, 0], [0, 2], [3, 1]])
    mixed = x + tf.reshape(tf.transpose(y, [0, 2, 3, 1]), tf.shape(x))
    return padded, tf.reduce_mean(joined, [2, 3]), tf.reduce_max(joined, 2, True), mixed


def first_or_last(first, rank, tf, x, w, depthwise, vectors):
    """One network in both layouts. Its inputs and results have their channels last."""
    layout = ["NHWC", "NCHW", "NDHWC", "NCDHW"][first + 2 * (rank == 5)]
    y = tf.transpose(x, [0, rank - 1, *range(1, rank - 1)]) if first else x
    y = tf.nn.convolution(y, w, [2, 1, 1][: rank - 2], "SAME", layout)
    y = tf.nn.bias_add(y, vectors[0], layout)
    y = tf.nn.max_pool(y, [2, 3, 2][: rank - 2], 1, "VALID", layout)
    if rank == 4:
        pads = [[0, 0], [0, 0], [1, 2], [0, 1]] if first else [[0, 0], [1, 2], [0, 1], [0, 0]]
        y = tf.nn.depthwise_conv2d(y, depthwise, [1] * 4, pads, layout)
        y = batch_norm(tf, y, vectors, training=True, first=first)[0]
    y = tf.nn.avg_pool(y, 2, [1, 2, 1][: rank - 2], "SAME", layout)
    y = tf.transpose(y, [0, *range(2, rank), 1]) if first else y
    return y, tf.gradients(tf.sin(y), [x, w, vectors])


def dilated(tf, x, w):
    y = tf.nn.convolution(x, w, padding="SAME", dilations=[2, 3])
    return y, tf.gradients(tf.sin(y), [x, w])


def dilated_signals(dilation, padding, tf, x, w):
    y = tf.nn.convolution(x, w, padding=padding, dilations=dilation)
    return y, tf.gradients(tf.sin(y), [x, w])


def dilated_depthwise(dilations, padding, tf, x, w):
    y = tf.nn.depthwise_conv2d(x[..., 1:], w, [1] * 4, padding, dilations=dilations)
    return tf.nn.relu6(tf.nn.bias_add(y, tf.reshape(w[0, 0], [-1])))


def other_blocks(tf, x, w):
    """Puts a depthwise convolution between ops that are not each other's inverse."""
    phases = tf.space_to_batch(x, [2, 3], [[1, 2], [0, 1]])
    y, same = (tf.nn.depthwise_conv2d(phases, w, [1] * 4, p) for p in ("VALID", "SAME"))
    uncut = [[0, 0], [0, 0]]
    wider = tf.space_to_batch(x[..., :4], [2, 3, 1], [[1, 2], [0, 1], [1, 0]])
    return [
        tf.batch_to_space(tf.nn.depthwise_conv2d(wider, w, [1] * 4, "VALID"), [2, 3], uncut),
        *(tf.batch_to_space(y, blocks, uncut) for blocks in ([3, 2], [2, 1], [1, 3], [2, 3])),
        tf.batch_to_space(y, [2, 3], [[1, 0], [2, 1]]),
        tf.batch_to_space(same, [2, 3], uncut),
    ]


def grouped(apart, tf, x, w):
    count = x.shape[-1] // w.shape[2]
    pairs = zip(tf.split(x, count, 3), tf.split(w, count, 3), strict=True) if apart else [(x, w)]
    y = tf.concat([tf.nn.conv2d(*pair, [2, 1], "SAME") for pair in pairs], 3)
    return y, tf.gradients(tf.sin(y), [x, w])


def on_any_batch(tf, x, w, depthwise):
    x, w, depthwise = (tf.ensure_shape(t, [None] * 4) for t in (x, w, depthwise))
    y = tf.nn.conv2d(x, w, 1, "VALID")
    others = (
        tf.nn.depthwise_conv2d(x, depthwise, [1] * 4, "VALID"),
        tf.nn.max_pool(x, 2, 2, "VALID"),
    )
    return y, tf.gradients(tf.tanh(y), [x, w]), [tf.tanh(other) for other in others]


def pooled_volume(tf, x):
    return tf.gradients(tf.sin(tf.nn.max_pool3d(x, 2, 2, "SAME")), x)


def pooled_plane(as_volume, tf, x):
    if as_volume:
        return tf.gradients(tf.nn.max_pool3d(x[:, None], (1, 2, 2), (1, 2, 2), "SAME"), x)
    return tf.gradients(tf.nn.max_pool2d(x, 2, 2, "SAME"), x)


def block(stride, taps, padding, fetch, tf, x):
    """Expands, filters and projects. Its weights are constants, and so are packed ahead."""
    shapes = (1, 1, 8, 48), (taps, taps, 48, 1), (1, 1, 48, 8), (3, 48)
    expand, depthwise, project, terms = (tf.cast(w / 3, x.dtype) for w in normals(*shapes))
    wide = tf.nn.relu6(tf.nn.conv2d(x, expand, 1, "SAME") * terms[0] + terms[1])
    y = tf.nn.depthwise_conv2d(wide, depthwise, [1, stride, stride, 1], padding)
    y = tf.nn.conv2d(tf.nn.relu(y + terms[2]), project, 1, "SAME")
    y = y + x if y.shape == x.shape else y
    return (y, wide) if fetch else y


_ACTIVATIONS = {
    "swish": lambda tf, x: x * tf.sigmoid(x),
    "hard_swish": lambda tf, x: x * tf.nn.relu6(x + 3) / 6,
    "gelu": lambda tf, x: tf.nn.gelu(x, approximate=True),
    "leaky": lambda tf, x: tf.nn.leaky_relu(x, 0.1),
}


def activated_and_pooled(activation, pool, taps, padding, fetch, tf, x):
    w = tf.cast(normals((3, 3, 3, 32))[0] / 5, x.dtype)
    linear = tf.nn.conv2d(x, w, 1, "SAME") + w[0, 0, 0]
    y = getattr(tf.nn, pool)(_ACTIVATIONS[activation](tf, linear), taps, 2, padding)
    return (y, tf.square(linear)) if fetch else y


def padded_and_pooled(pads, tf, x):
    w = tf.cast(normals((3, 3, 3, 32))[0] / 5, x.dtype)
    y = tf.pad(tf.nn.conv2d(x, w, 1, "SAME") - 2, [[0, 0], *pads, [0, 0]])
    return tf.nn.max_pool(y, 3, 2, "VALID")


def rectified_and_pooled(taps, padding, tf, x):
    y = tf.nn.max_pool(tf.nn.relu(tf.nn.bias_add(x, tf.zeros_like(x[0, 0, 0]))), taps, 2, padding)
    bias = next(op for op in x.graph.get_operations() if op.type == "BiasAdd").inputs[1]
    return tf.gradients(y, [x, bias], tf.cos(tf.cumsum(tf.ones_like(y), 2)))


def stem(tf, x):
    first, second = (tf.cast(w / 5, x.dtype) for w in normals((3, 3, 3, 12), (3, 2, 6, 10)))
    y = tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME"))
    return tf.nn.conv2d(y, second, [2, 1], [[0, 0], [2, 1], [0, 1], [0, 0]])


def _peak_of_block():
    import tensorflow as tf

    x = tf.constant(normals((4, 128, 128, 8))[0])
    before = tf.config.experimental.get_memory_info("TENON:0")["current"]
    tf.config.experimental.reset_memory_stats("TENON:0")
    tf.function(lambda x: block(1, 3, "SAME", False, tf, x), autograph=False)(x)
    return (tf.config.experimental.get_memory_info("TENON:0")["peak"] - before) / x.numpy().nbytes


def _routes(program, inputs):
    import tensorflow_tenon

    with tensorflow_tenon.trace() as trace:
        values = run(program, inputs).values
    return values, {r.op for r in trace.ops if r.route == "host"} - _PLUMBING


class BatchNormTest(parameterized.TestCase):
    @parameterized.product(version=["", "V2", "V3"], training=[False, True], rate=[1.0, 0.1])
    def test_with_its_gradient(self, version, training, rate):
        options = {"version": version, "training": training, "rate": rate}
        x, vectors = normals((3, 5, 7, 19), (4, 19))
        calls = check(functools.partial(normalized, options), x + 3, vectors, scale=10)
        self.assertEmpty([op for op in calls if "BatchNorm" in op])

    def test_of_volumes(self):
        program = functools.partial(normalized, {"training": True})
        calls = check(program, *normals((2, 3, 5, 7, 6), (4, 6)), scale=10)
        self.assertEmpty([op for op in calls if "BatchNorm" in op])

    def test_in_inference_it_is_an_epilogue(self):
        calls = check(old_unit, *normals((2, 9, 9, 5), (3, 3, 5, 7), (4, 7)), scale=8)
        self.assertEqual((calls["_TenonConv2D"], "FusedBatchNormV3" in calls), (1, False))

    def test_with_onednn_too(self):
        inputs = normals((2, 9, 9, 5), (3, 3, 5, 7), (4, 7))
        worker = processes.worker(TENON="on", TF_ENABLE_ONEDNN_OPTS="1")
        values, calls, _ = worker.submit(run, old_unit, inputs).result()
        self.assertEmpty([op for op in calls if "BatchNorm" in op])
        np.testing.assert_array_equal(values, on_tenon(run, old_unit, inputs).values)


class KindsTest(parameterized.TestCase):
    def assertSame(self, program, reference, inputs):
        """For a program that stock runs only with oneDNN or XLA, if at all."""
        values, on_host = on_tenon(_routes, program, inputs)
        expected = processes.on_stock(run, reference, inputs).values
        for ours, stocks in zip(values, expected, strict=True):
            np.testing.assert_allclose(ours, stocks, atol=1e-4 * np.abs(stocks).max(), strict=True)
        return on_host

    def test_transposes_between_layouts_cancel(self):
        calls = check(exported, *normals((2, 9, 11, 8), (3, 3, 8, 8), (8,)), scale=8)
        self.assertEqual({op: calls[op] for op in set(calls) - _PLUMBING}, {"_TenonConv2D": 2})

    def test_ops_work_in_the_order_of_memory(self):
        check(in_either_order, *normals((2, 9, 11, 8), (2, 9, 11, 8)))

    @parameterized.parameters(4, 5)
    def test_channels_first(self, rank):
        sizes = [9, 11, 6][: rank - 2]
        inputs = normals((2, *sizes, 3), (*[3] * (rank - 2), 3, 8), (3, 3, 8, 1), (4, 8))
        first, last = (functools.partial(first_or_last, first, rank) for first in (True, False))
        self.assertEmpty(self.assertSame(first, last, inputs))
        calls = on_tenon(run, first, inputs).calls
        self.assertContainsSubset(["MaxPoolGrad" if rank == 4 else "MaxPool3DGrad"], calls)
        self.assertNotIn("Transpose", calls)

    @parameterized.parameters(
        ((2, 5, 7, 9), 3, 2, 20),
        ((2, 5, 7, 16), 3, 2, 3),  # By patches.
        ((4, 16, 16, 128), 4, 2, 128),  # By Winograd's algorithm.
        ((4, 16, 16, 128), 3, 1, 128),
        ((2, 3, 4, 5, 8), 3, 2, 20),
    )
    def test_a_transposed_convolution_has_an_epilogue(self, shape, taps, stride, channels):
        sizes = [size * stride for size in shape[1:-1]]
        filters, *inputs = normals(
            (*[taps] * len(sizes), channels, shape[-1]),
            shape,
            (channels,),
            (shape[0], *sizes, channels),
        )
        program = functools.partial(upsampled, filters, stride)
        times = 16 if channels == 128 else 4  # Only Winograd's algorithm may round more.
        calls = check(program, *inputs, scale=taps * shape[-1] ** 0.5, times=times)
        op = "Conv2DBackpropInput" if len(sizes) == 2 else "Conv3DBackpropInputV2"
        self.assertEqual({op: calls[op] for op in set(calls) - _PLUMBING}, {"_Tenon" + op: 1})

    @parameterized.parameters((1, 0.5), (3, np.nan))
    def test_a_transposed_convolution_with_gaps_or_a_nan(self, taps, weight):
        filters, *inputs = normals((taps, taps, 20, 9), (2, 5, 7, 9), (20,), (2, 10, 14, 20))
        filters[0, 0, 3, 4] = weight
        check(functools.partial(upsampled, filters, 2), *inputs, scale=10)

    def test_dilation(self):
        inputs = normals((2, 13, 14, 5), (3, 3, 5, 7))
        check(dilated, *inputs, scale=10)
        self.assertEmpty(on_tenon(_routes, dilated, inputs)[1])

    @parameterized.parameters(
        ((3, 61, 5), 3, 4, "SAME"),
        ((1, 60, 19), 2, 5, "VALID"),
        ((2, 40, 8), 5, 7, "VALID"),
        ((3, 900, 128), 3, 2, "SAME"),  # By Winograd's algorithm.
    )
    def test_dilated_signals_are_not_rearranged(self, shape, taps, dilation, padding):
        x, w = normals(shape, (taps, shape[2], shape[2] + 2))
        program = functools.partial(dilated_signals, dilation, padding)
        check(program, x, w / shape[2], times=16, scale=10)
        self.assertEmpty(on_tenon(_routes, program, (x, w))[1])
        worker = processes.worker(TENON="on", TENON_DUMP="on")
        _, plans = worker.submit(untraced, program, [x, w]).result()
        self.assertRegex(plans, rf"Conv2D: .* float\[{shape[0]},\d+,{dilation},{shape[2] + 2}\]")
        self.assertRegex(plans, rf"BackpropInput: .* float\[{shape[0]},\d+,{dilation},{shape[2]}\]")
        self.assertRegex(plans, rf"BackpropFilter: .* float\[{taps},1,{shape[2]},")

    def test_dilated_signals_with_a_filter_that_is_not_finite(self):
        x, w = normals((3, 61, 5), (3, 5, 7))
        w[0, 1, 2] = np.inf
        program = functools.partial(dilated_signals, 4, "SAME")
        ours, stocks = (side(run, program, (x, w)) for side in (on_tenon, processes.on_stock))
        self.assertIn("Conv2DBackpropInput", ours.host_ops)
        for arrays in zip(ours.values, stocks.values, strict=True):
            np.testing.assert_allclose(*arrays, atol=1e-3, strict=True)

    @parameterized.parameters(
        ((2, 13, 14, 20), (3, 3, 19, 1), [2, 3], "SAME"),
        ((1, 12, 12, 17), (3, 2, 16, 2), [2, 2], "VALID"),
        ((3, 5, 7, 9), (2, 3, 8, 1), [12, 18], "SAME"),
        ((2, 1, 50, 6), (1, 5, 5, 1), [1, 4], "SAME"),
    )
    def test_dilated_depthwise_is_one_step(self, shape, filter_shape, dilations, padding):
        program = functools.partial(dilated_depthwise, dilations, padding)
        calls = check(program, *normals(shape, filter_shape), scale=4)
        self.assertIn("_TenonDepthwiseConv2dNative", calls)
        self.assertNoCommonElements(calls, ["SpaceToBatchND", "BatchToSpaceND"])

    def test_blocks_that_are_no_dilation(self):
        check(other_blocks, *normals((2, 13, 14, 5), (3, 3, 5, 1)), scale=4)

    @parameterized.parameters((8, 3, 5), (3, 8, 16), (20, 1, 1), (5, 1, 3))
    def test_groups(self, count, channels, features):
        inputs = normals((3, 9, 7, count * channels), (3, 5, channels, count * features))
        programs = (functools.partial(grouped, apart) for apart in (False, True))
        self.assertEmpty(self.assertSame(*programs, inputs))

    @parameterized.product(onednn=["0", "1"], channels=[8, 4])
    def test_no_images(self, onednn, channels):
        inputs = normals((0, 5, 5, 8), (3, 3, channels, 6), (3, 3, 8, 1))
        worker = processes.worker(TENON="on", TF_ENABLE_ONEDNN_OPTS=onednn)
        y, dx, dw, *_ = worker.submit(run, on_any_batch, inputs, "float32", False).result().values
        self.assertEqual((y.shape, dx.shape), ((0, 3, 3, 6), (0, 5, 5, 8)))
        np.testing.assert_array_equal(dw, np.zeros_like(inputs[1]), strict=True)

    @parameterized.parameters("0", "1")
    def test_ties_in_a_volume_go_as_on_stock(self, onednn):
        inputs = [np.round(normals((2, 4, 5, 6, 3))[0])]
        ours, stocks = (
            processes.worker(TENON=mode, TF_ENABLE_ONEDNN_OPTS=onednn)
            .submit(run, pooled_volume, inputs)
            .result()
            for mode in ("on", "off")
        )
        self.assertIn("MaxPool3DGrad", ours.calls)
        np.testing.assert_allclose(ours.values, stocks.values, atol=1e-6)

    @parameterized.parameters(("0", True), ("1", False))
    def test_nans_in_a_volume_go_as_without_onednn(self, onednn, like_a_volume):
        x, noise = np.round(normals(*2 * [(2, 6, 7, 9)]))
        x[noise > 1] = np.nan
        ours, stocks = (
            processes.worker(TENON=mode, TF_ENABLE_ONEDNN_OPTS=setting)
            .submit(run, functools.partial(pooled_plane, as_volume), [x])
            .result()
            for mode, setting, as_volume in [("on", onednn, True), ("off", "0", like_a_volume)]
        )
        self.assertIn("MaxPool3DGrad", ours.calls)
        np.testing.assert_array_equal(ours.values, stocks.values)


def convolved_and_pooled(stride, padding, pool, tf, x, w):
    y = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, w, stride, padding)), pool, pool, "VALID")
    return tf.gradients(y, [x, w])


class MaxPoolGradientTest(parameterized.TestCase):
    @parameterized.product(taps=[2, 3], padding=["SAME", "VALID"], channels=[5, 16])
    def test_ties_and_nans_go_as_on_stock(self, taps, padding, channels):
        x = np.round(normals((2, 9, 12, channels))[0])
        x[0, 2, 2], x[0, 5, 7], x[1, 3, 3] = np.nan, np.nan, np.inf
        calls = check(functools.partial(rectified_and_pooled, taps, padding), x, scale=50)
        self.assertEqual((calls["_TenonPoolArgMax"], calls["MaxPoolGrad"]), (1, 1))

    @parameterized.parameters((1, "VALID", 2, 3), (2, "SAME", 2, 3), (1, "SAME", 3, 4))
    def test_the_convolution_before_it_skips_its_zeros_on_avx2(self, stride, padding, pool, taps):
        if "avx2" not in Path("/proc/cpuinfo").read_text().split():
            self.skipTest("needs AVX2")
        # Direct sums of integers are exact. Winograd's gradients, which the first case would
        # otherwise take, are not.
        inputs = [np.round(2 * x) for x in normals((48, 13, 13, 32), (taps, taps, 32, 64))]
        program = functools.partial(convolved_and_pooled, stride, padding, pool)
        tenon = processes.worker(TENON="on", TENON_ISA="avx2", TF_NUM_INTRAOP_THREADS="3")
        exact = processes.on_stock(run, program, inputs, "float64").values
        profiled = tenon.submit(run, program, inputs).result()
        self.assertEmpty(profiled.host_ops - _PLUMBING)
        in_slices, _ = tenon.submit(untraced, program, inputs).result()
        for actual, expected in zip(profiled.values + in_slices, exact * 2, strict=True):
            np.testing.assert_array_equal(actual, expected)


def branches(activation, tf, x):
    shapes = (1, 1, 16, 5), (3, 3, 16, 24), (3, 3, 16, 17), (5, 1, 8, 6)
    filters = [tf.constant(w / 8, x.dtype) for w in normals(*shapes)]
    parts = [tf.nn.conv2d(x, w, 1, "SAME") + w[0, 0, 0] for w in filters]
    return tf.concat([getattr(tf.nn, activation)(part) for part in parts], -1)


class ConcatenationTest(parameterized.TestCase):
    @parameterized.product(
        activation=["relu", "relu6"],
        shape=[(1, 30, 27, 16), (24, 36, 34, 16)],
        odd=[0, 200, np.nan],
    )
    def test_convolutions_write_their_own_channels(self, activation, shape, odd):
        (x,) = normals(shape)
        x[-1, 9, 9, 2] = odd  # Winograd's algorithm then leaves some pixels, or all.
        calls = check(functools.partial(branches, activation), x, times=16, scale=400)
        self.assertCountEqual(set(calls) - _PLUMBING, ["_TenonConv2D"])


class ChainsTest(parameterized.TestCase):
    @parameterized.product(stride=[1, 2], taps=[1, 3, 5], padding=["SAME", "VALID"], threads=[1, 3])
    def test_a_block_is_one_step(self, stride, taps, padding, threads):
        program = functools.partial(block, stride, taps, padding, False)
        calls = check(program, *normals((6, 75, 90, 8)), scale=8, threads=threads)
        self.assertCountEqual(set(calls) - _PLUMBING, ["_TenonConvolutions"])

    @parameterized.parameters(
        ("swish", "max_pool", 2, "VALID"),
        ("hard_swish", "max_pool", 3, "SAME"),
        ("gelu", "avg_pool", 3, "SAME"),
        ("leaky", "avg_pool", 2, "SAME"),
    )
    def test_one_image_through_an_activation_and_a_pool(self, *options):
        program = functools.partial(activated_and_pooled, *options, False)
        calls = check(program, *normals((1, 131, 120, 3)), scale=4)
        self.assertCountEqual(set(calls) - _PLUMBING, ["_TenonConvolutions"])

    def test_what_is_needed_before_its_activation_is_stored(self):
        program = functools.partial(activated_and_pooled, "swish", "max_pool", 2, "VALID", True)
        self.assertNotIn("_TenonConvolutions", check(program, *normals((1, 131, 120, 3)), scale=16))

    def test_a_max_pool_passes_over_a_nan_as_on_stock(self):
        (x,) = normals((1, 131, 120, 3))
        x[0, 40, 51, 1] = np.nan
        program = functools.partial(activated_and_pooled, "leaky", "max_pool", 2, "VALID", False)
        self.assertIn("_TenonConvolutions", check(program, x, scale=4))

    @parameterized.parameters(
        ([[1, 1], [1, 1]], True), ([[0, 2], [2, 0]], True), ([[3, 0], [1, 1]], False)
    )
    def test_a_max_pool_takes_zeros_for_its_padding(self, pads, is_chained):
        (x,) = normals((1, 131, 120, 3))
        x[0, :4, :4] = np.nan
        calls = check(functools.partial(padded_and_pooled, pads), x, scale=4)
        self.assertEqual(
            ("_TenonConvolutions" in calls, "Pad" in calls), (is_chained, not is_chained)
        )

    def test_padding_and_groups(self):
        self.assertIn("_TenonConvolutions", check(stem, *normals((1, 201, 180, 3)), scale=4))

    def test_what_is_fetched_is_stored(self):
        program = functools.partial(block, 1, 3, "SAME", True)
        calls = check(program, *normals((2, 75, 90, 8)), scale=8)
        self.assertEqual((calls["_TenonConv2D"], calls["_TenonConvolutions"]), (1, 1))

    def test_a_nan_spreads_as_on_stock(self):
        (x,) = normals((2, 75, 90, 8))
        x[0, 0, 5, 1], x[1, 37, 89, 0] = np.nan, np.inf
        check(functools.partial(block, 2, 3, "SAME", False), x, scale=8)

    def test_the_wide_tensors_take_no_memory(self):
        self.assertLess(on_tenon(_peak_of_block), 3)  # Each is 6 times the input.
