"""The judge on what is seen of a program as it is: its real input, its memory, its speeds and its saved models."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distbench.core.findings import Verdict
from distbench.core.observations import LEAST_LEAK, Activity, Growth, InputEpoch, RealInput, Restored, Round
from distbench.judge.observations import judge_memory, judge_real_input, judge_restored, with_shared_leaks
from distbench.judge.speed import Speed, with_budgets
from distbench.measure.real_input import summarise
from distbench.runtime.tasks import Arrivals, ArrivedEpoch


def test_the_ranks_that_asv_has_stored_stay_as_they_were():
    assert [each.severity for each in Verdict] == [0, 1, 2, 2.5, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("examples", "distinct", "leeway", "pattern"),
    [
        (256, 256, 0, None),
        (224, 224, 0, "loses"),
        (224, 224, 64, None),
        (512, 256, 0, "adds"),
        (256, 128, 0, "repeats"),
    ],
)
def test_the_replicas_must_get_the_examples_of_one_device(record, examples, distinct, leeway, pattern):
    own, reference = (RealInput((InputEpoch(8, *each),), leeway, 1) for each in ((examples, distinct), (256, 256)))
    found = judge_real_input(replace(record, real_input=own, reference_real_input=reference))
    assert [each.pattern for each in found] == ([f"the input {pattern} examples"] if pattern else [])


@given(st.permutations(range(32)))
def test_an_order_counts_as_mixed_exactly_if_it_differs(order):
    summary = summarise(Arrivals((ArrivedEpoch(8, tuple(range(32))), ArrivedEpoch(8, tuple(order))), 0, 1))
    assert (summary.renewed, summary.mixed > 0) == (0, order != sorted(order))


@pytest.mark.parametrize(("share", "is_leak"), [(0.9, True), (0.1, False)])
def test_growth_just_under_the_threshold_is_a_leak_beside_one_just_over_it(record, share, is_leak):
    old, new = (replace(record, growth=(Growth(Round.EPOCH, each * LEAST_LEAK),)) for each in (share, 1.1))
    assert not any(judge_memory(old))
    assert any(judge_memory(with_shared_leaks(old, new))) is is_leak


@pytest.mark.parametrize(
    ("ratios", "blocking"),
    [
        ({Activity.REAL_INPUT: 1.5, Activity.COMPUTE: 1.0}, [Activity.REAL_INPUT]),
        ({Activity.REAL_INPUT: 1.5, Activity.COMPUTE: 1.5}, []),
        ({Activity.EPOCH_GAP: 5, Activity.PREDICT: 1.4}, []),
        ({Activity.EPOCH_GAP: 20, Activity.PREDICT: 2}, [Activity.EPOCH_GAP, Activity.PREDICT]),
    ],
)
def test_each_activity_blocks_by_its_own_budget(ratios, blocking):
    speeds = {name: Speed(each, each, each, 2, old_seconds=0.01) for name, each in ratios.items()}
    assert [name for name, each in with_budgets(speeds, 0.1).items() if each.over_budget] == blocking


def test_a_saved_model_is_held_against_the_new_stack_only_for_what_it_does_differently():
    old = Restored("model.keras", "", (1.0,), (1.0,), (1.0,), 1.0)
    other_step, broken = replace(old, update=(2.0,)), Restored("model.keras", "TypeError")
    assert "next update" in judge_restored(old, other_step, "old", trains_alike=True).cause
    assert "TypeError" in judge_restored(old, broken, "old", trains_alike=False).cause
    assert judge_restored(old, other_step, "old", trains_alike=False) is None
    assert judge_restored(broken, broken, "old", trains_alike=True) is None
