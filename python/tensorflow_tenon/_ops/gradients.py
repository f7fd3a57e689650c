"""The ops' gradients. Each is made of the same ops, so they nest to any order.

The sphere's ops are linear in the field, so their gradient is their adjoint. That is another
operator than the op itself, since analysis weights the rings and synthesis does not.
"""

import tensorflow as tf

from tensorflow_tenon import _ops

for _method in ("Append", "Export", "Get", "GetMemoryUsed", "GetSize", "Import", "Set", "Stack"):
    tf.no_gradient(f"ArrayContainer{_method}")


@tf.RegisterGradient("SphereAnalyze")
def _analyze(op: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
    return _ops.library().sphere_synthesize(
        gradient, T=op.get_attr("T"), adjoint=not op.get_attr("adjoint")
    )


@tf.RegisterGradient("SphereSynthesize")
def _synthesize(op: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
    return _ops.library().sphere_analyze(
        gradient, Tcomplex=op.get_attr("Tcomplex"), adjoint=not op.get_attr("adjoint")
    )


@tf.RegisterGradient("SphereDiffuse")
def _diffuse(op: tf.Operation, gradient: tf.Tensor) -> tuple[tf.Tensor | None, tf.Tensor | None]:
    field, time = op.inputs
    derivative, adjoint = op.get_attr("derivative"), op.get_attr("adjoint")
    diffuse = _ops.library().sphere_diffuse
    # A graph drops what nobody uses. An eager tape says what it does not need.
    unwanted = getattr(op, "skip_input_indices", None) or ()
    for_field = for_time = None
    if 0 not in unwanted:
        for_field = diffuse(gradient, time, derivative=derivative, adjoint=not adjoint)
    if 1 not in unwanted:
        rate = diffuse(field, time, derivative=derivative + 1, adjoint=adjoint)
        # One time serves every field, or each has its own.
        for_time = tf.reduce_sum(gradient * rate, tf.range(tf.rank(time), tf.rank(field)))
    return for_field, for_time
