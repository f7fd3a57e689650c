"""The part of a batch that a replica is working on, and sums over the replicas."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from tensorflow_tenon._strategy import MultiWorkerStrategy

# A Python integer where the batch's size is known while tracing, so that shapes stay known too.
Count: TypeAlias = int | tf.Tensor


@dataclasses.dataclass
class Share:
    """`size` samples, from number `start` on, of a batch of `total`."""

    start: Count
    size: Count
    total: Count
    # Whether an optimizer is at work on gradients that are averaged already.
    has_averaged: bool = False
    # Whether it is updating variables with them.
    is_updating: bool = False

    def fraction(self, dtype: Any) -> tf.Tensor:
        """Returns this replica's weight in a mean over the batch."""
        size, total = (tf.cast(count, tf.float64) for count in (self.size, self.total))
        return tf.cast(tf.math.divide_no_nan(size, total), dtype)

    def weigh(self, value: tf.Tensor) -> tf.Tensor:
        """Returns this replica's term of a mean over the batch.

        An empty share gives 0, although its own means are NaN.
        """
        return tf.where(self.size > 0, value * self.fraction(value.dtype), tf.zeros_like(value))


# By replica and not by thread, since `LossScaleOptimizer` goes on in new threads within a step.
_shares: dict[tuple[tf.distribute.Strategy, int], Share] = {}


def spans_workers(strategy: tf.distribute.Strategy | None) -> bool:
    """Whether this is Tenon's strategy, with more than one worker."""
    return isinstance(strategy, MultiWorkerStrategy) and strategy.extended._in_multi_worker_mode()


def replica_number() -> int:
    """Returns the calling replica's number among those of all workers."""
    context = tf.distribute.get_replica_context()
    return context.strategy.extended._get_replica_id_in_sync_group(context._replica_id)


def current() -> Share | None:
    """Returns the calling replica's share, or None outside a Keras step on several workers."""
    context = tf.distribute.get_replica_context()
    if context is None or not spans_workers(context.strategy):
        return None
    return _shares.get((context.strategy, replica_number()))


@contextlib.contextmanager
def working_on(share: Share) -> Iterator[None]:
    """Makes `share` the calling replica's."""
    key = (tf.distribute.get_strategy(), replica_number())
    _shares[key] = share
    try:
        yield
    finally:
        del _shares[key]


def sum_over_replicas(values: Sequence[Any]) -> list[Any]:
    """Returns the sum of each tensor or `IndexedSlices`. Every replica must call it alike."""
    context = tf.distribute.get_replica_context()
    sums = list(values)
    # TensorFlow packs the tensors of a call into one message, so they must have one dtype.
    for dtype in dict.fromkeys(value.dtype for value in values):
        group = {i: value for i, value in enumerate(values) if value.dtype == dtype}
        for i, total in context.all_reduce("SUM", group).items():
            sums[i] = total
    return sums
