"""How close a tuned kernel comes to the machine's arithmetic or memory limit."""

import concurrent.futures
import math
import time
from typing import Any, NamedTuple

import numpy as np

from tensorflow_tenon._profile import tensors

# Larger than the last-level cache that a process can count on.
_PROBE_BYTES = 256 << 20
# These may read a small part of a large input.
_READ_IN_PART = ("Gather", "Slice", "Split", "Unpack", "TensorList")


class Machine(NamedTuple):
    threads: int
    peak_flops: float  # Of float32 multiply-adds, with nothing to load.
    bytes_per_second: float  # Of main memory.


def measure_bandwidth(threads: int) -> float:
    """Returns the bytes per second of reading, or of copying and counting both ways, at best."""
    parts = [np.ones((2, _PROBE_BYTES // threads // 8), np.int32) for _ in range(threads)]
    best = math.inf
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        for probe in [np.max, lambda part: np.copyto(*part)] * 3:
            start = time.perf_counter()
            list(pool.map(probe, parts))
            best = min(best, time.perf_counter() - start)
    return _PROBE_BYTES / best


def _multiply_adds_of_op(op: str, inputs: list[tensors.Tensor], result: tensors.Tensor) -> int:
    """For an op by itself, whose tensors have the shapes that it sees."""
    if "MatMul" in op:
        a = inputs[0]
        return result.elements * math.prod(a.shape[-2:]) // max(result.shape[-2], 1)
    if "Conv" not in op:
        return 0
    if "BackpropFilter" in op:
        filters, pixels = result, inputs[2]
    else:
        filters, pixels = inputs[1], inputs[2] if "BackpropInput" in op else result
    return filters.elements * math.prod(pixels.shape[:-1])


def share_of_limit(kernel: dict[str, Any], machine: Machine) -> tuple[str, float] | None:
    """Returns "arithmetic" or "memory", whichever takes longer, and that time over the kernel's.

    Returns None where the kernel's arithmetic is unknown.
    """
    inputs, outputs = tensors.parse(kernel["inputs"]), tensors.parse(kernel["outputs"])
    op = kernel["op"]
    if not outputs or not kernel["own_seconds"]:
        return None
    if kernel["threads"]:  # In a loop, each thread may run the step for its own rows.
        multiply_adds, threads = int(kernel["multiply_adds"] or 0), int(kernel["threads"])
    elif op == "Einsum":
        return None
    else:
        multiply_adds, threads = _multiply_adds_of_op(op, inputs, outputs[0]), machine.threads
    written = sum(tensor.bytes for tensor in outputs)
    is_partial = any(word in op or f"({word}" in kernel["fused"] for word in _READ_IN_PART)
    read = sum(min(t.bytes, written) if is_partial else t.bytes for t in inputs)
    flops = machine.peak_flops * min(1, threads / machine.threads)
    if outputs[0].dtype == "float64":
        flops /= 2
    floors = {
        "arithmetic": 2 * multiply_adds / flops,
        "memory": (read + written) / machine.bytes_per_second,
    }
    limit = max(floors, key=floors.__getitem__)
    return limit, floors[limit] * kernel["calls"] / kernel["own_seconds"]
