"""One job's workload on its devices: builds, fits and evaluates models, under the watchdog."""

import contextlib
import pickle
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from distbench.errors import WorkloadError
from distbench.records.schema import Devices, Figures
from distbench.strategies import parse_strategy
from distbench.train import compat
from distbench.train.devices import build_strategy
from distbench.train.examples import Data, read_data
from distbench.train.heartbeat import Heartbeat
from distbench.train.loading import load_workloads
from distbench.train.protocol import SETUP_SECONDS, Job
from distbench.train.randomness import Neutraliser, numpy_initializers, seed_everything

SEED = 0


def save(path: Path, value: object) -> None:
    """Hand a value to later jobs, through the host's private scratch folder."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as stream:
        pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
    partial.replace(path)


def load(path: Path) -> Any:
    with path.open("rb") as stream:
        return pickle.load(stream)


class Bench:
    def __init__(self, job: Job, devices: Devices, heartbeat: Heartbeat) -> None:
        self.job = job
        self.heartbeat = heartbeat
        self.neutraliser = Neutraliser()
        heartbeat.enter("import")
        seed_everything(SEED)
        self.workload = load_workloads(job.file)[job.workload]()
        self.strategy = build_strategy(parse_strategy(job.strategy), devices)
        self._setup_seconds = max(SETUP_SECONDS, self.workload.stall_timeout)
        self._data = self._read_data()
        self._names_taken = dict(compat.name_counters())

    def _read_data(self) -> Data:
        """data() runs in every job, since model() may rely on what it did, but the first result is used."""
        self.heartbeat.enter("data()", self._setup_seconds)
        seed_everything(SEED)
        data = read_data(self.workload)
        path = self.job.scratch / "data"
        if path.exists():
            del data
            data = load(path)
        else:
            save(path, data)
        return data

    def data(self, seed: int = SEED) -> Data:
        """Arrays are shuffled once, by NumPy. As in fit(), a dataset keeps its order."""
        shuffle = self.workload.fit_options.get("shuffle", True) and not self._data.train.from_dataset
        return self._data.shuffled(seed) if shuffle else self._data

    def build(self, seed: int = SEED, *, one_device: bool = False) -> Any:
        self.heartbeat.enter("model()", self._setup_seconds)
        seed_everything(seed)
        compat.name_counters().clear()
        compat.name_counters().update(self._names_taken)
        with contextlib.nullcontext() if one_device else self._scope(), numpy_initializers(seed):
            model = self.workload.model()
            if not isinstance(model, keras.Model):
                raise WorkloadError(f"model() must return a Keras model, not {type(model).__name__}")
            if not compat.is_compiled(model):
                raise WorkloadError("model() must return a compiled model; call model.compile() in it")
            if not all(layer.built for layer in [model, *model.layers]):
                sample = next(iter(self._data.train.dataset(self.workload.batch_size)))[0]
                with contextlib.suppress(NotImplementedError):  # a model may have a train_step but no call
                    model(sample)
        if not self.job.as_written:
            self.neutraliser.lower_loss_scale(model)
        return model

    def fit(
        self,
        model: Any,
        *,
        first: Sequence[Any] = (),
        last: Sequence[Any] = (),
        phase: str = "fit",
        seed: int = SEED,
    ) -> None:
        """Train as the workload says, with our callbacks around its own."""
        data = self.data(seed)
        with self._scope():
            callbacks = [*first, *(self.workload.callbacks() or []), *last]
        options = self.workload.fit_options | data.train.arguments(self.workload.batch_size)
        # The data is already shuffled and split.
        options |= {"epochs": self.workload.epochs, "shuffle": False, "validation_split": 0.0, "verbose": 0}
        if data.validation is not None:
            batch_size = options.get("validation_batch_size") or self.workload.batch_size
            held_out = data.validation
            options["validation_data"] = held_out.dataset(batch_size) if held_out.from_dataset else held_out.arrays
        with self._watched(phase) as watch, self._neutral():
            model.fit(**options, callbacks=[watch, *callbacks])

    def evaluate(self, model: Any, phase: str = "evaluate") -> Figures:
        if type(model).test_step is keras.Model.test_step and compat.has_no_loss(model):
            return {}
        arguments = self._data.test.arguments(self.workload.batch_size)
        with self._watched(phase) as watch, self._neutral():
            return compat.figures(model.evaluate(**arguments, verbose=0, return_dict=True, callbacks=[watch]))

    def _scope(self) -> Any:
        default = self.strategy is tf.distribute.get_strategy()
        return contextlib.nullcontext() if default else self.strategy.scope()

    def _neutral(self) -> Any:
        return contextlib.nullcontext() if self.job.as_written else self.neutraliser.active()

    @contextlib.contextmanager
    def _watched(self, phase: str) -> Any:
        self.heartbeat.enter(phase, self._setup_seconds)
        yield _Watch(self.heartbeat, self.workload.stall_timeout, self._setup_seconds)
        self.heartbeat.enter(phase, self._setup_seconds)


class _Watch(keras.callbacks.Callback):
    """Beats at every step. A first step traces; a batch of a new shape traces again, for about as long."""

    def __init__(self, heartbeat: Heartbeat, stall_seconds: float, setup_seconds: float) -> None:
        super().__init__()
        self._heartbeat = heartbeat
        self._stall_seconds = stall_seconds
        self._setup_seconds = setup_seconds
        self._first_step_seconds: dict[str, float] = {}
        self._began = 0.0
        self._step = 0

    def _begin(self, kind: str) -> None:
        self._began = time.monotonic()
        traced = kind in self._first_step_seconds
        self._heartbeat.beat(self._allowance() if traced else self._setup_seconds, self._step)

    def _end(self, kind: str) -> None:
        self._first_step_seconds.setdefault(kind, time.monotonic() - self._began)
        self._heartbeat.beat(self._allowance())

    def _allowance(self) -> float:
        return self._stall_seconds + 2 * max(self._first_step_seconds.values())

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._step += 1
        self._begin("train")

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._end("train")

    def on_test_begin(self, logs: Any = None) -> None:
        self._begin("test")

    def on_test_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._begin("test")

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        self._end("test")
