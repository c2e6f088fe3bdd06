"""A TensorFlow strategy, as `distbench.runtime` sees it."""

import contextlib
from typing import Any

import tensorflow as tf

from distbench.backends.framework import Distribution, StepFunction
from distbench.backends.tensorflow import custom_loop, split_step
from distbench.core.strategies import MULTIWORKER, TPU, XLA, XLA_GRAD, Strategy


class TensorFlowDistribution(Distribution):
    def __init__(self, settings: Strategy, strategy: Any) -> None:
        """`settings` come from the case's name, and `strategy` is the tf.distribute.Strategy that was built for it."""
        self._settings = settings
        self._strategy = strategy

    @property
    def replicas(self) -> int:
        return int(self._strategy.num_replicas_in_sync)

    @property
    def can_compile_whole_step(self) -> bool:
        """Whether XLA can compile a step together with its all-reduce.

        Replicas usually pause in mid-step to combine their gradients (a merge call), which XLA cannot compile. Only the
        all-reduce of NCCL and of a TPU needs no such pause.
        """
        if self.replicas == 1 or isinstance(self._strategy, tf.distribute.TPUStrategy):
            return True
        on_gpus = all("GPU" in name for name in self._strategy.extended.worker_devices)
        return on_gpus and not isinstance(self._strategy, tf.distribute.experimental.CentralStorageStrategy)

    def scope(self) -> Any:
        is_default = self._strategy is tf.distribute.get_strategy()
        return contextlib.nullcontext() if is_default else self._strategy.scope()

    def holds(self, model: Any) -> bool:
        return model.distribute_strategy is self._strategy

    @property
    def traces_of_a_step(self) -> int:
        return self.replicas // self._settings.workers

    def synchronise(self) -> None:
        if self._settings.kind != MULTIWORKER:
            tf.test.experimental.sync_devices()
            return
        # sync_devices() would also try the other workers' devices, which this process cannot reach.
        for name in self._strategy.extended.worker_devices:
            with tf.device(name):
                tf.raw_ops.SyncDevice()

    def on_any_worker(self, flag: bool) -> bool:
        value = self._strategy.experimental_distribute_values_from_function(lambda _: tf.constant(float(flag)))
        return bool(self._strategy.reduce("SUM", value, axis=None) > 0)

    def distribute_dataset(self, dataset: Any) -> Any:
        return self._strategy.experimental_distribute_dataset(dataset)

    def loop_step(self, model: Any, own_step: StepFunction | None, parts: int) -> StepFunction:
        compiled = self._settings.xla == XLA and self._settings.kind != TPU  # a TPU compiles every step
        if own_step:
            if parts > 1:
                return split_step.SplitStep(model, own_step, parts, add_figures=True)
            return custom_loop.distributed(self._strategy, own_step, compiled=compiled)
        with self.scope():
            step = custom_loop.StandardStep(model, compile_gradients=self._settings.xla == XLA_GRAD)
        if parts > 1:
            in_parts = tf.function(step.in_parts)
            return lambda batch: in_parts(split_step.parts_of(batch, parts))
        return custom_loop.distributed(self._strategy, step, compiled=compiled)

    def split_batches(self, model: Any, parts: int, *, training: bool) -> None:
        split_step.split_keras_steps(model, parts, training=training)
