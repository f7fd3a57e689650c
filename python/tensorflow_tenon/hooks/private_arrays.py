"""Tells the core when an array that becomes a tensor is TensorFlow's own copy.

The core caches no weights whose memory is borrowed, and cannot tell that copy from a user's array.
A large copy is also aligned, which spares TensorFlow a second one.
"""

from typing import Any

import numpy as np
from tensorflow.python.framework import constant_op

from tensorflow_tenon import _core
from tensorflow_tenon.hooks._patching import replaces

# Smaller weights are packed again as quickly as they are looked up.
_SMALLEST = 256
# A smaller array is copied again in less time than it takes to align it.
_LEAST_ALIGNED_BYTES = 256 << 10
_ALIGNMENT = 64


class _CopiesAligned(np.ndarray):
    def copy(self, order: Any = "C") -> Any:
        memory = np.empty(self.nbytes + _ALIGNMENT, np.uint8)
        result = np.ndarray(self.shape, self.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
        np.copyto(result, self)
        return result


def install() -> None:
    convert, core = constant_op.convert_to_eager_tensor, _core.library()
    assert core is not None
    announce = core.tenon_set_converting_private_copy

    @replaces(constant_op, "convert_to_eager_tensor")
    def convert_and_announce(value: Any, ctx: Any, dtype: Any = None) -> Any:
        if type(value) is not np.ndarray or value.size < _SMALLEST:
            return convert(value, ctx, dtype)
        if value.nbytes >= _LEAST_ALIGNED_BYTES and value.dtype.kind in "biufc":
            value = value.view(_CopiesAligned)
        announce(True)
        try:
            return convert(value, ctx, dtype)
        finally:
            announce(False)
