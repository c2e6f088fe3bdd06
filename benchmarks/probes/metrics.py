"""Keras's metrics. Each is judged by its own name, so they can share a model."""

from typing import Any

import keras
import numpy as np

from .base import CLASSES, FEATURES, _Probe, blobs

metrics = keras.metrics


class _OneOutput(_Probe):
    activation = "sigmoid"

    def network(self) -> keras.Model:
        return keras.Sequential([keras.Input((FEATURES,)), *self.hidden(), keras.layers.Dense(1, self.activation)])

    def examples(self, count: int, seed: int) -> Any:
        x, y = blobs(count, seed)
        return x, (y[:, None] == 0).astype("float32")


class ConfusionMetrics(_OneOutput):
    features = ["AUC", "Precision", "Recall", "BinaryAccuracy", "TruePositives", "FalseNegatives"]
    tier = "quick"

    def options(self) -> dict[str, Any]:
        counts = [metrics.TruePositives(), metrics.FalseNegatives()]
        rates = [metrics.BinaryAccuracy(), metrics.Precision(), metrics.Recall(), metrics.AUC()]
        return {"loss": "binary_crossentropy", "metrics": [*counts, *rates]}


class RegressionMetrics(_OneOutput):
    features = ["RootMeanSquaredError", "LogCoshError"]
    activation = "linear"

    def options(self) -> dict[str, Any]:
        errors = [metrics.MeanAbsoluteError(), metrics.RootMeanSquaredError(), metrics.LogCoshError()]
        return {"loss": "mse", "metrics": errors}


class R2Score(_OneOutput):
    """It builds its variables at its first update, inside a replica."""

    features = ["R2Score"]
    activation = "linear"

    def options(self) -> dict[str, Any]:
        return {"loss": "mse", "metrics": [metrics.R2Score()]}


class _OneHot(_Probe):
    def examples(self, count: int, seed: int) -> Any:
        x, y = blobs(count, seed)
        return x, np.eye(CLASSES, dtype="float32")[y]


class ClassMetrics(_OneHot):
    features = ["CategoricalAccuracy", "TopKCategoricalAccuracy", "OneHotMeanIoU"]

    def options(self) -> dict[str, Any]:
        shares = [metrics.CategoricalAccuracy(), metrics.TopKCategoricalAccuracy(2), metrics.OneHotMeanIoU(CLASSES)]
        return {"loss": "categorical_crossentropy", "metrics": [*shares, metrics.CategoricalCrossentropy()]}


class F1Score(_OneHot):
    features = ["F1Score"]

    def options(self) -> dict[str, Any]:
        return {"loss": "categorical_crossentropy", "metrics": [metrics.F1Score(average="macro")]}
