"""The content and order of an upgrade's report, which the text, Markdown, JUnit and HTML formats only lay out."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from distbench.core.findings import BlockReason, Difference, Judgement, Kind, Verdict
from distbench.core.stack_names import is_from_git
from distbench.core.wording import listing
from distbench.judge.backends import backend_title
from distbench.judge.outcome import Outcome
from distbench.judge.sides import Side
from distbench.judge.speed import Speed, SpeedChange
from distbench.judge.upgrade import CaseComparison, Change, Decision, Upgrade, gone_between, is_new_or_worse
from distbench.judge.verdict import replica_dependence
from distbench.report import activities, move

NOT_TESTED = "Not tested"
ADVICE = "Cause and remedy"


@dataclass(frozen=True)
class CaseEntry:
    """What the report says about one case."""

    case: str
    summary: str
    details: tuple[str, ...]
    blocks: bool
    """Whether the case blocks the upgrade."""
    doubt: str | None
    """Why the case gives too little evidence for a go, if it does."""
    traceback: str
    comparison: CaseComparison

    @property
    def advice(self) -> tuple[str, ...]:
        """The lines that follow the details, under the title ADVICE."""
        return self.comparison.diagnosis.sentences


@dataclass(frozen=True)
class Section:
    title: str
    entries: list[CaseEntry]
    folded: bool
    """Whether the section needs no action, so that a format may show it collapsed."""


def _has_speed_change(case: CaseComparison, change: SpeedChange) -> bool:
    return case.speed is not None and case.speed.change is change


def _blocked_by_a_finding(case: CaseComparison) -> bool:
    return bool(set(case.grounds) - {Difference.CHANGED, Difference.SLOWER})


# The sections' titles, each with its condition. A case is listed in the first section whose condition it meets.
_OPEN_SECTIONS: dict[str, Callable[[CaseComparison], bool]] = {
    "Faster but wrong": lambda case: case.faster_than is not None,
    "Regressed": _blocked_by_a_finding,
    "Corrected on one device": lambda case: Difference.CHANGED in case.grounds and case.right is Side.NEW,
    "Changed on one device": lambda case: Difference.CHANGED in case.grounds,
    "Slower": lambda case: case.blocks,
    "Without evidence": lambda case: case.doubt is not None,
    "Accepted": lambda case: bool(case.excused),
    "Slower, but not shown to be beyond the budget": lambda case: (
        _has_speed_change(case, SpeedChange.SLOWER) and not case.old.faults
    ),
    "Your cases that are wrong on both, so not blocking": lambda case: case.own and bool(case.new.faults),
    "Depends on the number of replicas, by design": lambda case: (
        case.own and bool(case.records and replica_dependence(case.records[1]))
    ),
    "Fixed by the move": lambda case: case.is_move and case.change is Change.FIXED,
    "Only on the old backend": lambda case: case.only_on_old_backend,
}
_FOLDED_SECTIONS: dict[str, Callable[[CaseComparison], bool]] = {
    "Fixed": lambda case: case.change is Change.FIXED,
    "Wrong on both, so not blocking": lambda case: bool(case.new.faults),
    "Too chaotic to judge": lambda case: case.set_aside,
    "Faster": lambda case: _has_speed_change(case, SpeedChange.FASTER),
    "Skipped on both": lambda case: case.new.verdict is Verdict.SKIPPED,
    "Only on the new backend": lambda case: case.only_on_new_backend,
    "Unchanged": lambda case: True,
}

# The opening names at most this many reasons for doubt. The cases' own entries give the rest.
_MOST_DOUBTS = 5


def remarks(upgrade: Upgrade) -> list[str]:
    """The notes at the end of a report: accepted findings that are out of date, then the check's own notes."""
    return [*(f"the accepted {each}" for each in upgrade.stale), *upgrade.notes, *_skipped_laws(upgrade)]


def _skipped_laws(upgrade: Upgrade) -> list[str]:
    """The laws that do not apply get one note for each workload, and no entries of their own."""
    by_workload: dict[str, list[str]] = {}
    for new in (case.outcomes[1] for case in upgrade.cases if case.is_skipped_law):
        by_workload.setdefault(new.workload, []).append(f"`{new.strategy.removeprefix('single+')}`")
    return [
        f"These laws do not apply to {workload}: {listing(laws, most=None)}" for workload, laws in by_workload.items()
    ]


def headline(upgrade: Upgrade) -> str:
    return f"{upgrade.decision.upper()}: {upgrade.old} to {upgrade.new}{caveat(upgrade)}"


def caveat(upgrade: Upgrade) -> str:
    """The end of the headline of a go that leaves some cases wrong or in doubt. It is empty for any other report."""
    cases = upgrade.cases if upgrade.decision is Decision.GO else ()
    wrong = [case for case in cases if case.new.faults]
    newly_wrong = [case for case in wrong if not case.old.faults]
    groups = {
        "wrong on both stacks": [case.case for case in wrong if case.old.faults],
        "newly wrong, which you have accepted": [case.case for case in newly_wrong if case.new.trained],
        "no longer able to train, which you have accepted": [case.case for case in newly_wrong if not case.new.trained],
        "exposed to a known fault that could not be tested": [
            case.case for case in cases if case.diagnosis.new_hidden_faults
        ],
        "dependent on the number of replicas": [case.case for case in cases if _own_code_couples_batches(case)],
    }
    parts = [
        f"{f'{names[0]} is' if len(names) == 1 else f'{len(names)} cases are'} {how}"
        for how, names in groups.items()
        if names
    ]
    return f", but {', and '.join(parts)}" if parts else ""


def _own_code_couples_batches(case: CaseComparison) -> bool:
    """Whether the user's own code, and no mask, has excused a difference. It may be a mistake of theirs."""
    record = case.records and case.records[1]
    return bool(
        case.own and record and record.split and record.coupling and not (record.coupling.mask or case.new.faults)
    )


def opening(upgrade: Upgrade) -> list[str]:
    """The sentences under the headline: what to do next, and a summary of speed."""
    step, counts = _next_step(upgrade), _speed_summary(upgrade)
    if upgrade.is_move:
        counts = "" if all(case.speed.changed for case in upgrade.cases if case.speed) else counts
        return [
            f"{move.introduction(upgrade)} {step}",
            move.effects(upgrade),
            f"{move.speed(upgrade)} {counts}".strip(),
        ]
    return list(filter(None, [step, counts]))


def _has_own_speed(case: CaseComparison) -> bool:
    """A carried case that was not timed is only taken to be as fast as before."""
    return not case.outcomes[1].carried or bool(case.speed and case.speed.pairs)


def _speed_summary(upgrade: Upgrade) -> str:
    timed = filter(_has_own_speed, upgrade.cases)
    counts = Counter(SpeedChange.SLOWER if case.over_budget else case.speed.change for case in timed if case.speed)
    if not counts or upgrade.old == upgrade.new:
        return ""
    text = f"Speed: {', '.join(f'{counts[change]} {change}' for change in SpeedChange if counts[change])}."
    if SpeedChange.UNDECIDED in counts:
        text += " A larger --timing-seconds, or fewer cases, would settle more."
    return text


def _may_be_a_correction(case: CaseComparison, upgrade: Upgrade) -> bool:
    same_workload = (each for each in upgrade.cases if each.outcomes[1].workload == case.outcomes[1].workload)
    if case.right is Side.OLD:
        return False
    return case.grounds == [Difference.CHANGED] and any(gone_between(each.old, each.new) for each in same_workload)


def _next_step(upgrade: Upgrade) -> str:
    count = len(upgrade.cases)
    is_change_to_keras = is_from_git(upgrade.old) and is_from_git(upgrade.new) and not upgrade.is_move
    if upgrade.decision is Decision.NO_GO:
        blocking = [case for case in upgrade.cases if case.blocks]
        advice = f"Stay on {upgrade.old}, or check another version."
        if all(case.grounds == [Difference.SLOWER] and gone_between(case.old, case.new) for case in blocking):
            advice = f"Only speed blocks, and only where {upgrade.old} is wrong: weigh the fixes against it."
        elif all(case.grounds == [Difference.CHANGED] and case.right is Side.NEW for case in blocking):
            advice = (
                f"Only a correction blocks: {upgrade.new} is right where {upgrade.old} is wrong. Your results will "
                "move, so accept the change once you are ready for that."
            )
        elif not upgrade.is_move and all(_may_be_a_correction(case, upgrade) for case in blocking):
            advice = f"Only a change blocks, in a workload that {upgrade.old} trains wrongly: it may be the correction."
        elif is_change_to_keras:
            advice = "Mend the change to Keras, and check again."
        elif any(case.diagnosis.triggers for case in blocking):
            advice = f'See "{ADVICE}" below, or stay on {upgrade.old}.'
        return f"Blocked by {len(blocking)} of {case_count(count)}. {advice}"
    if upgrade.decision is Decision.UNDECIDED:
        doubts = upgrade.doubts
        more = [f"and {len(doubts) - _MOST_DOUBTS:,} more"] if len(doubts) > _MOST_DOUBTS else []
        listed = "; ".join([*doubts[:_MOST_DOUBTS], *more])
        return f"There is too little evidence for a go: {listed}. Mend that, and check again."
    wrong = sum(bool(case.new.faults) for case in upgrade.cases)
    skipped = sum(case.new.verdict is Verdict.SKIPPED for case in upgrade.cases)
    chaotic = sum(case.set_aside for case in upgrade.cases)
    rest = [
        f" {label}: {case_count(number)}."
        for label, number in (("Still wrong", wrong), ("Skipped", skipped), ("Too chaotic to judge", chaotic))
        if number
    ]
    accepted = sum(bool(case.excused) for case in upgrade.cases)
    beyond = f", beyond what is accepted in {accepted}" if accepted else ""
    action = "take the change" if is_change_to_keras else "upgrade"
    if upgrade.is_move:
        action = f"move to {backend_title(upgrade.new)}"
    advice = f"You can {action}, but that will not mend what is wrong." if wrong else f"You can {action}."
    if exposed := [name for case in upgrade.cases for name in case.diagnosis.new_hidden_faults]:
        advice = f'Before you {action}, apply the workaround for {listing(exposed)} that is under "{NOT_TESTED}".'
    return f"Nothing got worse in {case_count(count - skipped - chaotic)}{beyond}.{''.join(rest)} {advice}"


def sections(upgrade: Upgrade) -> list[Section]:
    """Groups the cases into sections, with the most severe verdict first in each. Empty sections are left out."""
    found = []
    remaining = [case for case in upgrade.cases if not case.is_skipped_law]
    for title, fits in (_OPEN_SECTIONS | _FOLDED_SECTIONS).items():
        cases = sorted(filter(fits, remaining), key=lambda case: -case.new.verdict.severity)
        remaining = [case for case in remaining if not fits(case)]
        if cases:
            found.append(Section(title, [_entry(case) for case in cases], title in _FOLDED_SECTIONS))
    return found


def case_count(count: int) -> str:
    return f"{count} case{'' if count == 1 else 's'}"


def _entry(case: CaseComparison) -> CaseEntry:
    old, new = case.old.verdict, case.new.verdict
    summary = str(new) if old is new else f"{new}, was {old}"
    if case.right:
        summary += "; a correction" if case.right is Side.NEW else f"; {case.outcomes[0].stack} is right"
    if case.faster_than:
        summary += f"; faster than {case.faster_than}"
    if case.outcomes[1].carried:
        summary += "; carried, not trained"
    if case.speed and _has_own_speed(case):
        summary += f"; {_speed_text(case.speed)}"
    summary += "".join(f"; {each}" for each in activities.slowdowns(case))
    details = case.new.sentences
    if case.change is Change.REGRESSED and case.old.faults:
        worse = {each.cause for each in case.new.faults if is_new_or_worse(each, case.old)}
        details = [f"new or worse: {each}" for each in details if each in worse] + [
            each for each in details if each not in worse
        ]
    details.append(case.reference_change or "")
    if case.change is Change.FIXED or (case.change is Change.REGRESSED and old is new):
        details.append(f"before: {case.old.cause}")
    elif not case.old.trained and _failure(case.old) != _failure(case.new):
        details.append(f"on {case.outcomes[0].stack}: {case.old.findings[0].cause}")
    elif case.change is Change.SAME:
        details += [f"no longer found: {each.cause}" for each in gone_between(case.old, case.new)]
    details += [f"accepted ({kind}): {reason}" for kind, reason in case.excused.items()]
    details += map(_outgrown_text, sorted(case.outgrown))
    if case.speed and case.speed.pairs and (case.own or case.is_move or case.speed.changed):
        details.append(_timings_text(*case.outcomes))
    details += activities.details(case)
    failure = case.records and case.records[1].failure
    traceback = failure.detail if failure else ""
    return CaseEntry(case.case, summary, tuple(filter(None, details)), case.blocks, case.doubt, traceback, case)


def _failure(judgement: Judgement) -> str:
    """The message of a case that did not train, or else ""."""
    return "" if judgement.trained else judgement.findings[0].error or judgement.findings[0].cause


def _outgrown_text(kind: BlockReason) -> str:
    if kind is Kind.CRASHED:
        return "a crash is accepted, but not this one: the entry's `error` must be a part of this message"
    return f"{kind} is accepted, but has got worse than that"


def _timings_text(old: Outcome, new: Outcome) -> str:
    parts = [
        f"{new.throughput:,.0f} examples a second (was {old.throughput:,.0f})",
        f"first step {new.scores.first_step_seconds:.1f} s ({old.scores.first_step_seconds:.1f})",
        f"peak memory {new.scores.peak_bytes / 1e6:,.0f} MB ({old.scores.peak_bytes / 1e6:,.0f})",
    ]
    if new.scaling > 0 and old.scaling > 0:
        parts.append(f"{new.scaling:.2f}x one device's speed ({old.scaling:.2f}x)")
    return ", ".join(parts)


def _speed_text(speed: Speed) -> str:
    if speed.change is SpeedChange.UNDECIDED and not speed.pairs:
        return "speed undecided (not timed in pairs)"
    text = f"step time {speed.ratio:.2f}x ({speed.interval}, {speed.change})"
    return f"{text}, {speed.milliseconds}" if speed.changed and speed.milliseconds else text
