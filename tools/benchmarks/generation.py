"""Tokens per second of pretrained language models, beside the limit that memory sets.

Each side decodes greedily in float32, from one prompt, and must choose stock's tokens. The time
includes the prompt's. The weights come from huggingface.co, and are kept in Hugging Face's cache.
"""

import concurrent.futures
import contextlib
import functools
import gc
import itertools
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from absl import app, flags

from tools.benchmarks import sides

_MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often each side takes its turn.", lower_bound=1)
_PYTORCH = flags.DEFINE_string(
    "pytorch", None, "A folder with torch and transformers, as `pip install --target` makes it."
)
_QUANTIZED = flags.DEFINE_bool(
    "quantized", False, "Compares float32, int8 and int4 on Tenon, in place of the sides."
)
_PROMPT = [7454, 2402, 257, 640, 11, 257, 1097, 3617]
_LENGTH = 72


@functools.cache
def _keras_hub_model(name: str, quantize: str | None = None) -> Any:
    import keras_hub

    model = keras_hub.models.CausalLM.from_preset(
        f"hf://{name}", preprocessor=None, dtype="float32"
    )
    if quantize:
        model.quantize(quantize)
    model.compile(sampler="greedy")
    return model


def _on_keras_hub(name: str, quantize: str | None = None) -> list[int]:
    import numpy as np

    inputs = {
        "token_ids": np.array([_PROMPT + [0] * (_LENGTH - len(_PROMPT))], np.int32),
        "padding_mask": np.arange(_LENGTH)[None] < len(_PROMPT),
    }
    model = _keras_hub_model(name, quantize)
    return list(model.generate(inputs, stop_token_ids=None)["token_ids"][0])


@functools.cache
def _pytorch_model(name: str, folder: str) -> Any:
    import sys

    sys.path.insert(0, folder)
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    model.generation_config.eos_token_id = None
    return model


def _on_pytorch(folder: str, name: str) -> list[int]:
    model = _pytorch_model(name, folder)
    import torch

    return list(model.generate(torch.tensor([_PROMPT]), max_length=_LENGTH)[0].tolist())


def _turn(generate: Callable[[str], list[int]], name: str) -> tuple[float, list[int], int]:
    """Returns the tokens per second, the tokens, and the process's peak memory in KiB."""
    start = time.perf_counter()
    tokens = generate(name)
    speed = (_LENGTH - len(_PROMPT)) / (time.perf_counter() - start)
    return speed, tokens, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _limit(name: str) -> float:
    """Tokens per second, if each only read the weights, in 16 bits where they fit."""
    import tensorflow as tf

    total = 0
    for weight in _keras_hub_model(name).weights:
        narrowed = (tf.cast(tf.cast(weight, t), tf.float32) for t in (tf.bfloat16, tf.float16))
        is_narrow = any(tf.reduce_all(x == weight.value) for x in narrowed)
        total += int(tf.size(weight)) * (2 if is_narrow else 4)
    as_large = tf.ones([total // 4])
    return 1 / sides.median_seconds(lambda: tf.reduce_sum(as_large).numpy(), 1)


def _row(name: str) -> str:
    with contextlib.ExitStack() as stack:
        pools = stack.enter_context(sides.start())
        programs: dict[str, Callable[[str], list[int]]] = dict.fromkeys(pools, _on_keras_hub)
        if _PYTORCH.value:
            pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            pools["PyTorch"] = stack.enter_context(pool)
            programs["PyTorch"] = functools.partial(_on_pytorch, _PYTORCH.value)
        rounds = [
            {side: pools[side].submit(_turn, programs[side], name).result() for side in pools}
            for _ in range(1 + _ROUNDS.value)
        ][1:]
        limit = pools["Tenon"].submit(_limit, name).result()
    speeds = {side: statistics.median(turns[side][0] for turns in rounds) for side in pools}
    stock, last = max(sides.STOCK, key=speeds.__getitem__), rounds[-1]
    if others := [side for side in pools if last[side][1] != last[stock][1]]:
        raise SystemExit(f"{name}: the tokens of {', '.join(others)} are not stock's")
    pytorch = f"{speeds['PyTorch']:.1f}" if "PyTorch" in speeds else ""
    return (
        f"| {name} | {speeds[stock]:.1f} | {pytorch} | {speeds['Tenon']:.1f} | {limit:.0f} "
        f"| {speeds['Tenon'] / speeds[stock]:.2f} | {last['Tenon'][2] / last[stock][2]:.2f} |"
    )


def _mebibytes(name: str, quantize: str | None) -> tuple[int, int, int]:
    """Of the weights, of the device at its peak during one more text, and of the process then."""
    import tensorflow as tf

    weights = sum(w.numpy().nbytes for w in _keras_hub_model(name, quantize).weights)
    gc.collect()  # The floats that were quantized.
    tf.config.experimental.reset_memory_stats("TENON:0")
    _on_keras_hub(name, quantize)
    on_device = tf.config.experimental.get_memory_info("TENON:0")["peak"]
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return weights >> 20, on_device >> 20, pages * resource.getpagesize() >> 20


def _quantized_rows(name: str) -> Iterator[str]:
    with contextlib.ExitStack() as stack:
        pools = {m: stack.enter_context(sides.start())["Tenon"] for m in (None, "int8", "int4")}
        speeds: dict[str | None, list[float]] = {mode: [] for mode in pools}
        for _, (mode, pool) in itertools.product(range(1 + _ROUNDS.value), pools.items()):
            generate = functools.partial(_on_keras_hub, quantize=mode)
            speeds[mode].append(pool.submit(_turn, generate, name).result()[0])
        for mode, pool in pools.items():
            speed = statistics.median(speeds[mode][1:])
            sizes = " | ".join(map(str, pool.submit(_mebibytes, name, mode).result()))
            yield f"| {name} | {mode or 'float32'} | {speed:.1f} | {sizes} |"


def main(argv: list[str]) -> None:
    if _QUANTIZED.value:
        print("| Model | Type | Tokens per second | Weights, MiB | Tensors, MiB | Resident MiB |")
        print("|---|---|---|---|---|---|")
        for name in argv[1:] or _MODELS:
            print(*_quantized_rows(name), sep="\n", flush=True)
        return
    print("| Model | Stock | PyTorch | Tenon | Limit | Against stock | Peak memory, of stock's |")
    print("|---|---|---|---|---|---|---|")
    for name in argv[1:] or _MODELS:
        print(_row(name), flush=True)


if __name__ == "__main__":
    app.run(main)
