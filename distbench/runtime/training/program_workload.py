"""The base of the workloads that distbench makes from a user's script or saved model."""

import abc
from typing import Any

from distbench.backends.framework import Distribution
from distbench.runtime.training.data import Data
from distbench.workload import Workload


class ProgramWorkload(Workload):
    """It gives the trainer more than a user's class can. So `model` and `data` are never called."""

    not_tested: tuple[str, ...] = ()
    """Sentences on what of the program its cases leave out."""
    builds_many_models = False

    @abc.abstractmethod
    def new_model(self, distribution: Distribution) -> Any:
        """Returns a compiled model. Unlike model(), it enters the strategy's scope itself."""

    @abc.abstractmethod
    def recorded_data(self) -> Data: ...

    def callbacks_for(self, model: Any) -> list[Any]:
        """The callbacks that belong to a model from `new_model`, as they were before any training."""
        return []

    def fit_arguments(self, model: Any) -> dict[str, Any] | None:
        """The arguments with which the program calls fit() on that model, or None if it makes no such call."""
        return None

    def data_drawn_again(self, seed: int) -> Data:
        """Reads the input anew, with the global generators at this seed."""
        return self.recorded_data()

    def model(self) -> Any:
        raise NotImplementedError

    def data(self) -> Any:
        raise NotImplementedError
