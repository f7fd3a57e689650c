"""Trains a small network on handwritten digits, on every worker that TF_CONFIG names.

Run it on each host, with that host's own index and a folder that all of them can reach:

  export TF_CONFIG='{"cluster": {"worker": ["alpha.example:2222", "beta.example:2222"]},
                     "task": {"type": "worker", "index": 0}}'
  python train.py --checkpoints /shared/digits

Without TF_CONFIG it trains alone, to the same weights. If a worker dies, the others exit with
status 1; start them all again, and they go on from the last checkpoint.
"""

import sys

import keras
import numpy as np
import tensorflow as tf
from absl import app, flags
from sklearn import datasets

import tensorflow_tenon

_CHECKPOINTS = flags.DEFINE_string("checkpoints", None, "A shared folder.", required=True)
_STEPS = flags.DEFINE_integer("steps", 300, "The step to stop after.", lower_bound=1)
_SAVE_EVERY = flags.DEFINE_integer("save_every", 50, "Steps between checkpoints.", lower_bound=1)
_TIMEOUT = flags.DEFINE_float("timeout", 60, "Seconds to wait for the other workers in a step.")

_BATCH = 96  # Over all replicas.


def _model() -> keras.Model:
    keras.utils.set_random_seed(0)
    layers = keras.layers
    features = [layers.Conv2D(16, 3, activation="relu"), layers.Flatten()]
    return keras.Sequential([keras.Input((8, 8, 1)), *features, layers.Dense(10)])


def _batches(context: tf.distribute.InputContext, first_step: int) -> tf.data.Dataset:
    """Returns this worker's share of each step's batch, which depends on the step alone."""
    digits = datasets.load_digits()
    images = (digits.images[..., np.newaxis] / 16).astype("float32")
    return (
        tf.data.Dataset.from_tensor_slices((images, digits.target))
        .repeat()
        .skip(first_step * _BATCH % len(images))
        .shard(context.num_input_pipelines, context.input_pipeline_id)
        .batch(context.get_per_replica_batch_size(_BATCH))
    )


def train(strategy: tf.distribute.Strategy) -> None:
    with strategy.scope():
        model = _model()
        optimizer = keras.optimizers.SGD(0.05, momentum=0.9)
        optimizer.build(model.trainable_variables)

    checkpoint = tf.train.Checkpoint(weights=model.weights, optimizer=optimizer.variables)
    manager = tf.train.CheckpointManager(checkpoint, _CHECKPOINTS.value, max_to_keep=2)
    manager.restore_or_initialize()
    done = int(optimizer.iterations.numpy())
    print(f"{strategy.num_replicas_in_sync} replicas start after step {done}", flush=True)

    def replica_step(images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images))
            loss = tf.nn.compute_average_loss(losses, global_batch_size=_BATCH)
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    @tf.function
    def train_step(batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(replica_step, batch), axis=None)

    batches = strategy.distribute_datasets_from_function(lambda context: _batches(context, done))
    for step, batch in zip(range(done + 1, _STEPS.value + 1), batches, strict=False):
        loss = float(train_step(batch))
        if step % _SAVE_EVERY.value == 0 or step == _STEPS.value:
            if strategy.extended.should_checkpoint:  # True on one worker.
                manager.save(step)
            print(f"step {step}: loss {loss:.4f}", flush=True)


def main(argv: list[str]) -> int:
    if argv[1:]:
        raise app.UsageError(f"unexpected argument {argv[1]}")
    options = tf.distribute.experimental.CommunicationOptions(timeout_seconds=_TIMEOUT.value)
    # Before any op runs. It waits here until every worker has started.
    strategy = tensorflow_tenon.MultiWorkerStrategy(communication_options=options)
    try:
        train(strategy)
    except tf.errors.OpError as error:
        print(f"training stopped with {type(error).__name__}: {error.message}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    app.run(main)
