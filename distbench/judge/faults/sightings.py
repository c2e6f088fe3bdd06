"""Decides, for every finding in the table, whether ordinary training explains it or its case's own features do.

While a release trains every model wrongly, a case with a rare feature is wrong for that reason too. Its finding is put
down to the feature only if the case shows the same on a release where ordinary training is right.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from distbench.core.findings import Finding, Kind, Verdict
from distbench.core.strategies import SINGLE
from distbench.judge import thresholds as t
from distbench.judge.backends import backend_parts
from distbench.judge.faults.families import Family, family_of, is_same_error, variety_of
from distbench.judge.faults.notes import note_on
from distbench.judge.features import ONE_DEVICE_KIND, Features
from distbench.judge.narrowing import parts_of
from distbench.judge.outcome import Outcome
from distbench.judge.table import VerdictTable
from distbench.system.digests import names_digest

_FAILURES = (Verdict.CRASHED, Verdict.HUNG)
_Place = tuple[str, bool]
"""A stack, and whether the case trains on one device. A fault of strategies explains nothing on one device."""


class Cause(NamedTuple):
    """What a finding is put down to."""

    family: Family
    """The family of the finding that shows the cause most directly."""
    features: tuple[str, ...]
    """The features that set the case apart. It is empty for a fault of ordinary training."""
    backend: str
    parts: tuple[str, ...] = ()
    """Those of the features that are parts of a workload."""

    @property
    def part_id(self) -> str:
        """The id of a part's fault. It names no case, so that the part may move to another workload."""
        return names_digest(*self.family, "part", *self.features, *backend_parts(self.backend))


class Sighting(NamedTuple):
    """One finding of one case, on one stack and machine."""

    outcome: Outcome
    finding: Finding
    cause: Cause


def sightings(table: VerdictTable) -> list[Sighting]:
    """Gives every fault finding in the table exactly one cause."""
    wrong: dict[tuple[str, str], list[Outcome]] = {}
    ordinary: dict[_Place, list[Outcome]] = {}
    for history in table.histories:
        for case, cells in history.cases.items():
            features = table.features_on(history.backend, case)
            for outcome in (each for cell in cells.values() for each in cell.outcomes):
                if outcome.judgement.faults:
                    wrong.setdefault((history.backend, case), []).append(outcome)
                if features.ordinary and outcome.judgement.verdict is not Verdict.SKIPPED:
                    ordinary.setdefault((outcome.stack, features.kind == ONE_DEVICE_KIND), []).append(outcome)
    general = {place: _general_findings(outcomes) for place, outcomes in ordinary.items()}
    found = [
        each
        for (backend, case), outcomes in wrong.items()
        for each in _of_case(table.features_on(backend, case), backend, outcomes, general)
    ]
    on_one_device: dict[tuple[str, str], list[Sighting]] = {}
    for each in (each for each in found if each.outcome.strategy == SINGLE):
        on_one_device.setdefault((each.outcome.workload, each.outcome.stack), []).append(each)
    return [
        _as_on_one_device(each, on_one_device.get((each.outcome.workload, each.outcome.stack), ())) for each in found
    ]


def _as_on_one_device(sighting: Sighting, plain: Sequence[Sighting]) -> Sighting:
    """Gives a failing part or an unequal pair the cause that it has in the workload's plain run, if it shows there."""
    finding = sighting.finding

    def is_same(other: Finding) -> bool:
        if other.kind is not finding.kind or sighting.outcome.strategy == SINGLE:
            return False
        if finding.kind is Kind.NOT_EQUAL and finding.trigger in ("", other.trigger):
            return not finding.figures.isdisjoint(other.figures)
        return (
            bool(finding.trigger) and finding.trigger == other.trigger and is_same_error(other.pattern, finding.pattern)
        )

    return next((sighting._replace(cause=each.cause) for each in plain if is_same(each.finding)), sighting)


def _general_findings(outcomes: Sequence[Outcome]) -> list[Finding]:
    """One finding for each fault that these ordinary cases show on one stack."""
    found: dict[Family, Finding] = {}
    for faults in (each.judgement.faults for each in outcomes):
        for finding in faults:
            # A case evaluates its own weights, so a wrong evaluation is no effect of training them wrongly.
            if _lead(finding, faults) is finding or family_of(finding) == (Kind.WRONG_FIGURES, ""):
                found.setdefault(family_of(finding), finding)
    if any(kind is Kind.WRONG_UPDATES and hint for kind, hint in found):
        found.pop((Kind.WRONG_UPDATES, ""), None)  # an adaptive optimizer blurs the ratio that gives the hint
    return list(found.values())


def _lead(finding: Finding, beside: Sequence[Finding]) -> Finding:
    """Of the findings of one training, the one that is nearest to the cause of `finding`. It may be that one itself."""
    if finding.verdict in _FAILURES or (finding.verdict is Verdict.DRIFTED and not _is_plain_drift(finding)):
        return finding
    beside = [each for each in beside if each.trigger == finding.trigger]
    if finding.verdict is Verdict.NAN:
        return next((each for each in beside if each.kind is Kind.WEIGHTS_NOT_FINITE), finding)
    # Lost sharding leaves the numbers right, and an unseeded start shows in a training of its own.
    beside = [each for each in beside if not variety_of(each)]
    in_order = [
        *(each for each in beside if each.kind is Kind.STATE_LOST),
        *(each for each in beside if each.kind is Kind.WRONG_UPDATES and each.pattern),
        *(each for each in beside if each.kind is Kind.REPLICAS_APART),
        *(each for each in beside if each.kind is Kind.WEIGHTS_NOT_FINITE),
        *(each for each in beside if each.verdict is Verdict.DRIFTED),
        *(each for each in beside if each.verdict is Verdict.COLLAPSED),
    ]
    return next(iter(in_order), finding)


def _is_plain_drift(finding: Finding) -> bool:
    return finding.kind is Kind.WRONG_UPDATES and not finding.pattern


def _explanation(finding: Finding, beside: Sequence[Finding], general: Sequence[Finding]) -> Finding | None:
    """The fault of ordinary training that can account for a finding, or None."""
    family = family_of(finding)
    if finding.verdict in _FAILURES:
        alike = (each for each in general if each.kind is finding.kind and is_same_error(each.pattern, finding.pattern))
        return next(alike, None)
    if same := next((each for each in general if family_of(each) == family), None):
        return same
    if finding.verdict is Verdict.NAN:
        return None
    figures = [each for each in general if family_of(each)[0] is Kind.WRONG_FIGURES]
    if (
        figures
        and finding.verdict is Verdict.MISREPORTED
        and (family[0] is Kind.WRONG_FIGURES or finding.verdict is beside[0].verdict)
    ):
        return figures[0]
    if _is_plain_drift(finding) and (hinted := [each for each in general if each.kind is Kind.WRONG_UPDATES]):
        return hinted[0]
    lead = _lead(finding, beside)
    if lead is not finding:
        return _explanation(lead, beside, general)
    return figures[0] if figures and finding.verdict is Verdict.MISREPORTED else None


def _is_same(finding: Finding, other: Finding) -> bool:
    is_alike = (finding.kind, finding.pattern, finding.trigger) == (other.kind, other.pattern, other.trigger)
    return is_alike and math.isclose(finding.size, other.size, rel_tol=t.SAME_SIZE)


def _of_case(
    features: Features, backend: str, outcomes: list[Outcome], general: dict[_Place, list[Finding]]
) -> Iterator[Sighting]:
    """The sightings in those outcomes of one case on one backend that have a fault."""
    known = [general.get((each.stack, features.kind == ONE_DEVICE_KIND)) for each in outcomes]
    explained: dict[Finding, Finding] = {}
    alone: set[Finding] = set()
    for outcome, of_stack in zip(outcomes, known, strict=True):
        for finding in outcome.judgement.faults if of_stack is not None else ():
            if explanation := _explanation(finding, outcome.judgement.faults, of_stack or ()):
                explained[finding] = explanation
            elif not features.ordinary:
                alone.add(finding)
    for outcome, of_stack in zip(outcomes, known, strict=True):
        faults = outcome.judgement.faults
        if of_stack is None:  # no ordinary case ran here, as on a bisected commit, so the case's other stacks decide
            of_stack = [cause for other, cause in explained.items() if any(_is_same(each, other) for each in faults)]
        causes = {each: _explanation(each, faults, of_stack) for each in faults}
        # While every model's replicas disagree, the updates say nothing about any one feature.
        is_apart = any(map(_is_plain_drift, faults)) and any(
            each.kind is Kind.REPLICAS_APART and causes[each] for each in faults
        )
        for finding in faults:
            if not (is_apart and finding.verdict is Verdict.DRIFTED) and any(_is_same(finding, each) for each in alone):
                causes[finding] = None
            if finding.kind is Kind.NOT_EQUAL and features.kind == ONE_DEVICE_KIND:
                causes[finding] = None  # a pair has its own expected value, which no other fault accounts for
        own = [each for each in faults if not causes[each]]
        for finding, cause in causes.items():
            if cause:
                yield Sighting(outcome, finding, Cause(family_of(cause), (), backend))
            else:
                parts = parts_of(finding)
                triggers = parts + features.of_strategy if parts else _triggers(features)
                own_cause = Cause(family_of(_lead(finding, own)), triggers, backend, parts)
                yield Sighting(outcome, finding, _apart_from_noted_pair(own_cause, finding))


def _apart_from_noted_pair(cause: Cause, finding: Finding) -> Cause:
    """A note may be about one pair of a part. Where only other pairs fail, that part has another fault."""
    pair = note_on([cause.part_id]).get("pair") if cause.parts and finding.kind is Kind.NOT_EQUAL else None
    if pair and not any(pair in name for name in finding.figures):
        return cause._replace(family=(cause.family[0], "another pair"))
    return cause


def _triggers(features: Features) -> tuple[str, ...]:
    return features.distinctive or (features.names if features.own else ())
