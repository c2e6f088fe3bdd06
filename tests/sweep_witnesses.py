"""Holds the sweep's own formulas to optax, scikit-learn and SciPy, and its tables to Keras's API."""

import json

import keras
import numpy as np
import optax
from scipy import special, stats
from sklearn import metrics as sk

from benchmarks.sweep.checks.callbacks import CALLBACKS
from benchmarks.sweep.checks.inputs import unswept_adapters
from benchmarks.sweep.examples import normal, sample_weights, targets_and_predictions
from benchmarks.sweep.formulas.layers import LAYERS
from benchmarks.sweep.formulas.losses import LOSSES
from benchmarks.sweep.formulas.metrics import METRICS
from benchmarks.sweep.formulas.optimizers import OPTIMIZERS, Optimizer
from benchmarks.sweep.formulas.schedules import SCHEDULES
from benchmarks.sweep.formulas.weights import CONSTRAINTS, REGULARIZERS
from benchmarks.sweep.members import TABLES, members, unswept
from benchmarks.sweep.table import look_up

COUNT, RATE = 24, 0.05
FORMULAS = {
    "losses": LOSSES,
    "metrics": METRICS,
    "optimizers": OPTIMIZERS | {"LossScaleOptimizer MultiOptimizer": "that of the optimizers inside"},
    "schedules": SCHEDULES,
    "regularizers": REGULARIZERS,
    "constraints": CONSTRAINTS,
    "callbacks": CALLBACKS,
    "layers": LAYERS,
}


def gaps():
    """What this Keras has and the sweep lacks."""
    missing = [*unswept_adapters(), *(each for family in TABLES for each in unswept(family))]
    drawing_nothing = [(family, each.name) for family in TABLES for each in members(family) if not each.is_random]
    return missing + [
        f"a formula for {name}" for family, name in drawing_nothing if not look_up(FORMULAS[family], name)
    ]


def drawn(takes, **arguments):
    return targets_and_predictions(takes, arguments, COUNT)


def loss_pairs():
    real, binary, hot = drawn("real"), drawn("binary", from_logits=True), drawn("one-hot", from_logits=True)
    labels, signs, shares, (text, frames) = (
        drawn("labels"),
        drawn("signs"),
        drawn("distributions"),
        drawn("transcripts"),
    )
    positive, logits = drawn("positive"), {"from_logits": True}
    focal = logits | {"gamma": 1.5, "alpha": 0.4, "apply_class_balancing": True}
    focused = optax.sigmoid_focal_loss(*binary[::-1], alpha=0.4, gamma=1.5)
    smooth = optax.softmax_cross_entropy(hot[1], optax.smooth_labels(hot[0], 0.2))
    for name, data, arguments, expected in [
        ("Huber", real, {"delta": 0.3}, optax.huber_loss(*real, delta=0.3).mean(-1)),
        ("LogCosh", real, {}, optax.log_cosh(*real).mean(-1)),
        ("CosineSimilarity", real, {}, -optax.cosine_similarity(*real)),
        ("Hinge", signs, {}, optax.hinge_loss(*signs[::-1]).mean(-1)),
        ("BinaryCrossentropy", binary, logits, optax.sigmoid_binary_cross_entropy(*binary[::-1]).mean(-1)),
        ("BinaryFocalCrossentropy", binary, focal, focused.mean(-1)),
        ("CategoricalCrossentropy", hot, logits | {"label_smoothing": 0.2}, smooth),
        ("SparseCategoricalCrossentropy", labels, {}, -np.log(labels[1][np.arange(COUNT), labels[0]])),
        ("KLDivergence", shares, {}, special.rel_entr(*shares).sum(-1)),
        ("CTC", (text, frames), {}, optax.ctc_loss(frames, np.zeros(frames.shape[:2]), text, 1.0 * (text == 0))),
    ]:
        yield name, LOSSES[name](*data, **arguments), expected
    for name, function in [
        ("MeanAbsoluteError", sk.mean_absolute_error),
        ("MeanSquaredError", sk.mean_squared_error),
        ("MeanSquaredLogarithmicError", sk.mean_squared_log_error),
        ("MeanAbsolutePercentageError", lambda y, p: 100 * sk.mean_absolute_percentage_error(y, p)),
    ]:
        yield name, LOSSES[name](*positive).mean(), function(*positive)


def metric_pairs():
    w = sample_weights(COUNT)
    real, (y, p), hot, labels, classes = map(drawn, ["real", "binary", "one-hot", "labels", "classes"])
    weighted, column = {"sample_weight": w}, {"thresholds": 0.3, "class_id": 2}
    f_beta = {"beta": 2, "average": "weighted"}
    by_variance = sk.r2_score(*real, multioutput="variance_weighted", **weighted)
    for name, data, arguments, expected in [
        ("R2Score", real, {"class_aggregation": "variance_weighted_average"}, by_variance),
        ("PearsonCorrelation", real, {}, np.average(stats.pearsonr(*real, axis=1).statistic, weights=w)),
        ("Precision", (y, p), column, sk.precision_score(y[:, 2], p[:, 2] > 0.3, **weighted)),
        ("Recall", (y, p), column, sk.recall_score(y[:, 2], p[:, 2] > 0.3, **weighted)),
        ("AUC", (y, p), {"num_thresholds": 3000, "multi_label": True}, sk.roc_auc_score(y, p, **weighted)),
        ("FBetaScore", hot, f_beta | {"threshold": 0.3}, sk.fbeta_score(hot[0], hot[1] > 0.3, **f_beta, **weighted)),
        ("SparseTopKCategoricalAccuracy", labels, {"k": 2}, sk.top_k_accuracy_score(*labels, k=2, **weighted)),
        ("MeanIoU", classes, {"num_classes": 4}, sk.jaccard_score(*classes, average="macro", **weighted)),
        ("Accuracy", classes, {}, sk.accuracy_score(*classes, **weighted)),
    ]:
        yield name, METRICS[name](*data, w, **arguments), expected


def optimizer_pairs():
    """Adam and Adamax get a tiny epsilon, since optax puts it elsewhere."""
    betas, tiny, large = {"beta_1": 0.7, "beta_2": 0.8}, {"epsilon": 1e-8}, {"epsilon": 0.01}
    factored = {"beta_2_decay": -0.6, "epsilon_1": 1e-30, "epsilon_2": 1e-3, "clip_threshold": 0.8}
    for name, arguments, theirs in [
        ("SGD", {"momentum": 0.6, "nesterov": True}, optax.sgd(RATE, 0.6, nesterov=True)),
        ("SGD", {"global_clipnorm": 0.2}, optax.chain(optax.clip_by_global_norm(0.2), optax.sgd(RATE))),
        ("SGD", {"gradient_accumulation_steps": 2}, optax.MultiSteps(optax.sgd(RATE), 2)),
        ("Adam", betas | tiny, optax.adam(RATE, 0.7, 0.8)),
        ("AdamW", betas | tiny | {"weight_decay": 0.1}, optax.adamw(RATE, 0.7, 0.8, weight_decay=0.1)),
        ("Adamax", betas | tiny, optax.adamax(RATE, 0.7, 0.8)),
        ("Adadelta", large | {"rho": 0.8}, optax.adadelta(RATE, 0.8, 0.01)),
        ("Adagrad", large | {"initial_accumulator_value": 0.3}, optax.adagrad(RATE, 0.3, 0.01)),
        ("Adafactor", factored, optax.adafactor(RATE, 2, decay_rate=0.6, clipping_threshold=0.8)),
        ("Lamb", betas | large, optax.lamb(RATE, 0.7, 0.8, 0.01)),
        ("Lion", betas, optax.lion(RATE, 0.7, 0.8, weight_decay=0)),
        (
            "RMSprop",
            large | {"rho": 0.8, "momentum": 0.6, "centered": True},
            optax.rmsprop(RATE, 0.8, 0.01, centered=True, momentum=0.6),
        ),
    ]:
        start = {"kernel": normal(4, 3)}
        ours, weights, state = Optimizer(name, arguments, start, False), start, theirs.init(start)
        for step in range(4):
            gradients = {"kernel": normal(4, 3, seed=step + 1)}
            ours.apply(gradients, RATE)
            updates, state = theirs.update(gradients, state, weights)
            weights = optax.apply_updates(weights, updates)
        yield f"{name} {arguments}", ours.variables["kernel"] - start["kernel"], weights["kernel"] - start["kernel"]


def schedule_pairs():
    for name, arguments, theirs in [
        ("CosineDecay", (RATE, 5, 0.2, 0.1, 2), optax.warmup_cosine_decay_schedule(RATE, 0.1, 2, 7, 0.02)),
        ("ExponentialDecay", (RATE, 3, 0.6, True), optax.exponential_decay(RATE, 3, 0.6, staircase=True)),
        ("PolynomialDecay", (RATE, 5, 0.01, 2), optax.polynomial_schedule(RATE, 0.01, 2, 5)),
    ]:
        yield name, [SCHEDULES[name](step, *arguments) for step in range(9)], [theirs(step) for step in range(9)]


def disagreements():
    """The formulas that differ from a library's, and how many were compared."""
    pairs = [*loss_pairs(), *metric_pairs(), *optimizer_pairs(), *schedule_pairs()]
    return [name for name, ours, theirs in pairs if not np.allclose(ours, theirs, rtol=1e-3, atol=1e-6)], len(pairs)


if __name__ == "__main__":
    before = gaps()
    keras.losses.Invented = type("Invented", (keras.losses.Loss,), {})
    keras.losses.Huber.__init__ = lambda self, delta=1.0, invented=0: None
    print(json.dumps({"gaps": before, "planted gaps": unswept("losses"), "formulas": disagreements()}))
