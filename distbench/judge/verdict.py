"""Judges one record, by comparing its case with the reference on the same stack."""

import re
from collections.abc import Iterator
from dataclasses import replace

from distbench.core.failures import Failure, FailureKind
from distbench.core.findings import Finding, Judgement, Kind, Verdict
from distbench.core.schema import Record, Trial
from distbench.judge.bands import describe_bands
from distbench.judge.between_steps import judge_between_steps, judge_replicas
from distbench.judge.figures import judge_misreports, judge_nans
from distbench.judge.outputs import judge_outputs
from distbench.judge.quality import failure_to_learn, quality_standard, random_shortfall, shortfall
from distbench.judge.steps import biased_steps, judge_steps, wrong_steps

_SPLIT_ASIDE = (
    "its results depend on how a batch is split, as a masked loss's do, so the reference splits each batch too"
)

# The middle of a long failure reason is cut out, at a position that depends on how the framework wrapped the error.
# This many characters come before the cut in any case, so only they go into the pattern.
_SHORTENED_PATTERN_LENGTH = 160

_FAILURE_KINDS = {FailureKind.CRASHED: Kind.CRASHED, FailureKind.HUNG: Kind.HUNG, FailureKind.SKIPPED: Kind.SKIPPED}


def judge(record: Record) -> Judgement:
    """Judges a record. The judgement holds the first finding of each kind, ordered worst first."""
    by_kind: dict[Kind, Finding] = {}
    for finding in _findings(record):
        by_kind.setdefault(finding.kind, finding)
    findings = sorted(by_kind.values(), key=lambda finding: -finding.verdict.severity)
    trial = record.as_written or record.exact
    remark = failure_to_learn(trial.reference) if trial else None
    asides = [
        _SPLIT_ASIDE if record.split and judged_trial(record) is record.split else "",
        describe_bands(trial) if trial else "",
    ]
    if record.rare_crash:
        asides.append(f"once, {_describe(record.rare_crash)}, but never when that was repeated")
    return Judgement(tuple(findings), remark or "", tuple(filter(None, asides)))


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


def differs_from_reference(trial: Trial, replicas: int) -> bool:
    """Whether updates or figures differ from the reference's in a way that splitting each batch might explain."""
    if not (trial.run and trial.reference.run.finite) or trial.reference.random_left:
        return False
    misreports = [] if any(judge_nans(trial)) else list(judge_misreports(trial, replicas))
    return bool(wrong_steps(trial) or biased_steps(trial) or any(judge_between_steps(trial)) or misreports)


def _findings(record: Record) -> Iterator[Finding]:
    if record.failure:
        failure = record.failure
        pattern = _pattern(failure)
        yield Finding(_FAILURE_KINDS[failure.kind], _describe(failure), step=failure.step, pattern=pattern)
    elif record.reference_failure or not record.exact:
        why = _describe(record.reference_failure) if record.reference_failure else "none was measured"
        yield Finding(Kind.NO_REFERENCE, f"it trains, but there is no reference to compare with: {why}")
    if trial := judged_trial(record):
        yield from _judge_exact(trial, record.replicas)
    if trial and trial.run and not trial.reference.random_left:
        yield from judge_outputs(record.outputs)
    if record.as_written:
        yield from _judge_as_written(record.as_written, record.exact.reference.neutralised if record.exact else ())


def _reason(failure: Failure) -> str:
    """The failure's reason, without the prefix that AutoGraph adds to an error in some releases."""
    return re.sub(r"^\w+: in user code: (?=\w+: )", "", failure.reason)


def _pattern(failure: Failure) -> str:
    """The part of a failure's reason that stays the same between cases, runs and releases.

    It leaves out names, sizes, and the suffix that tells which replica's node failed first.
    """
    text = re.sub(r"Exception encountered when calling \S+\(\)\. |_\d+\b", "", _reason(failure))
    start, shortened, _ = re.sub(r"'[^']*'|\"[^\"]*\"|\d+", "#", text).partition(" ... ")
    return start[:_SHORTENED_PATTERN_LENGTH] if shortened else start


def _describe(failure: Failure) -> str:
    step = f", step {failure.step}" if failure.step else ""
    worker = "" if failure.worker is None else f", worker {failure.worker}"
    return (
        failure.reason
        if failure.kind == FailureKind.SKIPPED
        else f"{_reason(failure)} (in {failure.phase}{step}{worker})"
    )


def _judge_soundness(trial: Trial) -> Iterator[Finding]:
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
    yield from judge_replicas(trial.subject)


def _judge_exact(trial: Trial, replicas: int) -> Iterator[Finding]:
    """Judges the training in which everything that differs between replicas by design was switched off."""
    reference = trial.reference
    found = list(_judge_soundness(trial))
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


def _judge_as_written(trial: Trial, neutralised: tuple[str, ...]) -> Iterator[Finding]:
    """Judges the training of the model as written, with the `neutralised` features, such as dropout, switched on."""
    found = list(_judge_soundness(trial))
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
