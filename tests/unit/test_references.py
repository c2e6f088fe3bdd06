"""Comparing one workload's references across stacks."""

from dataclasses import replace

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from variants import moved, with_reference

from distbench.judge.outcome import outcome
from distbench.judge.references import ReferenceDifferences


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.lists(st.integers(0, 8), min_size=2, max_size=6))
def test_references_compare_the_same_together_as_in_pairs(record, shifts):
    prints = [outcome(moved(record, 3e-4 * shift)).fingerprint for shift in shifts]
    classes, table = ReferenceDifferences(prints).table(prints)
    for old, before in enumerate(shifts):
        for new, after in enumerate(shifts):
            in_a_pair = ReferenceDifferences([prints[old], prints[new]]).between(prints[old], prints[new])
            assert bool(table[classes[old]][classes[new]]) == bool(in_a_pair) == (abs(before - after) > 3)


def test_a_figure_that_one_device_stops_reporting_is_a_change_and_a_new_one_is_not(record):
    run = record.exact.reference.run
    fewer = with_reference(record, run=replace(run, evaluated={"loss": run.evaluated["loss"]}))
    prints = outcome(record).fingerprint, outcome(fewer).fingerprint
    differences = ReferenceDifferences(prints)
    assert "the reported accuracy from evaluate() is missing" in differences.between(*prints)
    assert differences.between(*prints[::-1]) is None
