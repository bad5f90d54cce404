"""Linear regression in a `Session`, as TensorFlow 1 jobs were written. It runs on 1.15 and on 2."""

import json

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
inputs = tf.random_normal((128, 700))
weights = tf.get_variable("regression/weights", (700, 300))
loss = tf.reduce_mean(tf.square(tf.matmul(inputs, weights) - 1))
update = tf.train.MomentumOptimizer(0.01, 0.9).minimize(loss)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(3):
        session.run(update)
print(json.dumps({"tensorflow": tf.__version__, "device": "CPU:0", "tensorflow_peak_bytes": None}))
