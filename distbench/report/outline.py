"""What a report on an upgrade says, and in which order. The text and Markdown reports only lay it out."""

from collections.abc import Callable
from dataclasses import dataclass

from distbench.judge.findings import Verdict
from distbench.judge.speed import Speed
from distbench.judge.upgrade import Change, Comparison, Decision, Upgrade


@dataclass(frozen=True)
class Entry:
    case: str
    summary: str
    details: tuple[str, ...]


@dataclass(frozen=True)
class Section:
    title: str
    entries: list[Entry]


# A case is listed under the first that fits.
_SECTIONS: list[tuple[str, Callable[[Comparison], bool]]] = [
    ("Faster but wrong", lambda case: case.faster_than is not None),
    ("Regressed", lambda case: case.change is Change.REGRESSED),
    ("Changed on one device", lambda case: case.change is Change.CHANGED),
    ("Slower", lambda case: case.blocks),
    ("Without evidence", lambda case: case.doubt is not None),
    ("Fixed", lambda case: case.change is Change.FIXED),
    ("Wrong on both, so not blocking", lambda case: bool(case.new.faults)),
    ("Skipped on both", lambda case: case.new.verdict is Verdict.SKIPPED),
    ("Unchanged", lambda case: True),
]


def headline(upgrade: Upgrade) -> str:
    return f"{upgrade.decision.upper()}: {upgrade.old} to {upgrade.new}"


def next_step(upgrade: Upgrade) -> str:
    count = len(upgrade.cases)
    if upgrade.decision is Decision.NO_GO:
        blocking = [case for case in upgrade.cases if case.blocks]
        advice = f"Stay on {upgrade.old}, or check another version."
        if all(case.change is Change.FIXED for case in blocking):
            advice = f"Only speed blocks, and only where {upgrade.old} is wrong: weigh the fixes against it."
        return f"Blocked by {len(blocking)} of {_cases(count)}. {advice}"
    if upgrade.decision is Decision.UNDECIDED:
        return f"There is too little evidence for a go: {'; '.join(upgrade.doubts)}."
    wrong = sum(bool(case.new.faults) for case in upgrade.cases)
    skipped = sum(case.new.verdict is Verdict.SKIPPED for case in upgrade.cases)
    rest = [f" {label}: {_cases(some)}." for label, some in (("Still wrong", wrong), ("Skipped", skipped)) if some]
    return f"Nothing got worse in {_cases(count - skipped)}.{''.join(rest)}"


def sections(upgrade: Upgrade) -> list[Section]:
    found = []
    left = list(upgrade.cases)
    for title, fits in _SECTIONS:
        cases = sorted(filter(fits, left), key=lambda case: -case.new.verdict.severity)
        left = [case for case in left if not fits(case)]
        if cases:
            found.append(Section(title, [_entry(case) for case in cases]))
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
    return Entry(case.case, summary, tuple(filter(None, details)))


def _speed(speed: Speed) -> str:
    return f"step time {speed.ratio:.2f}x ({speed.low:.2f} to {speed.high:.2f}, {speed.change})"
