"""Seeded random graphs against TENON_FUSION=off, and whole random programs against the CPU."""

import functools

import numpy as np
from absl.testing import parameterized

from tests.graph import graph_runs, random_programs


def _shapes(seed):
    rng = np.random.default_rng(seed)
    a, b, c = (int(rng.choice(sizes)) for sizes in ([1, 2, 5], [1, 3, 40], [2, 16, 37, 530]))
    return [(a, b, c), (a, b, c), (c,), (b, 1), (a, 1, c), (), (c, c)]


def random_graph(seed, tf, *inputs):
    rng = np.random.default_rng(seed)
    *values, weights = inputs
    shape = _shapes(seed)[0]

    def pick():  # Mostly a recent value, so that chains grow long.
        return values[-min(len(values), rng.geometric(0.3))]

    def whole(x):
        return tf.broadcast_to(x, shape)

    def axes():
        return rng.permutation(3)[: rng.integers(1, 4)]

    # Each is continuous and keeps values near 1, so that rounding differences stay small.
    makers = [
        lambda: pick() + pick(),
        lambda: pick() - pick(),
        lambda: pick() * tf.tanh(pick()),
        lambda: pick() / (tf.abs(pick()) + 1),
        lambda: tf.maximum(pick(), pick()),
        lambda: tf.nn.relu(pick()),
        lambda: tf.sigmoid(pick()),
        lambda: tf.where(inputs[rng.integers(6)] > 0, pick(), pick()),
        lambda: tf.reduce_mean(whole(pick()), axes(), keepdims=True),
        lambda: tf.reduce_mean(whole(pick()), [0, 1]),
        lambda: tf.reshape(tf.reshape(whole(pick()), [-1]) * 0.5, shape),
        lambda: tf.add_n([whole(pick()) for _ in range(3)]) * 0.3,
        lambda: tf.nn.bias_add(whole(pick()) @ (weights / shape[2]), inputs[2]),
        lambda: tf.reverse(whole(pick()), [1]),
    ]
    for _ in range(rng.integers(5, 30)):
        values.append(makers[rng.integers(len(makers))]())
    return [values[-1], *(pick() for _ in range(rng.integers(4)))]


class RandomGraphsTest(parameterized.TestCase):
    @parameterized.parameters(range(60))
    def test_fusion_changes_no_value(self, seed):
        arguments = (functools.partial(random_graph, seed), graph_runs.normals(*_shapes(seed)))
        arguments += ("float32", seed % 3 > 0)
        fused = graph_runs.on_tenon(graph_runs.run, *arguments)
        plain = graph_runs.on_tenon(graph_runs.run, *arguments, fusion="off")
        self.assertNoCommonElements(fused.calls, ["AddV2", "Mean", "Mul", "Tanh"])
        self.assertFalse([op for op in plain.calls if op.startswith("_Tenon")])
        for actual, expected in zip(fused.values, plain.values, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-5, strict=True)

    @parameterized.parameters(range(36))
    def test_a_program_gives_what_the_cpu_does(self, seed):
        threads = (1, 3, 64)[seed // 3 % 3]
        difference, ops = graph_runs.on_tenon(random_programs.compare, seed, threads=threads)
        self.assertLess(difference, 1e-4)
        self.assertTrue([op for op in ops if op.startswith("_Tenon")])
