import pytest

from tests.integrations.frameworks import pausing
from tests.lab import REPOSITORY

PYTHON = str(REPOSITORY / ".venv-tensorflow/bin/python")


def test_the_example_resumes_exactly_where_stoker_is_not_installed(new_lab):
    run, _ = pausing.check_example(lab := new_lab(), "estimator", pause_at=[27], python=PYTHON)
    assert run["summary"]["val/accuracy"] > 0.9
    assert lab.curves(run["id"])["train/loss"][0] == list(range(1, 81))
    assert pausing.phases(lab, run) == {("training", None), ("validation", None)}


def test_an_input_that_cannot_be_saved_starts_again_and_tensorflows_scalars_are_read(lab):
    source = """
        import itertools, tensorflow as tf2, tensorflow.compat.v1 as tf
        from stoker.integrations.estimator import StokerHook

        def model_fn(features, labels, mode):
            loss = tf.square(tf.get_variable("w", []) - features)
            update = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
            return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=update)

        ones = lambda: tf.data.Dataset.from_generator(lambda: itertools.repeat(1.0), tf.float32, [])
        tf.estimator.Estimator(model_fn).train(ones, max_steps=6, hooks=[StokerHook()])
        with tf2.summary.create_file_writer("logs/validation").as_default():
            tf2.summary.scalar("epoch_loss", 0.25, step=3)
            tf2.summary.histogram("weights", [1.0], step=3)
    """
    lab.write("train.py", source)
    run = pausing.pause_under_queue(lab, ["python", "held.py", "train.py"], [3], python=PYTHON, tensorboard="logs")
    assert "A resume starts the input again" in lab.client.logs(run["id"])
    curves = lab.curves(run["id"])
    assert curves.pop("train/loss")[0] == [1, 2, 3, 4, 5, 6]
    assert curves == {"validation/epoch_loss": ([3], [0.25])}


def test_steps_count_from_where_each_call_first_began(lab):
    source = """
        import tensorflow.compat.v1 as tf
        from stoker.integrations.estimator import StokerHook

        def model_fn(features, labels, mode):
            loss = tf.square(tf.get_variable("w", initializer=0.0) - features)
            update = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
            return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=update)

        numbers = lambda: tf.data.Dataset.from_tensor_slices(tf.range(9.0))
        estimator = tf.estimator.Estimator(model_fn, "model")
        for length in ({"max_steps": 2}, {"steps": 3}, {"steps": 4}, {"steps": 2}):
            estimator.train(numbers, hooks=[hook := StokerHook()], **length)
            hook.evaluate(estimator, numbers, steps=1)
        print("weight", estimator.get_variable_value("w"))
    """
    lab.write("train.py", source)
    run = pausing.pause_under_queue(lab, ["python", "held.py", "train.py"], [7], python=PYTHON)
    curves, weight = lab.curves(run["id"]), 0.0
    assert curves["train/loss"][0] == list(range(1, 12)) and curves["val/loss"][0] == [2, 5, 9, 11]
    for number in (*range(2), *range(3), *range(4), *range(2)):
        weight += 0.2 * (number - weight)
    assert float(lab.client.logs(run["id"]).rpartition("weight ")[2].split()[0]) == pytest.approx(weight)
