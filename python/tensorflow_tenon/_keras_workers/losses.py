"""Scales a replica's losses so that their mean, weighted by the shares, is the batch's loss.

A mean over samples needs no scaling. Keras's own factor, one over the number of replicas, is right
only for equal shares, and misses any loss that a program computes itself.
"""

from typing import Any

import keras
import tensorflow as tf
from keras.src.losses import loss as keras_loss

from tensorflow_tenon._keras_workers import shares
from tensorflow_tenon.hooks._patching import replaces


def _turn_off(name: str) -> None:
    original = getattr(keras_loss, name)

    @replaces(keras_loss, name)
    def scale(value: Any) -> Any:
        return value if shares.current() else original(value)


def _divisor_terms(sample_weight: Any, mask: Any, reduction: str, dtype: Any) -> Any:
    """Returns the terms whose sum a mean is divided by, or None if that is its number of terms."""
    if reduction == "mean_with_sample_weight":
        return keras_loss.apply_mask(sample_weight, mask, dtype, reduction)
    return mask


def _scale_reductions() -> None:
    original = keras_loss.reduce_weighted_values

    @replaces(keras_loss, "reduce_weighted_values")
    def reduce(
        values: Any,
        sample_weight: Any = None,
        mask: Any = None,
        reduction: str | None = "sum_over_batch_size",
        dtype: Any = None,
    ) -> Any:
        loss = original(values, sample_weight, mask, reduction, dtype)
        share = shares.current()
        if not share or reduction in (None, "none"):
            return loss
        loss = tf.reduce_sum(loss)  # Keras leaves an empty vector unreduced.
        if reduction == "sum":
            return tf.math.divide_no_nan(loss, share.fraction(loss.dtype))
        terms = _divisor_terms(sample_weight, mask, reduction, loss.dtype)
        if terms is None:
            return loss
        divisor = tf.stop_gradient(tf.reduce_sum(tf.cast(terms, tf.float64)))
        (total,) = shares.sum_over_replicas([divisor])
        factor = tf.math.divide_no_nan(divisor, total * share.fraction(tf.float64))
        return loss * tf.cast(factor, loss.dtype)


def _weigh_batch_means() -> None:
    original = keras.metrics.Mean.update_state

    @replaces(keras.metrics.Mean, "update_state")
    def update_state(self: Any, values: Any, sample_weight: Any = None) -> Any:
        # One process counts a scalar, such as a loss, once a batch. So must the replicas together.
        share = shares.current()
        if share and sample_weight is None and getattr(values, "shape", None) == ():
            sample_weight = share.fraction(self.dtype)
        return original(self, values, sample_weight)


def install() -> None:
    _turn_off("scale_loss_for_distribution")
    _turn_off("unscale_loss_for_distribution")
    _scale_reductions()
    _weigh_batch_means()
