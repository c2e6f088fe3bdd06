"""The laws. Each is another way to run a training that must give the same result as the plain run.

A law is a variant of a strategy, as in `single+reload`. `distbench.runtime.laws` carries them out.
"""

from enum import StrEnum
from typing import Self


class Law(StrEnum):
    """Each row gives the variant's name, the feature that it tests in Keras's words, and what is done differently."""

    feature: str
    way: str
    """A phrase that can open a finding's cause."""

    RELOAD = "reload", "load_model", "saved to `.keras` and loaded after the first epoch"
    RESUME = "resume", "BackupAndRestore", "stopped after the first epoch and resumed by `BackupAndRestore`"
    ACCUMULATE = "accumulate", "gradient_accumulation_steps", "with each batch in parts whose gradients are accumulated"
    GROUPED = "grouped", "steps_per_execution", "with several `steps_per_execution`"
    EAGER = "eager", "run_eagerly", "with `run_eagerly=True`"
    BY_BATCH = "by-batch", "train_on_batch", "with `train_on_batch` and `test_on_batch`"
    DENSE = "dense", "sparse gradients", "with sparse gradients made dense"
    DATASET = "dataset", "tf.data.Dataset", "with the input as a `tf.data.Dataset`"
    PY_DATASET = "py-dataset", "PyDataset", "with the input as a `PyDataset`"
    WEIGHTED = "weighted", "class_weight", "with sample weights in place of `class_weight`"
    PADDED = "padded", "mask_zero", "with more masked padding"
    ONE_BATCH = "one-batch", "evaluate in one batch", "evaluated in one batch"
    COUNTED = "counted", "callback hooks", "with steps and hooks counted"

    def __new__(cls, name: str, feature: str = "", way: str = "") -> Self:
        member = str.__new__(cls, name)
        member._value_, member.feature, member.way = name, feature, way
        return member


# These stop a training after its first epoch, and go on from a checkpoint in a new process.
CHECKPOINT_LAWS = (Law.RELOAD, Law.RESUME)

# The `steps_per_execution` of `grouped`. Few epochs are a multiple of it, so a short last group is tested too.
GROUPED_STEPS = 3
