"""Which ops do work, and which only wait or pass values on."""

import enum


class Kind(enum.IntEnum):
    """Where ops of several kinds run at once, the time goes to those of the first kind."""

    WORK = 0
    PYTHON = 1  # Calls back into Python, which may run other ops.
    INPUT = 2  # Waits for the input pipeline.
    WAIT = 3  # Waits for another device, worker or thread.
    CALL = 4  # Spans the ops of a function.
    BOOKKEEPING = 5


# An op goes by the first of these that its name starts with.
_PREFIXES = {
    Kind.PYTHON: ("EagerPyFunc", "PyFunc"),
    Kind.INPUT: (
        "DatasetToSingleElement",
        "IteratorGetNext",
        "MakeIterator",
        "MultiDeviceIteratorGetNext",
        "QueueDequeue",
        "ReduceDataset",
    ),
    Kind.WAIT: (
        "_HostRecv",
        "_Recv",
        "BarrierTake",
        "BatchFunction",
        "Collective",
        "MutexLock",
        "QueueEnqueue",
        "Recv",
        "RemoteCall",
        "Unbatch",
        "Unstage",
    ),
}
_NAMES = {
    Kind.CALL: "Case For If PartitionedCall StatefulPartitionedCall StatelessCase StatelessIf "
    "StatelessWhile SymbolicGradient While",
    Kind.BOOKKEEPING: "_Arg _DeviceArg _DeviceRetval _EagerConst _HostSend _Retval _Send Const "
    "Enter Exit Identity IdentityN LoopCond Merge NextIteration NoOp ReadVariableOp Switch",
}


def kind_of(op: str) -> Kind:
    by_prefix = (kind for kind, prefixes in _PREFIXES.items() if op.startswith(prefixes))
    by_name = (kind for kind, names in _NAMES.items() if op in names.split())
    return next(by_prefix, next(by_name, Kind.WORK))
