"""The report of XLA and plain runs that parted ways on two workers, as judged by fixed bands.

Its rate of 1.0 makes training chaotic, so each model comes at a sane rate too.
"""

from typing import Any

import keras
import numpy as np

from distbench import Workload

layers = keras.layers


class _XlaReport(Workload):
    features = ["BatchNormalization"]
    strategies = ["multiworker-2+loop+bf16", "multiworker-2+xla-grad+bf16"]
    batch_size = 4
    bands = {"loss": (0.15, 0.10), "grad_norm": (1.0, 0.20)}
    rate = 1.0
    side = 16

    def encode(self, images: Any) -> Any:
        hidden = layers.Conv2D(16, 3, strides=2, padding="same")(images)
        for _ in range(2):
            branch = layers.ReLU()(layers.BatchNormalization()(hidden))
            hidden = layers.Add()([hidden, layers.Conv2D(16, 3, padding="same")(branch)])
        return layers.GlobalAveragePooling2D()(hidden)

    def model(self) -> keras.Model:
        images = keras.Input((self.side, self.side, 3))
        model = keras.Model(images, layers.Dense(10, dtype="float32")(self.encode(images)))
        model.compile(keras.optimizers.Adam(self.rate), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        return model

    def data(self) -> Any:
        random, count = np.random.RandomState(0), 20 * self.batch_size
        return random.normal(size=(count, self.side, self.side, 3)).astype("float32"), random.randint(10, size=count)


class XlaResidual(_XlaReport):
    tier = "full"


class XlaResidualSane(XlaResidual):
    rate = 1e-3


class XlaResNet50(_XlaReport):
    tier = "large"
    side = 32

    def encode(self, images: Any) -> Any:
        return keras.applications.ResNet50(include_top=False, weights=None, input_tensor=images, pooling="avg").output


class XlaResNet50Sane(XlaResNet50):
    rate = 1e-3
