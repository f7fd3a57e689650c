"""Runs a model's steps on every replica, and gives each worker the logs of the whole batch."""

import functools
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.tensorflow import trainer

from tensorflow_tenon._keras_workers import batches, shares
from tensorflow_tenon.hooks._patching import replaces


def _build(strategy: Any, model: Any, batch: Any) -> None:
    """Makes the variables that the model, its metrics and its optimizer still lack."""
    with tf.init_scope(), strategy.scope():
        model._symbolic_build(data_batch=batch)
    optimizer = model.optimizer.variables if getattr(model, "optimizer", None) else []
    metrics = model.metrics_variables
    for variable in [*model.trainable_variables, *optimizer, *metrics]:
        if not strategy.extended.variable_created_in_scope(variable.value):
            raise ValueError(
                f"The variable {variable.path} was made outside `strategy.scope()`. Make the "
                "model, its optimizer and its metrics inside it, and call `compile` there."
            )


def _local_statistics(model: Any) -> list[Any]:
    """Returns the moving averages that each replica updates from its own samples."""
    layers = [x for x in model._flatten_layers() if isinstance(x, keras.layers.BatchNormalization)]
    learning = [layer for layer in layers if layer.trainable and not layer.synchronized]
    return [variable for layer in learning for variable in layer.non_trainable_variables]


def _read(variables: list[Any]) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(variable) for variable in variables]


def _sum_in_one_message(terms: Any) -> Any:
    """Sums a structure of small tensors over the replicas. A message costs more than the casts."""
    flat = tf.nest.flatten(terms)
    sums = shares.sum_over_replicas([tf.cast(term, tf.float64) for term in flat])
    restored = [tf.cast(total, term.dtype) for total, term in zip(sums, flat, strict=True)]
    return tf.nest.pack_sequence_as(terms, restored)


def _as_float(value: Any) -> tf.Tensor:
    value = tf.convert_to_tensor(value)
    return value if value.dtype.is_floating else tf.cast(value, tf.float64)


def _run_on_share(
    model: Any, step: Callable[[Any], Any], is_distributed: bool, batch: Any
) -> tuple[Any, tf.Tensor]:
    """Returns the batch's logs, and whether all workers seem to have read the same batch."""
    context = tf.distribute.get_replica_context()
    replicas = context.num_replicas_in_sync
    if is_distributed:
        part, share, checksum = batch, batches.locate(batch), tf.zeros((), tf.float64)
    else:
        part, share = batches.cut(batch, shares.replica_number(), replicas)
        checksum = batches.checksum(batch)
    context.merge_call(lambda strategy: _build(strategy, model, batch))
    metrics = model.metrics_variables
    statistics = _local_statistics(model) if step == model.train_step else []
    old_metrics, old_statistics = _read(metrics), _read(statistics)

    with shares.working_on(share):
        logs = step(part)

    for variable, old in zip(metrics, old_metrics, strict=True):
        variable.assign(tf.where(share.size > 0, variable, old))  # A mean of no samples is NaN.
    changes = [new - old for new, old in zip(_read(statistics), old_statistics, strict=True)]
    logs, totals, changes, checksums = _sum_in_one_message(
        [
            tf.nest.map_structure(lambda value: share.weigh(_as_float(value)), logs or {}),
            _read(metrics),
            [share.weigh(change) for change in changes],
            checksum,
        ]
    )
    for variable, old, change in zip(statistics, old_statistics, changes, strict=True):
        variable.assign(old + change)
    # Keras takes logs with the metrics' names for the metrics, at the end of an epoch too.
    with keras.StatelessScope(list(zip(metrics, totals, strict=True))):
        results = model.get_metrics_result()
    is_metrics = isinstance(logs, dict) and logs.keys() == results.keys()
    return results if is_metrics else logs, tf.equal(checksums, checksum * replicas)


def _adapt_training_and_evaluation() -> None:
    make_function = keras.Model._make_function
    build_early = keras.Model._maybe_symbolic_build
    reduce_per_replica = trainer.reduce_per_replica

    @replaces(keras.Model, "_make_function")
    def make(self: Any, step_function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        if not shares.spans_workers(self.distribute_strategy):
            return make_function(self, step_function)
        on_shares, on_whole_batches = (
            make_function(
                self, functools.partial(_run_on_share, self, step_function, is_distributed)
            )
            for is_distributed in (True, False)
        )

        def run_steps(iterator: Any) -> Any:
            is_distributed = isinstance(iterator, tf.distribute.DistributedIterator)
            if self.steps_per_execution > 1:
                # Keras's loop is a graph, in which TensorFlow loses the collectives' keys. Given
                # a plain iterator that is not empty, it loops in Python.
                iterator = itertools.chain([next(iterator)], iterator)
            logs, same_batch = (on_shares if is_distributed else on_whole_batches)(iterator)
            if not same_batch:
                warnings.warn(
                    "The workers read different batches, so samples are skipped or repeated. Call "
                    "`keras.utils.set_random_seed` with one seed on all of them. If each has data "
                    "of its own, use `strategy.distribute_datasets_from_function`.",
                    stacklevel=1,
                )
            return logs

        return run_steps

    @replaces(keras.Model, "_maybe_symbolic_build")
    def build(self: Any, *args: Any, **kwargs: Any) -> None:
        # It would take a batch from the data, which one process does not. The first step builds.
        if not shares.spans_workers(self.distribute_strategy):
            build_early(self, *args, **kwargs)

    @replaces(trainer, "reduce_per_replica")
    def reduce(values: Any, strategy: Any, reduction: str) -> Any:
        if shares.spans_workers(strategy) and reduction == "auto":
            return strategy.experimental_local_results(values)[0]  # Every replica has the same.
        return reduce_per_replica(values, strategy, reduction)


def _distribute(strategy: Any, batch: Any) -> Any:
    """Cuts a batch in the order that Keras joins predictions: by device first, then by worker."""
    if batches.is_distributed(batch):
        return batch
    replicas, devices = strategy.num_replicas_in_sync, len(strategy.extended.worker_devices)

    def part(context: tf.distribute.experimental.ValueContext) -> Any:
        worker, device = divmod(context.replica_id_in_sync_group, devices)
        return batches.cut(batch, device * (replicas // devices) + worker, replicas)[0]

    return strategy.experimental_distribute_values_from_function(part)


def _adapt_prediction() -> None:
    original = keras.Model.make_predict_function

    @replaces(keras.Model, "make_predict_function")
    def make(self: Any, force: bool = False) -> Any:
        previous, strategy = self.predict_function, self.distribute_strategy
        result = original(self, force)
        predict = self.predict_function
        if predict is not previous and shares.spans_workers(strategy):
            self.predict_function = lambda data: predict([_distribute(strategy, x) for x in data])
        return result


def install() -> None:
    _adapt_prediction()
    _adapt_training_and_evaluation()
