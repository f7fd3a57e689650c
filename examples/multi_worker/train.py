"""Trains a small network on handwritten digits, on every worker that TF_CONFIG names.

Run it on each host, with that host's own index:

  export TF_CONFIG='{"cluster": {"worker": ["alpha.example:2222", "beta.example:2222"]},
                     "task": {"type": "worker", "index": 0}}'
  python train.py --checkpoints digits

Without TF_CONFIG it trains alone, to the same weights. If a worker dies, the others exit with
status 1; start them all again, and they go on from the last epoch that they finished.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl import app, flags
from sklearn import datasets, model_selection

import tensorflow_tenon

_CHECKPOINTS = flags.DEFINE_string(
    "checkpoints", None, "The first worker's folder for backups and the model.", required=True
)
_EPOCHS = flags.DEFINE_integer("epochs", 20, "The epoch to stop after.", lower_bound=1)
_TIMEOUT = flags.DEFINE_float("timeout", 60, "Seconds to wait for the other workers in a step.")

_BATCH = 96  # Over all workers.


def _model() -> keras.Model:
    layers = keras.layers
    features = [layers.Conv2D(16, 3, activation="relu"), layers.Flatten()]
    model = keras.Sequential([keras.Input((8, 8, 1)), *features, layers.Dense(10, "softmax")])
    optimizer = keras.optimizers.SGD(0.05, momentum=0.9)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def train(strategy: tf.distribute.Strategy) -> None:
    keras.utils.set_random_seed(0)
    digits = datasets.load_digits()
    images = (digits.images[..., np.newaxis] / 16).astype("float32")
    # Every worker holds all the data in one order, and `fit` takes its share of each batch.
    x, test_x, y, test_y = model_selection.train_test_split(images, digits.target, random_state=0)
    with strategy.scope():
        model = _model()

    folder = Path(_CHECKPOINTS.value)
    model.fit(
        x,
        y,
        batch_size=_BATCH,
        epochs=_EPOCHS.value,
        validation_split=0.1,
        shuffle=False,  # A backup does not hold the state of a shuffle.
        callbacks=[
            keras.callbacks.ModelCheckpoint(folder / "digits.keras"),
            keras.callbacks.BackupAndRestore(folder / "backup"),
        ],
        verbose=2,
    )
    loss, accuracy = model.evaluate(test_x, test_y, batch_size=_BATCH, verbose=0)
    print(f"test loss {loss:.4f}, accuracy {accuracy:.4f}")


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
