"""The ops that have only XLA's kernels, called outside a compiled function."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.xla import xla_data_pb2

from tests.drop_in.comparison import data

X = data(4, 4)
_DOT = {
    "dimension_numbers": xla_data_pb2.DotDimensionNumbers(
        lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[0]
    ).SerializeToString(),
    "precision_config": "",
}
_CONV = {
    "dimension_numbers": xla_data_pb2.ConvolutionDimensionNumbers(
        input_feature_dimension=1,
        input_spatial_dimensions=[2],
        kernel_input_feature_dimension=1,
        kernel_spatial_dimensions=[2],
        output_feature_dimension=1,
        output_spatial_dimensions=[2],
    ).SerializeToString(),
    "precision_config": "",
}
_CONV_INPUTS = (data(1, 2, 5), data(3, 2, 2), [1], [[0, 0]], [1], [1], 1)
_GATHER = xla_data_pb2.GatherDimensionNumbers(
    offset_dims=[1], collapsed_slice_dims=[0], start_index_map=[0], index_vector_dim=1
).SerializeToString()
_ITERATIVE = {"max_iter": 20, "epsilon": 1e-6}

SCRIPTS = {
    "XlaBroadcastHelper": lambda ops: ops.XlaBroadcastHelper(X, X[0], [1]),
    "XlaConv": lambda ops: ops.XlaConv(*_CONV_INPUTS, **_CONV),
    "XlaConvV2": lambda ops: ops.XlaConvV2(
        *_CONV_INPUTS, preferred_element_type=tf.float32, **_CONV
    ),
    "XlaDequantize": lambda ops: ops.XlaDequantize(
        np.uint32([[1 << 20, 77]]),
        min_range=0,
        max_range=1,
        mode="MIN_COMBINED",
        transpose_output=False,
    ),
    "XlaDot": lambda ops: ops.XlaDot(X, X, **_DOT),
    "XlaDotV2": lambda ops: ops.XlaDotV2(X, X, preferred_element_type=tf.float32, **_DOT),
    "XlaDynamicSlice": lambda ops: [
        ops.XlaDynamicSlice(x, start, [2, 2])
        for x in (X, np.int32(X * 9))
        for start in ([1, 2], [-1, 9])  # A start out of range is clamped.
    ],
    "XlaDynamicUpdateSlice": lambda ops: [
        ops.XlaDynamicUpdateSlice(x, x[:2, :1], start)
        for x in (X, np.int32(X * 9), X > 0)
        for start in ([1, 2], np.int64([-1, 9]))
    ],
    "XlaEinsum": lambda ops: ops.XlaEinsum(X, X, equation="ab,cb->ac"),
    "XlaGather": lambda ops: ops.XlaGather(
        X, [[2], [0]], [1, 4], dimension_numbers=_GATHER, indices_are_sorted=False
    ),
    "XlaKeyValueSort": lambda ops: ops.XlaKeyValueSort(X[0], [0, 1, 2, 3]),
    "XlaOptimizationBarrier": lambda ops: ops.XlaOptimizationBarrier([X, np.int32([1, 2])]),
    "XlaPad": lambda ops: ops.XlaPad(X, 7.0, [1, 0], [0, 2], [1, 0]),
    "XlaReducePrecision": lambda ops: ops.XlaReducePrecision(X, exponent_bits=5, mantissa_bits=3),
    "XlaRngBitGenerator": lambda ops: ops.XlaRngBitGenerator(1, np.uint64([1, 2, 3]), [4]),
    "XlaSelfAdjointEig": lambda ops: ops.XlaSelfAdjointEig(X + X.T, lower=True, **_ITERATIVE),
    "XlaSharding": lambda ops: ops.XlaSharding(X),
    "XlaSort": lambda ops: ops.XlaSort(X),
    "XlaSpmdShardToFullShape": lambda ops: ops.XlaSpmdShardToFullShape(
        X, manual_sharding="", full_shape=[4, 4]
    ),
    "XlaSvd": lambda ops: ops.XlaSvd(X, precision_config="", **_ITERATIVE),
}
