"""Judges the arrays from a workload's after_fit(), such as predictions."""

from collections.abc import Iterator, Sequence

from distbench.core.findings import Finding, Kind, magnitude, percent
from distbench.core.schema import Output
from distbench.judge import thresholds as t


def _tolerance(output: Output) -> float:
    return max(t.STEP_FLOOR, t.RUN_NOISE_FACTOR * magnitude(output.noise))


def judge_outputs(outputs: Sequence[Output]) -> Iterator[Finding]:
    """Yields a finding if any array differs from one device's, or else if any is too noisy to compare."""
    wrong = [each for each in outputs if each.shape != each.expected_shape or magnitude(each.gap) > _tolerance(each)]
    if wrong:
        names = frozenset(each.name for each in wrong)
        cause = f"after_fit() gives {_explain(wrong[0])}"
        if others := sorted(names - {wrong[0].name}):
            cause += f" (also wrong: {', '.join(others)})"
        size = max(magnitude(each.gap) for each in wrong)
        yield Finding(Kind.WRONG_OUTPUTS, cause, size, figures=names)
    elif too_noisy := [each.name for each in outputs if _tolerance(each) > t.GROSS_DEPARTURE]:
        cause = f"rounding or randomness alone changes after_fit()'s {', '.join(too_noisy)} too much to compare"
        yield Finding(Kind.CHAOTIC_OUTPUTS, cause)


def _explain(output: Output) -> str:
    if output.shape is None:
        return f"no {output.name}, though it does on one device"
    if output.shape != output.expected_shape:
        return f"{output.name} the shape {output.shape}, where one device gives {output.expected_shape}"
    return f"{output.name} {percent(magnitude(output.gap))} off what the same weights give on one device"
