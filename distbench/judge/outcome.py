"""Reduces a record to what comparisons across stacks need, so that a long history fits in memory."""

import math
from dataclasses import replace
from typing import NamedTuple

from distbench.core.findings import Judgement
from distbench.core.schema import Carried, Figures, Record, Timing
from distbench.core.strategies import parse_strategy
from distbench.judge.quality import accuracy_names
from distbench.judge.references import Check, Fingerprint, fingerprint, reported_figures
from distbench.judge.speed import step_time
from distbench.judge.verdict import judge


class Scores(NamedTuple):
    """The quality, speed and memory use of one training. A value that was not measured is NaN."""

    loss: float = math.nan
    accuracy: float = math.nan
    """Like the loss, it comes from evaluating the trained weights on one device."""
    step_seconds: float = math.nan
    block_seconds: tuple[float, float] = (math.nan, math.nan)
    """The step time in the fastest and in the slowest block of timed steps."""
    first_step_seconds: float = math.nan
    """The time from calling fit() to the end of its first step, including tracing and compiling."""
    peak_bytes: float = math.nan


class Outcome(NamedTuple):
    """The summary of one record: its judgement, its scores, and the fingerprint of its reference."""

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
    machine: str = ""
    pairs: tuple[str, ...] = ()
    """The names of all pairs from must_equal(), whether they hold or not."""
    law_figures: dict[Check, float] | None = None
    """For the case of a law: the losses and metrics of the law's own run."""
    carried: Carried | None = None

    @property
    def case(self) -> str:
        return f"{self.workload}/{self.strategy}"

    @property
    def timed(self) -> bool:
        return self.scores.step_seconds > 0

    @property
    def throughput(self) -> float:
        """Examples per second, after warming up."""
        return (self.batch_size or math.nan) / self.scores.step_seconds

    @property
    def scaling(self) -> float:
        """The case's throughput divided by that of one device."""
        return self.reference_scores.step_seconds / self.scores.step_seconds


def outcome(record: Record) -> Outcome:
    """Judges a record and summarises it."""
    return _outcome(record, judge(record), fingerprint(_for_other_stacks(record)))


def _for_other_stacks(record: Record) -> Record:
    """The record with the reference and the outputs that other stacks are compared with, as far as it has any.

    A law's case has none, because its reference may be set up differently. The plain run reports any change.
    """
    if parse_strategy(record.strategy).law:
        return replace(record, exact=None)
    if not (record.exact and record.exact.reference.left_on):
        return record
    return replace(record, exact=record.for_other_stacks, outputs=record.outputs_for_other_stacks)


class OutcomeCache:
    """Computes the outcomes of many records, faster than `outcome` and with the same results.

    It reuses a case's last judgement, and a workload's last fingerprint, when a record has the same measurements as the
    one before it.
    """

    def __init__(self, machine: str = "") -> None:
        self._machine = machine
        self._last_judgement: dict[str, tuple[object, Judgement]] = {}
        self._last_fingerprint: dict[str, tuple[object, Fingerprint | None]] = {}

    def outcome(self, record: Record) -> Outcome:
        case, workload, trials = record.case, record.workload, (record.exact, record.as_written)
        failures = record.failure, record.reference_failure, record.rare_crash
        evidence: tuple[object, ...] = (
            trials,
            record.split,
            record.coupling,
            record.outputs,
            record.unseeded_spread,
            failures,
        )
        evidence += record.equalities, record.lost_state, record.parts, record.culprits
        evidence += record.real_input, record.reference_real_input, record.growth
        if case not in self._last_judgement or self._last_judgement[case][0] != evidence:
            self._last_judgement[case] = evidence, judge(record)
        compared = _for_other_stacks(record)
        both = [trial and trial.reference for trial in (compared.exact, record.as_written)]
        references = both, compared.outputs, record.parts, record.real_input, record.reference_real_input
        same = workload in self._last_fingerprint and self._last_fingerprint[workload][0] == references
        self._last_fingerprint[workload] = (
            references,
            self._last_fingerprint[workload][1] if same else fingerprint(compared),
        )
        return _outcome(record, self._last_judgement[case][1], self._last_fingerprint[workload][1], self._machine)


def _outcome(
    record: Record, judgement: Judgement, reference_fingerprint: Fingerprint | None, machine: str = ""
) -> Outcome:
    trial = record.as_written or record.exact
    law_run = record.exact.run if record.exact and parse_strategy(record.strategy).law else None
    return Outcome(
        record.workload,
        record.strategy,
        record.stack.name,
        record.version,
        record.measured_at,
        record.own_file,
        trial.reference.batch_size if trial else None,
        judgement,
        reference_fingerprint,
        _scores(trial.subject.on_one_device if trial else {}, record.timing),
        _scores(trial.reference.run.on_one_device if trial else {}, record.reference_timing),
        machine,
        tuple(each.name for each in record.equalities),
        reported_figures(law_run) if law_run else None,
        record.carried,
    )


def _scores(figures: Figures, timing: Timing | None) -> Scores:
    accuracy = figures[names[0]] if (names := accuracy_names(figures)) else math.nan
    loss = figures.get("loss", math.nan)
    if timing is None or not (min(timing.step_seconds) > 0 and math.isfinite(sum(timing.step_seconds))):
        return Scores(loss, accuracy)
    step, blocks = step_time(timing), (min(timing.step_seconds), max(timing.step_seconds))
    return Scores(loss, accuracy, step, blocks, timing.compile_seconds + step, timing.peak_bytes)
