"""Seeded data and weights, which are the same on every stack."""

import zlib
from collections import Counter
from typing import Any

import numpy as np

from .formulas.losses import one_hot, sigmoid, softmax, unit

CLASSES = 4
FRAMES = 4
"""The length of the predictions for a transcript."""


def stream(*label: object) -> np.random.RandomState:
    return np.random.RandomState(zlib.crc32(repr(label).encode()))


def normal(*shape: int, seed: object = 0) -> Any:
    return stream(shape, seed).normal(size=shape).astype("float32")


def sample_weights(*shape: int) -> Any:
    """The second example has the weight 0."""
    weights = stream(shape).uniform(0.2, 3, shape).astype("float32")
    weights[1] = 0
    return weights


def targets_and_predictions(takes: str, arguments: dict[str, Any], *shape: int) -> tuple[Any, Any]:
    """Draws one of the kinds in `tables.py`, with the classes on a further, last axis.

    Every four labels in a row hold each class once, so that replicas ignore equally many.
    """
    random, size = stream(takes, shape), int(np.prod(shape))
    labels = np.concatenate([random.permutation(CLASSES) for _ in range(size)])[:size].reshape(shape)
    real, noise = random.normal(size=(2, *shape, CLASSES))
    scores, hot, logits = noise + one_hot(labels, CLASSES), one_hot(labels, CLASSES), "from_logits" in arguments
    chances = scores if logits else softmax(scores)
    y, p = {
        "binary": (real > 0, real + noise if logits else sigmoid(real + noise)),
        "classes": (labels, scores.argmax(-1)),
        "distributions": (softmax(real), chances),
        "embeddings": (labels, unit(scores)),
        "labels": (labels, chances),
        "one-hot": (hot, chances),
        "positive": (np.exp(real / 2), np.exp(noise / 2)),
        "real": (real, real + noise),
        "signs": (np.sign(real), noise),
        "transcripts": (
            np.stack([1 + labels % (CLASSES - 1), scores.argmax(-1)], -1),
            random.normal(size=(*shape, FRAMES, CLASSES)),
        ),
        "values": (labels, 1 + noise[..., 0]),
    }[takes]
    if "sparse_y_true" in arguments:
        y, p = hot, chances
    if arguments.get("sparse_y_pred"):
        p = scores.argmax(-1)
    if "from_sorted_ids" in arguments:
        p = np.argsort(-scores)
    return y.astype("int32" if y.dtype.kind == "i" else "float32"), p.astype("float32")


def seeded_weights(values: list[Any], label: str) -> list[Any]:
    """Other values for a layer's weights, which depend on nothing but the label.

    Random values are drawn anew. Zeros and ones, as of a bias or a variance, are only moved a little.
    """
    seen: Counter[tuple[int, ...]] = Counter()
    seeded = []
    for value in values:
        seen[value.shape] += 1
        draw = np.asarray(stream(label, value.shape, seen[value.shape]).uniform(-1, 1, value.shape), "float32")
        seeded.append(np.asarray(value + 0.3 * draw if np.isin(value, (0, 1)).all() else 0.6 * draw, value.dtype))
    return seeded
