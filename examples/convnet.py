"""A small image classifier. Its peak is mostly activations."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from training import train

IMAGE = (48, 48, 3)
CLASSES = 20


def build() -> Any:
    layers = tf.keras.layers
    return tf.keras.Sequential(
        [
            tf.keras.Input(IMAGE),
            layers.Conv2D(24, 5, padding="same", activation="relu", name="stem"),
            layers.MaxPool2D(name="shrink1"),
            layers.Conv2D(48, 3, padding="same", activation="relu", name="body"),
            layers.MaxPool2D(name="shrink2"),
            layers.Flatten(name="flatten"),
            layers.Dense(160, activation="relu", name="hidden"),
            layers.Dense(CLASSES, name="classes"),
        ],
        name="convnet",
    )


def make_batch(size: int) -> tuple[Any, Any]:
    return tf.random.uniform((size, *IMAGE)), tf.range(size) % CLASSES


if __name__ == "__main__":
    train(build, make_batch)
