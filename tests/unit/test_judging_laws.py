"""The parts of the laws that need no stack: comparing pairs, splitting parts, and which workloads get laws unasked."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distbench import Workload
from distbench.core.errors import WorkloadError
from distbench.core.failures import Failure, FailureKind
from distbench.core.findings import Kind
from distbench.core.schema import Equality, Trial
from distbench.core.strategies import parse_strategy
from distbench.judge.parts import part_named_in
from distbench.judge.verdict import judge
from distbench.measure.splitting import SPARE_TRAININGS, find_culprits
from distbench.project.cases import known_cases
from distbench.runtime.fidelity.equalities import compare
from distbench.store.serialization import dumps, loads
from distbench.workload import strategies_of

PARTS = tuple(f"Part{letter}" for letter in "ABCDEFGHIJKLMNOP")
arrays = st.lists(st.floats(width=32), min_size=1, max_size=6).map(np.array)


@given(arrays)
def test_an_array_equals_itself_even_with_nan_or_infinity(array):
    assert compare("x", array, array.copy()) == Equality("x", 0.0)


@given(st.lists(st.floats(0.01, 1e6), min_size=1, max_size=6).map(np.array))
def test_the_gap_does_not_depend_on_the_scale_or_on_the_side(array):
    assert compare("x", array * 1.01, array).gap == compare("x", array, array * 1.01).gap == pytest.approx(0.0099, 0.02)


@pytest.mark.parametrize(
    ("pair", "differs"),
    [
        ((100_001, 100_000), True),
        ((False, True), True),
        ((math.nan, 1.0), True),
        ((math.nan, 0.0), True),
        ((np.ones((3, 1)), np.ones(3)), True),
        ((np.ones(0), 1.0), True),
        ((np.full(3, 1e-8), 0), False),
        (([1.0], 1), False),
        ((0.27, 0.25, 0.03), False),
        ((0.29, 0.25, 0.03), True),
    ],
)
def test_which_pairs_differ(pair, differs):
    assert (compare("x", *pair).gap > 1e-3) == differs


def test_a_name_belongs_to_the_longest_part_with_which_it_begins():
    parts = ["Adam", "AdamW", "Adam(amsgrad)"]
    names = ["AdamW(0.1)", "Adam: a step", "Adam(amsgrad): a step", "Adamax"]
    assert [part_named_in(name, parts) for name in names] == ["AdamW", "Adam", "Adam(amsgrad)", ""]


def split(record, crashes, likely=(), reason=lambda parts: "it broke"):
    """Splits a workload that crashes with those sets of parts for which `crashes` holds."""
    sound, trained = replace(record, exact=Trial(record.exact.reference), as_written=None), []

    def measure(parts):
        trained.append(parts)
        failure = Failure(FailureKind.CRASHED, "fit", 1, reason(parts)) if crashes(set(parts)) else None
        return replace(sound, parts=parts, failure=failure)

    whole = measure(PARTS)
    return loads(dumps(replace(whole, culprits=find_culprits(whole, measure, likely)))), len(trained) - 1


@pytest.mark.parametrize("broken", [["PartA"], ["PartP"], ["PartC", "PartK", "PartL"]])
def test_splitting_finds_each_broken_part(record, broken):
    found, _ = split(record, lambda parts: parts & set(broken))
    assert sorted(each.trigger for each in judge(found).findings) == broken


def test_splitting_finds_any_number_of_parts_that_fail_by_themselves(record):
    for count in (4, 6, 11, len(PARTS)):
        broken = sorted(random.Random(count).sample(PARTS, count))
        found, _ = split(record, set(broken).intersection)
        assert sorted(each.trigger for each in judge(found).findings) == broken


def test_a_fault_that_mentions_most_parts_is_not_split(record):
    found, trainings = split(record, bool, reason=lambda parts: f"{', '.join(parts)} broke")
    assert ([each.trigger for each in judge(found).findings], trainings) == ([""], 1)


def test_splitting_finds_two_parts_that_fail_only_together(record):
    found, _ = split(record, lambda parts: {"PartA", "PartD"} <= parts)
    assert [each.trigger for each in judge(found).findings] == ["PartA and PartD"]


def test_the_parts_to_blame_in_another_case_are_tried_first_and_never_taken_on_trust(record):
    def crashes(parts):
        return parts & {"PartC", "PartK"}

    found, trainings = split(record, crashes, [("PartC",), ("PartK",)])
    assert (sorted(each.trigger for each in judge(found).findings), trainings) == (["PartC", "PartK"], 4)
    found, _ = split(record, crashes, [("PartA",), ("PartB", "PartC"), ("Absent",)])
    assert sorted(each.trigger for each in judge(found).findings) == ["PartC", "PartK"]


def test_a_fault_that_needs_no_part_is_not_split(record):
    found, trainings = split(record, lambda parts: True)
    assert ([each.trigger for each in judge(found).findings], trainings) == ([""], 1)


def test_splitting_that_runs_out_of_trainings_still_reports_the_rest(record):
    found, trainings = split(record, lambda parts: len(parts) >= 7)
    assert trainings <= 2 * len(PARTS) + SPARE_TRAININGS + 2
    assert (Kind.CRASHED, "") in {(each.kind, each.trigger) for each in judge(found).findings}


class ModelCheckpoint:
    pass


class Keeper(ModelCheckpoint):
    pass


def keeping():
    return [Keeper()]


@pytest.mark.parametrize(
    ("callbacks", "saves"),
    [
        (lambda self: [np.BackupAndRestore("folder") for _ in "a"], True),
        (lambda self: keeping(), True),
        (lambda self: [np.EarlyStopping()], False),
    ],
)
def test_a_workload_that_saves_checkpoints_gets_their_laws(callbacks, saves):
    workload = type("Saving", (Workload,), {"callbacks": callbacks, "strategies": []})
    assert strategies_of(workload) == ("single", "single+reload", "single+resume")[: 3 if saves else 1]


def test_a_law_is_compared_with_the_plain_run_and_a_name_has_only_one():
    assert parse_strategy("mirrored-2+bf16+resume").reference == "single+bf16"
    assert not parse_strategy("single+dense").is_reference
    with pytest.raises(WorkloadError, match=r"both \+eager and \+dense"):
        parse_strategy("single+eager+dense")


def test_a_pattern_that_names_a_law_is_told_of_the_option():
    assert known_cases([], ["Mine/single+dense"]).endswith("a law's case also needs --laws")
    assert "--laws" not in known_cases([], ["Mine/mirrored-2"])
