"""Training on several machines, with the replicas on the device."""

from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import collective_all_reduce_strategy as _stock

from tensorflow_tenon import _core, _keras_workers


class _Extended(_stock.CollectiveAllReduceExtended):
    # This method is private to TensorFlow, so the tests run on every supported release.
    def _initialize_local_devices(
        self, cluster_resolver: Any, worker_device: str
    ) -> tuple[tuple[str, ...], str]:
        # Listing logical devices would start the runtime before collectives are configured.
        count = len(tf.config.get_visible_devices(_core.DEVICE_TYPE))
        names = (f"{worker_device}/device:{_core.DEVICE_TYPE}:{i}" for i in range(count))
        return tuple(names), _core.DEVICE_TYPE


class MultiWorkerStrategy(tf.distribute.MultiWorkerMirroredStrategy):
    """`tf.distribute.MultiWorkerMirroredStrategy`, with one replica on each visible TENON device.

    As with TensorFlow's own, make it before any op has run, and give every worker the same number
    of devices. With this one, Keras 3's `fit` and `evaluate` work on several workers, and give
    the weights and metrics that one process would.

    Args:
        cluster_resolver: Names the workers. By default, the `TF_CONFIG` variable does.
        communication_options: A `tf.distribute.experimental.CommunicationOptions`.

    Raises:
        RuntimeError: If no TENON device is visible. Workers whose replicas were on different
            types of device could not form a group.
    """

    def __init__(self, cluster_resolver: Any = None, communication_options: Any = None) -> None:
        if not tf.config.get_visible_devices(_core.DEVICE_TYPE):
            raise RuntimeError(
                "MultiWorkerStrategy needs a visible TENON device, and there is none; "
                "`tenon doctor` says why"
            )
        options = communication_options or tf.distribute.experimental.CommunicationOptions()
        # The base class's constructor does no more than this, with its own extended class.
        tf.distribute.Strategy.__init__(self, _Extended(self, cluster_resolver, options))
        if self.extended._in_multi_worker_mode():
            _keras_workers.install()
