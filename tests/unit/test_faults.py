"""From findings along a track to faults."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from variants import failed, moved, with_reference

from distbench.core.failures import describe_exception
from distbench.judge.faults import faults
from distbench.judge.history import histories
from distbench.judge.outcome import outcome
from distbench.judge.references import ReferenceDifferences


@pytest.fixture
def history(variants):
    """Each line names a case's variants along the track; None is not measured."""
    outcomes = {name: outcome(record) for name, record in variants.items()}

    def build(*lines):
        return histories(
            (outcomes[name] if isinstance(name, str) else outcome(name))._replace(
                stack=f"keras-3.{place}.0",
                workload=f"W{case}",
            )
            for case, line in enumerate(lines)
            for place, name in enumerate(line)
            if name
        )[0]

    return build


def spans(history):
    return [
        (each.clear_before, each.first, each.last, each.clear_after, len(each.episodes)) for each in faults(history)
    ]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([["ok", "drifted", "drifted", "ok"]] * 3, [(0, 1, 2, 3, 3)]),
        ([["drifted", "ok", "drifted"]], [(-1, 0, 0, 1, 1), (1, 2, 2, 3, 1)]),
        ([["ok", "drifted", "ok"], ["drifted"] * 3], [(-1, 0, 2, 3, 1), (0, 1, 1, 2, 1)]),
        ([["ok", "nan", "ok"], ["ok", "misreported", "ok"]], [(0, 1, 1, 2, 2)]),
        ([["ok", "drifted", "collapsed", "ok"]], [(0, 1, 2, 3, 1)]),
        ([["ok", "drifted", "drifted", "ok"], ["ok", None, "drifted", None]], [(0, 1, 2, 3, 2)]),
        ([["drifted", "drifted more", "drifted", "ok"]], [(-1, 0, 2, 3, 1), (0, 1, 1, 2, 1)]),
    ],
    ids=["shared", "returns", "other range", "NaN or wrong", "collapse", "gaps", "a larger one on top"],
)
def test_one_cause_is_one_fault(history, lines, expected):
    assert spans(history(*lines)) == expected


@pytest.mark.parametrize("hiding", ["crashed", "hung", "skipped", "inconclusive"])
def test_a_fault_is_not_fixed_by_what_hides_it(history, hiding):
    assert spans(history(["ok", "drifted", hiding, "ok"]))[0] == (0, 1, 1, 3, 1)


def test_crashes_are_one_fault_if_their_reasons_differ_only_in_names_and_sizes(history, record):
    reasons = ["KeyError: 'a' in 3", "KeyError: in user code: KeyError: 'b' in 40", "ValueError: other"]
    assert [span[-1] for span in spans(history(*([failed(record, "crashed", each)] for each in reasons)))] == [2, 1]


def test_a_crash_is_one_fault_whatever_wraps_it_and_whichever_replica_is_first(history, record):
    message = "cond/Placeholder{} was not fed. " + "Here is some long advice on what to do about it. " * 20
    wrapping = "Exception encountered when calling Cond.call(). "
    errors = [message.format(""), message.format("_1"), wrapping + message.format("")]
    line = [failed(record, "crashed", describe_exception(RuntimeError(each))) for each in errors]
    assert spans(history(line)) == [(-1, 0, 2, 3, 1)]


def test_a_case_whose_beginning_is_hidden_joins_the_fault_that_began_last(history):
    lines = ["nan", "nan", "nan", "ok"], ["ok", "nan", "nan", "ok"], ["skipped", "skipped", "nan", "ok"]
    assert spans(history(*lines)) == [(-1, 0, 2, 3, 1), (0, 1, 2, 3, 2)]


def test_an_edit_of_the_workload_neither_brings_nor_fixes_a_fault(history, variants):
    assert spans(history(["ok", replace(variants["drifted"], version="edited"), "ok"])) == [(-1, 1, 1, 3, 1)]


NAMES = ["ok", "drifted", "drifted more", "collapsed", "misreported", "nan", "inconclusive", "crashed", "hung"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.sampled_from(NAMES), min_size=1, max_size=6), min_size=1, max_size=3))
def test_every_finding_is_in_exactly_one_fault(history, lines):
    built = history(*lines)
    listed = [
        (episode.case, built.stacks[place], finding.kind)
        for fault in faults(built)
        for episode in fault.episodes
        for place, findings in episode.findings.items()
        for finding in findings
    ]
    found = [
        (case, stack, finding.kind)
        for case, cells in built.cases.items()
        for stack, cell in cells.items()
        for finding in cell.judgement.faults
    ]
    assert sorted(listed) == sorted(found)
    assert all(before < first <= last < after for before, first, last, after, _ in spans(built))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.lists(st.integers(0, 8), min_size=2, max_size=6))
def test_references_compare_the_same_together_as_in_pairs(record, shifts):
    prints = [outcome(moved(record, 3e-4 * shift)).fingerprint for shift in shifts]
    classes, table, _ = ReferenceDifferences(prints).table(prints)
    for old, before in enumerate(shifts):
        for new, after in enumerate(shifts):
            in_a_pair = ReferenceDifferences([prints[old], prints[new]]).between(prints[old], prints[new])
            assert (table[classes[old]][classes[new]] >= 0) == bool(in_a_pair) == (abs(before - after) > 3)


def test_a_figure_that_one_device_stops_reporting_is_a_change_and_a_new_one_is_not(record):
    run = record.exact.reference.run
    fewer = with_reference(record, run=replace(run, evaluated={"loss": run.evaluated["loss"]}))
    prints = outcome(record).fingerprint, outcome(fewer).fingerprint
    differences = ReferenceDifferences(prints)
    assert "the reported accuracy from evaluate() is missing" in differences.between(*prints)
    assert differences.between(*prints[::-1]) is None
