"""A user's workloads. Python 3.11 and 3.12 write the f-string back with different quotes."""

import keras

from distbench import Workload

from .shared import blobs

SETTINGS = {"width": 8}


class Classifier(Workload):
    batch_size = 16

    def model(self):
        hidden = keras.layers.Dense(SETTINGS["width"], activation="tanh", name=f"hidden_{SETTINGS['width']}")
        model = keras.Sequential([keras.Input((4,)), hidden, keras.layers.Dense(3, activation="softmax")])
        model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    def data(self):
        return blobs(128)


class Picky(Classifier):
    strategies = []

    def model(self):
        if keras.__version__ != "3.10.0":
            raise ValueError("this model needs Keras 3.10.0")
        return super().model()
