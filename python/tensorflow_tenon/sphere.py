"""Differentiable spherical-harmonic operators on the Gauss-Legendre grid.

A field is real, float32 or float64, with shape `[..., lmax + 1, 2 * (lmax + 1)]`: its values at the
colatitudes and longitudes of `grid(lmax)`. Coefficients are complex, with shape
`[..., lmax + 1, lmax + 1]`, and `[..., l, m]` belongs to SciPy's orthonormal `sph_harm_y(l, m)`.
Negative orders are implied, since the field is real. The arithmetic is always float64.

A wrong shape or an `lmax` above `MAX_LMAX` is a `tf.errors.InvalidArgumentError`, or a `ValueError`
if it is known while a graph is built. A wrong dtype is a `TypeError`.
"""

import operator

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tensorflow_tenon import _ops
from tensorflow_tenon._ops import tensors as _tensors

__all__ = ["MAX_LMAX", "analyze", "diffuse", "grid", "laplacian", "synthesize"]

MAX_LMAX = 1023


def _tensor(name: str, value: _tensors.Like, *dtypes: tf.DType) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value, name=name)
    if tensor.dtype not in dtypes:
        choices = " or ".join(dtype.name for dtype in dtypes)
        raise TypeError(f"{name} must be {choices}, but is {tensor.dtype.name}")
    return tensor


def _field(value: _tensors.Like) -> tf.Tensor:
    return _tensor("field", value, tf.float32, tf.float64)


def grid(lmax: int) -> tuple[npt.NDArray[np.float64], npt.NDArray[np.float64]]:
    """Returns `lmax + 1` ascending colatitudes and `2 * (lmax + 1)` longitudes from 0, in radians.

    Raises:
        ValueError: `lmax` is negative or above `MAX_LMAX`.
    """
    rings = operator.index(lmax) + 1
    if not 0 < rings <= MAX_LMAX + 1:
        raise ValueError(f"lmax is {lmax}, and must be from 0 to {MAX_LMAX}")
    cosines, _ = np.polynomial.legendre.leggauss(rings)
    return np.arccos(cosines[::-1]), np.linspace(0, 2 * np.pi, 2 * rings, endpoint=False)


def analyze(field: _tensors.Like) -> tf.Tensor:
    """Returns the field's coefficients, of the same precision, with zeros where m > l."""
    tensor = _field(field)
    dtype = tf.complex64 if tensor.dtype == tf.float32 else tf.complex128
    return _ops.library().tenon_sphere_analyze(tensor, Tcomplex=dtype)


def synthesize(coefficients: _tensors.Like) -> tf.Tensor:
    """Returns the real field with these coefficients.

    Entries with m > l and the imaginary parts of m = 0 are ignored.
    """
    tensor = _tensor("coefficients", coefficients, tf.complex64, tf.complex128)
    return _ops.library().tenon_sphere_synthesize(tensor, T=tensor.dtype.real_dtype)


def laplacian(field: _tensors.Like) -> tf.Tensor:
    """Returns the Laplacian on the unit sphere: degree l is scaled by -l(l + 1)."""
    tensor = _field(field)
    return _ops.library().tenon_sphere_diffuse(tensor, tf.zeros([], tensor.dtype), derivative=1)


def diffuse(field: _tensors.Like, time: _tensors.Like) -> tf.Tensor:
    """Solves the heat equation on the unit sphere: degree l is scaled by exp(-l(l + 1) time).

    Args:
        field: The field at time 0. Whatever it holds above degree `lmax` is lost, even at time 0.
        time: A scalar, or anything that broadcasts to the field's leading axes. It is converted
            to the field's dtype. It must be finite, and may be negative until `lmax` overflows.
    """
    tensor = _field(field)
    times = _tensors.convert(time, tensor.dtype, "time")
    if not (times.dtype.is_floating or times.dtype.is_integer):
        raise TypeError(f"time must be real, but is {times.dtype.name}")
    times = tf.cast(times, tensor.dtype)
    if times.shape.rank != 0:
        times = tf.broadcast_to(times, tf.shape(tensor)[:-2], name="time_of_each_field")
    return _ops.library().tenon_sphere_diffuse(tensor, times)
