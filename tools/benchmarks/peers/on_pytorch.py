"""PyTorch's side, in a process that never imports TensorFlow."""

import os
import time
from typing import Any

import torch

from tensorflow_tenon._bench import timing, worker, workloads
from tools.benchmarks.peers import pytorch_everyday, pytorch_standard

# Each layout is timed for this long, twice, to choose between them.
_TRIAL_SECONDS = 0.15


def _wait_for_idle_threads() -> None:
    """OpenMP's threads spin for a while after their work, which would slow the next side."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


class Requests(worker.Requests):
    def load(self, name: str, *_: Any) -> None:  # type: ignore[override]
        torch.set_flush_denormal(True)  # As TensorFlow does. Threads started later inherit it.
        torch.set_num_threads(len(os.sched_getaffinity(0)))
        torch.manual_seed(0)
        self._is_standard = name in workloads.WORKLOADS
        module = pytorch_standard if self._is_standard else pytorch_everyday
        self._program = getattr(module, name.replace("-", "_"))()
        self._layouts = self._program.layouts()

    def first_step(self) -> tuple[float, list[Any]]:
        """Also chooses the faster layout, now that no other side is at work."""
        steps = {name: self._program.step(layout) for name, layout in self._layouts.items()}
        firsts = {name: timing.repeat(step, bool)[0][0] for name, step in steps.items()}
        trials: list[tuple[float, str]] = []
        for name in 2 * list(steps) if len(steps) > 1 else []:
            times, _ = timing.repeat(steps[name], lambda times: sum(times) > _TRIAL_SECONDS)
            trials.append((min(times), name))
        self._layout = min(trials)[1] if trials else next(iter(steps))
        self._step = steps[self._layout]
        _wait_for_idle_threads()
        return firsts[self._layout], []

    def burst(self, seconds: float, hopeless: float) -> list[float]:
        times, _ = timing.repeat(self._step, timing.turn(seconds, hopeless))
        _wait_for_idle_threads()
        return times

    def describe(self) -> dict[str, Any]:
        operations = self._program.operations() if self._is_standard else None
        network = {"weights": self._program.weights(), "operations": operations}
        return {"network": network, "layout": self._layout}
