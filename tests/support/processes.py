"""Other Python processes: stock TensorFlow as a reference, and programs with their own settings."""

import atexit
import concurrent.futures
import functools
import multiprocessing
import os
import subprocess
import sys
import textwrap


def run_python(code, *arguments, check=True, timeout=600, **variables):
    """Runs `code` in a new interpreter with further environment variables."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or result.returncode == 0, f"status {result.returncode}\n{result.stderr}"
    return result


def tenon_lines(result):
    """Returns what Tenon itself wrote to standard error."""
    return [line for line in result.stderr.splitlines() if line.startswith("tenon:")]


def _configure(variables):
    assert "tensorflow" not in sys.modules, "the settings would come too late"
    os.environ.update(variables)


@functools.cache
def worker(**variables):
    """Returns an executor of one lasting process with these environment variables.

    Functions sent to it are defined at the top level of a module, and their values can be pickled.
    """
    context = multiprocessing.get_context("spawn")
    executor = concurrent.futures.ProcessPoolExecutor(1, context, _configure, (variables,))
    atexit.register(executor.shutdown)
    return executor


def on_stock(function, *arguments):
    """Returns `function(*arguments)` from stock TensorFlow, with the kernels of the host route."""
    return worker(TENON="off", TF_ENABLE_ONEDNN_OPTS="0").submit(function, *arguments).result()
