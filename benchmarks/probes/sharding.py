"""Weights that ModelParallel splits over devices. A split can be lost while every number stays right."""

from typing import Any

import keras

from .base import _Probe

layers = keras.layers


class ShardedAdam(_Probe):
    """Each of Adam's slots is as large as its weight, and is to be split like it."""

    features = ["Adam"]
    tier = "quick"
    strategies = ["sharded-2x2"]

    def optimizer(self) -> Any:
        return keras.optimizers.Adam(0.01)


class ShardedLayout(_Probe):
    """The first kernel is split by columns, and the second by rows and along the batch axis too."""

    features = ["LayoutMap"]
    strategies = ["sharded-2x2"]
    layout = {".*wide/kernel": (None, "model"), ".*wide/bias": ("model",), ".*narrow/kernel": ("model", "batch")}

    def hidden(self) -> list[Any]:
        return [layers.Dense(32, "tanh", name="wide"), layers.Dense(8, "tanh", name="narrow")]


class PartialLayoutKey(ShardedLayout):
    """Its key leaves out the name of the model, with which each path begins."""

    features = ["LayoutMap key that matches part of a path"]
    layout = {"wide.*kernel": (None, "model")}
