"""Holds the measuring method to its declared version, by training again what was stored under that version.

If a test here fails, a change has altered what distbench measures. Undo it, or give METHOD_VERSION a new value. The
next run then stores new baselines in tests/data/method/, which are committed in place of the old ones.
"""

import json
import os
import re

import pytest
from helpers import DATA, SOUND, SOUND_JAX, WORKLOADS, found_in, measured

from distbench import Workload
from distbench.backends import backend_of
from distbench.store.serialization import dumps, loads
from distbench.system.digests import file_digest
from distbench.system.paths import PACKAGE

VERSION = backend_of(SOUND).method_version
ADVICE = "this changes what is measured, so the backend's METHOD_VERSION must be raised"

# These fields say when, where and how fast a case ran, and not what it measured.
CIRCUMSTANCES = re.compile(r"\.(format|version|stack|measured_at|own_file|rough_step_seconds|rare_crash)\b")

# In a model with long sums, these depend on how the processor happens to round. `Elementwise` covers them.
LEFT_TO_ROUNDING = re.compile(r"\.(departures|worst|rechecks|variable)\b")


def baseline(name, text, version=VERSION):
    """The text that is stored for this version of the method. For a new version, `text` is stored first."""
    path = DATA / "method" / f"{version}{name}"
    if not path.exists():
        path.write_text(text)
    return path.read_text()


def values(stored, fresh, place=""):
    """Pairs up the values of two records. A field that only the fresh one has is new and optional, and is left out."""
    if isinstance(stored, dict) and isinstance(fresh, dict):
        for key, value in stored.items():
            yield from values(value, fresh.get(key), f"{place}.{key}")
    elif isinstance(stored, list) and isinstance(fresh, list) and len(stored) == len(fresh):
        for index, pair in enumerate(zip(stored, fresh, strict=True)):
            yield from values(*pair, f"{place}[{index}]")
    else:
        yield place, stored, fresh


def as_stored(record):
    """The baseline's own JSON for a record. Writing the record anew would add the defaults of later fields."""
    lines = (DATA / "method" / f"{backend_of(record.stack.name).method_version}.jsonl").read_text().splitlines()
    return next(json.loads(line) for line in lines if loads(line).case == record.case)


def differences(stored, fresh, ignored=None, **tolerance):
    return [
        f"{place} was {old} and is {new}"
        for place, old, new in values(as_stored(stored), json.loads(dumps(fresh)))
        if not (CIRCUMSTANCES.match(place) or (ignored and ignored.search(place)))
        and new != (pytest.approx(old, **tolerance) if isinstance(old, float) else old)
    ]


def stored_and_fresh(stack, *cases):
    """The stored and the fresh record of each case."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "CUDA_VISIBLE_DEVICES", "")
        fresh = measured(stack, *cases, files=[WORKLOADS / "method.py"])
    text = "".join(dumps(fresh[case]) for case in sorted(fresh))
    lines = baseline(".jsonl", text, backend_of(stack).method_version).splitlines()
    stored = {record.case: record for record in map(loads, lines)}
    assert stored.keys() == fresh.keys()
    return {case: (stored[case], fresh[case]) for case in stored}


@pytest.fixture(scope="module")
def records():
    return stored_and_fresh(SOUND)


@pytest.fixture(scope="module")
def jax_records():
    return stored_and_fresh(SOUND_JAX, "Elementwise", "Defaults")


def test_a_model_that_every_processor_rounds_alike_gives_the_stored_numbers(records):
    """That includes the twins' gaps, which are as small as their nudge."""
    for case in ("Elementwise/single", "Elementwise/mirrored-2"):
        assert differences(*records[case], rel=1e-4, abs=1e-12) == [], ADVICE


def test_ordinary_models_give_the_stored_records_but_for_rounding(records, jax_records):
    for stored, fresh in [*records.values(), *jax_records.values()]:
        assert differences(stored, fresh, LEFT_TO_ROUNDING, rel=1e-3, abs=1e-3) == [], ADVICE
        assert found_in(fresh)[:2] == found_in(stored)[:2]


def test_these_workloads_use_every_part_of_the_method(records):
    fresh = {case: pair[1] for case, pair in records.items()}
    assert all(step.overall.noise > 0 for step in fresh["Elementwise/mirrored-2"].exact.steps)
    assert fresh["Elementwise/mirrored-2"].outputs
    assert fresh["Defaults/mirrored-2"].exact.reference.neutralised == ("BatchNormalization", "dropout", "random draws")
    assert fresh["Defaults/mirrored-2"].as_written
    assert fresh["Masked/mirrored-2"].split


def test_both_backends_train_the_same_reference_for_other_stacks_to_be_compared_with(records, jax_records):
    on_tensorflow, on_jax = records["Defaults/mirrored-2"][1], jax_records["Defaults/mirrored-2"][1]
    assert on_jax.exact.reference.neutralised == ()
    assert on_jax.exact.reference.left_on == ("BatchNormalization", "random draws")
    one, other = on_tensorflow.exact.reference, on_jax.for_other_stacks.reference
    assert one.neutralised == other.neutralised
    assert other.initial == pytest.approx(one.initial, abs=1e-5)
    assert other.marks[-1].projection == pytest.approx(one.marks[-1].projection, abs=1e-5)


def test_the_defaults_of_workload_and_the_shipped_data_are_those_of_this_version():
    now = {name: getattr(Workload, name) for name in ("batch_size", "epochs", "fit_options", "stall_timeout", "bands")}
    now |= {path.name: file_digest(path) for path in sorted((PACKAGE / "datasets").glob("*.npz"))}
    stored = json.loads(baseline(".defaults.json", json.dumps(now, indent=4) + "\n"))
    assert {name: now.get(name) for name in stored} == stored, ADVICE
