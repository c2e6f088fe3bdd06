"""Judges a move from one stack to another: each case's change, and go or no-go."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from distbench.core.findings import BlockReason, Difference, Finding, Judgement, Kind, Verdict
from distbench.core.observations import Activity
from distbench.core.patterns import matches
from distbench.core.schema import ONE_DEVICE, Record
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.judge import thresholds as t
from distbench.judge.backends import changes_backend
from distbench.judge.faster import SpeedBaseline, faster_but_wrong
from distbench.judge.faults.families import variety_of
from distbench.judge.narrowing import about, forerunners, has_parts, parts_of
from distbench.judge.outcome import Outcome
from distbench.judge.references import ReferenceDifferences
from distbench.judge.sharding import UNMATCHED_KEY
from distbench.judge.sides import Side
from distbench.judge.speed import Speed
from distbench.judge.triggers import Diagnosis

_CHAOTIC = frozenset([Kind.CHAOTIC_STEPS, Kind.CHAOTIC_END, Kind.CHAOTIC_OUTPUTS])


class Change(StrEnum):
    """How a case's fidelity differs between the old and the new stack."""

    REGRESSED = "regressed"
    CHANGED = "changed"
    """No fault is new or worse, but the results on one device differ."""
    FIXED = "fixed"
    """The case had a fault, and now has none."""
    SAME = "same"


class Decision(StrEnum):
    GO = "go"
    NO_GO = "no-go"
    UNDECIDED = "undecided"

    @property
    def exit_status(self) -> int:
        """The command's exit status: 0 for go, 1 for no-go and 2 for undecided."""
        return list(Decision).index(self)


@dataclass(frozen=True)
class CaseComparison:
    """One case on the old and on the new stack."""

    case: str
    old: Judgement
    new: Judgement
    change: Change
    reference_change: str | None
    """How the results on one device differ between the stacks, or None if no difference was found."""
    speed: Speed | None
    faster_than: str | None
    """For a case that is faster but wrong: the old stack's name, or "one device"."""
    own: bool
    """Whether it is one of the user's own cases, and not a built-in one."""
    outcomes: tuple[Outcome, Outcome]
    """The old outcome and the new one."""
    records: tuple[Record, Record] | None = None
    """The old record and the new one, if a check has measured them."""
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    excused: Mapping[BlockReason, str] = field(default_factory=dict)
    """The kinds of finding that the project has accepted, each with the reason that it gave."""
    outgrown: frozenset[BlockReason] = frozenset()
    """The kinds of finding that the project has accepted, but that have become worse than it accepted."""
    essential: bool = True
    """Whether it is ordinary training or the user's own. Chaos in any other case is no reason for doubt."""
    of_other_backend: bool = False
    """Whether neither stack's backend has the case's strategy, and the decision can do without it."""
    right: Side | None = None
    """If the results on one device differ: the side that witnesses show to be right, if they do."""
    activities: Mapping[Activity, Speed] = field(default_factory=dict)
    """For a user's own case: the speed of what it does besides the steady steps of fit()."""

    @property
    def over_budget(self) -> list[Speed]:
        """The speeds that are confirmed to be beyond their budget."""
        return [each for each in (self.speed, *self.activities.values()) if each and each.over_budget]

    @property
    def retracing(self) -> tuple[int, int] | None:
        """How often each stack has traced the step for the real input, if the new one does that far more often."""
        old, new = (each.real_input for each in self.records) if self.records else (None, None)
        if not (old and new and old.traces) or self.is_move:
            return None
        return (old.traces, new.traces) if new.traces > t.RETRACING_FACTOR * old.traces + t.RETRACING_MARGIN else None

    @property
    def blocking_findings(self) -> list[Finding]:
        """The faults that are new, worse, or worse than the project has accepted."""
        worse = (each for each in self.new.faults if is_new_or_worse(each, self.old) or each.kind in self.outgrown)
        return [each for each in worse if each.kind not in self.excused]

    @functools.cached_property
    def grounds(self) -> list[BlockReason]:
        """The kinds of finding and difference for which this case blocks the upgrade."""
        kinds: list[BlockReason] = list(dict.fromkeys(each.kind for each in self.blocking_findings))
        if self.reference_change:
            kinds.append(Difference.CHANGED)
        if self.over_budget or self.retracing:
            kinds.append(Difference.SLOWER)
        return [kind for kind in kinds if kind not in self.excused]

    @property
    def blocks(self) -> bool:
        return bool(self.grounds)

    @property
    def set_aside(self) -> bool:
        """Whether this is a built-in case of one feature whose training is too chaotic to judge in full.

        Some built-in cases are chaotic by design, and would otherwise leave every upgrade undecided.
        """
        return not self.essential and is_only_chaotic(self.new)

    @property
    def is_of_law(self) -> bool:
        return bool(parse_strategy(self.outcomes[1].strategy).law)

    @property
    def is_skipped_law(self) -> bool:
        return self.is_of_law and self.new.verdict is Verdict.SKIPPED

    @property
    def is_move(self) -> bool:
        """Whether the two stacks have different backends."""
        return changes_backend(self.outcomes[0].stack, self.outcomes[1].stack)

    @property
    def only_on_old_backend(self) -> bool:
        is_lost = self.new.verdict is Verdict.SKIPPED and self.old.verdict is not Verdict.SKIPPED
        return self.is_move and is_lost and not self.is_of_law

    @property
    def only_on_new_backend(self) -> bool:
        return self.is_move and self.old.verdict is Verdict.SKIPPED and self.new.verdict is not Verdict.SKIPPED

    @property
    def gives_evidence(self) -> bool:
        """Whether the case ran on the new stack, and was not set aside."""
        return self.new.verdict is not Verdict.SKIPPED and not self.set_aside

    @functools.cached_property
    def doubt(self) -> str | None:
        """Why this case gives too little evidence for a go, or None if it gives enough."""
        if self.new.inconclusive and not self.set_aside:
            return f"{self.case} is inconclusive on the new stack"
        if self.is_of_law:
            return None  # a law need not apply, and a crash under it is a finding like any other
        if self.only_on_old_backend and not self.essential:
            return None  # some built-in cases are about one backend, and would leave every move undecided
        if self.new.verdict is Verdict.SKIPPED and self.old.verdict is not Verdict.SKIPPED:
            return f"{self.case} is newly skipped"
        if self.own and not (self.old.trained or self.new.trained or self.of_other_backend):
            return f"{self.case} trains on neither stack"
        if (
            self.own
            and self.outcomes[1].strategy == SINGLE
            and self.old.weights_not_finite
            and self.new.weights_not_finite
        ):
            return f"{self.case} ends with weights that are not finite on both stacks"
        if self.own and Kind.NOT_SHARDED not in self.excused and all(map(_has_unmatched_key, (self.old, self.new))):
            return f"{self.case} has a layout key that matches no variable on either stack"
        if self.speed and not self.speed.pairs and self.speed.ratio > t.PROCESS_NOISE:
            return f"{self.case} looks {self.speed.ratio:.1f}x slower, but was not timed in pairs"
        return None


def _has_unmatched_key(judgement: Judgement) -> bool:
    """If that is so on both stacks, the key is probably misspelt, and the sharding that it asks for was not tested."""
    return any(each.kind is Kind.NOT_SHARDED and each.pattern == UNMATCHED_KEY for each in judgement.faults)


def compare(old: Outcome, new: Outcome, speed: Speed | None = None, one_device: Speed | None = None) -> CaseComparison:
    """Compares one case's outcomes on two stacks.

    `speed` is the new stack's step time divided by the old one's. `one_device` is given for a case that collapsed, and
    is its step time on the new stack divided by its reference's. A workload has another version on each backend, so
    the caller must know that outcomes from two backends come from the same code.
    """
    fingerprints = old.fingerprint, new.fingerprint
    comparable = old.version == new.version or changes_backend(old.stack, new.stack)
    reference_change = ReferenceDifferences(fingerprints).between(*fingerprints) if comparable else None
    return compare_given(old, new, reference_change, speed, one_device)


def compare_given(
    old: Outcome, new: Outcome, reference_change: str | None, speed: Speed | None, one_device: Speed | None = None
) -> CaseComparison:
    """Like `compare`, for outcomes whose references have already been compared.

    The site's upgrade page applies the same rules, in distbench/site/static/compare.js.
    """
    change = change_between(old.judgement, new.judgement, moved=reference_change is not None)
    rivals = [(old.stack, old.scores, speed), (ONE_DEVICE, new.reference_scores, one_device)]
    faster = faster_but_wrong(new, [SpeedBaseline(name, scores, each) for name, scores, each in rivals if each])
    faster_than, own = faster.than if faster and faster.confirmed else None, new.own_file is not None
    return CaseComparison(
        new.case, old.judgement, new.judgement, change, reference_change, speed, faster_than, own, (old, new)
    )


def change_between(before: Judgement, after: Judgement, *, moved: bool) -> Change:
    """Classifies the change between two judgements. `moved` says whether the results on one device differ."""
    if any(is_new_or_worse(finding, before) for finding in after.faults):
        return Change.REGRESSED
    if moved:
        return Change.CHANGED
    return Change.FIXED if not after.faults and gone_between(before, after) else Change.SAME


def gone_between(before: Judgement, after: Judgement) -> list[Finding]:
    """The faults of `before` that `after` is seen to be rid of."""

    def is_gone(fault: Finding) -> bool:
        rest = about(after, parts_of(fault))
        remaining = {*(each.kind for each in rest.faults), *hidden_kinds(rest)}
        return rest.conclusive and has_parts(after, parts_of(fault)) and fault.kind not in remaining

    return list(filter(is_gone, before.faults))


def hidden_kinds(judgement: Judgement) -> list[Kind]:
    """The kinds of fault that a judgement's findings could mask, as a NaN does a wrong figure."""
    return [Kind.WRONG_FIGURES] if judgement.has(Verdict.NAN) or judgement.weights_not_finite else []


def is_only_chaotic(judgement: Judgement) -> bool:
    """Whether a judgement is inconclusive, and for no reason but chaotic training."""
    unclear = {each.kind for each in judgement.findings if each.verdict is Verdict.INCONCLUSIVE}
    return bool(unclear) and unclear <= _CHAOTIC


def limits(finding: Finding) -> tuple[float, float]:
    """The size and the extent beyond which a finding of the same kind is materially worse than this one."""
    return t.WORSE_FACTOR * finding.size, finding.extent + t.WORSE_EXTENT


def is_new_or_worse(finding: Finding, before: Judgement) -> bool:
    """Whether `before` has no such fault, or this one is much larger or affects more steps or figures."""
    return all(_is_worse(finding, earlier) for earlier in forerunners(finding, before))


def _is_worse(finding: Finding, earlier: Finding) -> bool:
    if variety_of(earlier) != variety_of(finding):
        # Unsharded weights take their slots with them, so a move from those to unsharded slots alone is no worse.
        return not (finding.kind is Kind.NOT_SHARDED and finding.size < earlier.size)
    size, extent = limits(earlier)
    return finding.size > size or finding.extent > extent or not finding.figures <= earlier.figures


@dataclass(frozen=True)
class Upgrade:
    """The move from the stack `old` to the stack `new`, with the comparison of every case."""

    old: str
    new: str
    cases: Sequence[CaseComparison]
    unmatched: Sequence[str] = ()
    """The user's case patterns that selected no case."""
    notes: Sequence[str] = ()
    stale: Sequence[str] = ()
    """A message for each accepted finding that has expired, matches no case or no longer occurs."""
    patterns: Sequence[str] = ()
    """The user's case patterns. Each asks for evidence, so one that selects only skipped cases prevents a go."""
    not_tested: Sequence[str] = ()
    """Sentences that say what the decision does not cover."""

    @property
    def is_move(self) -> bool:
        """Whether the two stacks have different backends."""
        return changes_backend(self.old, self.new)

    @property
    def doubts(self) -> list[str]:
        """The reasons why the decision is undecided, if no case blocks."""
        doubts = [f"no case matches {pattern!r}" for pattern in self.unmatched]
        if not any((case.old.trained or case.new.trained) and not case.set_aside for case in self.cases):
            doubts.append(
                "nothing could be judged" if any(case.set_aside for case in self.cases) else "nothing was measured"
            )
        elif self.is_move and not any(case.gives_evidence or case.doubt for case in self.cases):
            doubts.append("the new backend runs none of the cases")
        else:
            for pattern in self.patterns:
                selected = [case for case in self.cases if matches(case.case, [pattern])]
                if selected and not any(case.gives_evidence or case.doubt for case in selected):
                    doubts.append(f"every case that matches {pattern!r} is skipped, or too chaotic to judge")
        return doubts + [doubt for case in self.cases if (doubt := case.doubt)]

    @property
    def decision(self) -> Decision:
        if any(case.blocks for case in self.cases):
            return Decision.NO_GO
        return Decision.UNDECIDED if self.doubts else Decision.GO
