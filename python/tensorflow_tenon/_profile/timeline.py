"""Reads the device's timeline directly, without a session of TensorFlow's profiler.

A session would also record every event of the host, and keep the script from starting its own.
"""

import ctypes
import time
from typing import Any, NamedTuple

import numpy as np

from tensorflow_tenon.hooks._patching import replaces

MOST_EVENTS = 2_000_000  # As in plugin/trace/timeline.h.


class Kernel(NamedTuple):
    """What is the same in every run of an op, or of a step of a region."""

    op: str
    node: str
    route: str
    inputs: str = ""  # As in "float[2,3], int32[]".
    outputs: str = ""
    fused: str = ""
    multiply_adds: str = ""
    threads: str = ""  # Only a step of a region has them.


class Events(NamedTuple):
    """Each run has a place in the three arrays. Times are nanoseconds since 1970."""

    kernels: list[Kernel]
    numbers: np.ndarray  # Places in `kernels`.
    starts: np.ndarray
    ends: np.ndarray


# The structures of TensorFlow's pluggable_profiler.h.
_HEADER: list[Any] = [("struct_size", ctypes.c_size_t), ("ext", ctypes.c_void_p)]
_Switch = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_Collect = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)


class _Profiler(ctypes.Structure):
    _fields_ = [*_HEADER, ("device_type", ctypes.c_char_p)]


class _Functions(ctypes.Structure):
    _fields_ = [*_HEADER, ("start", _Switch), ("stop", _Switch), ("collect", _Collect)]


class _Registration(ctypes.Structure):
    _fields_ = [
        *_HEADER,
        ("version", ctypes.c_int32 * 3),
        ("profiler", ctypes.POINTER(_Profiler)),
        ("functions", ctypes.POINTER(_Functions)),
        ("destructors", ctypes.c_void_p * 2),
    ]


class Timeline:
    """Making one starts to record.

    Attributes:
        pauses: When the script's own profiler had the timeline, as pairs of times.
    """

    def __init__(self, core: ctypes.CDLL) -> None:
        profiler, self._functions = _Profiler(), _Functions()
        self._profiler = ctypes.pointer(profiler)
        registration = _Registration(
            profiler=self._profiler, functions=ctypes.pointer(self._functions)
        )
        core["TF_InitProfiler"](ctypes.byref(registration), None)
        self._include_cpu = core["tenon_timeline_include_cpu"]
        self._parts: list[bytes] = []
        self._paused_at: int | None = None
        self.pauses: list[tuple[int, int]] = []
        self._give_way_to_the_script()
        self._start()

    def _start(self) -> None:
        self._include_cpu(ctypes.c_bool(True))
        self._functions.start(self._profiler, None)

    def _pause(self) -> None:
        if self._paused_at is not None:
            return
        self._paused_at = time.time_ns()
        self._functions.stop(self._profiler, None)
        self._include_cpu(ctypes.c_bool(False))
        size = ctypes.c_size_t()
        self._functions.collect(self._profiler, None, ctypes.byref(size), None)
        buffer = ctypes.create_string_buffer(size.value)
        self._functions.collect(self._profiler, buffer, ctypes.byref(size), None)
        self._parts.append(buffer.raw)

    def _give_way_to_the_script(self) -> None:
        from tensorflow.python.profiler import profiler_v2

        original_start, original_stop = profiler_v2.start, profiler_v2.stop

        def resume() -> None:
            if self._paused_at is not None and profiler_v2._profiler is None:
                self._start()
                self.pauses.append((self._paused_at, time.time_ns()))
                self._paused_at = None

        @replaces(profiler_v2, "start", exported=True)
        def start(*args: Any, **kwargs: Any) -> None:
            self._pause()
            try:
                original_start(*args, **kwargs)
            finally:
                resume()

        @replaces(profiler_v2, "stop", exported=True)
        def stop(*args: Any, **kwargs: Any) -> None:
            try:
                original_stop(*args, **kwargs)
            finally:
                resume()

    def finish(self) -> Events:
        from tensorflow.tsl.profiler.protobuf import xplane_pb2

        self._pause()
        self.pauses.append((self._paused_at or 0, time.time_ns()))
        places: dict[Kernel, int] = {}
        lines = [np.empty((0, 3), np.int64)]
        for plane in (p for part in self._parts for p in xplane_pb2.XSpace.FromString(part).planes):
            numbers = {}
            for key, metadata in plane.event_metadata.items():
                fields = {
                    plane.stat_metadata[stat.metadata_id].name: stat.str_value
                    for stat in metadata.stats
                }
                kernel = Kernel(metadata.display_name, metadata.name, **fields)
                numbers[key] = places.setdefault(kernel, len(places))
            for line in plane.lines:
                rows = ((numbers[e.metadata_id], e.offset_ps, e.duration_ps) for e in line.events)
                table = np.fromiter(rows, (np.int64, 3), len(line.events))
                table[:, 1] = line.timestamp_ns + table[:, 1] // 1000
                table[:, 2] = table[:, 1] + table[:, 2] // 1000
                lines.append(table)
        return Events(list(places), *np.concatenate(lines).T)
