"""The inputs for a model: read from the user's file, or made up."""

import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tensorflow_tenon._bench.files import ModelError, Options

_Shape = tuple[int, ...]

# For sizes that the model leaves open.
_LENGTH, _IMAGE, _VOLUME, _CHANNELS = 128, 224, 32, 3
_WORDS = ("the", "a", "of", "and", "to", "is", "it", "not", "good", "bad", "film", "time", "very")
_WORDS_PER_STRING = 16


class Spec(NamedTuple):
    """What a model says of one input. None is unknown."""

    name: str
    shape: tuple[int | None, ...] | None
    dtype: str | None

    def fits(self, shape: _Shape) -> bool:
        return tf.TensorShape(self.shape).is_compatible_with(shape)

    def is_called(self, name: str) -> bool:
        return name.removesuffix(":0") == self.name.removesuffix(":0")


def _listed(specs: Sequence[Spec]) -> str:
    return ", ".join(f"'{spec.name}' {spec.shape or ''}".rstrip() for spec in specs) or "no input"


def made_up(shape: _Shape, dtype: str | None, limit: int = 2) -> np.ndarray:
    """Returns the same values in every process. Integers are under `limit`."""
    kind, rng = tf.as_dtype(dtype or "float32"), np.random.default_rng(0)
    if kind == tf.string:
        words = rng.choice(_WORDS, (int(np.prod(shape)), _WORDS_PER_STRING))
        return np.array([" ".join(row) for row in words], object).reshape(shape)
    if not shape:  # Such as an old graph's `keep_prob` and `is_training`.
        return np.array(not kind.is_bool, kind.as_numpy_dtype)
    if kind.is_floating or kind.is_complex:
        return rng.random(shape, "float32").astype(kind.as_numpy_dtype)
    return rng.integers(0, limit, shape, "int32").astype(kind.as_numpy_dtype)


def _read(path: str) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        with loaded:
            return {key: np.asarray(array) for key, array in loaded.items()}
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        if str(error).startswith("Object arrays"):
            raise ModelError(
                f"{path} holds Python objects; save numbers, or strings as np.array(texts, str)"
            ) from error
        raise ModelError(f"{path} is not a whole file from np.savez or np.save") from error


def _converted(array: np.ndarray, spec: Spec, source: str) -> np.ndarray:
    about = f"input '{spec.name}'"
    if not spec.fits(array.shape):
        raise ModelError(f"{about} has shape {spec.shape}, but {source} has {array.shape}")
    if not array.size:
        raise ModelError(f"{source} is empty")
    is_text = array.dtype.kind in "SU"
    dtype = spec.dtype or ("string" if is_text else array.dtype.name.replace("float64", "float32"))
    if is_text != (dtype == "string") or array.dtype.kind not in "biufcSU":
        raise ModelError(f"{about} takes {dtype}, but {source} has {array.dtype.name}")
    with np.errstate(invalid="ignore"):
        result = array.astype(tf.as_dtype(dtype).as_numpy_dtype)
    if result.dtype.kind in "biu" and not np.array_equal(result, array):
        raise ModelError(f"{about} takes {dtype}, which cannot hold the values of {source}")
    return result


def _from_file(specs: Sequence[Spec], path: str) -> dict[str, np.ndarray]:
    arrays = _read(path)
    keys = {spec.name: key for spec in specs for key in arrays if spec.is_called(key)}
    is_unnamed = all(key.startswith("arr_") for key in arrays)
    if not keys and len(arrays) == len(specs) and (is_unnamed or len(specs) == 1):
        keys = {spec.name: key for spec, key in zip(specs, arrays, strict=True)}
    # An input may be left out, and there may be labels too. Both at once look like a wrong name.
    if not keys or len(keys) < min(len(specs), len(arrays)):
        held = ", ".join(f"'{key}'" for key in arrays) or "nothing"
        raise ModelError(f"{path} holds {held}, but the model takes {_listed(specs)}")
    return {
        spec.name: _converted(arrays[keys[spec.name]], spec, f"'{keys[spec.name]}' in {path}")
        for spec in specs
        if spec.name in keys
    }


def _given_shapes(specs: Sequence[Spec], options: Options) -> dict[str, _Shape]:
    shapes: dict[str, _Shape] = {}
    # A shape with a name overrides one without.
    for name, shape in sorted(options.shapes, key=lambda given: bool(given[0])):
        takers = [spec for spec in specs if (not name or spec.is_called(name)) and spec.fits(shape)]
        if not takers:
            given = f"{name}=" * bool(name) + ",".join(map(str, shape))
            raise ModelError(f"--shape={given} fits no input: the model takes {_listed(specs)}")
        shapes |= {spec.name: shape for spec in takers}
    return shapes


def _completed(spec: Spec, others: Sequence[_Shape]) -> _Shape:
    """An open size follows another input's, as a mask's follows that of its tokens."""
    if spec.shape is None:
        raise ModelError(f"input '{spec.name}' has no known shape; give --shape or --inputs")
    rank = len(spec.shape)

    def size_of(axis: int) -> int:
        for other in others:
            if len(other) == rank or (other and axis == 0):
                return other[axis]
        if axis == 0:
            return 1
        if rank > 3:
            return _CHANNELS if axis == rank - 1 else _IMAGE if rank == 4 else _VOLUME
        return _LENGTH

    return tuple(size_of(axis) if size is None else size for axis, size in enumerate(spec.shape))


def choose(specs: Sequence[Spec], options: Options, batch_factor: int) -> list[np.ndarray]:
    """Returns an array for each input."""
    arrays = _from_file(specs, options.inputs) if options.inputs else {}
    shapes = _given_shapes([spec for spec in specs if spec.name not in arrays], options)
    given = [*(array.shape for array in arrays.values()), *shapes.values()]
    for spec in specs:
        if spec.name in arrays:
            continue
        shape = shapes[spec.name] if spec.name in shapes else _completed(spec, given)
        if spec.shape and spec.shape[0] is None:
            shape = (shape[0] * batch_factor, *shape[1:])
        try:
            arrays[spec.name] = made_up(shape, spec.dtype)
        except (MemoryError, ValueError) as error:
            raise ModelError(f"input '{spec.name}' of shape {shape} is too large") from error
    return [arrays[spec.name] for spec in specs]


def describe(specs: Sequence[Spec], arrays: Sequence[np.ndarray]) -> dict[str, dict[str, Any]]:
    return {
        spec.name: {"dtype": tf.as_dtype(array.dtype).name, "shape": list(array.shape)}
        for spec, array in zip(specs, arrays, strict=True)
    }
