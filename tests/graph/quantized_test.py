"""Matmuls of int8, and weights of 4 and 8 bits as Keras quantizes them."""

import functools
import os
import tempfile

import numpy as np
from absl.testing import parameterized

from tests.graph.graph_runs import normals, on_tenon, run
from tests.support import processes


def integer_products(tf, a, b):
    def matmul(a, b, **options):
        return tf.matmul(a, b, output_type=tf.int32, **options)

    floats = tf.einsum("bik,kj->bij", tf.cast(a, tf.float32), tf.cast(b, tf.float32))
    return [
        matmul(a, b),
        matmul(a[0, :1], b),
        matmul(a, a, adjoint_b=True),
        matmul(b, b, adjoint_a=True),
        tf.cast(tf.cast(floats, tf.int32), tf.float32),
    ]


def _quantize(model, mode):
    from keras import quantizers

    if mode in ("gptq", "awq"):
        rng = np.random.default_rng(0)
        options = {
            "dataset": [rng.integers(0, 90, (1, 8)) for _ in range(8)],
            "tokenizer": lambda tokens: tokens,
            "num_samples": 8,
            "sequence_length": 8,
            "group_size": 32,
            "quantization_layer_structure": {
                "pre_block_layers": model.layers[1:2],
                "sequential_blocks": model.layers[2:3],
            },
        }
        if mode == "awq":
            return model.quantize(config=quantizers.AWQConfig(**options, num_grid_points=3))
        return model.quantize(config=quantizers.GPTQConfig(**options, activation_order=True))
    config = {
        "int8": quantizers.Int8QuantizationConfig,
        "int8 weights": functools.partial(
            quantizers.Int8QuantizationConfig, activation_quantizer=None
        ),
        "int4 blocks": functools.partial(quantizers.Int4QuantizationConfig, block_size=32),
        "int4 channels": functools.partial(quantizers.Int4QuantizationConfig, block_size=-1),
    }[mode]()
    return model.quantize(config=config)


def save_quantized(mode, policy, path):
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(policy)
    embedding = layers.ReversibleEmbedding(91, 80)
    block = keras.Sequential(
        [
            layers.EinsumDense("btd,dhs->bths", (None, 3, 32), bias_axes="hs"),
            layers.EinsumDense("bths,hsd->btd", (None, 75), "gelu"),
            layers.Dense(80),
        ]
    )
    tokens = keras.Input((None,), dtype="int32")
    model = keras.Model(tokens, embedding(block(embedding(tokens)), reverse=True))
    keras.config.set_dtype_policy("float32")
    _quantize(model, mode)
    model.save(path)


def predict(path):
    """The logits for one token and for many, and the shapes that each op on the device read."""
    import keras
    import tensorflow as tf

    import tensorflow_tenon

    model = keras.saving.load_model(path)
    function = tf.function(model, [tf.TensorSpec([None, None], tf.int32)])
    batches = [np.arange(count, dtype="int32").reshape(1, -1) + 5 for count in (1, 1, 3, 40)]
    with tensorflow_tenon.trace() as trace:
        logits = [function(batch).numpy().astype("float64") for batch in batches]
    return logits, {(record.op, record.route) for record in trace.ops}


def unpack(tf, codes, x):
    import keras

    weights = keras.quantizers.unpack_int4(codes, 8, -1, codes.dtype.name)
    pairs = keras.quantizers.unpack_int2(codes, 250, 0, codes.dtype.name)
    return weights, pairs, x @ tf.cast(weights, x.dtype), x[:, :1] * tf.cast(pairs[0], x.dtype)


def across(tf, codes, x):
    """Keras before 3.16 packs along the first dimension, which is the depth or the columns."""
    import keras

    weights = tf.cast(keras.quantizers.unpack_int4(codes, 127, 0, codes.dtype.name), x.dtype)
    return x @ weights, tf.matmul(x[:, :70], weights, transpose_b=True)


def look_up(tf, codes, floats, ids):
    import keras

    tables = keras.quantizers.unpack_int4(codes, 19, -1), tf.cast(floats, tf.bfloat16)
    return [tf.cast(tf.gather(table, ids), floats.dtype) for table in tables]


def grouped(tf, x, codes, scales, groups):
    return x @ (tf.cast(codes, x.dtype) * tf.gather(scales, groups))


class QuantizedTest(parameterized.TestCase):
    @parameterized.parameters(None, -128, 127)
    def test_integer_matmuls_are_exact(self, extreme):
        rng = np.random.default_rng(0)
        a, b = (rng.integers(-128, 128, shape, np.int8) for shape in ((2, 33, 1703), (1703, 83)))
        if extreme:
            a[:, ::2], b[:, ::2] = extreme, -128
        result = on_tenon(run, integer_products, [a, b])
        a, b = a.astype("int64"), b.astype("int64")
        exact = [a @ b, a[0, :1] @ b, a @ a.mT, b.T @ b, (a @ b).astype("float32")]
        for actual, expected in zip(result.values, exact, strict=True):
            np.testing.assert_array_equal(actual, expected)
        self.assertEmpty(result.host_ops & {"BatchMatMulV3", "Cast", "Einsum"})

    @parameterized.parameters(
        ("int8", "float32", 0.01),  # A last bit can move an activation by a whole step.
        ("int8 weights", "float32", 2e-6),
        ("int4 blocks", "float32", 2e-6),
        ("int4 channels", "float32", 2e-6),
        ("gptq", "float32", 2e-6),
        ("awq", "float32", 2e-6),
        ("int8", "mixed_bfloat16", 0.04),
        ("int4 blocks", "mixed_bfloat16", 0.03),
    )
    def test_a_quantized_model_gives_stocks_logits(self, mode, policy, tolerance):
        path = os.path.join(self.enter_context(tempfile.TemporaryDirectory()), "model.keras")
        processes.on_stock(save_quantized, mode, policy, path)
        logits, ops = on_tenon(predict, path)
        for actual, expected in zip(logits, processes.on_stock(predict, path)[0], strict=True):
            np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())
        host_ops = {op for op, route in ops if route == "host"}
        self.assertEmpty(
            host_ops & {"BatchMatMulV3", "BitwiseAnd", "Einsum", "MatMul", "RightShift"}
        )

    @parameterized.parameters("int8", "uint8")
    def test_unpacking_is_exact_for_every_byte(self, dtype):
        inputs = [np.arange(256).astype(dtype).reshape(64, 4), np.round(normals((2, 64))[0])]
        tenon, stock = on_tenon(run, unpack, inputs), processes.on_stock(run, unpack, inputs)
        for actual, expected in zip(tenon.values, stock.values, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
        self.assertNotIn("BitwiseAnd", tenon.calls)

    @parameterized.product(dtype=["int8", "uint8"], rows=[1, 30])
    def test_nibbles_of_two_rows_in_one_byte_are_read_as_they_lie(self, dtype, rows):
        codes = np.random.default_rng(0).integers(0, 256, (64, 70)).astype(dtype)
        inputs = [codes, np.round(normals((rows, 127))[0] * 3)]
        tenon, stock = on_tenon(run, across, inputs), processes.on_stock(run, across, inputs)
        for actual, expected in zip(tenon.values, stock.values, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
        self.assertEqual(tenon.calls.keys() - tenon.host_ops, {"MatMul"})

    def test_an_embedding_converts_only_the_rows_that_are_taken(self):
        codes = np.random.default_rng(0).integers(-128, 128, (500, 10), np.int8)
        inputs = [codes, normals((500, 7))[0], np.array([[499, 0, 7]], np.int32)]
        tenon, stock = on_tenon(run, look_up, inputs), processes.on_stock(run, look_up, inputs)
        for actual, expected in zip(tenon.values, stock.values, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
        self.assertEqual(tenon.calls["GatherV2"], 2)

    @parameterized.parameters(1, 30)
    def test_grouped_weights_get_no_float_copy_and_their_groups_are_checked(self, rows):
        rng = np.random.default_rng(0)
        x, scales = (np.round(x * 4) for x in normals((rows, 70), (3, 50)))
        codes, groups = rng.integers(-8, 8, (70, 50), np.int8), rng.integers(0, 3, 70, np.int32)
        result = on_tenon(run, grouped, [x, codes, scales, groups])
        np.testing.assert_array_equal(result.values[0], x @ (codes * scales[groups]))
        self.assertEqual([op for op in result.calls if op not in result.host_ops], ["MatMul"])
        groups[5] = 3
        result = on_tenon(run, grouped, [x, codes, scales, groups])
        self.assertEqual(result.values, "InvalidArgumentError")
