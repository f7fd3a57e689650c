"""Exports the device's tensors to DLPack as CPU tensors, since TensorFlow refuses other types."""

from typing import Any

from tensorflow.python import pywrap_tfe

from tensorflow_tenon import _core

_DLPACK_CPU = (1, 0)


def _on_device(tensor: Any) -> bool:
    return f":{_core.DEVICE_TYPE}:" in getattr(tensor, "backing_device", "")


def install() -> None:
    export, locate = pywrap_tfe.TFE_ToDlpackCapsule, pywrap_tfe.TFE_DlpackDevice

    def export_from_cpu(tensor: Any) -> Any:
        return export(tensor._copy_nograd(device_name="CPU:0") if _on_device(tensor) else tensor)

    pywrap_tfe.TFE_ToDlpackCapsule = export_from_cpu
    pywrap_tfe.TFE_DlpackDevice = lambda t: _DLPACK_CPU if _on_device(t) else locate(t)
