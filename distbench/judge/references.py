"""Compares one workload's references across stacks, because a fault can affect training on one device too."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from distbench.core.findings import magnitude, percent
from distbench.core.observations import RealInput
from distbench.core.schema import Figures, Output, Record, Reference, Run
from distbench.core.wording import listing
from distbench.judge import thresholds as t
from distbench.judge.figures import EVALUATE, reference_readings
from distbench.judge.parts import part_named_in
from distbench.judge.quality import QualityStandard, quality_standard, shortfall

_OLD = "the old stack's"
_WEIGHTS, _STEPS = "the weights", "the number of steps"
_START, _OUTPUTS = "at the start", "from after_fit()"
_REAL = "of the real input"
_QUALITY = "the quality of the trained model"

Check = tuple[str, str]
"""The subject and the moment of a landmark."""


class Landmark(NamedTuple):
    """One quantity of a reference at one moment, such as the projected weights after step 1.

    Two references differ in it if their values are further apart than the larger of their two tolerances.
    """

    subject: str
    moment: str
    values: tuple[float, ...]
    tolerance: float
    output: str = ""
    """The name of the array from after_fit() that it is about, if any."""

    @property
    def is_training(self) -> bool:
        """Whether it is about the weights, and not about what was reported."""
        return self.subject == _WEIGHTS

    @property
    def is_start(self) -> bool:
        return self.moment == _START


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """What is kept of a reference in order to compare it with those of other stacks."""

    landmarks: tuple[Landmark, ...]
    """They are ordered with the most informative difference first. There are none if an exact comparison would mean
    nothing, because the weights are not finite or some randomness could not be switched off.
    """
    as_written: QualityStandard | None
    """The quality that the model reaches as written, with its randomness on, if it was also trained that way."""
    data_digest: str
    untrained: Figures = field(default_factory=dict)
    quality: QualityStandard | None = None
    """The quality that the model reaches: as written if it was also trained that way."""
    parts: dict[str, "Fingerprint"] = field(default_factory=dict)
    """A workload with parts has no landmarks of its own, since another release gives it other parts.

    Each part has those of its arrays from after_fit() instead. Arrays that belong to no part are listed under "".
    """

    @functools.cached_property
    def by_check(self) -> dict[Check, Landmark]:
        return {(each.subject, each.moment): each for each in self.landmarks}

    @property
    def content(self) -> object:
        """A key that is the same for fingerprints that compare alike."""
        return self.landmarks, repr(self.as_written), tuple((name, each.landmarks) for name, each in self.parts.items())


def fingerprint(record: Record) -> Fingerprint | None:
    """The fingerprint of the record's reference, or None if it has no reference."""
    if not record.exact:
        return None
    reference = record.exact.reference
    comparable = reference.run.finite and not reference.random_left
    if record.parts:
        by_part: dict[str, list[Landmark]] = {}
        for output in record.outputs if comparable else ():
            # With a moment of its own, an array that one stack lacks is no difference.
            by_part.setdefault(part_named_in(output.name, record.parts), []).extend(
                each._replace(subject=subject, moment=f"of {output.name} {_OUTPUTS}")
                for subject, each in zip(
                    ("the size", "the values"), _output_landmarks([output], reference), strict=True
                )
            )
        parts = {name: Fingerprint(tuple(own), None, "") for name, own in by_part.items()}
        return Fingerprint((), None, reference.data_digest, parts=parts)
    landmarks = (*_landmarks(reference), *_output_landmarks(record.outputs, reference)) if comparable else ()
    if real_input := record.reference_real_input or (record.real_input if record.exact.run is None else None):
        landmarks += tuple(_input_landmarks(real_input))
    as_written = quality_standard(record.as_written.reference) if record.as_written else None
    quality = as_written or quality_standard(reference)
    return Fingerprint(landmarks, as_written, reference.data_digest, reference.untrained, quality)


def of_part(whole: Fingerprint | None, part: str | None) -> Fingerprint | None:
    """The fingerprint of one part, or the whole one if `part` is None."""
    return whole.parts.get(part) if whole and part is not None else whole


def reported_figures(run: Run) -> dict[Check, float]:
    """A run's losses and metrics, under the names that a reference's landmarks have."""
    reports = {f"in epoch {number}": each.figures for number, each in enumerate(run.epochs, 1)}
    return {
        (f"the reported {name}", moment): value
        for moment, figures in (reports | {EVALUATE: run.evaluated}).items()
        for name, value in figures.items()
    }


def _landmarks(reference: Reference) -> Iterator[Landmark]:
    yield Landmark(_WEIGHTS, _START, reference.initial, t.CALM_GAP * math.hypot(*reference.initial))
    for mark in reference.marks:
        noise = magnitude(mark.noise)
        calm = mark.step == 1 or noise < t.CALM_GAP
        share = max(t.CALM_GAP if calm else t.GROSS_CHANGE, t.RUN_NOISE_FACTOR * noise)
        moment = f"after step {mark.step}" if mark.step else "at the end"
        tolerance = share * math.hypot(*mark.projection) if math.isfinite(share) else math.inf
        yield Landmark(_WEIGHTS, moment, mark.projection, tolerance)
    yield Landmark(_STEPS, "in the first epoch", (reference.run.epochs[0].last_step,), 0.0)
    for reading in reference_readings(reference):
        yield Landmark(f"the reported {reading.name}", reading.where, (reading.expected,), reading.tolerance)


def _input_landmarks(arrived: RealInput) -> Iterator[Landmark]:
    """Yields the landmarks of what fit() made of the user's real input on one device."""
    for number, epoch in enumerate(arrived.epochs, 1):
        yield Landmark("the number of examples", f"in epoch {number} {_REAL}", (epoch.examples,), arrived.leeway)
    for subject, share in (("the shuffling", arrived.mixed), ("the share of new examples", arrived.renewed)):
        # A share between the two may be chance, so it is compared with nothing.
        if share is not None and (share == 0 or share > t.RENEWAL):
            yield Landmark(subject, f"between epochs {_REAL} ({subject})", (float(share > 0),), 0.0)


def _output_landmarks(outputs: Iterable[Output], reference: Reference) -> Iterator[Landmark]:
    """Yields the landmarks of after_fit()'s arrays.

    They come from the trained weights, so the noise of a whole training is added to their own.
    """
    for output in outputs:
        noise = magnitude(output.noise) + magnitude(reference.marks[-1].noise)
        share = max(t.CALM_GAP if noise < t.CALM_GAP else t.GROSS_CHANGE, t.RUN_NOISE_FACTOR * noise)
        tolerance = share * math.hypot(*output.projection) if math.isfinite(share) else math.inf
        yield Landmark(f"the size of {output.name}", _OUTPUTS, (math.prod(output.expected_shape),), 0.0, output.name)
        yield Landmark(f"the values of {output.name}", _OUTPUTS, output.projection, tolerance, output.name)


class ReferenceDifferences:
    """The first difference between two references, for every ordered pair among some fingerprints.

    The site needs all pairs of a long history. To keep that fast, equal fingerprints share one row of the matrix, and
    each landmark is compared for all pairs at once.
    """

    def __init__(self, fingerprints: Iterable[Fingerprint | None]) -> None:
        row_of_content: dict[object, int] = {None: 0}
        self._rows: dict[Fingerprint | None, int] = {None: 0}
        for each in fingerprints:
            if each and each not in self._rows:
                self._rows[each] = row_of_content.setdefault(each.content, len(row_of_content))
        distinct = list({row: each for each, row in self._rows.items()}.values())
        self._checks: list[tuple[str, str]] = []
        self._first_difference = np.full((len(distinct),) * 2, -1, "int16")
        for check, differs in itertools.chain(_compare_landmarks(distinct), _compare_quality(distinct)):
            if (found := differs & (self._first_difference < 0)).any():
                self._first_difference[found] = len(self._checks)
                self._checks.append(check)
        wholes = list(filter(None, self._rows))
        by_part = {
            part: ReferenceDifferences(each.parts.get(part) for each in wholes)
            for part in dict.fromkeys(part for each in wholes for part in each.parts)
        }
        self.of_parts = {part: each for part, each in by_part.items() if each._checks}
        """The differences in each part that has any."""

    def by_part(self, old: Fingerprint | None, new: Fingerprint | None) -> dict[str | None, str]:
        """The first difference in each part that has one. That of a workload without parts is listed under None."""
        found: dict[str | None, str | None] = {
            part: each.between(of_part(old, part), of_part(new, part)) for part, each in self.of_parts.items()
        }
        return {part: text for part, text in (found | {None: self._whole(old, new)}).items() if text}

    def between(self, old: Fingerprint | None, new: Fingerprint | None) -> str | None:
        """Describes the first difference between the two in words, with figures, or returns None if there is none."""
        return describe_changes(self.by_part(old, new)) if self.of_parts else self._whole(old, new)

    def _whole(self, old: Fingerprint | None, new: Fingerprint | None) -> str | None:
        check = int(self._first_difference[self._rows[old], self._rows[new]])
        if check < 0 or not (old and new):
            return None
        other_data = ", and data() gave other examples" if old.data_digest != new.data_digest else ""
        return f"on one device, {_explain(*self._checks[check], old, new)}{other_data}"

    def table(self, fingerprints: Iterable[Fingerprint | None]) -> tuple[list[int], list[list[str | None]]]:
        """The differences among these fingerprints in compact form, so that the fingerprints need not be kept.

        Fingerprints that compare alike with all others form a class. The result has the class of each fingerprint, and
        a matrix by old and new class that holds what `between` says about a member of each.
        """
        classes: dict[bytes, tuple[int, Fingerprint | None]] = {}
        class_of_row: dict[int, int] = {}
        class_numbers = []
        for each in fingerprints:
            if (row := self._rows[each]) not in class_of_row:
                of_parts = (own._behaviour(of_part(each, part)) for part, own in self.of_parts.items())
                behaviour = b"".join([self._behaviour(each), *of_parts])
                class_of_row[row], _ = classes.setdefault(behaviour, (len(classes), each))
            class_numbers.append(class_of_row[row])
        members = [each for _, each in classes.values()]
        return class_numbers, [[self.between(old, new) for new in members] for old in members]

    def _behaviour(self, fingerprint: Fingerprint | None) -> bytes:
        row = self._rows[fingerprint]
        return bytes(self._first_difference[row].tobytes() + self._first_difference[:, row].tobytes())


def describe_changes(by_part: dict[str | None, str]) -> str | None:
    """One sentence for the differences in some parts, which gives the first in full and names the other parts."""
    if not by_part:
        return None
    first, *others = by_part
    named = listing(filter(None, others))
    return f"{by_part[first]} (also changed: {named})" if named else by_part[first]


def _compare_landmarks(fingerprints: list[Fingerprint | None]) -> Iterator[tuple[tuple[str, str], Any]]:
    """Yields each landmark's subject and moment, with a boolean matrix of which old and new fingerprints differ in it.

    A value that the new reference lacks, at a moment that it did reach, is a difference. A value that the old one
    lacks, or has as NaN, is not.
    """
    tables = [{landmark[:2]: landmark for landmark in each.landmarks} if each else {} for each in fingerprints]
    moments = [{moment for _, moment in table} for table in tables]
    for check in dict.fromkeys(itertools.chain(*tables)):
        rows = [row for row, reached in enumerate(moments) if check[1] in reached]
        landmarks = [tables[row].get(check) for row in rows]
        absent = (math.nan,) * len(next(filter(None, landmarks)).values)
        points = np.array([landmark.values if landmark else absent for landmark in landmarks], "float64")
        tolerances = np.array([landmark.tolerance if landmark else 0.0 for landmark in landmarks])
        with np.errstate(all="ignore"):
            if np.isfinite(points).all() and (np.linalg.norm(points - points[0], axis=1) <= tolerances / 2).all():
                continue  # all are close to the first, so no two are further apart than their larger tolerance
            products = points @ points.T
            squares = np.diag(products)
            near = np.add.outer(squares, squares) - 2 * products <= np.fmax.outer(tolerances, tolerances) ** 2
        differs = np.zeros((len(fingerprints),) * 2, bool)
        differs[np.ix_(rows, rows)] = ~near & np.isfinite(squares)[:, None]
        yield check, differs


def _compare_quality(fingerprints: list[Fingerprint | None]) -> Iterator[tuple[tuple[str, str], Any]]:
    standards = [(index, each.as_written) for index, each in enumerate(fingerprints) if each and each.as_written]
    differs = np.zeros((len(fingerprints),) * 2, bool)
    for (row, one), (column, other) in itertools.combinations(standards, 2):
        differs[row, column] = differs[column, row] = _quality_difference(one, other) is not None
    yield (_QUALITY, ""), differs


def _quality_difference(old: QualityStandard, new: QualityStandard) -> str | None:
    """Describes how one model trained as written is better or worse than the other, or returns None.

    Random layers draw different numbers on another stack, so only a gap beyond the range among the seeds counts.
    """
    if worse := shortfall(new.figures, old, random=True):
        return f"{worse.name} is {worse.value:.3g}, against {_OLD} {worse.expected:.3g}"
    if better := shortfall(old.figures, new, random=True):
        return f"{better.name} is {better.expected:.3g}, against {_OLD} {better.value:.3g}"
    return None


def _explain(subject: str, moment: str, old: Fingerprint, new: Fingerprint) -> str | None:
    if subject == _QUALITY and old.as_written and new.as_written:
        return _quality_difference(old.as_written, new.as_written)
    before, after = (
        next(
            (
                landmark.values
                for landmark in each.landmarks
                if (landmark.subject, landmark.moment) == (subject, moment)
            ),
            (),
        )
        for each in (old, new)
    )
    if moment.startswith("between epochs"):
        does = "is shuffled anew" if subject == "the shuffling" else "gives new examples"
        return f"the real input {does} in each epoch only on the {'new' if after[0] else 'old'} stack"
    if len(before) == 1 or not after:
        return f"{subject} {moment} is {f'{after[0]:.5g}' if after else 'missing'}, against {_OLD} {before[0]:.5g}"
    gap = percent(magnitude(math.dist(before, after) / max(math.hypot(*before), math.hypot(*after))))
    scale = "" if moment.endswith((_START, _OUTPUTS)) else " of the distance trained"
    return f"{subject} {moment} differ from {_OLD} by {gap}{scale}"
