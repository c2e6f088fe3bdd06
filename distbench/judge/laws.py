"""Words a finding for a case that is compared with the plain run, and not with one device."""

from dataclasses import replace

from distbench.core.findings import Finding, Verdict
from distbench.core.laws import Law
from distbench.core.strategies import parse_strategy


def in_terms_of_law(finding: Finding, strategy: str) -> Finding:
    """Opens the cause with what the law does differently. A finding of a case without a law stays as it is."""
    parsed = parse_strategy(strategy)
    if not parsed.law or finding.verdict is Verdict.SKIPPED:
        return finding
    law = Law(parsed.law)
    cause = finding.cause.replace("the reference", "the plain run")
    if parsed.replicas == 1:
        cause = cause.replace(" on one device", "" if "plain run has" in cause else " in the plain run")
        if law is Law.DENSE and finding.verdict is Verdict.DRIFTED:
            cause += ", so the plain run mishandles sparse gradients"
    return replace(finding, cause=f"{law.way}, {cause}")
