"""The plain run, from which every law differs in a few methods."""

from typing import TYPE_CHECKING, Any

from distbench.core.errors import Skip
from distbench.core.schema import Equality
from distbench.runtime.training.data import Input

if TYPE_CHECKING:
    from distbench.runtime.training.trainer import Trainer


class PlainRun:
    """Trains and evaluates as the workload says."""

    needs_fit = True
    """Whether it cannot apply to a custom loop."""
    batches_per_step = 1
    """How many of its batches make up one step of the reference."""
    steps_taken = 0
    """How many steps an earlier process took before this one goes on."""

    def __init__(self, trainer: "Trainer") -> None:
        self.trainer = trainer
        self.equalities: tuple[Equality, ...] = ()
        self.lost_state: tuple[Equality, ...] = ()

    def require(self, model: Any) -> None:
        """Raises Skip, with the reason, unless the law applies to the workload. `model` is a new one, on one device."""

    def change_model(self, model: Any) -> Any:
        """Takes a new model inside the strategy's scope, and returns the one to train."""
        return model

    def change_input(self, source: Input, batch_size: int, *, training: bool) -> tuple[Input, int]:
        """The input to give Keras in place of this one, and its batch size."""
        return source, batch_size

    def fit(self, model: Any, options: dict[str, Any], callbacks: list[Any]) -> None:
        """Trains with fit(), or in the workload's custom loop. `options` are the keyword arguments of fit()."""
        self.trainer.run_steps(model, options, callbacks)

    def evaluate(self, model: Any, arguments: dict[str, Any], callbacks: list[Any]) -> Any:
        return model.evaluate(**arguments, verbose=0, return_dict=True, callbacks=callbacks)

    def require_whole_epochs(self) -> None:
        """Keras's releases differ in where the next epoch starts if `steps_per_epoch` cuts finite input short."""
        trainer = self.trainer
        if trainer.workload.fit_options.get("steps_per_epoch") and not trainer.unshuffled_data.train.endless:
            raise Skip("with `steps_per_epoch` and finite input, the batches of an epoch are not defined")
