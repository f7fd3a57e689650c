"""Functions with jit_compile=True: those that run on Tenon, and those that are left to XLA."""

import numpy as np
from absl.testing import parameterized

from tests.support import processes

_X = np.arange(12, dtype=np.float32).reshape(4, 3) / 7
_WILD = np.array([-5, 1, 3, 9], np.int32)


def _loop(tf, x, body):
    return tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, body(i, x)), (0, x))[1]


def _checked(tf, x, ids):
    with tf.control_dependencies([tf.Assert(ids[0] > 0, [ids])]):
        return tf.debugging.check_numerics(tf.math.log(x), "log")


def _gradient_of_groups(tf, x, ids):
    image = tf.reshape(tf.tile(x, [4, 2]), [1, 4, 4, 6])
    weights = tf.reshape(x, [1, 1, 3, 4])
    return tf.gradients(tf.nn.conv2d(image, weights, 1, "SAME") ** 2, [image, weights])


def _in_a_list(tf, x, ids):
    return tf.TensorArray(tf.float32, 4).unstack(x).read(ids[3]) * 2


_ON_TENON = {
    "dense": lambda tf, x, ids: tf.tanh(x @ tf.transpose(x) + 1),
    "gather": lambda tf, x, ids: tf.gather(x, ids) * 2,
    "gather columns": lambda tf, x, ids: tf.gather(x, ids, axis=1) * 2,
    "segments": lambda tf, x, ids: tf.math.unsorted_segment_sum(x, ids, 4) * 2,
    "labels": lambda tf, x, ids: tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(
        features=x, labels=ids
    ),
    "cast": lambda tf, x, ids: [
        tf.cast(tf.concat([x * 9 - 5, x * 1e30, x * -1e30, x * np.nan], 0), dtype)
        for dtype in (tf.int32, tf.int64)
    ],
    # XLA checks an index that it can know while compiling, so these come from a loop's counter.
    "slice": lambda tf, x, ids: _loop(
        tf, x, lambda i, x: tf.tanh(x[:, :2] @ tf.slice(x, [i * 5 - 4, 0], [2, 3]))
    ),
    "index": lambda tf, x, ids: _loop(
        tf, x, lambda i, x: tf.tanh(x @ x[:3]) * x[i * 4 - 5] + x[:, i * 2 - 1][:, None]
    ),
    "checks": _checked,
    "groups": _gradient_of_groups,
    "loop": lambda tf, x, ids: _loop(tf, x, lambda i, x: tf.tanh(x @ x[:3]) + x[i + 2]),
    "branch": lambda tf, x, ids: tf.cond(ids[0] < 0, lambda: tf.gather(x, ids) * 2, lambda: x),
}
_ON_XLA = {
    "random": lambda tf, x, ids: x + tf.random.stateless_uniform([4, 3], ids[:2]),
    "division": lambda tf, x, ids: x[:, 0] * tf.cast(ids // (ids - 1), tf.float32),
    "list": _in_a_list,
    "small loop": lambda tf, x, ids: _loop(tf, x, lambda i, x: x * 0.5),
    "float64": lambda tf, x, ids: tf.cast(x, tf.float64) * 2,
}


def _run(name, nested=False, device=None):
    import tensorflow as tf

    import tensorflow_tenon

    program = (_ON_TENON | _ON_XLA)[name]
    compiled = tf.function(lambda *xs: program(tf, *xs), jit_compile=True, autograph=False)
    function = tf.function(lambda *xs: compiled(*xs), autograph=False) if nested else compiled
    with tf.device(device):
        inputs = tf.constant(_X), tf.constant(_WILD)
        with tensorflow_tenon.trace() as trace:
            results = [y.numpy() for y in tf.nest.flatten(function(*inputs))]
    assert compiled.get_concrete_function(*inputs).function_def.attr["_XlaMustCompile"].b
    return results, {record.route for record in trace.ops}


def _fit():
    import keras

    import tensorflow_tenon

    keras.utils.set_random_seed(0)
    nn = keras.layers
    stack = [nn.Embedding(5, 4), nn.Reshape((4, 4, 4)), nn.Conv2D(3, 3), nn.MaxPooling2D()]
    model = keras.Sequential([keras.Input([16], dtype="int32"), *stack, nn.Flatten(), nn.Dense(3)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"], jit_compile=True)
    ids = np.arange(160).reshape(10, 16) % 7  # Some are too large.
    with tensorflow_tenon.trace() as trace:
        model.fit(ids, np.arange(10) % 3, batch_size=4, epochs=2, shuffle=False, verbose=0)
    return model.get_weights(), {record.route for record in trace.ops}


def _functions_left_behind():
    import gc

    from tensorflow.python.eager import context

    counts = []
    for _ in range(2):
        _run("gather", nested=True)
        gc.collect()
        counts.append(len(context.context().list_function_names()))
    return counts[1] - counts[0]


class JitTest(parameterized.TestCase):
    def routes(self, function, *arguments, **settings):
        actual, routes = (
            processes.worker(TENON="on", **settings).submit(function, *arguments).result()
        )
        for ours, stocks in zip(actual, processes.on_stock(function, *arguments)[0], strict=True):
            np.testing.assert_allclose(ours, stocks, rtol=1e-5, atol=1e-6, strict=True)
        return routes

    @parameterized.product(name=list(_ON_TENON), nested=[False, True])
    def test_tenon_gives_what_xla_does(self, name, nested):
        routes = self.routes(_run, name, nested)
        self.assertEqual(("tuned" in routes, "xla" in routes), (True, False))

    @parameterized.product(name=list(_ON_XLA), nested=[False, True])
    def test_another_meaning_is_left_to_xla(self, name, nested):
        self.assertEqual(self.routes(_run, name, nested) - {"host"}, {"xla"})

    def test_keras_fits_on_tenon(self):
        routes = self.routes(_fit)
        self.assertEqual(("tuned" in routes, "xla" in routes), (True, False))

    def test_the_setting_forces_xla(self):
        self.assertEqual(self.routes(_run, "dense", TENON_JIT="xla"), {"xla"})

    def test_a_call_on_the_cpu_stays_there(self):
        self.assertEmpty(self.routes(_run, "gather", False, "CPU:0"))

    def test_a_twin_goes_with_its_function(self):
        self.assertEqual(processes.worker(TENON="on").submit(_functions_left_behind).result(), 0)
