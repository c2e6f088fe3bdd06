"""Judges the restarted steps: from the same weights and optimizer state, does the strategy make one device's update?"""

import math
import statistics
from collections.abc import Iterator

from distbench.core.findings import Finding, Kind, magnitude, percent
from distbench.core.schema import Departure, Step, Trial, Update
from distbench.judge import thresholds as t


def _tolerance(update: Update) -> float:
    return max(t.STEP_FLOOR, t.STEP_NOISE_FACTOR * magnitude(update.noise))


def _wrong_updates(step: Step) -> list[Update]:
    updates = step.overall, *step.worst
    return [each for each in updates if not each.gap <= t.STEP_FLOOR and magnitude(each.gap) > _tolerance(each)]


def _are_most_steps(steps: list[Step], trial: Trial) -> bool:
    return len(steps) >= max(t.CLEAR_COUNT, t.CLEAR_SHARE * len(trial.steps))


def _most_steps_are_wrong(trial: Trial) -> bool:
    return _are_most_steps(list(filter(_wrong_updates, trial.steps)), trial)


def biased_steps(trial: Trial) -> list[Step]:
    """The steps whose updates are all too long or all too short, if most steps are. Otherwise the list is empty.

    This catches a fault in bfloat16, where each of those steps on its own could pass for rounding.
    """
    threshold = max(t.STEP_FLOOR, trial.reference.rounding)
    for sign in (1, -1):
        steps = [
            step
            for step in trial.steps
            if step.overall.gap > threshold and sign * (step.overall.ratio - 1) > t.LENGTH_SHARE * step.overall.gap
        ]
        if _are_most_steps(steps, trial):
            return steps
    return []


def _suspect_departures(trial: Trial) -> list[Departure]:
    """The steps at which the whole training left the reference's path. They may lie between the restarted steps."""
    run = trial.subject
    noise = max(magnitude(twin.gap) for twin in trial.reference.twins)
    ended_apart = magnitude(run.gap) > max(t.STEP_FLOOR, t.STEP_NOISE_FACTOR * noise)
    threshold = t.CALM_GAP if ended_apart else t.SUSPECT_DEPARTURE
    return [departure for departure in run.departures if magnitude(departure.gap) > threshold]


def steps_to_recheck(trial: Trial) -> tuple[int, ...]:
    """The doubtful steps, which are to be restarted once more from slightly different weights.

    There are none if most steps are already wrong or biased, or if randomness rules out an exact comparison.
    """
    if _most_steps_are_wrong(trial) or biased_steps(trial) or trial.reference.random_left:
        return ()
    wrong = {step.step for step in trial.steps if _wrong_updates(step)}
    return tuple(sorted(wrong | {departure.step for departure in _suspect_departures(trial)}))


def wrong_steps(trial: Trial) -> list[Step]:
    """The steps that disagree with the reference. Unless most do, only those that disagreed in their recheck count."""
    evidence = trial.steps if _most_steps_are_wrong(trial) else trial.rechecks
    return sorted((step for step in evidence if _wrong_updates(step)), key=lambda step: step.step)


def judge_steps(trial: Trial, replicas: int) -> Iterator[Finding]:
    """Yields a finding if the updates are wrong.

    Otherwise yields the reasons, if any, why the steps are inconclusive.
    """
    if not _most_steps_are_wrong(trial) and (biased := biased_steps(trial)):
        ratio = statistics.median(step.overall.ratio for step in biased)
        cause = (
            f"in {len(biased)} of {len(trial.steps)} restarted steps, updates are about {ratio:.3g}x the reference's"
        )
        extent = len(biased) / len(trial.steps)
        yield Finding(Kind.WRONG_UPDATES, cause, abs(ratio - 1), extent, step=biased[0].step)
        return
    if wrong := wrong_steps(trial):
        examined = len({step.step for step in (*trial.steps, *trial.rechecks)})
        first = wrong[0]
        if len(wrong) > 1 and all(_wrong_updates(step) for step in trial.steps if step.step > first.step):
            when = f"from step {first.step}"
        else:
            when = f"at step {first.step} ({len(wrong)} of {examined} restarted steps)"
        size = statistics.median(max(magnitude(update.gap) for update in _wrong_updates(step)) for step in wrong)
        reference = trial.reference
        last_batch_size = reference.train_examples % reference.batch_size
        if last_batch_size and first.step == math.ceil(reference.train_examples / reference.batch_size):
            # The replicas get unequal shares of this batch, so a ratio that matches their number would be chance.
            cause, pattern = (
                f"on a last batch of only {last_batch_size}, {_explain(first)}",
                "a partial last batch goes wrong",
            )
        else:
            cause, pattern = _explain_by_replica_count(first, replicas) or (_explain(first), "")
        extent = len(wrong) / examined
        yield Finding(Kind.WRONG_UPDATES, f"{when}, {cause}", size, extent, step=first.step, pattern=pattern)
        return

    decisive = sum(_is_decisive(step.overall) for step in trial.steps)
    # A training that goes on from a checkpoint cannot restart the steps before it.
    first_step = min((step.step for step in trial.steps), default=1)
    if decisive < min(t.FEWEST_DECISIVE_STEPS, trial.reference.run.steps - first_step + 1):
        yield Finding(
            Kind.CHAOTIC_STEPS,
            f"rounding or randomness alone changes single steps so much that only {decisive} of "
            f"{len(trial.steps)} restarted steps can be compared",
        )
    for departure in _suspect_departures(trial):
        if _is_unexplained(trial, departure):
            yield Finding(
                Kind.DOES_NOT_REPEAT,
                f"the update of step {departure.step} was {percent(magnitude(departure.gap))} off the "
                "reference's, but agreed when that step was restarted",
            )
            return


def _is_decisive(update: Update) -> bool:
    """Whether a large error in this update would have shown.

    That is so if the twins agree closely with the reference, or if the update itself does.
    """
    return t.STEP_NOISE_FACTOR * min(magnitude(update.noise), magnitude(update.gap)) < t.DECISIVE_TOLERANCE


def _is_unexplained(trial: Trial, departure: Departure) -> bool:
    """Whether a departure is beyond rounding: it is gross, the weights agreed before, and no twin had departed."""
    twins_too = any(
        other.step <= departure.step and magnitude(other.gap) > t.SUSPECT_DEPARTURE
        for twin in trial.reference.twins
        for other in twin.departures
    )
    return magnitude(departure.gap) > t.GROSS_DEPARTURE and departure.gap_before < t.CALM_GAP and not twins_too


def _scaled_updates(step: Step) -> list[Update]:
    """The wrong updates that have the right direction but the wrong length."""
    return [
        each for each in _wrong_updates(step) if each.cosine > t.PARALLEL_COSINE and abs(each.ratio - 1) > each.gap / 2
    ]


def _explain_by_replica_count(step: Step, replicas: int) -> tuple[str, str] | None:
    """Explains an update that is too long or too short by a factor of the number of replicas.

    Returns the cause in words and the hint that it ends with, or None if the step has no such update.
    """
    hints = {replicas: "gradients look summed, not averaged", 1 / replicas: "gradients look averaged twice"}
    for update in _scaled_updates(step):
        for ratio, hint in hints.items():
            if replicas > 1 and math.isclose(update.ratio, ratio, rel_tol=t.RATIO_SLACK):
                return f"{_describe_ratio(update, step)}: {hint}", hint
    return None


def _explain(step: Step) -> str:
    wrong = _wrong_updates(step)
    if any(math.isnan(update.gap) for update in wrong):
        return "updates are not finite where the reference's are"
    if step.overall.ratio == 0 and step.overall in wrong:
        return "the weights do not move, though the reference's do"
    if step.overall in _scaled_updates(step):
        return _describe_ratio(step.overall, step)
    worst = max(wrong, key=lambda update: (update is step.overall, update.gap))
    return (
        f"{_subject(worst, step)} differ from the reference's by {percent(worst.gap)}, where rounding "
        f"explains {percent(_tolerance(worst))}"
        + (f" (most in {wrong[1].variable})" if worst is step.overall and len(wrong) > 1 else "")
    )


def _subject(update: Update, step: Step) -> str:
    return "updates" if update is step.overall else f"updates to {update.variable}"


def _describe_ratio(update: Update, step: Step) -> str:
    ratio = f"{update.ratio:.1f}" if update.ratio > 1.5 else f"{update.ratio:.4g}"
    return f"{_subject(update, step)} are {ratio}x the reference's"
