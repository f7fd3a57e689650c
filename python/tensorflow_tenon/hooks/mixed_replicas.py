"""Lets MirroredStrategy span CPUs and the device, as it does when given every device there is.

A collective refuses members of two types. TensorFlow does without collectives when it sees CPUs and
GPUs together, and the same serves here.
"""

from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import mirrored_strategy

from tensorflow_tenon import _core
from tensorflow_tenon.hooks._patching import replaces


def install() -> None:
    original = mirrored_strategy.MirroredExtended._make_collective_ops_with_fallbacks

    @replaces(mirrored_strategy.MirroredExtended, "_make_collective_ops_with_fallbacks")
    def choose_reduction(self: Any) -> Any:
        collectives = original(self)
        types = {tf.DeviceSpec.from_string(device).device_type for device in self._devices}
        is_mixed = _core.DEVICE_TYPE in types and len(types) > 1
        return tf.distribute.ReductionToOneDevice() if is_mixed else collectives
