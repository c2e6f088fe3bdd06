"""Small workloads on JAX, for standalone scripts and for runs across nodes."""

import json
from pathlib import Path

import jax
import keras
import numpy as np

from distbench import Workload


def blobs(count):
    random = np.random.RandomState(0)
    return random.normal(size=(count, 8)).astype("float32"), random.randint(4, size=count)


class Tiny(Workload):
    strategies = ["multiworker-2"]
    batch_size = 16

    def model(self):
        model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(4, activation="softmax", name="out")])
        model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
        return model

    def data(self):
        return blobs(48)


class Placed(Tiny):
    """Each process of several notes its index in the folder in which it runs."""

    def model(self):
        if jax.process_count() > 1:
            with Path("places").open("a") as file:
                file.write(json.dumps({"worker": jax.process_index()}) + "\n")
        return super().model()


class PartialKey(Tiny):
    strategies = ["sharded-1x2"]
    layout = {"out.*kernel": (None, "model")}


class ThreeBatches(keras.utils.PyDataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return blobs(16)


class Uneven(Tiny):
    stall_timeout = 5

    def batches(self):
        return ThreeBatches()
