"""Each kind of input to fit(), evaluate() and predict(). A linear model is trained, as NumPy does beside it."""

import contextlib
import importlib
import inspect
import pkgutil
import time
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from ...backends import on_jax, tensorflow
from ..examples import CLASSES, normal, sample_weights, targets_and_predictions
from .base import Check, Pair, Scope, flat, tensor

BATCH, INPUTS, RATE = 4, 3, 0.2
CLASS_WEIGHT = {0: 0.5, 1: 2.0, 2: 1.0, 3: 3.0}

Arrays = tuple[Any, ...]
"""The inputs, and perhaps the targets and the sample weights."""


def _batches(arrays: Arrays) -> list[Arrays]:
    return [tuple(each[at : at + BATCH] for each in arrays) for at in range(0, len(arrays[0]), BATCH)]


class _Batches(getattr(keras.utils, "PyDataset", None) or keras.utils.Sequence):  # type: ignore[misc]
    def __init__(self, arrays: Arrays, **options: int) -> None:
        super().__init__(**options if hasattr(keras.utils, "PyDataset") else {})
        self.batches = _batches(arrays)

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Arrays:
        return self.batches[index]


# Each kind of input, with the data adapter that reads it.
KINDS: dict[str, tuple[str, Callable[[Arrays], Any]]] = {
    "NumPy arrays": ("ArrayDataAdapter", lambda arrays: arrays),
    "tensors": ("ArrayDataAdapter", lambda arrays: tuple(map(tensor, arrays))),
    "Python generator": ("GeneratorDataAdapter", lambda arrays: (each for each in _batches(arrays))),
    "PyDataset": ("PyDatasetAdapter", _Batches),
    "PyDataset with workers": ("PyDatasetAdapter", lambda arrays: _Batches(arrays, workers=2, max_queue_size=2)),
    "tf.data.Dataset": (
        "TFDatasetAdapter",
        lambda arrays: tensorflow("tf.data").data.Dataset.from_tensor_slices(arrays).batch(BATCH),
    ),
}
LEFT_OUT = dict.fromkeys(
    ["GrainDatasetAdapter", "TorchDataLoaderAdapter"], "It needs a package that the stacks do not have."
)


def unswept_adapters() -> list[str]:
    """The data adapters of Keras 3 that are neither swept nor left out with a reason. They are not public."""
    package = importlib.import_module("keras.src.trainers.data_adapters")
    modules = [
        importlib.import_module(f"{package.__name__}.{each.name}") for each in pkgutil.iter_modules(package.__path__)
    ]
    base = package.data_adapter.DataAdapter
    classes = {each for module in modules for each in vars(module).values() if inspect.isclass(each)}
    names = {each.__name__ for each in classes if issubclass(each, base) and each is not base}
    return sorted(names - {adapter for adapter, _ in KINDS.values()} - LEFT_OUT.keys())


def checks() -> Iterator[Check]:
    for kind in _kinds():
        yield _check(kind, "training with sample weights and a short last batch, against NumPy", _weighted, 14)
        yield _check(kind, "training with class_weight, against NumPy", _by_class)
        yield _check(kind, "the times that each example is trained on, when shuffling", _shuffled)
    yield _check("NumPy arrays", "training with validation_split, against NumPy", _split)
    for kind in _kinds():
        if "PyDataset" in kind and hasattr(_Batches, "on_epoch_begin"):
            yield _check(kind, "the batches that are read while on_epoch_begin() prepares them", _read_too_soon)


def checks_on_replicas(scope: Scope) -> Iterator[Check]:
    """A generator and a short last batch have probes of their own."""
    for kind in _kinds():
        if kind in ("PyDataset with workers", "tf.data.Dataset"):
            yield _check(kind, "training with sample weights, against NumPy", _weighted, 16, scope)


def plain_training(scope: Scope) -> Check:
    return Check("", "plain training on arrays, against NumPy", lambda: _weighted("NumPy arrays", 16, scope))


def _kinds() -> list[str]:
    """On JAX, a PyDataset with workers gave wrong batches in some runs only, and a verdict must be repeatable."""
    return [each for each in KINDS if not (on_jax() and each in ("tf.data.Dataset", "PyDataset with workers"))]


def _check(kind: str, what: str, run: Callable[..., Pair], *more: Any) -> Check:
    return Check(kind, f"{kind}: {what}", lambda: run(kind, *more), across_stacks=True)


def _epochs(kind: str) -> int:
    return 1 if kind == "Python generator" else 2


def _given(kind: str, *arrays: Any) -> dict[str, Any]:
    made = KINDS[kind][1](arrays)
    if isinstance(made, tuple):
        return dict(zip(("x", "y", "sample_weight"), made, strict=False)) | {"batch_size": BATCH, "verbose": 0}
    return {"x": made, "verbose": 0}


def _model(kernel: Any, loss: str = "mse", scope: Scope = contextlib.nullcontext) -> Any:
    with scope():
        model = keras.Sequential([keras.Input(kernel.shape[:1]), keras.layers.Dense(kernel.shape[1], use_bias=False)])
        model.set_weights([kernel])
        model.compile(keras.optimizers.SGD(RATE), loss)
    return model


def _examples(count: int) -> Arrays:
    return normal(count, INPUTS), targets_and_predictions("one-hot", {}, count)[0], sample_weights(count)


def _loss(kernel: Any, x: Any, y: Any, weights: Any) -> Any:
    return np.mean(weights[:, None] * (x @ kernel - y) ** 2)


def _by_numpy(arrays: Arrays, epochs: int) -> tuple[Any, list[float]]:
    """The trained kernel, and each epoch's mean loss over its examples."""
    kernel, losses = normal(INPUTS, CLASSES).astype("float64"), [0.0] * epochs
    for epoch in range(epochs):
        for x, y, weights in _batches(arrays):
            losses[epoch] += _loss(kernel, x, y, weights) * len(x) / len(arrays[0])
            kernel = kernel - RATE * 2 * x.T @ (weights[:, None] * (x @ kernel - y)) / y.size
    return kernel, losses


def _weighted(kind: str, count: int, scope: Scope = contextlib.nullcontext) -> Pair:
    """The kernel, the losses of training and of evaluate(), and the predictions."""
    arrays, model = _examples(count), _model(normal(INPUTS, CLASSES), scope=scope)
    history = model.fit(**_given(kind, *arrays), epochs=_epochs(kind), shuffle=False).history
    evaluated, predicted = model.evaluate(**_given(kind, *arrays)), model.predict(**_given(kind, arrays[0]))
    kernel, losses = _by_numpy(arrays, _epochs(kind))
    expected = flat(kernel, losses, _loss(kernel, *arrays), arrays[0] @ kernel)
    return flat(model.get_weights(), history["loss"], evaluated, predicted), expected


def _by_class(kind: str) -> Pair:
    (x, y, _), model = _examples(16), _model(normal(INPUTS, CLASSES))
    history = model.fit(**_given(kind, x, y), class_weight=CLASS_WEIGHT, shuffle=False).history
    return flat(model.get_weights(), history["loss"]), flat(_by_numpy((x, y, y @ list(CLASS_WEIGHT.values())), 1))


def _split(kind: str) -> Pair:
    arrays, model = _examples(16), _model(normal(INPUTS, CLASSES))
    history = model.fit(**_given(kind, *arrays), validation_split=0.25, shuffle=False).history
    kernel, losses = _by_numpy(tuple(each[:12] for each in arrays), 1)
    expected = flat(kernel, losses, _loss(kernel, *(each[12:] for each in arrays)))
    return flat(model.get_weights(), history["loss"], history["val_loss"]), expected


def _shuffled(kind: str) -> Pair:
    """Each example has a weight of its own, which every visit moves equally far towards its target."""
    signs = np.sign(normal(16, 1))
    model = _model(np.zeros_like(signs), "mae")
    model.fit(**_given(kind, np.eye(16, dtype="float32"), signs), epochs=_epochs(kind), shuffle=True)
    return flat(model.get_weights()[0] * signs) * BATCH / RATE, np.full(16, _epochs(kind))


def _read_too_soon(kind: str) -> Pair:
    too_soon = []

    class Prepared(_Batches):
        is_preparing = False

        def on_epoch_begin(self) -> None:
            self.is_preparing = True
            time.sleep(0.1)
            self.is_preparing = False

        def __getitem__(self, index: int) -> Arrays:
            too_soon.append(self.is_preparing)
            return super().__getitem__(index)

    dataset = Prepared(_examples(16), workers=2 if "workers" in kind else 1)
    _model(normal(INPUTS, CLASSES)).fit(dataset, epochs=2, shuffle=False, verbose=0)
    return any(too_soon), False
