"""Lets only the chief worker keep the files of `BackupAndRestore` and `ModelCheckpoint`.

Every worker still saves and loads, since reading a metric's variables takes all of them. The others
do so in temporary folders.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tensorflow_tenon._keras_workers import shares
from tensorflow_tenon.hooks._patching import replaces

# The attributes of `BackupAndRestore` that name a file, each with that of its previous version.
_BACKUP_FILES = {
    "_weights_path": "_prev_weights_path",
    "_training_metadata_path": "_prev_training_metadata_path",
}
_BACKUP_ATTRIBUTES = [*_BACKUP_FILES, *_BACKUP_FILES.values()]
_MESSAGE_BYTES = 64 << 20  # Far below the 2 GiB that a message can hold.


def _spans_workers(callback: Any) -> bool:
    return shares.spans_workers(callback.model.distribute_strategy)


def _is_chief(callback: Any) -> bool:
    return callback.model.distribute_strategy.extended.should_checkpoint


@contextlib.contextmanager
def _files_in(folder: str, callback: Any, attributes: list[str]) -> Iterator[None]:
    """Points the callback's attributes at files of the same names in `folder`."""
    paths = {name: getattr(callback, name) for name in attributes}
    for name, path in paths.items():
        setattr(callback, name, os.path.join(folder, os.path.basename(path)))
    try:
        yield
    finally:
        for name, path in paths.items():
            setattr(callback, name, path)


def _from_chief(strategy: Any, words: np.ndarray) -> np.ndarray:
    """Returns the chief's int64 array on every worker. The others' only give its shape."""

    def term(context: tf.distribute.experimental.ValueContext) -> tf.Tensor:
        return tf.constant(words if context.replica_id_in_sync_group == 0 else np.zeros_like(words))

    terms = strategy.experimental_distribute_values_from_function(term)
    return strategy.reduce("SUM", terms, axis=None).numpy()


def _copy_from_chief(strategy: Any, source: str, destination: str) -> None:
    """Copies the chief's file, if it has one, to each worker's `destination`."""
    is_source = strategy.extended.should_checkpoint and tf.io.gfile.exists(source)
    own_size = tf.io.gfile.stat(source).length if is_source else -1
    (size,) = _from_chief(strategy, np.array([own_size], np.int64))
    if size < 0:
        return
    with (
        tf.io.gfile.GFile(source if is_source else "/dev/zero", "rb") as reader,
        open(destination, "wb") as writer,
    ):
        for start in range(0, size, _MESSAGE_BYTES):
            count = int(min(size - start, _MESSAGE_BYTES))
            words = np.frombuffer(reader.read(count) + bytes(-count % 8), np.int64)
            writer.write(_from_chief(strategy, words).tobytes()[:count])


def _adapt_backups() -> None:
    backups = keras.callbacks.BackupAndRestore
    restore, save, delete = backups.on_train_begin, backups._save_model, backups.on_train_end

    @replaces(backups, "on_train_begin")
    def restore_from_chief(self: Any, logs: Any = None) -> None:
        if not _spans_workers(self):
            return restore(self, logs)
        strategy = self.model.distribute_strategy
        sources = {name: getattr(self, name) for name in _BACKUP_ATTRIBUTES}
        with tempfile.TemporaryDirectory() as folder, _files_in(folder, self, _BACKUP_ATTRIBUTES):
            for name, source in sources.items():
                _copy_from_chief(strategy, source, getattr(self, name))
            with strategy.scope():  # The optimizer may have variables to make.
                restore(self, logs)

    @replaces(backups, "_save_model")
    def save_on_chief(self: Any) -> None:
        if not _spans_workers(self):
            return save(self)
        attributes = ["backup_dir", *_BACKUP_ATTRIBUTES]
        if not _is_chief(self):
            with tempfile.TemporaryDirectory() as folder, _files_in(folder, self, attributes):
                return save(self)
        # Any worker's death can end the chief in the middle of a file, so it renames whole ones.
        folder = os.path.join(self.backup_dir, "unfinished")
        tf.io.gfile.makedirs(folder)
        with _files_in(folder, self, attributes):
            save(self)
        for name, previous in _BACKUP_FILES.items():
            path = getattr(self, name)
            if self.double_checkpoint and tf.io.gfile.exists(path):
                tf.io.gfile.copy(path, getattr(self, previous), overwrite=True)
        for path in (getattr(self, name) for name in _BACKUP_FILES):
            tf.io.gfile.rename(os.path.join(folder, os.path.basename(path)), path, overwrite=True)
        tf.io.gfile.rmtree(folder)

    @replaces(backups, "on_train_end")
    def delete_on_chief(self: Any, logs: Any = None) -> None:
        if not _spans_workers(self) or _is_chief(self):
            delete(self, logs)


def _adapt_checkpoints() -> None:
    save = keras.callbacks.ModelCheckpoint._save_model

    @replaces(keras.callbacks.ModelCheckpoint, "_save_model")
    def save_on_chief(self: Any, *args: Any, **kwargs: Any) -> None:
        if not _spans_workers(self) or _is_chief(self):
            return save(self, *args, **kwargs)
        with tempfile.TemporaryDirectory() as folder, _files_in(folder, self, ["filepath"]):
            save(self, *args, **kwargs)


def install() -> None:
    _adapt_backups()
    _adapt_checkpoints()
