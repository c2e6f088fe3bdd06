"""The report of `distbench bisect`."""

import json
from dataclasses import asdict

from distbench.core.schema import Bisection, Narrowing

_BLAME = {
    "keras": "Keras is to blame.",
    "tensorflow": "TensorFlow is to blame.",
    "either": "Either new package does it alone. Keras was followed.",
    "both": "It takes both new packages. Keras was followed, on the new TensorFlow.",
}


def _headline(found: Bisection) -> str:
    last, change = found.narrowings[-1], found.change.capitalize()
    if found.first_bad:
        return f"{change} by {found.commit}" if found.first_bad != last.after else f"{change} in {last.after}"
    doubt = "" if found.confirmed else ", but that did not hold up"
    if last.undecided:
        return (
            f"{change} in one of {len(last.undecided) + 1} {last.level}, after {last.before} and by {last.after}{doubt}"
        )
    return f"It seemed {found.change} in {last.after}{doubt}"


def _stage(stage: Narrowing) -> str:
    counts = f"{stage.measured} of {stage.among} looked at" if stage.among > 1 else "none in between"
    untold = f"; nothing could be told of {', '.join(stage.undecided)}" * bool(stage.undecided)
    return f"  {stage.level}: after {stage.before}, by {stage.after} ({counts}){untold}"


def as_text(found: Bisection) -> str:
    lines = [_headline(found)]
    if commit := found.commit:
        lines.append("  " + "  ".join(filter(None, [commit.hash, commit.date[:10], commit.url])))
    lines += ["", f"{found.case}, {found.kind}: {found.cause}", *map(_stage, found.narrowings), ""]
    lines += [_BLAME[found.blamed]] if found.blamed else []
    lines += [f"Confirmed against {found.narrowings[-1].before}."] * found.confirmed
    return "\n".join([*lines, *(f"Note: {note}." for note in found.notes)])


def as_json(found: Bisection) -> str:
    last = found.narrowings[-1]
    report = {
        "first_bad": found.first_bad,
        "case": found.case,
        "good": found.good,
        "bad": found.bad,
        "finding": {"kind": found.kind, "cause": found.cause},
        "change": found.change,
        "blamed": found.blamed,
        "commit": found.commit and asdict(found.commit),
        "last_good": last.before,
        "candidates": [*last.undecided, last.after],
        "confirmed": found.confirmed,
        "monotonic": found.monotonic,
        "narrowings": [asdict(each) for each in found.narrowings],
        "notes": found.notes,
    }
    return json.dumps(report, indent=2)
