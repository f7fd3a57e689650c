"""Ops that exist only in graphs: TensorFlow 1's control flow, references and per-step state."""

import tensorflow as tf

from tests.drop_in.comparison import data

raw, X = tf.raw_ops, data(2, 2)


def _reference(value, kind=raw.VariableV2):
    value = tf.constant(value)
    return raw.Assign(ref=kind(shape=value.shape, dtype=value.dtype), value=value)


def _loop(start, enter, merge, switch, advance, leave, step):
    """Takes `step` until the value reaches 3."""
    entered = enter(data=start, frame_name="loop")
    limit, one = (raw.Enter(data=x, frame_name="loop", is_constant=True) for x in (3.0, 1.0))
    merged = merge(inputs=[entered, entered])[0]
    done, going = switch(data=merged, pred=raw.LoopCond(input=raw.Less(x=merged, y=limit)))
    merged.op._update_input(1, advance(data=step(going, one)))
    return leave(data=done)


def _value_loop(ops):
    def step(x, one):  # With an op that keeps a region from taking the loop over.
        return raw.DeepCopy(x=x) + one

    return _loop(0.5, raw.Enter, raw.Merge, raw.Switch, raw.NextIteration, raw.Exit, step)


def _reference_loop(ops):
    parts = raw.RefEnter, raw.RefMerge, raw.RefSwitch, raw.RefNextIteration, raw.RefExit
    return _loop(_reference(0.5), *parts, lambda x, one: raw.AssignAdd(ref=x, value=one))


def _temporary(ops):
    variable = ops.TemporaryVariable(shape=[2, 2], dtype=tf.float32, var_name="t")
    return ops.DestroyTemporaryVariable(ops.Assign(variable, X), var_name="t")


def _shrink(ops):
    weights = _reference(X[0])
    ops.SdcaShrinkL1([weights], l1=0.1, l2=1.0)
    return ops.Identity(weights)


def _old_stack(ops):
    stack = ops.Stack(elem_type=tf.float32)
    ops.StackPush(stack, X)
    return [ops.StackPop(stack, elem_type=tf.float32), ops.StackClose(stack)]


def _stack(ops):
    stack = ops.StackV2(4, elem_type=tf.float32)
    ops.StackPushV2(stack, X)
    ops.StackPushV2(stack, X[0])
    return [ops.StackPopV2(stack, elem_type=tf.float32) for _ in range(2)]


def _tensor_array(ops):
    floats = {"dtype": tf.float32}
    array, flow = ops.TensorArrayV3(3, clear_after_read=False, **floats)
    array = ops.send_to_device(array)
    flow = ops.TensorArrayWriteV3(array, 0, X[0], flow)
    flow = ops.TensorArrayScatterV3(array, [2, 1], X, flow)
    pieces, other_flow = ops.TensorArrayV3(2, **floats)
    pieces = ops.send_to_device(pieces)
    other_flow = ops.TensorArraySplitV3(pieces, X, [1, 1], other_flow)
    return [
        ops.TensorArrayReadV3(array, 1, flow, **floats),
        ops.TensorArrayGatherV3(array, [2, 0], flow, **floats),
        ops.TensorArrayConcatV3(pieces, other_flow, **floats),
        ops.TensorArraySizeV3(array, flow),
        ops.TensorArrayCloseV3(array),
    ]


def _fake_queue(ops):
    queue = ops.FIFOQueueV2(component_types=[tf.float32], shared_name="faked")
    return ops.FakeQueue(queue)


def _fed(ops):
    x = raw.Placeholder(dtype=tf.float32)
    return tf.constant(tf.compat.v1.get_default_session().run(x + 1, {x: X}))


def _session_handle(ops):
    return ops.Size(ops.GetSessionHandleV2(tf.constant(X) + 1))


def _parallel_concat(ops):
    return ops.ParallelConcat([X[:1], X[1:]], shape=[2, 2])


def _variable_handles(ops):
    like = {"dtypes": [tf.float32] * 2, "shapes": [[2, 2]] * 2}
    handles = ops._VarHandlesOp(containers=["", ""], shared_names=["a", "b"], N=2, **like)
    ops.AssignVariableOp(handles[1], X)
    return ops.ReadVariableOp(handles[1], dtype=tf.float32)


def _constant(ops, name):
    return ops.call(name, value=tf.make_tensor_proto(X), dtype=tf.float32)


SCRIPTS = {
    "Const HostConst": lambda ops: [_constant(ops, name) for name in ("Const", "HostConst")],
    "ControlTrigger NoOp": lambda ops: [ops.ControlTrigger(), ops.NoOp()],
    "CountUpTo": lambda ops: ops.CountUpTo(_reference(1), limit=3),
    "DestroyTemporaryVariable TemporaryVariable": _temporary,
    "Enter Exit LoopCond Merge NextIteration Switch": _value_loop,
    "FakeQueue": _fake_queue,
    "GetDeadline": lambda ops: ops.GetDeadline() > 0,
    "GetSessionHandleV2": _session_handle,
    "ParallelConcat _ParallelConcatStart _ParallelConcatUpdate": _parallel_concat,
    "Placeholder _Arg _Retval": _fed,
    "RefEnter RefExit RefMerge RefNextIteration RefSwitch": _reference_loop,
    "RefSelect": lambda ops: ops.RefSelect(1, [_reference(X), _reference(-X)]),
    "SdcaShrinkL1": _shrink,
    "StackClose": _old_stack,
    "StackPopV2 StackPushV2": _stack,
    "TensorArrayCloseV3 TensorArrayConcatV3 TensorArrayGatherV3 TensorArrayReadV3 "
    "TensorArrayScatterV3 TensorArraySizeV3 TensorArraySplitV3 TensorArrayWriteV3": _tensor_array,
    "Variable VariableV2": lambda ops: [_reference(X, raw.Variable), _reference(X)],
    "_SwitchN": lambda ops: ops._SwitchN(X, 1, num_outs=3)[1],
    "_VarHandlesOp": _variable_handles,
    "_XlaMerge": lambda ops: ops._XlaMerge(*raw.Switch(data=X, pred=True)),
}
