"""The laws `reload` and `resume`: a training that stops after its first epoch, and goes on in a new process."""

import abc
import contextlib
import functools
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from distbench.backends import keras_compat
from distbench.core.errors import Skip
from distbench.runtime.fidelity.equalities import compare
from distbench.runtime.laws import conditions, saving
from distbench.runtime.laws.plain import PlainRun
from distbench.runtime.tasks import TrainFirstEpoch
from distbench.runtime.training.data import Input, as_batches
from distbench.runtime.training.handover import load, save
from distbench.runtime.training.state import State, model_variables, read_state

# What Keras's callbacks remember between epochs. No checkpoint holds it, by design, so it is handed over apart.
_CALLBACK_MEMORY = ("wait", "best", "best_epoch", "best_weights", "cooldown_counter")


class _Stopped(Exception):
    """Ends fit() as a preemption would, without the clean-up that follows a finished training."""


@dataclass(frozen=True)
class _FirstEpoch:
    steps: int
    state: State
    callbacks: list[dict[str, Any]]


class _Interrupted(PlainRun, abc.ABC):
    """In a `TrainFirstEpoch` task it trains one epoch and saves. In any other, it goes on from what was saved."""

    @property
    def _is_first_process(self) -> bool:
        return isinstance(self.trainer.job.task, TrainFirstEpoch)

    @property
    def folder(self) -> Path:
        """Where this worker's first process leaves its files."""
        job = self.trainer.job
        return job.scratch / f"checkpoint-{job.strategy}-{self.trainer.heartbeat.worker or 0}"

    @functools.cached_property
    def _first_epoch(self) -> _FirstEpoch:
        first_epoch: _FirstEpoch = load(self.folder / "first-epoch")
        return first_epoch

    @property
    def steps_taken(self) -> int:  # type: ignore[override]
        return 0 if self._is_first_process else self._first_epoch.steps

    def require(self, model: Any) -> None:
        self.require_whole_epochs()
        for callback in conditions.own_callbacks(self.trainer):
            raise Skip(f"no checkpoint holds the state of the workload's own callback `{type(callback).__name__}`")
        if any(getattr(each, "swap_on_epoch", False) for each in self.trainer.workload.callbacks() or []):
            raise Skip("with `swap_on_epoch`, a checkpoint holds the averaged weights by design")
        if any(getattr(each, "stateful", False) for each in keras_compat.layers(model)):
            raise Skip("no checkpoint holds the state of a `stateful` layer, by design")

    def change_input(self, source: Input, batch_size: int, *, training: bool) -> tuple[Input, int]:
        """Endless input goes on where the first epoch has left it."""
        if self._is_first_process or not (training and source.endless):
            return source, batch_size
        whole = as_batches(source, batch_size)
        taken = self.trainer.workload.fit_options["steps_per_epoch"] % len(whole.batches)
        return replace(whole, batches=whole.batches[taken:] + whole.batches[:taken]), batch_size

    def fit(self, model: Any, options: dict[str, Any], callbacks: list[Any]) -> None:
        # The workload's own backup would stay behind, and later trainings would resume from it.
        callbacks = [each for each in callbacks if not isinstance(each, keras.callbacks.BackupAndRestore)]
        if self._is_first_process:
            self.folder.mkdir(exist_ok=True)
            with contextlib.suppress(_Stopped):
                super().fit(model, options, [*callbacks, *self._saving_callbacks(), _Stop(self, callbacks)])
        else:
            options, restoring = self._going_on(options)
            super().fit(model, options, [*restoring, _GoOn(self, callbacks), *callbacks])

    @abc.abstractmethod
    def _saving_callbacks(self) -> list[Any]: ...

    @abc.abstractmethod
    def _going_on(self, options: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
        """The options and the further callbacks with which fit() goes on from the checkpoint."""

    def note_first_epoch(self, model: Any, steps: int, callbacks: list[Any]) -> None:
        memory = [
            {name: vars(each)[name] for name in _CALLBACK_MEMORY if name in vars(each)} for each in _of_keras(callbacks)
        ]
        save(self.folder / "first-epoch", _FirstEpoch(steps, read_state(model), memory))

    def take_over(self, model: Any, callbacks: list[Any]) -> None:
        """Gives the callbacks their memory back, and notes which variables Keras has not restored."""
        for callback, memory in zip(_of_keras(callbacks), self._first_epoch.callbacks, strict=True):
            vars(callback).update(memory)
        if keras_compat.optimizers(model) == [model.optimizer]:  # Keras 2 restores a slot once it is created
            with self.trainer.distribution.scope():
                keras_compat.build_optimizer(model.optimizer, model.trainable_weights)
        saved = self._first_epoch.state
        compared = (
            compare(each.name, each.read(), saved[each.key], exactly=True)
            for each in model_variables(model)
            if each.key in saved and np.isfinite(saved[each.key]).all()
        )
        self.lost_state += tuple(each for each in compared if each.gap)


def _of_keras(callbacks: list[Any]) -> list[Any]:
    return [each for each in callbacks if not type(each).__module__.startswith("distbench.")]


class _Stop(keras.callbacks.Callback):
    def __init__(self, run: _Interrupted, others: list[Any]) -> None:
        super().__init__()
        self._run, self._others, self._steps = run, others, 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._steps += 1

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.model.stop_training:
            raise Skip("a callback ends the training in its first epoch, so there is nothing to go on with")
        self._run.note_first_epoch(self.model, self._steps, self._others)
        raise _Stopped


class _GoOn(keras.callbacks.Callback):
    def __init__(self, run: _Interrupted, others: list[Any]) -> None:
        super().__init__()
        self._run, self._others, self._has_begun = run, others, False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if not self._has_begun:
            self._run.take_over(self.model, self._others)
        self._has_begun = True


class Reload(_Interrupted):
    needs_fit = False

    def require(self, model: Any) -> None:
        super().require(model)
        if keras_compat.optimizers(model) != [model.optimizer]:
            raise Skip("the model keeps optimizers of its own, which compile() does not know of")

    def change_model(self, model: Any) -> Any:
        if self._is_first_process:
            return model
        loaded = saving.load_model(self.folder / "model.keras", like=model)
        self.lost_state = tuple(each for each in saving.compare_settings(loaded, model) if each.gap)
        return loaded

    def _saving_callbacks(self) -> list[Any]:
        path = str(self.folder / "model.keras")

        class Save(keras.callbacks.Callback):
            def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
                with saving.skipping_for_own_code(self.model):
                    self.model.save(path)

        return [Save()]

    def _going_on(self, options: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
        return options | {"initial_epoch": options.get("initial_epoch", 0) + 1}, []


class Resume(_Interrupted):
    def require(self, model: Any) -> None:
        super().require(model)
        conditions.require_keras_steps(model)
        if not hasattr(keras.callbacks, "BackupAndRestore"):
            raise Skip("this Keras has no `BackupAndRestore`")

    def _saving_callbacks(self) -> list[Any]:
        return [keras.callbacks.BackupAndRestore(str(self.folder / "backup"))]

    def _going_on(self, options: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
        """Each training gets a copy of the backup, since it overwrites it and deletes it in the end."""
        copy = self.folder / "backup-in-use"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.folder / "backup", copy)
        return options, [keras.callbacks.BackupAndRestore(str(copy))]
