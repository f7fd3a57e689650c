"""Times single eager ops: a large MatMul against the FMA peak, and ResNet-50's convolutions."""

import os
import statistics

from absl import app, flags

from tools.benchmarks import sides

_BATCH = flags.DEFINE_integer("batch", 1, "Images in each convolution.", lower_bound=1)
_ROUNDS = flags.DEFINE_integer("rounds", 5, "Bursts on each side.", lower_bound=1)

# (image size, channels, features, filter size, stride), for both placements of a block's stride.
_RESNET50 = [(224, 3, 64, 7, 2), (56, 64, 64, 1, 1)]
for _size, _width in ((56, 64), (28, 128), (14, 256), (7, 512)):
    if _size < 56:
        _RESNET50 += [
            (2 * _size, 2 * _width, _width, 1, 2),
            (2 * _size, 2 * _width, _width, 1, 1),
            (2 * _size, _width, _width, 3, 2),
            (2 * _size, 2 * _width, 4 * _width, 1, 2),
        ]
    _RESNET50 += [
        (_size, _width, _width, 3, 1),
        (_size, _width, 4 * _width, 1, 1),
        (_size, 4 * _width, _width, 1, 1),
    ]


def _time_matmul(size: int) -> float:
    import tensorflow as tf

    a, b = tf.random.normal((size, size)), tf.random.normal((size, size))
    return sides.median_seconds(lambda: tf.matmul(a, b), 0.3)


def _share_of_peak(size: int) -> tuple[float, float]:
    from tensorflow_tenon import _core

    seconds = _time_matmul(size)
    core = _core.library()
    assert core is not None
    peak = _core.peak_flops(core, len(os.sched_getaffinity(0)), 0.3)
    return 2 * size**3 / seconds / peak, peak


def _time_conv(
    batch: int, size: int, channels: int, features: int, taps: int, stride: int
) -> float:
    import tensorflow as tf

    images = tf.random.normal((batch, size, size, channels))
    filters = tf.random.normal((taps, taps, channels, features))
    options = {"strides": [1, stride, stride, 1], "padding": "SAME"}
    return sides.median_seconds(lambda: tf.raw_ops.Conv2D(input=images, filter=filters, **options))


def _print_row(name: str, operations: int, stock: float, tenon: float) -> None:
    rate = operations / tenon / 1e9
    print(f"{name:<30} {stock * 1e3:9.3f} {tenon * 1e3:9.3f} {stock / tenon:6.2f} {rate:8.0f}")


def main(argv: list[str]) -> None:
    del argv
    with sides.start() as pools:
        print(f"{'':<30} {'stock ms':>9} {'Tenon ms':>9} {'ratio':>6} {'GFLOP/s':>8}")
        times = sides.alternate(pools, _ROUNDS.value, _time_matmul, 1024)
        _print_row("MatMul 1024", 2 * 1024**3, *times)
        for shape in _RESNET50:
            size, channels, features, taps, stride = shape
            times = sides.alternate(pools, _ROUNDS.value, _time_conv, _BATCH.value, *shape)
            operations = 2 * _BATCH.value * (size // stride * taps) ** 2 * channels * features
            name = f"Conv2D {size} {channels}>{features} {taps}x{taps}/{stride}"
            _print_row(name, operations, *times)
        runs = [pools["Tenon"].submit(_share_of_peak, 1024).result() for _ in range(_ROUNDS.value)]
        share, peak = (statistics.median(column) for column in zip(*runs, strict=True))
        print(f"MatMul 1024 reaches {share:.0%} of a measured FMA peak of {peak / 1e9:.0f} GFLOP/s")


if __name__ == "__main__":
    app.run(main)
