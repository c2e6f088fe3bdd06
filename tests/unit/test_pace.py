"""Speed along a track: steps, drift, and what is faster but wrong."""

import itertools

import pytest
from variants import on, pairing, timed

from distbench.core.schema import ONE_DEVICE
from distbench.judge.faster import faster_but_wrong
from distbench.judge.outcome import outcome
from distbench.judge.speed_history import speed_history, speeds_of


def along(variants, line, in_pairs):
    """`line` has a variant and a step time for each stack. `in_pairs` says how far apart the paired ones may be."""
    outcomes = [outcome(on(timed(variants[name], time), f"keras-3.{at}.0")) for at, (name, time) in enumerate(line)]
    pairings = [
        pairing(variants["ok"], old.stack, new.stack, new.scores.step_seconds / old.scores.step_seconds)
        for (first, old), (second, new) in itertools.combinations(enumerate(outcomes), 2)
        if second - first <= in_pairs
    ]
    pairings += [pairing(variants["ok"], ONE_DEVICE, each.stack, 1 / each.scaling) for each in outcomes if in_pairs]
    return list(speed_history(outcomes, speeds_of(pairings)))


@pytest.mark.parametrize(
    ("line", "than"),
    [
        ([("ok", 4), ("drifted", 2)], [None, "keras-3.0.0"]),
        ([("ok", 4), ("drifted", 3.95)], [None, None]),
        ([("drifted", 2), ("drifted", 2), ("ok", 4), ("ok", 2)], ["keras-3.2.0", "keras-3.2.0", None, None]),
        ([("ok", 2), ("drifted", 4), ("drifted", 2)], [None, None, "keras-3.1.0"]),
        ([("ok", 4), ("nan", 1)], [None, None]),
        ([("collapsed", 1e-5), ("drifted", 1e-5)], ["one device", None]),
    ],
)
def test_what_a_wrong_case_is_faster_than(variants, line, than):
    for in_pairs in (0, len(line)):
        found = [faster_but_wrong(each.outcome, each.rivals) for each in along(variants, line, in_pairs)]
        assert [each and each.than for each in found] == than
        assert all(each.confirmed == bool(in_pairs) for each in found if each)


def shifts(found):
    return [(at, each.since.name, each.gradual) for at, pace in enumerate(found) for each in pace.shifts]


def test_timings_taken_apart_highlight_nothing(variants):
    assert shifts(along(variants, [("ok", 1), ("ok", 5), ("ok", 1)], 0)) == []


def test_small_steps_add_up_to_a_drift_once_it_is_timed_from_its_start(variants):
    line = [("ok", 1.025**at) for at in range(7)]
    neighbours = along(variants, line, 1)
    assert shifts(neighbours) == []
    assert [at for at, pace in enumerate(neighbours) if pace.start] == [4, 5, 6], "these are to be timed"
    assert shifts(along(variants, line, 7)) == [(4, "keras-3.0.0", True)]


def test_one_large_step_is_no_drift(variants):
    line = [("ok", time) for time in (1, 1, 1.3, 1.3, 1.3)]
    assert shifts(along(variants, line, 5)) == [(2, "keras-3.1.0", False)]
