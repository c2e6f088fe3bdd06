"""The entries for pyproject.toml that would accept what blocks an upgrade, as it is now."""

import json
import math
from collections.abc import Iterator

from distbench.core.findings import Difference, Ground
from distbench.judge.upgrade import Comparison, Upgrade

ACCEPTING = "To accept these, add this to pyproject.toml and give each a reason"

# With more than this, it is the upgrade that needs another look.
_MOST_ENTRIES = 20


def to_accept(upgrade: Upgrade) -> str:
    entries = ["\n".join(_lines(case, kind)) for case in upgrade.cases for kind in case.grounds]
    return "\n\n".join(entries) if len(entries) <= _MOST_ENTRIES else ""


def _lines(case: Comparison, kind: Ground) -> Iterator[str]:
    yield "[[tool.distbench.accepted]]"
    yield f"case = {_quoted(case.case)}"
    yield f'finding = "{kind}"'
    if kind == Difference.CHANGED:  # it has no size, so it would excuse every later change too
        yield f"stack = {_quoted(case.outcomes[1].stack)}"
    if kind == Difference.SLOWER and case.speed:
        yield f"size = {case.speed.ratio:.2f}"
    for finding in (each for each in case.new.faults if each.kind == kind):
        for name, value in (("size", finding.size), ("extent", finding.extent)):
            if 0 < value < math.inf:
                yield f"{name} = {value:.3g}"
        if finding.figures:
            yield f"figures = {_quoted(sorted(finding.figures))}"
    yield 'reason = ""'


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
