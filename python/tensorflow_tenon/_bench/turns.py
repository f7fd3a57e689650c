"""Has the sides take turns on one model, and stops those that have lost."""

import concurrent.futures
import math
import os
import statistics
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensorflow_tenon._bench import files
from tensorflow_tenon._bench.sides import STOCK, Side
from tensorflow_tenon._bench.worker import Worker, WorkerError

# A side has lost when its best step is this many times another's, which no noise explains.
_LOST = 3
# A turn of quicker steps is short, and is not cut. XLA and OpenVINO take all such turns, since
# their figures are shown even if they lose.
_SLOW_STEP_SECONDS = 0.5
# On top of _LOST, for a first step, which includes tracing.
_GRACE_SECONDS = 10


class Settings(NamedTuple):
    rounds: int
    seconds: float
    limit: float
    batch_factor: int
    options: files.Options = files.DEFAULTS


class Turns:
    """What each side has done so far.

    Attributes:
        firsts: The time and the outputs of its first step.
        steps: The median step of each of its turns.
        errors: Why it has no figures.
        lost: The sides that were stopped early. Tenon and the faster stock never are.
        inputs: Those that a user's model was given.
    """

    def __init__(
        self,
        name: str,
        sides: Mapping[str, Side],
        settings: Settings,
        advance: Callable[[], object],
    ) -> None:
        self.name, self.sides, self.settings, self._advance = name, sides, settings, advance
        self._workers: dict[str, Worker] = {}
        self._loaded: set[str] = set()  # And yet to take their first step.
        self._best = dict.fromkeys(sides, math.inf)
        self.firsts: dict[str, tuple[float, list[Any]]] = {}
        self.steps: dict[str, list[float]] = {side: [] for side in sides}
        self.errors: dict[str, str] = {}
        self.lost: set[str] = set()
        self.inputs = None
        self.is_unusable = False  # The model fails on stock as it does on Tenon.

    def ask(self, side: str, method: str, *arguments: Any) -> Any:
        """Returns None if the side fails, or has failed."""
        try:
            return None if side in self.errors else self._workers[side].ask(method, *arguments)
        except WorkerError as error:
            self.errors[side] = str(error)
            return None

    def _rivals(self, side: str) -> list[str]:
        if side == "tenon":
            return []
        rivals = [other for other in STOCK if other != side] if side in STOCK else ["tenon"]
        return [other for other in rivals if other in self.firsts and other not in self.errors]

    def _patience(self, sides: list[str]) -> float:
        firsts = [self.firsts[side][0] for side in sides if side in self.firsts]
        return _LOST * min(firsts, default=math.inf) + _GRACE_SECONDS

    def _load(self, side: str) -> None:
        _, _, limit, batch_factor, options = self.settings
        self._workers[side] = Worker(self.sides[side], limit)
        inputs = self.ask(side, "load", self.name, batch_factor, self.sides[side].engine, options)
        self.inputs = self.inputs or inputs
        self._loaded.add(side)

    def load_together(self) -> None:
        """Builds the model on a side per core, ahead of `start`. Nothing is timed meanwhile."""
        with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            # The other engines come last, and take the longest.
            list(pool.map(self._load, reversed(list(self.sides))))

    def _start(self, side: str, patience: float = math.inf) -> bool:
        """Returns False if the first step was given up after `patience` seconds."""
        if side not in self._loaded:
            self._load(side)
        self._loaded.remove(side)
        worker = self._workers[side]
        try:
            if side not in self.errors:
                self.firsts[side] = worker.ask("first_step", limit=patience)
        except WorkerError as error:
            if worker.is_over_limit and patience < self.settings.limit:
                return False
            self.errors[side] = str(error)
        return True

    def start(self) -> None:
        """Runs each side's first step, one side at a time, since it is timed too."""
        given_up = {}
        for side in self.sides:
            # Until a rival has run, Tenon's time is the only guess of what is long.
            patience = self._patience(self._rivals(side) or ["tenon"])
            if not self._start(side, patience if side in STOCK else math.inf):
                given_up[side] = patience
            self._advance()
            if self._fails_as_tenon_does(side):
                self.is_unusable = True
                self.errors = dict.fromkeys(self.sides, self.errors[side])
                return
        for side, waited in given_up.items():
            patience = self._patience(self._rivals(side))
            if waited >= patience or not self._start(side, patience):
                self.lost.add(side)
                self.errors[side] = f"stopped: its first step took over {patience:.0f} s"

    def _fails_as_tenon_does(self, side: str) -> bool:
        if side not in STOCK or self._workers[side].is_over_limit:
            return False
        # An error starts with its type. What follows varies with the kernel that raised it.
        own, tenons = (self.errors.get(each, "").partition(":")[0] for each in (side, "tenon"))
        return bool(own) and own == tenons

    def take_round(self) -> None:
        for side in self.sides:
            if side not in self.lost:
                self._take_turn(side)
            self._advance()
        for side in self.sides:
            medians = [statistics.median(self.steps[other]) for other in self._rivals(side)]
            bound = _LOST * min(medians, default=math.inf)
            if side not in STOCK:
                bound = max(bound, _SLOW_STEP_SECONDS)
            if side not in self.errors and self._best[side] > bound:
                self.lost.add(side)

    def _take_turn(self, side: str) -> None:
        firsts = [self.firsts[other][0] for other in self._rivals(side)]
        hopeless = max(_LOST * min(firsts, default=math.inf), _SLOW_STEP_SECONDS)
        if times := self.ask(side, "burst", self.settings.seconds, hopeless):
            # The first is left out, since another side has had the caches.
            self.steps[side].append(statistics.median(times[1:] or times))
            self._best[side] = min(self._best[side], *times)

    def stop(self) -> None:
        for worker in self._workers.values():
            worker.stop()
