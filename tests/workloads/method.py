"""Workloads that between them use every part of the measuring method. tests/data/method/ has their records."""

import keras
import numpy as np

from distbench import Workload
from distbench.datasets import fashion_mnist


def is_distributed():
    if keras.backend.backend() == "jax":
        return keras.distribution.distribution() is not None
    import tensorflow as tf

    return tf.distribute.has_strategy()


class Scale(keras.layers.Layer):
    """Under a strategy its gradient is a quarter too large, so that twins and restarted steps are needed."""

    def build(self, shape):
        self.factors = self.add_weight(shape=shape[1:], initializer=keras.initializers.RandomUniform(0.5, 1.5))

    def call(self, inputs):
        extra = 0.25 if is_distributed() else 0.0
        return inputs * (self.factors + extra * (self.factors - keras.ops.stop_gradient(self.factors)))


class Elementwise(Workload):
    """No weight's update sums more than two numbers, so every processor rounds it alike."""

    batch_size = 2
    epochs = 2

    def model(self):
        model = keras.Sequential([keras.Input((64,)), Scale()])
        model.compile(keras.optimizers.SGD(8.0), "mse")
        return model

    def data(self):
        x, noise = np.random.RandomState(0).uniform(-2, 2, (2, 48, 64)).astype("float32")
        return x, 2 * x + noise / 4

    def after_fit(self, model):
        return {"predictions": model.predict(self.data()[0][:4], verbose=0)}


class Defaults(Workload):
    """It leaves every setting at its default, and has the layers that distbench switches off."""

    def model(self):
        layers = keras.layers
        hidden = [layers.Dense(8, activation="tanh"), layers.GaussianNoise(0.1), layers.Dropout(0.1)]
        model = keras.Sequential(
            [keras.Input((28, 28)), layers.Flatten(), layers.BatchNormalization(), *hidden, layers.Dense(10)]
        )
        model.compile(keras.optimizers.SGD(0.05), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        return model

    def data(self):
        images, labels = fashion_mnist("train")
        return images[:256], labels[:256]


class Masked(Workload):
    """Its loss depends on how a batch is split, and its input is a dataset."""

    strategies = ["mirrored-2", "mirrored-2+loop"]
    batch_size = 8

    def model(self):
        embedding = keras.layers.Embedding(6, 4, mask_zero=True)
        head = keras.layers.Dense(6, activation="softmax", kernel_initializer="orthogonal")
        model = keras.Sequential([keras.Input((5,), dtype="int32"), embedding, head])
        model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy")
        return model

    def data(self):
        import tensorflow as tf

        random = np.random.RandomState(0)
        tokens = random.randint(1, 6, (64, 5)) * (np.arange(5) < random.randint(1, 6, (64, 1)))
        return tf.data.Dataset.from_tensor_slices((tokens.astype("int32"), tokens.astype("int32")))
