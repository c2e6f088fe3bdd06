"""The judge on real trainings: planted faults are found, and healthy models pass."""

import pytest
from helpers import SOUND, WORKLOADS, distbench, kinds, shown

from distbench.records.store import Store

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detection")
    files = [f"--workload={WORKLOADS / name}" for name in ("healthy.py", "planted.py")]
    distbench("run", SOUND, *files, "--machine=test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return {case: row for (case, _), row in shown(folder).items()}


@pytest.fixture(scope="module")
def records(folder):
    return {record.case: record for record in Store(folder / "results", "test").all()}


@pytest.mark.parametrize("workload", ["WithDropout", "Chaotic", "ShuffledDataset", "Regression"])
def test_healthy_models_are_ok(results, workload):
    assert results[f"{workload}/mirrored-2"]["findings"] == []


def test_one_device_is_ok_everywhere(results):
    assert {row["verdict"] for case, row in results.items() if case.endswith("/single")} == {"ok"}


@pytest.mark.parametrize(
    ("workload", "verdict", "found", "cause"),
    [
        ("OnePercentBehindDropout", "drifted", {"wrong updates"}, "from step 1, updates are 1.01x the reference's"),
        ("SummedUnderAdam", "drifted", {"wrong updates"}, "momentum are 2.0x the reference's: gradients look summed"),
        ("OneBadStep", "drifted", {"wrong updates"}, "at step 54"),
        ("WrongMetric", "misreported", {"wrong figures"}, "the reported hits in epoch 1"),
        ("RuinedByCallback", "collapsed", {"worse model", "moved between steps"}, "outside any step"),
    ],
)
def test_planted_faults_are_found(results, workload, verdict, found, cause):
    result = results[f"{workload}/mirrored-2"]
    assert (result["verdict"], kinds(result)) == (verdict, found)
    assert cause in result["cause"]


def test_the_hard_cases_are_really_hard(records):
    assert records["Chaotic/mirrored-2"].exact.run.gap > 0.1
    assert 54 not in [step.step for step in records["OneBadStep/mirrored-2"].exact.steps]
    assert records["WithDropout/mirrored-2"].as_written.run.gap > 0.01


def test_a_record_says_what_ran_where(records):
    record = records["WithDropout/mirrored-2"]
    assert record.exact.reference.neutralised == ("dropout",)
    assert (record.stack.keras, record.stack.packages["keras"]) == ("3.10.0", "3.10.0")
    assert len(record.devices.names) == 2
    assert record.devices.kind in ("logical CPU", "GPU")
    assert len(record.exact.run.curve.loss) == record.exact.run.steps == 32
    assert min(record.timing.step_seconds) > 0
