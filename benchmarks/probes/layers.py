"""Layers with state, randomness or weights that the optimizer treats apart."""

from typing import Any

import keras
import numpy as np

from ..backends import tensorflow
from .base import FEATURES, _Probe, blobs

layers = keras.layers


class BatchNorm(_Probe):
    features = ["BatchNormalization"]
    tier = "quick"

    def hidden(self) -> list[Any]:
        return [layers.BatchNormalization(momentum=0.9), *super().hidden()]


class Dropout(_Probe):
    features = ["Dropout"]
    tier = "quick"

    def hidden(self) -> list[Any]:
        return [*super().hidden(), layers.Dropout(0.2)]


class SynchronizedBatchNorm(_Probe):
    features = ["BatchNormalization(synchronized=True)"]

    def hidden(self) -> list[Any]:
        tensorflow("synchronized=True")
        return [*super().hidden(), layers.BatchNormalization(momentum=0.9, synchronized=True)]


class OtherNorms(_Probe):
    features = ["LayerNormalization", "GroupNormalization", "UnitNormalization"]

    def hidden(self) -> list[Any]:
        return [
            *super().hidden(),
            layers.GroupNormalization(2),
            layers.LayerNormalization(),
            layers.UnitNormalization(),
        ]


class SpectralNorm(_Probe):
    """It rewrites its layer's kernel in every forward pass."""

    features = ["SpectralNormalization"]

    def hidden(self) -> list[Any]:
        return [layers.SpectralNormalization(layers.Dense(16, activation="tanh"))]


class AdaptedNormalization(_Probe):
    features = ["Normalization"]

    def hidden(self) -> list[Any]:
        normalization = layers.Normalization()
        normalization.adapt(blobs(self.train_examples, seed=0)[0])
        return [normalization, *super().hidden()]


class Noise(_Probe):
    features = ["GaussianNoise", "GaussianDropout"]

    def hidden(self) -> list[Any]:
        return [layers.GaussianNoise(0.2), *super().hidden(), layers.GaussianDropout(0.1)]


class Constrained(_Probe):
    features = ["kernel_constraint"]

    def hidden(self) -> list[Any]:
        return [layers.Dense(16, activation="tanh", kernel_constraint=keras.constraints.MaxNorm(0.5))]


class FrozenAndShared(_Probe):
    features = ["trainable=False", "shared layers"]

    def network(self) -> keras.Model:
        inputs = keras.Input((FEATURES,))
        shared = layers.Dense(FEATURES, activation="tanh")
        hidden = shared(layers.Dense(FEATURES, trainable=False)(shared(inputs)))
        return keras.Model(inputs, layers.Dense(3, activation="softmax")(hidden))


class SparseAdam(_Probe):
    """An Embedding's gradients are sparse, and each optimizer has its own code for those."""

    features = ["Embedding", "Adam"]
    strategies = ["mirrored-2", "single+dense"]

    def network(self) -> keras.Model:
        body = [layers.Embedding(40, 4), layers.Flatten(), layers.Dense(3, activation="softmax")]
        return keras.Sequential([keras.Input((FEATURES,), dtype="int32"), *body])

    def optimizer(self) -> Any:
        return keras.optimizers.Adam(0.01)

    def examples(self, count: int, seed: int) -> Any:
        x, y = blobs(count, seed)
        return np.clip(20 + 4 * x, 0, 39).astype("int32"), y
