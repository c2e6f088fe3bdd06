"""The sweep covers Keras's API, its formulas agree with other libraries, and it finds faults on one device."""

import json

import pytest
from helpers import ROOT, command, measured

from distbench.core.findings import Kind
from distbench.core.stack_names import KERAS_ON_JAX
from distbench.judge.verdict import judge
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import install

pytestmark = pytest.mark.slow


def run_witnesses():
    """What sweep_witnesses.py finds on the newest Keras."""
    catalogue = Catalogue()
    newest = catalogue.track(KERAS_ON_JAX)[-1]
    python = install(newest, catalogue.lock(newest), ("optax", "scikit-learn")).python
    variables = {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu", "PYTHONPATH": f"{ROOT}"}
    return json.loads(command(python, ROOT / "tests" / "sweep_witnesses.py", cwd=ROOT, **variables).stdout)


def test_the_sweep_covers_the_api_and_its_formulas_agree_with_other_libraries():
    witnessed = run_witnesses()
    assert witnessed["gaps"] == []
    assert witnessed["planted gaps"] == ["Huber.invented", "Invented"]
    disagreeing, compared = witnessed["formulas"]
    assert disagreeing == []
    assert compared >= 38


def unequal_pairs(stack, case):
    findings = judge(measured(stack, case)[case]).findings
    assert {each.kind for each in findings} <= {Kind.NOT_EQUAL}
    return {each.trigger: each.figures for each in findings}


def test_it_finds_that_huber_loses_its_delta():
    found = unequal_pairs("keras-3.10.0", "LossFormulas/single")
    assert found["Huber"] == {"Huber(delta=0.3): the loss after rebuilding it from its config"}
    assert "MeanSquaredError" not in found


def test_it_finds_that_adam_is_wrong_on_repeated_tokens_and_sgd_is_not():
    found = unequal_pairs("keras-3.16.0", "EmbeddingUpdates/single")
    wrong = {name.split(": ")[1].partition("(")[0] for name in found["repeated tokens"]}
    assert "Adam" in wrong
    assert "SGD" not in wrong
    assert "Adam" not in found  # that part has distinct tokens
