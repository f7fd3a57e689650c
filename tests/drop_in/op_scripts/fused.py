"""The private ops that Grappler writes for the CPU. Many work only with oneDNN."""

import tensorflow as tf

from tests.drop_in.comparison import data
from tests.drop_in.op_families import levels

X, IMAGE, BIAS = data(2, 2), data(1, 3, 3, 2), data(2)
_BIAS_RELU = {"fused_ops": ["BiasAdd", "Relu"]}
_RANGES = [0.0, 2.0, -2.0, 2.0]


def _window(rank):
    return {"strides": [1] * rank, "padding": "SAME"}


def _quantized_convolution(ops, name, multiplier):
    inputs = [levels(tf.quint8, 1, 3, 3, 2), levels(tf.qint8, 2, 2, 2, multiplier), BIAS, *_RANGES]
    outputs = [tf.qint32, tf.float32, tf.float32]
    types = {"Tbias": tf.float32, "Tsummand": tf.qint32, "Thost_outputs": outputs}
    return ops.call(name, [], inputs, fused_ops=["BiasAdd"], **types, **_window(4))


def _quantized_matmul(ops):
    inputs = [levels(tf.quint8, 2, 2), levels(tf.qint8, 2, 2), BIAS, *_RANGES]
    types = {"T1": tf.quint8, "T2": tf.qint8, "Thost_outputs": [tf.float32]}
    return ops._QuantizedMatMul([], inputs, fused_ops=["BiasAdd", "Dequantize"], **types)


SCRIPTS = {
    "_FusedBatchNormEx": lambda ops: ops._FusedBatchNormEx(
        data(1, 3, 3, 4), *[abs(data(4))] * 4, [], activation_mode="Relu", is_training=False
    )[0],
    "_FusedConv2D": lambda ops: ops._FusedConv2D(
        IMAGE, data(2, 2, 2, 2), [BIAS], [], num_args=1, **_BIAS_RELU, **_window(4)
    ),
    "_FusedConv3D": lambda ops: ops._FusedConv3D(
        data(1, 3, 3, 3, 2), data(2, 2, 2, 2, 2), [BIAS], **_BIAS_RELU, **_window(5)
    ),
    "_FusedDepthwiseConv2dNative": lambda ops: ops._FusedDepthwiseConv2dNative(
        IMAGE, data(2, 2, 2, 1), [BIAS], **_BIAS_RELU, **_window(4)
    ),
    "_FusedMatMul": lambda ops: ops._FusedMatMul(X, X, [BIAS], **_BIAS_RELU),
    "_FusedQuantizedConv2D": lambda ops: _quantized_convolution(ops, "_FusedQuantizedConv2D", 2),
    "_FusedQuantizedDepthwiseConv2D": lambda ops: _quantized_convolution(
        ops, "_FusedQuantizedDepthwiseConv2D", 1
    ),
    "_MklFusedBatchMatMulV2": lambda ops: ops._MklFusedBatchMatMulV2(
        IMAGE, IMAGE, [0.5, data(1, 1, 3, 3)], adj_y=True, fused_ops=["Mul", "Add"]
    ),
    "_MklFusedInstanceNorm": lambda ops: ops._MklFusedInstanceNorm(
        IMAGE, BIAS, BIAS, reduction_axes=[1, 2]
    ),
    "_MklFusedMish": lambda ops: ops._MklFusedMish(X),
    "_MklLayerNorm": lambda ops: ops._MklLayerNorm(X, BIAS, BIAS),
    "_MklSwish": lambda ops: ops._MklSwish(X),
    "_QuantizedMatMul": _quantized_matmul,
    "_QuantizedMaxPool3D": lambda ops: ops._QuantizedMaxPool3D(
        levels(tf.quint8, 1, 2, 2, 2, 2), 0.0, 2.0, ksize=[1, 2, 2, 2, 1], **_window(5)
    ),
    "_TensorToHashBucketFast": lambda ops: ops._TensorToHashBucketFast([1, 22], num_buckets=97),
    "_UnaryOpsComposition": lambda ops: ops._UnaryOpsComposition(X, op_names=["Abs", "Sqrt"]),
}
