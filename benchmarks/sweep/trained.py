"""Workloads that train a whole family in one model: on one device, under two replicas and through a reload."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import keras

from distbench import Workload

from . import branches
from .branches import BATCH, Branches
from .checks.base import replicas_of, scope_of
from .driven import _Tiny


class _Judged(Workload):
    """distbench trains the model itself, with twins and restarted steps."""

    tier = "full"
    strategies = ["mirrored-2", "single+reload"]
    batch_size = BATCH
    epochs = 2
    fit_options = {"shuffle": False}
    chosen_parts: list[str] = []
    family: type[Branches]

    def parts(self) -> list[str]:
        return self.family().parts()

    def model(self) -> keras.Model:
        return self.family(self.chosen_parts).model()

    def data(self) -> Any:
        return self.family(self.chosen_parts).data()


class AllWeightRules(_Judged):
    features = ["regularizers", "constraints"]
    family = branches.WeightRules


class LayersThatUseTheBatch(_Judged):
    features = ["BatchNormalization", "SpectralNormalization", "ActivityRegularization"]
    strategies = ["single+reload"]
    family = branches.LayersThatUseTheBatch


class _Brief(_Tiny):
    """A large model takes two steps in after_fit(), and one more after a reload in must_equal().

    With twins and restarted steps it would take ten times as many.
    """

    strategies = ["mirrored-2"]
    chosen_parts: list[str] = []
    family: Any
    """A subclass of Branches."""

    def parts(self) -> list[str]:
        return list(self.family().parts())

    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        _, results = _trained(self.family, tuple(self.chosen_parts), scope_of(model))
        return {f"{label}: the result of two steps": each for label, each in results.items()}

    def must_equal(self, model: keras.Model) -> dict[str, Any]:
        if replicas_of(model) > 1:
            return {}
        trained, _ = _trained(self.family, tuple(self.chosen_parts), scope_of(model))
        with tempfile.TemporaryDirectory() as folder:
            trained.save(path := str(Path(folder, "model.keras")))
            loaded = keras.models.load_model(path, custom_objects={"zero_loss": branches.zero_loss})
        got, expected = (self.family(self.chosen_parts).train(each, BATCH) for each in (loaded, trained))
        return {
            f"{label}: the result of a step after saving and loading": (got[label], expected[label]) for label in got
        }


@functools.cache
def _trained(family: type[Branches], parts: tuple[str, ...], scope: Any) -> tuple[keras.Model, dict[str, Any]]:
    """It is cached, since after_fit() runs several times in a process."""
    with scope():
        model = family(parts).model()
    return model, family(parts).train(model, 2 * BATCH)


class AllLosses(_Brief):
    features = ["losses"]
    family = branches.Losses


class AllMetrics(_Brief):
    features = ["metrics", "weighted_metrics"]
    family = branches.Metrics


class AllLayers(_Brief):
    features = ["layers"]
    family = branches.Layers
