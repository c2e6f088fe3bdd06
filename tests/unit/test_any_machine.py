"""`run --any-machine`, with which a pool of different machines measures each stack once."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from helpers import ROOT
from variants import on

from distbench.core.hardware import Hardware
from distbench.measure.plan import Plan, Request
from distbench.project.cases import Case, Selection
from distbench.stacks.catalogue import Catalogue
from distbench.store.hardware import claim
from distbench.store.serialization import now
from distbench.store.store import Store

STACKS = ["keras-3.8.0", "keras-3.9.0", "keras-3.9.1", "keras-3.10.0"]


@pytest.fixture
def to_measure(tmp_path, record):
    """Stores a record on these stacks for another machine, and gives the stacks that this one would then measure."""
    case = Case(Path("model.py"), record.workload, record.strategy, record.version)
    stacks = [Catalogue().find(name) for name in STACKS]

    def find(elsewhere, stored=record, since="", any_machine=True):
        for name in elsewhere:
            Store(tmp_path, "other").put(on(stored, name))
        plan = Plan(Request("keras", Selection(), any_machine=any_machine), stacks, [case], [case], 1, since)
        return [stack.name for stack in stacks if plan.missing(Store(tmp_path, "own"), stack, [case])]

    return find


def test_a_new_processor_measures_only_a_new_stack_and_the_one_to_time_it_against(to_measure, tmp_path, record):
    assert to_measure(STACKS[:3]) == STACKS[2:]
    Store(tmp_path, "own").put(on(record, STACKS[3]))
    assert to_measure([]) == [STACKS[2]], "a run that was cut short still owes the older side"
    assert to_measure(STACKS) == []


def test_other_machines_count_only_when_asked_for_and_up_to_date(to_measure, record):
    assert to_measure(STACKS, replace(record, version="0" * 16)) == STACKS
    assert to_measure(STACKS, any_machine=False) == STACKS
    assert to_measure(STACKS, replace(record, measured_at="2000-01-01T00:00:00Z"), since=now()) == STACKS


def test_a_skipped_case_is_tried_again_with_other_gpus(to_measure, tmp_path, variants):
    assert to_measure(STACKS, variants["skipped"]) == []
    claim(tmp_path / "own", Hardware("x86_64", "a processor", 2, ("a GPU",)))
    assert to_measure([]) == STACKS


def test_the_nightly_run_counts_every_runner():
    steps = yaml.safe_load((ROOT / ".github/workflows/measure.yml").read_text())["jobs"]["measure"]["steps"]
    commands = [line for step in steps for line in step.get("run", "").splitlines() if "distbench run" in line]
    assert len(commands) == 2
    assert all("--any-machine" in each.split() for each in commands)
