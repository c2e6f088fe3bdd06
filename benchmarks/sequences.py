"""A transformer and an LSTM, on made-up texts."""

from typing import Any

import keras
import numpy as np

from distbench import Workload

layers = keras.layers


class _Texts(Workload):
    """A text is positive when its first half's words score higher than its second half's, so order matters."""

    tier = "full"
    vocabulary, length, width = 50, 12, 16
    train_examples = 1024

    def encode(self, embedded: Any) -> Any:
        raise NotImplementedError

    def model(self) -> keras.Model:
        words = keras.Input((self.length,), dtype="int32")
        encoded = self.encode(layers.Embedding(self.vocabulary, self.width)(words))
        model = keras.Model(words, layers.Dense(1, activation="sigmoid", dtype="float32")(encoded))
        model.compile(keras.optimizers.Adam(0.16 / self.width), "binary_crossentropy", metrics=["accuracy"])
        return model

    def texts(self, count: int, seed: int) -> Any:
        words = np.random.RandomState(seed).randint(self.vocabulary, size=(count, self.length)).astype("int32")
        first, second = np.split(words, 2, axis=1)
        return words, (first.sum(axis=1) > second.sum(axis=1))[:, None].astype("float32")

    def data(self) -> Any:
        return self.texts(self.train_examples, seed=0)

    def validation_data(self) -> Any:
        return self.texts(256, seed=1)


class Positions(keras.layers.Layer):
    def build(self, shape: Any) -> None:
        self.table = self.add_weight(name="table", shape=tuple(shape[1:]), initializer="random_normal")

    def call(self, inputs: Any) -> Any:
        return inputs + self.table


class Transformer(_Texts):
    features = ["MultiHeadAttention"]
    strategies = ["mirrored-2", "mirrored-2+xla-grad", "sharded-2x2"]
    epochs = 4
    blocks, heads = 1, 2

    def encode(self, embedded: Any) -> Any:
        hidden = Positions()(embedded)
        for _ in range(self.blocks):
            attended = layers.MultiHeadAttention(self.heads, self.width // self.heads)(hidden, hidden)
            hidden = layers.LayerNormalization()(hidden + layers.Dropout(0.1)(attended))
            widened = layers.Dense(4 * self.width, activation="gelu")(hidden)
            hidden = layers.LayerNormalization()(hidden + layers.Dense(self.width)(widened))
        return layers.GlobalAveragePooling1D()(hidden)


class LSTM(_Texts):
    features = ["LSTM"]

    def encode(self, embedded: Any) -> Any:
        return layers.LSTM(self.width)(embedded)


class TransformerLarge(Transformer):
    tier = "large"
    strategies = [
        "mirrored-2+gpu",
        "mirrored-2+nccl+bf16",
        "mirrored-2+gpu+fp16",
        "multiworker-2+nccl+xla+loop",
        "sharded-2x2+gpu+bf16",
        "tpu",
    ]
    batch_size = 64
    epochs = 1
    vocabulary, length, width = 30_000, 128, 768
    blocks, heads = 12, 12
    train_examples = 6400


class LSTMLarge(LSTM):
    tier = "large"
    strategies = ["mirrored-2+gpu", "tpu"]
    batch_size = 128
    vocabulary, length, width = 30_000, 200, 512
    train_examples = 12_800
