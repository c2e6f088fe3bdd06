"""What only a law can test. The other laws are among the strategies of the probes whose features they concern."""

from typing import Any

import keras
import numpy as np

from .base import CLASSES, _Probe

layers = keras.layers


class PaddedSequences(_Probe):
    """Sequences of unequal lengths, whose padding every layer is documented to ignore."""

    features = ["mask_zero", "Bidirectional", "GlobalAveragePooling1D"]
    strategies = ["single+padded"]
    train_examples = 96

    def network(self) -> keras.Model:
        body = [layers.Bidirectional(layers.SimpleRNN(4, return_sequences=True)), layers.GlobalAveragePooling1D()]
        embedding, head = layers.Embedding(20, 4, mask_zero=True), layers.Dense(CLASSES, activation="softmax")
        return keras.Sequential([keras.Input((None,), dtype="int32"), embedding, *body, head])

    def examples(self, count: int, seed: int) -> Any:
        random = np.random.RandomState(seed)
        words = random.randint(1, 20, size=(count, 5)) * (np.arange(5) < random.randint(1, 6, size=(count, 1)))
        return words.astype("int32"), (words[:, 0] % CLASSES).astype("int32")
