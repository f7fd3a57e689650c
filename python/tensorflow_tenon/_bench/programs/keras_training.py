"""Programs that train with `train_on_batch`. The figure is the loss."""

from typing import Any

import keras
import numpy as np
from keras import layers

from tensorflow_tenon._bench.programs import Step
from tensorflow_tenon._bench.programs.inputs import floats, integers
from tensorflow_tenon._bench.programs.models import LOSS, small_convnet, transformer


def _fitting(
    model: keras.Model, x: np.ndarray, y: np.ndarray, loss: Any = LOSS, **options: Any
) -> Step:
    model.compile("adam", loss, **options)
    return lambda: float(model.train_on_batch(x, y))


def train_language_model() -> Step:
    model = transformer(2, 128, 4, 256, 2000, causal=True, dropout=0.1)
    return _fitting(model, integers(2000, 8, 256), integers(2000, 8, 256))


def train_forecaster() -> Step:
    model = keras.Sequential(
        [
            keras.Input((120, 14)),
            layers.Conv1D(32, 5, padding="causal", dilation_rate=2, activation="relu"),
            layers.GRU(32, return_sequences=True),
            layers.LSTM(32),
            layers.Dense(1),
        ]
    )
    return _fitting(model, floats(32, 120, 14), floats(32, 1), "mse")


def train_recommender() -> Step:
    ids = keras.Input((8,), dtype="int32")
    fields = [layers.Embedding(20000, 32)(ids[:, i]) for i in range(8)]
    x = layers.Dense(64, activation="relu")(
        layers.Dense(256, activation="relu")(layers.Concatenate()(fields))
    )
    return _fitting(
        keras.Model(ids, layers.Dense(10)(x)), integers(20000, 512, 8), integers(10, 512)
    )


def train_volumes() -> Step:
    blocks = [
        layer
        for filters in (16, 32)
        for layer in (layers.Conv3D(filters, 3, activation="relu"), layers.MaxPooling3D())
    ]
    model = keras.Sequential(
        [keras.Input((24, 24, 24, 1)), *blocks, layers.GlobalAveragePooling3D(), layers.Dense(10)]
    )
    return _fitting(model, floats(4, 24, 24, 24, 1), integers(10, 4))


def train_grouped() -> Step:
    image = keras.Input((32, 32, 3))
    x = layers.Conv2D(64, 2, 2)(image)
    for size, groups in ((3, 8), (7, 64)):
        x = x + layers.Dense(64)(
            layers.LayerNormalization()(layers.Conv2D(64, size, padding="same", groups=groups)(x))
        )
    model = keras.Model(image, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))
    return _fitting(model, floats(4, 32, 32, 3), integers(10, 4))


def train_augmented() -> Step:
    augment = [
        layers.RandomFlip(),
        layers.RandomRotation(0.1),
        layers.RandomZoom(0.1),
        layers.Resizing(32, 32),
    ]
    model = keras.Sequential([keras.Input((48, 48, 3)), *augment, small_convnet()])
    return _fitting(model, floats(64, 48, 48, 3), integers(10, 64))


def train_bfloat16() -> Step:
    keras.config.set_dtype_policy("mixed_bfloat16")
    return _fitting(small_convnet(), floats(32, 32, 32, 3), integers(10, 32))


def train_jit_compiled() -> Step:
    return _fitting(small_convnet(), floats(64, 32, 32, 3), integers(10, 64), jit_compile=True)
