"""From the findings of all machines to one list of faults."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tables import RELEASES, table_from
from variants import failed

from distbench.core.failures import describe_exception
from distbench.judge.faults.listing import list_faults


@pytest.fixture
def faults(variants):
    return lambda **lines: list_faults(table_from(variants, lines)).entries


def spans(fault):
    """Each range as the places of its last good stack, its ends and its fix."""
    ends = ((each.last_good, each.introduced_in, each.last_bad, each.fixed_in) for each in fault.spans)
    return [tuple(name and RELEASES.index(name) for name in names) for names in ends]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([["ok", "drifted", "drifted", "ok"]] * 3, [(0, 1, 2, 3)]),
        ([["drifted", "ok", "drifted"]], [(None, 0, 0, 1), (1, 2, 2, None)]),
        ([["ok", "nan", "ok"], ["ok", "misreported", "ok"]], [(0, 1, 1, 2)]),
        ([["ok", "drifted", "collapsed", "ok"]], [(0, 1, 2, 3)]),
        ([["ok", "drifted", "drifted", "ok"], ["ok", None, "drifted", "ok"]], [(0, 1, 2, 3)]),
    ],
    ids=["shared", "returns", "NaN or wrong", "collapse", "gaps"],
)
def test_one_cause_is_one_fault(faults, lines, expected):
    [fault] = faults(**{f"Plain{number}": line for number, line in enumerate(lines)})
    assert (spans(fault), len(fault.cases), fault.triggers) == (expected, len(lines), ())


def test_machines_share_one_entry_and_fill_each_others_gaps(faults):
    [fault] = faults(**{"DenseSGD@a": ["ok", None, "nan", None], "DenseSGD@b": [None, "nan", "nan", "ok"]})
    assert (spans(fault), fault.machines, fault.status) == ([(0, 1, 2, 3)], ("a", "b"), "fixed")


def test_a_fault_that_only_one_machine_sees_counts_and_the_disagreement_shows(variants):
    table = table_from(variants, {"DenseSGD@a": ["ok"], "DenseSGD@b": ["drifted"], "DenseSGD@c": ["skipped"]})
    [cell] = table.histories[0].cases["DenseSGD/mirrored-2"].values()
    assert cell.disagreement == "machines disagree: drifted on b, ok on a"
    assert [each.machines for each in list_faults(table).entries] == [("b",)]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (["ok", "ok", "ok", "ok"], [(None, 0, 2, None)]),
        ([None, "ok", None, "ok"], [(None, 0, 0, 1), (1, 2, 2, 3)]),
        (["ok", "drifted", "drifted", "ok"], [(None, 0, 2, 3)]),
    ],
    ids=["never shows it", "not measured beside it", "shows it elsewhere"],
)
def test_a_machine_that_is_seen_to_miss_a_fault_does_not_end_its_range(faults, other, expected):
    [fault] = faults(**{"DenseSGD@a": ["drifted", None, "drifted", None], "DenseSGD@b": other})
    assert spans(fault) == expected


def test_a_feature_gets_its_own_fault_only_for_what_ordinary_training_does_not_explain(faults):
    own, general = faults(
        DenseSGD=["ok", "drifted more", "ok", "ok"],
        Lion=["ok", "drifted more", "ok", "ok"],
        ClipNorm=["ok", "drifted more", "drifted", "drifted"],
    )
    assert (general.triggers, len(general.cases), general.status) == ((), 3, "fixed")
    assert (own.cases, spans(own), own.spans[0].hidden_from) == (
        ["ClipNorm/mirrored-2"],
        [(0, 2, 3, None)],
        RELEASES[1],
    )


def test_a_features_fault_is_recognised_while_ordinary_training_is_wrong_too(faults):
    own, _ = faults(DenseSGD=["ok", "drifted more", "ok"], ClipNorm=["ok", "drifted", "drifted"])
    assert spans(own) == [(0, 1, 2, None)]


def test_the_same_range_joins_only_cases_with_something_in_common(faults):
    line = ["ok", "drifted"]
    found = faults(DenseSGD=["ok", "ok"], ClipNorm=line, ClipValue=line, Lion=line)
    assert sorted(len(each.cases) for each in found) == [1, 2]
    assert "With `Lion`, updates differ from one device's" in [each.title for each in found]


def test_a_fault_of_strategies_does_not_explain_one_on_one_device(faults):
    found = faults(**{"DenseSGD": ["crashed"], "DenseSGD/single": ["ok"], "Lion/single": ["crashed"]})
    assert [each.triggers for each in found] == [(), ("Lion",)]


def test_a_case_that_ran_alone_is_not_blamed_on_an_old_fault_of_ordinary_training(faults):
    found = faults(DenseSGD=["drifted more"], ClipNorm=["drifted more", "drifted"])
    assert [(each.name, spans(each)[0][1:3]) for each in found if not each.triggers] == [
        ("updates differ from one device's", (0, 0))
    ]


@pytest.mark.parametrize("hiding", ["crashed", "hung", "skipped", "inconclusive"])
def test_a_fault_is_not_fixed_by_what_hides_it(faults, hiding):
    [drift] = (each for each in faults(Plain=["ok", "drifted", hiding, "ok"]) if each.verdict == "drifted")
    assert spans(drift) == [(0, 1, 1, 3)]


def test_a_fault_stays_open_until_its_cases_are_measured_again(faults):
    [fault] = faults(DenseSGD=["ok", "ok"], Lion=["drifted"])
    assert (fault.is_open, fault.outlook) == (True, "unknown: not measured after keras-3.0.0")


def test_crashes_are_one_fault_if_their_reasons_differ_only_in_names_and_sizes(faults, record):
    reasons = ["KeyError: 'a' in 3", "KeyError: in user code: KeyError: 'b' in 40", "ValueError: other"]
    found = faults(
        **{
            name: [failed(record, "crashed", each)]
            for name, each in zip(["Lion", "Lamb", "Ftrl"], reasons, strict=True)
        }
    )
    assert sorted(each.triggers for each in found) == [("Ftrl",), ("Lamb", "Lion")]


def test_a_crash_is_one_fault_whatever_wraps_it_and_whichever_replica_is_first(faults, record):
    message = "cond/Placeholder{} was not fed. " + "Here is some long advice on what to do about it. " * 20
    wrapping = "Exception encountered when calling Cond.call(). "
    errors = [message.format(""), message.format("_1"), wrapping + message.format("")]
    [fault] = faults(Plain=[failed(record, "crashed", describe_exception(RuntimeError(each))) for each in errors])
    assert spans(fault) == [(None, 0, 2, None)]


def test_an_edit_of_the_workload_neither_brings_nor_fixes_a_fault(faults, variants):
    [fault] = faults(Plain=["ok", replace(variants["drifted"], version="edited"), "ok"])
    assert spans(fault) == [(None, 1, 1, None)]


def test_a_change_on_one_device_is_placed_by_the_machine_that_knows_best(faults):
    [change] = faults(**{"Lion@a": ["ok", "moved", "moved"], "Lion@b": ["ok", None, "moved"]})
    assert (change.title, spans(change)) == ("With `Lion`, results change on one device", [(0, 1, 1, None)])


def test_an_id_survives_more_stacks_machines_and_cases(faults):
    [before] = faults(DenseSGD=["ok"] * 3, GlobalClipNorm=[None, None, "drifted"])
    [after] = faults(**{"DenseSGD": ["ok"] * 3, "GlobalClipNorm@other": ["drifted"] * 3, "ClipNorm": ["drifted"] * 3})
    assert before.id in (after.id, *after.also_known_as)


NAMES = [
    None,
    "ok",
    "drifted",
    "drifted more",
    "collapsed",
    "misreported",
    "nan",
    "moved",
    "inconclusive",
    "crashed",
    "hung",
]
CASES = ["DenseSGD", "DenseSGD@b", "DenseSGD/single", "ClipNorm", "ClipValue@b", "Lion", "Variants/multiworker-2"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(CASES), st.lists(st.sampled_from(NAMES), max_size=5).filter(any), min_size=1))
def test_every_finding_lies_in_the_range_of_exactly_one_fault(variants, lines):
    table = table_from(variants, lines)
    found = list_faults(table)
    by_id = {each.id: each for each in found.entries}
    for cell in (cell for row in table.histories[0].cases.values() for cell in row.values()):
        for each in cell.outcomes:
            ids = found.ids.get((each.case, each.stack, each.machine), {})
            assert set(ids) == set(each.judgement.faults)
            assert all(by_id[name].holds(each.stack) and each.case in by_id[name].cases for name in ids.values())
    addresses = [name for each in found.entries for name in (each.id, *each.also_known_as)]
    assert len(set(addresses)) == len(addresses)
    assert len({each.title for each in found.entries}) == len(found.entries)
