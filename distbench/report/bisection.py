"""The reports of `distbench bisect` and `distbench trace`."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from distbench.backends import backend_of
from distbench.core.bisections import Bisection, BisectionStage
from distbench.core.stack_names import order

_BLAME = {
    "keras": "Keras is to blame.",
    "tensorflow": "TensorFlow is to blame.",
    "jax": "JAX is to blame.",
    "either": "Either new package does it alone. Keras was followed.",
    "both": "It takes both new packages. Keras was followed, on the new {framework}.",
}


def _headline(bisection: Bisection) -> str:
    last, change = bisection.narrowings[-1], bisection.change.capitalize()
    if bisection.first_bad:
        return f"{change} by {bisection.commit}" if bisection.first_bad != last.after else f"{change} in {last.after}"
    doubt = "" if bisection.confirmed else ", but that did not hold up"
    if last.undecided:
        return (
            f"{change} in one of {len(last.undecided) + 1} {last.level}, after {last.before} and by {last.after}{doubt}"
        )
    return f"It seemed {bisection.change} in {last.after}{doubt}"


def _stage_line(stage: BisectionStage) -> str:
    counts = f"{stage.measured} of {stage.among} looked at" if stage.among > 1 else "none in between"
    undecided_note = f"; nothing could be told of {', '.join(stage.undecided)}" if stage.undecided else ""
    return f"  {stage.level}: after {stage.before}, by {stage.after} ({counts}){undecided_note}"


def as_text(bisection: Bisection) -> str:
    lines = [_headline(bisection)]
    if commit := bisection.commit:
        lines.append("  " + "  ".join(filter(None, [commit.hash, commit.date[:10], commit.url])))
    lines += ["", f"{bisection.case}, {bisection.kind}: {bisection.cause}", *map(_stage_line, bisection.narrowings), ""]
    lines += [_BLAME[bisection.blamed].format(framework=backend_of(bisection.good).title)] if bisection.blamed else []
    if bisection.confirmed:
        lines.append(f"Confirmed against {bisection.narrowings[-1].before}.")
    return "\n".join([*lines, *(f"Note: {note}." for note in bisection.notes)])


def several_as_text(bisections: Sequence[Bisection], old: str, new: str, *, case_count: int) -> str:
    """Lists what `trace` has found, under the commit that made each change."""
    cases = "the one case" if case_count == 1 else f"the {case_count} cases"
    if not bisections:
        return f"Nothing differs between {old} and {new} in {cases}."
    by_culprit: dict[str, list[Bisection]] = {}
    for each in sorted(bisections, key=lambda each: (not each.has_commit, order(each.narrowings[-1].after))):
        by_culprit.setdefault(str(each.commit) if each.has_commit else _headline(each), []).append(each)
    traced = sum(each.has_commit for each in bisections)
    lines = [f"Traced {traced} of {len(bisections)} changes in {cases} between {old} and {new}."]
    for culprit, group in by_culprit.items():
        commit = group[0].commit if group[0].has_commit else None
        lines += ["", culprit, *([f"  {commit.date[:10]}  {commit.url}".rstrip()] if commit else [])]
        lines += [f"  {each.case}, {each.kind}, {each.change}: {each.cause}" for each in group]
        lines += dict.fromkeys(f"  Note: {note}." for each in group for note in each.notes)
    return "\n".join(lines)


def several_as_json(bisections: Sequence[Bisection], old: str, new: str) -> str:
    return json.dumps({"old": old, "new": new, "changes": list(map(_report, bisections))}, indent=2)


def as_json(bisection: Bisection) -> str:
    return json.dumps(_report(bisection), indent=2)


def _report(bisection: Bisection) -> dict[str, object]:
    last = bisection.narrowings[-1]
    return {
        "first_bad": bisection.first_bad,
        "case": bisection.case,
        "good": bisection.good,
        "bad": bisection.bad,
        "finding": {"kind": bisection.kind, "cause": bisection.cause, "part": bisection.part or None},
        "change": bisection.change,
        "blamed": bisection.blamed,
        "commit": bisection.commit and asdict(bisection.commit),
        "last_good": last.before,
        "candidates": [*last.undecided, last.after],
        "confirmed": bisection.confirmed,
        "monotonic": bisection.monotonic,
        "narrowings": [asdict(each) for each in bisection.narrowings],
        "notes": bisection.notes,
    }
