"""A record boiled down to what comparisons across stacks need, so that a long history fits in memory."""

import math
from dataclasses import dataclass

from distbench.judge.findings import Judgement
from distbench.judge.quality import accuracy_names
from distbench.judge.references import Fingerprint, fingerprint
from distbench.judge.speed import step_time
from distbench.judge.verdict import judge
from distbench.records.schema import Figures, Record, Timing


@dataclass(frozen=True)
class Scores:
    """Of one training. NaN is what was not measured."""

    loss: float = math.nan
    accuracy: float = math.nan
    """Like the loss, that of the trained weights evaluated on one device."""
    step_seconds: float = math.nan
    block_seconds: tuple[float, float] = (math.nan, math.nan)
    """The step time of the fastest and of the slowest block."""


@dataclass(frozen=True)
class Outcome:
    workload: str
    strategy: str
    stack: str
    version: str
    measured_at: str
    own_file: str | None
    batch_size: int | None
    judgement: Judgement
    fingerprint: Fingerprint | None
    scores: Scores
    reference_scores: Scores

    @property
    def case(self) -> str:
        return f"{self.workload}/{self.strategy}"

    @property
    def timed(self) -> bool:
        return self.scores.step_seconds > 0


def outcome(record: Record, known: Fingerprint | None = None) -> Outcome:
    """`known` is the record's fingerprint, if the caller has it from another case with the same references."""
    trial = record.as_written or record.exact
    return Outcome(
        record.workload,
        record.strategy,
        record.stack.name,
        record.version,
        record.measured_at,
        record.own_file,
        trial.reference.batch_size if trial else None,
        judge(record),
        known or fingerprint(record),
        _scores(trial.subject.on_one_device if trial else {}, record.timing),
        _scores(trial.reference.run.on_one_device if trial else {}, record.reference_timing),
    )


def _scores(figures: Figures, timing: Timing | None) -> Scores:
    accuracy = next((figures[name] for name in accuracy_names(figures)), math.nan)
    loss = figures.get("loss", math.nan)
    if timing is None or not all(0 < seconds < math.inf for seconds in timing.step_seconds):
        return Scores(loss, accuracy)
    return Scores(loss, accuracy, step_time(timing), (min(timing.step_seconds), max(timing.step_seconds)))
