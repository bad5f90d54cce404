"""Two wide dense layers. Its peak is mostly weights and optimizer state."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from training import train

FEATURES, CLASSES = 600, 5


def build() -> Any:
    hidden = [tf.keras.layers.Dense(900, activation="tanh", name=name) for name in ("lower", "upper")]
    classes = tf.keras.layers.Dense(CLASSES, name="classes")
    return tf.keras.Sequential([tf.keras.Input((FEATURES,)), *hidden, classes], name="tabular")


def make_batch(size: int) -> tuple[Any, Any]:
    return tf.random.normal((size, FEATURES)), tf.range(size) % CLASSES


if __name__ == "__main__":
    train(build, make_batch)
