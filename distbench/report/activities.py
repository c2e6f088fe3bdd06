"""The report's words for the speed of what a user's case does besides the steady steps of fit()."""

from collections.abc import Iterator

from distbench.core.observations import Activity
from distbench.judge.speed import Speed
from distbench.judge.upgrade import CaseComparison


def slowdowns(case: CaseComparison) -> Iterator[str]:
    """The phrases for a case's summary line."""
    for activity, speed in case.activities.items():
        if speed.over_budget:
            yield f"{activity} {speed.ratio:,.2f}x ({speed.interval}, slower)"
    if case.retracing:
        yield "traced again and again"


def details(case: CaseComparison) -> Iterator[str]:
    if (real := case.activities.get(Activity.REAL_INPUT)) and (compute := case.activities.get(Activity.COMPUTE)):
        yield _input_and_compute(real, compute, case.outcomes[1].batch_size or 0)
    others = [
        (name, each) for name, each in case.activities.items() if name not in (Activity.REAL_INPUT, Activity.COMPUTE)
    ]
    if others:
        yield ", ".join(f"{name} {_now_and_before(*_seconds(each))}" for name, each in others)
    if case.retracing:
        yield f"with the real input, the step is traced {case.retracing[1]} times (was {case.retracing[0]})"


def _seconds(speed: Speed) -> tuple[float, float]:
    return speed.old_seconds, speed.old_seconds * speed.ratio


def _input_and_compute(real: Speed, replayed: Speed, batch_size: int) -> str:
    old, new = _seconds(real)
    compute = [min(each) for each in zip(_seconds(replayed), (old, new), strict=True)]
    waiting = (whole - own for whole, own in zip((old, new), compute, strict=True))
    return (
        f"with the real input, {batch_size / new:,.0f} examples a second (was {batch_size / old:,.0f}): a step "
        f"computes for {_now_and_before(*compute)}, and waits {_now_and_before(*waiting)} for its input"
    )


def _now_and_before(old: float, new: float) -> str:
    return f"{1000 * new:,.1f} ms ({1000 * old:,.1f})"
