"""Programs that generate text, one token at a time."""

from typing import Any

import tensorflow as tf
from keras import layers, ops

from tensorflow_tenon._bench.programs import Step


class _CachedBlock(layers.Layer):
    """A decoder block that takes one token, and writes its key and value into a cache."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        size = width // heads
        self.scale = size**-0.5
        self.norms = [layers.LayerNormalization() for _ in range(2)]
        self.qkv = [
            layers.EinsumDense("btd,dhs->bths", (None, heads, size), bias_axes="hs")
            for _ in range(3)
        ]
        self.out = layers.EinsumDense("bths,hsd->btd", (None, width), bias_axes="d")
        self.up, self.down = layers.Dense(4 * width, activation="gelu"), layers.Dense(width)

    def call(self, x: Any, cache: Any, index: Any) -> tuple[Any, Any]:
        y = self.norms[0](x)
        query, key, value = (project(y) for project in self.qkv)
        keys = ops.slice_update(cache[:, 0], [0, index, 0, 0], key)
        values = ops.slice_update(cache[:, 1], [0, index, 0, 0], value)
        scores = ops.einsum("bkhs,bqhs->bhqk", keys, query * self.scale)
        scores += ops.cast(ops.arange(keys.shape[1]) > index, scores.dtype) * -1e9
        x = x + self.out(ops.einsum("bhqk,bkhs->bqhs", ops.softmax(scores), values))
        return x + self.down(self.up(self.norms[1](x))), ops.stack([keys, values], axis=1)


def _generating(
    depth: int,
    width: int,
    heads: int,
    vocabulary: int,
    length: int,
    new_tokens: int,
    quantize: str | None = None,
) -> Step:
    """Greedy decoding in one loop, with the cache laid out as KerasHub's causal models have it."""
    blocks = [_CachedBlock(width, heads) for _ in range(depth)]
    embed, logits = layers.Embedding(vocabulary, width), layers.Dense(vocabulary)

    def advance(index: Any, token: Any, cache: Any) -> tuple[Any, Any, Any]:
        x, caches = embed(token), []
        for i, block in enumerate(blocks):
            x, block_cache = block(x, cache=cache[:, i], index=index)
            caches.append(block_cache)
        return index + 1, ops.argmax(logits(x), axis=-1), ops.stack(caches, axis=1)

    start = (
        tf.constant(0),
        tf.ones((1, 1), "int32"),
        tf.zeros((1, depth, 2, length, heads, width // heads)),
    )
    advance(*start)  # Builds the layers.
    if quantize:
        for layer in [logits, *(part for b in blocks for part in (*b.qkv, b.out, b.up, b.down))]:
            layer.quantize(quantize)

    @tf.function
    def generate(*state: Any) -> Any:
        cache = tf.while_loop(lambda index, *_: index < new_tokens, advance, state)[2]
        return tf.reduce_mean(tf.abs(cache[:, :, :, 0]))

    return lambda: float(generate(*start))


def generate_text() -> Step:
    return _generating(6, 384, 6, 16000, 256, 16)


def generate_int8() -> Step:
    return _generating(6, 384, 6, 16000, 256, 4, quantize="int8")
