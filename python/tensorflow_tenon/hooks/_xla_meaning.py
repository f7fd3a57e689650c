"""Which ops mean the same under XLA as on TensorFlow's kernels, or can be made to.

An op that is not listed here leaves its function to XLA. So do random numbers, of which XLA draws
others, and TensorLists, whose indices it clamps.
"""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tensorflow_tenon.hooks import _xla_stand_ins

_CALLS = {"PartitionedCall", "StatefulPartitionedCall"} | {
    prefix + op for prefix in ("", "Stateless") for op in ("Case", "If", "While")
}
_WINDOWS = """AvgPool AvgPoolGrad Conv2D Conv2DBackpropFilter Conv2DBackpropInput
    DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput
    MaxPool MaxPoolGrad"""
_MATMULS = "BatchMatMulV2 Einsum MatMul"
_ARITHMETIC = """Abs Add AddN AddV2 All Any ArgMax ArgMin BiasAdd BiasAddGrad BitwiseAnd BitwiseOr
    Ceil Cos Cumsum DivNoNan Elu EluGrad Equal Erf Erfc Exp Expm1 Floor FusedBatchNormGradV3
    FusedBatchNormV3 Greater GreaterEqual IsFinite IsInf IsNan L2Loss LeakyRelu LeakyReluGrad Less
    LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr Max Maximum Mean Min Minimum Mul
    MulNoNan Neg NotEqual OneHot Prod Reciprocal ReciprocalGrad Relu Relu6 Relu6Grad ReluGrad Rint
    Round Rsqrt RsqrtGrad Select SelectV2 Selu SeluGrad Sigmoid SigmoidGrad Sign Sin Softmax
    SoftmaxCrossEntropyWithLogits Softplus SoftplusGrad Softsign SoftsignGrad Sqrt SqrtGrad Square
    SquaredDifference Sub Sum Tanh TanhGrad TopKV2 Xdivy Xlogy"""
_MOVES = """AssignAddVariableOp AssignSubVariableOp AssignVariableOp Bitcast BroadcastArgs
    BroadcastGradientArgs BroadcastTo ConcatOffset ConcatV2 Const DynamicStitch EnsureShape
    ExpandDims Fill Identity IdentityN InvertPermutation MatrixBandPart NoOp OnesLike Pack Pad PadV2
    Placeholder PreventGradient Range Rank ReadVariableOp Reshape ReverseV2 Shape ShapeN Size Split
    SplitV Squeeze StopGradient Tile Transpose Unpack VariableShape XlaDynamicUpdateSlice
    ZerosLike"""
_ALWAYS = _CALLS | set(f"{_MATMULS} {_ARITHMETIC} {_MOVES}".split())
# With integers, TensorFlow raises an error for some values where XLA gives a result.
_DIVISIONS = {"Div", "FloorDiv", "FloorMod", "Mod", "Pow", "RealDiv"}
# XLA ignores these.
_CHECKS = {"Assert": "NoOp", "CheckNumerics": "Identity"}
_TYPES = {tf.float32, tf.int32, tf.int64, tf.bool, tf.resource}


def callees(node: Any) -> list[Any]:
    """A NodeDef's references to the functions that it runs as a part of its own."""
    values = node.attr.values() if node.op in _CALLS else ()
    return [f for value in values for f in [value.func, *value.list.func] if f.name]


def _attribute(op: Any, name: str, default: Any) -> Any:
    return op.get_attr(name) if any(a.name == name for a in op.op_def.attr) else default


def _follows_from_shapes(tensor: Any) -> bool:
    """Whether XLA knows it while compiling, and so checks it as TensorFlow does."""
    seen, unvisited = set(), [tensor.op]
    while unvisited:
        op = unvisited.pop()
        if op in seen or op.type in ("Const", "Rank", "Shape", "ShapeN", "Size", "VariableShape"):
            continue
        if not op.inputs or op._is_stateful:
            return False
        seen.add(op)
        unvisited += [x.op for x in op.inputs]
    return True


def _has_plain_window(op: Any) -> bool:
    """TensorFlow's CPU kernels lack some forms that XLA has, such as dilated gradients."""
    strides, window = op.get_attr("strides"), _attribute(op, "ksize", [1])
    if op.outputs[0].dtype != tf.float32 or set(_attribute(op, "dilations", [1])) != {1}:
        return False
    is_square = strides[1] == strides[2] or not op.type.startswith("Depthwise")
    return is_square and {strides[0], strides[3], window[0], window[-1]} == {1}


def _needs_stand_in(op: Any) -> bool:
    if op.type == "Cast":
        return op.inputs[0].dtype.is_floating and op.outputs[0].dtype.is_integer
    if op.type in ("Slice", "StridedSlice"):
        return not all(map(_follows_from_shapes, op.inputs[1:]))
    return op.type in _xla_stand_ins.STAND_INS


def _is_same(op: Any) -> bool:
    if op.type in _CHECKS or op.type == "Const":
        return True
    for tensor in [*op.inputs, *op.outputs]:
        # TensorFlow's kernels broadcast in five dimensions at most.
        is_deep = (tensor.shape.rank or 0) > 5 and tensor.dtype != tf.float32
        if is_deep or tensor.dtype not in _TYPES:
            return False
    if _attribute(op, "data_format", b"NHWC") != b"NHWC":
        return False
    if op.type in _WINDOWS.split():
        return _has_plain_window(op)
    if op.type in _DIVISIONS and not op.inputs[1].dtype.is_floating:
        known = tf.get_static_value(op.inputs[1])
        return _follows_from_shapes(op.inputs[1]) and (known is None or bool(np.all(known > 0)))
    if op.type == "StridedSliceGrad":
        return all(map(_follows_from_shapes, op.inputs[:4]))
    if op.type == "StridedSlice" and _needs_stand_in(op):
        return _xla_stand_ins.only_picks_indices(op)
    if op.type == "Slice" and _needs_stand_in(op):
        return _follows_from_shapes(op.inputs[2])
    return op.type in _ALWAYS or op.type in _DIVISIONS or op.type in _xla_stand_ins.STAND_INS


def suits_tenon(graph: Any, functions: dict[str, Any]) -> bool:
    """Whether the graph gives XLA's results without XLA, and is likely to be as fast."""
    heavy = set(f"{_MATMULS} {_WINDOWS}".split())

    @functools.cache
    def judge(graph: Any) -> tuple[bool, bool]:
        """Returns whether it suits, and whether it has a matmul or a convolution."""
        is_heavy = False
        for op in graph.get_operations():
            is_heavy |= op.type in heavy
            if not _is_same(op):
                return False, False
            if op.type not in _CALLS:
                continue
            names = [callee.name for callee in callees(op.node_def)]
            if not all(name in functions for name in names):
                return False, False
            suit, weigh = zip(*(judge(functions[name].graph) for name in names), strict=True)
            # XLA runs a loop of small ops as machine code, which no plan can match.
            if not all(suit) or (op.type.endswith("While") and not any(weigh)):
                return False, False
            is_heavy |= any(weigh)
        return True, is_heavy

    return judge(graph)[0]


def rewrite(node: Any, op: Any) -> None:
    """Changes the op's NodeDef to do without XLA what it does under XLA."""
    node.device = ""  # XLA runs the whole function on one device.
    node.attr.pop("_class", None)
    if node.op in _CALLS and not node.op.endswith("Call"):
        node.attr["_lower_using_switch_merge"].b = True
    elif node.op in _CHECKS:
        node.op = _CHECKS[node.op]
        for name in list(node.attr):
            if node.op == "NoOp" or name != "T":
                del node.attr[name]
        if node.op == "NoOp":
            del node.input[: len(op.inputs)]
    elif _needs_stand_in(op):
        node.op = _xla_stand_ins.function_for(op)
        node.attr.clear()
