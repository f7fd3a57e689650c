"""Calls functions once TensorFlow has been imported, without importing it.

tensorflow_tenon.pth loads this module into every Python process of the environment, so it
imports nothing and its finder returns at once for every other module.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType


_waiting: "list[Callable[[], None]]" = []


def after_tensorflow(callback: "Callable[[], None]") -> None:
    """Calls `callback` when `import tensorflow` has finished, which may be now."""
    _waiting.append(callback)
    if _Finder not in sys.meta_path:
        _finish()


def _finish() -> None:
    if _Finder in sys.meta_path:
        sys.meta_path.remove(_Finder)
    __import__("tensorflow_tenon")  # Which asks for its own callbacks, if it has not yet.
    while _waiting:
        _waiting.pop(0)()


class _Finder:
    @classmethod
    def find_spec(cls, name: str, *arguments: object) -> "ModuleSpec | None":
        if name != "tensorflow":
            return None
        others = (f for f in sys.meta_path if f is not cls and hasattr(f, "find_spec"))
        specs = (finder.find_spec(name, *arguments) for finder in others)  # type: ignore[arg-type]
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_finish(module: "ModuleType") -> None:
                execute(module)
                if module.__name__ == name:
                    _finish()

            spec.loader.exec_module = execute_then_finish  # type: ignore[method-assign]
        return spec


# Under PYTHONPATH the .pth file is skipped, and `import tensorflow_tenon` may come second.
if "tensorflow" not in sys.modules:
    sys.meta_path.insert(0, _Finder)
