"""Exports the device's tensors to DLPack as CPU tensors, since TensorFlow refuses other types.

The consumer may write to what it gets, so the core is told not to cache it as weights.
"""

import ctypes
from typing import Any

from tensorflow.python import pywrap_tfe

from tensorflow_tenon import _core
from tensorflow_tenon.hooks._patching import replaces

_DLPACK_CPU = (1, 0)


def _on_device(tensor: Any) -> bool:
    return f":{_core.DEVICE_TYPE}:" in getattr(tensor, "backing_device", "")


def install() -> None:
    export, locate = pywrap_tfe.TFE_ToDlpackCapsule, pywrap_tfe.TFE_DlpackDevice

    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    core = _core.library()

    @replaces(pywrap_tfe, "TFE_ToDlpackCapsule")
    def export_from_cpu(tensor: Any) -> Any:
        capsule = export(tensor._copy_nograd(device_name="CPU:0") if _on_device(tensor) else tensor)
        if core:
            core.tenon_watch_export(ctypes.c_void_p(unwrap(capsule, b"dltensor")))
        return capsule

    @replaces(pywrap_tfe, "TFE_DlpackDevice")
    def locate_on_cpu(tensor: Any) -> Any:
        return _DLPACK_CPU if _on_device(tensor) else locate(tensor)
