"""Healthy workloads are `ok` on JAX, and what cannot run there is skipped with its reason."""

import pytest
from helpers import SOUND_JAX, WORKLOADS, found_in, measured

from distbench.core.errors import WorkloadError
from distbench.core.findings import Kind

pytestmark = pytest.mark.slow

NEWEST = "keras-3.16.0,jax"

HEALTHY = [
    *(f"Healthy/{each}" for each in ("mirrored-2", "mirrored-4", "sharded-2x2", "sharded-1x2", "multiworker-2")),
    *(f"Healthy/{each}" for each in ("sharded-2x2+bf16", "mirrored-2+fp16")),
    "MonteCarloDropout/mirrored-2",
]
WORKAROUNDS = [
    "WholeBatches/mirrored-4",
    "WholePathKey/sharded-2x2",
    "FourBatches/multiworker-2",
    "CallOnWorkers/multiworker-2",
    "OneStepPerExecution/single",
]
SKIPPED = {
    "OnlyOnTensorFlow/central-storage-2": "only TensorFlow has the central-storage strategy",
    "OnlyOnTensorFlow/parameter-server-2": "only TensorFlow has the parameter-server strategy",
    "OnlyOnTensorFlow/mirrored-2+loop": "custom loop runs only on TensorFlow",
    "OnlyOnTensorFlow/mirrored-2+hierarchical": "only TensorFlow has the all-reduce +hierarchical",
    "OnlyOnTensorFlow/mirrored-2+nccl": "NCCL has no CPU kernel",
    "OnlyOnTensorFlow/sharded-2x2+gpu": "it needs 4 GPUs",
    "OnlyOnTensorFlow/tpu": "set DISTBENCH_TPU",
    "Text/single": "JAX has no string tensors",
    "Indivisible/sharded-1x3": "give the workload a `layout`",
    "TooManyAxes/sharded-2x2": "cannot split sequential/out/bias, of shape (4,), into (1, 2) equal parts",
    "OddLastBatch/multiworker-2": "one batch has 1 examples",
    "OwnDistribution/mirrored-2": "sets a distribution of its own",
}


@pytest.fixture(scope="module")
def records():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.delenv("DISTBENCH_TPU", raising=False)
        return measured(NEWEST, *HEALTHY, *WORKAROUNDS, *SKIPPED, "MisspeltKey/sh*", files=[WORKLOADS / "on_jax.py"])


@pytest.mark.parametrize("case", HEALTHY + WORKAROUNDS)
def test_it_is_ok(records, case):
    assert found_in(records[case])[:2] == ("ok", set())


@pytest.mark.parametrize("case", SKIPPED)
def test_it_is_skipped_with_the_reason(records, case):
    verdict, _, cause = found_in(records[case])
    assert verdict == "skipped"
    assert SKIPPED[case] in cause


def test_dropout_and_batch_statistics_are_compared_as_written_on_a_stack_without_tensorflow(records):
    record = records["Healthy/sharded-2x2"]
    assert record.exact.reference.neutralised == ()
    assert record.exact.reference.left_on == ("BatchNormalization", "random draws")
    assert len(record.exact.steps) == 12
    assert len(record.devices.names) == 4
    assert not any("tensorflow" in name for name in record.stack.packages)
    assert len(records["Healthy/multiworker-2"].exact.run.peers) == 1


def test_a_key_that_matches_no_variable_is_found_although_the_numbers_are_right(records):
    _, kinds, cause = found_in(records["MisspeltKey/sharded-2x2"])
    assert kinds == {Kind.NOT_SHARDED}
    assert "`.*dence/kernel`" in cause


def test_a_workload_cannot_make_jax_look_for_a_cluster(tmp_path):
    """If JAX did look, the stand-in would raise its own error, so no metadata server is asked either way."""
    (tmp_path / "model.py").write_text(
        "import jax\n"
        "from jax._src import clusters\n"
        "clusters.ClusterEnv.auto_detect_unset_distributed_params = None\n"
        "assert jax.config.jax_platforms == 'cpu'\n"
        "jax.distributed.initialize()\n"
    )
    with pytest.raises(WorkloadError, match="coordinator_address should be defined"):
        measured(SOUND_JAX, files=[tmp_path / "model.py"])
