"""Variables live on the device, and leave it with their last reference."""

import gc

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tensorflow_tenon


def in_use():
    gc.collect()
    return tf.config.experimental.get_memory_info("TENON:0")["current"]


class VariablesTest(parameterized.TestCase):
    @parameterized.parameters("float16", "bfloat16", "float32", "float64", "int64", "complex64")
    def test_assign_update_and_read(self, dtype):
        ones = tf.ones((3, 2), dtype)
        with tensorflow_tenon.trace() as trace:
            variable = tf.Variable(ones)
            variable.assign_add(ones)
            variable.scatter_sub(tf.IndexedSlices(ones[:1], [2]))
            value = variable.numpy()
        np.testing.assert_array_equal(value.astype("complex64"), [[2, 2], [2, 2], [1, 1]])
        self.assertEndsWith(variable.device, "TENON:0")
        for op in [
            "AssignVariableOp",
            "AssignAddVariableOp",
            "ResourceScatterSub",
            "ReadVariableOp",
        ]:
            is_tuned = op == "AssignAddVariableOp" and variable.dtype == tf.float32
            self.assertEqual(trace.routes(op), {"tuned" if is_tuned else "host"}, op)

    def test_the_last_reference_frees_the_memory(self):
        before = in_use()
        variable = tf.Variable(tf.zeros(1 << 18))
        other = variable
        del variable
        self.assertBetween(in_use() - before, 1 << 20, (1 << 20) + 1024)
        del other
        self.assertBetween(in_use() - before, 0, 1024)  # TensorFlow caches a few scalars.

    def test_destroy_resource_op(self):
        handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[1 << 18], shared_name="named")
        tf.raw_ops.AssignVariableOp(resource=handle, value=tf.zeros(1 << 18))
        before = in_use()
        with tensorflow_tenon.trace() as trace:
            tf.raw_ops.DestroyResourceOp(resource=handle, ignore_lookup_error=False)
        self.assertEqual(trace.routes("DestroyResourceOp"), {"host"})
        self.assertEqual(before - in_use(), 1 << 20)
        with self.assertRaises(tf.errors.FailedPreconditionError):
            tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)

    def test_a_layer_runs_tuned_and_equals_the_cpu(self):
        layer, images = (
            keras.layers.Conv2D(12, 3, use_bias=False),
            tf.random.uniform((4, 28, 28, 3)),
        )
        with tensorflow_tenon.trace() as trace:
            result = layer(images)
        with tf.device("CPU:0"), tensorflow_tenon.trace() as control:
            expected = layer(images)
        self.assertEqual((trace.routes("Conv2D"), control.routes("Conv2D")), ({"tuned"}, set()))
        np.testing.assert_allclose(result, expected, rtol=0, atol=2e-6)

    def test_making_and_dropping_a_layer_does_not_grow(self):
        images = tf.random.uniform((4, 28, 28, 3))

        def run(times):
            for _ in range(times):
                keras.layers.Conv2D(12, 3, use_bias=False, name="layer")(images)
            return in_use()

        before = run(10)
        with tensorflow_tenon.trace() as trace:
            after = run(1000)
        self.assertEqual([op.calls for op in trace.ops if op.op == "Conv2D"], [1000])
        self.assertLessEqual(after, before)


class CompileTest(parameterized.TestCase):
    @parameterized.parameters(({}, False), ({"jit_compile": True}, True))
    def test_xla_runs_only_when_asked_for(self, options, xla):
        x = np.random.default_rng(0).normal(size=(64, 3)).astype("float32")
        # Random numbers keep a compiled function on XLA.
        noise = keras.layers.GaussianNoise(1e-6)
        model = keras.Sequential([keras.Input((3,)), noise, keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.2), "mse", **options)
        with tensorflow_tenon.trace() as trace:
            model.fit(x, x @ [1, 2, 3] + 4, batch_size=16, epochs=10, verbose=0)
        kernel, bias = model.get_weights()
        np.testing.assert_allclose([*kernel[:, 0], *bias], [1, 2, 3, 4], atol=1e-3)
        routes = {op.route for op in trace.ops}
        self.assertEqual(("xla" in routes, "tuned" in routes and not xla), (xla, not xla))

    def test_jit_compile_is_real_xla(self):
        # XLA clamps an index that TensorFlow's kernel rejects.
        gather = tf.function(lambda x, i: tf.gather(x, i), jit_compile=True)
        with tensorflow_tenon.trace() as trace:
            result = gather(tf.constant([1.0, 2.0], tf.float64), tf.constant(9))
        self.assertEqual(result.numpy(), 2.0)
        self.assertEndsWith(result.device, "TENON:0")
        self.assertEqual([op.calls for op in trace.ops if op.route == "xla"], [1])
