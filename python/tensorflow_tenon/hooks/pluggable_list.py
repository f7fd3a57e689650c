"""Counts the device as pluggable in Python, though not in C++, where that would slow it down.

Otherwise graphs refuse the name "TENON:0", and `set_memory_growth` refuses the device.
"""

from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

from tensorflow_tenon import _core


def install() -> None:
    list_pluggable, current = pywrap_tfe.TF_ListPluggablePhysicalDevices, context.context()
    devices = current.list_physical_devices(_core.DEVICE_TYPE)
    names = [device.name.encode() for device in devices]
    pywrap_tfe.TF_ListPluggablePhysicalDevices = lambda: [*list_pluggable(), *names]
    # The import has already asked once.
    current._pluggable_devices += devices
    current._memory_growth_map.update(dict.fromkeys(devices))
