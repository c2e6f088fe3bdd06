"""Judges what restarted steps cannot show: whether the replicas agree, and what happens between steps."""

import math
from collections.abc import Iterator

from distbench.core.findings import Finding, Kind, magnitude, percent
from distbench.core.schema import SPACING, Reference, ReplicaSpread, Run, Trial
from distbench.judge import thresholds as t

UNSEEDED = "unseeded"


def judge_replicas(run: Run, exact: Reference | None) -> Iterator[Finding]:
    """Yields a finding if the replicas' copies of the weights differ from each other by more than rounding explains.

    The twins of `exact` show how much that is. It is never the reference of a training as written, whose twins are
    trainings from other seeds.
    """
    if apart := [spread for spread in run.spreads if magnitude(spread.size) > _spread_tolerance(exact, spread.step)]:
        first, last = run.spreads[0], apart[-1]
        since = f"from step {first.step}"
        if first not in apart and exact and _twins_round_like_weights(exact):
            first, since = apart[0], "by more than rounding explains"
        size = magnitude(last.size)
        yield Finding(
            Kind.REPLICAS_APART,
            f"the replicas disagree with each other {since}: after step {last.step} their weights "
            f"are apart by {percent(size)} of the distance trained (most in {last.variable})",
            size,
            step=first.step,
        )


def judge_unseeded_start(spread: ReplicaSpread | None) -> Iterator[Finding]:
    """Yields a finding if workers hold different weights when distbench has neither seeded nor set them."""
    if spread and (size := magnitude(spread.size)) > t.REPLICA_SPREAD:
        apart = f"different weights, which stay apart by {percent(size)} of their size (most in {spread.variable})"
        if size < t.GROSS_REPLICA_SPREAD:  # weights that were drawn separately would be further apart
            yield Finding(Kind.REPLICAS_APART, f"the workers start from {apart}", size, step=spread.step)
            return
        cause = f"without a seed, the workers start from {apart}; call `keras.utils.set_random_seed` in every process"
        # How far apart random weights are is chance, so it must not count as better or worse.
        yield Finding(Kind.REPLICAS_APART, cause, 1.0, step=spread.step, pattern=UNSEEDED)


def _twins_round_like_weights(reference: Reference) -> bool:
    """Whether the twins differ by float32 rounding alone. Weights stay in float32 under mixed precision."""
    return reference.rounding < SPACING["float16"] and not reference.random_left


def _spread_tolerance(reference: Reference | None, step: int) -> float:
    """How far rounding can part healthy replicas by this step.

    Chaos parts twins but not replicas, which share each gradient. So the twins' gap counts only up to CALM_GAP, unless
    both twins show more after one step, as they do when updates are tiny beside the weights.
    """
    if reference is None:
        return t.REPLICA_SPREAD
    noise = max(_gap_at(twin, step) for twin in reference.twins)
    first_noise = min(_gap_at(twin, 1) for twin in reference.twins) if _twins_round_like_weights(reference) else 0.0
    ceiling = min(max(t.CALM_GAP, t.RUN_NOISE_FACTOR * first_noise), t.GROSS_REPLICA_SPREAD)
    return max(t.REPLICA_SPREAD, min(t.RUN_NOISE_FACTOR * noise, ceiling))


def _gap_at(run: Run, step: int) -> float:
    """The run's gap after this step, or after the next one that its curve has kept."""
    later = (gap for kept, gap in zip(run.curve.steps, run.curve.gap, strict=True) if kept >= step)
    return magnitude(next(later, run.gap))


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
