"""An Embedding, whose gradients are sparse and take their own path through the optimizer."""

from typing import Any

import keras
import numpy as np

from distbench import Workload

VOCABULARY = 200
LENGTH = 20


def reviews(count: int, seed: int) -> Any:
    """Made-up texts, positive when the words' hidden scores add up to more than zero."""
    scores = np.linspace(-1, 1, VOCABULARY)
    words = np.random.RandomState(seed).randint(VOCABULARY, size=(count, LENGTH)).astype("int32")
    return words, (scores[words].sum(axis=1, keepdims=True) > 0).astype("float32")


class EmbeddingRMSprop(Workload):
    features = ["Embedding", "RMSprop"]
    strategies = ["mirrored-2"]
    epochs = 2

    def model(self) -> keras.Model:
        model = keras.Sequential(
            [
                keras.Input((LENGTH,), dtype="int32"),
                keras.layers.Embedding(VOCABULARY, 16),
                keras.layers.GlobalAveragePooling1D(),
                keras.layers.Dense(1, activation="sigmoid"),
            ]
        )
        model.compile(optimizer=keras.optimizers.RMSprop(0.01), loss="binary_crossentropy", metrics=["accuracy"])
        return model

    def data(self) -> Any:
        return reviews(2048, seed=0)

    def validation_data(self) -> Any:
        return reviews(512, seed=1)
