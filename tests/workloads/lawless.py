"""Workloads that break a law on real releases, and ones that test must_equal() and parts."""

import tempfile

import keras
import numpy as np

from distbench import Workload


class _Linear(Workload):
    strategies = []
    batch_size = 8

    def loss(self):
        return "mse"

    def model(self):
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile(keras.optimizers.Adam(0.05), self.loss())
        return model

    def data(self):
        x = np.random.RandomState(0).normal(size=(48, 4)).astype("float32")
        return x, 3 * x.sum(axis=1, keepdims=True)


class WideHuber(_Linear):
    def loss(self):
        return keras.losses.Huber(delta=4.0)

    def callbacks(self):
        self.folder = tempfile.TemporaryDirectory()
        return [keras.callbacks.ModelCheckpoint(f"{self.folder.name}/newest.keras")]


class FewTokens(_Linear):
    strategies = ["single+dense", "single+weighted"]

    def model(self):
        body = [keras.layers.Embedding(3, 2), keras.layers.Flatten(), keras.layers.Dense(1)]
        model = keras.Sequential([keras.Input((4,), dtype="int32"), *body])
        model.compile(keras.optimizers.Adam(0.05), "mse")
        return model

    def data(self):
        x = np.random.RandomState(0).randint(3, size=(48, 4)).astype("int32")
        return x, x[:, :1].astype("float32")


class ListedInputs(_Linear):
    strategies = ["single+one-batch"]

    def model(self):
        inputs = [keras.Input((2,)), keras.Input((2,))]
        model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Concatenate()(inputs)))
        model.compile("sgd", "mse")
        return model

    def data(self):
        x, y = super().data()
        return [x[:, :2], x[:, 2:]], y


class Pairs(_Linear):
    strategies = ["mirrored-2"]

    def must_equal(self, model):
        x, y = self.data()
        kernel, bias = model.get_weights()
        return {
            "the predictions": (model.predict(x, verbose=0), x @ kernel + bias),
            "the steps": (model.optimizer.iterations.numpy(), 6),
            "the absolute error": (model.evaluate(x, y, verbose=0), np.mean(np.abs(x @ kernel + bias - y))),
            "the file": FileNotFoundError("/home/someone/data/labels.txt is missing"),
        }


class Parted(_Linear):
    chosen_parts = []

    def parts(self):
        return ["Sound", "Unequal", "Crashing"]

    def model(self):
        if "Crashing" in self.chosen_parts:
            raise RuntimeError("this says nothing of its cause")
        return super().model()

    def must_equal(self, model):
        return {f"{part}: its value": (1.0, 2.0 if part == "Unequal" else 1.0) for part in self.chosen_parts}
