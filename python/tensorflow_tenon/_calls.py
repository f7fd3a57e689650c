"""Times the steps and calls of an unchanged script, from inside its process.

`tenon bench` and `tenon profile` both use it. Only the outermost call counts, so a step of `fit` is
one call, whatever functions and layers it uses.
"""

import atexit
import collections
import json
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, NamedTuple

from tensorflow_tenon.hooks._patching import replaces

# Takes a method's object and arguments, and returns the call's name, or None to leave it out.
_Namer = Callable[[Any, tuple[Any, ...]], str | None]

# With this many, a process holds about 150 MB of them. Later ones are not timed.
MOST_CALLS = 1_000_000
GRADIENT = "GradientTape.gradient()"


class Call(NamedTuple):
    name: str
    start: int  # Nanoseconds since 1970, as the device's timeline has.
    end: int
    is_warm: bool  # It had run before, and traced no graph.


def summarize(calls: Iterable[Call]) -> dict[str, dict[str, Any]]:
    """Returns the figures of each name that was called more than once, the most time first."""
    by_name = collections.defaultdict(list)
    for call in calls:
        by_name[call.name].append(call)
    figures = {}
    for name, same in by_name.items():
        # What traces a graph on every call never gets warm, and that is its real cost.
        if later := [call for call in same if call.is_warm] or same[1:]:
            figures[name] = {
                "count": len(same),
                "ms": statistics.median(call.end - call.start for call in later) / 1e6,
                "first_ms": (same[0].end - same[0].start) / 1e6,
            }
    return dict(sorted(figures.items(), key=lambda item: -item[1]["count"] * item[1]["ms"]))


def append_to_log(path: str, record: dict[str, Any]) -> None:
    # One write, so that the lines of several processes do not interleave.
    with open(path, "ab", buffering=0) as log:
        log.write(f"json\t{json.dumps(record)}\n".encode())


def append_at_exit(path: str, make_record: Callable[[], dict[str, Any]]) -> None:
    process = os.getpid()

    @atexit.register
    def append() -> None:
        # A forked child would repeat its parent's record, and a daemon may outlive the command.
        if os.getpid() == process and os.path.exists(path):
            append_to_log(path, make_record())


def read_log(text: str) -> list[dict[str, Any]]:
    lines = (line.partition("\t") for line in text.splitlines())
    return [json.loads(rest) for kind, _, rest in lines if kind == "json"]


def when_keras_loads(install: Callable[[ModuleType], None]) -> None:
    """Calls `install` with the module of Keras's Model, which may still be on its way."""
    import wrapt  # It comes with TensorFlow, which the commands themselves do without.

    def attempt(module: ModuleType) -> None:
        try:
            install(module)
        except (AttributeError, ImportError) as error:
            print(f"tenon: Keras is not watched, as its code has moved: {error}", file=sys.stderr)

    wrapt.register_post_import_hook(attempt, "keras.src.models.model")


def _owner(kind: type, method: str) -> type:
    return next((base for base in kind.__mro__ if method in vars(base)), kind)


def _function_name(function: Any, _: Any) -> str:
    code = getattr(function.python_function, "__code__", None)
    if code and code.co_name == "<lambda>":
        return f"lambda at {os.path.basename(code.co_filename)}:{code.co_firstlineno}"
    return f"{function._name}()"


def _session_name(_: Any, arguments: tuple[Any, ...]) -> str:
    from tensorflow.python.util import nest

    fetches = [str(getattr(fetch, "name", fetch)) for fetch in nest.flatten(arguments[:1])]
    return f"Session.run({', '.join(fetches[:2] + ['...'] * (len(fetches) > 2))})"


class Recorder:
    """Making one starts to record the process's calls. TensorFlow must have been imported."""

    def __init__(self) -> None:
        from tensorflow.python.client import session
        from tensorflow.python.eager import backprop, context
        from tensorflow.python.eager.polymorphic_function import (
            concrete_function,
            polymorphic_function,
        )
        from tensorflow.python.framework import func_graph

        self.calls: list[Call] = []
        self._thread = threading.local()
        self._seen: set[tuple[str, int]] = set()
        self._graphs_traced = 0

        def if_eager(name_of: _Namer) -> _Namer:
            return lambda *call: name_of(*call) if context.executing_eagerly() else None

        self._if_eager = if_eager
        self._count_graphs(func_graph.FuncGraph)
        self._watch(polymorphic_function.Function, "__call__", if_eager(_function_name))
        self._watch(
            concrete_function.ConcreteFunction,
            "__call__",
            if_eager(lambda function, _: f"{function.graph.name}()"),
        )
        # Each tape is a new object, and is none the colder for it.
        self._watch(
            backprop.GradientTape,
            "gradient",
            if_eager(lambda *_: GRADIENT),
            by_object=False,
        )
        self._watch(session.BaseSession, "run", _session_name)
        when_keras_loads(self._watch_keras)

    def _count_graphs(self, graph_class: Any) -> None:
        original = graph_class.__init__

        @replaces(graph_class, "__init__")
        def __init__(*args: Any, **kwargs: Any) -> None:
            self._graphs_traced += 1
            original(*args, **kwargs)

    def _is_inside(self) -> bool:
        return getattr(self._thread, "is_inside", False) or len(self.calls) >= MOST_CALLS

    def _time(self, name: str, identity: int, run: Callable[[], Any]) -> Any:
        graphs, start = self._graphs_traced, time.time_ns()
        self._thread.is_inside = True
        try:
            result = run()
        finally:
            self._thread.is_inside = False
        is_warm = (name, identity) in self._seen and graphs == self._graphs_traced
        self.calls.append(Call(sys.intern(name), start, time.time_ns(), is_warm))
        self._seen.add((name, identity))
        return result

    def _watch(self, kind: type, method: str, name_of: _Namer, by_object: bool = True) -> None:
        original = getattr(kind, method)

        @replaces(_owner(kind, method), method)
        def watched(target: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self._is_inside() or not (name := name_of(target, args)):
                return original(target, *args, **kwargs)
            identity = id(target) if by_object else 0
            return self._time(name, identity, lambda: original(target, *args, **kwargs))

    def _watch_keras(self, module: ModuleType) -> None:
        from keras.src.backend.common.keras_tensor import any_symbolic_tensors
        from keras.src.optimizers.base_optimizer import BaseOptimizer

        def layer_name(layer: Any, arguments: tuple[Any, ...]) -> str | None:
            return None if any_symbolic_tensors(arguments) else f"{layer.name}(x)"

        self._watch(module.Layer, "__call__", self._if_eager(layer_name))
        self._watch(BaseOptimizer, "apply", self._if_eager(lambda it, _: f"{it.name}.apply()"))
        for kind in "train", "test", "predict":
            self._watch_steps(module.Model, kind)

    def _watch_steps(self, model_class: type, kind: str) -> None:
        import wrapt

        method, attribute = f"make_{kind}_function", f"{kind}_function"
        original = getattr(model_class, method)

        @replaces(_owner(model_class, method), method)
        def make(model: Any, *args: Any, **kwargs: Any) -> Any:
            name = f"{model.name}: {kind} step"

            def timed(step: Any, _: Any, args: Any, kwargs: Any) -> Any:
                if self._is_inside():
                    return step(*args, **kwargs)
                return self._time(name, id(step), lambda: step(*args, **kwargs))

            before = getattr(model, attribute, None)
            result = original(model, *args, **kwargs)
            if (step := getattr(model, attribute)) is not before:
                # A proxy, since the step may be a tf.function whose methods the script uses.
                setattr(model, attribute, wrapt.FunctionWrapper(step, timed))
            return result
