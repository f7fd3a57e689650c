"""Leaves the device out when Keras asks which devices there are.

Keras changes course when it sees anything but a CPU. `jit_compile="auto"` turns XLA on, which
draws other random numbers, hides bad indices and is slower here; and it stops transposing
channels-first images, which the CPU kernels need. The places that ask move from one Keras
release to the next, so the answer is changed and not the askers.
"""

import sys
from typing import Any

from tensorflow.python.eager import context

from tensorflow_tenon import _core
from tensorflow_tenon.hooks._patching import replaces


def _asked_by_keras() -> bool:
    """Whether Keras called the function of `tf.config` that called the hook."""
    public = sys._getframe(1).f_back
    if public is None or public.f_back is None:
        return False
    module, caller = (str(frame.f_globals.get("__name__")) for frame in (public, public.f_back))
    return module == "tensorflow.python.framework.config" and caller.startswith("keras.src.")


def _hide_from_keras(method: str) -> None:
    list_devices = getattr(context.Context, method)

    @replaces(context.Context, method)
    def list_for_caller(self: Any, device_type: str | None = None) -> list[Any]:
        devices = list_devices(self, device_type)
        if device_type is None and _asked_by_keras():
            return [device for device in devices if device.device_type != _core.DEVICE_TYPE]
        return devices


def install() -> None:
    _hide_from_keras("list_physical_devices")
    _hide_from_keras("list_logical_devices")
