"""The law `accumulate`: a batch in equal parts whose gradients are accumulated must train like the whole batch."""

from dataclasses import replace
from typing import Any

import keras

from distbench.backends import keras_compat
from distbench.backends.arrays import equal_part, leaves, map_arrays
from distbench.core.errors import Skip
from distbench.runtime.laws import conditions
from distbench.runtime.laws.plain import PlainRun
from distbench.runtime.training.data import Input, as_batches
from distbench.runtime.training.state import ADDED_ACCUMULATION

_PARTS = 2


class Accumulate(PlainRun):
    batches_per_step = _PARTS

    def require(self, model: Any) -> None:
        trainer, optimizer = self.trainer, model.optimizer
        if not hasattr(optimizer, "gradient_accumulation_steps"):
            raise Skip("this optimizer has no `gradient_accumulation_steps`")
        if optimizer.gradient_accumulation_steps or optimizer.built:
            raise Skip("the optimizer accumulates gradients already, or was built by the workload")
        if hasattr(optimizer, "inner_optimizer"):
            raise Skip("a loss scale is adjusted after each part of a batch, by design")
        if keras_compat.has_schedule(optimizer):
            raise Skip("a learning rate schedule counts each part of a batch as a step, as Keras's docs say")
        if optimizer.use_ema:
            raise Skip("Keras's docs do not say whether the moving average of `use_ema` follows each part of a batch")
        stepping = (keras.layers.BatchNormalization, keras.layers.SpectralNormalization)
        for layer in keras_compat.layers(model):
            if (isinstance(layer, stepping) and layer.trainable) or getattr(layer, "stateful", False):
                raise Skip(f"`{type(layer).__name__}` updates its state with each part of a batch, by design")
        conditions.require_single_steps(model)
        conditions.require_no_own_batch_hooks(trainer)
        self.require_whole_epochs()
        for batch in as_batches(trainer.unshuffled_data.train, trainer.workload.batch_size).batches:
            if (size := len(leaves(batch)[0])) % _PARTS:
                raise Skip(f"a batch of {size} has no {_PARTS} equal parts")
        conditions.require_mean_over_examples(trainer, model)

    def change_model(self, model: Any) -> Any:
        model.optimizer.gradient_accumulation_steps = vars(model.optimizer)[ADDED_ACCUMULATION] = _PARTS
        return model

    def change_input(self, source: Input, batch_size: int, *, training: bool) -> tuple[Input, int]:
        if not training:
            return source, batch_size
        whole = as_batches(source, batch_size)
        parts = tuple(_part(batch, index) for batch in whole.batches for index in range(_PARTS))
        return replace(whole, batches=parts), batch_size // _PARTS

    def fit(self, model: Any, options: dict[str, Any], callbacks: list[Any]) -> None:
        if steps := options.get("steps_per_epoch"):
            options = options | {"steps_per_epoch": steps * _PARTS}
        super().fit(model, options, callbacks)


def _part(batch: Any, index: int) -> Any:
    return map_arrays(lambda array: equal_part(array, index, _PARTS), batch)
