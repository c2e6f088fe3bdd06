"""Training steps that users write themselves."""

from typing import Any

import keras

from ..backends import on_jax, tensorflow
from .base import CLASSES, _Probe


class StepModel(keras.Model):
    """Built at its first call. Keras leaves it to the user to write a train_step for each backend."""

    def __init__(self) -> None:
        super().__init__()
        self.body = keras.layers.Dense(16, activation="tanh")
        self.head = keras.layers.Dense(CLASSES, activation="softmax")
        self.tracker = keras.metrics.Mean(name="step_loss")

    def call(self, inputs: Any) -> Any:
        return self.head(self.body(inputs))


class TensorFlowStepModel(StepModel):
    """Its step scales the loss as TensorFlow's guide to distributed training does."""

    def train_step(self, batch: Any) -> dict[str, Any]:
        tf = tensorflow("tf.GradientTape")
        x, y = batch
        with tf.GradientTape() as tape:
            losses = keras.losses.sparse_categorical_crossentropy(y, self(x))
            loss = tf.nn.compute_average_loss(losses)
        self.optimizer.apply_gradients(
            zip(tape.gradient(loss, self.trainable_weights), self.trainable_weights, strict=True)
        )
        self.tracker.update_state(losses)
        return {"loss": self.tracker.result()}


class JaxStepModel(StepModel):
    """Its step takes the state of all variables, and returns their new state."""

    def train_step(self, state: Any, batch: Any) -> tuple[dict[str, Any], Any]:
        import jax

        (weights, others, slots, totals), (x, y) = state, batch

        def loss_of(weights: Any) -> tuple[Any, Any]:
            losses = keras.losses.sparse_categorical_crossentropy(y, self.stateless_call(weights, others, x)[0])
            return keras.ops.mean(losses), losses

        gradients, losses = jax.grad(loss_of, has_aux=True)(weights)
        weights, slots = self.optimizer.stateless_apply(slots, gradients, weights)
        with keras.StatelessScope(list(zip(self.metrics_variables, totals, strict=True))) as scope:
            self.tracker.update_state(losses)
            logs = {"loss": self.tracker.result()}
        return logs, (weights, others, slots, [scope.get_current_value(each) for each in self.metrics_variables])


class OwnTrainStep(_Probe):
    features = ["train_step"]

    def network(self) -> keras.Model:
        return JaxStepModel() if on_jax() else TensorFlowStepModel()

    def options(self) -> dict[str, Any]:
        return {"metrics": None}


class OwnLoop(_Probe):
    """Its optimizer builds its variables in the first step, inside strategy.run()."""

    features = ["custom training loop", "optimizer built in strategy.run"]
    tier = "quick"

    def optimizer(self) -> Any:
        return keras.optimizers.Adam(0.01)

    def loop_step(self, model: keras.Model, batch: Any) -> dict[str, Any]:
        tf = tensorflow("tf.distribute")
        x, y = batch
        with tf.GradientTape() as tape:
            losses = keras.losses.sparse_categorical_crossentropy(y, model(x, training=True))
            loss = tf.nn.compute_average_loss(losses, global_batch_size=self.batch_size)
        gradients = tape.gradient(loss, model.trainable_weights)
        model.optimizer.apply_gradients(zip(gradients, model.trainable_weights, strict=True))
        return {"loss": loss}
