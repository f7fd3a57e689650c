"""Turns the arguments of Tenon's ops into tensors."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import tensorflow as tf

Like: TypeAlias = "tf.Tensor | tf.Variable | npt.ArrayLike"


def convert(value: Like, preferred: tf.DType, name: str) -> tf.Tensor:
    """Gives Python's numbers and sequences the preferred dtype. What has a dtype keeps it.

    Raises:
        tf.errors.InvalidArgumentError: That dtype would change a number by more than rounding.
    """
    # Given a hint, TensorFlow casts silently, whatever that loses.
    if isinstance(value, (np.ndarray, np.generic)):
        return tf.convert_to_tensor(value, name=name)
    if preferred.is_numeric or preferred.is_bool:
        dtype = np.dtype(preferred.as_numpy_dtype)
        # NumPy holds a quantized type as a record of one integer.
        for number in _misfits(value, dtype[0] if dtype.names else dtype):
            message = f"{name} holds {number}, which does not fit in {preferred.name}"
            raise tf.errors.InvalidArgumentError(None, None, message)
    return tf.convert_to_tensor(value, dtype_hint=preferred, name=name)


def _misfits(value: Any, dtype: np.dtype[Any]) -> Iterator[Any]:
    """Yields at least one of the numbers in `value` that `dtype` cannot hold, if there are any."""
    if isinstance(value, (str, bytes)) or tf.is_tensor(value):
        return
    if isinstance(value, int):
        if not _integer_fits(value, dtype):
            # Python refuses to print an integer of thousands of digits.
            yield value if value.bit_length() <= 256 else f"an integer of {value.bit_length()} bits"
    elif type(value) is float and _is_exact(dtype):
        return  # TensorFlow leaves it a float, which is then refused for its dtype.
    elif isinstance(value, Sequence):
        types = set(map(type, value))
        if types == {float} and not _is_exact(dtype):
            yield from _array_misfits(np.array(value), dtype)
        else:
            for item in (min(value), max(value)) if types == {int} else value:
                yield from _misfits(item, dtype)
    else:
        array = np.asarray(value)
        if array.dtype == object and array.ndim > 0:
            yield from _misfits(array.tolist(), dtype)
        elif np.can_cast(array.dtype, np.clongdouble):
            yield from _array_misfits(array, dtype)


def _is_exact(dtype: np.dtype[Any]) -> bool:
    # By name, since NumPy gives no kind to the types that it lacks, such as int4 and bfloat16.
    return "int" in dtype.name or dtype.name == "bool"


def _integer_fits(value: int, dtype: np.dtype[Any]) -> bool:
    if _is_exact(dtype):
        return -(2**63) <= value < 2**64 and int(np.array(value).astype(dtype)) == value
    try:
        return _array_misfits(np.array(float(value)), dtype).size == 0
    except OverflowError:
        return False


def _array_misfits(array: npt.NDArray[Any], dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    kept = array if dtype.kind == "c" else array.real
    with np.errstate(all="ignore"):
        cast = kept.astype(dtype)
        if _is_exact(dtype):
            return array[cast != array]
        overflows = np.isfinite(kept) & ~np.isfinite(cast)
        return array[overflows | (array.imag != kept.imag)]
