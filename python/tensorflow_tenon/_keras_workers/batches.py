"""Gives each replica its share of a batch.

Every worker reads every batch, and cuts its share out. The workers then need no message to agree
on a batch's size or an epoch's end. Data that the program has distributed itself arrives in shares.
"""

from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.tensorflow import trainer
from keras.src.trainers import epoch_iterator
from keras.src.trainers.data_adapters import tf_dataset_adapter

from tensorflow_tenon._keras_workers import shares
from tensorflow_tenon._keras_workers.shares import Count, Share
from tensorflow_tenon.hooks._patching import replaces

_Policy = tf.data.experimental.AutoShardPolicy


def is_distributed(batch: Any) -> bool:
    """Whether the batch holds a share for each replica, and not all samples."""
    return any(isinstance(x, tf.distribute.DistributedValues) for x in keras.tree.flatten(batch))


def _has_samples(value: Any) -> bool:
    """False for None and for scalars, which every replica gets as they are."""
    return hasattr(value, "shape") and tf.TensorShape(value.shape).rank != 0


def _length(value: Any) -> Count:
    known = value.shape[0]
    if known is not None:
        return known
    return value.nrows(tf.int32) if isinstance(value, tf.RaggedTensor) else tf.shape(value)[0]


def _count_samples(batch: Any) -> Count:
    lengths = [_length(value) for value in keras.tree.flatten(batch) if _has_samples(value)]
    if not lengths:
        raise ValueError("The data must come in batches; call `batch` on the dataset.")
    for length in lengths[1:]:
        message = "To be divided among workers, all parts of a batch need the same first dimension."
        tf.debugging.assert_equal(length, lengths[0], message)
    return lengths[0]


def _samples(value: Any, share: Share) -> Any:
    if not _has_samples(value):
        return value
    if isinstance(value, tf.SparseTensor):
        start = tf.one_hot(0, value.shape.rank, dtype=tf.int64) * tf.cast(share.start, tf.int64)
        size = tf.concat([[tf.cast(share.size, tf.int64)], value.dense_shape[1:]], axis=0)
        part = tf.sparse.slice(value, start, size)
        part.set_shape([None, *value.shape[1:]])
        return part
    return value[share.start : share.start + share.size]


def cut(batch: Any, number: int, count: int) -> tuple[Any, Share]:
    """Returns part `number` of `count`. The first parts get the samples that are left over."""
    total = _count_samples(batch)
    start, end = ((total * i + count - 1) // count for i in (number, number + 1))
    share = Share(start, end - start, total)
    return keras.tree.map_structure(lambda value: _samples(value, share), batch), share


def locate(part: Any) -> Share:
    """Returns the place in the batch of the calling replica's part of distributed data."""
    size, number = _count_samples(part), shares.replica_number()
    count = tf.distribute.get_strategy().num_replicas_in_sync
    own = tf.one_hot(number, count, dtype=tf.int64) * tf.cast(size, tf.int64)
    sizes = tf.cast(shares.sum_over_replicas([own])[0], tf.int32)
    return Share(tf.reduce_sum(sizes[:number]), size, tf.reduce_sum(sizes))


def checksum(batch: Any) -> tf.Tensor:
    """Returns a number that tells batches apart, and whose sum over the replicas is exact.

    It covers the labels, if there are any, since workers may well augment their inputs differently.
    """
    inputs, labels, _ = keras.utils.unpack_x_y_sample_weight(batch)
    dense = [x for x in keras.tree.flatten([labels, inputs]) if isinstance(x, tf.Tensor)]
    if not dense:
        return tf.zeros((), tf.float64)
    digest = tf.fingerprint(tf.reshape(dense[0], [1, -1]))
    return tf.cast(tf.bitcast(digest[0, :4], tf.int32), tf.float64)


class _DistributedAdapter(tf_dataset_adapter.TFDatasetAdapter):
    # Keras would count this worker's batches, and one with fewer would leave the others waiting.
    # With no count, the iterators agree on the end.
    num_batches = None


def install() -> None:
    original = trainer.TFEpochIterator.__init__

    @replaces(trainer.TFEpochIterator, "__init__")
    def initialize(self: Any, distribute_strategy: Any = None, *args: Any, **kwargs: Any) -> None:
        if not shares.spans_workers(distribute_strategy):
            return original(self, distribute_strategy, *args, **kwargs)
        epoch_iterator.EpochIterator.__init__(self, *args, **kwargs)
        dataset = self.data_adapter.get_tf_dataset()
        if isinstance(dataset, tf.data.Dataset):
            policy = dataset.options().experimental_distribute.auto_shard_policy
            if policy not in (_Policy.AUTO, _Policy.DATA):
                dataset = distribute_strategy.experimental_distribute_dataset(dataset)
        if isinstance(dataset, tf.distribute.DistributedDataset):
            self.data_adapter = _DistributedAdapter(dataset)
            self._num_batches = None
        self._distribute_strategy = distribute_strategy
        self._distributed_dataset = dataset
