"""What is done with a trained model: evaluate(), predict(), single batches, saving and reloading."""

from typing import Any

import keras
import numpy as np

from ..checkpoints import reload_and_resume
from .base import _Probe, blobs


class Predict(_Probe):
    features = ["predict"]
    tier = "quick"

    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        x, _ = blobs(41, seed=2)
        return {
            "predictions": model.predict(x[:32], batch_size=16, verbose=0),
            "predictions with a short last batch": model.predict(x, batch_size=16, verbose=0),
            "predictions with a last batch of one": model.predict(x, batch_size=20, verbose=0),
            "predictions of two steps": model.predict(x, batch_size=8, steps=2, verbose=0),
        }


class Evaluate(_Probe):
    features = ["evaluate with options"]

    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        x, y = blobs(43, seed=2)
        weights = np.linspace(0, 2, 32, dtype="float32")
        return {
            "figures with a short last batch": model.evaluate(x, y, batch_size=16, verbose=0),
            "figures with sample weights": model.evaluate(x[:32], y[:32], 16, sample_weight=weights, verbose=0),
            "figures of two steps": model.evaluate(x, y, batch_size=8, steps=2, verbose=0),
        }


class SingleBatches(_Probe):
    features = ["predict_on_batch"]

    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        x, y = blobs(16, seed=2)
        before = model.get_weights()[0]
        outputs = {"predict_on_batch()": model.predict_on_batch(x)}
        model.train_on_batch(x, y)
        return outputs | {"the update of train_on_batch()": model.get_weights()[0] - before}


class OneBatchOfSeveralSteps(_Probe):
    """However many steps fit() takes at once, train_on_batch() takes one."""

    features = ["train_on_batch with steps_per_execution"]
    strategies = []

    def options(self) -> dict[str, Any]:
        return {"steps_per_execution": 2}

    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        before = model.optimizer.iterations.numpy()
        model.train_on_batch(*blobs(8, seed=2))
        return {"the steps of train_on_batch()": model.optimizer.iterations.numpy() - before}


class Checkpoint(_Probe):
    features = ["load_model"]
    strategies = ["mirrored-2", "sharded-2x2"]

    def optimizer(self) -> Any:
        return keras.optimizers.Adam(0.01)

    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        x, y = blobs(64, seed=2)
        return reload_and_resume(model, x, y, self.batch_size)
