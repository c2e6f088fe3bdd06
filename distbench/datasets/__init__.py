"""Data that ships with distbench, so that workloads download nothing."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


def fashion_mnist(split: Literal["train", "test"] = "train") -> tuple[NDArray[Any], NDArray[Any]]:
    """Fashion-MNIST images (float32, 28x28, scaled to 0..1) and labels (0..9): 8,192 to train, 768 to test.

    Credit and licence: FASHION-MNIST-LICENSE, beside this file.
    """
    if split not in ("train", "test"):
        raise ValueError(f"split must be 'train' or 'test', not {split!r}")
    with np.load(Path(__file__).with_name("fashion_mnist.npz")) as archive:
        return archive[f"x_{split}"].astype("float32") / 255, archive[f"y_{split}"].astype("int32")
