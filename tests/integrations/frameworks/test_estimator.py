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
