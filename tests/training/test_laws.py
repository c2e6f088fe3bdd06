"""Trains under the laws on real releases: their real faults, healthy workloads, and a planted break of each law."""

import pytest
from helpers import ROOT, SOUND, SOUND_JAX, WORKLOADS, found_in, measured

from distbench.core.findings import Kind, Verdict
from distbench.core.laws import Law
from distbench.core.strategies import parse_strategy
from distbench.judge.verdict import judge


@pytest.fixture(scope="module")
def records():
    return measured(SOUND, files=[WORKLOADS / "lawless.py"])


def test_a_workload_with_checkpoints_is_reloaded_unasked_and_loses_hubers_delta(records):
    verdicts = {case: judge(record).verdict for case, record in records.items() if case.startswith("WideHuber")}
    assert verdicts == {
        "WideHuber/single": Verdict.OK,
        "WideHuber/single+reload": Verdict.DRIFTED,
        "WideHuber/single+resume": Verdict.OK,
    }
    assert "loaded after the first epoch, from step 7" in found_in(records["WideHuber/single+reload"])[2]


def test_repeated_tokens_are_wrong_in_the_plain_run(records):
    _, kinds, cause = found_in(records["FewTokens/single+dense"])
    assert Kind.WRONG_UPDATES in kinds
    assert "the plain run mishandles sparse gradients" in cause


def test_a_law_applies_to_a_list_of_inputs(records):
    assert judge(records["ListedInputs/single+one-batch"]).verdict is Verdict.OK


def test_a_law_that_does_not_apply_says_why(records):
    verdict, _, cause = found_in(records["FewTokens/single+weighted"])
    assert (verdict, cause) == (Verdict.SKIPPED, "the workload has no `class_weight`")


@pytest.mark.parametrize("strategy", ["single", "mirrored-2"])
def test_only_the_pairs_that_differ_or_failed_are_a_finding(records, strategy):
    record = records[f"Pairs/{strategy}"]
    [finding] = judge(record).findings
    assert (finding.kind, finding.figures) == (Kind.NOT_EQUAL, {"the absolute error", "the file"})
    assert record.equalities[-1].error == "FileNotFoundError: labels.txt is missing"


def test_each_fault_is_put_down_to_its_part_even_behind_a_crash(records):
    found = {(each.kind, each.trigger) for each in judge(records["Parted/single"]).findings}
    assert found == {(Kind.CRASHED, "Crashing"), (Kind.NOT_EQUAL, "Unequal")}


@pytest.mark.slow
def test_a_planted_break_of_each_law_is_caught():
    """JAX is quicker, and has all laws but those of TensorFlow's own gradients and datasets."""
    file = ROOT / "perf" / "lawful" / "broken.py"
    planted = measured(SOUND_JAX, "*/single+*", files=[file])
    planted |= measured(SOUND, "SkippedBatch/single+dataset", "LongSparseSteps/single+dense", files=[file])
    assert {case: found_in(each) for case, each in planted.items() if not judge(each).faults or each.failure} == {}
    assert {parse_strategy(each.strategy).law for each in planted.values()} == set(Law)


@pytest.mark.slow
def test_a_healthy_model_with_batch_statistics_dropout_and_callbacks_keeps_the_laws():
    kept = measured(SOUND_JAX, files=[WORKLOADS / "lawful.py"])
    assert {case: found_in(each) for case, each in kept.items() if judge(each).findings} == {}
    assert kept["Lawful/single+reload"].exact.reference.neutralised == ("dropout",)
