"""Tenon: a TensorFlow device on the CPU's vector units.

`import tensorflow` loads the device by itself. Importing this package does not import TensorFlow.
"""

import importlib as _importlib
import typing as _typing

import _tensorflow_tenon_imports
from tensorflow_tenon import hooks as _hooks
from tensorflow_tenon._trace import OpRecord, Trace, trace

if _typing.TYPE_CHECKING:
    from tensorflow_tenon import cudnn, sphere
    from tensorflow_tenon._array_container import ArrayContainer
    from tensorflow_tenon._strategy import MultiWorkerStrategy

__all__ = ["ArrayContainer", "MultiWorkerStrategy", "OpRecord", "Trace", "cudnn", "sphere", "trace"]


def __getattr__(name: str) -> _typing.Any:
    # These import TensorFlow, so they wait until they are asked for.
    if name == "ArrayContainer":
        return _importlib.import_module(f"{__name__}._array_container").ArrayContainer
    if name == "MultiWorkerStrategy":
        return _importlib.import_module(f"{__name__}._strategy").MultiWorkerStrategy
    if name in ("cudnn", "sphere"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_tensorflow_tenon_imports.after_tensorflow(_hooks.install)
