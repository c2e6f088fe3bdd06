"""The built-in workloads on real Keras releases, at both ends of each release's real faults."""

import shutil

import pytest
from helpers import distbench, found_in, kinds, measured, shown

from distbench.store.store import Store

pytestmark = pytest.mark.slow

TWO, EIGHT, EMBEDDING = "DenseSGD/mirrored-2", "DenseSGD/mirrored-8", "EmbeddingRMSprop/mirrored-2"
# Where each fault begins, and where all are gone. A later test adds the other ends.
PLAN = {"3.4.1": [TWO], "3.5.0": [EIGHT, EMBEDDING], "3.7.0": [TWO], "3.10.0": [TWO, EIGHT, EMBEDDING]}
OTHER_ENDS = {"3.4.1": [EIGHT, EMBEDDING], "3.6.0": [TWO], "3.7.0": [EIGHT], "3.9.2": [TWO, EMBEDDING]}


def fill(folder, plan):
    for version, cases in plan.items():
        for record in measured(f"keras-{version}", *cases).values():
            Store(folder / "results", "test").put(record)
    return folder


def results_in(folder):
    rows = shown(folder)
    return lambda case, version: rows[case, f"keras-{version}"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("releases"), PLAN)


@pytest.fixture(scope="module")
def result(folder):
    return results_in(folder)


def assert_apart(found):
    assert "replicas apart" in kinds(found)
    assert "the replicas disagree with each other from step 1" in found["cause"]


def assert_summed(found):
    assert found["verdict"] == "collapsed"
    assert "from step 1, updates are 8.0x the reference's: gradients look summed, not averaged" in found["cause"]


def assert_crashed_on_a_shape(found):
    assert found["verdict"] == "crashed"
    assert "ValueError" in found["cause"]
    assert "partially known TensorShape (1, None)" in found["cause"]


def test_replicas_are_apart_on_3_4_1(result):
    assert_apart(result(TWO, "3.4.1"))
    assert "replicas apart" not in kinds(result(EIGHT, "3.5.0"))


def test_eight_replicas_collapse_from_summed_gradients_on_3_5_0(result):
    assert_summed(result(EIGHT, "3.5.0"))


def test_the_loss_is_nan_on_3_7_0(result):
    assert "not a number" in kinds(result(TWO, "3.7.0"))


def test_the_embedding_crashes_on_3_5_0(result):
    assert_crashed_on_a_shape(result(EMBEDDING, "3.5.0"))


def test_the_other_ends_of_these_faults(folder, tmp_path):
    whole = fill(shutil.copytree(folder, tmp_path / "whole"), OTHER_ENDS)
    result = results_in(whole)
    assert_apart(result(EIGHT, "3.4.1"))
    assert_summed(result(EIGHT, "3.7.0"))
    assert "not a number" not in kinds(result(TWO, "3.6.0"))
    assert result(TWO, "3.9.2")["verdict"] == "nan"
    assert kinds(result(TWO, "3.9.2")) == {"not a number"}, "the weights train, and the gradients are averaged again"
    assert result(EMBEDDING, "3.4.1")["verdict"] == "drifted"
    assert_crashed_on_a_shape(result(EMBEDDING, "3.9.2"))
    assert [row for row in shown(whole).values() if row["reference_change"]] == []


@pytest.mark.parametrize("case", [TWO, EIGHT, EMBEDDING])
def test_these_faults_are_gone_on_3_10_0(result, case):
    assert result(case, "3.10.0")["verdict"] == "ok"


def test_one_device_gives_the_same_on_all_these_releases(folder):
    assert [row for row in shown(folder).values() if row["reference_change"]] == []


def test_the_table_has_a_column_for_each_release_in_order(folder):
    lines = [line.split() for line in distbench("show", cwd=folder).stdout.splitlines()]
    assert ["case", *PLAN] in lines
    assert [EMBEDDING, "-", "crashed", "-", "ok"] in lines


PROBED = {
    "Strategies/central-storage-2": ("misreported", "loss"),
    "LastBatchOfOne/mirrored-2": ("drifted", "on a last batch of only 1"),
    "GlobalClipNorm/mirrored-2": ("drifted", "from step 1, updates are 1.7x"),
    "StepsPerExecution/mirrored-2": ("crashed", "Placeholder"),
    "Accumulation/mirrored-2": ("crashed", "merge_call"),
    "Overflow/mirrored-2": ("collapsed", "the trained weights are not finite"),
    "BatchNorm/mirrored-2": ("drifted", "batch_normalization/moving_"),
    "OwnLoop/mirrored-2": ("crashed", "Placeholder"),
}


@pytest.fixture(scope="module")
def probed():
    return measured("keras-3.10.0", *PROBED)


@pytest.mark.parametrize("case", PROBED)
def test_the_quick_probes_find_what_3_10_0_still_gets_wrong(probed, case):
    verdict, _, cause = found_in(probed[case])
    assert verdict == PROBED[case][0]
    assert PROBED[case][1] in cause
