"""The values of --finding: a finding's kind, its verdict, or the part of the workload that shows it."""

from collections.abc import Iterable

from distbench.core.findings import BlockReason, Finding


def is_asked_for(found: Finding | BlockReason, asked: str | None) -> bool:
    names = (found.kind, found.verdict, found.trigger) if isinstance(found, Finding) else (found,)
    return not asked or asked in names


def choices(found: Iterable[Finding | BlockReason]) -> str:
    """The values that choose these findings, as a list for a message."""
    names = (each.trigger or each.kind if isinstance(each, Finding) else each for each in found)
    return ", ".join(dict.fromkeys(repr(str(each)) for each in names))
