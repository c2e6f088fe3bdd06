"""Training steps that users write themselves."""

from typing import Any

import keras
import tensorflow as tf

from .base import CLASSES, _Probe


class StepModel(keras.Model):
    """Built at its first call. Its step scales the loss as TensorFlow's guide to distributed training does."""

    def __init__(self) -> None:
        super().__init__()
        self.body = keras.layers.Dense(16, activation="tanh")
        self.head = keras.layers.Dense(CLASSES, activation="softmax")
        self.tracker = keras.metrics.Mean(name="step_loss")

    def call(self, inputs: Any) -> Any:
        return self.head(self.body(inputs))

    def train_step(self, batch: Any) -> dict[str, Any]:
        x, y = batch
        with tf.GradientTape() as tape:
            losses = keras.losses.sparse_categorical_crossentropy(y, self(x))
            loss = tf.nn.compute_average_loss(losses)
        self.optimizer.apply_gradients(
            zip(tape.gradient(loss, self.trainable_weights), self.trainable_weights, strict=True)
        )
        self.tracker.update_state(losses)
        return {"loss": self.tracker.result()}


class OwnTrainStep(_Probe):
    features = ["train_step"]

    def network(self) -> keras.Model:
        return StepModel()

    def options(self) -> dict[str, Any]:
        return {"metrics": None}


class OwnLoop(_Probe):
    """Its optimizer builds its variables in the first step, inside strategy.run()."""

    features = ["custom training loop", "optimizer built in strategy.run"]
    tier = "quick"

    def optimizer(self) -> Any:
        return keras.optimizers.Adam(0.01)

    def loop_step(self, model: keras.Model, batch: Any) -> dict[str, Any]:
        x, y = batch
        with tf.GradientTape() as tape:
            losses = keras.losses.sparse_categorical_crossentropy(y, model(x, training=True))
            loss = tf.nn.compute_average_loss(losses, global_batch_size=self.batch_size)
        gradients = tape.gradient(loss, model.trainable_weights)
        model.optimizer.apply_gradients(zip(gradients, model.trainable_weights, strict=True))
        return {"loss": loss}
