"""The workarounds for the faults of Keras 3.16.0 train as on one device."""

import json
from dataclasses import replace

import pytest
from helpers import ROOT, WORKLOADS, command, found_in, measured

from distbench.judge.faults.notes import note_on
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import install
from distbench.store.shipped import shipped_summary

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
    # TensorFlow now and then dies in native code. A record mentions that, even if the repeated job was right.
    assert found_in(replace(records[case], rare_crash=None)) == ("ok", set(), "")


@pytest.mark.parametrize(("backend", "name"), [("tensorflow", "keras-3.16.0"), ("jax", "keras-3.16.0,jax")])
def test_each_script_fails_without_its_workaround_and_passes_with_it(backend, name):
    catalogue = Catalogue()
    python = install(stack := catalogue.find(name), catalogue.lock(stack)).python
    notes = (note_on([each.id]) for each in shipped_summary().faults if each.backend == backend)
    scripts = {each["script"] for each in notes if "script" in each}
    assert len(scripts) > 10
    files = [ROOT / "docs" / "faults" / f"{each}.py" for each in scripts]
    variables = {"KERAS_BACKEND": backend, "JAX_PLATFORMS": "cpu"}
    done = command(python, ROOT / "tests" / "run_fault_scripts.py", *files, cwd=ROOT, **variables)
    errors = json.loads(done.stdout.splitlines()[-1])
    assert {script: (bool(plain), mended) for script, (plain, mended) in errors.items()} == dict.fromkeys(
        scripts, (True, None)
    )
