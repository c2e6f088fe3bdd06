"""The report of `distbench bisect`."""

import json
from dataclasses import asdict

from distbench.backends import backend_of
from distbench.core.bisections import Bisection, BisectionStage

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


def as_json(bisection: Bisection) -> str:
    last = bisection.narrowings[-1]
    report = {
        "first_bad": bisection.first_bad,
        "case": bisection.case,
        "good": bisection.good,
        "bad": bisection.bad,
        "finding": {"kind": bisection.kind, "cause": bisection.cause},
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
    return json.dumps(report, indent=2)
