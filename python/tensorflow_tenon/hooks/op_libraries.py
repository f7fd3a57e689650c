"""Puts the CPU kernels of an op library on the device once it is loaded.

Otherwise its ops could not take the handle of a variable, which lives there.
"""

from typing import Any

from tensorflow.python.client import pywrap_tf_session

from tensorflow_tenon import _core
from tensorflow_tenon.hooks._patching import replaces


def install() -> None:
    load = pywrap_tf_session.TF_LoadLibrary

    @replaces(pywrap_tf_session, "TF_LoadLibrary")
    def load_and_adopt(path: str) -> Any:
        handle = load(path)
        if core := _core.library():
            core.tenon_adopt_kernels()
        return handle
