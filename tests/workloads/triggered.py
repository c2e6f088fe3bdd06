"""Workloads in which one or two features meet a real fault of Keras 3.10.0 and later."""

import itertools

import keras
import numpy as np
import tensorflow as tf
from small import Small, blobs


class _Short(Small):
    epochs = 1

    def metrics(self):
        return []

    def data(self):
        return blobs(128)


class ClipAndNormalize(_Short):
    def hidden(self):
        return [*super().hidden(), keras.layers.BatchNormalization()]

    def optimizer(self):
        return keras.optimizers.Adam(0.01, global_clipnorm=0.1)


class TwoCausesOfOneFinding(_Short):
    """Neither clipping nor the last batch can be switched off alone to make the updates right."""

    def optimizer(self):
        return keras.optimizers.SGD(0.1, clipvalue=0.01)

    def data(self):
        return blobs(129)


class Words(_Short):
    def model(self):
        inputs = {"word": keras.Input((), dtype="string"), "size": keras.Input((1,))}
        ids = keras.layers.StringLookup(vocabulary=["no", "yes"])(inputs["word"])
        joined = keras.layers.Concatenate()([keras.layers.Embedding(3, 2)(ids), inputs["size"]])
        model = keras.Model(inputs, keras.layers.Dense(1)(joined))
        model.compile("sgd", "mse")
        return model

    def data(self):
        x = {"word": ["no", "yes"] * 32, "size": np.ones((64, 1), "float32")}
        return tf.data.Dataset.from_tensor_slices((x, [0.0, 1.0] * 32))


class Adversaries(keras.Model):
    """It has two optimizers and no call(), and leaves its loss to reduce itself."""

    def __init__(self):
        super().__init__()
        self.nets = [keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)]) for _ in range(2)]
        self.first_optimizer, self.second_optimizer = keras.optimizers.SGD(0.01), keras.optimizers.SGD(0.01)

    def train_step(self, batch):
        with tf.GradientTape(persistent=True) as tape:
            loss = keras.losses.MeanSquaredError()(*(net(batch[0]) for net in self.nets))
        for optimizer, net in zip([self.first_optimizer, self.second_optimizer], self.nets, strict=True):
            optimizer.apply_gradients(zip(tape.gradient(loss, net.weights), net.weights, strict=True))
        return {"distance": loss}


class TwoOptimizers(_Short):
    def model(self):
        model = Adversaries()
        model.compile()
        return model


class Unscaled(keras.Sequential):
    def train_step(self, batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(batch[1], self(batch[0])))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {}


class UnscaledStep(_Short):
    def model(self):
        model = Unscaled([keras.Input((8,)), keras.layers.Dense(3, activation="softmax")])
        model.compile(self.optimizer(), "sparse_categorical_crossentropy")
        return model


class FromGenerator(_Short):
    def batches(self):
        return (blobs(self.batch_size, seed) for seed in range(8))


class FromEndlessGenerator(_Short):
    """Every epoch is filled up with later batches, so the counts cannot show that some were skipped."""

    fit_options = {"steps_per_epoch": 8}

    def batches(self):
        return (blobs(self.batch_size, seed) for seed in itertools.count())
