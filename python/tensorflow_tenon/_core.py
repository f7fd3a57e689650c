"""The functions that the plugin's core exports to this package."""

import ctypes
import os

DEVICE_TYPE = "TENON"


def library() -> ctypes.CDLL | None:
    """Returns the core if TensorFlow has loaded it. Never loads it."""
    try:
        return ctypes.CDLL("libtenon_core.so", os.RTLD_NOLOAD)
    except OSError:
        return None


def text(core: ctypes.CDLL, name: str) -> str:
    """Returns the result of a core function that fills a buffer."""
    function = core[name]
    function.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
    function.restype = ctypes.c_size_t
    size = 1 << 14
    while True:
        buffer = ctypes.create_string_buffer(size)
        needed = function(buffer, size)
        if needed <= size:
            return buffer.raw[:needed].decode()
        size = 2 * needed


def peak_flops(core: ctypes.CDLL, threads: int, seconds: float) -> float:
    """Measures the operations per second of bare multiply-adds on the selected instruction set."""
    function = core["tenon_peak_flops"]
    function.restype = ctypes.c_double
    return float(function(threads, ctypes.c_double(seconds)))
