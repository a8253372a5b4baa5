"""Keras 3 with one added callback: `stoker train spec.yaml`, or `KERAS_BACKEND=torch python train.py`."""

import keras
import numpy as np

from stoker.integrations.keras import StokerCallback

keras.utils.set_random_seed(1)
points = np.random.randn(800, 2).astype("float32")
is_outside_circle = (np.linalg.norm(points, axis=1) > 1.2).astype("int32")

layers = keras.layers
model = keras.Sequential([keras.Input([2]), layers.Dense(32, "relu"), layers.Dropout(0.1), layers.Dense(2, "softmax")])
model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy", metrics=["accuracy"])
decay = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.7 if epoch else rate)

callback = StokerCallback()
model.fit(points, is_outside_circle, batch_size=32, epochs=4, validation_split=0.2, callbacks=[decay, callback])
np.savez(callback.run.output / "model.npz", *model.get_weights())
