"""Counts the device as pluggable in Python, though not in C++, where that would slow it down.

Otherwise graphs refuse the name "TENON:0", and `set_memory_growth` refuses the device.
"""

from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

from tensorflow_tenon import _core
from tensorflow_tenon.hooks._patching import replaces


def install() -> None:
    list_pluggable, current = pywrap_tfe.TF_ListPluggablePhysicalDevices, context.context()
    devices = current.list_physical_devices(_core.DEVICE_TYPE)
    names = [device.name.encode() for device in devices]

    @replaces(pywrap_tfe, "TF_ListPluggablePhysicalDevices")
    def list_with_device() -> list[bytes]:
        return [*list_pluggable(), *names]

    # The import has already asked once.
    current._pluggable_devices += devices
    current._memory_growth_map.update(dict.fromkeys(devices))
