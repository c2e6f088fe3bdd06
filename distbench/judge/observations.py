"""Judges what was seen of a user's program as it is: its real input, its memory and its saved models."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from distbench.core.failures import Phase
from distbench.core.findings import Finding, Kind, magnitude, percent
from distbench.core.observations import LEAST_LEAK, LEAST_LEAK_FOR_A_MODEL, Growth, Restored, Round
from distbench.core.schema import Record
from distbench.judge import thresholds as t

LOSES_EXAMPLES = "the input loses examples"


def judge_real_input(record: Record) -> Iterator[Finding]:
    """Yields a finding if the replicas together get other examples than one device does."""
    if not ((own := record.real_input) and (reference := record.reference_real_input)):
        return
    leeway = max(own.leeway, reference.leeway)
    for number, (got, expected) in enumerate(zip(own.epochs, reference.epochs, strict=False), 1):
        where = f"with the real input, epoch {number}"
        if abs(got.examples - expected.examples) > leeway:
            how = "loses" if got.examples < expected.examples else "adds"
            cause = (
                f"{where} {how} examples: {got.examples:,} arrive in {got.batches:,} batches, against "
                f"{expected.examples:,} in {expected.batches:,} on one device"
            )
            size = abs(got.examples - expected.examples) / max(expected.examples, 1)
            yield Finding(
                Kind.WRONG_INPUT, cause, size, pattern=LOSES_EXAMPLES if how == "loses" else "the input adds examples"
            )
        elif min(got.examples, expected.examples) >= t.FEWEST_EXAMPLES_FOR_DUPLICATES:
            repeated = expected.distinct / expected.examples - got.distinct / got.examples
            if repeated > t.DUPLICATE_SHARE:
                cause = (
                    f"{where} repeats examples: {got.distinct:,} of {got.examples:,} are distinct, against "
                    f"{expected.distinct:,} of {expected.examples:,} on one device"
                )
                yield Finding(Kind.WRONG_INPUT, cause, repeated, pattern="the input repeats examples")


def _is_leak(growth: Growth) -> bool:
    least = LEAST_LEAK_FOR_A_MODEL if growth.per is Round.MODEL else LEAST_LEAK
    return growth.is_like_other_stack or growth.bytes_per_round >= least


def _subject(growth: Growth) -> str:
    """Timing decides how many steps a round has, so the same leak may be put down to steps or to epochs."""
    return "models" if growth.per is Round.MODEL else "training"


def _rate(growth: Growth) -> float:
    return growth.bytes_per_round / growth.steps_per_round


def judge_memory(record: Record) -> Iterator[Finding]:
    """Yields one finding for all the ways in which memory keeps growing."""
    if leaks := list(filter(_is_leak, record.growth)):
        cause = "memory grows by " + ", and by ".join(f"{_bytes(_rate(each))} with each {each.per}" for each in leaks)
        yield Finding(Kind.LEAK, cause, max(map(_rate, leaks)), figures=frozenset(map(_subject, leaks)))


def is_wrong_as_it_is(record: Record) -> bool:
    """Whether the case has a fault that no replayed training shows."""
    fails = record.failure and record.failure.phase in (Phase.REAL_INPUT, Phase.MEMORY)
    return bool(fails or any(judge_real_input(record)) or any(judge_memory(record)))


def _bytes(count: float) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.0f} kB"


def with_shared_leaks(record: Record, other: Record) -> Record:
    """Counts growth as a leak if it is near to one of the other stack's, so that a threshold brings no leak."""
    leaks = list(filter(_is_leak, other.growth))

    def is_near(growth: Growth) -> bool:
        alike = (each for each in leaks if _subject(each) == _subject(growth))
        return any(t.WORSE_FACTOR * growth.bytes_per_round >= each.bytes_per_round for each in alike)

    return replace(record, growth=tuple(replace(each, is_like_other_stack=is_near(each)) for each in record.growth))


def judge_restored(old: Restored, new: Restored, stack: str, *, trains_alike: bool) -> Finding | None:
    """Compares what the two stacks make of a file that the old one, called `stack`, has saved.

    Unless the stacks train alike, which is reported by itself, only the loading and the weights are judged.
    """
    saved = f"a `{old.file.removeprefix('model')}` file that {stack} has saved"
    if old.error:
        return None
    if new.error:
        return Finding(
            Kind.NOT_RESTORED, f"{saved} cannot be loaded and used: {new.error}", figures=frozenset([old.file])
        )
    if old.update and not new.update:
        return Finding(Kind.NOT_RESTORED, f"{saved} loads without its optimizer", figures=frozenset([old.file]))
    tolerance = max(t.CALM_GAP, t.RUN_NOISE_FACTOR * magnitude(old.noise), t.RUN_NOISE_FACTOR * magnitude(new.noise))
    compared: list[tuple[str, Sequence[float], Sequence[float], float]] = [
        ("weights", old.weights, new.weights, t.CALM_GAP)
    ]
    if trains_alike:
        compared += [
            ("predictions", old.predictions, new.predictions, tolerance),
            ("loss", [old.loss], [new.loss], tolerance),
            ("next update", old.update, new.update[: len(old.update)], tolerance),
        ]
    for name, expected, got, allowed in compared:
        if (gap := math.dist(expected, got) / (math.hypot(*expected) or math.inf)) > allowed:
            cause = f"{saved} loads, but with a difference of {percent(gap)} in its {name}"
            return Finding(Kind.NOT_RESTORED, cause, min(gap, 2.0), figures=frozenset([old.file]))
    return None
