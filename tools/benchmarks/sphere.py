"""Times the sphere's Laplacian beside ducc0, and appending to an ArrayContainer.

Both sides get one thread, so CPU time measures them, and other programs disturb it little.
"""

import statistics
import time
from collections.abc import Callable

import ducc0
import numpy as np
import tensorflow as tf
from absl import app, flags

from tensorflow_tenon import ArrayContainer, sphere

_ROUNDS = flags.DEFINE_integer("rounds", 7, "Times that the sides alternate.", lower_bound=1)

# lmax and the batch.
_CASES = [(31, 32), (127, 1), (127, 32), (255, 1), (255, 32), (511, 1), (511, 8), (1023, 1)]


def _seconds(step: Callable[[], object]) -> float:
    """Returns the mean CPU time of `step` over a burst."""
    begin, calls = time.process_time(), 0
    while time.process_time() - begin < 0.1:
        step()
        calls += 1
    return (time.process_time() - begin) / calls


def _with_ducc0(fields: np.ndarray) -> Callable[[], np.ndarray]:
    count, rings, longitudes = fields.shape
    grid = {"spin": 0, "lmax": rings - 1, "geometry": "GL", "nthreads": 1}
    _, degrees = np.triu_indices(rings)
    rates = -degrees * (degrees + 1.0)
    coefficients = np.empty((1, len(degrees)), complex)
    out = np.empty((count, 1, rings, longitudes))

    def laplacian() -> np.ndarray:
        for field, result in zip(fields, out, strict=True):
            ducc0.sht.analysis_2d(map=field[None], alm=coefficients, **grid)
            np.multiply(coefficients, rates, out=coefficients)
            ducc0.sht.synthesis_2d(alm=coefficients, map=result, **grid)
        return out[:, 0]

    return laplacian


def _compare(lmax: int, count: int) -> None:
    fields = np.random.default_rng(0).standard_normal((count, lmax + 1, 2 * lmax + 2))
    tensor = tf.identity(fields)
    steps = [_with_ducc0(fields), lambda: sphere.laplacian(tensor)]
    expected, actual = (np.asarray(step()) for step in steps)
    difference = np.abs(actual - expected).max() / np.abs(expected).max()
    rounds = [[_seconds(step) for step in steps] for _ in range(_ROUNDS.value)]
    theirs, ours = (1e3 * statistics.median(side) / count for side in zip(*rounds, strict=True))
    print(
        f"| {lmax} | {count} | {theirs:.3f} | {ours:.3f} | {theirs / ours:.2f} | {difference:.0e} |"
    )


def _time_appends() -> None:
    array = ArrayContainer(tf.float32)

    @tf.function
    def append(hundreds: tf.Tensor) -> None:
        for _ in tf.range(hundreds):
            for _ in range(100):
                array.append(1.0)

    append(tf.constant(0))
    print("\n| elements | µs for each of the last 100,000 appends |\n|---|---|")
    for _ in range(10):
        begin = time.process_time()
        append(tf.constant(1000))
        print(f"| {int(array.size()):,} | {(time.process_time() - begin) * 10:.2f} |")


def main(argv: list[str]) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    print("| lmax | batch | ducc0, ms a field | Tenon, ms a field | speed-up | difference |")
    print("|---|---|---|---|---|---|")
    for lmax, count in _CASES:
        _compare(lmax, count)
    _time_appends()


if __name__ == "__main__":
    app.run(main)
