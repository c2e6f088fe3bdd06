"""The report of `distbench check`, in each format."""

import json
import re
import textwrap
from collections.abc import Callable
from typing import Any

from distbench.judge.findings import Judgement
from distbench.judge.upgrade import Comparison, Upgrade
from distbench.report.choices import CheckFormat
from distbench.report.outline import headline, next_step, sections

_WIDTH = 110


def as_text(upgrade: Upgrade) -> str:
    lines = [headline(upgrade), textwrap.fill(next_step(upgrade), _WIDTH)]
    for section in sections(upgrade):
        lines += ["", section.title]
        width = max(len(entry.case) for entry in section.entries)
        for entry in section.entries:
            lines.append(f"  {entry.case:<{width}}  {entry.summary}")
            lines += [f"    - {detail}" for detail in entry.details]
    lines += [f"\nNote: {note}." for note in upgrade.notes]
    return "\n".join(lines)


def _escape(text: str) -> str:
    """Names and errors stay text: no markup, HTML or links, and a zero-width space against @mentions."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&#!$]", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("@", "@\u200b").replace("://", ":\u200b//")


def as_markdown(upgrade: Upgrade) -> str:
    lines = [f"## {_escape(headline(upgrade))}", "", _escape(next_step(upgrade))]
    for section in sections(upgrade):
        lines += ["", f"### {section.title}", ""]
        for entry in section.entries:
            lines.append(f"- **{_escape(entry.case)}**: {_escape(entry.summary)}")
            lines += [f"  - {_escape(detail)}" for detail in entry.details]
    lines += [f"\nNote: {_escape(note)}." for note in upgrade.notes]
    return "\n".join(lines)


def judgement_json(judgement: Judgement) -> dict[str, Any]:
    findings = [{"verdict": each.verdict, "kind": each.kind, "cause": each.cause} for each in judgement.findings]
    return {"verdict": judgement.verdict, "cause": judgement.cause or None, "findings": findings}


def _case_json(case: Comparison) -> dict[str, Any]:
    speed = case.speed
    return {
        "case": case.case,
        "old": judgement_json(case.old),
        "new": judgement_json(case.new),
        "change": case.change,
        "reference_change": case.reference_change,
        "blocks": case.blocks,
        "faster_but_wrong": case.faster_than is not None,
        "faster_than": case.faster_than,
        "speed": speed and {"ratio": speed.ratio, "low": speed.low, "high": speed.high, "change": speed.change},
    }


def as_json(upgrade: Upgrade) -> str:
    report = {
        "decision": upgrade.decision,
        "old": upgrade.old,
        "new": upgrade.new,
        "doubts": upgrade.doubts,
        "notes": list(upgrade.notes),
        "cases": [_case_json(case) for case in upgrade.cases],
    }
    return json.dumps(report, indent=2, allow_nan=False)


RENDERERS: dict[CheckFormat, Callable[[Upgrade], str]] = {
    CheckFormat.TEXT: as_text,
    CheckFormat.JSON: as_json,
    CheckFormat.MARKDOWN: as_markdown,
}
