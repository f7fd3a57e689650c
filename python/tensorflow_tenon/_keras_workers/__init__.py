"""Makes Keras 3's `fit`, `evaluate` and `predict` give one process's results on several workers.

Each replica runs the model's own step on its *share*: some consecutive samples of the batch. It
computes the loss that one process would compute from those samples alone. Gradients and logs are
then averaged over the replicas, each weighted by its fraction of the batch.

The modules replace private functions of Keras's, so the tests run on the oldest and the newest
Keras. A replacement calls the original for every model that is not on several workers.
"""

import functools
import importlib
import importlib.util

# `steps` comes last, as nothing trains without it: a failure leaves no partly correct training.
_MODULES = ("checkpoints", "dropout", "gradients", "losses", "batches", "steps")


@functools.cache
def install() -> None:
    """Adapts Keras, if it is installed and runs on TensorFlow."""
    if not importlib.util.find_spec("keras"):
        return
    if importlib.import_module("keras").backend.backend() == "tensorflow":
        for name in _MODULES:
            importlib.import_module(f"{__name__}.{name}").install()
