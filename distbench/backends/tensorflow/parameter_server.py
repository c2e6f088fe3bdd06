"""ParameterServerStrategy in lockstep: a worker takes a whole batch, and the next step waits until it has finished.

Left to themselves, the workers would race, and no two trainings would agree.
"""

from collections.abc import Callable
from typing import Any

from distbench.backends.framework import StepFunction
from distbench.backends.tensorflow.distribution import TensorFlowDistribution
from distbench.core.strategies import Strategy


class ParameterServerDistribution(TensorFlowDistribution):
    def __init__(
        self, settings: Strategy, strategy: Any, on_a_worker: Callable[[Any, StepFunction], StepFunction]
    ) -> None:
        """`on_a_worker` is the function of that name in `strategy_code`."""
        super().__init__(settings, strategy)
        self._on_a_worker = on_a_worker

    @property
    def replicas(self) -> int:
        return self._settings.replicas

    @property
    def can_compile_whole_step(self) -> bool:
        """XLA cannot reach variables that another task holds."""
        return False

    def synchronise(self) -> None:
        """There is nothing to wait for, since every step has been waited for."""

    def distribute_dataset(self, dataset: Any) -> Any:
        """The coordinator reads each batch and sends it with the step, so that the order is that of one device."""
        return dataset

    def loop_step(self, model: Any, own_step: StepFunction | None, parts: int) -> StepFunction:
        return self._on_a_worker(self._strategy, super().loop_step(model, own_step, parts))
