"""Leaves the device out when Keras asks which devices there are.

Keras changes course when it sees anything but a CPU. `jit_compile="auto"` turns XLA on, which
draws other random numbers, hides bad indices and is slower here; and it stops transposing
channels-first images, which the CPU kernels need. The places that ask move from one Keras
release to the next, so the answer is changed and not the askers.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tensorflow_tenon import _core

_Lister = Callable[[str | None], list[Any]]


def _hidden_from_keras(list_devices: _Lister) -> _Lister:
    @functools.wraps(list_devices)
    def wrapper(device_type: str | None = None) -> list[Any]:
        devices = list_devices(device_type)
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        if device_type is None and caller.startswith("keras.src."):
            return [device for device in devices if device.device_type != _core.DEVICE_TYPE]
        return devices

    return wrapper


def install() -> None:
    tf.config.list_physical_devices = _hidden_from_keras(tf.config.list_physical_devices)
    tf.config.list_logical_devices = _hidden_from_keras(tf.config.list_logical_devices)
