"""The report of `distbench check`, as text and as JSON."""

import json
import math
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from distbench.core.findings import Judgement
from distbench.core.stack_names import backend_name
from distbench.judge.outcome import Outcome
from distbench.judge.speed import Speed
from distbench.judge.upgrade import CaseComparison, Upgrade
from distbench.report.accepting import ACCEPTING, to_accept
from distbench.report.markdown import printable
from distbench.report.move import compile_seconds
from distbench.report.outline import ADVICE, NOT_TESTED, headline, opening, remarks, sections
from distbench.system.text import safe_for_logs

_WIDTH = 110


def as_text(upgrade: Upgrade) -> str:
    lines = [headline(upgrade), *(textwrap.fill(each, _WIDTH) for each in opening(upgrade))]
    for section in sections(upgrade):
        lines += ["", section.title]
        width = max(len(entry.case) for entry in section.entries)
        for entry in section.entries:
            lines.append(f"  {entry.case:<{width}}  {entry.summary}")
            lines += [f"    - {detail}" for detail in entry.details]
            lines += advice_lines(entry.advice)
    lines += not_tested_lines(upgrade)
    if entries := to_accept(upgrade):
        lines += ["", f"{ACCEPTING}:", "", textwrap.indent(entries, "  ")]
    lines += [f"\nNote: {note}." for note in remarks(upgrade)]
    return safe_for_logs(printable("\n".join(lines)))


def advice_lines(sentences: Sequence[str]) -> list[str]:
    return [f"    {ADVICE}:", *(f"      - {each}" for each in sentences)] if sentences else []


def not_tested_lines(upgrade: Upgrade) -> list[str]:
    wrapped = [
        textwrap.fill(each, _WIDTH, initial_indent="  - ", subsequent_indent="    ") for each in upgrade.not_tested
    ]
    return ["", NOT_TESTED, *wrapped] if wrapped else []


def judgement_json(judgement: Judgement) -> dict[str, Any]:
    findings = [
        {"verdict": each.verdict, "kind": each.kind, "cause": each.cause}
        | ({"part": each.trigger} if each.trigger else {})
        for each in judgement.findings
    ]
    return {"verdict": judgement.verdict, "cause": judgement.cause or None, "findings": findings}


def speed_json(speed: Speed | None) -> dict[str, Any] | None:
    return {name: getattr(speed, name) for name in ("ratio", "low", "high", "pairs", "change")} if speed else None


def timing_json(outcome: Outcome) -> dict[str, float | None] | None:
    """A case's speed and memory figures, with None for any that is not finite, or None if it was not timed."""
    figures = {
        "step_seconds": outcome.scores.step_seconds,
        "examples_per_second": outcome.throughput,
        "first_step_seconds": outcome.scores.first_step_seconds,
        "peak_bytes": outcome.scores.peak_bytes,
        "scaling": outcome.scaling,
    }
    return {name: value if math.isfinite(value) else None for name, value in figures.items()} if outcome.timed else None


def carried_json(outcome: Outcome) -> dict[str, Any] | None:
    return asdict(outcome.carried) if outcome.carried else None


def _side_json(judgement: Judgement, outcome: Outcome) -> dict[str, Any]:
    timing = timing_json(outcome)
    return judgement_json(judgement) | {
        "timing": timing and timing | {"compile_seconds": compile_seconds(outcome)},
        "carried": carried_json(outcome),
    }


def _case_json(case: CaseComparison) -> dict[str, Any]:
    return {
        "case": case.case,
        "old": _side_json(case.old, case.outcomes[0]),
        "new": _side_json(case.new, case.outcomes[1]),
        "change": case.change,
        "reference_change": case.reference_change,
        "right": case.right,
        "blocks": case.blocks,
        "blocked_by": case.grounds,
        "triggers": case.diagnosis.triggers,
        "known_faults": case.diagnosis.known_faults,
        "advice": case.diagnosis.sentences,
        "accepted": [{"finding": kind, "reason": reason} for kind, reason in case.excused.items()],
        "faster_but_wrong": case.faster_than is not None,
        "faster_than": case.faster_than,
        "speed": speed_json(case.speed),
        "activities": {
            name.name.lower(): (speed_json(each) or {})
            | {
                "old_seconds": each.old_seconds,
                "new_seconds": each.old_seconds * each.ratio,
                "blocks": each.over_budget,
            }
            for name, each in case.activities.items()
        },
    }


def as_json(upgrade: Upgrade) -> str:
    report = {
        "decision": upgrade.decision,
        "headline": headline(upgrade),
        "old": upgrade.old,
        "new": upgrade.new,
        "backends": {"old": backend_name(upgrade.old), "new": backend_name(upgrade.new)},
        "opening": opening(upgrade),
        "doubts": upgrade.doubts,
        "not_tested": list(upgrade.not_tested),
        "notes": list(upgrade.notes),
        "stale": list(upgrade.stale),
        "cases": [_case_json(case) for case in upgrade.cases],
    }
    # The escape leaves the value as it is, and keeps a CI runner from finding a command in it.
    return json.dumps(report, indent=2, allow_nan=False).replace("##[", "#\\u0023[")
