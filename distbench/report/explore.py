"""The report of `distbench explore`: what was tried, what was set aside, and what is new."""

import json
import shlex
from typing import Any

from distbench.diagnose.explore.drawing import strategy_name
from distbench.diagnose.explore.features import of_workload
from distbench.diagnose.explore.outcomes import Exploration, Find, Status
from distbench.diagnose.repro.package import SCRIPT

_HEADINGS = {
    Status.LISTED: "Set aside, as they are in the list of faults",
    Status.REPEAT: "Set aside, as they repeat a new fault",
    Status.INVALID: "Set aside, as they fail or cannot be judged on one device",
    Status.NOT_CONFIRMED: "Set aside, as they did not show again",
    Status.UNFINISHED: "Not yet shrunk or confirmed when the search ended",
    Status.NEW: "New faults",
}


def _feature_names(find: Find) -> list[str]:
    return [each.name for each in of_workload(find.features)]


def describe(find: Find) -> str:
    """One line with the features, the strategy and the symptom."""
    features = ", ".join(_feature_names(find)) or "plain training"
    same_as = f" (like {', '.join(find.same_as)})" if find.same_as else ""
    return f"{features} under {strategy_name(find.features)}{same_as}: {find.finding.cause}"


def _files(find: Find, stack: str) -> list[str]:
    """Lines that say where a find was written, and how to get its script if it has none."""
    if not find.file:
        return []
    if find.repro is None:
        case = f"{find.workload}/{strategy_name(find.features)}"
        return [f"for a script, run: {shlex.join(['distbench', 'repro', stack, case, f'--workload={find.file}'])}"]
    doubt = "" if find.script_shows_fault else ", which does not show the fault and needs editing"
    return [f"workload: {find.file}", f"script: {find.repro / SCRIPT}{doubt}"]


def as_text(exploration: Exploration) -> str:
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in exploration.verdicts.most_common())
    ending = ", until it was interrupted" if exploration.interrupted else ""
    lines = [
        f"Explored {exploration.stack} with seed {exploration.seed} for {exploration.seconds / 60:.1f} min{ending}.",
        f"  candidates: {exploration.candidates}",
        f"  features tried: {len(exploration.tried)} of {exploration.feature_count}",
        f"  cases: {exploration.verdicts.total()}{f' ({verdicts})' if verdicts else ''}",
        f"  further cases, to shrink and confirm failures: {exploration.shrinking_cases}",
        f"  cases passed over, as they were known to fail: {exploration.avoided}",
    ]
    for status, heading in _HEADINGS.items():
        if finds := exploration.having(status):
            lines += ["", f"{heading} ({len(finds)}):"]
        for find in finds:
            lines += [f"  {describe(find)}", *(f"    {each}" for each in _files(find, exploration.stack))]
    if not exploration.having(Status.NEW):
        lines += ["", "No new fault was found."]
    return "\n".join(lines)


def _find_as_json(find: Find) -> dict[str, Any]:
    return {
        "status": find.status,
        "candidate": find.candidate,
        "features": _feature_names(find),
        "strategy": strategy_name(find.features),
        "finding": {"kind": find.finding.kind, "verdict": find.finding.verdict, "cause": find.finding.cause},
        "same_as": find.same_as,
        "workload": find.workload or None,
        "file": find.file and str(find.file),
        "repro": find.repro and str(find.repro),
        "script_shows_fault": find.script_shows_fault,
    }


def as_json(exploration: Exploration) -> str:
    report = {
        "stack": exploration.stack,
        "seed": exploration.seed,
        "seconds": round(exploration.seconds, 1),
        "interrupted": exploration.interrupted,
        "features": exploration.feature_count,
        "features_tried": sorted(exploration.tried),
        "candidates": exploration.candidates,
        "cases": exploration.verdicts.total(),
        "verdicts": dict(exploration.verdicts),
        "shrinking_cases": exploration.shrinking_cases,
        "avoided_cases": exploration.avoided,
        "new_faults": len(exploration.having(Status.NEW)),
        "failures": [_find_as_json(each) for each in exploration.finds],
    }
    return json.dumps(report, indent=2)
