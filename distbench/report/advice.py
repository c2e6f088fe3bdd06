"""The report of `distbench advise`."""

import itertools
import json
from collections.abc import Iterator

from distbench.core.findings import Difference
from distbench.judge.advice import Advice, Candidate


def _blockers(candidate: Candidate) -> Iterator[dict[str, str]]:
    """Yields the case, kind and cause of each finding that blocks a candidate version."""
    for case in candidate.upgrade.cases:
        causes = {each.kind: each.cause for each in case.new.faults} | {Difference.CHANGED: case.reference_change or ""}
        if speed := case.speed:
            causes[Difference.SLOWER] = f"step time {speed.ratio:.2f}x ({speed.interval})"
        yield from ({"case": case.case, "finding": kind, "cause": causes[kind]} for kind in case.grounds)


def _doubts(candidate: Candidate) -> list[str]:
    return candidate.upgrade.doubts if candidate.upgrade.cases else []


def _headline(advice: Advice) -> str:
    safe, start = advice.safe, advice.start
    if safe:
        origin = f", coming from {start}" if start else ""
        return f"The newest safe version is {safe.stack}{origin}."
    if not start:
        return "No version is known to be safe."
    if any(case.old.faults for each in advice.candidates for case in each.upgrade.cases):
        return f"No newer version is known to be safe, but {start} is wrong too."
    if advice.candidates:
        return f"Stay on {start}: no newer version is known to be safe."
    return f"Stay on {start}: no newer version is known."


def _is_blocked_only_by_speed(candidate: Candidate) -> bool:
    """Whether a slowdown is all that keeps a candidate from being safe."""
    kinds = {each["finding"] for each in _blockers(candidate)}
    return kinds == {Difference.SLOWER} and not (candidate.unmeasured or _doubts(candidate))


def _reasons(candidate: Candidate) -> list[str]:
    lines = ["{case}, {finding}: {cause}".format(**each) for each in _blockers(candidate)] + _doubts(candidate)
    if candidate.unmeasured:
        missing = ", ".join(candidate.unmeasured) if candidate.upgrade.cases else "any of the cases"
        lines.append(f"never measured: {missing}")
    return lines


def as_text(advice: Advice) -> str:
    safe, lines = advice.safe, [_headline(advice), f"That is for {', '.join(advice.cases)}."]
    if safe and (wrong := [case.case for case in safe.upgrade.cases if case.new.faults]):
        lines.append(f"Still wrong there, as before or as accepted: {', '.join(wrong)}.")
    if slower := next(filter(_is_blocked_only_by_speed, advice.candidates), None):
        lines.append(f"Only speed blocks {slower.stack}; a larger slowdown-budget would let it pass.")
    if not advice.start or any(each.untimed for each in advice.candidates):
        lines.append("Not every version was timed against yours; `distbench check` would do that.")
    others = (each for each in advice.candidates if each is not safe)
    for (decision, reasons), alike in itertools.groupby(others, lambda each: (each.decision, _reasons(each))):
        newest, *older = (each.stack for each in alike)
        lines += ["", f"{older[-1]} to {newest}: {decision}" if older else f"{newest}: {decision}"]
        lines += [f"  {each}" for each in reasons]
    return "\n".join(lines)


def as_json(advice: Advice) -> str:
    versions = [
        {
            "stack": each.stack,
            "decision": each.decision,
            "blockers": list(_blockers(each)),
            "doubts": _doubts(each),
            "never_measured": each.unmeasured,
        }
        for each in advice.candidates
    ]
    safe = advice.safe and advice.safe.stack
    return json.dumps({"safe": safe, "from": advice.start, "cases": advice.cases, "versions": versions}, indent=2)
