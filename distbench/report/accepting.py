"""Suggests the entries for pyproject.toml that would accept the findings that block an upgrade."""

import json
import math
from collections.abc import Iterator

from distbench.core.findings import BlockReason, Difference, Finding
from distbench.judge.upgrade import CaseComparison, Upgrade

ACCEPTING = "To accept these, add this to pyproject.toml and give each a reason"

# Beyond this many entries none are suggested, because the user should then reconsider the upgrade itself.
_MOST_ENTRIES = 20
# An entry quotes this much of a crash's message, which is enough to tell it from other errors.
_ERROR_LENGTH = 200


def to_accept(upgrade: Upgrade) -> str:
    """TOML that accepts each blocking finding at its present size, or "" if there are none or too many."""
    entries = ["\n".join(_entry_lines(case, *each)) for case in upgrade.cases for each in _to_accept(case)]
    return "\n\n".join(entries) if len(entries) <= _MOST_ENTRIES else ""


def _to_accept(case: CaseComparison) -> Iterator[tuple[BlockReason, Finding | None]]:
    yield from ((each.kind, each) for each in case.blocking_findings)
    yield from ((each, None) for each in case.grounds if isinstance(each, Difference))


def _entry_lines(case: CaseComparison, kind: BlockReason, finding: Finding | None) -> Iterator[str]:
    yield "[[tool.distbench.accepted]]"
    yield f"case = {_quoted(case.case)}"
    yield f'finding = "{kind}"'
    if kind == Difference.CHANGED:  # a change has no size, so without a stack the entry would accept later ones too
        yield f"stack = {_quoted(case.outcomes[1].stack)}"
    if kind == Difference.SLOWER and case.over_budget:
        yield f"size = {max(each.ratio for each in case.over_budget):.2f}"
    if finding:
        for name, value in (("size", finding.size), ("extent", finding.extent)):
            if 0 < value < math.inf:
                yield f"{name} = {value:.3g}"
        if finding.error:
            yield f"error = {_quoted(finding.error.partition(' ... ')[0][:_ERROR_LENGTH].strip())}"
        if finding.figures:
            yield f"figures = {_quoted(sorted(finding.figures))}"
    yield 'reason = ""'


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
