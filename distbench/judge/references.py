"""Compares one workload's references across stacks, since a fault can hit one device too."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distbench.core.findings import magnitude, percent
from distbench.core.schema import Output, Record, Reference
from distbench.judge import thresholds as t
from distbench.judge.figures import reference_readings
from distbench.judge.quality import Standard, shortfall, standard

_OLD = "the old stack's"
_WEIGHTS, _STEPS = "the weights", "the number of steps"
_START, _OUTPUTS = "at the start", "from after_fit()"
_QUALITY = "the quality of the trained model"


class Probe(NamedTuple):
    """Two references differ when they lie further apart than the larger of their two tolerances."""

    subject: str
    moment: str
    values: tuple[float, ...]
    tolerance: float


@dataclass(frozen=True, eq=False)
class Fingerprint:
    probes: tuple[Probe, ...]
    """In the order in which a difference is most telling. Empty where an exact comparison means nothing."""
    as_written: Standard | None
    data_digest: str


def fingerprint(record: Record) -> Fingerprint | None:
    if not record.exact:
        return None
    reference = record.exact.reference
    comparable = reference.run.finite and not reference.random_left
    probes = (*_probes(reference), *_output_probes(record.outputs, reference)) if comparable else ()
    as_written = standard(record.as_written.reference) if record.as_written else None
    return Fingerprint(probes, as_written, reference.data_digest)


def _probes(reference: Reference) -> Iterator[Probe]:
    yield Probe(_WEIGHTS, _START, reference.initial, t.CALM_GAP * math.hypot(*reference.initial))
    for mark in reference.marks:
        noise = magnitude(mark.noise)
        calm = mark.step == 1 or noise < t.CALM_GAP
        share = max(t.CALM_GAP if calm else t.GROSS_CHANGE, t.RUN_NOISE_FACTOR * noise)
        moment = f"after step {mark.step}" if mark.step else "at the end"
        tolerance = share * math.hypot(*mark.projection) if math.isfinite(share) else math.inf
        yield Probe(_WEIGHTS, moment, mark.projection, tolerance)
    yield Probe(_STEPS, "in the first epoch", (reference.run.epochs[0].last_step,), 0.0)
    for reading in reference_readings(reference):
        yield Probe(f"the reported {reading.name}", reading.where, (reading.expected,), reading.tolerance)


def _output_probes(outputs: Iterable[Output], reference: Reference) -> Iterator[Probe]:
    """They come from the trained weights, so they have the noise of a whole training too."""
    for output in outputs:
        noise = magnitude(output.noise) + magnitude(reference.marks[-1].noise)
        share = max(t.CALM_GAP if noise < t.CALM_GAP else t.GROSS_CHANGE, t.RUN_NOISE_FACTOR * noise)
        tolerance = share * math.hypot(*output.projection) if math.isfinite(share) else math.inf
        yield Probe(f"the size of {output.name}", _OUTPUTS, (math.prod(output.expected_shape),), 0.0)
        yield Probe(f"the values of {output.name}", _OUTPUTS, output.projection, tolerance)


class Differences:
    """What differs first on one device, for every ordered pair among some fingerprints.

    The site needs all pairs of a long history. So equal fingerprints count once, and each probe is compared for
    all pairs at a time.
    """

    def __init__(self, prints: Iterable[Fingerprint | None]) -> None:
        numbers: dict[object, int] = {None: 0}
        self._rows: dict[Fingerprint | None, int] = {None: 0}
        for each in prints:
            if each and each not in self._rows:
                self._rows[each] = numbers.setdefault((each.probes, repr(each.as_written)), len(numbers))
        distinct = list({row: each for each, row in self._rows.items()}.values())
        self._checks: list[tuple[str, str]] = []
        self._first = np.full((len(distinct),) * 2, -1, "int16")
        for check, differs in itertools.chain(_compare_probes(distinct), _compare_quality(distinct)):
            if (found := differs & (self._first < 0)).any():
                self._first[found] = len(self._checks)
                self._checks.append(check)

    def between(self, old: Fingerprint | None, new: Fingerprint | None) -> str | None:
        """In words with figures; None if nothing moved."""
        check = int(self._first[self._rows[old], self._rows[new]])
        if check < 0 or not (old and new):
            return None
        other_data = ", and data() gave other examples" if old.data_digest != new.data_digest else ""
        return f"on one device, {_explain(*self._checks[check], old, new)}{other_data}"

    def table(self, prints: Iterable[Fingerprint | None]) -> tuple[list[int], list[list[int]], list[str]]:
        """Each fingerprint's class; for each old and new class, -1 or an index; and what each index stands for."""
        classes: dict[bytes, int] = {}
        members: list[int] = []
        found = []
        for row in (self._rows[each] for each in prints):
            found.append(classes.setdefault(self._first[row].tobytes() + self._first[:, row].tobytes(), len(classes)))
            if len(classes) > len(members):
                members.append(row)
        return found, self._first[np.ix_(members, members)].tolist(), [" ".join(each).strip() for each in self._checks]


def _compare_probes(prints: list[Fingerprint | None]) -> Iterator[tuple[tuple[str, str], Any]]:
    """A figure that NEW lacks at a moment that it reached differs. One that OLD lacks, or has as NaN, does not."""
    tables = [{probe[:2]: probe for probe in each.probes} if each else {} for each in prints]
    moments = [{moment for _, moment in table} for table in tables]
    for check in dict.fromkeys(itertools.chain(*tables)):
        rows = [row for row, reached in enumerate(moments) if check[1] in reached]
        probes = [tables[row].get(check) for row in rows]
        absent = (math.nan,) * len(next(filter(None, probes)).values)
        points = np.array([probe.values if probe else absent for probe in probes], "float64")
        tolerances = np.array([probe.tolerance if probe else 0.0 for probe in probes])
        with np.errstate(all="ignore"):
            if np.isfinite(points).all() and (np.linalg.norm(points - points[0], axis=1) <= tolerances / 2).all():
                continue  # then no two lie further apart than the larger of their tolerances
            products = points @ points.T
            squares = np.diag(products)
            near = np.add.outer(squares, squares) - 2 * products <= np.fmax.outer(tolerances, tolerances) ** 2
        differs = np.zeros((len(prints),) * 2, bool)
        differs[np.ix_(rows, rows)] = ~near & np.isfinite(squares)[:, None]
        yield check, differs


def _compare_quality(prints: list[Fingerprint | None]) -> Iterator[tuple[tuple[str, str], Any]]:
    random = [(index, each.as_written) for index, each in enumerate(prints) if each and each.as_written]
    differs = np.zeros((len(prints),) * 2, bool)
    for (row, one), (column, other) in itertools.combinations(random, 2):
        differs[row, column] = differs[column, row] = _quality(one, other) is not None
    yield (_QUALITY, ""), differs


def _quality(old: Standard, new: Standard) -> str | None:
    """Random layers draw other numbers on another stack, so only a gap beyond the seeds' range counts."""
    if worse := shortfall(new.figures, old, random=True):
        return f"{worse.name} is {worse.value:.3g}, against {_OLD} {worse.expected:.3g}"
    if better := shortfall(old.figures, new, random=True):
        return f"{better.name} is {better.expected:.3g}, against {_OLD} {better.value:.3g}"
    return None


def _explain(subject: str, moment: str, old: Fingerprint, new: Fingerprint) -> str | None:
    if subject == _QUALITY and old.as_written and new.as_written:
        return _quality(old.as_written, new.as_written)
    before, after = (
        next((probe.values for probe in each.probes if (probe.subject, probe.moment) == (subject, moment)), ())
        for each in (old, new)
    )
    if len(before) == 1 or not after:
        return f"{subject} {moment} is {f'{after[0]:.5g}' if after else 'missing'}, against {_OLD} {before[0]:.5g}"
    gap = percent(magnitude(math.dist(before, after) / max(math.hypot(*before), math.hypot(*after))))
    scale = "" if moment in (_START, _OUTPUTS) else " of the distance trained"
    return f"{subject} {moment} differ from {_OLD} by {gap}{scale}"
