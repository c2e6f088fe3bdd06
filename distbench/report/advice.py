"""The report of `distbench advise`."""

import json
from collections.abc import Iterator

from distbench.judge.advice import Advice, Candidate
from distbench.judge.findings import CHANGED, SLOWER


def _blockers(candidate: Candidate) -> Iterator[dict[str, str]]:
    for case in candidate.upgrade.cases:
        causes = {each.kind: each.cause for each in case.new.faults} | {CHANGED: case.reference_change or ""}
        if speed := case.speed:
            causes[SLOWER] = f"step time {speed.ratio:.2f}x ({speed.low:.2f} to {speed.high:.2f})"
        yield from ({"case": case.case, "finding": kind, "cause": causes[kind]} for kind in case.grounds)


def _doubts(candidate: Candidate) -> list[str]:
    return candidate.upgrade.doubts if candidate.upgrade.cases else []


def as_text(advice: Advice) -> str:
    safe, start = advice.safe, advice.start
    if safe:
        lines = [f"The newest safe version is {safe.stack}" + f", coming from {start}" * bool(start) + "."]
    elif start:
        lines = [f"Stay on {start}: no newer version is known{' to be safe' * bool(advice.candidates)}."]
    else:
        lines = ["No version is known to be safe."]
    lines.append(f"That is for {', '.join(advice.cases)}.")
    if safe and (wrong := [case.case for case in safe.upgrade.cases if case.new.faults]):
        lines.append(f"Still wrong there, as before or as accepted: {', '.join(wrong)}.")
    if safe and (safe.untimed or not start):
        lines.append("Its speed was not timed against your version; `distbench check` would do that.")
    for each in (each for each in advice.candidates if each is not safe):
        lines += ["", f"{each.stack}: {each.decision}"]
        lines += ["  {case}, {finding}: {cause}".format(**blocker) for blocker in _blockers(each)]
        lines += [f"  {doubt}" for doubt in _doubts(each)]
        if each.unmeasured:
            lines.append(
                f"  never measured: {'any of the cases' if not each.upgrade.cases else ', '.join(each.unmeasured)}"
            )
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
