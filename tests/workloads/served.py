"""Workloads for a parameter server."""

import json
import os
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from distbench import Workload


class Served(Workload):
    """Its last batch is short, and it validates after each epoch."""

    batch_size, epochs = 16, 2
    strategies = [
        "parameter-server-2",
        "parameter-server-2+loop",
        "parameter-server-2+gpu",
        "parameter-server-2+xla-grad",
        "sharded-1x2",
    ]

    def model(self):
        layers = [keras.layers.Dense(8, activation="relu"), keras.layers.Dense(3, activation="softmax")]
        model = keras.Sequential([keras.Input((4,)), *layers])
        model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    def data(self, count=72):
        x = np.random.RandomState(count).normal(size=(count, 4)).astype("float32")
        return x, x[:, :3].argmax(1)

    def validation_data(self):
        return self.data(40)


class OwnStep(Served):
    strategies = ["parameter-server-2"]

    def scale(self):
        return 1.0

    def loop_step(self, model, batch):
        x, y = batch
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(y, model(x, training=True)))
        gradients = [each * self.scale() for each in tape.gradient(loss, model.trainable_weights)]
        model.optimizer.apply_gradients(zip(gradients, model.trainable_weights, strict=True))
        return {"loss": loss}


def _is_worker(index):
    if not tf.distribute.has_strategy():
        return tf.constant(0.0)
    return tf.cast(tf.distribute.coordinator.experimental_get_current_worker_index() == index, "float32")


class OneWorkerOff(OwnStep):
    """The last worker's gradients are 1% too large. It reports each worker's share of the steps."""

    strategies = ["parameter-server-3"]

    def scale(self):
        return 1 + 0.01 * _is_worker(2)

    def loop_step(self, model, batch):
        return super().loop_step(model, batch) | {f"worker {index}": _is_worker(index) for index in range(3)}


class Stalling(OwnStep):
    """A worker never finishes the third step. Before that, it writes down its process and its network."""

    stall_timeout = 3

    def loop_step(self, model, batch):
        if tf.distribute.has_strategy():
            seen = {"pid": os.getpid(), "network": Path("/proc/self/ns/net").stat().st_ino}
            Path(os.environ["STALLING_NOTES"]).write_text(json.dumps(seen))
            stalls = tf.cast(model.optimizer.iterations, "int32") == 2
            self.scale = lambda: tf.while_loop(lambda _: stalls, lambda scale: [tf.sqrt(scale)], [1.0])[0]
        return super().loop_step(model, batch)
