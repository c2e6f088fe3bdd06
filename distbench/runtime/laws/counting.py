"""The law `counted`: fit() must call each hook, and step the optimizer, as often as its arguments say."""

import math
from collections import Counter
from typing import Any

import keras

from distbench.runtime.fidelity.equalities import compare
from distbench.runtime.laws import conditions
from distbench.runtime.laws.by_batch import is_validated
from distbench.runtime.laws.plain import PlainRun
from distbench.runtime.training.data import Input
from distbench.runtime.training.examples import Examples

_STAGES = ("train", "epoch", "train_batch", "test", "test_batch")


class Counted(PlainRun):
    def require(self, model: Any) -> None:
        conditions.require_single_steps(model)
        conditions.require_keras_steps(model)
        conditions.require_no_own_batch_hooks(self.trainer)
        self.require_whole_epochs()

    def fit(self, model: Any, options: dict[str, Any], callbacks: list[Any]) -> None:
        if self.equalities:  # only the first training is a whole one
            super().fit(model, options, callbacks)
            return
        calls: Counter[str] = Counter()
        counter = keras.callbacks.Callback()
        for hook in (f"on_{stage}_{edge}" for stage in _STAGES for edge in ("begin", "end")):
            setattr(counter, hook, lambda *args, hook=hook, **kwargs: calls.update([hook]))
        before = int(model.optimizer.iterations.numpy())
        super().fit(model, options, [*callbacks, counter])
        expected = self._expected_calls(options, calls["on_epoch_end"] if model.stop_training else None)
        pairs = {
            f"the number of calls of `on_{stage}_{edge}`": (calls[f"on_{stage}_{edge}"], count)
            for stage, count in expected.items()
            for edge in ("begin", "end")
        }
        optimizer = model.optimizer
        if not (hasattr(optimizer, "inner_optimizer") or getattr(optimizer, "gradient_accumulation_steps", None)):
            pairs["`optimizer.iterations`"] = int(optimizer.iterations.numpy()), before + expected["train_batch"]
        self.equalities = tuple(compare(name, *pair) for name, pair in pairs.items())

    def _expected_calls(self, options: dict[str, Any], stopped_after: int | None) -> dict[str, int]:
        """How often each stage must begin and end. `stopped_after` counts the epochs if a callback ended training."""
        data, batch_size = self.trainer.unshuffled_data, self.trainer.workload.batch_size
        epochs = range(options.get("initial_epoch", 0), options["epochs"])[:stopped_after]
        steps = options.get("steps_per_epoch") or _batch_count(data.train, batch_size)
        counts = {"train": 1, "epoch": len(epochs), "train_batch": len(epochs) * steps, "test": 0, "test_batch": 0}
        if data.validation and "validation_data" in options:
            batches = _batch_count(data.validation, options.get("validation_batch_size") or batch_size)
            counts["test"] = sum(is_validated(epoch, options) for epoch in epochs)
            counts["test_batch"] = counts["test"] * min(options.get("validation_steps") or batches, batches)
        return counts


def _batch_count(source: Input, batch_size: int) -> int:
    return math.ceil(len(source) / batch_size) if isinstance(source, Examples) else len(source.batches)
