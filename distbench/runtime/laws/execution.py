"""The laws that change only how Keras executes a step."""

from typing import Any

from distbench.backends import active_framework, keras_compat
from distbench.core.errors import Skip
from distbench.core.laws import GROUPED_STEPS
from distbench.runtime.laws import conditions
from distbench.runtime.laws.plain import PlainRun
from distbench.runtime.training.observing import is_own


class Eager(PlainRun):
    def require(self, model: Any) -> None:
        if model.run_eagerly:
            raise Skip("the workload runs eagerly already")
        conditions.require_keras_steps(model)

    def fit(self, model: Any, options: dict[str, Any], callbacks: list[Any]) -> None:
        self._run_eagerly(model)
        super().fit(model, options, callbacks)

    def evaluate(self, model: Any, arguments: dict[str, Any], callbacks: list[Any]) -> Any:
        self._run_eagerly(model)
        return super().evaluate(model, arguments, callbacks)

    @staticmethod
    def _run_eagerly(model: Any) -> None:
        """It waits until the model is used, since a variant may switch XLA on after `change_model`."""
        model.jit_compile, model.run_eagerly = False, True


class Grouped(PlainRun):
    """Its reference takes single steps, but is watched only after each group of them."""

    def require(self, model: Any) -> None:
        conditions.require_single_steps(model)
        conditions.require_no_own_batch_hooks(self.trainer)
        self.require_whole_epochs()
        if model.run_eagerly or is_own(type(model).make_train_function):
            raise Skip("Keras groups steps only in its own compiled training function")

    def change_model(self, model: Any) -> Any:
        model.steps_per_execution = GROUPED_STEPS
        return model


class DenseGradients(PlainRun):
    """Here the plain run takes the unusual path, so it is the one at fault if the two differ."""

    needs_fit = False

    def require(self, model: Any) -> None:
        with self.trainer.neutralised():
            if not active_framework().has_sparse_gradients(model, self.trainer.first_batch()[0]):
                raise Skip("no gradient of this model is sparse")

    def change_model(self, model: Any) -> Any:
        for optimizer in keras_compat.optimizers(model):
            keras_compat.transform_gradients(optimizer, active_framework().dense)
        return model
