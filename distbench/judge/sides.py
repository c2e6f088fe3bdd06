"""Decides which of two stacks is right where their results on one device differ.

A *witness* is anything that can speak for one side: a pair from must_equal(), a law, a listed fault, a third stack or
the quality of the trained model. docs/reference/witnesses.md has the rules, which `check` and the list of faults share.
"""

import functools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from distbench.core.findings import Finding, Judgement, Kind, Verdict, magnitude
from distbench.core.laws import CHECKPOINT_LAWS, Law
from distbench.core.stack_names import FIXED_TENSORFLOW, TF_KERAS
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.core.wording import listing
from distbench.judge import thresholds as t
from distbench.judge.faults.model import Fault
from distbench.judge.narrowing import about, separately
from distbench.judge.outcome import Outcome
from distbench.judge.parts import part_named_in
from distbench.judge.quality import shortfall
from distbench.judge.references import Check, Fingerprint, Landmark, of_part

KERAS_2 = f"{TF_KERAS}-{FIXED_TENSORFLOW}"
"""The stack that speaks for Keras 2."""


class Side(StrEnum):
    OLD = "old"
    NEW = "new"

    @property
    def other(self) -> "Side":
        return Side.NEW if self is Side.OLD else Side.OLD


@dataclass(frozen=True)
class Testimony:
    """What one witness says."""

    text: str
    side: Side | None = None
    """The side that it shows to be right, or None if it decides nothing."""
    findings: tuple[tuple[Outcome, Finding], ...] = ()
    """The findings that explain the change, provided that their side is the wrong one."""
    fault: str = ""
    """The id of the listed fault that explains it."""


@dataclass(frozen=True)
class Dispute:
    """One change between two outcomes whose references are plain runs on one device."""

    old: Outcome
    new: Outcome
    part: str | None = None
    """In a workload with parts: the one that has changed."""

    def on(self, side: Side) -> Outcome:
        return self.old if side is Side.OLD else self.new

    def fingerprint(self, side: Side) -> Fingerprint:
        found = of_part(self.on(side).fingerprint, self.part)
        assert found, "a change lies between two fingerprints"
        return found

    def narrowed(self, judgement: Judgement) -> Judgement:
        return about(judgement, [self.part] if self.part else ())

    @functools.cached_property
    def changed(self) -> dict[Check, Landmark]:
        """The old landmarks from which the new ones differ, the most informative first. A missing one is left out."""
        old, new = (self.fingerprint(side).by_check for side in Side)
        return {check: each for check, each in old.items() if check in new and _differ(each, new[check])}

    @property
    def has_one_input(self) -> bool:
        return self.fingerprint(Side.OLD).data_digest == self.fingerprint(Side.NEW).data_digest

    @property
    def is_in_training(self) -> bool:
        return any(each.is_training for each in self.changed.values())

    @property
    def is_at_the_start(self) -> bool:
        """Whether the initial weights differ. Keras may choose others, so no other training can show them wrong."""
        return any(each.is_start for each in self.changed.values())

    @property
    def is_in_outputs_alone(self) -> bool:
        return bool(self.changed) and all(each.output for each in self.changed.values())

    @functools.cached_property
    def shared_pairs(self) -> set[str]:
        """The pairs from must_equal() that both stacks have, in the part that has changed."""
        shared = set(self.old.pairs) & set(self.new.pairs)
        return {name for name in shared if self.part in (None, part_named_in(name, self.new.judgement.parts))}

    @property
    def is_left_open(self) -> bool:
        """Whether a part has changed that keeps its pairs on both stacks, so that all that is specified holds."""
        has_faults = any(self.narrowed(self.on(side).judgement).faults for side in Side)
        return bool(self.part and self.shared_pairs) and not has_faults

    @property
    def is_in_pairs_alone(self) -> bool:
        """Whether must_equal() holds every array that has changed to an expected value, on both stacks."""
        return self.is_in_outputs_alone and all(each.output in self.shared_pairs for each in self.changed.values())

    def side_of(self, outcome: Outcome) -> Side | None:
        """The side with which a third outcome agrees in all that has changed, if there is exactly one."""
        third = of_part(outcome.fingerprint, self.part)
        if not (third and self.has_one_input and third.data_digest == self.fingerprint(Side.OLD).data_digest):
            return None
        if next(iter(self.changed), None) not in third.by_check:
            return None
        for side in Side:
            near, far = self.fingerprint(side).by_check, self.fingerprint(side.other).by_check
            triples = [(third.by_check[each], near[each], far[each]) for each in self.changed if each in third.by_check]
            if not any(_differ(own, one) for own, one, _ in triples) and any(
                _differ(own, other) and t.NEARER_FACTOR * _distance(own, one) <= _distance(own, other)
                for own, one, other in triples
            ):
                return side
        return None


def _distance(one: Landmark, other: Landmark) -> float:
    return magnitude(math.dist(one.values, other.values))


def _differ(one: Landmark, other: Landmark) -> bool:
    is_finite = all(map(math.isfinite, one.values)) or all(map(math.isfinite, other.values))
    return is_finite and _distance(one, other) > max(one.tolerance, other.tolerance)


def obstacle(dispute: Dispute) -> Testimony | None:
    """Says why no third stack can decide this change, if none can."""
    if not dispute.has_one_input:
        return Testimony("no other stack was asked, since the two trained on different examples")
    if dispute.is_at_the_start:
        return Testimony("no other stack was asked, since a release may choose other initial weights")
    if dispute.is_in_pairs_alone:  # another stack may share an old fault, or make another choice that the docs allow
        return Testimony("no other stack was asked, since must_equal() says what is right")
    return None if dispute.changed else Testimony("no other stack was asked, since there are no two values to compare")


def by_pairs(dispute: Dispute) -> Iterator[Testimony]:
    """A pair from must_equal() speaks for the side on which it holds, if it fails on the other."""
    if not all(parse_strategy(dispute.on(side).strategy).is_reference for side in Side):
        return
    shared = dispute.shared_pairs
    unequal = {
        side: [each for each in dispute.on(side).judgement.faults if each.kind is Kind.NOT_EQUAL] for side in Side
    }
    failing = {side: shared & {name for each in unequal[side] for name in each.figures} for side in Side}
    for side in Side:
        wrong = dispute.on(side.other)
        if (names := failing[side.other] - failing[side]) and dispute.narrowed(dispute.on(side).judgement).conclusive:
            findings = tuple((wrong, each) for each in unequal[side.other] if each.figures & names)
            yield Testimony(f"must_equal() fails for {listing(sorted(names))} only on {wrong.stack}", side, findings)
    if shared and failing[Side.OLD] == failing[Side.NEW]:
        yield Testimony(f"must_equal() {'fails alike' if failing[Side.OLD] else 'holds'} on both")


def telling_laws(dispute: Dispute, *, loads_model: bool) -> list[Law]:
    """The laws that are worth training for a change, because they are the most likely to explain it."""
    if dispute.is_in_outputs_alone:
        return [Law.RELOAD] if loads_model else []
    if not dispute.changed or dispute.is_at_the_start:
        return []
    return [*([Law.DENSE] if dispute.is_in_training else []), Law.BY_BATCH, Law.EAGER]


def by_law(dispute: Dispute, law: Law, runs: Mapping[Side, Outcome], *, loads_model: bool) -> Iterator[Testimony]:
    """A law speaks for the side that keeps it if the other breaks it, and only if that can explain the change.

    `runs` has the law's case on each side. `loads_model` says whether the workload itself loads a saved model.
    """
    if law in CHECKPOINT_LAWS and not (law is Law.RELOAD and loads_model and dispute.is_in_outputs_alone):
        return
    judgements = {side: dispute.narrowed(runs[side].judgement) for side in Side}
    broken = {side: _breaches(judgements[side], dispute.on(side).judgement) for side in Side}
    if sum(map(bool, broken.values())) != 1:
        states = [_state_of_law(judgements[side], broken[side]) for side in Side]
        on_each = " and ".join(f"{state} on {runs[side].stack}" for side, state in zip(Side, states, strict=True))
        yield Testimony(f"the law `{law}` {f'{states[0]} on both' if states[0] == states[1] else on_each}")
        return
    wrong = next(side for side in Side if broken[side])
    right, text = wrong.other, f"only {runs[wrong].stack} breaks the law `{law}`"
    findings = tuple((runs[wrong], each) for each in broken[wrong])
    if law is Law.RELOAD and judgements[right].conclusive:
        yield Testimony(f"{text}, and only what after_fit() gives has changed", right, findings)
    elif law is not Law.RELOAD and _closes_the_gap(dispute, runs[wrong], right):
        yield Testimony(f"{text}, and {law.way} it gives the results of {runs[right].stack}", right, findings)
    else:
        yield Testimony(f"{text}, but that does not explain the change", None, findings)


def _breaches(judgement: Judgement, plain: Judgement) -> list[Finding]:
    """The faults of a law's case that trained, without the pairs that fail in the plain run too."""
    unequal = {name for each in plain.faults if each.kind is Kind.NOT_EQUAL for name in each.figures}
    faults = judgement.faults if judgement.trained else ()
    return [each for each in faults if not (each.kind is Kind.NOT_EQUAL and each.figures <= unequal)]


def _state_of_law(judgement: Judgement, breaches: Sequence[Finding]) -> str:
    if breaches:
        return "is broken"
    if judgement.verdict is Verdict.SKIPPED:
        return "does not apply"
    return "holds" if judgement.conclusive else "could not be judged"


def _closes_the_gap(dispute: Dispute, law_case: Outcome, right: Side) -> bool:
    """Whether the law's run reports what the other stack's plain run does, where its own stack's plain run does not."""
    plain, target = dispute.fingerprint(right.other).by_check, dispute.fingerprint(right).by_check
    figures = {
        check: value for check, value in (law_case.law_figures or {}).items() if check in plain and check in target
    }

    def gap(values: Iterable[float]) -> float:
        expected = (target[check].values[0] for check in figures)
        gaps = (magnitude(a - b) / max(abs(a), abs(b), t.SERIES_FLOOR) for a, b in zip(values, expected, strict=True))
        return max(map(magnitude, gaps), default=0.0)

    before = gap(plain[check].values[0] for check in figures)
    return (
        dispute.has_one_input and t.STEP_FLOOR < before < math.inf and t.NEARER_FACTOR * gap(figures.values()) <= before
    )


def by_listed_faults(
    faults: Iterable[Fault], releases: Mapping[Side, str], triggers: Collection[str]
) -> Iterator[Testimony]:
    """A listed fault of a plain run on one device speaks for the side that is free of it, if it has the trigger."""
    triggers = separately(triggers)
    for fault in faults:
        is_silent = not fault.is_change and fault.verdict not in (Verdict.CRASHED, Verdict.HUNG)
        is_of_plain_run = not fault.strategies.isdisjoint([SINGLE, f"{SINGLE}+{Law.DENSE}"])
        has_trigger = not set(fault.triggers).isdisjoint(triggers) and fault.shows_with_parts(triggers)
        if is_silent and is_of_plain_run and has_trigger:
            for side in Side:
                if fault.holds(releases[side.other]) and fault.is_absent_from(releases[side]):
                    text = f"only {releases[side.other]} has the known fault {fault.id}, which has the change's trigger"
                    yield Testimony(text, side, fault=fault.id)


def by_other_stacks(dispute: Dispute, witnesses: Sequence[tuple[Outcome, Side | None]]) -> Iterator[Testimony]:
    """One independent implementation speaks for the side that it agrees with.

    It comes as one stack, or as one for each side's Keras. Each is given with the side whose Keras code only it shares.
    Agreeing with that side proves nothing, and an implementation that changes along with the release decides nothing.
    """
    taken = [dispute.side_of(outcome) for outcome, _ in witnesses]
    if taken == [Side.OLD] and witnesses[0][0].stack == KERAS_2 and dispute.is_left_open:
        yield Testimony(f"{KERAS_2} agrees with {dispute.old.stack}, but a release may change what no pair specifies")
        return
    telling = any(side and side is not shared for side, (_, shared) in zip(taken, witnesses, strict=True))
    if telling and len(set(taken)) == 1 and taken[0]:
        names = listing(outcome.stack for outcome, _ in witnesses)
        yield Testimony(f"{names} agree{'s' if len(taken) == 1 else ''} with {dispute.on(taken[0]).stack}", taken[0])
        return
    if taken[1:] and taken == [shared for _, shared in witnesses]:
        yield Testimony(f"the results change from {witnesses[0][0].stack} to {witnesses[1][0].stack} too")
        return
    for side, (outcome, shared) in zip(taken, witnesses, strict=True):
        if not outcome.fingerprint:
            yield Testimony(f"{outcome.stack} cannot run the workload ({outcome.judgement.verdict})")
        elif side:
            because = ", but has the same Keras code" if side is shared else ""
            yield Testimony(f"{outcome.stack} agrees with {dispute.on(side).stack}{because}")
        else:
            yield Testimony(f"{outcome.stack} agrees with neither")


def by_quality(dispute: Dispute) -> Iterator[Testimony]:
    """A model that hardly learns speaks for the other side, if both start alike and the other learns."""
    old, new = (dispute.fingerprint(side) for side in Side)
    starts = [each.untrained.get("loss", math.nan) for each in (old, new)]
    if not (old.quality and new.quality and dispute.has_one_input):
        return
    # Another loss or metric before any training means another formula, and no worse model.
    if not math.isclose(*starts, rel_tol=t.FIGURE_FLOOR) or (dispute.changed and not dispute.is_in_training):
        return
    for side, good, bad in ((Side.OLD, old.quality, new.quality), (Side.NEW, new.quality, old.quality)):
        gain, poor_gain = (starts[0] - each.figures.get("loss", math.nan) for each in (good, bad))
        learns = gain > t.LEAST_LEARNING * abs(starts[0])
        if learns and poor_gain < t.HARDLY_LEARNS * gain and (worse := shortfall(bad.figures, good, random=True)):
            figures = f"{worse.name} {worse.value:.3g} against {worse.expected:.3g}"
            yield Testimony(f"the model hardly learns on {dispute.on(side.other).stack} ({figures})", side)
            return
    yield Testimony("neither model is clearly worse")


@dataclass(frozen=True)
class Ruling:
    """What all the witnesses that were consulted say about one change."""

    dispute: Dispute
    testimonies: tuple[Testimony, ...]

    @property
    def deciding(self) -> list[Testimony]:
        return [each for each in self.testimonies if each.side]

    @property
    def right(self) -> Side | None:
        """The side for which some witnesses speak, unless any speaks for the other."""
        sides = {each.side for each in self.deciding}
        return sides.pop() if len(sides) == 1 else None

    @property
    def evidence(self) -> str:
        said = "; ".join(dict.fromkeys(each.text for each in self.deciding or self.testimonies))
        subject = f" for {self.dispute.part}" if self.dispute.part else ""
        if self.right:
            correction = ", so this is a correction" if self.right is Side.NEW else ""
            return f"{self.dispute.on(self.right).stack} is right{subject}{correction}: {said}"
        why = ", since the witnesses contradict each other" if self.deciding else ""
        return f"nothing decides which side is right{subject}{why}: {said or 'there is no witness'}"


def right_side(rulings: Iterable[Ruling]) -> Side | None:
    """The side that is right in every one of a case's changes, if there is one."""
    sides = {each.right for each in rulings}
    return sides.pop() if len(sides) == 1 else None
