"""Learns a diffusion constant from noisy snapshots of a sphere, and plots the sphere.

python examples/sphere_diffusion/learn_diffusion.py --plot sphere.png
"""

import os

import numpy as np
import tensorflow as tf
from absl import app, flags
from matplotlib.figure import Figure

from tensorflow_tenon import ArrayContainer, sphere

_CONSTANT = flags.DEFINE_float("constant", 0.02, "The constant to recover.", lower_bound=1e-4)
_LMAX = flags.DEFINE_integer("lmax", 47, "The grid's degree.", 8, sphere.MAX_LMAX)
_PLOT = flags.DEFINE_string("plot", "sphere_diffusion.png", "The picture to write.")

TIMES = (0.25, 0.5, 1.0, 2.0)


def hot_spots(lmax: int, rng: np.random.Generator) -> tf.Tensor:
    """Returns a field of warm and cold patches."""
    colatitude, longitude = np.meshgrid(*sphere.grid(lmax), indexing="ij")
    radius = np.sin(colatitude)
    points = np.stack(
        [radius * np.cos(longitude), radius * np.sin(longitude), np.cos(colatitude)], -1
    )
    centres = rng.standard_normal((3, 24))
    centres /= np.linalg.norm(centres, axis=0)
    return tf.constant(np.exp(40 * (points @ centres - 1)) @ np.resize([1.0, -1.0], 24))


def observe(start: tf.Tensor, constant: float, rng: np.random.Generator) -> tf.Tensor:
    """Returns a noisy snapshot for each of TIMES."""
    snapshots = ArrayContainer(tf.float64)
    for time in TIMES:
        snapshots.append(sphere.diffuse(start, constant * time) + rng.normal(0, 0.02, start.shape))
    return snapshots.stack()


def learn(start: tf.Tensor, snapshots: tf.Tensor) -> float:
    """Fits the constant's logarithm by Newton's method, which takes second derivatives."""
    starts = tf.broadcast_to(start, snapshots.shape)
    logarithm = tf.Variable(0.0, dtype=tf.float64)

    @tf.function
    def step() -> None:
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                predicted = sphere.diffuse(starts, tf.exp(logarithm) * TIMES)
                loss = tf.reduce_mean(tf.square(predicted - snapshots))
            slope = inner.gradient(loss, logarithm)
        curvature = outer.gradient(slope, logarithm)
        # Far from the minimum the curvature misleads, so go downhill and not too far.
        logarithm.assign_sub(tf.clip_by_value(slope / tf.abs(curvature), -0.5, 0.5))

    for _ in range(30):
        step()
    return float(tf.exp(logarithm))


def plot(lmax: int, fields: dict[str, tf.Tensor], path: str) -> None:
    colatitudes, longitudes = sphere.grid(lmax)
    figure = Figure(figsize=(12, 2.8), layout="constrained")
    panels = figure.subplots(1, len(fields), subplot_kw={"projection": "mollweide"})
    for panel, (title, field) in zip(panels, fields.items(), strict=True):
        mesh = panel.pcolormesh(
            longitudes - np.pi, np.pi / 2 - colatitudes, field, cmap="RdBu_r", vmin=-1, vmax=1
        )
        panel.set(title=title, xticks=[], yticks=[])
    figure.colorbar(mesh, ax=panels, shrink=0.7)
    figure.savefig(path)


def main(argv: list[str]) -> None:
    if len(argv) > 1:
        raise app.UsageError(f"unexpected argument {argv[1]}")
    rng = np.random.default_rng(0)
    start = hot_spots(_LMAX.value, rng)
    snapshots = observe(start, _CONSTANT.value, rng)
    constant = learn(start, snapshots)
    print(f"true constant {_CONSTANT.value:.5f}, learned {constant:.5f}")
    fields = {
        "before": start,
        "after, observed": snapshots[-1],
        f"after, with the learned {constant:.4f}": sphere.diffuse(start, constant * TIMES[-1]),
    }
    # Under `bazel run`, a relative path means the folder that the command was typed in.
    path = os.path.join(os.environ.get("BUILD_WORKING_DIRECTORY", ""), _PLOT.value)
    plot(_LMAX.value, fields, path)
    print(f"wrote {path}")


if __name__ == "__main__":
    app.run(main)
