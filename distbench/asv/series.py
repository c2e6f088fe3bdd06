"""Turns a record into the values that asv tracks.

To asv, lower is always better and NaN means skipped. Values are clamped, because infinity breaks `asv publish`.
"""

import math

from distbench.asv.methods import UNITS
from distbench.core.findings import Judgement, Verdict, magnitude
from distbench.core.schema import Record, Trial
from distbench.judge import thresholds as t
from distbench.judge.figures import all_readings, is_loss, not_finite
from distbench.judge.quality import accuracy_names
from distbench.judge.speed import step_time
from distbench.judge.verdict import judge, judged_trial


def series(record: Record) -> dict[str, float]:
    """The value of every series for one record, with NaN for those that were not measured."""
    judgement = judge(record)
    values: dict[str, float] = {}
    if judgement.verdict is not Verdict.SKIPPED:
        values["severity"] = judgement.verdict.severity
    if record.timing:
        values["step_time"] = step_time(record.timing)
        values["compile_time"] = record.timing.compile_seconds
    if trial := judged_trial(record):
        values |= _fidelity(trial, judgement, record.replicas)
    bounded = {name: min(max(value, t.SERIES_FLOOR), t.SERIES_CEILING) for name, value in values.items()}
    if record.timing:
        bounded["peak_memory"] = record.timing.peak_bytes
    return {name: float(bounded.get(name, math.nan)) for name in UNITS}


def _fidelity(trial: Trial, judgement: Judgement, replicas: int) -> dict[str, float]:
    """The series that say how far a training is from its one-device reference.

    A gap that the judge puts down to rounding is reported as 0. Otherwise asv would call a move from 1e-6 to 1e-3 a
    thousandfold regression.
    """
    run = trial.subject
    case_figures, reference_figures = run.on_one_device, trial.reference.run.on_one_device
    drifted = judgement.has(Verdict.DRIFTED, Verdict.COLLAPSED)
    values = {"weight_gap": 0.0, "loss_gap": 0.0}
    if drifted:
        values["weight_gap"] = max(map(magnitude, [run.gap, *(spread.size for spread in run.spreads)]))
    if drifted or judgement.has(Verdict.MISREPORTED, Verdict.NAN):
        gaps = [each.gap for each in all_readings(trial, replicas) if is_loss(each.name)]
        values["loss_gap"] = max(gaps, default=0.0)
    if "loss" in case_figures:
        values["final_loss"] = math.inf if math.isnan(case_figures["loss"]) else case_figures["loss"]
    if not run.finite or any(map(is_loss, not_finite(run))):
        values |= {"final_loss": math.inf, "loss_gap": math.inf}
    if drops := [reference_figures[name] - case_figures.get(name, 0.0) for name in accuracy_names(reference_figures)]:
        values["accuracy_drop"] = max(1.0 if math.isnan(drop) else drop for drop in drops) if drifted else 0.0
    return values
