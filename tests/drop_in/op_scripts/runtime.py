"""Ops that serve the runtime: debugging, batching, collectives, lists and calls of Python."""

import os
import uuid
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.drop_in.comparison import data

X = data(2, 2)
_FAULTY = np.float32([1, np.nan, np.inf, -2])


def _batches(ops):
    limits = {"num_batch_threads": 1, "max_batch_size": 2, "batch_timeout_micros": 0}
    batched, index, key = ops.Batch([X], grad_timeout_micros=0, **limits)
    # The key is random, so only what it leads back to is compared.
    return [
        ops.Unbatch(batched, index, key, timeout_micros=10**7, shared_name=uuid.uuid4().hex),
        ops.UnbatchGrad(X, index, -X, key, shared_name=uuid.uuid4().hex),
    ]


def _collectives(ops):
    group = {"group_size": 1, "group_key": 701}
    sum_ = {"merge_op": "Add", "final_op": "Id", "subdiv_offsets": [0]}
    return [
        ops.CollectiveReduce(X, instance_key=701, **group, **sum_),
        ops.CollectiveGather(X, instance_key=702, shape=[2, 2], **group),
    ]


def _communicator(ops):
    communicator = ops.CollectiveInitializeCommunicator(702, 0, 1)
    everyone = np.int32([])
    return [
        ops.CollectiveReduceV3(X, communicator, everyone, reduction="Add"),
        ops.CollectiveAllToAllV3(X[:1], communicator, everyone),
    ]


def _dump(ops):
    names = {"file_name": "tensor.pb", "func_name": "f", "node_name": "n"}
    ops.DumpTensor(X, log_dir_path=os.getcwd(), enabled=True, **names)
    return ops.ReadFile(os.path.abspath("tensor.pb"))


def _mapped_constant(ops):
    Path("constant").write_bytes(X.tobytes())
    region = os.path.abspath("constant")
    # An op that worked in place would write to the read-only mapping.
    return tf.tile(
        ops.ImmutableConst(dtype=tf.float32, shape=[2, 2], memory_region_name=region), [2, 1]
    )


def _lists(ops):
    floats = {"element_dtype": tf.float32}
    split = ops.TensorListSplit(data(3, 2), [-1, 2], [1, 2])
    scattered = ops.TensorListScatter(X, [1, 0], [2])
    pushed = ops.TensorListPushBackBatch(ops.Pack([scattered, scattered]), -X)
    return [
        ops.TensorListConcat(split, **floats),
        ops.TensorListConcatV2(ops.Unpack(pushed, num=2)[1], [2], np.int64([]), **floats),
    ]


def _python(ops):
    # Run eagerly, these functions call Python with no op.
    @tf.function(autograph=False)
    def call(x):
        return [
            tf.py_function(lambda x: x + 1, [x], tf.float32),
            tf.numpy_function(np.negative, [x], tf.float32),
            tf.numpy_function(np.abs, [x], tf.float32, stateful=False),
        ]

    return call(tf.constant(X))


SCRIPTS = {
    "Batch Unbatch UnbatchGrad": _batches,
    "CheckPinned": lambda ops: ops.CheckPinned(X),
    "CollectiveAllToAllV3 CollectiveReduceV3": _communicator,
    "CollectiveGather CollectiveReduce": _collectives,
    "ConstructionFails": lambda ops: ops.ConstructionFails(),
    "CustomAggregator": lambda ops: ops.CustomAggregator(X, id="x", calibration_method=1),
    "DebugGradientIdentity": lambda ops: ops.DebugGradientIdentity(X),
    "DebugIdentity": lambda ops: ops.DebugIdentity(X, tensor_name="x:0"),
    "DebugNanCount": lambda ops: ops.DebugNanCount(_FAULTY, tensor_name="x:0"),
    "DebugNumericSummary": lambda ops: ops.DebugNumericSummary(_FAULTY, tensor_name="x:0"),
    "DebugNumericSummaryV2": lambda ops: ops.DebugNumericSummaryV2(_FAULTY, tensor_debug_mode=3),
    "DumpTensor": _dump,
    "EagerPyFunc PyFunc PyFuncStateless": _python,
    "Empty": lambda ops: ops.Empty([2, 3], dtype=tf.float32, init=True),
    "Fact": lambda ops: tf.strings.length(ops.Fact()) > 0,
    "FakeParam": lambda ops: ops.Rank(ops.FakeParam(dtype=tf.float32, shape=[2])),
    "ImmutableConst": _mapped_constant,
    "NonDeterministicInts": lambda ops: ops.Shape(ops.NonDeterministicInts([2, 3])),
    "PlaceholderWithDefault": lambda ops: ops.PlaceholderWithDefault(X, shape=[2, 2]),
    "Print": lambda ops: ops.Print(X, [X], first_n=0),
    "SleepIdentityOp SleepOp": lambda ops: [ops.SleepOp(0), ops.SleepIdentityOp(0, X)],
    "TensorListConcat TensorListConcatV2 TensorListPushBackBatch TensorListScatter "
    "TensorListSplit": _lists,
    "Timestamp": lambda ops: ops.Timestamp() > 1e9,
    "_ArrayToList": lambda ops: ops._ArrayToList([X, -X], out_types=[tf.float32] * 2),
    "_EagerConst": lambda ops: ops._EagerConst(X),
    "_HostCast": lambda ops: ops._HostCast(X * 9, DstT=tf.int32),
    "_ListToArray": lambda ops: ops._ListToArray([X, -X], T=tf.float32, N=2),
}
