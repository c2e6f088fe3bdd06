"""An entry of the fault list, as lines of text and as the JSON that `show`, `advise` and the site's downloads share."""

import textwrap
from dataclasses import asdict
from typing import Any

from distbench.judge.faults.model import Fault, Span


def fault_lines(fault: Fault, width: int) -> list[str]:
    details = [
        f"{fault.range}; {fault.outlook} (id {fault.id})",
        fault.introduced_by and f"Introduced by {fault.introduced_by}",
        fault.fixed_by and f"Fixed by {fault.fixed_by}",
        fault.evidence and f"Evidence: {fault.evidence}.",
        fault.workaround and f"Workaround: {fault.workaround}",
    ]
    wrapper = textwrap.TextWrapper(width, break_on_hyphens=False, break_long_words=False)
    lines = []
    for indent, text in [("  ", fault.title), *(("    ", each) for each in details if each)]:
        wrapper.initial_indent = wrapper.subsequent_indent = indent
        lines += wrapper.wrap(text)
    return lines


def fault_json(fault: Fault) -> dict[str, Any]:
    first, last = fault.main_spans[0], fault.main_spans[-1]
    return {
        "id": fault.id,
        "machine": fault.machines[0],
        "track": fault.track,
        "title": fault.title,
        "verdict": fault.verdict,
        "status": fault.status,
        "last_good": first.last_good,
        "introduced_in": first.introduced_in,
        "last_bad": last.last_bad,
        "fixed_in": last.fixed_in,
        "cases": [asdict(each) for each in fault.affected],
        "cause": fault.affected[0].cause,
        "introduced_by": fault.introduced_by and fault.introduced_by.hash,
        "fixed_by": fault.fixed_by and fault.fixed_by.hash,
        "triggers": list(fault.triggers),
        "machines": list(fault.machines),
        "also_known_as": list(fault.also_known_as),
        "workaround": fault.workaround or None,
        "upstream": fault.upstream or None,
        "backend": fault.backend,
        "evidence": fault.evidence or None,
        "ranges": [_span_json(each) for each in fault.spans],
    }


def _span_json(span: Span) -> dict[str, str | None]:
    names = ("track", "last_good", "introduced_in", "last_bad", "fixed_in", "hidden_from", "hidden_until")
    return {name: getattr(span, name) for name in names}
