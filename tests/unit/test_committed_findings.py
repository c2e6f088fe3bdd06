"""What the committed results of all machines say, and what is derived from them."""

import functools
import itertools
import json
import random
import subprocess
import sys
from dataclasses import replace

import pytest
from helpers import DATA, ROOT, WORKLOADS
from tables import committed, summary_of

from distbench.core.findings import Finding, Kind
from distbench.core.stack_names import backend_name
from distbench.judge.answer import Answer, Scope
from distbench.judge.backends import keras_track
from distbench.judge.faults.listing import list_faults
from distbench.judge.faults.matching import KnownFaults
from distbench.judge.faults.notes import notes
from distbench.judge.policy import Policy
from distbench.judge.stored_comparison import StoredComparer
from distbench.judge.upgrade import compare_given
from distbench.project.features import builtin_features
from distbench.report.bisection import several_as_text
from distbench.store.shipped import shipped_summary
from distbench.store.store import Store


@pytest.fixture(scope="module")
def faults():
    return list_faults(committed()).entries


def answers(summary):
    @functools.cache
    def view(old_backend, new_backend):
        on_backend = summary.on_backend(new_backend, old_backend)
        return Scope.of(on_backend.cases, [], {}), StoredComparer(on_backend, Policy())

    return lambda old, new: Answer.of(
        *view(backend_name(old), backend_name(new)), summary.index_of[old], summary.index_of[new]
    )


@pytest.mark.slow
def test_no_machine_contradicts_a_go_between_any_two_stacks():
    """Each machine's own decision comes from its records and its pairs, as `check` would give it.

    It tries every pair of releases, and a seeded sample of the pairs with a commit.
    """
    table, answer = committed(), answers(summary_of(committed()))
    on = {}
    for cell in (cell for history in table.histories for row in history.cases.values() for cell in row.values()):
        for each in cell.outcomes:
            on.setdefault(each.stack, {})[each.case, each.machine] = each
    differences, seen = table.histories[0].differences, set()
    pairs = list(itertools.permutations(on, 2))
    with_commit = [each for each in pairs if "@" in "".join(each)]
    for old, new in [
        *(each for each in pairs if "@" not in "".join(each)),
        *random.Random(0).sample(with_commit, 2000),
    ]:
        found = answer(old, new)
        seen.add(found.word)
        if found.decision != "go":
            continue
        for case, machine in on[old].keys() & on[new].keys():
            if case in table.lacking[backend_name(new)]:
                continue
            one, other, speeds = on[old][case, machine], on[new][case, machine], table.speeds[machine]
            backwards = speeds.get((case, one.version, new, old))
            speed = speeds.get((case, other.version, old, new)) or (backwards and backwards.inverse)
            moved = differences[one.workload].between(one.fingerprint, other.fingerprint)
            if compare_given(one, other, moved, speed).blocks:
                ways = table.features_on(backend_name(new), case).ways_to_use
                assert found.word == "go-unless", (old, new, case)
                is_named = [any(set(named) <= set(way) for named in found.unless) for way in ways]
                names_a_part = any(part in named for part in other.judgement.parts for named in found.unless)
                assert all(is_named) or names_a_part, (old, new, case)
    assert seen == {"go", "go-unless", "no-go", "undecided"}


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ("keras-3.15.1", "keras-3.16.0", "no-go"),
        ("keras-3.15.0", "keras-3.16.0", "no-go"),
        ("keras-3.15.1", "keras-3.16.0,tensorflow-2.22.0", "no-go"),
        ("keras-3.6.0", "keras-3.8.0", "no-go"),
        ("keras-3.10.0", "keras-3.11.3", "go-unless"),
        ("keras-3.10.0", "keras-3.15.1", "go-unless"),
        ("tf-keras-2.18.0", "keras-3.16.0", "go-unless"),
    ],
)
def test_the_answer_between_real_releases(old, new, word):
    assert answers(shipped_summary())(old, new).word == word


def test_a_part_that_a_release_breaks_is_named_in_the_answer_and_has_its_commits(faults):
    unless = answers(shipped_summary())("keras-3.10.0", "keras-3.11.3").unless
    assert unless == [(f"Conv{rank}DTranspose",) for rank in (1, 2, 3)]
    [fault] = (each for each in faults if "Conv2DTranspose" in each.parts and each.backend == "tensorflow")
    assert (fault.introduced_by.hash[:10], fault.fixed_by.hash[:10]) == ("92bfff0d7b", "30201a5dca")


@pytest.mark.parametrize(
    ("case", "verdict", "versions", "triggers"),
    [
        ("DenseAdam/mirrored-2", "nan", "keras 3.7.0 to 3.9.2", ()),
        ("DenseSGD/mirrored-8", "collapsed", "keras 3.5.0 to 3.7.0", ()),
        ("GlobalClipNorm/mirrored-2", "drifted", "keras 3.5.0 to 3.16.0", ("global_clipnorm", "clipnorm", "clipvalue")),
        ("BatchNorm/mirrored-2", "drifted", "keras 3.5.0 to 3.6.0 and 3.8.0 to 3.16.0", ("BatchNormalization",)),
        ("Strategies/central-storage-2", "misreported", "keras 3.8.0 to 3.16.0", ("CentralStorageStrategy",)),
        ("EmbeddingRMSprop/mirrored-2", "crashed", "keras 3.5.0 to 3.9.2", ("Embedding", "RMSprop")),
    ],
)
def test_a_real_fault_is_one_entry_with_its_own_range(faults, case, verdict, versions, triggers):
    [fault] = (each for each in faults if (each.verdict, each.range) == (verdict, versions) and case in each.cases)
    assert set(triggers) <= set(fault.triggers)
    assert bool(triggers) == bool(fault.triggers)


def test_the_nan_and_the_summed_gradients_are_not_listed_again_for_another_machine_or_track(faults):
    assert sum("DenseSGD/mirrored-2" in each.cases for each in faults if each.backend == "tensorflow") == 4
    [nan] = (each for each in faults if each.verdict == "nan" and not each.triggers)
    assert (nan.introduced_by.hash[:10], nan.fixed_by.hash[:10], len(nan.machines)) == ("28d39c0cc7", "4aae578b7f", 4)
    assert len({each.title for each in faults}) == len(faults)


def test_the_split_reference_makes_no_finding_of_its_own():
    cell = committed().histories[0].cases["SpectralNorm/mirrored-2"]["keras-3.9.2"]
    assert [each.kind for each in cell.judgement.findings] == ["wrong figures"]


def test_every_id_of_the_first_release_leads_to_one_entry(faults):
    entries = [(name, each) for each in faults for name in (each.id, *each.also_known_as)]
    assert len(dict(entries)) == len(entries)
    assert json.loads((DATA / "released" / "fault-ids.json").read_text()).keys() <= dict(entries).keys()
    assert "global_clipnorm" in dict(entries)["5a8df8e4"].triggers


def test_every_note_has_its_fault_and_every_open_fault_a_tested_workaround(faults):
    assert notes().keys() <= {name for each in faults for name in (each.id, *each.also_known_as)}
    files = {"keras": "workarounds.py", "keras,jax": "on_jax.py"}
    for fault in (each for each in faults if each.is_open and each.track in files):
        note = notes()[fault.id]
        assert "script" in note or f"class {note['tested_by']}(" in (WORKLOADS / files[fault.track]).read_text()
    scripts = {each["script"] for each in notes().values() if "script" in each}
    assert scripts == {each.stem for each in (ROOT / "docs" / "faults").glob("*.py")}


def test_a_note_joins_the_entries_of_one_cause_and_a_law_keeps_a_like_hint_apart(faults):
    [iou] = (each for each in faults if "BinaryIoU" in each.triggers and each.backend == "tensorflow")
    assert {"IoU", "MeanIoU"} < set(iou.parts)
    [scalar] = (each for each in faults if each.is_open and "DiceLoss/mirrored-2" in each.cases)
    assert (scalar.id, sorted(scalar.cases)) == ("d4d0db3d", ["DiceLoss/mirrored-2", "ScalarLoss/mirrored-2"])


def test_a_change_goes_to_the_law_that_its_wrong_side_breaks_and_not_to_an_older_fault_of_its_feature(faults):
    ranges = {each.range for each in faults if "mask_zero" in each.triggers and each.track == "keras"}
    assert ranges == {"keras 3.0.0 to 3.11.3", "keras 3.16.0"}
    assert [each.title for each in faults if each.example.case == "PaddedSequences/single"] == []


def test_keras_2_does_not_overrule_a_formula(faults):
    """The docs leave Softmax's answer to a mask without values open. Keras 2 shares the focal loss's fault."""
    is_change = {
        part: [each.is_change for each in faults if part in each.parts and each.track == "keras"]
        for part in ("Softmax", "CategoricalFocalCrossentropy")
    }
    assert is_change == {"Softmax": [True], "CategoricalFocalCrossentropy": [False]}


def test_every_built_in_workload_says_what_it_tests():
    assert [case for case, each in committed().features.items() if not each.declared] == []
    assert builtin_features()["XlaResNet50Sane"] == ("BatchNormalization",)


def test_results_on_one_device_are_the_same_on_every_machine():
    """The answer relies on this where two stacks were measured on different machines."""
    table, compared = committed(), 0
    by_track = {each.track: each for each in table.histories}
    for cell in (cell for history in table.histories for row in history.cases.values() for cell in row.values()):
        keras = by_track[keras_track(backend_name(cell.outcome.stack))]
        same_keras = keras.cases.get(cell.outcome.case, {}).get(table.keras_release(cell.outcome.stack))
        for one, other in itertools.product(cell.outcomes, same_keras.outcomes if same_keras else ()):
            compared += one.machine != other.machine
            assert keras.differences[one.workload].between(one.fingerprint, other.fingerprint) is None
    assert compared > 1000


def test_the_wheels_summary_and_the_docs_follow_the_results():
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/refresh_findings.py", "--check"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "ids", [("f274aa67", "5b1de6cf", "aaa88428", "89271785"), ("c4437248", "f04b8dc6", "37ead82f")]
)
def test_one_cause_with_several_symptoms_is_one_entry(faults, ids):
    [fault] = (each for each in faults if each.id == ids[0])
    assert set(ids[1:]) <= set(fault.also_known_as)


def test_keras_2_decides_a_change_in_the_updates_but_none_in_the_initial_weights(faults):
    by_id = {name: each for each in faults for name in (each.id, *each.also_known_as)}
    assert by_id["7c0728cc"].range == "keras 3.0.0 to 3.13.2"
    assert "activity_regularizer" in by_id["7c0728cc"].triggers
    assert not by_id["7c0728cc"].is_change
    assert by_id["4dda76fb"].is_change


@pytest.mark.parametrize(
    ("kind", "triggers", "strategy", "expected"),
    [(Kind.WRONG_UPDATES, [], "single+dense", "f16993e7"), (Kind.NOT_EQUAL, ["BinaryIoU"], "single", "e84b3ec2")],
)
def test_a_joined_fault_is_recognised_by_any_of_its_triggers(faults, record, kind, triggers, strategy, expected):
    known = KnownFaults(faults, replace(record.stack, name="keras-3.16.0", keras="3.16.0"))
    assert [each.id for each in known.matching(Finding(kind, ""), triggers, strategy)] == [expected]


def test_a_change_that_was_rolled_back_is_blamed_only_where_it_reached_a_release(faults):
    """Before 3.5.0, b291f7c83a brought the all-reduce, 36a06289b2 took it out, and f0e79cfa80 relanded it."""
    by_id = {each.id: each for each in faults}
    summed, apart = by_id["2f2e2112"], by_id["1baf8125"]
    assert (summed.introduced_by.hash[:10], summed.fixed_by.hash[:10]) == ("f0e79cfa80", "38b9b9ca86")
    assert (apart.introduced_by, apart.fixed_by.hash[:10]) == (None, "f0e79cfa80")


def test_a_later_range_on_another_track_does_not_hide_the_commit_that_the_main_line_shows(faults):
    """The crash of RMSprop on an Embedding also has a range among TensorFlow's releases, which begins later."""
    [crash] = (each for each in faults if each.id == "e46accfc")
    assert crash.fixed_by.hash[:10] == "78ca6a46b6"


def test_a_change_that_was_narrowed_only_to_a_release_does_not_count_as_traced():
    """Both were fixed in 3.16.0, but the repository that was searched ended before the second fix."""
    cases = "OwnLoop/mirrored-2", "MovingAverage/mirrored-2"
    stored = Store(ROOT / "results", "reference-2cpu").bisections()
    found = [each for each in stored if each.case in cases and each.bad == "keras-3.16.0"]
    report = several_as_text(found, "keras-3.15.1", "keras-3.16.0", case_count=2)
    assert report.startswith("Traced 1 of 2 changes")
    assert report.index("\n195ba1de73 ") < report.index("\nFixed in keras-3.16.0\n")


def test_a_fault_on_jax_is_narrowed_to_its_releases_and_commits(faults):
    [fault] = (each for each in faults if "Conv2DTranspose" in each.parts and each.backend == "jax")
    [span] = fault.main_spans
    assert (span.introduced, span.fixed) == ("keras-3.11.0,jax", "keras-3.15.0,jax")
    assert (fault.introduced_by.hash[:10], fault.fixed_by.hash[:10]) == ("92bfff0d7b", "30201a5dca")


def test_a_case_that_does_not_show_a_joined_fault_nearby_does_not_interrupt_its_range(faults):
    """On 3.7.0 only RandomLayers was measured, which does not show this one on the releases around it either."""
    [fault] = (each for each in faults if each.id == "b38b2e24")
    assert fault.range == "keras 3.0.5 to 3.16.0 on JAX"


def test_a_title_about_one_pair_does_not_cover_the_other_faults_of_its_class(faults):
    """Keras 3.0.0 has no `lora_alpha`. There, `Dense` fails the pair for its constraints."""
    of_dense = {each.range: each.title for each in faults if "Dense" in each.parts and each.track == "keras"}
    assert "lora_alpha" in of_dense["keras 3.10.0 to 3.15.1"]
    assert "constraint" in of_dense["keras 3.0.0"]
