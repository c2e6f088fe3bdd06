"""Judges what restarted steps cannot show: whether the replicas agree, and what happens between steps."""

import math
from collections.abc import Iterator

from distbench.core.findings import Finding, Kind, magnitude, percent
from distbench.core.schema import Run, Trial
from distbench.judge import thresholds as t


def judge_replicas(run: Run) -> Iterator[Finding]:
    """Yields a finding if the replicas' copies of the weights differ from each other."""
    if apart := [spread for spread in run.spreads if magnitude(spread.size) > t.REPLICA_SPREAD]:
        first, last = run.spreads[0], apart[-1]
        size = magnitude(last.size)
        yield Finding(
            Kind.REPLICAS_APART,
            f"the replicas disagree with each other from step {first.step}: after step {last.step} their weights "
            f"are apart by {percent(size)} of the distance trained (most in {last.variable})",
            size,
            step=first.step,
        )


def judge_between_steps(trial: Trial) -> Iterator[Finding]:
    """Yields the first difference from the reference in epoch lengths, learning rates or what callbacks do to weights.

    It stops at the first epoch in which the weights are not within CALLBACK_GAP of the reference's, because callbacks
    may then act differently for good reason.
    """
    run, reference = trial.subject, trial.reference
    for index, (actual, expected) in enumerate(zip(run.epochs, reference.run.epochs, strict=False)):
        epoch = index + 1
        if actual.last_step != expected.last_step and (index == 0 or actual.gap < t.CALLBACK_GAP):
            cause = f"epoch {epoch} ended after step {actual.last_step}, the reference's after {expected.last_step}"
            yield Finding(Kind.OTHER_STEPS, cause)
            return
        agreed_so_far = index == 0 or run.epochs[index - 1].gap < t.CALLBACK_GAP
        rates = actual.learning_rate, expected.learning_rate
        if agreed_so_far and rates[0] is not None and rates[1] is not None:  # noqa: SIM102
            if not math.isclose(rates[0], rates[1], rel_tol=t.STEP_FLOOR):
                cause = f"epoch {epoch} starts at a learning rate of {rates[0]:.4g}, the reference at {rates[1]:.4g}"
                yield Finding(Kind.OTHER_LEARNING_RATE, cause)
                return
        if not actual.gap < t.CALLBACK_GAP:
            return
        noise = max((twin.epochs[index].gap_after for twin in reference.twins if index < len(twin.epochs)), default=0)
        if magnitude(actual.gap_after) > max(t.CALM_GAP, t.RUN_NOISE_FACTOR * actual.gap, t.STEP_NOISE_FACTOR * noise):
            size = magnitude(actual.gap_after)
            cause = (
                f"the weights agree through epoch {epoch}, then move {percent(size)} away from the "
                "reference's outside any step, as in a callback"
            )
            yield Finding(Kind.MOVED_BETWEEN_STEPS, cause, size, step=actual.last_step)
            return
    if len(run.epochs) != len(reference.run.epochs):
        cause = f"training ended after {len(run.epochs)} epochs, the reference's after {len(reference.run.epochs)}"
        yield Finding(Kind.OTHER_STEPS, cause)
