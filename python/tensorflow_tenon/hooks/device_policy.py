"""Keeps a device policy from objecting to tensors that cross between the CPU and the device.

"explicit", "warn" and "silent_for_int32" object to implicit copies between any two devices. With
one CPU, stock TensorFlow has no such copy, so there the runtime is told "silent", while the program
reads back what it set. With further devices the policy has real copies to find, and stays in force.
"""

import threading
from typing import Any

from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

from tensorflow_tenon import _core
from tensorflow_tenon.hooks._patching import replaces


class _Requested(threading.local):
    """As in the runtime, each thread starts with the policy that the context was made with."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy


def _effective(policy: Any) -> Any:
    if policy == context.DEVICE_PLACEMENT_SILENT:
        return policy
    current = context.context()
    types = {device.device_type for device in current.get_visible_devices()}
    alone_with_one_cpu = (
        types == {"CPU", _core.DEVICE_TYPE}
        and current.config.device_count.get("CPU", 1) == 1
        and current.get_server_def() is None
    )
    return context.DEVICE_PLACEMENT_SILENT if alone_with_one_cpu else policy


def install() -> None:
    set_initial = pywrap_tfe.TFE_ContextOptionsSetDevicePlacementPolicy
    set_for_thread = pywrap_tfe.TFE_ContextSetThreadLocalDevicePlacementPolicy
    get = pywrap_tfe.TFE_ContextGetDevicePlacementPolicy
    requested = _Requested(None)  # None: the context is older than this hook.

    @replaces(pywrap_tfe, "TFE_ContextOptionsSetDevicePlacementPolicy")
    def request_initial(options: Any, policy: Any) -> None:
        nonlocal requested
        set_initial(options, _effective(policy))
        requested = _Requested(policy)

    @replaces(pywrap_tfe, "TFE_ContextSetThreadLocalDevicePlacementPolicy")
    def request_for_thread(handle: Any, policy: Any) -> None:
        set_for_thread(handle, _effective(policy))
        requested.policy = policy

    @replaces(pywrap_tfe, "TFE_ContextGetDevicePlacementPolicy")
    def get_requested(handle: Any) -> Any:
        return get(handle) if requested.policy is None else requested.policy
