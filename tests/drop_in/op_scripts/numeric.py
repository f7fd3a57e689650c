"""Arithmetic and random ops that no recipe fits, and that no public function calls."""

import uuid

import numpy as np
import tensorflow as tf

from tests.drop_in.comparison import data
from tests.drop_in.op_calls import BOXES

IMAGE, WEIGHTS = data(1, 4, 4, 3), data(3)
_SEEDS = {"seed": 1, "seed2": 2}
_PHILOX = 1
_SPLITS, _IDS, _SHAPE = np.int64([0, 1, 3]), np.int64([2, 0, 2]), np.int64([2, 2])
_INDICES = np.int64([[0, 0], [1, 0], [1, 1]])
_CROSSED = [_INDICES], [_IDS], [_SHAPE], [np.int64([[7], [8]])]


def _draws(count, *shape):
    return [data(*shape, seed=seed) for seed in range(count)]


def _variable(ops, value):
    handle = ops.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=uuid.uuid4().hex)
    ops.AssignVariableOp(handle, value)
    return handle


def _lstm_gradient(ops, name, *steps):
    state = [*_draws(2, 1, 2), data(5, 8), *_draws(3, 2), data(8)]
    saved = _draws(9 if steps else 8, *steps, 1, 2)
    return ops.call(name, *steps, data(*steps, 1, 3), *state, *saved, use_peephole=True)


def _generator(ops):
    state = _variable(ops, np.int64([1, 2, 3]))
    ops.RngSkip(state, _PHILOX, 5)
    drawing = (
        "StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform StatefulUniformFullInt"
    )
    return [
        [ops.call(name, state, _PHILOX, [3]) for name in drawing.split()],
        ops.StatefulUniformInt(state, _PHILOX, [3], 0, 99),
        ops.ReadVariableOp(state, dtype=tf.int64),
    ]


def _sdca(ops, name):
    inputs = [], [], [], [data(1, 3)], [1.0], [1.0], [], [], [WEIGHTS], np.zeros((1, 4), "float32")
    options = {"l1": 0.0, "l2": 1.0, "num_loss_partitions": 1, "num_inner_iterations": 1}
    return ops.call(name, *inputs, loss_type="squared_loss", **options)


SCRIPTS = {
    "BatchToSpace": lambda ops: ops.BatchToSpace(data(4, 1, 1, 2), [[0, 0]] * 2, block_size=2),
    "BlockLSTMGradV2": lambda ops: _lstm_gradient(ops, "BlockLSTMGradV2", 2),
    "DrawBoundingBoxes": lambda ops: ops.DrawBoundingBoxes(IMAGE, BOXES[None]),
    "ExtractGlimpse": lambda ops: ops.ExtractGlimpse(IMAGE, [2, 2], [[0.0, 0.0]]),
    "GRUBlockCellGrad": lambda ops: ops.GRUBlockCellGrad(
        data(1, 3), data(1, 2), data(5, 4), data(5, 2), data(4), data(2), *_draws(4, 1, 2)
    ),
    "ImageProjectiveTransformV2": lambda ops: ops.ImageProjectiveTransformV2(
        IMAGE, data(1, 8), [4, 4], interpolation="BILINEAR"
    ),
    "KMC2ChainInitialization": lambda ops: ops.KMC2ChainInitialization(abs(data(9)), 1),
    "KmeansPlusPlusInitialization": lambda ops: ops.KmeansPlusPlusInitialization(
        data(9, 2), 2, 1, 1
    ),
    "LSTMBlockCellGrad": lambda ops: _lstm_gradient(ops, "LSTMBlockCellGrad"),
    "MaxPoolGradGradV2": lambda ops: ops.MaxPoolGradGradV2(
        IMAGE, IMAGE, -IMAGE, [1, 2, 2, 1], [1] * 4, padding="SAME"
    ),
    "NonMaxSuppressionV2": lambda ops: ops.NonMaxSuppressionV2(BOXES, WEIGHTS, 2, 0.5),
    "NonMaxSuppressionV4": lambda ops: ops.NonMaxSuppressionV4(BOXES, WEIGHTS, 2, 0.5, -9.0),
    "RaggedBincount": lambda ops: ops.RaggedBincount(_SPLITS, _IDS, 3, WEIGHTS),
    "RaggedCountSparseOutput": lambda ops: ops.RaggedCountSparseOutput(
        _SPLITS, _IDS, WEIGHTS, binary_output=False
    ),
    "RaggedFillEmptyRows": lambda ops: ops.RaggedFillEmptyRows([0, 2, 2], WEIGHTS, 4, 9.0),
    "RaggedFillEmptyRowsGrad": lambda ops: ops.RaggedFillEmptyRowsGrad([0, 2], WEIGHTS),
    "ResourceCountUpTo": lambda ops: ops.ResourceCountUpTo(
        _variable(ops, np.int32(1)), limit=3, T=tf.int32
    ),
    "RngSkip StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform "
    "StatefulUniformFullInt StatefulUniformInt": _generator,
    "SampleDistortedBoundingBox": lambda ops: ops.SampleDistortedBoundingBox(
        [9, 9, 3], BOXES[None], **_SEEDS
    ),
    "SdcaOptimizer": lambda ops: _sdca(ops, "SdcaOptimizer"),
    "SdcaOptimizerV2": lambda ops: _sdca(ops, "SdcaOptimizerV2"),
    "SparseBincount": lambda ops: ops.SparseBincount(_INDICES, _IDS, _SHAPE, 3, WEIGHTS),
    "SparseCountSparseOutput": lambda ops: ops.SparseCountSparseOutput(
        _INDICES, _IDS, _SHAPE, WEIGHTS, binary_output=False
    ),
    "SparseCross": lambda ops: ops.SparseCross(
        *_CROSSED,
        hashed_output=True,
        num_buckets=97,
        hash_key=1,
        out_type=tf.int64,
        internal_type=tf.int64,
    ),
    "SparseCrossHashed": lambda ops: ops.SparseCrossHashed(
        [_INDICES], [_IDS], [_SHAPE], [], 97, True, [1, 2]
    ),
    "StatelessRandomUniformInt": lambda ops: ops.StatelessRandomUniformInt([3], [1, 2], 0, 99),
    "ThreadUnsafeUnigramCandidateSampler": lambda ops: ops.ThreadUnsafeUnigramCandidateSampler(
        [[1]], num_true=1, num_sampled=2, unique=True, range_max=9, **_SEEDS
    ),
    "VariableShape": lambda ops: ops.VariableShape(_variable(ops, IMAGE)),
}
