"""Models as users write them. On a sound Keras none may raise an alarm."""

import keras
import numpy as np
import tensorflow as tf
from small import Small, blobs

from distbench import Workload


class WithDropout(Small):
    def hidden(self):
        return [keras.layers.Dense(16, activation="relu"), keras.layers.Dropout(0.5, seed=3)]


class Chaotic(Small):
    epochs = 8

    def hidden(self):
        return [keras.layers.Dense(32, activation="tanh") for _ in range(3)]

    def optimizer(self):
        return keras.optimizers.Adam(0.3)


class ShuffledDataset(Small):
    """Endless, shuffled anew on every pass, from an unseeded generator, with a schedule and held-out data."""

    fit_options = {"steps_per_epoch": 10}

    def data(self):
        dataset = tf.data.Dataset.from_tensor_slices(blobs(seed=np.random.default_rng().integers(1000)))
        return dataset.shuffle(256).repeat()

    def validation_data(self):
        return tf.data.Dataset.from_tensor_slices(blobs(64, seed=1))

    def callbacks(self):
        return [
            keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2),
            keras.callbacks.EarlyStopping(restore_best_weights=True),
        ]


class LongSums(Small):
    """On a CPU, the gradient of its biases is summed in bfloat16 over 1,024 places."""

    strategies = ["single+xla+bf16"]
    epochs = 1

    def hidden(self):
        return [keras.layers.RepeatVector(64), keras.layers.Conv1D(8, 1), keras.layers.GlobalAveragePooling1D()]


class Pretrained(keras.Sequential):
    def train_step(self, batch):
        x, y = batch
        with tf.GradientTape() as tape:
            scores = self(x, training=True)
            loss = tf.nn.compute_average_loss(keras.losses.sparse_categorical_crossentropy(y, scores))
        gradients = tape.gradient(loss, self.trainable_weights)
        self.optimizer.apply_gradients(zip(gradients, self.trainable_weights, strict=True))
        return self.compute_metrics(x, y, scores)


class FineTuned(Small):
    """Loaded weights, a frozen BatchNormalization, its own train_step, and batches from a generator."""

    def model(self):
        hidden = [keras.layers.Dense(16, activation="relu"), keras.layers.BatchNormalization(trainable=False)]
        model = Pretrained([keras.Input((8,)), *hidden, keras.layers.Dense(3, activation="softmax")])
        model.set_weights([np.zeros(each.shape) + 0.25 for each in model.weights])
        model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    def batches(self):
        return (blobs(16, seed) for seed in range(8))


class Words(Small):
    """Strings as a tensor. Keras's own fit() cannot take them under a strategy."""

    strategies = ["mirrored-2+loop"]

    def model(self):
        lookup = keras.layers.StringLookup(vocabulary=["0", "1", "2"], output_mode="multi_hot")
        model = keras.Sequential(
            [keras.Input((1,), dtype="string"), lookup, keras.layers.Dense(3, activation="softmax")]
        )
        model.compile("sgd", "sparse_categorical_crossentropy")
        return model

    def data(self):
        _, labels = blobs(64)
        return tf.strings.as_string(labels[:, None]), labels


class TwoHeads(keras.Model):
    def __init__(self):
        super().__init__()
        self.shared = keras.layers.Dense(8, activation="tanh")
        self.first, self.second = keras.layers.Dense(1), keras.layers.Dense(1)

    def call(self, inputs):
        hidden = self.shared(keras.ops.concatenate([inputs["left"], inputs["right"]], axis=1))
        return self.first(hidden), self.second(hidden)


class Regression(Workload):
    """Built lazily, with named inputs, two outputs and no accuracy."""

    batch_size = 16
    fit_options = {"validation_split": 0.25}

    def model(self):
        model = TwoHeads()
        model.compile(keras.optimizers.Adam(0.02), ["mse", "mae"])
        return model

    def data(self):
        x, _ = blobs()
        return {"left": x[:, :4], "right": x[:, 4:]}, (x[:, :1] * 2, x[:, 5:6] - 1)


class WarmingUp(Small):
    """It counts its steps where Keras cannot see, so a second training of one model differs from the first."""

    epochs = 1

    def model(self):
        model, steps = super().model(), tf.Variable(0.0, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)
        apply = model.optimizer.apply_gradients

        def warming_up(pairs):
            share = tf.minimum(steps.assign_add(1.0) / 8, 1.0)
            return apply([(gradient * share, variable) for gradient, variable in pairs])

        model.optimizer.apply_gradients = warming_up
        return model
