"""Real faults of Keras on JAX are found on their bad releases, and are gone on their good ones."""

import functools

import pytest
from helpers import WORKLOADS, found_in, measured

from distbench.core.findings import Kind
from distbench.judge.outcome import outcome
from distbench.judge.references import ReferenceDifferences

pytestmark = pytest.mark.slow

OWN = ("LastBatchOfSix", "OutKernel", "ThreeBatches", "Seeded", "Healthy", "EightRows")
SLOTS, NOT_DIVISIBLE = "the optimizer's slots are not sharded", "should be divisible by 4"

# For each stack and case: the kind of its only finding and words from its cause, or None if it is `ok`.
EXPECTED = {
    "keras-3.9.2,jax": {
        "ShardedAdam/sharded-2x2": (Kind.NOT_SHARDED, SLOTS),
        "Strategies/multiworker-2": (Kind.REPLICAS_APART, "without a seed, the workers start from different weights"),
        "Seeded/multiworker-2": None,
        "Healthy/mirrored-4": None,  # whichever order the devices get their parts in
        "LastBatchOfSix/mirrored-4": (Kind.CRASHED, "equal division"),
    },
    "keras-3.10.0,jax": {"ShardedAdam/sharded-2x2": None, "Strategies/multiworker-2": None},
    "jax-0.4.35": {"Seeded/multiworker-2": None},
    "keras-3.16.0,jax-0.10.2": {"Healthy/multiworker-2": None, "Healthy/sharded-2x2": None},
    "keras-3.13.2,jax": {"OutKernel/sharded-2x2": None},
    "keras-3.15.1,jax": {"OneBatchOfSeveralSteps/single": None, "EightRows/single": None},
    "keras-3.16.0,jax": {
        "OneBatchOfSeveralSteps/single": (Kind.CRASHED, "TypeError"),
        "EightRows/single": None,  # one device has nothing to differ from, but see the last test
        "LastBatchOfSix/mirrored-4": (Kind.CRASHED, NOT_DIVISIBLE),
        "OutKernel/sharded-2x2": (Kind.NOT_SHARDED, "(16, 4) of sequential/out/kernel, which `out.*kernel` matches"),
        "ThreeBatches/multiworker-2": (Kind.HUNG, "worker 1 has finished, and left the others waiting"),
        "PredictOnWorkers/multiworker-2": (Kind.CRASHED, "non-addressable"),
    },
}


@functools.cache
def records(stack):
    own = [case for case in EXPECTED[stack] if case.startswith(OWN)]
    built_in = [case for case in EXPECTED[stack] if case not in own]
    found = measured(stack, *own, files=[WORKLOADS / "on_jax.py"]) if own else {}
    return found | (measured(stack, *built_in) if built_in else {})


@pytest.mark.parametrize(("stack", "case"), [(stack, case) for stack, cases in EXPECTED.items() for case in cases])
def test_the_verdict(stack, case):
    _, kinds, cause = found_in(records(stack)[case])
    kind, words = EXPECTED[stack][case] or (None, "")
    if (stack, case) == ("keras-3.9.2,jax", "ShardedAdam/sharded-2x2"):
        kinds &= {kind}  # in some processes, that release also gives the mesh's devices the wrong examples
    assert kinds == {kind} - {None}, cause
    assert words in cause


def test_eight_steps_for_one_batch_show_as_a_change_between_the_releases():
    stacks = "keras-3.15.1,jax", "keras-3.16.0,jax"
    old, new = (outcome(records(each)["EightRows/single"]).fingerprint for each in stacks)
    assert "the values of steps from after_fit() differ" in ReferenceDifferences([old, new]).between(old, new)
