"""Judges one record, by comparing its case with the reference on the same stack."""

from collections.abc import Iterator
from dataclasses import replace

from distbench.core.findings import Finding, Judgement, Kind, Verdict, magnitude, percent
from distbench.core.laws import Law
from distbench.core.schema import Record, Reference, Trial
from distbench.core.strategies import parse_strategy
from distbench.core.wording import listing
from distbench.judge import thresholds as t
from distbench.judge.bands import describe_bands
from distbench.judge.between_steps import judge_between_steps, judge_replicas, judge_unseeded_start
from distbench.judge.equalities import judge_equalities
from distbench.judge.failures import describe_failure, failure_finding
from distbench.judge.figures import judge_misreports, judge_nans
from distbench.judge.laws import in_terms_of_law
from distbench.judge.observations import judge_memory, judge_real_input
from distbench.judge.outputs import judge_outputs
from distbench.judge.quality import failure_to_learn, quality_standard, random_shortfall, shortfall
from distbench.judge.sharding import judge_sharding
from distbench.judge.steps import biased_steps, judge_steps, wrong_steps

# The findings that NaN or infinity in the data accounts for.
_FROM_BAD_DATA = (Kind.WEIGHTS_NOT_FINITE, Kind.NOT_A_NUMBER, Kind.NO_REFERENCE)

# A larger set of parts is what splitting has left over, and is no trigger.
_MOST_PARTS_NAMED = 3


def judge(record: Record) -> Judgement:
    """Judges a record. The judgement holds the first finding of each kind and trigger, ordered worst first."""
    distinct: dict[tuple[Kind, str], Finding] = {}
    for finding in _of_parts(record) if record.culprits else _of_whole(record):
        distinct.setdefault((finding.kind, finding.trigger), finding)
    findings = sorted(distinct.values(), key=lambda finding: -finding.verdict.severity)
    trial = record.as_written or record.exact
    remark = failure_to_learn(trial.reference) if trial else None
    asides = [
        replica_dependence(record),
        describe_bands(trial) if trial else "",
    ]
    if record.exact and record.exact.subject.reordered:
        asides.append(
            "Keras gave the parts of each batch to the devices in another order, which distbench made up for in "
            "training, but which shuffles the rows that `predict` returns"
        )
    if record.rare_crash:
        asides.append(f"once, {describe_failure(record.rare_crash)}, but never when that was repeated")
    return Judgement(
        tuple(in_terms_of_law(findings, record.strategy)), remark or "", tuple(filter(None, asides)), record.parts
    )


def _of_whole(record: Record) -> list[Finding]:
    found = list(_findings(record))
    if record.exact and (bad_data := record.exact.reference.bad_data):
        found = [each for each in found if each.kind not in _FROM_BAD_DATA]
        found.append(Finding(Kind.BAD_DATA, f"{bad_data}, so results are not finite on one device either"))
    if parse_strategy(record.strategy).law == Law.DENSE:  # the plain run is the suspect, and sets no standard
        found = [each for each in found if each.kind not in (Kind.WORSE_MODEL, Kind.CHAOTIC_END)]
    if record.lost_state:  # that explains why a step agrees once it is restarted from the right state
        found = [each for each in found if each.kind not in (Kind.DOES_NOT_REPEAT, Kind.CHAOTIC_END)]
    return found


def _of_parts(record: Record) -> Iterator[Finding]:
    """Yields each culprit's findings under the names of its parts, and then those of the whole that name a part.

    A kind of fault that shows with no part at all is put down to none.
    """
    general = {each.kind for culprit in record.culprits if not culprit.parts for each in _of_whole(culprit)}
    for culprit in record.culprits:
        trigger = " and ".join(culprit.parts) if len(culprit.parts) <= _MOST_PARTS_NAMED else ""
        for finding in _of_whole(culprit):
            if trigger and finding.verdict.is_fault and not finding.trigger and finding.kind not in general:
                yield replace(finding, trigger=trigger, cause=f"{trigger}: {finding.cause}")
            else:
                yield finding
    yield from (each for each in _of_whole(record) if each.trigger)


def judged_trial(record: Record) -> Trial | None:
    """The trial whose reference the strategy has to match.

    The reference that splits each batch is there to excuse a difference, and never to make one. It runs a layer once
    for each part, so a layer that updates itself, such as SpectralNormalization, can take it off the right path.
    """
    if (
        record.split
        and record.exact
        and wrong_steps(record.split)
        and not (wrong_steps(record.exact) or biased_steps(record.exact))
    ):
        return record.exact
    return record.split or record.exact


def replica_dependence(record: Record) -> str:
    """Says why and how much the case's results depend on the number of replicas, or is empty if they do not."""
    coupling, exact = record.coupling, record.exact
    depend = "its results depend on the number of replicas"
    if coupling and coupling.by_keras:
        return f"{depend}: Keras gives {' and '.join(coupling.by_keras)} another value on each part of a batch"
    if not (exact and record.split and judged_trial(record) is record.split):
        return ""
    causes = ["a mask"] if not coupling or coupling.mask else []
    if not coupling or coupling.own_code:
        causes.append(f"the workload's own {listing(coupling.own_code) if coupling else 'code'}")
    gap = max((magnitude(step.overall.gap) for step in exact.steps), default=0.0)
    size = f" (an update differs from one device's by up to {percent(gap)})" if gap > t.STEP_FLOOR else ""
    return (
        f"{depend}{size}, as they may where {' or '.join(causes)} couples the examples of a batch, so the reference "
        "splits each batch too"
    )


def differs_from_reference(trial: Trial, replicas: int) -> bool:
    """Whether updates or figures differ from the reference's in a way that splitting each batch might explain."""
    if not (trial.run and trial.reference.run.finite) or trial.reference.random_left:
        return False
    misreports = [] if any(judge_nans(trial)) else list(judge_misreports(trial, replicas))
    return bool(wrong_steps(trial) or biased_steps(trial) or any(judge_between_steps(trial)) or misreports)


def _findings(record: Record) -> Iterator[Finding]:
    if record.failure:
        yield failure_finding(record.failure)
    elif record.reference_failure or not record.exact:
        why = describe_failure(record.reference_failure) if record.reference_failure else "none was measured"
        yield Finding(Kind.NO_REFERENCE, f"it trains, but there is no reference to compare with: {why}")
    if trial := judged_trial(record):
        yield from _judge_exact(trial, record.replicas)
    if trial and trial.run and not trial.reference.random_left:
        yield from judge_outputs(record.outputs)
    if record.as_written:
        yield from _judge_as_written(record.as_written, record.exact.reference if record.exact else None)
    yield from judge_unseeded_start(record.unseeded_spread)
    if trial:
        yield from judge_sharding(trial.subject)
    yield from judge_equalities(record)
    yield from judge_real_input(record)
    yield from judge_memory(record)


def _judge_soundness(trial: Trial, exact: Reference | None) -> Iterator[Finding]:
    """Yields the findings that need no comparison of weights with the reference: NaNs, and replicas that disagree."""
    if trial.run and not trial.reference.run.finite:
        yield Finding(Kind.NO_REFERENCE, "the weights are not finite on one device either")
        return
    if not trial.subject.finite:
        step = trial.subject.first_nan_step
        since = f", nor is the loss from step {step}" if step else ""
        yield Finding(Kind.WEIGHTS_NOT_FINITE, f"the trained weights are not finite{since}", step=step)
    else:
        yield from judge_nans(trial)
    yield from judge_replicas(trial.subject, exact)


def _judge_exact(trial: Trial, replicas: int) -> Iterator[Finding]:
    """Judges the training in which everything that differs between replicas by design was switched off."""
    reference = trial.reference
    found = list(_judge_soundness(trial, reference))
    yield from found
    if not reference.run.finite:
        return
    if not any(any(mark.projection) for mark in reference.marks):
        yield Finding(Kind.FROZEN, "the weights never move on one device, so there is nothing to compare")
    if not trial.run:
        return
    if reference.random_left:
        draws = ", ".join(reference.random_left)
        yield Finding(Kind.RANDOM, f"the model draws random numbers that cannot be switched off ({draws})")
        return

    drift = [*judge_steps(trial, replicas), *judge_between_steps(trial)]
    yield from drift
    if not trial.run.finite:
        return
    if not any(finding.verdict is Verdict.NAN for finding in found):
        yield from judge_misreports(trial, replicas)
    if worse := shortfall(trial.run.on_one_device, quality_standard(reference)):
        cause = f"{worse.name} is {worse.value:.3g} against {worse.expected:.3g} on one device"
        if any(finding.verdict is Verdict.DRIFTED for finding in [*found, *drift]):
            yield Finding(Kind.WORSE_MODEL, cause, worse.size)
        else:
            yield Finding(Kind.CHAOTIC_END, f"{cause}, yet every restarted step agrees: it may be chaos")


def _judge_as_written(trial: Trial, exact: Reference | None) -> Iterator[Finding]:
    """Judges the training of the model as written, with what `exact` has switched off, such as dropout, on."""
    neutralised = exact.neutralised + exact.left_on if exact else ()
    found = list(_judge_soundness(trial, exact))
    if worse := random_shortfall(trial):
        seeds = 1 + len(trial.reference.twins)
        cause = f"{worse.name} is {worse.value:.3g} against {worse.expected:.3g} on one device, beyond {seeds} seeds"
        # One chaotic training can end badly by chance, whereas a fault spoils the repeats from other seeds too.
        worse_repeats = sum(
            bool(shortfall(each, quality_standard(trial.reference), random=True)) for each in trial.repeats
        )
        if worse_repeats == len(trial.repeats):
            found.append(Finding(Kind.WORSE_MODEL, cause, worse.size))
        elif 2 * worse_repeats > len(trial.repeats):
            found.append(
                Finding(Kind.CHAOTIC_END, f"{cause}, and so in {worse_repeats} of {len(trial.repeats)} repeats")
            )
    for finding in found:
        yield replace(finding, cause=f"with {' and '.join(neutralised)} on, {finding.cause}")
