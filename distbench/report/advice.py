"""The report of `distbench advise`."""

import itertools
import json
import textwrap
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from distbench.core.findings import BlockReason, Difference
from distbench.core.wording import listing
from distbench.judge.advice import Advice
from distbench.judge.answer import Answer
from distbench.judge.stored_comparison import StoredComparison
from distbench.judge.upgrade import Decision
from distbench.report.faults import fault_json, fault_lines

_WIDTH = 110

# A longer list of cases or reasons is cut off in the text, and complete in the JSON.
_MOST_LISTED = 8

# The opening names this many of the faults that remain. The end of the report has them all.
_MOST_FAULTS_FIRST = 3


def _blockers(cases: Sequence[StoredComparison]) -> Iterator[dict[str, str]]:
    """Yields the case, kind and cause of each finding that blocks in these cases."""
    for case in (each.worst for each in cases if each.blocks and each.worst):
        yield from ({"case": case.case, "finding": each.kind, "cause": each.cause} for each in case.blocking_findings)
        causes: dict[BlockReason, str] = {Difference.CHANGED: case.reference_change or ""}
        if speed := case.speed:
            causes[Difference.SLOWER] = ", ".join(
                filter(None, [f"step time {speed.ratio:.2f}x ({speed.interval})", speed.milliseconds])
            )
        yield from (
            {"case": case.case, "finding": kind, "cause": causes[kind]} for kind in case.grounds if kind in causes
        )


def _unmeasured(cases: Sequence[StoredComparison]) -> list[str]:
    return [each.case.case for each in cases if not each.measured]


def _labels(feature_sets: Sequence[tuple[str, ...]]) -> list[str]:
    return sorted((" with ".join(each) for each in feature_sets), key=str.lower)


def _some(items: Sequence[str], noun: str) -> list[str]:
    more = len(items) - _MOST_LISTED
    return [*items[:_MOST_LISTED], f"and {more:,} more {noun}"] if more > 1 else list(items)


def _age_in_days(advice: Advice) -> int | None:
    try:
        return max((datetime.now(UTC).date() - datetime.fromisoformat(advice.summary.measured_at).date()).days, 0)
    except ValueError:
        return None


def _opening(advice: Advice) -> Iterator[str]:
    """The sentences that give the answer."""
    safe, recommended, start = advice.safe, advice.recommended, advice.start
    origin = f", coming from {start}" if start else ""
    if recommended and recommended != safe:
        answer = advice.candidates[recommended]
        unless = f", unless you use {', '.join(_labels(answer.unless))}" if answer.unless else ""
        unless = unless or ("" if answer.likely else ", as far as it was measured")
        yield f"{recommended} is {'likely ' if answer.likely else ''}a go{origin}{unless}."
        if answer.likely:
            yield f"{start} itself was not measured for this, so the measured releases on either side stand in for it."
        elif unmeasured := _unmeasured(answer.cases):
            share = f"{len(unmeasured):,} of the {len(answer.cases):,} cases"
            yield f"{share} were not measured on both, so the nearest measured releases stand in."
        if not advice.scope.named:
            yield "Name what you use with --feature, to get a decision on that."
        if any(each.may_block and each.worse_parts for each in answer.cases):
            yield "A class may be named although only one of its arguments goes wrong; the faults below say which."
    if safe:
        yield from _about_the_safe_version(advice, safe, origin)
    elif not recommended:
        yield from _why_none_is_safe(advice)
    if advice.start_is_wrong and advice.way_out:
        yield f"Only speed blocks {advice.way_out}, where ordinary training is right: weigh its fixes against that."


def _about_the_safe_version(advice: Advice, safe: str, origin: str) -> Iterator[str]:
    """A version is called safe only if no case has a fault there. Otherwise it is merely no worse."""
    if faults := advice.faults_on(safe):
        yield f"The newest version on which nothing gets worse is {safe}{origin}."
    else:
        yield f"The newest safe version is {safe}{origin}."
    if advice.scope.named or advice.recommended == safe:
        yield from (f"It is still wrong there: {each.title}." for each in faults[:_MOST_FAULTS_FIRST])


def _why_none_is_safe(advice: Advice) -> Iterator[str]:
    start, answers = advice.start, list(advice.candidates.values())
    if untested := [each for each in advice.scope.named if each in advice.not_tested]:
        yield f"Undecided: no case for {' or '.join(untested)} could be run and judged, so nothing is known about that."
    elif not start:
        yield "No version is known to be safe."
    elif advice.nearest_measured and not any(each.decision is Decision.NO_GO for each in answers):
        yield f"Undecided: {start} was not measured. The nearest that was is {advice.nearest_measured}; ask about that."
    elif advice.start_is_wrong:
        yield f"No newer version is known to be safe, but {start} is wrong too."
    else:
        yield f"Stay on {start}: no newer version is known{' to be safe' if answers else ''}."


def _basis(advice: Advice, source: str) -> Iterator[str]:
    """The sentences that say what the answer rests on, and what it leaves out."""
    cases, answers = [each.case for each in advice.scope.cases], advice.candidates
    days = _age_in_days(advice)
    age = "" if days is None else f" ({'today' if not days else '1 day ago' if days == 1 else f'{days:,} days ago'})"
    covered = ", ".join(cases) if len(cases) <= _MOST_LISTED else f"{len(cases):,} cases"
    yield f"That is for {covered}, from {source}, last measured on {advice.summary.measured_at[:10]}{age}."
    target = answers[advice.recommended].cases if advice.recommended else []
    is_timed = any(each.case.speeds for each in target)
    if untested := [*advice.not_tested, *(["speed"] if advice.start and target and not is_timed else [])]:
        yield f"Not tested: {', '.join(untested)}."
    if advice.safe and (unmeasured := _unmeasured(answers[advice.safe].cases)):
        on = f"both {advice.start} and {advice.safe}" if advice.start else advice.safe
        yield f"Not measured on {on}, so the answer does not cover them: {listing(unmeasured)}."
    if not (advice.start_is_wrong and advice.way_out) and (
        slower := next((name for name, each in answers.items() if each.only_speed_blocks), None)
    ):
        yield f"Only speed blocks {slower}; a larger slowdown-budget would let it pass."
    if answers:
        yield "`distbench check` would also time the move on your machine, with your own pins."


def _reasons(answer: Answer) -> list[str]:
    if not any(each.measured or each.blocks or each.likely for each in answer.cases):
        return ["never measured: any of the cases"]
    lines = _some(["{case}, {finding}: {cause}".format(**each) for each in _blockers(answer.counted)], "findings")
    if answer.decision is Decision.UNDECIDED:
        lines += _some(answer.doubts(), "cases")
    if answer.decision is not Decision.NO_GO and answer.unless:
        lines.append(f"unless you use {', '.join(_labels(answer.unless))}")
    if answer.decision is Decision.GO and (unmeasured := _unmeasured(answer.cases)):
        lines.append(f"never measured: {len(unmeasured):,} of the cases")
    return lines


def _known_faults(advice: Advice) -> Iterator[str]:
    """The faults of the version to move to, and those of the user's version that the move leaves behind."""
    target = advice.recommended or (advice.start_is_wrong and advice.way_out) or advice.safe or advice.start
    ahead = advice.faults_on(target) if target else []
    # A feature that is wrong in another way after the move has gained nothing from it.
    still_wrong = {case for each in ahead for case in each.cases}
    own = advice.faults_on(advice.start) if advice.start else []
    behind = [each for each in own if each not in ahead and not (each.triggers and each.example.case in still_wrong)]
    for title, faults in (
        (f"Faults of {advice.start} that the move ends", behind),
        (f"Known faults of {target}", ahead),
    ):
        if faults:
            yield from ["", f"{title}:"]
            yield from (line for each in faults for line in fault_lines(each, _WIDTH))


def as_text(advice: Advice, source: str) -> str:
    def wrapped(text: str, indent: str = "") -> str:
        return textwrap.fill(
            text,
            _WIDTH,
            initial_indent=indent,
            subsequent_indent=indent * 2,
            break_on_hyphens=False,
            break_long_words=False,
        )

    lines = [wrapped(each) for each in (*_opening(advice), *_basis(advice, source))]
    newer = itertools.takewhile(
        lambda item: item[0] not in (advice.recommended, advice.safe), advice.candidates.items()
    )
    for (word, reasons), alike in itertools.groupby(newer, lambda item: (item[1].word, _reasons(item[1]))):
        newest, *older = (name for name, _ in alike)
        lines += ["", f"{older[-1]} to {newest}: {word}" if older else f"{newest}: {word}"]
        lines += [wrapped(each, "  ") for each in reasons]
        if advice.start_is_wrong and advice.way_out in (newest, *older):
            break
    return "\n".join([*lines, *_known_faults(advice)])


def as_json(advice: Advice, source: str) -> str:
    known = {stack: [each.id for each in advice.faults_on(stack)] for stack in advice.candidates}
    versions = [
        {
            "stack": stack,
            "decision": answer.strict_decision,
            "answer": answer.word,
            "unless": _labels(answer.unless),
            "not_tested": answer.not_tested,
            "blockers": list(_blockers(answer.cases)),
            "doubts": answer.doubts()
            + [
                doubt
                for each in answer.cases
                if each.case.case not in answer.scope.counted
                and each.measured
                and each.worst
                and (doubt := each.worst.doubt)
            ],
            "never_measured": _unmeasured(answer.cases),
            "known_faults": known[stack],
        }
        for stack, answer in advice.candidates.items()
    ]
    own = [each.id for each in advice.faults_on(advice.start)] if advice.start else []
    mentioned = set(own).union(*known.values())
    report = {
        "safe": advice.safe,
        "recommended": advice.recommended,
        "from": advice.start,
        "known_faults": own,
        "source": source,
        "measured_at": advice.summary.measured_at,
        "cases": [each.case for each in advice.scope.cases],
        "versions": versions,
        "faults": [fault_json(each) for each in advice.summary.faults if each.id in mentioned],
    }
    return json.dumps(report, indent=2)
