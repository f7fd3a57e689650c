"""Keras programs that run unchanged in one process and on each of several workers.

Each takes the strategy, and returns what it has learned and logged.
"""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

BATCH = 8


def samples(count, seed=0):
    """Returns inputs, labels and sample weights."""
    random = np.random.default_rng(seed)
    inputs = random.standard_normal((count, 5), dtype="float32")
    return inputs, random.integers(2, size=(count, 1)).astype("float32"), random.random(count, "f")


def classifier(strategy, *middle, optimizer=lambda: keras.optimizers.SGD(0.1, 0.9), **options):
    with strategy.scope():
        first = layers.Dense(3, "tanh", kernel_regularizer="l2")
        model = keras.Sequential([keras.Input((5,)), first, *(make() for make in middle)])
        model.add(layers.Dense(1, "sigmoid"))
        model.compile(optimizer(), **{"loss": "bce", **options})
    return model


def fit(model, *data, callbacks=(), **options):
    """Returns the weights, the history, and the logs of each step."""
    steps = []
    record = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: steps.append(logs))
    options = {"epochs": 2, "shuffle": False, "verbose": 0, **options}
    history = model.fit(*data, callbacks=[record, *callbacks], **options).history
    return {"weights": model.get_weights(), "history": history, "steps": steps}


def arrays(strategy):
    """The last batch has 5 samples in training, and 1 in validation, which leaves shares empty."""
    with strategy.scope():
        metrics = ["accuracy", keras.metrics.AUC(), keras.metrics.TruePositives()]
    model = classifier(
        strategy,
        lambda: layers.Dropout(0.3),
        optimizer=lambda: keras.optimizers.SGD(0.1, 0.9, global_clipnorm=0.2),
        metrics=metrics,
        weighted_metrics=["mae"],
    )
    x, y, weights = samples(21)
    other = samples(9, seed=1)
    options = {"batch_size": BATCH, "verbose": 0}
    return {
        **fit(model, x, y, sample_weight=weights, validation_data=other, shuffle=True, **options),
        "evaluate": model.evaluate(*other[:2], sample_weight=other[2], **options),
        "predict": model.predict(x[:17], **options),
        "one batch": model.train_on_batch(x[:7], y[:7]),
    }


def dataset(strategy):
    """Of unknown length, shuffled anew for each epoch, and with 1 sample in its last batch."""
    data = tf.data.Dataset.from_tensor_slices(samples(25)[:2]).filter(lambda *_: True)
    model = classifier(
        strategy, lambda: layers.BatchNormalization(synchronized=True), steps_per_execution=3
    )
    return fit(model, data.shuffle(25).batch(BATCH), class_weight={0: 1, 1: 3})


def sequences(strategy):
    """Losses that are no plain means over samples, shaped dropout, and a sparse gradient."""
    with strategy.scope():
        tokens = keras.Input((4,), dtype="int32")
        vectors = layers.SpatialDropout1D(0.3)(layers.Embedding(6, 3, mask_zero=True)(tokens))
        vectors = layers.Dropout(0.3, noise_shape=(1, 4, 3))(vectors)  # One mask for all samples.
        pooled = layers.GlobalAveragePooling1D()(vectors)
        model = keras.Model(tokens, [layers.Dense(1)(x) for x in (vectors, pooled, pooled)])
        reductions = ["sum_over_batch_size", "sum", "mean_with_sample_weight"]
        losses = [keras.losses.MeanSquaredError(reduction) for reduction in reductions]
        model.compile(keras.optimizers.SGD(0.02), losses)
    random = np.random.default_rng(0)
    x = random.integers(1, 6, (18, 4)) * (np.arange(4) < random.integers(1, 5, (18, 1)))
    y = [random.random(shape, "f") for shape in [(18, 4, 1), (18, 1), (18, 1)]]
    return fit(model, x, y, sample_weight=random.random((18, 1), "f"), batch_size=9)


class Autoencoder(keras.Model):
    """It has its own step, loss and metric, and makes its variables when it is first called."""

    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(5)
        self.tracker = keras.metrics.Mean("error")

    @property
    def metrics(self):
        return [self.tracker]

    def call(self, x):
        return self.dense(x)

    def train_step(self, x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((self(x) - x) ** 2)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        self.tracker.update_state(loss)
        return {"error": self.tracker.result()}

    def test_step(self, x):
        return {"of the last batch": tf.reduce_mean(x)}


def own_step(strategy):
    with strategy.scope():
        model = Autoencoder()
        model.compile(keras.optimizers.SGD(0.1))
    x = samples(17)[0]
    batches = iter(np.split(x, [8, 11, 12]))  # It can be read only once.
    data = tf.data.Dataset.from_generator(
        lambda: batches, output_signature=tf.TensorSpec([None, 5])
    )
    result = fit(model, data, epochs=1)
    return {**result, "evaluate": model.evaluate(x[:7], verbose=0, return_dict=True)}


def own_loop(strategy):
    """Outside `fit`, Keras's losses and optimizers keep TensorFlow's rules."""
    model = classifier(strategy)
    with strategy.scope():
        model.optimizer.build(model.trainable_weights)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = keras.losses.BinaryCrossentropy()(y, model(x))
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights))

    data = tf.data.Dataset.from_tensor_slices(samples(BATCH)[:2]).batch(BATCH)
    (batch,) = strategy.experimental_distribute_dataset(data)
    tf.function(lambda: strategy.run(step, batch))()
    return model.get_weights()


def accumulation(strategy):
    options = {"gradient_accumulation_steps": 2, "use_ema": True, "ema_overwrite_frequency": 4}
    model = classifier(strategy, optimizer=lambda: keras.optimizers.AdamW(0.05, **options))
    x, y, _ = samples(3 * BATCH)
    return {**fit(model, x, y, batch_size=BATCH), "predict": model.predict(x[:7], verbose=0)}


def overflow(strategy):
    """One sample, in the last share of its batch, makes every replica skip a step."""
    model = classifier(
        strategy, optimizer=lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1))
    )
    x, y, weights = samples(2 * BATCH)
    weights[BATCH - 1] = 1e37
    result = fit(model, x, y, sample_weight=weights, batch_size=BATCH)
    return {**result, "scale": model.optimizer.dynamic_scale.numpy()}


def own_shards(strategy):
    """Each worker reads its own samples, and the first has more batches than the others."""
    x, y, _ = samples(2 * BATCH + 1)

    def shard(context):
        data = tf.data.Dataset.from_tensor_slices((x, y))
        data = data.shard(context.num_input_pipelines, context.input_pipeline_id)
        return data.batch(context.get_per_replica_batch_size(BATCH))

    model = classifier(strategy, metrics=["mae"])
    return fit(model, strategy.distribute_datasets_from_function(shard))


def sharding_off(strategy):
    """The dataset's options say that each worker has its own samples."""
    resolver = strategy.cluster_resolver
    data = tf.data.Dataset.from_tensor_slices(samples(2 * BATCH)[:2])
    data = data.shard(2, resolver.task_id) if resolver else data
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return fit(classifier(strategy), data.batch(BATCH).with_options(options), epochs=1)


def sparse_and_eager(strategy):
    with strategy.scope():
        model = keras.Sequential([keras.Input((5,), sparse=True), layers.Dense(1)])
        model.compile("sgd", "mse", run_eagerly=True)
    x, y, _ = samples(9)
    return fit(model, tf.sparse.from_dense(np.maximum(x, 0)), y, batch_size=BATCH, epochs=1)


def moving_mean(strategy):
    """Unsynchronized, a batch norm's moving mean is still that of whole batches."""
    with strategy.scope():
        model = keras.Sequential([keras.Input((5,)), layers.BatchNormalization(momentum=0.5)])
        model.compile("sgd", "mse")
    x = samples(BATCH + 1)[0]
    weights = fit(model, x, x, batch_size=BATCH)["weights"]
    return {"mean": weights[2], "finite": np.isfinite(weights).all()}
