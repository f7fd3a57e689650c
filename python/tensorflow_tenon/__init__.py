"""Tenon: a TensorFlow device on the CPU's vector units.

`import tensorflow` loads the device by itself. Importing this package does not import TensorFlow.
"""

import _tensorflow_tenon_imports
from tensorflow_tenon import hooks as _hooks
from tensorflow_tenon._trace import OpRecord, Trace, trace

__all__ = ["OpRecord", "Trace", "trace"]

_tensorflow_tenon_imports.after_tensorflow(_hooks.install)
