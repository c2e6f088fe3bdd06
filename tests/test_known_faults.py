"""The built-in workloads on real Keras releases, at both ends of each release's real faults."""

import pytest
from helpers import checked, distbench, found_in, kinds, measured, shown

from distbench.records.store import Store

pytestmark = pytest.mark.real

TWO, EIGHT, EMBEDDING = "DenseSGD/mirrored-2", "DenseSGD/mirrored-8", "EmbeddingRMSprop/mirrored-2"
PLAN = {
    "3.4.1": [TWO, EIGHT, EMBEDDING],
    "3.5.0": [EIGHT, EMBEDDING],
    "3.6.0": [TWO],
    "3.7.0": [TWO, EIGHT],
    "3.9.2": [TWO, EMBEDDING],
    "3.10.0": [TWO, EIGHT, EMBEDDING],
}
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
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    for version, cases in PLAN.items():
        for record in measured(f"keras-{version}", *cases).values():
            Store(folder / "results", "test").put(record)
    return folder


@pytest.fixture(scope="module")
def result(folder):
    rows = shown(folder)
    return lambda case, version: rows[case, f"keras-{version}"]


@pytest.mark.parametrize("case", [TWO, EIGHT])
def test_replicas_are_apart_on_3_4_1(result, case):
    assert "replicas apart" in kinds(result(case, "3.4.1"))
    assert "the replicas disagree with each other from step 1" in result(case, "3.4.1")["cause"]
    assert "replicas apart" not in kinds(result(EIGHT, "3.5.0"))


@pytest.mark.parametrize("version", ["3.5.0", "3.7.0"])
def test_eight_replicas_collapse_from_summed_gradients(result, version):
    found = result(EIGHT, version)
    assert found["verdict"] == "collapsed"
    assert "from step 1, updates are 8.0x the reference's: gradients look summed, not averaged" in found["cause"]


def test_the_loss_is_nan_from_3_7_0_to_3_9_2(result):
    assert "not a number" not in kinds(result(TWO, "3.6.0"))
    assert "not a number" in kinds(result(TWO, "3.7.0"))
    assert result(TWO, "3.9.2")["verdict"] == "nan"
    assert kinds(result(TWO, "3.9.2")) == {"not a number"}, "the weights train, and the gradients are averaged again"


@pytest.mark.parametrize("version", ["3.5.0", "3.9.2"])
def test_the_embedding_crashes(result, version):
    found = result(EMBEDDING, version)
    assert found["verdict"] == "crashed"
    assert "ValueError" in found["cause"]
    assert "partially known TensorShape (1, None)" in found["cause"]
    assert result(EMBEDDING, "3.4.1")["verdict"] != "crashed"


@pytest.mark.parametrize("case", [TWO, EIGHT, EMBEDDING])
def test_these_faults_are_gone_on_3_10_0(result, case):
    assert result(case, "3.10.0")["verdict"] == "ok"


@pytest.fixture(scope="module")
def probed():
    return measured("keras-3.10.0", *PROBED)


@pytest.mark.parametrize("case", PROBED)
def test_the_quick_probes_find_what_3_10_0_still_gets_wrong(probed, case):
    verdict, _, cause = found_in(probed[case])
    assert verdict == PROBED[case][0]
    assert PROBED[case][1] in cause


def test_one_device_gives_the_same_on_all_these_releases(folder):
    assert [row for row in shown(folder).values() if row["reference_change"]] == []


def test_the_table_has_a_column_for_each_release_in_order(folder):
    lines = [line.split() for line in distbench("show", cwd=folder).stdout.splitlines()]
    assert ["case", *PLAN] in lines
    assert [EMBEDDING, "drifted", "crashed", "-", "-", "crashed", "ok"] in lines


def test_moving_to_3_8_0_is_no_go(tmp_path):
    report, cases = checked("keras==3.10.0", "keras==3.8.0", "--case", TWO, cwd=tmp_path, status=1)
    assert report["decision"] == "no-go"
    assert (cases[TWO]["old"]["verdict"], cases[TWO]["new"]["verdict"]) == ("ok", "nan")
    assert cases[TWO]["change"] == "regressed"
    assert cases[TWO]["speed"]["low"] < cases[TWO]["speed"]["ratio"] < cases[TWO]["speed"]["high"]
    assert list(tmp_path.iterdir()) == []
