"""Records a script once on each stack, and runs it again up to any of its calls of fit()."""

import contextlib
import shutil
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras

from distbench.backends import active_framework, keras_compat
from distbench.backends.arrays import digest
from distbench.backends.seeding import seed_everything
from distbench.core.errors import WorkloadError
from distbench.project.programs import MOST_FITS, USE_A_WORKLOAD, Program
from distbench.runtime.process.callers import FRAMEWORK_PACKAGES
from distbench.runtime.programs import passing_over
from distbench.runtime.programs.fit_input import FitSettings, read_input
from distbench.runtime.programs.instrumenting import Site
from distbench.runtime.programs.redirecting import real_files
from distbench.runtime.programs.running import Fit, Listener, ScriptRun
from distbench.runtime.programs.shortcuts import CallRecorder, Kept, Results, skipping
from distbench.runtime.programs.stamps import stamp
from distbench.runtime.tasks import SEED
from distbench.runtime.training.data import Data, first_batch
from distbench.runtime.training.handover import load, save
from distbench.runtime.training.state import read_state
from distbench.system.files import locked
from distbench.system.shadow import Shadow

# A script that has not ended this long after it started, or after its last call of fit(), counts as hung.
SCRIPT_SECONDS = 900.0


@dataclass(frozen=True)
class RecordedFit:
    place: str
    settings: FitSettings
    has_callbacks: bool
    has_entered_scope: bool
    """Whether the script had entered the scope of a strategy of its own by then."""
    summary: str
    """A digest of the model and the arguments, by which a later run is known to have reached the same call."""
    model_number: int
    """Which of the script's models it trains, counted in the order of their first fit()."""


@dataclass
class Recording:
    fits: list[RecordedFit] = field(default_factory=list)
    has_failed: bool = False
    """Whether the script raised an error before its next call of fit()."""
    has_more_fits: bool = False
    """Whether it was stopped at MOST_FITS."""
    kept: Kept | None = None
    """The calls that later runs skip, or None if they can skip nothing, not even an earlier fit()."""


def _summary(fit: Fit) -> str:
    model = fit.model
    layers = [(type(each).__name__, each.compute_dtype, each.trainable) for each in keras_compat.layers(model)]
    weights = digest(list(read_state(model, optimizer=False).values()))
    arguments = [(name, stamp(each, strict=False)) for name, each in fit.arguments.items() if name != "callbacks"]
    return repr((fit.place, layers, weights, type(model.optimizer).__name__, arguments))


class Script:
    """A script on this stack. All its sessions share `folder`, and the first of them to get there records it."""

    def __init__(self, program: Program, folder: Path, shadow: Shadow, beat: Callable[[], None]) -> None:
        """`beat` tells the watchdog that the script has made progress."""
        self.program, self.shadow, self.beat, self._folder = program, shadow, beat, folder
        self.results = Results(folder, shadow)
        self._registered = dict(keras.utils.get_custom_objects())
        self._policy = keras.mixed_precision.global_policy()
        beat()
        with locked(folder.with_suffix(".lock")):
            if not (folder / "recording").exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                save(folder / "recording", self._record())
        self.recording: Recording = load(folder / "recording")

    def data_of(self, number: int) -> Data:
        data: Data = load(self._folder / f"data-{number}")
        return data

    def keep_data(self, number: int, data: Data) -> None:
        save(self._folder / f"data-{number}", data)

    def run(self, listener: Listener, scope: Callable[[], Any] = contextlib.nullcontext) -> ScriptRun:
        self.beat()
        with real_files():
            self.shadow.reset()
        keras.utils.get_custom_objects().clear()
        keras.utils.get_custom_objects().update(self._registered)
        run = ScriptRun(self.program, listener, scope)
        run.run()
        return run

    def fit_number(self, number: int, scope: Callable[[], Any] = contextlib.nullcontext) -> Fit | None:
        """Runs the script up to that call of fit(). It returns None if the script ends before that."""
        replay = _Replay(self, self.recording, number)
        self.run(replay, scope)
        return replay.fits[-1] if len(replay.fits) == number else None

    def restore_policy(self) -> None:
        """Takes back the dtype policy that the script may have set."""
        keras.mixed_precision.set_global_policy(self._policy)

    @contextlib.contextmanager
    def seeded(self, seed: int = SEED) -> Iterator[None]:
        """The context for a run that belongs to no training."""
        counters = dict(keras_compat.name_counters())
        seed_everything(seed)
        try:
            with active_framework().numpy_initializers(SEED):
                yield
        finally:
            self.restore_policy()
            keras_compat.name_counters().clear()
            keras_compat.name_counters().update(counters)

    def _record(self) -> Recording:
        recorder, began = _Recorder(self), time.monotonic()
        recording = recorder.recording
        try:
            with self.seeded():
                self.run(recorder)
        except Exception as error:
            is_package_missing = isinstance(error, ModuleNotFoundError) and not _is_frameworks(error.name or "")
            if not recording.fits and (is_package_missing or isinstance(error, WorkloadError)):
                raise
            traceback.print_exc()
            recording.has_failed = True
        if not (recording.fits or recording.has_failed):
            raise WorkloadError(f"it ends without calling `fit`. {USE_A_WORKLOAD}")
        print(f"The script took {time.monotonic() - began:.1f} s for {len(recording.fits)} calls of fit()")
        if recording.fits:
            # Without the calls of the script's own code, its earlier fits may still be skipped.
            recording.kept = next(filter(lambda kept: self._repeats(recording, kept), [recorder.calls.kept, {}]), None)
            print(f"Its later runs skip {sum(map(len, (recording.kept or {}).values()))} slow calls")
        return recording

    def _repeats(self, recording: Recording, kept: Kept) -> bool:
        """Whether a run that skips those calls and the earlier fits reaches the same calls of fit()."""
        replay = _Replay(self, Recording(recording.fits, kept=kept), len(recording.fits), summarise=True)
        with contextlib.suppress(Exception), self.seeded():
            self.run(replay)
        return replay.summaries == [each.summary for each in recording.fits]


def _is_frameworks(module: str) -> bool:
    """A module that one release of Keras has and another lacks is a finding, unlike a package that is not installed."""
    package, dot, _ = module.partition(".")
    return bool(dot) and package in FRAMEWORK_PACKAGES


class _Recorder(Listener):
    def __init__(self, script: Script) -> None:
        self.recording, self.calls = Recording(), CallRecorder(script.results)
        self._script, self._queries = script, 0
        self._models: dict[int, Any] = {}

    def callee(self, run: ScriptRun, site: Site, function: Any) -> Any:
        if self.recording.fits and not run.fit_may_follow(site):
            run.stop()
        return self.calls.callee(site, function)

    def on_fit(self, run: ScriptRun, fit: Fit) -> Any:
        script, fits = self._script, self.recording.fits
        script.beat()
        self.calls.forbid_skipping()
        if len(fits) == MOST_FITS:
            self.recording.has_more_fits = True
            run.stop()
        summary, before = _summary(fit), script.results.before()
        data, settings = read_input(fit.arguments, script.program.steps)
        script.keep_data(len(fits) + 1, data)
        has_callbacks = bool(keras_compat.callback_list(fit.arguments.get("callbacks")))
        self._models[id(fit.model)] = fit.model
        model_number = list(self._models).index(id(fit.model))
        fits.append(
            RecordedFit(fit.place, settings, has_callbacks, run.set_up.has_entered_scope, summary, model_number)
        )
        if not run.fit_may_follow():
            run.stop()
        history = passing_over.pass_over(fit, data, settings.batch_size)
        script.results.keep(f"fit-{len(fits)}", passing_over.history_attributes(history), before)
        script.beat()
        return history

    def on_query(self, model: Any, answer: Callable[[], Any]) -> Any:
        self.calls.forbid_skipping()
        self._queries += 1
        was_built, before = model.built, self._script.results.before()
        result = answer()
        if was_built:
            self._script.results.keep(f"query-{self._queries}", result, before)
        return result


class _Replay(Listener):
    """Stops the script at the call of fit() with this number."""

    def __init__(self, script: Script, recording: Recording, number: int, *, summarise: bool = False) -> None:
        self.fits: list[Fit] = []
        self.summaries: list[str] = []
        self._script, self._recording, self._number, self._summarise = script, recording, number, summarise
        self._callee = skipping(recording.kept or {}, script.results)
        self._queries = 0

    def _has_result(self, name: str) -> bool:
        return self._recording.kept is not None and self._script.results.has(name)

    def callee(self, run: ScriptRun, site: Site, function: Any) -> Any:
        if self.fits and self._number > len(self._recording.fits) and not run.fit_may_follow(site):
            run.stop()
        return self._callee(site, function)

    def on_fit(self, run: ScriptRun, fit: Fit) -> Any:
        script = self._script
        self.fits.append(fit)
        if self._summarise:
            self.summaries.append(_summary(fit))
        if (number := len(self.fits)) == self._number or number > len(self._recording.fits):
            run.stop()
        batch_size = self._recording.fits[number - 1].settings.batch_size
        if not self._has_result(f"fit-{number}"):
            return passing_over.pass_over(fit, script.data_of(number), batch_size)
        if not keras_compat.is_built(fit.model):
            batch = first_batch(script.data_of(number).train, batch_size)
            keras_compat.build_model(fit.model, lambda: next(iter(batch.dataset(0)))[0])
        return passing_over.history_like(fit.model, script.results.take(f"fit-{number}"))

    def on_query(self, model: Any, answer: Callable[[], Any]) -> Any:
        self._queries += 1
        name = f"query-{self._queries}"
        return self._script.results.take(name) if self._has_result(name) else answer()
