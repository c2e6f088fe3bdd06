"""Callbacks, on a model whose one weight grows by the learning rate in each step. So it tells what was trained."""

import collections
import contextlib
import csv
import functools
import importlib.util
import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ...backends import on_jax, tensorflow
from ..formulas.callbacks import early_stopping, reduced_rates, saved_epochs
from ..members import Member, members
from .base import Check, Pair, Scope, batches, check, check_of_part, flat, nearest

RATE, STEPS, BATCH, TARGET = 0.1, 2, 2, 10.0
EPOCH = RATE * STEPS
"""How far an epoch moves the weight."""
SCORES = (5.0, 4.0, 3.9, 3.0, 4.8, 2.9, 5.5, 5.6, 5.0)
"""The monitored figure after each epoch. It has gains that are too small to count, and setbacks."""


class _Interrupted(Exception):
    pass


class _Training:
    def __init__(self, member: Member, scope: Scope, folder: str) -> None:
        self.member, self.arguments, self.scope, self.folder = member, member.arguments, scope, folder
        self.model = self.new_model()

    def new_model(self) -> Any:
        options = {"use_ema": True, "ema_momentum": 0.5} if self.member.takes == "use_ema" else {}
        metrics = ["accuracy"] if self.arguments.get("monitor") == "accuracy" else None
        with self.scope():
            layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
            model = keras.Sequential([keras.Input((1,)), layer])
            model.compile(keras.optimizers.SGD(RATE, **options), "mae", metrics=metrics)
        return model

    def data(self, last_target: float = TARGET) -> dict[str, Any]:
        y = np.full((STEPS * BATCH, 1), TARGET, "float32")
        y[-1] = last_target
        return batches(np.ones_like(y), y, BATCH)

    def fit(self, epochs: int, *more: Any, last_target: float = TARGET, **options: Any) -> Any:
        """Trains with the member between a callback that sets the monitored figure and any others."""
        monitor = self.arguments.get("monitor")
        script = _hooks(on_epoch_end=lambda epoch, logs: logs.update({monitor: SCORES[epoch]} if monitor else {}))
        callbacks = [script, self.member.build(folder=self.folder), *more]
        with contextlib.redirect_stdout(io.StringIO()):
            return self.model.fit(**self.data(last_target), epochs=epochs, callbacks=callbacks, **options)

    @property
    def weight(self) -> Any:
        return flat(self.model.get_weights())


def _hooks(**functions: Any) -> Any:
    return keras.callbacks.LambdaCallback(**functions)


def _mean_losses(epochs: int) -> list[float]:
    return [TARGET - EPOCH * epoch - RATE * (STEPS - 1) / 2 for epoch in range(epochs)]


def _early_stopping(training: _Training) -> Pair:
    history = training.fit(len(SCORES))
    return flat(len(history.epoch), training.weight / EPOCH), flat(early_stopping(SCORES, **training.arguments))


def _plateau(training: _Training) -> Pair:
    """The docs do not say whether the epoch of a reduction is the first of the cooldown."""
    training.fit(len(SCORES))
    cooldown = training.arguments.get("cooldown", 0)
    rates = (reduced_rates(SCORES, RATE, pause, **training.arguments) for pause in (cooldown, max(cooldown - 1, 0)))
    return nearest(training.weight, [flat(STEPS * sum(each)) for each in rates])


def _scheduler(training: _Training) -> Pair:
    training.fit(3)
    schedule, rates = eval(training.arguments["schedule"]), [RATE]
    for epoch in range(3):
        rates.append(schedule(epoch, rates[-1]))
    return training.weight, flat(STEPS * sum(rates[1:]))


def _checkpoint(training: _Training) -> Pair:
    training.fit(len(SCORES))
    found = []
    for path in sorted(Path(training.folder).iterdir()):
        training.model.load_weights(str(path))
        found += [int(path.name.partition(".")[0]), training.weight / EPOCH]
    return flat(found), np.repeat(saved_epochs(SCORES, STEPS, **training.arguments), 2)


def _backup(training: _Training) -> Pair:
    """A new model takes over after the second of four epochs."""

    def interrupt(epoch: int, logs: Any) -> None:
        if epoch == 2:
            raise _Interrupted

    with contextlib.suppress(_Interrupted):
        training.fit(4, _hooks(on_epoch_begin=interrupt))
    training.model = training.new_model()
    training.fit(4)
    is_kept = any(each.is_file() for each in Path(training.folder).rglob("*"))
    # The docs do not say whether an epoch goes on from a backup that was made within it, or begins again.
    totals = (4, 5) if "save_freq" in training.arguments else (4,)
    stays = not training.arguments.get("delete_checkpoint", True)
    return nearest(flat(training.weight / EPOCH, is_kept), [flat(each, stays) for each in totals])


def _csv(training: _Training) -> Pair:
    training.fit(2)
    training.fit(3, initial_epoch=2)
    text = Path(training.folder, "log.csv").read_text()
    rows = csv.DictReader(text.splitlines(), delimiter=training.arguments["separator"])
    return flat([(float(row["epoch"]), float(row["loss"])) for row in rows]), flat(list(enumerate(_mean_losses(3))))


def _history(training: _Training) -> Pair:
    history = training.fit(3)
    return flat(history.epoch, history.history["loss"]), flat([0, 1, 2], _mean_losses(3))


def _lambda(training: _Training) -> Pair:
    """The numbers of the epochs and batches, in the order of the calls. A call without a number counts as -1."""
    calls: list[int] = []

    def note(first: Any = None, logs: Any = None) -> None:
        calls.append(first if isinstance(first, int) else -1)

    hooks = [f"on_{each}_{end}" for each in ("train", "epoch", "train_batch") for end in ("begin", "end")]
    training.fit(2, _hooks(**dict.fromkeys(hooks, note)))
    epochs = [[epoch, *np.repeat(range(STEPS), 2), epoch] for epoch in range(2)]
    return flat(calls), flat(-1, epochs, -1)


def _swap(training: _Training) -> Pair:
    """Validation sees the moving average, and training goes on from the weights themselves."""
    data = training.data()
    history = training.fit(2, validation_data=(data["x"], data["y"]) if "y" in data else data["x"]).history
    got, readings = TARGET - flat(history["val_loss"], history["loss"]), []
    for average in (0, RATE):  # it may start from the initial weight, or after the first step
        averages = [average := (average + RATE * step) / 2 for step in range(1, 2 * STEPS + 1)]
        readings.append(flat(averages[STEPS - 1 :: STEPS], TARGET - flat(_mean_losses(2))))
    return nearest(got, readings)


def _terminate(training: _Training) -> Pair:
    """The last batch of the first epoch has a loss that is not a number."""
    begun, raised = [], False
    try:
        training.fit(3, _hooks(on_epoch_begin=lambda epoch, logs: begun.append(epoch)), last_target=np.nan)
    except RuntimeError:
        raised = True
    return flat(len(begun), raised), flat(1, "raise_error" in training.arguments)


CALLBACKS: dict[str, tuple[str, Callable[[_Training], Pair]]] = {
    "BackupAndRestore": ("the epochs that are trained in all, and the backup that is left", _backup),
    "CSVLogger": ("the file's rows", _csv),
    "EarlyStopping": ("the last epoch, and the weights that are restored", _early_stopping),
    "History": ("the epochs and their losses", _history),
    "LambdaCallback": ("the calls of its hooks", _lambda),
    "LearningRateScheduler": ("the updates", _scheduler),
    "ModelCheckpoint": ("the epochs that are saved, and their weights", _checkpoint),
    "ReduceLROnPlateau": ("the updates", _plateau),
    "SwapEMAWeights": ("the losses of validation and of training", _swap),
    "TerminateOnNaN": ("the epochs that begin", _terminate),
}


def checks(scope: Scope = contextlib.nullcontext) -> Iterator[Check]:
    for member in members("callbacks"):
        what, compare = CALLBACKS[member.name]
        yield check(member, f"{what}, against its docs", _run, compare, scope, across_stacks=True)
        if member.arguments.get("mode") == "max":
            guessing = member.having(monitor="accuracy", mode="auto")
            yield check(guessing, f"{what}, against its docs", _run, compare, scope, across_stacks=True)


def checks_on_replicas(scope: Scope) -> Iterator[Check]:
    """One for each class."""
    yield from {each.part: each for each in reversed(list(checks(scope)))}.values()


def checks_of_logs() -> Iterator[Check]:
    """Keras 2's docs leave it to a custom step to log each batch."""
    if hasattr(keras, "ops") and not on_jax() and importlib.util.find_spec("tensorboard"):
        for what in ("the epochs' losses", "the number of steps", "the number of histograms"):
            yield check_of_part("TensorBoard", f"{what} in its log", lambda name: _tensorboard()[name], what)


@functools.cache
def _tensorboard() -> dict[str, Pair]:
    """Each batch needs a step of its own in the log, and each weight a histogram of its own."""
    tf, logged = tensorflow("TensorBoard"), collections.defaultdict[str, dict[int, Any]](dict)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1), keras.layers.Dense(1)])
    model.compile("sgd", "mae")
    with tempfile.TemporaryDirectory() as folder:
        callback = keras.callbacks.TensorBoard(folder, histogram_freq=1, write_graph=False, update_freq=1)
        x = np.ones((STEPS * BATCH, 1), "float32")
        losses = model.fit(**batches(x, TARGET * x, BATCH), epochs=2, callbacks=[callback]).history["loss"]
        for path in Path(folder, "train").glob("*tfevents*"):
            for event in tf.compat.v1.train.summary_iterator(str(path)):
                for value in event.summary.value:
                    logged[value.tag][event.step] = tf.make_ndarray(value.tensor)
    return {
        "the epochs' losses": (flat(list(logged["epoch_loss"].values())), flat(losses)),
        "the number of steps": (len(logged["batch_loss"]), 2 * STEPS),
        "the number of histograms": (sum(tag.endswith("/histogram") for tag in logged), len(model.weights)),
    }


def _run(member: Member, compare: Callable[[_Training], Pair], scope: Scope) -> Pair:
    with tempfile.TemporaryDirectory() as folder:
        return compare(_Training(member, scope, folder))
