"""Real faults of Keras that take little training to find, so that the quick run of the tests has them too."""

import pytest
from helpers import checked, found_in, measured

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


def test_moving_to_3_8_0_is_no_go(tmp_path):
    case = "DenseSGD/mirrored-2"
    report, cases = checked("keras==3.10.0", "keras==3.8.0", "--case", case, cwd=tmp_path, status=1)
    assert report["decision"] == "no-go"
    assert (cases[case]["old"]["verdict"], cases[case]["new"]["verdict"]) == ("ok", "nan")
    assert cases[case]["change"] == "regressed"
    assert cases[case]["speed"]["low"] < cases[case]["speed"]["ratio"] < cases[case]["speed"]["high"]
    assert list(tmp_path.iterdir()) == []
