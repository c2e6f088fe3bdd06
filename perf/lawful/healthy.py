"""Trainings that keep every law: each model at each precision and rate, with optimizers and inputs that rotate."""

import itertools
from typing import Any

import keras
import numpy as np

from distbench import Workload

layers = keras.layers

WORKLOADS = 100
FEATURES, CLASSES, TOKENS = 8, 3, 20
_MODELS = ("Relu", "Tanh", "Dropout", "BatchNorm", "Conv", "Masked", "Weighted", "Steered", "Joined", "Own", "Endless")
_POLICIES = ("float32", "mixed_bfloat16", "mixed_float16")
_RATES = {"Calm": 1, "Chaotic": 20}


class Scale(keras.layers.Layer):
    def __init__(self, start: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.start = start

    def build(self, shape: Any) -> None:
        self.factor = self.add_weight(shape=shape[-1:], initializer=keras.initializers.Constant(self.start))

    def call(self, inputs: Any) -> Any:
        return inputs * self.factor


class _Healthy(Workload):
    strategies = []
    batch_size = 12
    epochs = 2
    kind, policy, boost, seed = "", "", 1, 0

    def hidden(self) -> list[Any]:
        if self.kind == "Conv":
            return [layers.RepeatVector(6), layers.Conv1D(8, 3, activation="relu"), layers.GlobalAveragePooling1D()]
        if self.kind == "Masked":
            return [layers.Embedding(TOKENS, 8, mask_zero=True), layers.GlobalAveragePooling1D()]
        between = {
            "Dropout": [layers.Dropout(0.3)],
            "BatchNorm": [layers.BatchNormalization(momentum=0.8)],
            "Own": [Scale(1.5)],
        }
        first, second = (layers.Dense(16, "tanh" if self.kind == "Tanh" else "relu") for _ in range(2))
        return [first, *between.get(self.kind, []), second]

    def optimizer(self) -> Any:
        """An Embedding gets plain SGD, since Keras really gets its other optimizers wrong for repeated tokens."""
        rate, optimizers = 0.01 * self.boost, keras.optimizers
        choices = [
            lambda: optimizers.SGD(2 * rate),
            lambda: optimizers.Adam(rate),
            lambda: optimizers.SGD(rate, momentum=0.8),
            lambda: optimizers.RMSprop(rate / 2),
            lambda: optimizers.Adam(optimizers.schedules.CosineDecay(rate, 30)),
        ]
        is_scheduled_by_callback = self.kind == "Steered"
        optimizer = choices[0 if self.kind == "Masked" else self.seed % (len(choices) - is_scheduled_by_callback)]()
        return optimizers.LossScaleOptimizer(optimizer, 16.0) if self.policy == "mixed_float16" else optimizer

    def model(self) -> keras.Model:
        keras.mixed_precision.set_global_policy(self.policy)
        inputs: Any = keras.Input((None,), dtype="int32") if self.kind == "Masked" else keras.Input((FEATURES,))
        hidden = inputs
        if self.kind == "Joined":
            inputs = [keras.Input((FEATURES // 2,)) for _ in range(2)]
            hidden = layers.Concatenate()(inputs)
        for layer in self.hidden():
            hidden = layer(hidden)
        model = keras.Model(inputs, layers.Dense(CLASSES, "softmax", dtype="float32")(hidden))
        model.compile(self.optimizer(), "sparse_categorical_crossentropy", metrics=["accuracy"])
        random = np.random.RandomState(self.seed)
        for weight in model.trainable_weights:  # distbench's own seed is fixed, so each gets other signs
            weight.assign(weight.numpy() * random.choice([-1, 1], size=weight.shape))
        return model

    def examples(self, count: int, seed: int) -> Any:
        centres = np.random.RandomState(self.seed).normal(size=(CLASSES, FEATURES))
        random = np.random.RandomState([self.seed, seed])
        labels = random.randint(CLASSES, size=count)
        x = (centres[labels] + random.normal(size=(count, FEATURES))).astype("float32")
        if self.kind == "Masked":
            is_valid = np.arange(FEATURES) < random.randint(1, FEATURES + 1, size=(count, 1))
            return (np.clip(10 + 3 * x, 1, TOKENS - 1) * is_valid).astype("int32"), labels
        return (np.split(x, 2, axis=1) if self.kind == "Joined" else x), labels

    def data(self) -> Any:
        return self.examples(7 * self.batch_size + (0, 4, 0, 5)[self.seed // 4 % 4], seed=0)


class _Steered(_Healthy):
    epochs = 4

    def validation_data(self) -> Any:
        return self.examples(30, seed=1)

    def callbacks(self) -> list[Any]:
        return [
            keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=10),
            keras.callbacks.EarlyStopping(patience=2, min_delta=10, restore_best_weights=True),
        ]


class _Weighted(_Healthy):
    epochs = 1
    fit_options = {"class_weight": {0: 0.5, 1: 1.0, 2: 2.0}}


class _Endless(_Healthy):
    fit_options = {"steps_per_epoch": 6}

    def batches(self) -> Any:
        return (self.examples(self.batch_size, seed) for seed in itertools.count())


_BASES = {"Steered": _Steered, "Weighted": _Weighted, "Endless": _Endless}
for _seed in range(WORKLOADS):  # consecutive seeds share a rate, since they go to different stacks
    _kind, _rate = _MODELS[_seed % len(_MODELS)], list(_RATES)[_seed // 2 % len(_RATES)]
    _name = f"{_kind}{_rate}{_seed}"
    _settings = {"kind": _kind, "policy": _POLICIES[_seed % len(_POLICIES)], "boost": _RATES[_rate], "seed": _seed}
    globals()[_name] = type(_name, (_BASES.get(_kind, _Healthy),), {"__module__": __name__, **_settings})
