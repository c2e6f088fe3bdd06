"""The kinds of input that fit() takes. Keras has an adapter for each."""

import itertools
from typing import Any

import keras
import numpy as np

from ..backends import tensorflow
from .base import CLASSES, FEATURES, _Probe, _Validated, blobs


class EndlessDataset(_Validated):
    features = ["tf.data.Dataset", "steps_per_epoch"]
    fit_options = {"steps_per_epoch": 12, "validation_steps": 3}

    def examples(self, count: int, seed: int) -> Any:
        return tensorflow("tf.data").data.Dataset.from_tensor_slices(blobs(count, seed)).shuffle(count).repeat()


class NamedInputs(_Probe):
    features = ["dict inputs"]

    def network(self) -> keras.Model:
        inputs = {name: keras.Input((FEATURES // 2,), name=name) for name in ("left", "right")}
        hidden = keras.layers.Dense(16, activation="tanh")(keras.layers.Concatenate()(list(inputs.values())))
        return keras.Model(inputs, keras.layers.Dense(CLASSES, activation="softmax")(hidden))

    def examples(self, count: int, seed: int) -> Any:
        x, y = blobs(count, seed)
        return {"left": x[:, : FEATURES // 2].astype("float64"), "right": x[:, FEATURES // 2 :]}, y.astype("int64")


class Batched(getattr(keras.utils, "PyDataset", keras.utils.Sequence)):  # type: ignore[misc]
    def __init__(self, examples: Any, size: int) -> None:
        super().__init__()
        x, y = examples
        self.parts = [(x[at : at + size], y[at : at + size]) for at in range(0, len(x), size)]

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: int) -> Any:
        return self.parts[index]


class FromPyDataset(_Probe):
    features = ["PyDataset"]
    epochs = 2

    def batches(self) -> Any:
        return Batched(self.data(), self.batch_size)

    def validation_batches(self) -> Any:
        return Batched(blobs(64, seed=1), self.batch_size)


class FromGenerator(_Probe):
    features = ["steps_per_epoch"]
    epochs = 2
    fit_options = {"steps_per_epoch": 12}

    def batches(self) -> Any:
        for seed in itertools.count():
            yield blobs(self.batch_size, seed + 2)


class GeneratorToKeras(_Probe):
    """distbench draws batches() itself. Here Keras gets the generators."""

    features = ["generator input"]

    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        batches = [blobs(self.batch_size, seed) for seed in range(2, 10)]
        predictions = model.predict(((x,) for x, _ in batches), verbose=0)
        losses = []
        note = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: losses.append(logs["loss"]))
        model.fit((batch for batch in batches), shuffle=False, callbacks=[note], verbose=0)
        return {"predictions": predictions, "the loss at each step": losses}


class VariableLength(_Probe):
    """Each batch has its own sequence length."""

    features = ["variable-length batches"]

    def network(self) -> keras.Model:
        body = [*self.hidden(), keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(CLASSES, "softmax")]
        return keras.Sequential([keras.Input((None, FEATURES)), *body])

    def batches(self) -> Any:
        for index, (x, y) in enumerate(Batched(self.data(), self.batch_size).parts):
            yield np.repeat(x[:, None], 1 + index % 3, axis=1), y


class StringInput(_Probe):
    """The model gets raw words, and looks them up itself."""

    features = ["string input"]
    words = ["below", "near", "above"]

    def network(self) -> keras.Model:
        inputs = keras.Input((FEATURES,), dtype="string")
        ids = keras.layers.StringLookup(vocabulary=self.words)(inputs)
        vectors = keras.layers.Flatten()(keras.layers.Embedding(len(self.words) + 1, 4)(ids))
        return keras.Model(inputs, keras.layers.Dense(CLASSES, activation="softmax")(vectors))

    def examples(self, count: int, seed: int) -> Any:
        x, y = blobs(count, seed)
        tf = tensorflow("the string tensor")
        words = tf.gather(self.words, (x > -0.5).astype("int32") + (x > 0.5))
        return tf.data.Dataset.from_tensor_slices((words, y))
