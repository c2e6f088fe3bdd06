"""The options of compile() and fit(), and the callbacks that steer training."""

from typing import Any

import keras
import numpy as np

from .base import _Probe, _Validated, blobs


class StepsPerExecution(_Probe):
    features = ["steps_per_execution"]
    tier = "quick"

    def options(self) -> dict[str, Any]:
        return {"steps_per_execution": 3}


class Eager(_Probe):
    features = ["run_eagerly"]
    train_examples = 64

    def options(self) -> dict[str, Any]:
        return {"run_eagerly": True}


class LastBatchOfOne(_Probe):
    """One replica gets nothing."""

    features = ["partial last batch"]
    tier = "quick"
    train_examples = 257


class UnevenShares(_Probe):
    """Every batch gives the last replica less than the others."""

    features = ["indivisible batch_size"]
    strategies = ["mirrored-3"]


class SampleWeights(_Validated):
    features = ["sample_weight", "weighted_metrics"]
    strategies = ["mirrored-2", "single+by-batch", "single+one-batch", "single+py-dataset"]

    def options(self) -> dict[str, Any]:
        return {"weighted_metrics": [keras.metrics.SparseCategoricalAccuracy(name="weighted_accuracy")]}

    def examples(self, count: int, seed: int) -> Any:
        return *blobs(count, seed), np.random.RandomState(seed).uniform(0, 2, count).astype("float32")


class ClassWeights(_Probe):
    features = ["class_weight"]
    strategies = ["mirrored-2", "single+weighted"]
    fit_options = {"class_weight": {0: 0.5, 1: 1.0, 2: 3.0}}


class ValidationOptions(_Probe):
    features = ["validation_split", "validation_freq", "initial_epoch"]
    strategies = ["mirrored-2", "single+counted"]
    epochs = 5
    fit_options = {"initial_epoch": 1, "validation_split": 0.25, "validation_freq": 2, "validation_batch_size": 8}


class SteeringCallbacks(_Validated):
    """No epoch improves by as much as they ask for, so each of them acts."""

    features = ["EarlyStopping", "ReduceLROnPlateau", "LearningRateScheduler", "TerminateOnNaN"]
    epochs = 6

    def callbacks(self) -> list[Any]:
        return [
            keras.callbacks.LearningRateScheduler(lambda epoch, rate: 0.9 * rate),
            keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=10),
            keras.callbacks.EarlyStopping(patience=3, min_delta=10, restore_best_weights=True),
            keras.callbacks.TerminateOnNaN(),
        ]
