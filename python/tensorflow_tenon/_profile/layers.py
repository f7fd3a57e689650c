"""Finds the Keras layer that a kernel belongs to."""

import array
import re
import time
from types import ModuleType
from typing import Any

import numpy as np

from tensorflow_tenon import _calls
from tensorflow_tenon._profile.timeline import MOST_EVENTS
from tensorflow_tenon.hooks._patching import replaces

# The scopes that TensorFlow adds around a model's own.
_WRAPPERS = re.compile(
    r"^.*/(body|cond|else|then)/_\d+/"
    r"|\b(\w*PartitionedCall(_\d+)?|gradient_tape|gradients|import|replica_\d+)/"
)


class Layers:
    """Making one starts to watch Keras's name scopes.

    A graph's nodes are named after them, though not always with a layer's own name. An eager op
    has no name, so it goes by which layer was running.
    """

    def __init__(self) -> None:
        self._by_scope: dict[str, str] = {}
        self._numbers = {"": 0}
        self._times, self._running = array.array("q", [0]), array.array("q", [0])
        _calls.when_keras_loads(self._watch)

    def _watch(self, _: ModuleType) -> None:
        from keras.src import backend
        from keras.src.backend.common import global_state
        from tensorflow.python.eager import context
        from tensorflow.python.framework import ops

        def note(*, is_entry: bool) -> None:
            scopes = global_state.get_global_attribute("name_scope_stack") or ()
            name = "/".join(scope.name for scope in scopes if scope.caller is not None)
            if not context.executing_eagerly():
                if is_entry and name:
                    self._by_scope[ops.get_name_scope()] = name
            elif len(self._times) < MOST_EVENTS:
                self._running.append(self._numbers.setdefault(name, len(self._numbers)))
                self._times.append(time.time_ns())

        enter, leave = backend.name_scope.__enter__, backend.name_scope.__exit__

        @replaces(backend.name_scope, "__enter__")
        def __enter__(scope: Any) -> Any:
            result = enter(scope)
            note(is_entry=True)
            return result

        @replaces(backend.name_scope, "__exit__")
        def __exit__(scope: Any, *error: Any) -> Any:
            result = leave(scope, *error)
            note(is_entry=False)
            return result

    def at(self, times: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Returns the layer that was running eagerly at each time, as a place in the list."""
        places = np.searchsorted(np.array(self._times), times, "right") - 1
        return np.array(self._running)[places], list(self._numbers)

    def of_node(self, node: str) -> str:
        """Returns the innermost layer, or the node's scope if Keras did not make it, or ""."""
        parts = node.split("/")[:-1]
        for end in range(len(parts), 0, -1):
            for start in range(end):
                if layer := self._by_scope.get("/".join(parts[start:end])):
                    return layer
        return _WRAPPERS.sub("", node).rpartition("/")[0]
