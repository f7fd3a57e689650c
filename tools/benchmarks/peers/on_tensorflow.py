"""Tenon's side, which also measures the network that PyTorch's is checked against."""

import gc
from typing import Any

from tensorflow_tenon._bench import worker


def trainable_weights() -> int:
    """Counts those of the whole process, since a program keeps its model to itself."""
    import tensorflow as tf

    gc.collect()
    variables = [each for each in gc.get_objects() if issubclass(type(each), tf.Variable)]
    # An assignment returns a second object for the same variable, with the same handle.
    sizes = {id(v.handle): v.shape.num_elements() for v in variables if v.trainable}
    return sum(sizes.values())


class Requests(worker.Requests):
    def operations(self) -> float | None:
        self._operations = super().operations()
        return self._operations

    def describe(self) -> dict[str, Any]:
        """Comes after `operations`, which has no count for an everyday program."""
        return {"network": {"weights": trainable_weights(), "operations": self._operations}}
