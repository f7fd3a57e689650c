"""Gives a share's samples the dropout masks that they would get in the whole batch.

The replicas have one seed, so they would otherwise all repeat the mask of the first samples.
"""

import functools
from typing import Any

import tensorflow as tf
from keras.src.backend.tensorflow import random as keras_random

from tensorflow_tenon._keras_workers import shares
from tensorflow_tenon.hooks._patching import replaces

_PHILOX = tf.random.Algorithm.PHILOX.value


def _first_number(share: shares.Share, inputs: tf.Tensor, shape: Any) -> tf.Tensor:
    """Returns how many numbers of the whole batch's mask come before the share's."""
    count = tf.reduce_prod(tf.cast(shape, tf.int64))
    per_sample = count // tf.maximum(tf.cast(share.size, tf.int64), 1)
    # A mask that is broadcast along the batch is the same for every share. For a share of one
    # sample the shapes cannot tell, and a mask for each sample is far more common.
    has_samples = tf.equal(tf.size(shape), tf.rank(inputs)) & (shape[0] == tf.shape(inputs)[0])
    return tf.cast(has_samples, tf.int64) * per_sample * tf.cast(share.start, tf.int64)


def _uniform(seed: tf.Tensor, first: tf.Tensor, shape: tf.Tensor, dtype: Any) -> tf.Tensor:
    """Returns `tf.random.stateless_uniform`'s numbers from `first` on, and draws none before."""
    count = tf.reduce_prod(tf.cast(shape, tf.int64))
    # Each value of Philox's counter gives 128 bits, of which a number takes at least 32.
    per_counter = 2 if dtype == tf.float64 else 4
    key, counter = tf.raw_ops.StatelessRandomGetKeyCounter(seed=seed)
    counter = tf.bitcast(tf.bitcast(counter, tf.int64) + [first // per_counter, 0], tf.uint64)
    skipped = first % per_counter
    values = tf.raw_ops.StatelessRandomUniformV2(
        shape=[skipped + count], key=key, counter=counter, alg=_PHILOX, dtype=dtype
    )
    return tf.reshape(values[skipped:], shape)


def install() -> None:
    original = keras_random.dropout

    @replaces(keras_random, "dropout")
    def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Any:
        share = shares.current()
        is_random = tf.is_tensor(rate) or 0 < rate < 1
        if not (share and is_random and isinstance(inputs, tf.Tensor) and inputs.shape.rank != 0):
            return original(inputs, rate, noise_shape, seed)
        seed = keras_random._cast_seed(keras_random.draw_seed(seed))
        shape = keras_random._get_concrete_noise_shape(inputs, noise_shape)
        sampler = functools.partial(_uniform, seed, _first_number(share, inputs, shape))
        return tf.nn.experimental.general_dropout(inputs, rate, sampler, shape)
