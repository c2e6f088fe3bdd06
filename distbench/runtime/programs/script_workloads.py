"""Makes a workload of each call of fit() in a script."""

import copy
from collections.abc import Iterator
from typing import Any

import keras

from distbench.backends import keras_compat
from distbench.backends.framework import Distribution
from distbench.core.errors import Skip
from distbench.project.programs import MOST_FITS
from distbench.runtime.programs.fit_input import MOST_VALIDATION_STEPS, read_input
from distbench.runtime.programs.recording import RecordedFit, Script
from distbench.runtime.programs.running import Fit
from distbench.runtime.training.data import Data
from distbench.runtime.training.program_workload import ProgramWorkload

_FIT = "_distbench_fit"

# With this many models from one place, as in cross-validation, it matters what memory each leaves behind.
_MANY_MODELS = 3


class _UsedFit:
    """A call of fit() whose callbacks can be put back as they were, since one model may be trained several times."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self._callbacks = keras_compat.callback_list(fit.arguments.get("callbacks"))
        self._attributes = [_copied(vars(each)) for each in self._callbacks]

    def fresh_callbacks(self) -> list[Any]:
        for callback, attributes in zip(self._callbacks, self._attributes, strict=True):
            vars(callback).clear()
            vars(callback).update(_copied(attributes))
        return list(self._callbacks)


def _copied(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: copy.copy(each) if type(each) in (list, dict, set) else each for name, each in attributes.items()}


class ScriptWorkload(ProgramWorkload):
    script: Script
    number: int
    """Which of the script's calls of fit() it stands for, counted from 1."""

    def __init__(self) -> None:
        self._latest: _UsedFit | None = None
        self._policy: Any = None
        recorded = self._recorded
        self._leaves_scope_to_script = bool(recorded and recorded.has_entered_scope)

    @property
    def _recorded(self) -> RecordedFit | None:
        """It is None if the script did not get that far on this stack."""
        return next(iter(self.script.recording.fits[self.number - 1 :]), None)

    def reach_fit(self, *scope: Any) -> Fit:
        self._policy = self._policy or keras.mixed_precision.global_policy()
        keras.mixed_precision.set_global_policy(self._policy)
        if not (fit := self.script.fit_number(self.number, *scope)):
            raise Skip(f"on this stack, the script ends before its call number {self.number} of `fit`")
        return fit

    def new_model(self, distribution: Distribution) -> Any:
        """A script with a strategy of its own says what belongs in the scope. Any other runs wholly inside it."""
        if self._leaves_scope_to_script:
            fit = self.reach_fit(distribution.scope)
            self._leaves_scope_to_script = distribution.holds(fit.model)
        if not self._leaves_scope_to_script:
            with distribution.scope():
                fit = self.reach_fit(distribution.scope)
        if type(fit.model).fit is not keras.Model.fit:  # the arguments are those that its own fit() has passed on
            vars(fit.model)["fit"] = fit.function
        self._latest = vars(fit.model)[_FIT] = _UsedFit(fit)
        return fit.model

    def recorded_data(self) -> Data:
        return self.script.data_of(self.number) if self._recorded else self.data_drawn_again(0)

    def data_drawn_again(self, seed: int) -> Data:
        with self.script.seeded(seed):
            return read_input(self.reach_fit().arguments, self.script.program.steps)[0]

    def callbacks_for(self, model: Any) -> list[Any]:
        used = vars(model).get(_FIT, self._latest)  # a model that was loaded from a checkpoint has none of its own
        return used.fresh_callbacks() if used else []

    def fit_arguments(self, model: Any) -> dict[str, Any] | None:
        arguments: dict[str, Any] = dict(vars(model)[_FIT].fit.arguments)
        if self._recorded and self._recorded.settings.cuts_validation:
            arguments["validation_steps"] = min(self.script.program.steps, MOST_VALIDATION_STEPS)
        return arguments


def _latest_callbacks(workload: ScriptWorkload) -> list[Any]:
    return workload._latest.fresh_callbacks() if workload._latest else []


def attributes_for(script: Script, number: int) -> dict[str, Any]:
    """The attributes of the workload's class for a call of fit()."""
    attributes: dict[str, Any] = {"script": script, "number": number, "strategies": list(script.program.strategies)}
    fits = script.recording.fits
    if number <= len(fits):
        fit = fits[number - 1]
        attributes |= {
            "batch_size": fit.settings.batch_size,
            "epochs": fit.settings.epochs,
            "fit_options": fit.settings.options,
            "not_tested": tuple(_left_out(script, number)),
            "builds_many_models": _starts_a_loop_of_models(fits, number),
        }
        attributes |= {"callbacks": _latest_callbacks} if fit.has_callbacks else {}
    return attributes


def _starts_a_loop_of_models(fits: list[RecordedFit], number: int) -> bool:
    from_there = [each for each in fits if each.place == fits[number - 1].place]
    return from_there[0] is fits[number - 1] and len({each.model_number for each in from_there}) >= _MANY_MODELS


def script_workload(script: Script, number: int) -> type[ScriptWorkload]:
    return type(script.program.name_of_fit(number), (ScriptWorkload,), attributes_for(script, number))


def script_workloads(script: Script) -> list[type[ScriptWorkload]]:
    """If the script has failed, one more workload stands for the call that it did not reach, and fails likewise."""
    fits = script.recording.fits
    numbers = [*_distinct_numbers(fits), *([len(fits) + 1] if script.recording.has_failed else [])]
    return [script_workload(script, number) for number in numbers]


def _distinct_numbers(fits: list[RecordedFit]) -> list[int]:
    """A loop that calls fit() on one model with the same arguments would give the same case each time."""
    return [number for number, fit in enumerate(fits, 1) if fit not in fits[: number - 1]]


def _left_out(script: Script, number: int) -> Iterator[str]:
    program, recording = script.program, script.recording
    fit, name = recording.fits[number - 1], program.name_of_fit(number)
    settings = fit.settings
    epochs = settings.epochs - settings.options.get("initial_epoch", 0)
    if settings.cuts_epoch:
        yield (
            f"The rest of {name}'s training at {fit.place}: it took the first {settings.steps} steps of an epoch. "
            "A larger --steps takes more."
        )
    elif epochs < settings.own_epochs:
        yield f"The rest of {name}'s training at {fit.place}: it took {epochs} of {settings.own_epochs} epochs."
    if number == _distinct_numbers(recording.fits)[-1]:
        further = f", since distbench takes at most {MOST_FITS} calls of `fit`" if recording.has_more_fits else ""
        if not recording.has_failed:
            last = recording.fits[-1].place
            yield f"What {program.file.name} does after its `fit` at {last}: that was not run{further}."
        if len(recording.fits) > 1:
            yield (
                f"How the trainings of {program.file.name} build on each other: each started from the weights that "
                "it would have if the earlier ones had taken no step."
            )
        if fit.has_entered_scope:
            yield (
                f"The strategy that {program.file.name} builds: each case's own took its place. While the script set "
                "its training up, it was told of one replica."
            )
