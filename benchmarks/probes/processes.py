"""What several processes must do in step: read their input, and gather their predictions."""

from typing import Any

import keras

from .base import _Probe, blobs
from .inputs import Batched


class _OnWorkers(_Probe):
    strategies = ["multiworker-2"]
    stall_timeout = 15


class OddBatchCount(_OnWorkers):
    """The processes cannot take the same number of whole batches."""

    features = ["PyDataset", "a number of batches that the workers do not divide"]
    epochs = 4

    def batches(self) -> Any:
        return Batched(blobs(3 * self.batch_size, seed=0), self.batch_size)


class PredictOnWorkers(_OnWorkers):
    features = ["predict"]

    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        return {"predictions": model.predict(blobs(32, seed=2)[0], batch_size=16, verbose=0)}
