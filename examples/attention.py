"""A small text classifier with self-attention. It makes many small allocations on several threads."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from training import train

TOKENS, VOCABULARY, WIDTH, CLASSES = 96, 1000, 48, 4


def build() -> Any:
    layers = tf.keras.layers
    tokens = tf.keras.Input((TOKENS,), dtype="int32")
    state = layers.Embedding(VOCABULARY, WIDTH, name="words")(tokens)
    for block in "first", "second":
        normal = layers.LayerNormalization(name=f"{block}_norm")(state)
        state += layers.MultiHeadAttention(3, WIDTH // 3, name=f"{block}_attention")(normal, normal)
        wide = layers.Dense(3 * WIDTH, activation="gelu", name=f"{block}_widen")(state)
        state += layers.Dense(WIDTH, name=f"{block}_narrow")(wide)
    summary = layers.GlobalMaxPool1D(name="summary")(state)
    return tf.keras.Model(tokens, layers.Dense(CLASSES, name="classes")(summary), name="attention")


def make_batch(size: int) -> tuple[Any, Any]:
    return tf.random.uniform((size, TOKENS), maxval=VOCABULARY, dtype=tf.int32), tf.range(size) % CLASSES


if __name__ == "__main__":
    train(build, make_batch)
