"""The judge on real trainings: planted faults are found, and healthy models pass."""

import re
import sys
from pathlib import Path

import pytest
from helpers import ROOT, SOUND, WORKLOADS, command, found_in, measured

pytestmark = pytest.mark.slow

HEALTHY = ["WithDropout", "Chaotic", "ShuffledDataset", "Words", "LongSums", "Regression", "WarmingUp"]
PLANTED = {
    "OnePercentBehindDropout/mirrored-2": ("drifted", "wrong updates", "from step 1, updates are 1.01x"),
    "TwoPercentInBfloat16/mirrored-2+bf16": ("drifted", "wrong updates", "updates are about 1.01x"),
    "SummedUnderAdam/mirrored-2": ("drifted", "wrong updates", "2.0x the reference's: gradients look summed"),
    "OneBadStep/mirrored-2": ("drifted", "wrong updates", "at step 25"),
    "StaleWorker/multiworker-2+loop": ("drifted", "replicas apart", "from step 48"),
    "WrongMetric/mirrored-2": ("misreported", "wrong figures", "the reported accuracy in epoch 1"),
    "WeightsRoundedByACallback/mirrored-2": ("drifted", "moved between steps", "outside any step"),
}
# The stale worker reports its own figures, and the step after the rounding starts from other weights.
ALSO = {
    "StaleWorker/multiworker-2+loop": ["wrong figures"],
    "WeightsRoundedByACallback/mirrored-2": ["does not repeat"],
}


@pytest.fixture(scope="module")
def records():
    files = [
        WORKLOADS / "healthy.py",
        *(ROOT / f"perf/planted/{name}.py" for name in ("reduction", "reporting", "training")),
    ]
    return measured(SOUND, *HEALTHY, "FineTuned", *PLANTED, files=files)


@pytest.mark.parametrize("workload", HEALTHY)
def test_healthy_models_are_ok(records, workload):
    assert [found_in(each)[:2] for each in records.values() if each.workload == workload] == [("ok", set())] * 2


def test_a_healthy_model_only_loses_the_batches_that_keras_takes_from_its_generator(records):
    assert found_in(records["FineTuned/single"])[:2] == ("ok", set())
    _, kinds, cause = found_in(records["FineTuned/mirrored-2"])
    assert kinds == {"wrong input"}
    # The lost batches are those that a discarded iterator has prefetched, so their number depends on timing.
    assert any(f"{16 * left} arrive in {left} batches, against 128 in 8 on one device" in cause for left in range(2, 8))


@pytest.mark.parametrize("case", PLANTED)
def test_planted_faults_are_found(records, case):
    verdict, kinds, cause = found_in(records[case])
    assert (verdict, kinds) == (PLANTED[case][0], {PLANTED[case][1], *ALSO.get(case, [])})
    assert PLANTED[case][2] in cause


def test_the_hard_cases_are_really_hard(records):
    assert records["Chaotic/mirrored-2"].exact.run.gap > 0.1
    assert 25 not in [step.step for step in records["OneBadStep/mirrored-2"].exact.steps]
    assert records["WithDropout/mirrored-2"].as_written.run.gap > 0.01


def test_state_that_a_model_hides_does_not_pass_for_noise(records):
    assert max(twin.gap for twin in records["WarmingUp/single"].exact.reference.twins) < 1e-4


def test_a_twin_in_float32_shows_what_long_sums_lose(records):
    updates = [update for step in records["LongSums/single+xla+bf16"].exact.steps for update in step.worst]
    assert max(update.gap for update in updates) > 0.1


def test_loaded_weights_are_kept(records):
    """They are all equal, so every class gets a third."""
    assert records["FineTuned/single"].exact.reference.untrained["loss"] == pytest.approx(1.098612)


def test_a_record_says_what_ran_where(records):
    record = records["WithDropout/mirrored-2"]
    assert record.exact.reference.neutralised == ("dropout",)
    assert (record.stack.keras, record.stack.packages["keras"]) == ("3.10.0", "3.10.0")
    assert len(record.devices.names) == 2
    assert record.devices.kind in ("logical CPU", "GPU")
    assert len(record.exact.run.curve.loss) == record.exact.run.steps == 32


def test_a_seeded_part_of_the_detection_benchmark():
    """This seed draws float32 cases, which are much quicker than those in 16 bits."""
    output = command(Path(sys.executable), "perf/detection.py", "--quick=34", "--processes=1", cwd=ROOT).stdout
    assert re.search(r"distbench +2 of 2 +0 of 2\n", output)


ON_JAX = {
    "OnePercentBehindDropout/mirrored-2": ("wrong updates", "from step 1, updates are 1.01x"),
    "ReplicasStartApart/mirrored-2": ("replicas apart", "from step 1"),
    "WorkersStartApart/multiworker-2": ("replicas apart", "the workers start from different weights"),
    "OneSlotNotSharded/sharded-1x2": ("not sharded", "each device holds (16, 16)"),
}


@pytest.fixture(scope="module")
def jax_records():
    files = [ROOT / f"perf/planted/{name}.py" for name in ("reduction", "training", "jax_only")]
    return measured("keras-3.16.0,jax", *ON_JAX, files=files)


@pytest.mark.parametrize("case", ON_JAX)
def test_planted_faults_are_found_on_jax(jax_records, case):
    kind, words = ON_JAX[case]
    verdict, kinds, cause = found_in(jax_records[case])
    assert verdict == "drifted"
    assert kind in kinds
    assert words in cause


def test_a_part_of_the_detection_benchmark_on_jax():
    """The healthy model's long sums in float16 round far worse on two devices than on one."""
    cases = ["--case=MovingMeanOfOneShard/*", "--case=ConvChaotic23/mirrored-2+fp16"]
    output = command(Path(sys.executable), "perf/detection.py", "--stack=keras-3.16.0,jax", *cases, cwd=ROOT).stdout
    assert re.search(r"distbench +1 of 1 +0 of 1\n", output)
