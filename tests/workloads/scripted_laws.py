"""Workloads for the scripts that `distbench repro` writes for laws, pairs and parts."""

import keras
import numpy as np

from distbench import Workload


@keras.utils.register_keras_serializable()
class Shifted(keras.layers.Layer):
    def __init__(self, shift=0.0, **options):
        super().__init__(**options)
        self.shift = shift

    def call(self, x):
        return x + self.shift

    def get_config(self):
        return {"name": self.name}  # `shift` is forgotten


class Tokens(Workload):
    """Every law applies to it."""

    batch_size = 8
    epochs = 2
    fit_options = {"class_weight": {0: 0.5, 1: 2.0}}
    shift = 0.0

    def model(self):
        layers = keras.layers
        body = [layers.Embedding(6, 3, mask_zero=True), layers.GlobalAveragePooling1D(), Shifted(self.shift)]
        model = keras.Sequential([keras.Input((None,), dtype="int32"), *body, layers.Dense(2, "softmax")])
        model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
        return model

    def data(self):
        x = np.random.RandomState(0).randint(1, 6, (32, 4)).astype("int32")
        return x, x[:, 0] % 2

    def validation_data(self):
        return tuple(each[:16] for each in self.data())

    def callbacks(self):
        return [keras.callbacks.ReduceLROnPlateau("loss", patience=1, min_delta=10)]


class Forgetful(Tokens):
    shift = 0.5


class Pairs(Tokens):
    chosen_parts = []

    def parts(self):
        return ["right", "wrong"]

    def must_equal(self, model):
        total = model.predict_on_batch(self.data()[0][:8]).sum(axis=1)
        return {f"{part}: the sum": (total, {"right": 1.0, "wrong": 1.1}[part]) for part in self.chosen_parts}
