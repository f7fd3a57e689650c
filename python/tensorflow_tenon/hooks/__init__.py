"""The few things that a device cannot mend from C++. Internal.

They are installed after `import tensorflow`, and only if the core was loaded.
"""

import importlib
import sys

from tensorflow_tenon import _core

_HOOKS = (
    "call_options",
    "compiler_ir",
    "devices_for_keras",
    "dlpack",
    "op_libraries",
    "pluggable_list",
)


def install() -> None:
    if _core.library() is None:
        return
    for name in _HOOKS:
        try:
            importlib.import_module(f"{__name__}.{name}").install()
        except (AttributeError, ImportError) as error:
            print(
                f"tenon: the {name} hook is off, as its target has moved: {error}", file=sys.stderr
            )
