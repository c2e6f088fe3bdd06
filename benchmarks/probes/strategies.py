"""One small model under every strategy and variant: each alone, and the pairs that meet in the same code."""

from typing import Any

import keras

from .base import _Probe


class Strategies(_Probe):
    features = ["Dense", "SGD"]
    tier = "quick"
    strategies = ["central-storage-2", "multiworker-2", "multiworker-2+loop", "mirrored-2+xla-grad"]

    def optimizer(self) -> Any:
        return keras.optimizers.SGD(0.05, momentum=0.9)


class Variants(Strategies):
    tier = "full"
    strategies = [
        "one-device-1",
        "mirrored-4",
        "mirrored-2+gpu",
        "mirrored-2+nccl",
        "mirrored-2+hierarchical",
        "mirrored-2+reduce-to-one",
        "multiworker-2+ring",
        "single+xla",
        "mirrored-2+xla",
        "mirrored-2+bf16",
        "mirrored-2+fp16",
        "mirrored-2+loop",
        "mirrored-2+loop+fp16",
        "single+loop+xla",
        "central-storage-2+loop",
        "multiworker-2+loop+ring",
        "multiworker-2+loop+nccl",
        "multiworker-4+loop",
        "multiworker-2+xla-grad+bf16",
        "multiworker-2+bf16",
        "parameter-server-2",
        "parameter-server-2+loop",
        "sharded-1x2",
        "sharded-2x2+bf16",
        "sharded-2x2+fp16",
        "tpu",
        "single+reload",
        "single+resume",
        "single+accumulate",
        "single+grouped",
        "single+eager",
        "single+by-batch",
        "single+dataset",
        "mirrored-2+resume",
    ]
