"""One short program for each part of the wheel, against the same TensorFlow's CPU.

It starts no other process, so that it can run under emulation too.
"""

import gc
import os
import tempfile

import keras
import numpy as np
import tensorflow as tf
from absl.testing import absltest

import tensorflow_tenon
from tensorflow_tenon import sphere

v1 = tf.compat.v1


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def on(device, program):
    with tensorflow_tenon.trace() as trace, tf.device(device):
        return tf.nest.map_structure(np.asarray, program()), trace


def frozen_inception():
    """Returns a serialized graph of constants, with a stem, two mixed blocks and a classifier."""
    seeds = iter(range(1000))

    def unit(x, height, width, depth, stride=1):
        w = normal(height, width, x.shape[-1], depth, seed=next(seeds))
        x = tf.nn.conv2d(x, w / np.sqrt(np.float32(w[..., 0].size)), stride, "SAME")
        scale, offset, mean, deviation = 0.2 * normal(4, depth, seed=next(seeds))
        x, _, _ = v1.nn.fused_batch_norm(
            x, 1 + scale, offset, mean, 1 + deviation**2, is_training=False
        )
        return tf.nn.relu(x)

    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 23, 23, 3], name="image")
        x = tf.nn.max_pool2d(unit(x, 3, 3, 19, stride=2), 3, 2, "VALID")
        for _ in range(2):
            towers = [
                unit(x, 1, 1, 8),
                unit(unit(x, 1, 1, 5), 5, 5, 17),
                unit(unit(unit(x, 1, 1, 6), 1, 7, 6), 7, 1, 33),
                unit(tf.nn.avg_pool2d(x, 3, 1, "SAME"), 1, 1, 4),
            ]
            x = tf.concat(towers, 3)
        x = tf.matmul(tf.reduce_mean(x, [1, 2]), normal(x.shape[-1], 11))
        tf.nn.softmax(tf.nn.bias_add(x, normal(11)), name="classes")
    return graph.as_graph_def().SerializeToString()


class ProgramsTest(absltest.TestCase):
    def assert_as_on_cpu(self, program, *, tuned=(), host=()):
        """Checks the values and the routes. A fused op counts as the op at its head."""
        expected, cpu_trace = on("CPU", program)
        actual, trace = on("TENON", program)
        for a, e in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
            self.assertTrue(np.isfinite(e).all() and e.any())
            np.testing.assert_allclose(a, e, rtol=0, atol=2e-5 * np.abs(e).max(), strict=True)
        for route, ops in [("tuned", tuned), ("host", host)]:
            for op in ops:
                self.assertEqual(trace.routes(op) | trace.routes("_Tenon" + op), {route}, trace)
                self.assertEmpty(cpu_trace.routes(op) | cpu_trace.routes("_Tenon" + op), cpu_trace)
        if isas := os.environ.get("TENON_EXPECT_ISAS"):
            self.assertEqual(trace.isa, isas.split(",")[0])

    def test_layer(self):
        def program():
            keras.utils.set_random_seed(0)
            return keras.layers.Conv2D(12, 3, use_bias=False)(normal(4, 28, 28, 3))

        self.assert_as_on_cpu(program, tuned=["Conv2D"])

    def test_dropping_a_layer_frees_its_variable(self):
        def used():
            gc.collect()
            return tf.config.experimental.get_memory_info("TENON:0")["current"]

        after = []
        for _ in range(3):
            layer = keras.layers.Conv2D(12, 3, use_bias=False)
            layer(normal(1, 5, 5, 3))
            self.assertIn("TENON", layer.kernel.value.device)
            during = used()
            del layer
            after.append(used())
            self.assertGreaterEqual(during - after[-1], 3 * 3 * 3 * 12 * 4)
        self.assertEqual(after[-1], after[0])

    def test_training(self):
        def program():
            keras.utils.set_random_seed(0)
            layers = keras.layers
            model = keras.Sequential([
                keras.Input((10, 10, 3)),
                layers.Conv2D(18, 3, activation="relu"),
                layers.MaxPool2D(),
                layers.DepthwiseConv2D(3, padding="same", activation="tanh"),
                layers.Conv2D(5, 3, padding="same"),
                layers.Flatten(),
                layers.Dense(4, activation="softmax"),
            ])  # fmt: skip
            model.compile(keras.optimizers.SGD(0.05, momentum=0.9), "categorical_crossentropy")
            batch = normal(4, 10, 10, 3), np.eye(4, dtype=np.float32)
            losses = [model.train_on_batch(*batch) for _ in range(3)]
            self.assertLess(losses[-1], losses[0])
            return losses, model.get_weights()

        backward = ["Conv2DBackpropFilter", "Conv2DBackpropInput"]
        self.assert_as_on_cpu(program, tuned=["Conv2D", "MatMul", *backward])

    def test_frozen_graph(self):
        frozen = v1.GraphDef.FromString(frozen_inception())

        def program():
            device = tf.identity(0.0).device
            with tf.Graph().as_default(), tf.device(device):
                tf.import_graph_def(frozen, name="")
                with v1.Session() as session:
                    return session.run("classes:0", {"image:0": normal(2, 23, 23, 3)})

        self.assert_as_on_cpu(program, tuned=["Conv2D", "MatMul"])

    def test_sphere_ops(self):
        def program():
            field, time = tf.constant(normal(2, 22, 44)), tf.constant(0.01)
            with tf.GradientTape() as tape:
                tape.watch([field, time])
                smooth = sphere.diffuse(field, time)
                loss = tf.reduce_sum(smooth**2)
            return sphere.analyze(field), smooth, tape.gradient(loss, [field, time])

        self.assert_as_on_cpu(program, host=["TenonSphereAnalyze", "TenonSphereDiffuse"])
        # The CPU runs the same arithmetic, so here is a value that is known: cos has degree 1.
        field = np.cos(sphere.grid(21)[0])[:, None].repeat(44, 1)
        np.testing.assert_allclose(sphere.laplacian(field), -2 * field, atol=1e-10)

    def test_container_ops(self):
        def program():
            array, restored = (tensorflow_tenon.ArrayContainer(tf.float32) for _ in range(2))
            for row in normal(3, 5):
                array.append(row)
            with tempfile.TemporaryDirectory() as folder:
                path = tf.train.Checkpoint(array=array).write(f"{folder}/array")
                tf.train.Checkpoint(array=restored).read(path)
            np.testing.assert_array_equal(restored.stack(), normal(3, 5))
            return restored.get(1)

        self.assert_as_on_cpu(
            program, host=["TenonArrayContainerAppend", "TenonArrayContainerStack"]
        )


if __name__ == "__main__":
    absltest.main()
