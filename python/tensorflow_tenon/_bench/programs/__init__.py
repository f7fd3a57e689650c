"""Sixteen programs of the kinds that people run on CPUs every day.

Unlike a workload, a program fixes its own sizes and how it is compiled. Its step returns one
figure, and the first step's figure is compared with stock's. TensorFlow is imported only to build
a program. Figures from different versions are compared, so models, sizes and seeds must not change.
"""

import importlib
from collections.abc import Callable
from typing import NamedTuple

Step = Callable[[], float]


class Program(NamedTuple):
    module: str  # It has a function of the program's name, which returns the step.
    tolerance: float | None = None  # Relative to the figure. None is the default, for float32.


# Activations are rounded to 8 significant bits. Summing in another order can move one to the
# neighbouring value, so the figure, which is a mean, may move by up to one such step.
_BFLOAT16 = 2**-7
# Likewise, with activations rounded to one of 127 levels of their row's largest.
_INT8 = 1 / 127

PROGRAMS = {
    "generate-text": Program("generation"),
    "generate-int8": Program("generation", _INT8),
    "embed-sentences": Program("prediction"),
    "embed-int8": Program("prediction", _INT8),
    "serve-tabular": Program("prediction"),
    "train-language-model": Program("keras_training"),
    "train-forecaster": Program("keras_training"),
    "train-recommender": Program("keras_training"),
    "train-volumes": Program("keras_training"),
    "train-grouped": Program("keras_training"),
    "train-augmented": Program("keras_training"),
    "train-bfloat16": Program("keras_training", _BFLOAT16),
    "train-jit-compiled": Program("keras_training"),
    "train-physics-float64": Program("custom_training"),
    "train-graph-network": Program("custom_training"),
    "train-eagerly": Program("custom_training"),
}


def build(name: str) -> Step:
    """Returns the program's step. Resets Keras's global seed and dtype policy."""
    import keras

    module = importlib.import_module(f"{__name__}.{PROGRAMS[name].module}")
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy("float32")
    return getattr(module, name.replace("-", "_"))()
