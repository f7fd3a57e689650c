"""Registers a device plugin as TensorFlow would, and holds its callbacks to their rules."""

import ctypes
import os
import re
from typing import Any

from tensorflow_tenon._doctor.probes import channel, device_rules
from tensorflow_tenon._doctor.probes import stream_executor as se

# TensorFlow neither checks these nor calls them unless they are set.
_OPTIONAL = """ext spare create_timer_fns destroy_timer_fns create_timer destroy_timer start_timer
    stop_timer block_host_until_done create_stream_with_options sync_memcpy_dtod major_version
    minor_version patch_version supports_unified_memory use_bfc_allocator force_memory_growth
    unified_memory_allocate unified_memory_deallocate""".split()  # noqa: SIM905


def _is_complete(
    struct: Any, required: list[str] | None = None, also: tuple[str, ...] = ()
) -> bool:
    name = type(struct).__name__
    if required is None:
        required = [field for field, _ in struct._fields_ if field not in _OPTIONAL]
    missing = [field for field in [*required, *also] if not getattr(struct, field)]
    if missing:
        channel.fault(
            "missing-field",
            f"{name} lacks fields that TensorFlow aborts or crashes without",
            [f"{field} is not set" for field in missing],
            "Set each one. struct_size takes the header's macro for the struct's size.",
        )
    if any(struct.spare):
        channel.fault(
            "struct-size",
            f"the plugin writes past the end of {name}",
            [f"TensorFlow's struct has {type(struct).spare.offset} bytes"],
            "Build against this TensorFlow's header, and write no field beyond struct_size.",
        )
    return not missing


def _check_names(platform: Any) -> None:
    for field in ("name", "type"):
        if not re.fullmatch(rb"[A-Z][A-Z_]*", value := getattr(platform, field)):
            cause = f"TensorFlow aborts on the platform's {field}"
            evidence = [f"it is {value.decode(errors='replace')!r}"]
            channel.fault("platform-name", cause, evidence, "Use capitals and underscores only.")


def main(tensorflow: str, path: str) -> None:
    caller = se.Caller(channel.load_native_tensorflow(tensorflow)[0])
    channel.step(f"load {os.path.basename(path)}", "Look at its static initializers.")
    start = ctypes.cast(ctypes.CDLL(path).SE_InitPlugin, ctypes.c_void_p).value or 0

    platform, functions = se.new(se.Platform), se.new(se.PlatformFns)
    registration = se.new(se.Registration, patch_version=1)
    registration.platform, registration.platform_fns = map(ctypes.addressof, (platform, functions))
    caller.call_with_status("SE_InitPlugin", start, registration)
    if not all([_is_complete(struct) for struct in (registration, platform, functions)]):
        return
    _check_names(platform)

    def do(name: str, argument: Any) -> None:
        caller.call_with_status(name, getattr(functions, name), platform, argument)

    device_fns, executor, count = se.new(se.DeviceFns), se.new(se.Executor), ctypes.c_int()
    do("create_device_fns", se.new(se.OutputParams, output=ctypes.addressof(device_fns)))
    do("create_stream_executor", se.new(se.OutputParams, output=ctypes.addressof(executor)))
    unified = ("unified_memory_allocate", "unified_memory_deallocate")
    complete = _is_complete(executor, also=unified if platform.supports_unified_memory else ())
    if not _is_complete(device_fns, ["struct_size"]) or not complete:
        return
    do("get_device_count", ctypes.byref(count))
    label = f"callbacks of {os.path.basename(path)}"
    if count.value <= 0:
        return channel.fact(label, "not driven, since it offers no device here")
    device = se.new(se.Device)
    do("create_device", se.new(se.DeviceParams, device=ctypes.addressof(device)))
    if not _is_complete(device, ["struct_size"]):
        return
    driver = se.Driver(caller, platform, executor, device)
    for rule in device_rules.RULES:
        rule(driver)
    driver.do("synchronize_all_activity")
    caller.call("destroy_device", functions.destroy_device, platform, device)
    channel.fact(label, f"driven on {platform.type.decode(errors='replace')}:0")
