"""The search, and what it follows, without any training."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from variants import failed, on

from distbench.diagnose.bisect.search import search
from distbench.judge.outcome import outcome
from distbench.judge.symptom import symptoms


def searched(states, known=(), **options):
    probed = []

    def probe(place):
        assert place not in probed
        probed.append(place)
        return states[place]

    return search(len(states), probe, dict(known), **options), probed


PLACES = st.lists(st.integers(0, 1000), max_size=20)


@given(st.integers(1, 500), st.integers(1, 500), PLACES, PLACES)
def test_one_change_is_found_within_the_probes(good, bad, reverts, suspects):
    most = math.floor(math.log2(good + bad - 1)) + 2
    states = [False] * good + [True] * bad
    found, probed = searched(
        states, reverts=[each for each in reverts if each < len(states)], suspects=suspects, probes=most
    )
    assert (found.before, found.after, found.reversals) == (good - 1, good, [])
    assert len(probed) <= most


@given(st.lists(st.sampled_from([False, True, None]), max_size=40))
def test_any_history_gives_a_true_change_with_nothing_told_inside(middle):
    states = [False, *middle, True]
    found, _ = searched(states, probes=10)
    assert (states[found.before], states[found.after]) == (False, True)
    assert all(states[place] is None for place in found.states if found.before < place < found.after)
    assert all(states[one] and states[other] is False and one < other for one, other in found.reversals)


def test_a_right_suspect_is_tried_first():
    found, probed = searched([False] * 300 + [True] * 700, suspects=[300], probes=12)
    assert (found.after, probed[:2]) == (300, [300, 299])
    assert len(probed) == 3  # the last looks for a later reversal


def test_a_long_broken_stretch_is_not_walked_through():
    found, probed = searched([False] * 100 + [None] * 800 + [True] * 100)
    assert (found.before, found.after) == (99, 900)
    assert len(probed) < 30


def test_a_revert_or_a_stored_result_shows_that_history_went_back():
    states = [False] * 40 + [True] * 20 + [False] * 10 + [True] * 30
    assert searched(states)[0].after == 40
    for found, _ in (searched(states, reverts=[60], probes=9), searched(states, {50: True, 65: False})):
        assert found.after == 70
        assert found.reversals


def outcomes(*records):
    return [outcome(on(record, f"keras-3.{minor}.0")) for minor, record in enumerate(records)]


@pytest.mark.parametrize(
    ("good", "bad", "kind", "seen"),
    [
        ("misreported", "nan", "not a number", {"ok": False, "misreported": False, "nan": True, "crashed": None}),
        ("drifted", "crashed", "crashed", {"drifted": False, "crashed": True, "hung": None, "skipped": None}),
        ("drifted", "drifted more", "wrong updates", {"ok": False, "drifted": False, "drifted more": True}),
        ("ok", "collapsed", "wrong updates", {"drifted": True, "nan": False, "inconclusive": None}),
        ("ok", "moved", "changed", {"ok": False, "moved": True, "crashed": None}),
        ("nan", "ok", "not a number", {"ok": False, "nan": True}),
    ],
)
def test_the_one_finding_is_followed_among_others(variants, good, bad, kind, seen):
    symptom = symptoms(*outcomes(variants[good], variants[bad]))[0]
    assert symptom.kind == kind
    assert {name: symptom.shows_in(outcome(variants[name])) for name in seen} == seen


def test_another_crash_is_not_the_crash(record):
    errors = ["ImportError: no module named tree", "ValueError: a partially known TensorShape (1, None)"]
    errors += ["ValueError: a partly known TensorShape (8, None)", "TypeError: unexpected keyword"]
    good, bad, reworded, other = outcomes(*(failed(record, "crashed", each) for each in errors))
    symptom = symptoms(good, bad)[0]
    assert [symptom.shows_in(each) for each in (good, bad, reworded, other)] == [False, True, True, None]


def test_what_a_crash_may_hide_is_not_taken_for_new(variants):
    assert [each.kind for each in symptoms(*outcomes(variants["crashed"], variants["drifted"]))] == ["crashed"]
