"""Programs that train in a loop of their own, with a gradient tape. The figure is the loss."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from tensorflow_tenon._bench.programs import Step
from tensorflow_tenon._bench.programs.inputs import floats, integers
from tensorflow_tenon._bench.programs.models import LOSS, small_convnet


def train_physics_float64() -> Step:
    """A network fitted to a differential equation, so the loss holds second derivatives."""
    keras.config.set_dtype_policy("float64")
    net = keras.Sequential(
        [
            keras.Input((2,), dtype="float64"),
            *(layers.Dense(48, "tanh") for _ in range(4)),
            layers.Dense(1),
        ]
    )
    optimizer, points = keras.optimizers.Adam(), tf.constant(floats(2000, 2).astype("float64"))

    @tf.function
    def step() -> Any:
        with tf.GradientTape() as tape:
            u = net(points)
            first = tf.gradients(u, points)[0]
            second = tf.gradients(first[:, 0], points)[0]
            loss = tf.reduce_mean(
                tf.square(first[:, 1] + u[:, 0] * first[:, 0] - 0.01 * second[:, 0])
            )
        optimizer.apply(tape.gradient(loss, net.trainable_variables), net.trainable_variables)
        return loss

    return lambda: float(step())


def train_graph_network() -> Step:
    """Messages gathered along edges and summed at nodes."""
    features, (source, target) = (
        tf.constant(floats(4000, 64)),
        tf.constant(integers(4000, 2, 40000)),
    )
    labels, dense = (
        tf.constant(integers(10, 4000)),
        [layers.Dense(64, "relu"), layers.Dense(64, "relu"), layers.Dense(10)],
    )
    optimizer = keras.optimizers.Adam()

    @tf.function
    def step() -> Any:
        with tf.GradientTape() as tape:
            x = features
            for layer in dense:
                x = layer(x + tf.math.unsorted_segment_mean(tf.gather(x, source), target, 4000))
            loss = LOSS(labels, x)
        weights = [weight for layer in dense for weight in layer.trainable_variables]
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    return lambda: float(step())


def train_eagerly() -> Step:
    """A loop with no tf.function, as tutorials and notebooks have it."""
    model, optimizer = small_convnet(), keras.optimizers.Adam()
    x, y = tf.constant(floats(64, 32, 32, 3)), tf.constant(integers(10, 64))

    def step() -> float:
        with tf.GradientTape() as tape:
            loss = LOSS(y, model(x, training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return float(loss)

    return step
