"""Workloads that hold each member to its formula or its docs, in must_equal().

after_fit() returns what Keras computed, for other stacks.
"""

import re
import traceback
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from distbench import Skip, Workload

from .checks import callbacks, inputs, layers, losses, metrics, optimizers, own_code, randomness, saving, structures
from .checks.base import Check, Pair, replicas_of, scope_of
from .examples import normal

# Keras says so when it declines an argument on one backend or with one kind of input, and TensorFlow names a layout
# when it has no kernel for channels_first. That is a limit, not a fault.
_DECLINED = re.compile("is currently supported|is not supported for|not supported in conjunction|NHWC|NDHWC")

# after_fit() runs several times in a process, and must_equal() after it. No check depends on the trained weights.
_results: dict[tuple[str, str], Pair | Exception] = {}


class _Tiny(Workload):
    """It trains the smallest model that distbench can. Its subject is in after_fit() and must_equal()."""

    tier = "full"
    strategies = []
    batch_size = 4

    def model(self) -> keras.Model:
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.1), "mse")
        return model

    def data(self) -> Any:
        x = normal(8 * self.batch_size, 2)
        return x, x.sum(1, keepdims=True)


class _Driven(_Tiny):
    def result(self, check: Check) -> Pair | Exception:
        key = type(self).__name__, check.name
        if key not in _results:
            try:
                _results[key] = check.run()
            except Skip:
                raise
            except Exception as error:  # one member's crash must not hide the others
                print(f"{check.name}\n{traceback.format_exc()}")
                _results[key] = error
        return _results[key]

    def pairs(self, checks: Iterable[Check]) -> dict[str, Pair | Exception]:
        pairs: dict[str, Pair | Exception] = {}
        for check in checks:
            result = self.result(check)
            if not isinstance(result, Exception):
                pairs |= {} if result[1] is None else {check.name: result}
            elif not _DECLINED.search(str(result)):
                pairs[check.name] = result
        return pairs


class _OnOneDevice(_Driven):
    chosen_parts: list[str] = []

    def checks(self) -> Iterable[Check]:
        raise NotImplementedError

    def parts(self) -> list[str]:
        return list(dict.fromkeys(each.part for each in self.checks()))

    def must_equal(self, model: keras.Model) -> dict[str, Any]:
        return self.pairs(each for each in self.checks() if each.part in self.chosen_parts)


class _AcrossStacks(_OnOneDevice):
    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        kept = (each for each in self.checks() if each.across_stacks and each.part in self.chosen_parts)
        results = {each.name: self.result(each) for each in kept}
        return {name: result[0] for name, result in results.items() if not isinstance(result, Exception)}


class LossFormulas(_AcrossStacks):
    features = ["losses", "regularizers", "constraints"]

    def checks(self) -> Iterable[Check]:
        return losses.checks()


class MetricFormulas(_AcrossStacks):
    features = ["metrics"]

    def checks(self) -> Iterable[Check]:
        return metrics.checks()


class OptimizerFormulas(_AcrossStacks):
    features = ["optimizers", "LearningRateSchedule"]

    def checks(self) -> Iterable[Check]:
        return optimizers.checks()


class EmbeddingUpdates(_AcrossStacks):
    features = ["Embedding", "sparse gradients"]

    def checks(self) -> Iterable[Check]:
        return optimizers.sparse_checks()


class LayerFormulas(_AcrossStacks):
    features = ["layers"]

    def checks(self) -> Iterable[Check]:
        return layers.checks()


class CallbackEffects(_AcrossStacks):
    features = ["callbacks"]

    def checks(self) -> Iterable[Check]:
        return [*callbacks.checks(), *callbacks.checks_of_logs()]


class InputKinds(_AcrossStacks):
    features = ["data adapters"]

    def checks(self) -> Iterable[Check]:
        return inputs.checks()


class ModelStructures(_OnOneDevice):
    features = ["several inputs and outputs"]

    def checks(self) -> Iterable[Check]:
        return structures.checks()


class OwnCode(_OnOneDevice):
    features = ["custom layers"]

    def checks(self) -> Iterable[Check]:
        return own_code.checks()


class SavedState(_OnOneDevice):
    features = ["saving"]

    def checks(self) -> Iterable[Check]:
        return saving.checks()


class RandomLayers(_OnOneDevice):
    features = ["random layers"]

    def checks(self) -> Iterable[Check]:
        return randomness.checks(self.chosen_parts or None)


class RandomLayersOnReplicas(_Driven):
    """It has no parts, since these layers all get their seeds in one way."""

    features = ["Dropout", "GaussianNoise"]
    strategies = ["mirrored-2"]

    def must_equal(self, model: keras.Model) -> dict[str, Any]:
        return self.pairs(randomness.checks_on_replicas(scope_of(model))) if replicas_of(model) > 1 else {}


class FittingOnReplicas(_OnOneDevice):
    """What cannot share one model with its kind. Other workloads run the same checks on one device."""

    features = ["optimizers", "LearningRateSchedule", "callbacks", "data adapters"]
    strategies = ["mirrored-2"]
    scope: Any = None

    def checks(self) -> Iterable[Check]:
        return [each for family in (optimizers, callbacks, inputs) for each in family.checks_on_replicas(self.scope)]

    def must_equal(self, model: keras.Model) -> dict[str, Any]:
        if replicas_of(model) == 1:
            return {}
        self.scope = scope_of(model)
        # A fault of all training would otherwise be blamed on each part.
        plain = self.pairs([inputs.plain_training(self.scope)])
        is_sound = all(isinstance(each, tuple) and np.allclose(each[0], each[1], atol=1e-4) for each in plain.values())
        return plain | (super().must_equal(model) if is_sound else {})
