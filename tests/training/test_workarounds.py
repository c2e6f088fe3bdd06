"""The workarounds for the faults of Keras 3.16.0 train as on one device."""

import pytest
from helpers import WORKLOADS, found_in, measured

pytestmark = pytest.mark.slow

CASES = [
    "LoopOnWorkers/multiworker-2",
    "LoopWithParameterServer/parameter-server-2",
    "LoopWithCentralStorage/central-storage-2",
    "DropRemainder/mirrored-2",
    "EqualShares/mirrored-3",
    "AverageThenGlobalClipNorm/mirrored-2",
    "AverageThenClipNorm/mirrored-2",
    "AverageThenClipValue/mirrored-2",
    "AverageThenCheckOverflow/mirrored-2",
    "PerExampleLoss/mirrored-2",
    "UnrolledSteps/mirrored-2",
    "AccumulateInTrainStep/mirrored-2",
    "SynchronizeBatchNorm/mirrored-2",
    "LookUpInPipeline/mirrored-2",
    "PredictOneBatch/mirrored-2",
    "DatasetFromGenerator/mirrored-2",
]


@pytest.fixture(scope="module")
def records():
    return measured("keras-3.16.0", *CASES, files=[WORKLOADS / "workarounds.py"])


@pytest.mark.parametrize("case", CASES)
def test_the_workaround_is_ok_on_3_16_0(records, case):
    assert found_in(records[case]) == ("ok", set(), "")
