"""Each metric over all the data at once, given targets `y`, predictions `p` and a weight `w` for each position."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .losses import LOSSES, huber, one_hot, sigmoid, unit

Formula = Callable[..., Any]


def _ratio(part: Any, whole: Any) -> Any:
    """It is 0 where there is nothing to divide by."""
    return part / np.where(whole == 0, np.inf, whole)


def _mean_of(values: Formula) -> Formula:
    def mean(y: Any, p: Any, w: Any, ignore_class: int | None = None, **arguments: Any) -> Any:
        return np.average(values(y, p, **arguments), weights=w if ignore_class is None else w * (y != ignore_class))

    return mean


def _in_top(p: Any, k: int) -> Any:
    return p >= np.sort(p)[..., [-k]]


def _sparse_top_k(y: Any, p: Any, k: int, from_sorted_ids: bool = False) -> Any:
    return (p[:, :k] == y[:, None]).any(-1) if from_sorted_ids else (one_hot(y, p.shape[-1]) * _in_top(p, k)).sum(-1)


def _covariance(y: Any, p: Any) -> Any:
    return (y * p).mean(-1) - y.mean(-1) * p.mean(-1)


def _counts(y: Any, positive: Any, w: Any) -> Any:
    """The true positives, false positives, false negatives and true negatives of each class."""
    return np.array([w @ (y * positive), w @ ((1 - y) * positive), w @ (y * ~positive), w @ ((1 - y) * ~positive)])


def _confusion(result: Formula) -> Formula:
    def metric(y: Any, p: Any, w: Any, thresholds: float = 0, top_k: int = 0, class_id: int | None = None) -> Any:
        counts = _counts(y, _in_top(p, top_k) if top_k else p > thresholds, w)
        return result(*(counts.sum(-1) if class_id is None else counts[:, class_id]))

    return metric


def _along_thresholds(y: Any, p: Any, w: Any, num_thresholds: int, thresholds: Any = None) -> Any:
    """The four counts, by threshold and class."""
    inner = np.linspace(0, 1, num_thresholds)[1:-1] if thresholds is None else thresholds
    return np.stack([_counts(y, p > each, w) for each in [-1, *inner, 2]], axis=1)


def _best(wanted: str, given: str) -> Formula:
    def metric(y: Any, p: Any, w: Any, num_thresholds: int, class_id: int, **least: float) -> Any:
        tp, fp, fn, tn = _along_thresholds(y, p, w, num_thresholds)[..., class_id]
        rates = {"precision": _ratio(tp, tp + fp), "specificity": _ratio(tn, tn + fp)}
        rates["recall"] = rates["sensitivity"] = _ratio(tp, tp + fn)
        return rates[wanted][rates[given] >= least[given]].max(initial=0)

    return metric


def auc(
    y: Any,
    p: Any,
    w: Any,
    num_thresholds: int,
    curve: str = "ROC",
    summation_method: str = "interpolation",
    thresholds: Any = None,
    multi_label: bool = False,
    label_weights: Any = None,
    from_logits: bool = False,
    **_: Any,
) -> Any:
    counts = _along_thresholds(y, sigmoid(p) if from_logits else p, w, num_thresholds, thresholds)
    by_label = np.ones(p.shape[-1]) if label_weights is None else np.array(label_weights)
    tp, fp, fn, tn = counts if multi_label else (counts @ by_label)[..., None]
    recall = _ratio(tp, tp + fn)
    across, height = (_ratio(fp, fp + tn), recall) if curve == "ROC" else (recall, _ratio(tp, tp + fp))
    ends = np.array([height[:-1], height[1:]])
    if (curve, summation_method) == ("PR", "interpolation"):
        # Davis and Goadrich, 2006: the counts are linear between two thresholds, and the precision is integrated.
        shares = (np.arange(4000)[:, None, None] + 0.5) / 4000
        true, false = (each[:-1] + shares * np.diff(each, axis=0) for each in (tp, fp))
        ends = _ratio(true, true + false)
    heights = {"interpolation": np.mean, "minoring": np.min, "majoring": np.max}[summation_method]
    areas = -(np.diff(across, axis=0) * heights(ends, 0)).sum(0)  # type: ignore[operator]
    return np.average(areas, weights=by_label) if multi_label else areas[0]


def f_score(y: Any, p: Any, w: Any, average: str, beta: float = 1, threshold: float | None = None) -> Any:
    counts = _counts(y, _in_top(p, 1) if threshold is None else p > threshold, w)
    tp, fp, fn, _ = counts.sum(-1, keepdims=True) if average == "micro" else counts
    scores = _ratio((1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp)
    return np.average(scores, weights=tp + fn if average == "weighted" else None)


def iou(
    y: Any, p: Any, w: Any, num_classes: int, target_class_ids: Any = None, ignore_class: int | None = None, **_: Any
) -> Any:
    """Targets and predictions that have more axes than the weights hold a score for each class."""
    y, p = (each.argmax(-1) if each.ndim > w.ndim else each for each in (y, p))
    w = w * (y != ignore_class)
    overlaps = [
        ((w * ((y == each) & (p == each))).sum(), (w * ((y == each) | (p == each))).sum())
        for each in target_class_ids or range(num_classes)
    ]
    return np.mean([both / either for both, either in overlaps if either])


def r2(y: Any, p: Any, w: Any, class_aggregation: str = "uniform_average", num_regressors: int = 0) -> Any:
    total = w @ (y - np.average(y, 0, w)) ** 2
    score = np.average(1 - w @ (y - p) ** 2 / total, weights=None if class_aggregation == "uniform_average" else total)
    return 1 - (1 - score) * (len(y) - 1) / (len(y) - num_regressors - 1)


_MEANS: dict[str, Formula] = LOSSES | {
    "Accuracy": lambda y, p: y == p,
    "BinaryAccuracy": lambda y, p, threshold: (y == (p > threshold)).mean(-1),
    "CategoricalAccuracy": lambda y, p: y.argmax(-1) == p.argmax(-1),
    "ConcordanceCorrelation": lambda y, p, **_: (
        2 * _covariance(y, p) / (y.var(-1) + p.var(-1) + (y.mean(-1) - p.mean(-1)) ** 2)
    ),
    "CosineSimilarity": lambda y, p, **_: (unit(y) * unit(p)).sum(-1),
    "LogCoshError": LOSSES["LogCosh"],
    "Mean": lambda y, p: p,
    "MeanMetricWrapper": lambda y, p, fn: huber(y, p),
    "PearsonCorrelation": lambda y, p, **_: _covariance(y, p) / (y.std(-1) * p.std(-1)),
    "SparseCategoricalAccuracy": lambda y, p: y == p.argmax(-1),
    "SparseTopKCategoricalAccuracy": _sparse_top_k,
    "TopKCategoricalAccuracy": lambda y, p, k: (y * _in_top(p, k)).sum(-1),
}

METRICS: dict[str, Formula] = {name: _mean_of(values) for name, values in _MEANS.items()} | {
    "AUC": auc,
    "BinaryIoU": lambda y, p, w, threshold, target_class_ids: iou(y, p >= threshold, w, 2, target_class_ids),
    "F1Score": f_score,
    "FBetaScore": f_score,
    "FalseNegatives": _confusion(lambda tp, fp, fn, tn: fn),
    "FalsePositives": _confusion(lambda tp, fp, fn, tn: fp),
    "IoU": iou,
    "MeanIoU": iou,
    "OneHotIoU": iou,
    "OneHotMeanIoU": iou,
    "Precision": _confusion(lambda tp, fp, fn, tn: _ratio(tp, tp + fp)),
    "PrecisionAtRecall": _best("precision", "recall"),
    "R2Score": r2,
    "Recall": _confusion(lambda tp, fp, fn, tn: _ratio(tp, tp + fn)),
    "RecallAtPrecision": _best("recall", "precision"),
    "RootMeanSquaredError": lambda y, p, w: np.sqrt(np.average(LOSSES["MeanSquaredError"](y, p), weights=w)),
    "SensitivityAtSpecificity": _best("sensitivity", "specificity"),
    "SpecificityAtSensitivity": _best("specificity", "sensitivity"),
    "Sum": lambda y, p, w: w @ p,
    "TrueNegatives": _confusion(lambda tp, fp, fn, tn: tn),
    "TruePositives": _confusion(lambda tp, fp, fn, tn: tp),
}
