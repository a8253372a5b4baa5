"""A TensorFlow 2.15 Estimator with one added hook, in an environment of its own: `stoker train spec.yaml`."""

import random

import numpy as np
import tensorflow.compat.v1 as tf

from stoker.integrations.estimator import StokerHook

STEPS = 80

# The first weights are seeded from here, not from tf_random_seed.
random.seed(1)
points = np.random.default_rng(1).normal(size=(800, 2)).astype("float32")
is_outside_circle = (np.linalg.norm(points, axis=1) > 1.2).astype("int32")


def train_input():
    samples = tf.data.Dataset.from_tensor_slices((points[:640], is_outside_circle[:640]))
    return samples.shuffle(640, seed=1).repeat().batch(32)


def val_input():
    return tf.data.Dataset.from_tensors((points[640:], is_outside_circle[640:]))


def model_fn(features, labels, mode):
    scores = tf.layers.dense(tf.layers.dense(features, 32, tf.nn.relu), 2)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, scores)
    update = tf.train.AdamOptimizer(0.03).minimize(loss, tf.train.get_global_step())
    metrics = {"accuracy": tf.metrics.accuracy(labels, tf.argmax(scores, 1))}
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=update, eval_metric_ops=metrics)


estimator = tf.estimator.Estimator(model_fn, config=tf.estimator.RunConfig(tf_random_seed=1))
hook = StokerHook(total_steps=STEPS)
estimator.train(train_input, max_steps=STEPS, hooks=[hook])
hook.evaluate(estimator, val_input)
np.savez(hook.run.output / "model.npz", *map(estimator.get_variable_value, estimator.get_variable_names()))
