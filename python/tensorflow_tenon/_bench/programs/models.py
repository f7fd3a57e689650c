"""The models and the loss that several programs share."""

import keras
from keras import layers, ops

LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def transformer(
    depth: int,
    width: int,
    heads: int,
    length: int,
    vocabulary: int,
    causal: bool = False,
    dropout: float = 0.0,
) -> keras.Model:
    """Token 0 is padding. A causal model predicts each next token; the other gives one vector."""
    tokens = keras.Input((length,), dtype="int32")
    x = layers.Embedding(vocabulary, width)(tokens)
    mask = None if causal else ops.not_equal(tokens, 0)[:, None, :]
    for _ in range(depth):
        y = layers.LayerNormalization()(x)
        attention = layers.MultiHeadAttention(heads, width // heads, dropout=dropout)
        x = x + attention(y, y, attention_mask=mask, use_causal_mask=causal)
        y = layers.Dense(4 * width, activation="gelu")(layers.LayerNormalization()(x))
        x = x + layers.Dropout(dropout)(layers.Dense(width)(y))
    x = layers.LayerNormalization()(x)
    return keras.Model(tokens, layers.Dense(vocabulary)(x) if causal else x[:, 0])


def small_convnet() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(128, activation="relu"),
            layers.Dense(10, dtype="float32"),
        ]
    )
