"""What merely having Tenon installed costs: the import, a small eager op, and peak memory."""

import os
import resource
import subprocess
import sys

from absl import app, flags

from tools.benchmarks import sides

_ROUNDS = flags.DEFINE_integer("rounds", 9, "Measurements on each side.", lower_bound=1)


def _time_import() -> float:
    """Returns CPU time, which other load on the machine disturbs less than it does the clock."""
    begin = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-c", "import tensorflow"]
    subprocess.run(command, check=True, capture_output=True, env=os.environ)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - begin


def _time_small_op(expression: str) -> float:
    import tensorflow as tf

    x = tf.random.normal((4, 4))
    step = eval(f"lambda: ({expression}).numpy()", {"tf": tf, "x": x})
    return sides.median_seconds(step, 0.01) * 1e6


def _peak_training_mebibytes() -> float:
    import keras
    import numpy as np

    model = keras.applications.MobileNetV2((96, 96, 3), weights=None, classes=10)
    model.compile("adam", "sparse_categorical_crossentropy")
    rng = np.random.default_rng(0)
    images, labels = rng.random((256, 96, 96, 3), "float32"), rng.integers(0, 10, 256)
    model.fit(images, labels, batch_size=32, verbose=0)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(argv: list[str]) -> None:
    del argv
    rounds = _ROUNDS.value
    print(f"{'':<40} {'stock':>9} {'Tenon':>9} {'ratio':>6}")

    def report(name: str, stock: float, tenon: float) -> None:
        print(f"{name:<40} {stock:9.2f} {tenon:9.2f} {tenon / stock:6.2f}", flush=True)

    with sides.start() as pools:
        for expression in (
            "x + x",
            "x * 2.0",
            "x @ x",
            "tf.reduce_sum(x)",
            "tf.reshape(x, [16])",
            "x[1]",
        ):
            report(
                f"({expression}).numpy(), µs",
                *sides.alternate(pools, 10 * rounds, _time_small_op, expression),
            )
        report("import tensorflow, CPU s", *sides.alternate(pools, rounds, _time_import))
        report("peak memory in training, MiB", *sides.alternate(pools, 1, _peak_training_mebibytes))


if __name__ == "__main__":
    app.run(main)
