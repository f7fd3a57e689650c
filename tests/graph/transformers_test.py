"""What a transformer has beside attention: caches, losses, sampling and narrow weights."""

import functools
import gc

import numpy as np
from absl.testing import parameterized

from tests.graph.graph_runs import check, normals, on_tenon
from tests.support import processes


def _patch(tf, x, update, start):
    from tensorflow.compiler.tf2xla.python import xla

    return xla.dynamic_update_slice(x, update, tf.stack(start))


def decode_one(tf, cache, token, index):
    """The cache is [batch, layers, 2, length, size]."""
    layers = []
    for layer in range(3):
        pair = [_patch(tf, cache[:, layer][:, i], token + i, [0, index, 0]) for i in range(2)]
        token = tf.tanh(tf.reduce_mean(pair[0] * pair[1], 1, keepdims=True))
        layers.append(tf.stack(pair, 1))
    return tf.stack(layers, 1), token


def decode(first, tf, cache, token, index):
    def step(i, cache, token):
        return i + 1, *decode_one(tf, cache, token, i)

    return tf.while_loop(
        lambda i, *_: i < 7, step, (index if first is None else first, cache, token)
    )


def odd_patches(tf, cache, token, index):
    def patch(x, factor=1):
        return _patch(tf, x, token * factor, [0, index, 0])

    first, second = patch(cache[:, 0, 0]), patch(cache[:, 0, 1])
    return [
        patch(cache[:, 0, 0], 2),  # The same window again.
        _patch(tf, first, token * 3, [0, 1, 0]),
        tf.stack([second, first], 1),
        tf.stack([first, second], 0),
        tf.stack([first, second], 1),
        patch(cache[:, 1, 0, ::-1]),
        cache * 2,  # The old values.
    ]


def patch_in_a_loop(tf, cache, token, index):
    def step(i, total):
        return i + 1, total + _patch(tf, cache[:, 0, 0], token, [0, i, 0])

    return tf.while_loop(lambda i, _: i < 4, step, (0, cache[:, 0, 1]))[1]


def _peak_of_decoding(first):
    import tensorflow as tf

    inputs = [tf.constant(x) for x in normals((2, 3, 2, 4096, 16), (2, 1, 16))] + [tf.constant(0)]
    before = tf.config.experimental.get_memory_info("TENON:0")["current"]
    tf.config.experimental.reset_memory_stats("TENON:0")
    tf.function(lambda *xs: decode(first, tf, *xs), autograph=False)(*inputs)
    return (tf.config.experimental.get_memory_info("TENON:0")["peak"] - before) / inputs[
        0
    ].numpy().nbytes


def sparse_loss(tf, logits, labels):
    return tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=logits * 3, labels=labels)


def dense_loss(tf, logits, labels):
    return tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits * 3, labels=tf.abs(labels) / 50)


def ranks(k, tf, x):
    return tf.argmax(x, -1), tf.argmax(x, 1, tf.int32), *tf.math.top_k(x, k)


def gathers(tf, table, ids):
    return [
        tf.gather(table, ids, axis=1),
        tf.gather(table, ids, axis=2),
        tf.gather(table, ids, batch_dims=1),
        tf.gather(table, ids, axis=2, batch_dims=1),
    ]


def projections(tf, x, *weights):
    q, k, v, other = (x @ w + w[0] for w in weights)
    return q * 0.25, k, tf.transpose(v), other


def weight_gradient(tf, x, dy):
    return tf.reduce_sum(tf.matmul(x, dy, transpose_a=True), 0)


def bands(lower, upper, tf, x):
    return tf.linalg.band_part(x, lower, upper), tf.linalg.band_part(x > 0, lower, upper)


def _draws():
    import tensorflow as tf

    import tensorflow_tenon

    tf.random.set_seed(5)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def draw(x):
        total = tf.random.uniform(tf.shape(x), seed=2)
        for _ in tf.range(3):
            total += tf.random.uniform(tf.shape(x))
        # Only running tells this shape.
        return total, tf.random.uniform([tf.reduce_sum(tf.cast(x < 1, tf.int32))])

    near_a_carry = tf.constant([2**64 - 5, 7], tf.uint64)
    with tensorflow_tenon.trace() as trace:
        results = [draw(tf.zeros(size)) for size in (5, 0, 1003, 5)]
        results += [tf.random.uniform(shape) for shape in ([], [3, 70], [3, 70])]
        results.append(
            tf.raw_ops.StatelessRandomUniformV2(
                shape=[300], key=near_a_carry[:1], counter=near_a_carry, alg=1
            )
        )
    routes = [(r.op, r.route) for r in trace.ops if "Uniform" in r.op]
    return [x.numpy() for x in tf.nest.flatten(results)], routes


def _with_weights(stored_as, rows, transposed):
    """Compares with weights that one element keeps in float32: results, and the cache's size."""
    import tensorflow as tf

    gc.collect()
    x, w = normals((rows, 500), (500, 203))
    w = tf.cast(tf.cast(w, stored_as), tf.float32).numpy()
    x[:, -1] = 0
    wide = w.copy()
    wide[-1, -1] = 1 + 2**-20
    results, sizes, functions = [], [], []
    for weights in w, wide:
        variable = tf.Variable(weights.T.copy() if transposed else weights)
        functions.append(tf.function(lambda x, v=variable: tf.matmul(x, v, transpose_b=transposed)))
        before = tf.config.experimental.get_memory_info("TENON:0")["current"]
        results.append(functions[-1](x).numpy().copy())
        sizes.append(tf.config.experimental.get_memory_info("TENON:0")["current"] - before)
    return results, x.astype(np.float64) @ w, sizes[0] / sizes[1]


def _regions_of_a_large_model():
    import tensorflow as tf

    import tensorflow_tenon

    @tf.function
    def add(x, y):
        terms = [tf.sin(x), tf.cos(x), tf.tanh(x)]
        return tf.reduce_sum(tf.add_n(terms)) + y[0]

    # Grappler fears for the memory of a graph that holds this much.
    with tensorflow_tenon.trace() as trace:
        result = add(tf.zeros([20 << 20]), tf.zeros([1]))
    return float(result), [record.op for record in trace.ops]


class CacheTest(parameterized.TestCase):
    def inputs(self, batch, index):
        return [*normals((batch, 3, 2, 9, 5), (batch, 1, 5)), np.int32(index)]

    @parameterized.product(batch=[1, 2], index=[4, -3, 20])
    def test_a_token_is_written_into_the_cache(self, batch, index):
        calls = check(decode_one, *self.inputs(batch, index))
        self.assertEqual(calls["XlaDynamicUpdateSlice"], 6)

    @parameterized.product(batch=[1, 2], first=[None, 2])
    def test_in_a_loop(self, batch, first):
        check(functools.partial(decode, first), *self.inputs(batch, 2))

    @parameterized.parameters(None, 0)
    def test_a_loop_has_one_copy_of_its_cache(self, first):
        self.assertLess(on_tenon(_peak_of_decoding, first), 1.5)

    @parameterized.product(batch=[1, 2], program=[odd_patches, patch_in_a_loop])
    def test_no_patch_shows_in_another(self, batch, program):
        check(program, *self.inputs(batch, 4))

    def test_an_update_that_is_too_large_fails_as_on_stock(self):
        inputs = [*normals((1, 3, 2, 9, 5), (1, 10, 5)), np.int32(0)]
        calls = check(patch_in_a_loop, *inputs, static=False)
        self.assertEqual(calls["XlaDynamicUpdateSlice"], 1)


class OpsTest(parameterized.TestCase):
    def routes(self, program, *inputs, **options):
        check(program, *inputs, **options)
        return on_tenon(_routes, program, inputs)

    @parameterized.parameters(1, 7, 2001)
    def test_cross_entropy(self, classes):
        logits, labels = normals((50, classes), (50, classes))
        logits[1, 0], logits[2, -1], logits[3, 0] = np.nan, np.inf, -np.inf
        routes = self.routes(sparse_loss, logits, np.arange(50) % classes)
        self.assertEqual(routes["SparseSoftmaxCrossEntropyWithLogits"], "tuned")
        routes = self.routes(dense_loss, logits, labels)
        self.assertEqual(routes["SoftmaxCrossEntropyWithLogits"], "tuned")

    @parameterized.parameters(-1, 7)
    def test_a_wrong_label_fails_as_on_stock(self, label):
        check(sparse_loss, *normals((3, 7)), np.array([0, label, 1], np.int32))

    @parameterized.product(columns=[5, 300], k=[1, 3, 5])
    def test_ranks_with_ties(self, columns, k):
        x = np.round(normals((40, columns))[0] * 2)
        routes = self.routes(functools.partial(ranks, k), x)
        self.assertEqual((routes["ArgMax"], routes["TopKV2"]), ("tuned", "tuned"))
        x[0], x[1, 1:], x[2, 3] = -np.inf, np.finfo(np.float32).min, np.nan
        x[1, 0] = -np.inf
        check(functools.partial(ranks, k), x[:2])
        check(functools.partial(ranks, k), x)

    def test_gathers_along_any_axis(self):
        table, ids = normals((3, 6, 5, 2))[0], np.arange(12).reshape(3, 4) % 5
        self.assertEqual(self.routes(gathers, table, ids)["GatherV2"], "tuned")
        check(gathers, table, ids + 1)

    @parameterized.parameters(1, 70, 700)
    def test_projections_of_one_input_are_one_step(self, rows):
        inputs = normals((rows, 40), (40, 48), (40, 16), (40, 21), (40, 9))
        self.assertEqual(check(projections, *inputs, scale=6)["_TenonMatMul"], 2)

    def test_a_sum_over_the_batch_is_a_part_of_the_matmul(self):
        calls = check(weight_gradient, *normals((5, 30, 7), (5, 30, 9)), scale=12)
        self.assertCountEqual(calls, ["BatchMatMulV2", "_Arg", "_Retval"])

    @parameterized.parameters((-1, 0), (2, 1), (0, -1), (9, 0))
    def test_bands(self, lower, upper):
        calls = check(functools.partial(bands, lower, upper), *normals((2, 5, 7)), static=False)
        self.assertEqual("MatrixBandPart" in calls, lower == 9)

    def test_random_floats_are_stocks(self):
        actual, routes = on_tenon(_draws)
        for ours, stocks in zip(actual, processes.on_stock(_draws)[0], strict=True):
            np.testing.assert_array_equal(ours, stocks)
        self.assertContainsSubset(
            [("RandomUniform", "tuned"), ("StatelessRandomUniformV2", "tuned")], routes
        )

    @parameterized.product(
        stored_as=["bfloat16", "float16"], rows=[1, 7, 30], transposed=[False, True]
    )
    def test_weights_in_16_bits_take_half_the_cache_and_change_no_bit(
        self, stored_as, rows, transposed
    ):
        (narrow, wide), exact, share = on_tenon(_with_weights, stored_as, rows, transposed)
        np.testing.assert_array_equal(narrow, wide)
        np.testing.assert_allclose(narrow, exact, atol=1e-4)
        self.assertBetween(share, 0.45, 0.6)

    def test_a_sum_stays_in_its_region_however_large_the_graph(self):
        result, ops = on_tenon(_regions_of_a_large_model)
        self.assertEqual(result, 20 << 20)
        self.assertNotIn("AssignAdd", ops)


def _routes(program, inputs):
    import tensorflow as tf

    import tensorflow_tenon

    with tensorflow_tenon.trace() as trace:
        tf.function(lambda *xs: program(tf, *xs), autograph=False)(*map(tf.constant, inputs))
    routes = {}
    for record in trace.ops:
        routes[record.op] = "both" if record.op in routes else record.route
    return routes
