"""Times the quantized and bfloat16 programs beside the same models in float32, all on Tenon."""

import contextlib
import statistics
import sys
from unittest import mock

from absl import app, flags

from tools.benchmarks import sides

_ROUNDS = flags.DEFINE_integer("rounds", 11, "Times that the two alternate.", lower_bound=1)


def main(argv: list[str]) -> None:
    del argv
    import keras

    from tensorflow_tenon._bench import programs

    # Each program, the one to set beside it, and how many times as many tokens that one makes.
    pairs = [
        ("embed-int8", "embed-int8", 1),
        ("generate-int8", "generate-text", 4),
        ("train-bfloat16", "train-bfloat16", 1),
    ]
    for name, twin, factor in pairs:
        with contextlib.redirect_stdout(sys.stderr):  # Keras reports on what it quantizes.
            narrow = programs.build(name)
        keras.config.set_dtype_policy("float32")
        with (
            mock.patch.object(keras.Model, "quantize"),
            mock.patch("keras.config.set_dtype_policy"),
        ):
            wide = programs.build(twin)
        ratios = [
            sides.median_seconds(wide) / factor / sides.median_seconds(narrow)
            for _ in range(_ROUNDS.value)
        ]
        print(f"{name:<16} {statistics.median(ratios):.2f} times float32's speed", flush=True)


if __name__ == "__main__":
    app.run(main)
