"""The side of Keras on JAX, which runs the code that TensorFlow's sides run.

JAX returns before it has computed. Each step there ends by copying its loss or its outputs to
NumPy, which waits for the whole compiled function.
"""

import gc
from typing import Any

import jax
import keras

from tensorflow_tenon._bench import worker


class Requests(worker.Requests):
    def load(self, *arguments: Any) -> None:  # type: ignore[override]
        if keras.backend.backend() != "jax":
            raise RuntimeError(f"Keras runs on {keras.backend.backend()}")
        # Building a model compiles hundreds of single ops, in a third of the time this way. What
        # is timed is compiled later, with the usual optimizations.
        jax.config.update("jax_disable_most_optimizations", True)
        super().load(*arguments)
        jax.config.update("jax_disable_most_optimizations", False)
        jax.clear_caches()

    def describe(self) -> dict[str, Any]:
        """Keras declines to compile some layers, such as RandomRotation."""
        models = [each for each in gc.get_objects() if issubclass(type(each), keras.Model)]
        return {"jit_compiled": all(model.jit_compile for model in models)}
