"""One side of a comparison, in a process of its own that can be given a time limit."""

import multiprocessing
import os
import re
import statistics
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from tensorflow_tenon import _core


class Side(NamedTuple):
    engine: str
    variables: dict[str, str]

    def set_environment(self) -> None:
        """Prepares this process, which must not have imported TensorFlow yet."""
        # A side that does not choose is timed as installed, whatever the user's shell says.
        os.environ.pop("TF_ENABLE_ONEDNN_OPTS", None)
        os.environ.update(
            self.variables, TENON_CHECK="0", TF_CPP_MIN_LOG_LEVEL="3", KERAS_BACKEND="tensorflow"
        )


class WorkerError(Exception):
    """The side failed or ran out of time, and its process is gone."""


class _Requests:
    """What a worker can be asked."""

    def start(self, name: str, batch_factor: int, engine: str) -> tuple[float, list[Any]]:
        """Returns the first step's time and outputs."""
        import tensorflow as tf

        from tensorflow_tenon._bench import subjects

        if os.environ["TENON"] == "on" and not tf.config.list_physical_devices(_core.DEVICE_TYPE):
            raise RuntimeError("TensorFlow has no TENON device")
        self._subject = subjects.load(name, batch_factor, engine)
        seconds = self._subject.run(lambda times: True)[0]
        # NumPy does not take a bfloat16 for a float.
        outputs = self._subject.outputs
        return seconds, [y.astype("float32") if y.dtype.name == "bfloat16" else y for y in outputs]

    def burst(self, seconds: float) -> float:
        """Returns the median step. The first is left out, since another side has had the caches."""
        times = self._subject.run(lambda times: len(times) > 2 and sum(times[1:]) >= seconds)
        return statistics.median(times[1:])

    def peak_bytes(self) -> int:
        # Unlike getrusage, this does not start from the parent's figure.
        found = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(found[0]) * 1024

    def operations(self) -> float | None:
        return self._subject.operations()

    def types(self) -> set[str]:
        return self._subject.types

    def peak_flops(self) -> float | None:
        core = _core.library()
        return _core.peak_flops(core, len(os.sched_getaffinity(0)), 0.1) if core else None


def _serve(connection: Connection, side: Side) -> None:
    side.set_environment()
    # What TensorFlow and the model print would break up the progress bar and the JSON.
    for descriptor in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    requests = _Requests()
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((getattr(requests, method)(*arguments), None))
        except Exception as error:  # Whatever a user's model raises.
            connection.send((None, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"))


class Worker:
    def __init__(self, side: Side, limit: float) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, side), daemon=True)
        self._process.start()
        theirs.close()
        self._limit = limit

    def ask(self, method: str, *arguments: Any) -> Any:
        """Returns the result of a method of _Requests, or raises WorkerError."""
        try:
            self._connection.send((method, arguments))
            in_time = self._connection.poll(self._limit)
            result, problem = (
                self._connection.recv()
                if in_time
                else (None, f"over the limit of {self._limit:g} s")
            )
        except (EOFError, OSError):
            self._process.join()
            result, problem = None, f"its process ended with status {self._process.exitcode}"
        if problem:
            self.stop()
            raise WorkerError(problem)
        return result

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
