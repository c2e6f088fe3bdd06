"""The law `by-batch`: loops of train_on_batch() and test_on_batch() must equal fit() and evaluate()."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras

from distbench.runtime.laws import conditions
from distbench.runtime.laws.plain import PlainRun
from distbench.runtime.training.data import Input, as_batches
from distbench.runtime.training.examples import with_text_tensors


class ByBatch(PlainRun):
    """Its input comes as a PyDataset, only so that the loops can take the batches from it as arrays."""

    def require(self, model: Any) -> None:
        conditions.require_single_steps(model)
        conditions.require_keras_steps(model)
        self.require_whole_epochs()

    def change_input(self, source: Input, batch_size: int, *, training: bool) -> tuple[Input, int]:
        return replace(as_batches(source, batch_size), from_py_dataset=True, endless=False), batch_size

    def fit(self, model: Any, options: dict[str, Any], callbacks: list[Any]) -> None:
        epochs, steps = options["epochs"], options.get("steps_per_epoch") or len(options["x"])
        events = keras.callbacks.CallbackList(callbacks, model=model, epochs=epochs, steps=steps, verbose=0)
        batches, logs = _repeated(options["x"]), {}
        model.stop_training = False
        events.on_train_begin()
        for epoch in range(options.get("initial_epoch", 0), epochs):
            events.on_epoch_begin(epoch)
            with _running_figures(model):
                for index, batch in enumerate(itertools.islice(batches, steps)):
                    events.on_train_batch_begin(index)
                    logs = model.train_on_batch(*batch, class_weight=options.get("class_weight"), return_dict=True)
                    events.on_train_batch_end(index, logs)
                    if model.stop_training:
                        break
            if "validation_data" in options and is_validated(epoch, options):
                figures = _test(model, options["validation_data"], options.get("validation_steps"), events)
                logs = logs | {f"val_{name}": value for name, value in figures.items()}
            events.on_epoch_end(epoch, logs)
            if model.stop_training:
                break
        if hasattr(model.optimizer, "finalize_variable_values"):  # Keras's docs ask this of every custom loop
            model.optimizer.finalize_variable_values(model.trainable_weights)
        events.on_train_end(logs)

    def evaluate(self, model: Any, arguments: dict[str, Any], callbacks: list[Any]) -> Any:
        return _test(model, arguments["x"], None, keras.callbacks.CallbackList(callbacks, model=model))


def _repeated(source: Any) -> Iterator[Any]:
    return (with_text_tensors(source[index]) for index in itertools.cycle(range(len(source))))


def is_validated(epoch: int, options: dict[str, Any]) -> bool:
    """Whether `validation_freq` asks for a validation after this epoch, which counts from 0."""
    frequency = options.get("validation_freq", 1)
    return bool((epoch + 1) % frequency == 0 if isinstance(frequency, int) else epoch + 1 in frequency)


@contextlib.contextmanager
def _running_figures(model: Any) -> Iterator[None]:
    """Lets the metrics run on over batches, as they do in fit(). Some releases reset them for each single batch."""
    model.reset_metrics()
    vars(model)["reset_metrics"] = lambda: None
    yield
    del vars(model)["reset_metrics"]


def _test(model: Any, source: Any, steps: int | None, events: Any) -> dict[str, Any]:
    logs: dict[str, Any] = {}
    events.on_test_begin()
    with _running_figures(model):
        for index, batch in enumerate(itertools.islice(_repeated(source), min(steps or len(source), len(source)))):
            events.on_test_batch_begin(index)
            logs = model.test_on_batch(*batch, return_dict=True)
            events.on_test_batch_end(index, logs)
    events.on_test_end(logs)
    return logs
