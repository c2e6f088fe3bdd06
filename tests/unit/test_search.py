"""The search, and what it follows, without any training."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from variants import failed, on

from distbench.core.bisections import Bisection, BisectionStage, Traceable
from distbench.core.schema import Commit
from distbench.diagnose.bisect.leads import leads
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


@given(st.integers(1, 500), st.integers(1, 500), PLACES, PLACES, st.none() | st.integers(1, 1000))
def test_one_change_is_found_within_the_probes(good, bad, reverts, suspects, likely):
    most = math.floor(math.log2(good + bad - 1)) + 2
    states = [False] * good + [True] * bad
    found, probed = searched(
        states, reverts=[each for each in reverts if each < len(states)], likely=likely, suspects=suspects, probes=most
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


def test_a_likely_position_comes_before_the_suspects_and_does_not_displace_them():
    states, suspects = [False] * 300 + [True] * 700, [100, 300, 700, 800, 900]
    assert searched(states, likely=300, suspects=suspects, probes=13)[1][:2] == [300, 299]
    found, probed = searched(states, likely=200, suspects=[300], probes=13)
    assert (found.after, probed[:3]) == (300, [200, 300, 299])


def test_leads_are_the_same_finding_anywhere_and_then_the_last_of_its_kind_between_the_same_ends():
    def found(name, case, part, ends=("a", "b"), kind="not equal", confirmed=True):
        commit = Commit(hash=name, date="", subject="", parent="")
        stage = BisectionStage("commits", "before", "after", 2, 1)
        fields = name, kind, "", "fixed", "keras", (stage,), commit, confirmed, True
        return Bisection(*case.split("/"), "1", *ends, *fields, part=part)

    earlier = [
        found("1", "Losses/mirrored-2", "Huber", ends=("c", "d")),
        found("2", "Losses/single", "Dice"),
        found("3", "Layers/single", "Add"),
        found("4", "Losses/single", "Huber", kind="crashed"),
        found("5", "Losses/single", "Huber", confirmed=False),
        found("6", "Layers/single", "Huber", ends=("c", "d")),
    ]
    assert leads(earlier, Traceable("Losses/single", "not equal", "Huber"), ("a", "b")) == ["1", "3"]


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
