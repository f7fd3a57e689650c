"""A growable array of tensors, held as a TensorFlow resource."""

from typing import Any

import numpy.typing as npt
import tensorflow as tf

from tensorflow_tenon import _ops
from tensorflow_tenon._ops import tensors

# TensorFlow's ResourceHandle::ANONYMOUS_NAME. Unlike "", it stays private in a SavedModel.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

# The names of the stored form's tensors in a checkpoint.
_STORED = ("version", "shapes", "values")


def _index(index: tensors.Like) -> tf.Tensor:
    tensor = tensors.convert(index, tf.int64, "index")
    if not tensor.dtype.is_integer:
        raise TypeError(f"index must be an integer, but is {tensor.dtype.name}")
    return tf.cast(tensor, tf.int64)


class ArrayContainer(tf.saved_model.experimental.TrackableResource):
    """A growable array of tensors of one dtype and any shapes, with random access.

    Every method is atomic, and one that fails changes nothing. A wrong dtype, a number that does
    not fit the dtype or an index outside `[0, size())` is a `tf.errors.InvalidArgumentError`. No
    gradient flows through a container. `tf.train.Checkpoint` and `tf.saved_model.save` store its
    contents. It is freed with its last handle, or in a v1 session when the session closes.

    The methods that change it return None, or in a graph the operation to run.

    Args:
        dtype: The elements' type: any number type, bool or string.
        shared_name: Living containers with the same `container` and `shared_name` are one and the
            same. By default this one is private.
        container: The namespace of `shared_name`.
    """

    def __init__(
        self, dtype: tf.DType | npt.DTypeLike, *, shared_name: str = "", container: str = ""
    ) -> None:
        super().__init__()
        self._dtype = tf.as_dtype(dtype)
        self._shared_name = shared_name or _ANONYMOUS
        self._container = container
        if not (self._dtype.is_numeric or self._dtype in (tf.bool, tf.string)):
            raise TypeError(f"An ArrayContainer cannot hold {self._dtype.name}")
        # Now, and not on first use, which could be inside another graph or on another device.
        self._resource_handle = self._create_resource()

    @property
    def dtype(self) -> tf.DType:
        """The elements' type."""
        return self._dtype

    def size(self) -> tf.Tensor:
        """Returns the number of elements, as an int64 scalar."""
        return _ops.library().tenon_array_container_get_size(self.resource_handle)

    def memory_used(self) -> tf.Tensor:
        """Returns the bytes of the elements and of their index, as an int64 scalar."""
        return _ops.library().tenon_array_container_get_memory_used(self.resource_handle)

    def append(self, value: tensors.Like) -> tf.Operation | None:
        """Adds a copy of `value` at the end, in amortised constant time."""
        tensor = tensors.convert(value, self._dtype, "value")
        return _ops.library().tenon_array_container_append(self.resource_handle, tensor)

    def get(self, index: tensors.Like) -> tf.Tensor:
        """Returns the element at `index`, which does not count from the end if negative."""
        return _ops.library().tenon_array_container_get(
            self.resource_handle, _index(index), self._dtype
        )

    def set(self, index: tensors.Like, value: tensors.Like) -> tf.Operation | None:
        """Replaces the element at `index` with a copy of `value`, which may have another shape."""
        tensor = tensors.convert(value, self._dtype, "value")
        return _ops.library().tenon_array_container_set(self.resource_handle, _index(index), tensor)

    def stack(self) -> tf.Tensor:
        """Returns the elements, all of one shape, along a new first axis. None give shape [0]."""
        return _ops.library().tenon_array_container_stack(self.resource_handle, self._dtype)

    def clear(self) -> tf.Operation | None:
        """Removes every element and frees its memory."""
        return _ops.library().tenon_array_container_clear(self.resource_handle)

    # The rest is what TensorFlow asks of an object that it saves.

    def _create_resource(self) -> tf.Tensor:
        return _ops.library().tenon_array_container_create(
            self._dtype, container=self._container, shared_name=self._shared_name
        )

    def _serialize_to_tensors(self) -> dict[str, tf.Tensor]:
        stored = _ops.library().tenon_array_container_export(self.resource_handle, self._dtype)
        return dict(zip(_STORED, stored, strict=True))

    def _restore_from_tensors(self, restored_tensors: dict[str, tf.Tensor]) -> tf.Operation | None:
        return _import(self.resource_handle, restored_tensors)

    def _copy_trackable_to_cpu(self, object_map: dict[Any, Any]) -> None:
        if self not in object_map:
            with tf.device("CPU:0"):
                object_map[self] = ArrayContainer(self._dtype)
        object_map[self]._restore_from_tensors(self._serialize_to_tensors())

    def _trackable_children(self, save_type: Any = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        children = super()._trackable_children(save_type, **kwargs)
        if save_type == "savedmodel":
            # tf.saved_model.load gives a generic resource, whose methods these become.
            index, value = tf.TensorSpec([], tf.int64), tf.TensorSpec(None, self._dtype)
            methods: dict[str, tuple[Any, list[tf.TensorSpec]]] = {
                "size": (lambda: self.size(), []),
                "memory_used": (lambda: self.memory_used(), []),
                "append": (lambda value: _run(self.append(value)), [value]),
                "get": (lambda index: self.get(index), [index]),
                "set": (lambda index, value: _run(self.set(index, value)), [index, value]),
                "stack": (lambda: self.stack(), []),
                "clear": (lambda: _run(self.clear()), []),
            }
            for name, (method, signature) in methods.items():
                children[name] = tf.function(method, input_signature=signature, autograph=False)
            restore = _trace_import(self.resource_handle, self._dtype)
            self._restore_from_tensors = restore  # type: ignore[method-assign]
        return children


def _import(handle: tf.Tensor, stored: dict[str, tf.Tensor]) -> tf.Operation | None:
    return _ops.library().tenon_array_container_import(handle, *[stored[name] for name in _STORED])


def _trace_import(handle: tf.Tensor, dtype: tf.DType) -> tf.types.experimental.ConcreteFunction:
    """Returns the restoring function of a SavedModel.

    The one that TensorFlow would trace has no result, so a model loaded into a v1 graph would
    never run it and would start empty.
    """

    def restore(stored: dict[str, tf.Tensor]) -> tf.Tensor:
        _import(handle, stored)
        return tf.constant(True)

    specs = [tf.TensorSpec(None, part) for part in (tf.int64, tf.int64, dtype)]
    function = tf.function(restore, autograph=False)
    return function.get_concrete_function(dict(zip(_STORED, specs, strict=True)))


def _run(operation: tf.Operation | None) -> None:
    """Drops an operation, which a tf.function runs anyway and cannot return."""
