"""Ops on a resource that lives on the CPU: tables, queues, readers, writers and iterators."""

import glob
import os
import uuid
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.drop_in.comparison import data

X = data(2, 2)
_KEYS = np.int64([3, 5])


def _new(ops, name, **attributes):
    """Makes a resource on the CPU that no earlier script has touched."""
    with tf.device("CPU:0"):
        handle = ops.call(name, shared_name=uuid.uuid4().hex, **attributes)
    return ops.send_to_device(handle)


def _file(text):
    Path("lines").write_text(text)
    return os.path.abspath("lines")


def _mutable_table(ops):
    table = _new(ops, "MutableHashTableV2", key_dtype=tf.int64, value_dtype=tf.float32)
    ops.LookupTableImportV2(table, _KEYS, X[0])
    ops.LookupTableInsertV2(table, _KEYS + 2, X[1])
    found = ops.LookupTableFindV2(table, np.int64([3, 4, 5]), -1.0)
    ops.LookupTableRemoveV2(table, _KEYS)
    exported = ops.LookupTableExportV2(table, Tkeys=tf.int64, Tvalues=tf.float32)
    return [found, exported, ops.LookupTableSizeV2(table)]


def _static_tables(ops):
    given, read = (
        _new(ops, "HashTableV2", key_dtype=tf.int64, value_dtype=tf.float32) for _ in range(2)
    )
    ops.InitializeTableV2(given, _KEYS, X[0])
    ops.InitializeTableFromTextFileV2(read, _file("3\t0.5\n"), key_index=0, value_index=1)
    return [ops.LookupTableFindV2(table, _KEYS, -1.0) for table in (given, read)]


def _queue(ops):
    types = {"component_types": [tf.float32, tf.int32]}
    queue = _new(ops, "FIFOQueueV2", shapes=[[2], []], **types)
    ops.QueueEnqueueManyV2(queue, [data(3, 2), np.int32([1, 2, 3])])
    return [ops.QueueDequeueManyV2(queue, 2, **types), ops.QueueDequeueUpToV2(queue, 1, **types)]


def _reader(ops):
    # Left to itself, the queue goes to the device, though the reader is on the CPU.
    queue = ops.FIFOQueueV2(component_types=[tf.string], shapes=[[]], shared_name=uuid.uuid4().hex)
    ops.QueueEnqueueManyV2(queue, [tf.constant(["a", "b", "c", "d"])])
    reader = _new(ops, "IdentityReaderV2")
    results = [ops.ReaderReadV2(reader, queue), ops.ReaderReadUpToV2(reader, queue, 1)]
    state = ops.ReaderSerializeStateV2(reader)
    ops.ReaderResetV2(reader)
    results.append(ops.ReaderNumRecordsProducedV2(reader))
    ops.ReaderRestoreStateV2(reader, state)
    return [results, ops.ReaderNumWorkUnitsCompletedV2(reader)]


def _accumulator(ops):
    total = _new(ops, "ResourceConditionalAccumulator", dtype=tf.float32, shape=[2])
    ops.ResourceAccumulatorSetGlobalStep(total, 1)
    for step, gradient in enumerate(data(3, 2)):  # The first is stale, and is dropped.
        ops.ResourceAccumulatorApplyGradient(total, step, gradient)
    count = ops.ResourceAccumulatorNumAccumulated(total)
    return [count, ops.ResourceAccumulatorTakeGradient(total, 2, dtype=tf.float32)]


def _written_events():
    events = tf.compat.v1.train.summary_iterator(glob.glob("events*")[0])
    return np.array([str(event.summary) + str(event.graph_def) for event in events], "S")


def _summaries(ops):
    writer = _new(ops, "SummaryWriter")
    summary = tf.compat.v1.Summary(value=[{"tag": "raw", "simple_value": 2}])
    graph = tf.compat.v1.GraphDef(node=[{"name": "n", "op": "NoOp"}])
    ops.CreateSummaryFileWriter(writer, os.getcwd(), 100, 100_000, "")
    ops.WriteScalarSummary(writer, 1, "scalar", 0.5)
    ops.WriteHistogramSummary(writer, 1, "histogram", X)
    ops.WriteImageSummary(writer, 1, "image", data(1, 2, 2, 3), np.uint8([255, 0, 0]))
    ops.WriteAudioSummary(writer, 1, "audio", X, 8000.0)
    ops.WriteSummary(writer, 1, X, "tensor", "")
    ops.WriteRawProtoSummary(writer, 1, summary.SerializeToString())
    ops.WriteGraphSummary(writer, 1, graph.SerializeToString())
    ops.ImportEvent(writer, tf.compat.v1.Event(summary=summary).SerializeToString())
    ops.FlushSummaryWriter(writer)
    ops.CloseSummaryWriter(writer)
    with tf.control_dependencies(ops.last):
        return tf.numpy_function(_written_events, [], tf.string)


def _database(ops):
    writer = _new(ops, "SummaryWriter")
    ops.CreateSummaryDbWriter(writer, os.path.abspath("db"), "experiment", "run", "user")
    ops.CloseSummaryWriter(writer)
    return tf.size(ops.MatchingFiles(os.path.abspath("db")))


def _statistics(ops):
    aggregator, writer = _new(ops, "StatsAggregatorHandleV2"), _new(ops, "SummaryWriter")
    ops.CreateSummaryFileWriter(writer, os.getcwd(), 100, 100_000, "")
    ops.StatsAggregatorSetSummaryWriter(aggregator, writer)
    old = _new(ops, "StatsAggregatorHandle")
    return [ops.StatsAggregatorSummary(old), ops.ExperimentalStatsAggregatorSummary(old)]


_ELEMENTS = {"output_types": [tf.int64], "output_shapes": [[]]}


def _iterator(ops):
    with tf.device("CPU:0"):
        iterator = ops.IteratorV2(shared_name=uuid.uuid4().hex, container="", **_ELEMENTS)
        ops.MakeIterator(ops.RangeDataset(0, 5, 1, **_ELEMENTS), iterator)
        ops.IteratorGetNext(iterator, **_ELEMENTS)
    return ops.send_to_device(iterator)


def _iterator_devices(ops):
    iterator = _iterator(ops)
    # Each names the device that it ran on.
    names = ops.IteratorGetDevice(iterator), ops.ExperimentalIteratorGetDevice(iterator)
    return [tf.strings.regex_full_match(name, ".*/device:(CPU|TENON):0") for name in names]


def _multi_device_iterator(ops):
    with tf.device("CPU:0"):
        names = {"container": "", "shared_name": uuid.uuid4().hex}
        iterator = ops.MultiDeviceIterator(devices=["/CPU:0"], **names, **_ELEMENTS)
        incarnation = ops.MultiDeviceIteratorInit(
            ops.RangeDataset(4, 9, 1, **_ELEMENTS), iterator, 1
        )
    iterator = ops.send_to_device(iterator)
    return [
        ops.MultiDeviceIteratorGetNextFromShard(iterator, 0, incarnation, **_ELEMENTS),
        tf.strings.length(ops.MultiDeviceIteratorToStringHandle(iterator)) > 0,
    ]


def _stub(ops):
    stub = _new(ops, "StubResourceHandleOp")
    before = ops.ResourceInitializedOp(stub)
    ops.ResourceCreateOp(stub)
    ops.ResourceUsingOp(stub)
    return [before, ops.ResourceInitializedOp(stub), ops.IsResourceHandleRefCounting(stub)]


def _sparse_map(ops):
    name = {"shared_name": uuid.uuid4().hex}
    one = ops.AddSparseToTensorsMap([[1]], X[0, :1], [2], **name)
    many = ops.AddManySparseToTensorsMap([[0, 1], [1, 0]], X[1], [2, 2], **name)
    handles = tf.concat([many, [one]], 0)
    return ops.TakeManySparseFromTensorsMap(handles, dtype=tf.float32, **name)


SCRIPTS = {
    "AddManySparseToTensorsMap AddSparseToTensorsMap TakeManySparseFromTensorsMap": _sparse_map,
    "CloseSummaryWriter CreateSummaryFileWriter FlushSummaryWriter ImportEvent WriteAudioSummary "
    "WriteGraphSummary WriteHistogramSummary WriteImageSummary WriteRawProtoSummary "
    "WriteScalarSummary WriteSummary": _summaries,
    "CreateSummaryDbWriter": _database,
    "ExperimentalIteratorGetDevice IteratorGetDevice": _iterator_devices,
    "ExperimentalStatsAggregatorSummary StatsAggregatorSetSummaryWriter "
    "StatsAggregatorSummary": _statistics,
    "InitializeTableFromTextFileV2 InitializeTableV2": _static_tables,
    "IsResourceHandleRefCounting ResourceCreateOp ResourceInitializedOp ResourceUsingOp": _stub,
    "IteratorGetModelProto": lambda ops: (
        tf.strings.length(ops.IteratorGetModelProto(_iterator(ops))) > 0
    ),
    "LookupTableExportV2 LookupTableFindV2 LookupTableImportV2 LookupTableInsertV2 "
    "LookupTableRemoveV2 LookupTableSizeV2": _mutable_table,
    "MultiDeviceIteratorGetNextFromShard MultiDeviceIteratorToStringHandle": _multi_device_iterator,
    "QueueDequeueManyV2 QueueDequeueUpToV2 QueueEnqueueManyV2": _queue,
    "ReaderNumRecordsProducedV2 ReaderNumWorkUnitsCompletedV2 ReaderReadUpToV2 ReaderReadV2 "
    "ReaderResetV2 ReaderRestoreStateV2 ReaderSerializeStateV2": _reader,
    "ResourceAccumulatorApplyGradient ResourceAccumulatorNumAccumulated "
    "ResourceAccumulatorSetGlobalStep ResourceAccumulatorTakeGradient": _accumulator,
}
