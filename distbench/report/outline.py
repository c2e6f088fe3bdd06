"""What a report on an upgrade says, and in which order. Each format only lays it out."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from distbench.core.findings import Difference, Verdict
from distbench.judge.outcome import Outcome
from distbench.judge.speed import Speed, SpeedChange
from distbench.judge.upgrade import Change, Comparison, Decision, Upgrade


@dataclass(frozen=True)
class Entry:
    case: str
    summary: str
    details: tuple[str, ...]
    blocks: bool
    doubt: str | None
    traceback: str


@dataclass(frozen=True)
class Section:
    title: str
    entries: list[Entry]
    folded: bool
    """Whether a reader can pass over it."""


def _is(case: Comparison, change: SpeedChange) -> bool:
    return case.speed is not None and case.speed.change is change


def _blocked_by_a_finding(case: Comparison) -> bool:
    return bool(set(case.grounds) - {Difference.CHANGED, Difference.SLOWER})


# A case is listed under the first that fits.
_OPEN: dict[str, Callable[[Comparison], bool]] = {
    "Faster but wrong": lambda case: case.faster_than is not None,
    "Regressed": _blocked_by_a_finding,
    "Changed on one device": lambda case: Difference.CHANGED in case.grounds,
    "Slower": lambda case: case.blocks,
    "Without evidence": lambda case: case.doubt is not None,
    "Accepted": lambda case: bool(case.excused),
    "Slower, but not shown to be beyond the budget": lambda case: _is(case, SpeedChange.SLOWER) and not case.old.faults,
}
_FOLDED: dict[str, Callable[[Comparison], bool]] = {
    "Fixed": lambda case: case.change is Change.FIXED,
    "Wrong on both, so not blocking": lambda case: bool(case.new.faults),
    "Faster": lambda case: _is(case, SpeedChange.FASTER),
    "Skipped on both": lambda case: case.new.verdict is Verdict.SKIPPED,
    "Unchanged": lambda case: True,
}

# The opening names so many reasons for doubt. The cases below have them all.
_MOST_DOUBTS = 5


def remarks(upgrade: Upgrade) -> list[str]:
    return [*(f"the accepted {each}" for each in upgrade.stale), *upgrade.notes]


def headline(upgrade: Upgrade) -> str:
    return f"{upgrade.decision.upper()}: {upgrade.old} to {upgrade.new}"


def opening(upgrade: Upgrade) -> list[str]:
    return list(filter(None, [_next_step(upgrade), _speeds(upgrade)]))


def _speeds(upgrade: Upgrade) -> str:
    counts = Counter(case.speed.change for case in upgrade.cases if case.speed)
    if not counts or upgrade.old == upgrade.new:
        return ""
    text = f"Speed: {', '.join(f'{counts[change]} {change}' for change in SpeedChange if counts[change])}."
    return text + " A larger --timing-seconds, or fewer cases, would settle more." * (SpeedChange.UNDECIDED in counts)


def _next_step(upgrade: Upgrade) -> str:
    count = len(upgrade.cases)
    if upgrade.decision is Decision.NO_GO:
        blocking = [case for case in upgrade.cases if case.blocks]
        advice = f"Stay on {upgrade.old}, or check another version."
        if all(case.change is Change.FIXED for case in blocking):
            advice = f"Only speed blocks, and only where {upgrade.old} is wrong: weigh the fixes against it."
        return f"Blocked by {len(blocking)} of {_cases(count)}. {advice}"
    if upgrade.decision is Decision.UNDECIDED:
        doubts = upgrade.doubts
        more = [f"and {len(doubts) - _MOST_DOUBTS:,} more"] * (len(doubts) > _MOST_DOUBTS)
        listed = "; ".join([*doubts[:_MOST_DOUBTS], *more])
        return f"There is too little evidence for a go: {listed}. Mend that, and check again."
    wrong = sum(bool(case.new.faults) for case in upgrade.cases)
    skipped = sum(case.new.verdict is Verdict.SKIPPED for case in upgrade.cases)
    rest = [f" {label}: {_cases(some)}." for label, some in (("Still wrong", wrong), ("Skipped", skipped)) if some]
    accepted = sum(bool(case.excused) for case in upgrade.cases)
    beyond = f", beyond what is accepted in {accepted}" * bool(accepted)
    return f"Nothing got worse in {_cases(count - skipped)}{beyond}.{''.join(rest)} You can upgrade."


def sections(upgrade: Upgrade) -> list[Section]:
    found = []
    left = list(upgrade.cases)
    for title, fits in (_OPEN | _FOLDED).items():
        cases = sorted(filter(fits, left), key=lambda case: -case.new.verdict.severity)
        left = [case for case in left if not fits(case)]
        if cases:
            found.append(Section(title, [_entry(case) for case in cases], title in _FOLDED))
    return found


def _cases(count: int) -> str:
    return f"{count} case{'' if count == 1 else 's'}"


def _entry(case: Comparison) -> Entry:
    old, new = case.old.verdict, case.new.verdict
    summary = str(new) if old is new else f"{new}, was {old}"
    if case.faster_than:
        summary += f"; faster than {case.faster_than}"
    if case.speed:
        summary += f"; {_speed(case.speed)}"
    details = case.new.sentences
    details.append(case.reference_change or "")
    if case.change is Change.FIXED or (case.change is Change.REGRESSED and old is new):
        details.append(f"before: {case.old.cause}")
    details += [f"accepted ({kind}): {reason}" for kind, reason in case.excused.items()]
    details += [f"{kind} is accepted, but has got worse than that" for kind in sorted(case.outgrown)]
    if case.speed and case.speed.pairs and (case.own or case.speed.changed):
        details.append(_timings(*case.outcomes))
    return Entry(case.case, summary, tuple(filter(None, details)), case.blocks, case.doubt, case.traceback)


def _timings(old: Outcome, new: Outcome) -> str:
    parts = [
        f"{new.throughput:,.0f} examples a second (was {old.throughput:,.0f})",
        f"first step {new.scores.first_step_seconds:.1f} s ({old.scores.first_step_seconds:.1f})",
        f"peak memory {new.scores.peak_bytes / 1e6:,.0f} MB ({old.scores.peak_bytes / 1e6:,.0f})",
    ]
    if new.scaling > 0 and old.scaling > 0:
        parts.append(f"{new.scaling:.2f}x one device's speed ({old.scaling:.2f}x)")
    return ", ".join(parts)


def _speed(speed: Speed) -> str:
    if speed.change is SpeedChange.UNDECIDED and not speed.pairs:
        return "speed undecided (not timed in pairs)"
    return f"step time {speed.ratio:.2f}x ({speed.interval}, {speed.change})"
