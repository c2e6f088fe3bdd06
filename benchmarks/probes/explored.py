"""Combinations that `distbench explore` has found to be wrong, although each of their features is right by itself."""

import itertools
from typing import Any

import keras
import numpy as np

from .base import CLASSES, FEATURES, _Probe, blobs, needs

layers = keras.layers


class _Small(_Probe):
    strategies: list[str] = []
    train_examples = 64


class _Tokens(_Small):
    def embedding(self) -> Any:
        return layers.Embedding(7, 4)

    def network(self) -> keras.Model:
        body = [self.embedding(), layers.Flatten(), layers.Dense(CLASSES, activation="softmax")]
        return keras.Sequential([keras.Input((5,), dtype="int32"), *body])

    def examples(self, count: int, seed: int) -> Any:
        tokens = np.random.RandomState(seed).randint(7, size=(count, 5)).astype("int32")
        return tokens, tokens[:, 0] % CLASSES


class MixedActivityRegularizer(_Small):
    """The penalty has the layer's 16-bit dtype, and the loss has float32."""

    features = ["activity_regularizer"]
    strategies = ["single+fp16", "single+bf16"]

    def hidden(self) -> list[Any]:
        return [layers.Dense(16, activation="tanh", activity_regularizer=keras.regularizers.L2(0.01))]


class ScaledEmbedding(_Tokens):
    """The optimizer has to divide a sparse gradient by the scale."""

    features = ["loss_scale_factor with Embedding"]

    def optimizer(self) -> Any:
        needs(keras.optimizers.SGD(), "loss_scale_factor")
        return keras.optimizers.SGD(0.1, loss_scale_factor=8.0)


class CentrallyStoredConstraint(_Small):
    """Each replica assigns the constrained value, which a variable on the parameter device refuses."""

    features = ["kernel_constraint"]
    strategies = ["central-storage-2"]

    def hidden(self) -> list[Any]:
        return [layers.Dense(16, activation="tanh", kernel_constraint=keras.constraints.NonNeg())]


class SummedSingleBatches(_Small):
    """Only a sum shows whether the replicas divide a batch, or each of them takes all of it."""

    features = ["reduction='sum'"]
    strategies = ["mirrored-2+by-batch"]

    def optimizer(self) -> Any:
        return keras.optimizers.SGD(0.01)

    def options(self) -> dict[str, Any]:
        return {"loss": keras.losses.SparseCategoricalCrossentropy(reduction="sum")}


class DiceLoss(_Small):
    """Without `axis`, this loss gives one number for the whole batch."""

    features = ["Dice"]
    strategies = ["mirrored-2"]

    def options(self) -> dict[str, Any]:
        return {"loss": needs(keras.losses, "Dice")(), "metrics": None}

    def examples(self, count: int, seed: int) -> Any:
        x, labels = blobs(count, seed)
        return x, np.eye(CLASSES, dtype="float32")[labels]


class OutputsWithShortBatch(_Small):
    """Each output's reported loss is a mean over batches, in which a short one must count for less."""

    features = ["several outputs with partial last batch"]
    strategies = ["single+one-batch", "single+grouped", "mirrored-2"]
    train_examples = 52

    def network(self) -> keras.Model:
        inputs = keras.Input((FEATURES,))
        return keras.Model(inputs, {name: layers.Dense(1, name=name)(inputs) for name in ("first", "second")})

    def options(self) -> dict[str, Any]:
        return {"loss": {"first": "mse", "second": "mae"}, "metrics": None}

    def examples(self, count: int, seed: int) -> Any:
        x, _ = blobs(count, seed)
        return x, {"first": x[:, :1] ** 2, "second": x[:, 1:2] ** 2}


class ScheduleFree(_Small):
    """This optimizer starts a slot from the weights, and does so while the first step is traced."""

    features = ["ScheduleFreeAdamW"]
    strategies = ["single+eager"]

    def optimizer(self) -> Any:
        return needs(keras.optimizers, "ScheduleFreeAdamW")(0.01)


class ResumedLora(_Small):
    """A checkpoint holds the kernel with the two low-rank factors merged into it, and not the factors themselves."""

    features = ["lora_rank"]
    strategies = ["single+resume", "single+reload"]

    def hidden(self) -> list[Any]:
        needs(layers.Dense, "enable_lora")
        return [layers.Dense(16, activation="tanh", lora_rank=2)]


class StepsBeyondTheEpoch(_Small):
    """The epoch's steps are no multiple of those that run in one execution."""

    features = ["steps_per_epoch with steps_per_execution"]
    strategies = ["single+grouped"]
    fit_options = {"steps_per_epoch": 4}

    def batches(self) -> Any:
        return (blobs(self.batch_size, seed) for seed in itertools.count())


class StepsBeyondValidation(_Small):
    """The same for the steps of validation."""

    features = ["validation_steps with steps_per_execution"]
    strategies = ["single+grouped"]
    fit_options = {"validation_steps": 1}

    def validation_data(self) -> Any:
        return self.examples(64, seed=1)
