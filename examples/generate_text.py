"""Continues a prompt with KerasHub's pretrained distilgpt2, on stock TensorFlow and on TENON.

Fails unless both choose the same tokens, and Tenon's tuned kernels did the matrix multiplications.
The weights (350 MB) come from huggingface.co, and are kept in Hugging Face's cache.
"""

from typing import NamedTuple

from absl import app, flags

import tensorflow_tenon
from tools.benchmarks import sides

_PROMPT = flags.DEFINE_string("prompt", "Once upon a time, a carpenter", "The text to continue.")
_LENGTH = flags.DEFINE_integer(
    "length", 40, "Tokens in all, with the prompt's.", lower_bound=2, upper_bound=1024
)
_PRESET = "hf://distilbert/distilgpt2"

# Parts of the names of the ops that multiply matrices, alone or fused with their neighbours.
_MATMULS = ("MatMul", "Einsum", "Attention")


class Generation(NamedTuple):
    tokens: list[int]
    text: str
    trace: tensorflow_tenon.Trace


def generate(prompt: str, length: int) -> Generation:
    import keras_hub
    import numpy as np

    # The tokenizer stands apart from the model, so that `generate` returns tokens and not text.
    tokenizer = keras_hub.models.GPT2CausalLMPreprocessor.from_preset(_PRESET)
    inputs = tokenizer.generate_preprocess([prompt], sequence_length=length)
    if np.all(inputs["padding_mask"]):
        raise app.UsageError(f"the prompt leaves no room in --length={length}")
    model = keras_hub.models.GPT2CausalLM.from_preset(_PRESET, preprocessor=None)
    # The default, jit_compile="auto", means no XLA without a GPU, so the tuned kernels run.
    model.compile(sampler="greedy")
    with tensorflow_tenon.trace() as trace:
        outputs = model.generate(inputs, stop_token_ids=[tokenizer.tokenizer.end_token_id])
    tokens = outputs["token_ids"][outputs["padding_mask"]].tolist()
    return Generation(tokens, tokenizer.generate_postprocess(outputs)[0], trace)


def main(argv: list[str]) -> int:
    if len(argv) > 1:
        raise app.UsageError("give the text as --prompt=TEXT")
    with sides.start() as pools:
        stock, tenon = (
            pools[side].submit(generate, _PROMPT.value, _LENGTH.value).result()
            for side in ("oneDNN on", "Tenon")
        )
    print(f"\n{tenon.text}\n")
    same = tenon.tokens == stock.tokens
    if same:
        print(f"The {len(tenon.tokens)} tokens match stock's.")
    else:
        print(f"The tokens DIFFER. Stock wrote:\n\n{stock.text}\n")

    matmuls = [r for r in tenon.trace.ops if any(part in r.op for part in _MATMULS)]
    for record in sorted(matmuls):
        print(f"  {record.op:<24}{record.route:<8}{record.calls:>6} calls")
    tuned = {record.route for record in matmuls} == {"tuned"}
    print(f"The matrix multiplications {'ran' if tuned else 'did NOT all run'} on tuned kernels.")
    return 0 if same and tuned else 1


if __name__ == "__main__":
    app.run(main)
