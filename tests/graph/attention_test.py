"""Attention as one step, forward and backward."""

import functools

import numpy as np
from absl.testing import parameterized

from tests.graph.graph_runs import check, normals, on_tenon, run
from tests.support import processes

_PARTS = ["Softmax", "Einsum", "BatchMatMulV2", "_TenonEinsum", "_TenonBatchMatMulV2", "Transpose"]


def _causal(tf, scores):
    shape = tf.shape(scores)[-2:]
    return tf.linalg.band_part(tf.ones(shape, tf.bool), -1, 0)


def _constant(tf, number, like):
    return tf.constant(number, like.dtype)


# Each takes the scores, [batch, heads, queries, keys], and which keys are real.
_MASKS = {
    "none": lambda tf, s, real: s,
    "padding": lambda tf, s, real: tf.where(real, s, _constant(tf, -1e9, s)),
    "added": lambda tf, s, real: s + (1 - tf.cast(real, s.dtype)) * -10000,
    "infinite": lambda tf, s, real: s + tf.where(real, _constant(tf, 0, s), -np.inf),
    "causal": lambda tf, s, real: tf.where(_causal(tf, s) & real, s, _constant(tf, -1e30, s)),
    "capped": lambda tf, s, real: tf.where(real, tf.tanh(s / 3) * 3, _constant(tf, -1e9, s)),
}


def attend(mask, tf, query, key, value, real, bias=None, rate=0):
    """The inputs are [batch, length, heads, size], and keys may have fewer heads."""
    group = tf.shape(query)[2] // tf.shape(key)[2]
    key, value = (
        tf.reshape(
            tf.tile(x[:, :, :, None], [1, 1, 1, group, 1]),
            tf.concat([tf.shape(x)[:2], [-1], tf.shape(x)[3:]], 0),
        )
        for x in (key, value)
    )
    query, key, value = (tf.transpose(x, [0, 2, 1, 3]) for x in (query, key, value))
    scores = tf.matmul(query, key, transpose_b=True) * 0.25
    scores = scores if bias is None else scores + bias
    weights = tf.nn.softmax(_MASKS[mask](tf, scores, real[:, None, None, :]))
    if rate:
        kept = tf.random.stateless_uniform(tf.shape(weights), [3, 4]) >= rate
        weights = tf.where(kept, weights / (1 - rate), _constant(tf, 0, weights))
    return tf.transpose(weights @ value, [0, 2, 1, 3])


def trained(mask, rate, tf, *inputs):
    result = attend(mask, tf, *inputs, rate=rate)
    return result, tf.gradients(tf.sin(result), [x for x in inputs if x.dtype.is_floating])


def with_weights(tf, query, key, value, real):
    weights = tf.nn.softmax(tf.einsum("aecd,abcd->acbe", key, query))
    return tf.einsum("acbe,aecd->abcd", weights, value), weights


def classifier(tf, x, w):
    probabilities = tf.nn.softmax(x @ w)
    return probabilities, tf.gradients(probabilities[:, 0], [x, w])


def _inputs(batch, queries, keys, heads, key_heads, size):
    shapes = (batch, queries, heads, size), (batch, keys, key_heads, size)
    lengths = [keys - i * keys // (batch + 1) for i in range(batch)]
    floats = normals(shapes[0], shapes[1], (*shapes[1][:3], size + 3))
    return [*floats, np.arange(keys) < np.array(lengths)[:, None]]


def _keras(kind):
    import keras
    import tensorflow as tf

    import tensorflow_tenon

    keras.utils.set_random_seed(0)
    x, memory = normals((3, 70, 24), (3, 90, 24))
    mask = np.broadcast_to(np.arange(90) < np.array([90, 50, 0])[:, None, None], (3, 70, 90))
    layer = {
        "heads": lambda: keras.layers.MultiHeadAttention(4, 8),
        "dropout": lambda: keras.layers.MultiHeadAttention(4, 8, dropout=0.2, seed=1),
        "groups": lambda: keras.layers.GroupQueryAttention(8, 6, 2),
        "one key head": lambda: keras.layers.GroupQueryAttention(8, 6, 1, dropout=0.2, seed=1),
    }[kind]()
    layer(x, memory)

    @tf.function(input_signature=[tf.TensorSpec([None, None, 24])] * 2)
    def step(x, memory):
        own = layer(x, x, use_causal_mask=True, training=True)
        y = layer(own, memory, attention_mask=tf.constant(mask), training=True)
        return y, *tf.gradients(tf.sin(y), [x, memory])

    with tensorflow_tenon.trace() as trace:
        results = [y.numpy() for y in step(x, memory)]
    return results, {record.op: record.calls for record in trace.ops}


def _peak_bytes(length, rate):
    import keras
    import tensorflow as tf

    layer = keras.layers.MultiHeadAttention(2, 8, dropout=rate)
    x = tf.constant(normals((1, length, 16))[0])
    layer(x[:, :2], x[:, :2])

    @tf.function
    def step(x):
        return tf.gradients(tf.sin(layer(x, x, use_causal_mask=True, training=True)), x)

    before = tf.config.experimental.get_memory_info("TENON:0")["current"]
    tf.config.experimental.reset_memory_stats("TENON:0")
    step(x)
    return tf.config.experimental.get_memory_info("TENON:0")["peak"] - before


class AttentionTest(parameterized.TestCase):
    def assertFused(self, calls, steps):
        self.assertEqual(calls.get("_TenonAttention"), steps, calls)
        self.assertNotIn("Softmax", calls)

    @parameterized.product(
        mask=list(_MASKS),
        sizes=[
            (2, 9, 9, 3, 3, 16),
            (3, 130, 200, 2, 2, 5),
            (2, 1, 170, 6, 2, 32),
            (1, 60, 70, 4, 1, 8),
        ],
    )
    def test_forward(self, mask, sizes):
        calls = check(functools.partial(attend, mask), *_inputs(*sizes), static=mask != "causal")
        self.assertFused(calls, 1)
        self.assertNoCommonElements(calls, _PARTS)

    @parameterized.product(
        mask=list(_MASKS), rate=[0, 0.3], sizes=[(3, 110, 110, 4, 2, 12), (1, 150, 401, 1, 1, 16)]
    )
    def test_with_its_gradient(self, mask, rate, sizes):
        program = functools.partial(trained, mask, rate)
        self.assertFused(check(program, *_inputs(*sizes), static=rate == 0, scale=8), 2)

    @parameterized.parameters(1, 64)
    def test_any_number_of_threads(self, threads):
        program = functools.partial(trained, "causal", 0.3)
        self.assertFused(
            check(program, *_inputs(2, 150, 150, 2, 2, 8), threads=threads, scale=8), 2
        )

    def test_a_bias_that_is_learned(self):
        inputs = [*_inputs(2, 70, 80, 2, 2, 8), *normals((2, 70, 80))]
        self.assertFused(check(functools.partial(trained, "padding", 0), *inputs, scale=8), 2)

    @parameterized.parameters("padding", "infinite")
    def test_a_row_that_is_wholly_masked(self, mask):
        inputs = _inputs(3, 20, 100, 2, 2, 8)
        inputs[3][1] = False
        self.assertFused(check(functools.partial(trained, mask, 0), *inputs, scale=8), 2)

    @parameterized.product(which=[0, 1, 2], number=[np.nan, np.inf])
    def test_what_is_not_finite_spreads_through_a_mask_as_on_stock(self, which, number):
        inputs = _inputs(3, 20, 100, 2, 2, 8)
        inputs[which][2, -1, 0, 0] = number
        for mask in "padding", "added":
            check(functools.partial(trained, mask, 0), *inputs, scale=8)

    def test_a_score_that_outweighs_its_mask_counts(self):
        inputs = _inputs(3, 20, 100, 2, 2, 8)
        inputs[1][2, -1] *= 1e6
        check(functools.partial(attend, "added"), *inputs)

    def test_one_token_does_not_read_the_masked_end_of_its_cache(self):
        program, inputs = functools.partial(attend, "padding"), _inputs(3, 1, 300, 4, 2, 16)
        expected = processes.on_stock(run, program, inputs).values[0]
        inputs[2][2, 200:] = np.nan
        np.testing.assert_allclose(on_tenon(run, program, inputs).values[0], expected, atol=1e-5)

    def test_weights_that_are_fetched_too(self):
        self.assertFused(check(with_weights, *_inputs(2, 9, 9, 3, 3, 16)), 1)

    def test_no_keys(self):
        check(with_weights, *_inputs(2, 3, 0, 2, 2, 4))

    def test_a_classifier_is_no_attention(self):
        self.assertIn("Softmax", check(classifier, *normals((40, 8), (8, 10))))

    @parameterized.parameters("heads", "dropout", "groups", "one key head")
    def test_kerass_layers(self, kind):
        actual, calls = on_tenon(_keras, kind)
        self.assertFused(calls, 4)
        for ours, stocks in zip(actual, processes.on_stock(_keras, kind)[0], strict=True):
            np.testing.assert_allclose(ours, stocks, atol=1e-5 * np.abs(stocks).max())

    @parameterized.parameters(0.0, 0.1)
    def test_nothing_takes_the_square_of_the_length(self, rate):
        # One boolean for each pair of tokens would be 16 MiB.
        self.assertLess(on_tenon(_peak_bytes, 4096, rate), 4096**2)
