"""Worker processes on the loopback interface. This module must not import TensorFlow."""

import concurrent.futures
import contextlib
import json
import multiprocessing
import os
import socket


def variables(count: int) -> list[dict[str, str]]:
    """Returns the environment variables of each of `count` workers, on ports that are free."""
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
    tasks = [{"type": "worker", "index": index} for index in range(count)]
    # gRPC would otherwise send even loopback traffic to the machine's proxy.
    return [
        {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task}), "no_grpc_proxy": "127.0.0.1"}
        for task in tasks
    ]


def _configure(variables: dict[str, str], core: int | None) -> None:
    os.environ.update(variables)
    if core is not None:
        os.sched_setaffinity(0, {core})


def process(variables: dict[str, str], core: int | None = None) -> concurrent.futures.Executor:
    """Returns an executor of one lasting process with these variables, on one core or on all."""
    context = multiprocessing.get_context("spawn")
    return concurrent.futures.ProcessPoolExecutor(1, context, _configure, (variables, core))
