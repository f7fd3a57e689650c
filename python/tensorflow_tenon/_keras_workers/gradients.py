"""Averages the replicas' gradients before the optimizer looks at them.

Keras sums them last. Each replica would by then have clipped its own part, and have decided alone
whether to skip a step that overflowed.
"""

from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.tensorflow.optimizer import TFOptimizer
from keras.src.optimizers.base_optimizer import BaseOptimizer
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended

from tensorflow_tenon._keras_workers import shares
from tensorflow_tenon.hooks._patching import replaces


def _weigh(gradient: Any, share: shares.Share) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        values = share.weigh(gradient.values)
        return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)
    return share.weigh(gradient)


def _average_first(optimizer_class: type[Any]) -> None:
    original = optimizer_class.apply

    @replaces(optimizer_class, "apply")
    def apply(self: Any, grads: Any, trainable_variables: Any = None) -> Any:
        share = shares.current()
        if not share or share.has_averaged:
            return original(self, grads, trainable_variables)
        means = iter(shares.sum_over_replicas([_weigh(g, share) for g in grads if g is not None]))
        grads = [None if gradient is None else next(means) for gradient in grads]
        share.has_averaged = True
        try:
            return original(self, grads, trainable_variables)
        finally:
            share.has_averaged = False


def _update_on_each_replica() -> None:
    """Lets each replica update its own variables, which it can, having the averaged gradients.

    TensorFlow would gather the replicas in a `merge_call`. That fails inside a `tf.cond`, as with
    `gradient_accumulation_steps` and `ema_overwrite_frequency`.
    """
    apply_gradients = BaseOptimizer._backend_apply_gradients
    uses_merge_call = CollectiveAllReduceExtended._use_merge_call

    @replaces(BaseOptimizer, "_backend_apply_gradients")
    def apply(self: Any, *args: Any, **kwargs: Any) -> None:
        share = shares.current()
        if not share:
            return apply_gradients(self, *args, **kwargs)
        share.is_updating = True
        try:
            apply_gradients(self, *args, **kwargs)
        finally:
            share.is_updating = False

    @replaces(CollectiveAllReduceExtended, "_use_merge_call")
    def use_merge_call(self: Any) -> bool:
        share = shares.current()
        return not (share and share.is_updating) and uses_merge_call(self)


def install() -> None:
    _update_on_each_replica()
    _average_first(BaseOptimizer)
    _average_first(keras.optimizers.LossScaleOptimizer)
    original = TFOptimizer._all_reduce_sum_gradients

    @replaces(TFOptimizer, "_all_reduce_sum_gradients")
    def sum_gradients(self: Any, grads_and_vars: Any) -> Any:
        share = shares.current()
        return grads_and_vars if share and share.has_averaged else original(self, grads_and_vars)
