"""What TensorFlow relies on a device to do. Each rule is a function and an entry in RULES."""

import ctypes
import random
import time
from collections.abc import Callable
from typing import Any

from tensorflow_tenon._doctor.probes import channel
from tensorflow_tenon._doctor.probes import stream_executor as se

_SIZES = (1, 100, 4099, (1 << 20) + 4)
# How long a stream is held up. A sound device passes however the threads are scheduled.
_DELAY = 0.1


def _allocations(driver: se.Driver) -> None:
    # BFC, which always manages host memory, aborts below 256. Eigen's kernels need 64.
    alignment = 256 if driver.platform.use_bfc_allocator else 64
    blocks = [(size, driver.allocate(size)) for size in _SIZES]
    hosts = [driver.call("host_memory_allocate", s, returns=ctypes.c_void_p) for s in _SIZES]
    if not all(hosts):
        raise RuntimeError("host_memory_allocate returned null")
    for name, needed, addresses in [
        ("allocate", alignment, [memory.opaque for _, memory in blocks]),
        ("host_memory_allocate", 256, hosts),
    ]:
        if evidence := [f"it returned {a:#x}" for a in addresses if a % needed]:
            cause = f"{name} returns memory that is not aligned to {needed} bytes"
            channel.fault("alignment", cause, evidence, f"Align every block to {needed} bytes.")
    evidence = [f"asked for {s:,} bytes, size is {m.size:,}" for s, m in blocks if m.size < s]
    evidence += ["struct_size is 0"] * any(not memory.struct_size for _, memory in blocks)
    if evidence:
        cause, fix = "allocate misreports a block's size", "Set size and struct_size in the result."
        channel.fault("allocation-size", cause, evidence, fix)
    for (_, memory), host in zip(blocks, hosts, strict=True):
        driver.call("deallocate", memory)
        driver.call("host_memory_deallocate", host)


def _usage(driver: se.Driver) -> None:
    free, total = ctypes.c_int64(-1), ctypes.c_int64(-1)
    pointers = ctypes.byref(free), ctypes.byref(total)
    known = driver.call("device_memory_usage", *pointers, returns=ctypes.c_uint8)
    if not known or not 0 <= free.value <= total.value or not total.value:
        channel.fault(
            "memory-usage",
            "device_memory_usage gives no sizes that TensorFlow can set its memory limit from",
            [f"it returned {bool(known)}, with {free.value:,} bytes free of {total.value:,}"],
            "Return true, with 0 <= free <= total.",
        )
    driver.call("get_allocator_stats", se.new(se.AllocatorStats))


def _copies(driver: se.Driver) -> None:
    stream = driver.create("stream")
    wrong: dict[str, str] = {}

    def transfer(name: str, *arguments: Any) -> None:
        if name.startswith("sync_"):
            return driver.do(name, *arguments)
        driver.do(name, stream, *arguments)
        driver.finish(stream)

    for size in _SIZES:
        first, second = driver.allocate(size), driver.allocate(size)
        host = driver.call("host_memory_allocate", size, returns=ctypes.c_void_p)
        # Each trip has one callback that the trips before it did not.
        trips: list[tuple[str, str | None, str]] = [
            ("sync_memcpy_htod", None, "sync_memcpy_dtoh"),
            ("memcpy_htod", None, "sync_memcpy_dtoh"),
            ("sync_memcpy_htod", None, "memcpy_dtoh"),
        ]
        for middle in ("memcpy_dtod", "sync_memcpy_dtod", "mem_zero", "memset", "memset32"):
            if getattr(driver.executor, middle) and (middle != "memset32" or size % 4 == 0):
                trips.append(("sync_memcpy_htod", middle, "sync_memcpy_dtoh"))
        for number, (there, between, back) in enumerate(trips):
            expected = random.Random(number).randbytes(size)
            ctypes.memmove(host, expected, size)
            transfer(there, first, host, size)
            source = first
            if between and between.endswith("dtod"):
                transfer(between, source := second, first, size)
            elif between:
                pattern = {"mem_zero": b"", "memset": b"\xa5", "memset32": b"\1\2\3\4"}[between]
                word = [int.from_bytes(pattern, "little")] if pattern else []
                transfer(between, first, *word, size)
                expected = ((pattern or b"\0") * size)[:size]
            ctypes.memmove(host, expected.translate(bytes(range(255, -1, -1))), size)
            transfer(back, host, source, size)
            if (got := ctypes.string_at(host, size)) != expected:
                at = next(i for i in range(size) if got[i] != expected[i])
                trip = ", then ".join(filter(None, (there, between, back)))
                wrong.setdefault(trip, f"byte {at:,} of {size:,} is wrong")
                if number == 0:
                    break  # Every other trip uses one of these two.
        driver.call("host_memory_deallocate", host)
        driver.call("deallocate", first)
        driver.call("deallocate", second)
    driver.call("destroy_stream", stream)
    if wrong:
        channel.fault(
            "copy",
            "data does not come back from the device as it should",
            [f"{trip}: {what}" for trip, what in wrong.items()],
            "Move exactly `size` bytes, and finish before the stream reports that it is done.",
        )


def _order(driver: se.Driver) -> None:
    first, second, event = driver.create("stream"), driver.create("stream"), driver.create("event")
    log: list[str] = []

    def slow() -> None:
        time.sleep(_DELAY)
        log.append("slow")

    def note() -> None:
        log.append("next")

    def polled() -> None:
        while (status := driver.poll(event)) == se.EVENT_PENDING:
            time.sleep(0.005)
        if status != se.EVENT_COMPLETE:
            raise RuntimeError(f"get_event_status returned {status}, on which TensorFlow aborts")
        note()

    def after(name: str, *arguments: Any, on: Any = None) -> Callable[[], None]:
        def run() -> None:
            driver.do(name, *arguments)
            driver.enqueue(on, note) if on else note()

        return run

    # Each follows a slow callback and an event on the first stream, and must come after them.
    followers = {
        "host_callback": lambda: driver.enqueue(first, note),
        "get_event_status": polled,
        "block_host_for_event": after("block_host_for_event", event),
        "wait_for_event": after("wait_for_event", second, event, on=second),
        "create_stream_dependency": after("create_stream_dependency", second, first, on=second),
        "synchronize_all_activity": after("synchronize_all_activity"),
    }
    if driver.executor.block_host_until_done:
        followers["block_host_until_done"] = after("block_host_until_done", first)
    for name, follow in followers.items():
        log.clear()
        driver.enqueue(first, slow)
        driver.do("record_event", first, event)
        follow()
        channel.step(f"wait for the host callbacks around {name}", "Run every queued callback.")
        while len(log) < 2:
            time.sleep(0.005)
        if log != ["slow", "next"]:
            channel.fault(
                "order",
                f"{name} lets later work overtake earlier work",
                ["what followed it ran while an earlier host callback was still running"],
                "Run a stream's work in order, and complete an event only after all before it.",
            )
        driver.finish(first)
        driver.finish(second)
    driver.call("destroy_event", event)
    for stream in (first, second):
        driver.do("get_stream_status", stream)
        driver.call("destroy_stream", stream)


RULES = [_allocations, _usage, _copies, _order]
