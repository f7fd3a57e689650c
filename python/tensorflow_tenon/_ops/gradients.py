"""The ops' gradients. Each is made of the same ops, so they nest to any order.

The sphere's ops are linear in the field, so their gradient is their adjoint. That is another
operator than the op itself, since analysis weights the rings and synthesis does not.
"""

import tensorflow as tf

from tensorflow_tenon import _ops

for _method in ("Append", "Export", "Get", "GetMemoryUsed", "GetSize", "Import", "Set", "Stack"):
    tf.no_gradient(f"TenonArrayContainer{_method}")


@tf.RegisterGradient("TenonSphereAnalyze")
def _analyze(op: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
    return _ops.library().tenon_sphere_synthesize(
        gradient, T=op.get_attr("T"), adjoint=not op.get_attr("adjoint")
    )


@tf.RegisterGradient("TenonSphereSynthesize")
def _synthesize(op: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
    return _ops.library().tenon_sphere_analyze(
        gradient, Tcomplex=op.get_attr("Tcomplex"), adjoint=not op.get_attr("adjoint")
    )


@tf.RegisterGradient("TenonSphereDiffuse")
def _diffuse(op: tf.Operation, gradient: tf.Tensor) -> tuple[tf.Tensor | None, tf.Tensor | None]:
    field, time = op.inputs
    derivative, adjoint = op.get_attr("derivative"), op.get_attr("adjoint")
    diffuse = _ops.library().tenon_sphere_diffuse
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


def _convolution_gradients(op: tf.Operation, **known: tf.Tensor) -> list[tf.Tensor | None]:
    """Returns the gradients of any of the convolution's three ops.

    Each op is the derivative of sum(y * conv2d(x, filters)) by one of `x`, `filters` and `y`, given
    the other two. So with the incoming gradient in the place of the op's output, the gradient for
    an input is the op that yields that input.

    Args:
        op: The op.
        **known: Its first two inputs in their order, and then the incoming gradient.
    """
    ops = _ops.library()
    attributes = {name: op.get_attr(name) for name in ("strides", "padding")}
    x, filters, y = known["x"], known["filters"], known["y"]
    derivatives = {
        "x": lambda: ops.tenon_cudnn_conv2d_backprop_input(filters, y, x, **attributes),
        "filters": lambda: ops.tenon_cudnn_conv2d_backprop_filter(x, y, filters, **attributes),
        "y": lambda: ops.tenon_cudnn_conv2d(x, filters, **attributes),
    }
    unwanted = getattr(op, "skip_input_indices", None) or ()
    names = list(known)[:2]
    return [None if i in unwanted else derivatives[name]() for i, name in enumerate(names)]


@tf.RegisterGradient("TenonCudnnConv2D")
def _conv2d(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    return _convolution_gradients(op, x=op.inputs[0], filters=op.inputs[1], y=gradient)


@tf.RegisterGradient("TenonCudnnConv2DBackpropInput")
def _conv2d_backprop_input(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    return [*_convolution_gradients(op, filters=op.inputs[0], y=op.inputs[1], x=gradient), None]


@tf.RegisterGradient("TenonCudnnConv2DBackpropFilter")
def _conv2d_backprop_filter(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    return [*_convolution_gradients(op, x=op.inputs[0], y=op.inputs[1], filters=gradient), None]
