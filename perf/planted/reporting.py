"""Faults that leave the weights right."""

from typing import Any

import keras
import numpy as np
from keras import ops

from .base import _Training, backend


class _Logs(_Training):
    """Changes the figures that fit() or evaluate() reports."""

    training = False

    def altered(self, logs: dict[str, Any], *, training: bool) -> dict[str, Any]:
        raise NotImplementedError

    def plant(self, model: keras.Model) -> None:
        result = model.get_metrics_result
        model.get_metrics_result = lambda: self.altered(result(), training=self.training)
        fit = model.fit

        def noted_fit(*args: Any, **kwargs: Any) -> Any:
            self.training = True
            history = fit(*args, **kwargs)
            self.training = False
            return history

        model.fit = noted_fit


class WrongMetric(_Logs):
    def altered(self, logs: dict[str, Any], *, training: bool) -> dict[str, Any]:
        return logs | {"accuracy": 0.97 * logs["accuracy"]} if training else logs


class MissingMetric(_Logs):
    def altered(self, logs: dict[str, Any], *, training: bool) -> dict[str, Any]:
        return {"loss": logs["loss"]}


class EvaluatedLossOff(_Logs):
    def altered(self, logs: dict[str, Any], *, training: bool) -> dict[str, Any]:
        return logs if training else logs | {"loss": 1.01 * logs["loss"]}


class _Tracker(_Training):
    def altered(self, value: Any, weight: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def plant(self, model: keras.Model) -> None:
        tracker = model.metrics[0]
        update = tracker.update_state
        tracker.update_state = lambda value, sample_weight=1: update(
            *self.altered(value, ops.cast(sample_weight, "float32"))
        )


class LossOfTheFirstReplica(_Training):
    def plant(self, model: keras.Model) -> None:
        backend.track_loss_of_first_replica(model)


class LossSummed(_Tracker):
    def altered(self, value: Any, weight: Any) -> tuple[Any, Any]:
        return 2 * value, weight


class LossNotANumber(_Tracker):
    def altered(self, value: Any, weight: Any) -> tuple[Any, Any]:
        return value * np.nan, weight


class MetricsNeverReset(_Training):
    epochs = 2
    steps = 24

    def plant(self, model: keras.Model) -> None:
        model.reset_metrics = lambda: None


class PredictionsOutOfOrder(_Training):
    def plant(self, model: keras.Model) -> None:
        backend.change_predictions(model, lambda own: backend.where(backend.replica() == 1, own[::-1], own))

    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        return {"predictions": model.predict(self.data()[0][:32], batch_size=16, verbose=0)}
