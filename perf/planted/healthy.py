"""Trainings with nothing planted: each model at each precision and rate, over several seeds."""

import itertools
from typing import Any

import keras
import numpy as np

from .base import ON_JAX, _Masked, _Training

layers = keras.layers

WORKLOADS = 50
_MODELS: tuple[str, ...] = ("Relu", "Tanh", "Dropout", "Conv", "Masked")
_PRECISIONS = ("", "+bf16", "+fp16")
_RATES = {"Calm": 1, "Chaotic": 30}
# Those in a row share a reference, which is half the cost.
_STRATEGIES: tuple[tuple[str, ...], ...] = (
    ("mirrored-2", "mirrored-3", "mirrored-4", "single+xla"),
    ("mirrored-2+loop", "mirrored-3+loop", "multiworker-2+loop", "mirrored-2+xla-grad"),
)
if ON_JAX:
    # Only on JAX is BatchNormalization compared as written. Each model runs once at each precision and rate.
    _MODELS += ("BatchNorm",)
    WORKLOADS = len(_MODELS) * len(_PRECISIONS) * len(_RATES)
    _STRATEGIES = (("mirrored-2", "mirrored-4", "sharded-2x2"), ("mirrored-3", "sharded-1x2", "multiworker-2"))


class _Healthy(_Training):
    batch_size = 24
    kind, precision, boost = "", "", 1

    def hidden(self) -> list[Any]:
        if self.kind == "Conv":
            convolutions = [layers.Conv1D(8, 3, activation="relu"), layers.LayerNormalization(), layers.Conv1D(8, 3)]
            return [layers.RepeatVector(32), *convolutions, layers.GlobalAveragePooling1D()]  # it has long sums
        activation = "tanh" if self.kind == "Tanh" else "relu"
        dense = [layers.Dense(32, activation=activation) for _ in range(3)]
        if self.kind == "BatchNorm":
            return [dense[0], layers.BatchNormalization(), dense[1], layers.BatchNormalization(), layers.Dropout(0.1)]
        # Normalising keeps float16 from overflowing on one replica, which Keras 3 really gets wrong.
        body = [dense[0], dense[1], layers.LayerNormalization(), dense[2]]
        return [*body, layers.Dropout(0.3)] if self.kind == "Dropout" else body

    def optimizer(self) -> Any:
        sgd = self.seed % 7 < 3
        optimizer = keras.optimizers.SGD(0.02 * self.boost) if sgd else keras.optimizers.Adam(0.01 * self.boost)
        if self.precision == "+fp16":
            return keras.mixed_precision.LossScaleOptimizer(optimizer, initial_scale=16.0)
        return optimizer

    def model(self) -> keras.Model:
        model = super().model()
        random = np.random.RandomState(self.seed)
        for weight in model.trainable_weights:  # distbench's own seed is fixed, so each gets other signs
            weight.assign(weight.numpy() * random.choice([-1, 1], size=weight.shape))
        return model


_KINDS = list(itertools.product(_MODELS, _PRECISIONS, _RATES))
for _seed in range(WORKLOADS):
    _kind, _precision, _rate = _KINDS[_seed % len(_KINDS)]
    _name = f"{_kind}{_rate}{_seed}"
    _strategies = [
        each + _precision
        for each in _STRATEGIES[(_seed + _seed // len(_RATES) + _seed // len(_KINDS)) % len(_STRATEGIES)]
    ]
    _settings = {"kind": _kind, "precision": _precision, "boost": _RATES[_rate], "seed": _seed}
    _bases = (_Healthy, _Masked) if _kind == "Masked" else (_Healthy,)
    globals()[_name] = type(_name, _bases, {"__module__": __name__, "strategies": _strategies, **_settings})
