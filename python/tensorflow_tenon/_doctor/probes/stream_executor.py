"""The structs of TensorFlow's stream_executor.h, and calls through their function pointers."""

import ctypes
from ctypes import c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint64, c_void_p
from typing import Any

from tensorflow_tenon._doctor.probes import channel

EVENT_PENDING, EVENT_COMPLETE = 2, 3
HostCallback = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
# Follows each struct, so that a plugin which writes fields of a newer header corrupts nothing.
_SPARE_BYTES = 256


def _struct(name: str, /, **fields: Any) -> Any:
    members = {"struct_size": c_size_t, "ext": c_void_p, **fields, "spare": c_uint8 * _SPARE_BYTES}
    return type(name, (ctypes.Structure,), {"_fields_": list(members.items())})


def _pointers(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), c_void_p)


def new(struct: Any, **values: Any) -> Any:
    """Returns a struct as TensorFlow hands it over: zeroed, with its size filled in."""
    return struct(struct_size=struct.spare.offset, **values)


Platform = _struct(
    "SP_Platform",
    name=c_char_p,
    type=c_char_p,
    supports_unified_memory=c_uint8,
    use_bfc_allocator=c_uint8,
    force_memory_growth=c_uint8,
)
PlatformFns = _struct(
    "SP_PlatformFns",
    **_pointers("""get_device_count create_device destroy_device create_device_fns
        destroy_device_fns create_stream_executor destroy_stream_executor create_timer_fns
        destroy_timer_fns"""),
)
Registration = _struct(
    "SE_PlatformRegistrationParams",
    major_version=c_int32,
    minor_version=c_int32,
    patch_version=c_int32,
    **_pointers("platform platform_fns destroy_platform destroy_platform_fns"),
)
Device = _struct(
    "SP_Device",
    ordinal=c_int32,
    **_pointers("device_handle hardware_name device_vendor pci_bus_id"),
)
DeviceParams = _struct("SE_CreateDeviceParams", ordinal=c_int32, device=c_void_p)
DeviceFns = _struct("SP_DeviceFns", **_pointers("get_numa_node get_memory_bandwidth get_gflops"))
# SE_CreateDeviceFnsParams and SE_CreateStreamExecutorParams.
OutputParams = _struct("SE_CreateParams", output=c_void_p)
Memory = _struct("SP_DeviceMemoryBase", opaque=c_void_p, size=c_uint64, payload=c_uint64)
AllocatorStats = _struct("SP_AllocatorStats", values=c_int64 * 11)
Executor = _struct(
    "SP_StreamExecutor",
    **_pointers("""allocate deallocate host_memory_allocate host_memory_deallocate
        unified_memory_allocate unified_memory_deallocate get_allocator_stats device_memory_usage
        create_stream destroy_stream create_stream_dependency get_stream_status create_event
        destroy_event get_event_status record_event wait_for_event create_timer destroy_timer
        start_timer stop_timer memcpy_dtoh memcpy_htod memcpy_dtod sync_memcpy_dtoh
        sync_memcpy_htod sync_memcpy_dtod block_host_for_event block_host_until_done
        synchronize_all_activity mem_zero memset memset32 host_callback
        create_stream_with_options"""),
)


class Caller:
    """Calls a plugin's functions, each as a step. Structs pass by address, integers as 64 bits."""

    def __init__(self, framework: ctypes.CDLL) -> None:
        self._framework = framework
        framework.TF_NewStatus.restype = c_void_p
        framework.TF_Message.restype = c_char_p

    def call(self, name: str, address: int, *arguments: Any, returns: Any = None) -> Any:
        channel.step(name, f"Run the plugin's {name} under a debugger or AddressSanitizer.")
        words = [
            ctypes.byref(a) if isinstance(a, ctypes.Structure) else a
            for a in (c_uint64(a) if isinstance(a, int) else a for a in arguments)
        ]
        return ctypes.CFUNCTYPE(returns)(address)(*words)

    def call_with_status(self, name: str, address: int, *arguments: Any) -> None:
        status = c_void_p(self._framework.TF_NewStatus())
        self.call(name, address, *arguments, status)
        if code := self._framework.TF_GetCode(status):
            message = self._framework.TF_Message(status).decode(errors="replace")
            raise RuntimeError(f"{name} returned status {code}: {message}")
        self._framework.TF_DeleteStatus(status)


class Driver:
    """One device: `driver.call("allocate", ...)` passes the device first."""

    def __init__(self, caller: Caller, platform: Any, executor: Any, device: Any) -> None:
        self._caller, self._device = caller, device
        self.platform, self.executor = platform, executor
        self._callbacks: list[Any] = []  # The plugin may call one at any later time.

    def call(self, name: str, *arguments: Any, returns: Any = None) -> Any:
        address = getattr(self.executor, name)
        return self._caller.call(name, address, self._device, *arguments, returns=returns)

    def do(self, name: str, *arguments: Any) -> None:
        """For a callback that ends in a status. Raises RuntimeError unless that is OK."""
        self._caller.call_with_status(name, getattr(self.executor, name), self._device, *arguments)

    def create(self, kind: str) -> c_void_p:
        handle = c_void_p()
        self.do(f"create_{kind}", ctypes.byref(handle))
        return handle

    def allocate(self, size: int) -> Any:
        memory = new(Memory)
        self.call("allocate", size, 0, memory)
        if not memory.opaque:
            raise RuntimeError(f"allocate returned null for {size:,} bytes")
        return memory

    def poll(self, event: c_void_p) -> int:
        return self.call("get_event_status", event, returns=c_int32)

    def enqueue(self, stream: c_void_p, function: Any) -> None:
        self._callbacks.append(HostCallback(lambda *_: function()))
        if not self.call("host_callback", stream, self._callbacks[-1], None, returns=c_uint8):
            raise RuntimeError("host_callback returned false")

    def finish(self, stream: c_void_p) -> None:
        """Waits for the stream in the way that TensorFlow does."""
        if self.executor.block_host_until_done:
            return self.do("block_host_until_done", stream)
        event = self.create("event")
        self.do("record_event", stream, event)
        self.do("block_host_for_event", event)
        self.call("destroy_event", event)
