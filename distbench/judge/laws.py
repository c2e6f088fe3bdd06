"""Words a finding for a case that is compared with the plain run, and not with one device."""

from collections.abc import Sequence
from dataclasses import replace

from distbench.core.findings import Finding, Kind, Verdict
from distbench.core.laws import Law
from distbench.core.strategies import parse_strategy


def in_terms_of_law(findings: Sequence[Finding], strategy: str) -> list[Finding]:
    """Opens the first cause with what the law does differently. The findings of other cases stay as they are."""
    parsed = parse_strategy(strategy)
    if not (parsed.law and findings) or findings[0].verdict is Verdict.SKIPPED:
        return list(findings)
    law = Law(parsed.law)
    first, *others = (replace(each, cause=_cause(each, law, on_one_device=parsed.replicas == 1)) for each in findings)
    return [replace(first, cause=f"{law.way}, {first.cause}"), *others]


def _cause(finding: Finding, law: Law, *, on_one_device: bool) -> str:
    cause = finding.cause.replace("the reference", "the plain run")
    if not on_one_device:
        return cause
    cause = cause.replace(" on one device", "" if "plain run has" in cause else " in the plain run")
    if law is Law.DENSE and finding.kind is Kind.WRONG_UPDATES:
        return f"{cause}, so the plain run mishandles sparse gradients"
    return cause
