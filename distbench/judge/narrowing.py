"""Narrows a judgement to some of a workload's parts, since a failing part says nothing about the others."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from distbench.core.findings import Finding, Judgement

_AND = " and "


def parts_of(finding: Finding) -> tuple[str, ...]:
    """The parts that it takes to show the finding. There are none if it belongs to the workload as a whole."""
    return tuple(finding.trigger.split(_AND)) if finding.trigger else ()


def separately(names: Iterable[str]) -> tuple[str, ...]:
    """Splits each name that joins several parts by "and". A workload may also list such a combination as one part."""
    return tuple(part for name in names if name for part in name.split(_AND))


def about(judgement: Judgement, parts: Collection[str]) -> Judgement:
    """The judgement without the findings that need other parts than these. Without any `parts`, it stays whole."""
    if not (parts and any(each.trigger for each in judgement.findings)):
        return judgement
    used = set(separately(parts))
    kept = (each for each in judgement.findings if used.issuperset(parts_of(each)))
    return replace(judgement, findings=tuple(kept))


def has_parts(judgement: Judgement, parts: Iterable[str]) -> bool:
    """Whether the judged training had all these parts. A release of Keras may lack some."""
    return all(each in judgement.parts or each in separately(judgement.parts) for each in parts)


def forerunners(finding: Finding, judgement: Judgement) -> list[Finding]:
    """The judgement's faults that could be this finding: those of its kind that need no other parts than it does."""
    parts = set(parts_of(finding))
    return [each for each in judgement.faults if each.kind is finding.kind and parts.issuperset(parts_of(each))]
