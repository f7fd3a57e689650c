"""Programs that run a model forward, once for each step."""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tensorflow_tenon._bench.programs import Step
from tensorflow_tenon._bench.programs.inputs import floats, padded_sentences
from tensorflow_tenon._bench.programs.models import transformer


def _predicting(model: keras.Model, x: np.ndarray) -> Step:
    return lambda: float(np.abs(model.predict_on_batch(x).astype("float32")).mean())


def embed_sentences() -> Step:
    return _predicting(transformer(6, 384, 12, 64, 1000), padded_sentences(8, 64))


def embed_int8() -> Step:
    model = transformer(2, 384, 12, 64, 1000)
    model.quantize("int8")
    return _predicting(model, padded_sentences(4, 64))


def serve_tabular() -> Step:
    """One request at a time, through a SavedModel's signature."""
    hidden = [
        layer
        for _ in range(4)
        for layer in (layers.Dense(256, activation="relu"), layers.BatchNormalization())
    ]
    with tempfile.TemporaryDirectory() as folder:
        keras.Sequential([keras.Input((64,)), *hidden, layers.Dense(1)]).export(
            folder, verbose=False
        )
        loaded = tf.saved_model.load(folder)
    x = tf.constant(floats(1, 64))
    return lambda: float(loaded.serve(x)[0, 0])
