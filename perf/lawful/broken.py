"""A planted break of each law. Each patches Keras as a faulty release would, and lists the law that must catch it."""

import functools
from collections.abc import Callable
from typing import Any

import keras

from .healthy import _Healthy

ERROR = 1.01


def _patch(owner: type, name: str, replacement: Callable[..., Any]) -> None:
    """Replaces a method for this process. `replacement` gets the original method before its arguments."""
    original = getattr(getattr(owner, name), "original", getattr(owner, name))

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    vars(patched)["original"] = original
    setattr(owner, name, patched)


def _scale_updates_if(condition: Callable[[Any, Any], bool]) -> None:
    """Makes SGD's steps 1% too long where `condition(optimizer, gradient)` holds."""

    def update_step(original: Any, optimizer: Any, gradient: Any, variable: Any, rate: Any) -> None:
        original(optimizer, gradient, variable, rate * ERROR if condition(optimizer, gradient) else rate)

    _patch(keras.optimizers.SGD, "update_step", update_step)


class _Broken(_Healthy):
    kind, policy = "Tanh", "float32"

    def plant(self, model: keras.Model) -> None:
        raise NotImplementedError

    def model(self) -> keras.Model:
        model = super().model()
        self.plant(model)
        return model


class LostMomentum(_Broken):
    strategies = ["single+reload", "single+resume"]
    seed = 2

    def plant(self, model: keras.Model) -> None:
        def load(original: Any, optimizer: Any, store: Any) -> None:
            original(optimizer, store)
            optimizer.variables[-1].assign(0 * optimizer.variables[-1])

        _patch(keras.optimizers.SGD, "load_own_variables", load)


class LostRate(_Broken):
    strategies = ["single+reload"]
    kind = "Dropout"

    def plant(self, model: keras.Model) -> None:
        _patch(keras.layers.Dropout, "get_config", lambda original, layer: original(layer) | {"rate": 0.5})


class LostNesterov(_Broken):
    strategies = ["single+reload"]

    def optimizer(self) -> Any:
        return keras.optimizers.SGD(0.02, momentum=0.8, nesterov=True)

    def plant(self, model: keras.Model) -> None:
        _patch(keras.optimizers.SGD, "get_config", lambda original, each: original(each) | {"nesterov": False})


class LongAccumulation(_Broken):
    strategies = ["single+accumulate"]

    def plant(self, model: keras.Model) -> None:
        _scale_updates_if(lambda optimizer, _: bool(optimizer.gradient_accumulation_steps))


class LongGroups(_Broken):
    strategies = ["single+grouped"]

    def plant(self, model: keras.Model) -> None:
        _scale_updates_if(lambda *_: model.steps_per_execution > 1)


class LongEagerSteps(_Broken):
    strategies = ["single+eager"]

    def plant(self, model: keras.Model) -> None:
        _scale_updates_if(lambda *_: model.run_eagerly)


class LongSparseSteps(_Broken):
    strategies = ["single+dense"]
    kind = "Masked"

    def plant(self, model: keras.Model) -> None:
        _scale_updates_if(lambda _, gradient: hasattr(gradient, "indices"))


class DroppedRow(_Broken):
    strategies = ["single+by-batch"]

    def plant(self, model: keras.Model) -> None:
        _patch(keras.Model, "train_on_batch", lambda train, own, x, y, **options: train(own, x[1:], y[1:], **options))


class SkippedBatch(_Broken):
    strategies = ["single+dataset", "single+py-dataset"]

    def plant(self, model: keras.Model) -> None:
        def fit(original: Any, own: Any, **options: Any) -> Any:
            is_arrays = "y" in options
            return original(own, **options | ({} if is_arrays else {"steps_per_epoch": len(options["x"]) - 1}))

        _patch(keras.Model, "fit", fit)


class HeavyClass(_Broken):
    strategies = ["single+weighted"]
    fit_options = {"class_weight": {0: 0.5, 1: 1.0, 2: 2.0}}

    def plant(self, model: keras.Model) -> None:
        def fit(original: Any, own: Any, **options: Any) -> Any:
            weights = options["class_weight"]
            return original(own, **options | {"class_weight": weights and weights | {2: weights[2] * ERROR}})

        _patch(keras.Model, "fit", fit)


class IgnoredMask(_Broken):
    strategies = ["single+padded"]
    kind = "Masked"

    def plant(self, model: keras.Model) -> None:
        _patch(keras.layers.GlobalAveragePooling1D, "call", lambda call, layer, inputs, mask=None: call(layer, inputs))


class ForgetfulMean(_Broken):
    strategies = ["single+one-batch"]

    def plant(self, model: keras.Model) -> None:
        def update_state(original: Any, metric: Any, *args: Any, **kwargs: Any) -> None:
            metric.total.assign(metric.total / ERROR)
            original(metric, *args, **kwargs)

        _patch(keras.metrics.Mean, "update_state", update_state)


class DoubledHook(_Broken):
    strategies = ["single+counted"]

    def plant(self, model: keras.Model) -> None:
        _patch(keras.callbacks.CallbackList, "on_train_begin", lambda begin, *args: [begin(*args) for _ in range(2)])
