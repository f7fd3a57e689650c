"""Replaces a function of TensorFlow's without changing how it is named, documented or pickled."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def replaces(owner: Any, name: str, *, exported: bool = False) -> Callable[[_Function], _Function]:
    """Returns a decorator that puts a function in the place of `owner.name`.

    Pickle stores a function as its module and name, and requires that they lead back to the same
    object. The replacement therefore takes the names of its place, which stock TensorFlow has too.

    Args:
        owner: A module or a class.
        name: The function's name there.
        exported: Whether other modules of TensorFlow hold the function too, as its public API does.
    """
    original = getattr(owner, name)

    def install(function: _Function) -> _Function:
        functools.update_wrapper(function, original)
        if isinstance(owner, ModuleType):
            function.__module__, function.__qualname__ = owner.__name__, name
        setattr(owner, name, function)
        if exported:
            for module_name, module in list(sys.modules.items()):
                if module_name.startswith("tensorflow") and isinstance(module, ModuleType):
                    _replace_alias(module, name, original, function)
        return function

    return install


def _replace_alias(module: ModuleType, name: str, original: object, replacement: object) -> None:
    # Ordinary attribute access would make a lazy module import what it stands for.
    members = object.__getattribute__(module, "__dict__")
    if members.get(name) is original:
        setattr(module, name, replacement)
