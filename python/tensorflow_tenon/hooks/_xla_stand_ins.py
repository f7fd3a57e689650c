"""Functions that do on TensorFlow's kernels what an op does under XLA.

XLA cannot raise an error while it runs. It clamps an index, drops it, or gives NaN.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import ops


def _clamp(indices: Any, highest: Any) -> Any:
    return tf.maximum(tf.minimum(indices, tf.cast(highest, indices.dtype)), 0)


def _gather(table: Any, indices: Any, axis: Any, *, batch_dims: int) -> Any:
    indices = _clamp(indices, tf.shape(table)[axis] - 1)
    return tf.raw_ops.GatherV2(params=table, indices=indices, axis=axis, batch_dims=batch_dims)


def _gather_from_variable(table: Any, indices: Any, **attributes: Any) -> Any:
    rows = tf.raw_ops.VariableShape(input=table)[attributes["batch_dims"]]
    return tf.raw_ops.ResourceGather(
        resource=table, indices=_clamp(indices, rows - 1), **attributes
    )


def _segment_sum(data: Any, ids: Any, count: Any) -> Any:
    ids = tf.where(ids < tf.cast(count, ids.dtype), ids, -1)
    return tf.raw_ops.UnsortedSegmentSum(data=data, segment_ids=ids, num_segments=count)


def _cross_entropy(logits: Any, labels: Any) -> Any:
    valid = _clamp(labels, tf.shape(logits)[1] - 1)
    loss, gradient = tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=valid)
    poison = tf.where(valid == labels, 0.0, float("nan"))
    return loss + poison, gradient + poison[:, None]


def _cast_to_integer(x: Any, *, DstT: Any, Truncate: bool) -> Any:  # noqa: N803
    limit = -float(DstT.min)
    inside = tf.cast(tf.where(tf.abs(x) < limit, x, 0.0), DstT)
    lowest, highest = (tf.constant(bound, DstT) for bound in (DstT.min, DstT.max))
    return tf.where(x >= limit, highest, tf.where(x <= -limit, lowest, inside))


def _slice(x: Any, begin: Any, size: Any) -> Any:
    room = tf.where(size < 0, 1, size)
    return tf.slice(x, _clamp(begin, tf.shape(x, size.dtype) - room), size)


def only_picks_indices(op: Any) -> bool:
    """Whether a StridedSlice is of the form x[:, i, j], which is all that its stand-in takes."""
    count = op.inputs[1].shape.num_elements()
    whole = op.get_attr("begin_mask") & op.get_attr("end_mask")
    strides = tf.get_static_value(op.inputs[3])
    return (
        count is not None
        and (strides is not None and set(strides) == {1})
        and not op.get_attr("ellipsis_mask") | op.get_attr("new_axis_mask")
        and whole | op.get_attr("shrink_axis_mask") == 2**count - 1
    )


def _pick(x: Any, begin: Any, end: Any, strides: Any, **masks: int) -> Any:
    sizes = tf.shape(x, begin.dtype)[: tf.size(begin)]
    begin = _clamp(tf.where(begin < 0, begin + sizes, begin), sizes - 1)
    return tf.raw_ops.StridedSlice(input=x, begin=begin, end=begin + 1, strides=strides, **masks)


# Each takes the op's inputs, and those attributes that are not its inputs' types.
STAND_INS: dict[str, Callable[..., Any]] = {
    "Cast": _cast_to_integer,
    "GatherV2": _gather,
    "ResourceGather": _gather_from_variable,
    "Slice": _slice,
    "SparseSoftmaxCrossEntropyWithLogits": _cross_entropy,
    "StridedSlice": _pick,
    "UnsortedSegmentSum": _segment_sum,
}


@functools.cache
def _define(
    scope: int,
    op: str,
    types: tuple[Any, ...],
    attributes: tuple[Any, ...],
    outputs: tuple[str, ...],
) -> str:
    """`scope` tells one eager context from the next."""
    stand_in = functools.partial(STAND_INS[op], **dict(attributes))
    specs = [tf.TensorSpec(None, dtype) for dtype in types]
    with tf.device(None):
        traced = tf.function(lambda *xs: stand_in(*xs), autograph=False).get_concrete_function(
            *specs
        )
    definition = traced.inference_fn.definition
    definition.signature.name = f"{op}_as_under_xla_{ops.uid()}"
    # Other nodes refer to the op's outputs by name.
    sources = [definition.ret.pop(output.name) for output in definition.signature.output_arg]
    for output, name, source in zip(definition.signature.output_arg, outputs, sources, strict=True):
        output.name = name
        definition.ret[name] = source
    context.context().add_function_def(definition)
    return str(definition.signature.name)


def function_for(op: Any) -> str:
    """Returns the name of a function in the eager context that can take the op's place."""
    signature = op.op_def
    of_inputs = {argument.type_attr for argument in signature.input_arg}
    return _define(
        context.context().function_scope_id,
        op.type,
        tuple(x.dtype for x in op.inputs),
        tuple((a.name, op.get_attr(a.name)) for a in signature.attr if a.name not in of_inputs),
        tuple(output.name for output in signature.output_arg),
    )
