"""Narrows a judgement to some of a workload's parts, since a failing part says nothing about the others."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from distbench.core.findings import Finding, Judgement


def parts_of(finding: Finding) -> tuple[str, ...]:
    """The parts that it takes to show the finding. There are none if it belongs to the workload as a whole."""
    return tuple(finding.trigger.split(" and ")) if finding.trigger else ()


def about(judgement: Judgement, parts: Collection[str]) -> Judgement:
    """The judgement without the findings that only other parts cause. Without any `parts`, it stays whole."""
    if not (parts and any(each.trigger for each in judgement.findings)):
        return judgement
    kept = (each for each in judgement.findings if not each.trigger or not set(parts_of(each)).isdisjoint(parts))
    return replace(judgement, findings=tuple(kept))


def has_parts(judgement: Judgement, parts: Iterable[str]) -> bool:
    """Whether the judged training had all these parts. A release of Keras may lack some."""
    return all(each in judgement.parts for each in parts)


def forerunners(finding: Finding, judgement: Judgement) -> list[Finding]:
    """The judgement's faults that could be this finding: those of its kind that need no other parts than it does."""
    parts = set(parts_of(finding))
    return [each for each in judgement.faults if each.kind is finding.kind and parts.issuperset(parts_of(each))]
