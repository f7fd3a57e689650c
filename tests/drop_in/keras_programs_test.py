"""Unchanged Keras programs against stock."""

import keras
import numpy as np
import tensorflow as tf
from absl.testing import absltest
from keras import layers

from tests.drop_in.comparison import data, outcome, same_as_stock

OPTIMIZERS = sorted(
    name
    for name, value in vars(keras.optimizers).items()
    if isinstance(value, type)
    and issubclass(value, keras.optimizers.Optimizer)
    and not name.endswith("Optimizer")
    and (name, keras.__version__) != ("Muon", "3.12.0")  # Which fails on stock too.
)
TOKENS = np.array([[1, 2, 3, 0], [4, 4, 0, 0], [5, 1, 2, 3], [2, 0, 0, 0]], "int32")


def train(stack, x, optimizer="sgd", **options):
    """Fits two steps with Keras's defaults, and returns the loss and every variable."""
    inputs = keras.Input(x.shape[1:], dtype=x.dtype.name)
    outputs = inputs
    for layer in stack:
        outputs = layer(outputs)
    model = keras.Model(inputs, outputs)
    model.compile(optimizer, "mse", **options)
    y = data(len(x), *outputs.shape[1:], seed=1)
    history = model.fit(x, y, batch_size=len(x) // 2, verbose=0, shuffle=False).history
    return history, model.get_weights(), model.jit_compile


class KerasTest(absltest.TestCase):
    @same_as_stock("AssignVariableOp", OPTIMIZERS)
    def test_optimizers_with_dense_and_sparse_gradients(name):
        optimizer = getattr(keras.optimizers, name)()
        table, kernel = keras.Variable(data(6, 3), name="a"), keras.Variable(data(3, 2), name="b")

        def step():
            sparse = tf.IndexedSlices(tf.sin(data(3, 3)), tf.constant([4, 1, 4]), tf.shape(table))
            optimizer.apply([sparse, tf.sin(kernel.value)], [table, kernel])

        step()
        tf.function(step, autograph=False)()
        return table, kernel

    @same_as_stock("StatelessRandomUniformV2?")
    def test_default_compile_draws_the_same_dropout():
        return train([layers.Dense(8, "relu"), layers.Dropout(0.5), layers.Dense(1)], data(8, 4))

    @same_as_stock("GatherV2")
    def test_default_compile_rejects_a_bad_index():
        result = outcome(train, [layers.Embedding(3, 2)], TOKENS)
        assert result == "raised InvalidArgumentError"
        return result

    @same_as_stock("Conv2D? DepthwiseConv2dNative?")
    def test_convolutional_net():
        stack = [
            layers.Conv2D(6, 3, padding="same", use_bias=False),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.SeparableConv2D(4, 2, activation="gelu"),
            layers.Conv2DTranspose(3, 2, 2),
            layers.Conv2D(4, 2, dilation_rate=2),
            layers.AveragePooling2D(2),
            layers.GlobalAveragePooling2D(),
            layers.Dense(3, "softmax"),
        ]
        return train(stack, data(4, 8, 8, 3))

    @same_as_stock("")
    def test_grouped_convolution():
        return train([layers.Conv2D(4, 3, groups=2)], data(4, 5, 5, 4))

    @same_as_stock("", onednn=[True])
    def test_channels_first():
        first = {"data_format": "channels_first"}
        # With as many filters as columns, Keras 3.12 adds the bias along the wrong axis.
        stack = [layers.Conv2D(5, 3, **first), layers.MaxPooling2D(**first)]
        return train(stack + [layers.BatchNormalization(1)], data(4, 2, 6, 6))

    @same_as_stock("_TenonMatMul")
    def test_masked_recurrent_layers():
        stack = [
            layers.Embedding(6, 3, mask_zero=True),
            layers.LSTM(3, return_sequences=True, dropout=0.2),
            layers.GRU(2, go_backwards=True),
        ]
        return train(stack, TOKENS)

    @same_as_stock("Softmax?")
    def test_attention():
        attention = layers.MultiHeadAttention(2, 4, dropout=0.1)
        stack = [
            layers.Embedding(6, 8, mask_zero=True),
            lambda x: attention(x, x, use_causal_mask=True) + x,
            layers.LayerNormalization(),
        ]
        return train(stack, TOKENS)

    @same_as_stock("Cast", ["mixed_float16", "mixed_bfloat16"])
    def test_mixed_precision(policy):
        keras.config.set_dtype_policy(policy)
        try:
            stack = [layers.Conv2D(4, 3, activation="relu"), layers.Flatten(), layers.Dense(2)]
            history, weights, _ = train(stack, data(4, 5, 5, 2))
        finally:
            keras.config.set_dtype_policy("float32")
        # The values are float32, but have been through 16 bits.
        return [np.asarray(value, "float16") for value in [history["loss"], *weights]]

    @same_as_stock("")
    def test_jit_compile():
        stack = [layers.Dense(4, "tanh"), layers.Dropout(0.5), layers.Dense(1)]
        return train(stack, data(8, 4), "adam", jit_compile=True, metrics=["mae"])

    @same_as_stock("")
    def test_preprocessing_layers():
        text, scale = layers.TextVectorization(output_mode="tf_idf"), layers.Normalization()
        lookup, bins = layers.IntegerLookup(), layers.Discretization(num_bins=3)
        text.adapt(["a b a", "c b a"])
        lookup.adapt(TOKENS)
        scale.adapt(data(8, 3))
        bins.adapt(data(8, 3))
        images = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.2)])
        pipeline = tf.data.Dataset.from_tensor_slices(data(2, 1, 4, 4, 3))
        return [
            text(["b a z"]),
            lookup(TOKENS),
            bins(data(2, 3)),
            layers.Hashing(5)(["a", "b"]),
            layers.CategoryEncoding(6)(TOKENS),
            images(data(1, 4, 4, 3), training=True),
            list(pipeline.map(lambda x: scale(images(x, training=True)))),
        ]

    @same_as_stock("")
    def test_datasets_metrics_and_callbacks():
        model = keras.Sequential([keras.Input((3,)), layers.Dense(1, "sigmoid")])
        model.compile("sgd", "binary_crossentropy", metrics=["auc"], steps_per_execution=2)
        batches = tf.data.Dataset.from_tensor_slices((data(8, 3), data(8, 1) > 0)).batch(2)
        callbacks = [keras.callbacks.TensorBoard("logs", histogram_freq=1)]
        fitted = model.fit(batches.shuffle(4), callbacks=callbacks, verbose=0, shuffle=False)
        return fitted.history, model.predict(data(3, 3), verbose=0)

    @same_as_stock("")
    def test_mirrored_strategy():
        with tf.distribute.MirroredStrategy().scope():
            return train([layers.Dense(2)], data(8, 3))
