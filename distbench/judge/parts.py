"""Finds the parts of a workload that a name or a finding speaks of."""

from collections.abc import Sequence

from distbench.core.findings import Finding


def part_named_in(name: str, parts: Sequence[str]) -> str:
    """The longest part with which the name of a pair or an array begins, or "" if there is none."""
    beginnings = (part for part in parts if name == part or name.startswith((f"{part}(", f"{part}:", f"{part} ")))
    return max(beginnings, key=len, default="")


def parts_mentioned(findings: Sequence[Finding], parts: Sequence[str]) -> list[str]:
    """The parts whose names occur in the findings, longest first. Letter case and underscores are ignored."""
    text = _letters(" ".join(text for each in findings for text in (each.cause, *each.figures)))
    found = []
    for part in sorted(parts, key=len, reverse=True):
        if _letters(part) in text:
            found.append(part)
            text = text.replace(_letters(part), " ")  # so that BinaryAccuracy does not also count as Accuracy
    return found


def _letters(text: str) -> str:
    return text.lower().replace("_", "")
