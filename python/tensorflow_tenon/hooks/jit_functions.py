"""Runs a `jit_compile=True` function on Tenon, if each of its ops means the same there.

An eager call goes to a twin of the function, in which neither it nor those it calls ask for XLA.
The original stays as it was traced, so graphs and saved files still ask for XLA.
"""

import os
import sys
from typing import Any

from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.framework import ops

from tensorflow_tenon import _core
from tensorflow_tenon.hooks import _xla_meaning
from tensorflow_tenon.hooks._patching import replaces

_MUST_COMPILE = "_XlaMustCompile"
_ON_DEVICE = f"{_core.DEVICE_TYPE}:"


def _asks_for_xla(function: Any) -> bool:
    attributes = (function._cached_definition or function.definition).attr
    return _MUST_COMPILE in attributes and bool(attributes[_MUST_COMPILE].b)


def _may_be_tenon(device: str) -> bool:
    return "device:" not in device or _ON_DEVICE in device


class _Twins:
    """Makes the twin of one function, and those of the functions below it."""

    def __init__(self, root: Any) -> None:
        self._functions: dict[str, Any] = {}
        unvisited = [root]
        while unvisited:
            function = unvisited.pop()
            # A v1 graph may also hold functions of an older class, which stay as they are.
            is_atomic = isinstance(function, atomic_function.AtomicFunction)
            if is_atomic and function.name.decode() not in self._functions:
                self._functions[function.name.decode()] = function
                unvisited += function.children
        self._twins: dict[tuple[str, bool], Any] = {}

    def any_asks_for_xla(self) -> bool:
        return any(map(_asks_for_xla, self._functions.values()))

    def of(self, name: str, is_compiled: bool = False) -> Any:
        """Returns None if the function runs as it is. `is_compiled` says that a caller is."""
        function = self._functions.get(name)
        if function is not None and (name, is_compiled) not in self._twins:
            self._twins[name, is_compiled] = None  # For a function that calls itself.
            self._twins[name, is_compiled] = self._make(function, is_compiled)
        return self._twins.get((name, is_compiled))

    def _make(self, function: Any, is_compiled: bool) -> Any:
        if not is_compiled and _asks_for_xla(function):
            if not _xla_meaning.suits_tenon(function.graph, self._functions):
                return None
            is_compiled = True
        definition, children = function.definition, []
        for node in definition.node_def:
            for callee in (
                _xla_meaning.callees(node) if is_compiled or _may_be_tenon(node.device) else ()
            ):
                if twin := self.of(callee.name, is_compiled):
                    callee.name = twin.name
                    node.attr.pop(_MUST_COMPILE, None)
                    children.append(twin)
            if is_compiled:
                _xla_meaning.rewrite(node, function.graph.get_operation_by_name(node.name))
        if not is_compiled and not children:
            return None
        for attribute in (_MUST_COMPILE, "_noinline") if is_compiled else ():
            definition.attr.pop(attribute, None)
        definition.signature.name += f"_tenon_{ops.uid()}"
        function._bound_context.add_function_def(definition)
        # It takes its definition out of the runtime when it is dropped, with the original.
        return atomic_function.AtomicFunction(
            definition.signature.name,
            function._bound_context,
            function.function_type,
            function.children + children,
            function.call_options,
        )


def _twin(function: Any) -> Any:
    twins, context = _Twins(function), function._bound_context
    if not twins.any_asks_for_xla() or not context.list_logical_devices(_core.DEVICE_TYPE):
        return None
    return twins.of(function.name.decode())


def install() -> None:
    setting = os.environ.get("TENON_JIT") or "auto"
    if setting.lower() == "xla":
        return
    if setting.lower() != "auto":
        print(f"tenon: TENON_JIT={setting} is not one of auto, xla; ignoring it", file=sys.stderr)
    original = atomic_function.AtomicFunction.call_flat

    @replaces(atomic_function.AtomicFunction, "call_flat")
    def call_flat(self: Any, *args: Any) -> Any:
        context = self._bound_context
        if not context.executing_eagerly() or context._server_def:
            return original(self, *args)
        if not hasattr(self, "_tenon_twin"):
            self._tenon_twin = _twin(self)
        use_twin = self._tenon_twin is not None and _may_be_tenon(context.device_name)
        return original(self._tenon_twin if use_twin else self, *args)
