"""Trains on a workload's real input, watches its memory, and loads its saved model on another release."""

import pytest
from helpers import SOUND, WORKLOADS, checked, found_in, measured

from distbench.core.findings import Kind, Verdict

pytestmark = pytest.mark.slow

FILE = WORKLOADS / "real_input.py"


@pytest.fixture(scope="module")
def records():
    return measured(SOUND, "RaggedTokens/*", "*/mirrored-2", files=[FILE])


def test_ragged_input_trains_on_one_device_and_crashes_on_two(records):
    assert found_in(records["RaggedTokens/single"])[0] is Verdict.OK
    verdict, _, cause = found_in(records["RaggedTokens/mirrored-2"])
    assert verdict is Verdict.CRASHED
    assert "'RaggedTensor' object has no attribute 'device'" in cause


def test_a_distributed_dataset_is_refused_only_by_the_bad_release(records):
    assert found_in(records["FromFunction/mirrored-2"])[0] is Verdict.OK
    [bad] = measured("keras-3.8.0", "FromFunction/mirrored-2", files=[FILE]).values()
    assert "Unrecognized data type" in bad.failure.reason


def test_examples_that_only_replicas_repeat_are_counted(records):
    _, kinds, cause = found_in(records["RepeatsOnReplicas/mirrored-2"])
    assert kinds == {Kind.WRONG_INPUT}
    assert "64 of 128 are distinct, against 128 of 128" in cause


def test_a_stall_a_leak_and_a_lost_setting_each_block_for_their_own_reason(tmp_path):
    options = f"--workload={FILE}", "--case=Stalls/*", "--case=Hoards/*", "--case=Forgets/*", "--trigger-seconds=0"
    _, cases = checked("keras==3.9.2", SOUND, *options, cwd=tmp_path, status=1)
    # Only the planted stall is certain to be slower on a busy machine.
    assert cases["Stalls/single"]["activities"]["real_input"]["new_seconds"] > 0.02
    assert {name: set(case["blocked_by"]) - {"slower"} for name, case in cases.items()} == {
        "Stalls/single": set(),
        "Hoards/single": {"leak"},
        "Forgets/single": {"not restored"},
    }
    assert "MB with each epoch" in cases["Hoards/single"]["new"]["cause"]
