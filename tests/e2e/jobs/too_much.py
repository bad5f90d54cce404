"""Jobs that run out of 128 MiB, each for another reason: too_much.py REASON MODE."""

import sys

import tensorflow as tf

reason, mode = sys.argv[1:]
layers = tf.keras.layers
width, depth, batch = {
    "batch": (256, 6, 16384),
    "optimizer": (1024, 9, 8),
    "weights": (2048, 12, 8),
    "tensor": (64, 1, 8),
    "sequences": (64, 2, 64),
}[reason]
shape = (96, width) if reason == "sequences" else (width,)
inputs = x = layers.Input(shape)
for _ in range(depth):
    x = layers.Dense(width, activation="tanh")(x)
if reason == "tensor":
    table = layers.Lambda(lambda x: x + tf.reduce_sum(tf.fill((6000, 6000), x[0, 0]) ** 3), (width,))
    x = table(x)
if reason == "sequences":
    x = layers.Dense(width)(layers.Dense(8000)(x))
model = tf.keras.Model(inputs, x)
model.compile("adam", "mse", run_eagerly=mode == "eager", jit_compile=mode == "xla")
rows = tf.ones((batch, *shape))
model.fit(tf.data.Dataset.from_tensors((rows, rows)).repeat(), steps_per_epoch=3, verbose=0)
