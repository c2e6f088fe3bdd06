"""Strategies, variants and Keras 2, on the built-in probes."""

import os

import pytest
from helpers import SOUND, checked, found_in, kinds, measured

from distbench.core.strategies import TPU_VARIABLE
from distbench.judge.verdict import judge

pytestmark = pytest.mark.slow

RUNNING = {
    "one-device-1": ("CPU:1",),
    "mirrored-2+hierarchical": ("CPU:0", "CPU:1"),
    "multiworker-2+xla-grad+bf16": ("worker 0, CPU:0", "worker 1, CPU:0"),
}
SKIPPED = {
    "mirrored-2+gpu": "it needs 2 GPUs, and there are 0",
    "mirrored-2+nccl": "NCCL has no CPU kernel",
    "mirrored-2+xla": "+xla-grad runs here",
    "tpu": f"no TPU was named; set {TPU_VARIABLE}",
}


@pytest.fixture(scope="module")
def records():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "CUDA_VISIBLE_DEVICES", "")
        patch.delenv(TPU_VARIABLE, raising=False)
        return measured(SOUND, *(f"Variants/{name}" for name in RUNNING | SKIPPED), "MaskedLoss/mirrored-2")


@pytest.mark.parametrize("strategy", RUNNING)
def test_a_strategy_runs_on_its_devices_and_agrees(records, strategy):
    record = records[f"Variants/{strategy}"]
    assert found_in(record)[:2] == ("ok", set())
    assert record.devices.names == RUNNING[strategy]


def test_workers_report_apart_and_in_the_variants_precision(records):
    trial = records["Variants/multiworker-2+xla-grad+bf16"].exact
    assert trial.reference.rounding == pytest.approx(2**-7)
    [peer] = trial.run.peers
    assert peer.epochs[0]["grad_norm"] == pytest.approx(trial.reference.run.epochs[0].figures["grad_norm"], rel=0.02)


@pytest.mark.parametrize("strategy", SKIPPED)
def test_what_cannot_run_is_skipped_with_its_reason(records, strategy):
    verdict, _, cause = found_in(records[f"Variants/{strategy}"])
    assert verdict == "skipped"
    assert SKIPPED[strategy] in cause


def test_a_masked_loss_differs_by_design(records):
    record = records["MaskedLoss/mirrored-2"]
    assert record.exact.run.gap > 1e-3 > record.split.run.gap
    assert judge(record).findings == ()


def test_keras_2_says_whether_a_move_to_keras_3_is_safe(tmp_path):
    report, cases = checked("tf-keras==2.18.0", SOUND, "--case=Strategies/multiworker-2", cwd=tmp_path, status=1)
    [case] = cases.values()
    assert (report["old"], report["decision"]) == ("tf-keras-2.18.0", "no-go")
    assert (case["old"]["verdict"], case["new"]["verdict"], case["change"]) == ("misreported", "crashed", "regressed")
    assert kinds(case["old"]) == {"wrong figures"}, "Keras 2 trains right, but sums the workers' running loss"
    assert case["reference_change"] is None, "on one device, both train alike"
