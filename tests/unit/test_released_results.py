"""What the first release stored opens with the same verdicts, and still counts as measured."""

import json
import math
from dataclasses import replace

import pytest
from helpers import COMMITTED, ROOT, SOUND, distbench
from released import ADDED_WORKLOAD, MACHINES, append, copy_of_project, measurements, same_method

from distbench.asv.merge_rows import rows_of
from distbench.asv.methods import series_version
from distbench.asv.migration import migrate
from distbench.asv.series import series
from distbench.backends import DEFAULT_BACKEND, backend_of
from distbench.project.first_release import builtin_versions
from distbench.project.suite import Suite
from distbench.project.versions import workload_version
from distbench.stacks.catalogue import Catalogue
from distbench.store.store import Store, machines


@pytest.fixture
def project(tmp_path):
    return copy_of_project(tmp_path)


def migrated(project):
    migrate(project / "results", Suite.of([], project / "benchmarks"), MACHINES[0])
    return [Store(project / "results", machine) for machine in MACHINES]


def version_of(project, workload="Classifier"):
    return workload_version(project / "benchmarks/models.py", workload, DEFAULT_BACKEND.method_version)


def stored(project):
    return [store.get(SOUND, "Classifier", "mirrored-2", version_of(project)) for store in migrated(project)]


@pytest.mark.parametrize("machine", MACHINES)
def test_show_prints_what_it_printed_then_both_before_and_after_the_migration(project, machine):
    expected = json.loads((project / f"shown-{machine}.json").read_text())
    for _ in range(2):
        rows = json.loads(distbench("show", "--machine", machine, "--format=json", cwd=project).stdout)["results"]
        assert [{key: row[key] for key in expected["results"][0]} for row in rows] == expected["results"]
        migrated(project)


@same_method
def test_records_pairs_and_bisections_from_both_pythons_get_todays_version_and_stay_as_they_are(project):
    before = measurements(project)
    first, second = migrated(project)
    assert all(stored(project))
    results = [*first.all(), *first.pairings(), *first.bisections(), *second.all()]
    assert len(results) == len(before)
    assert all(each.version == version_of(project, each.workload) for each in results if each.workload != "Schedule")
    assert measurements(project) == before


@same_method
@pytest.mark.parametrize("migrated_first", [False, True])
def test_adding_a_workload_keeps_the_earlier_records_current(project, migrated_first):
    if migrated_first:
        migrated(project)
        append(project / "benchmarks/shared.py", "\n\ndef new_helper():\n    pass\n")
    append(project / "benchmarks/models.py", ADDED_WORKLOAD)
    assert all(stored(project))


@pytest.mark.parametrize("migrated_first", [False, True])
@pytest.mark.parametrize(("name", "text"), [("models.py", "SETTINGS = {'width': 9}\n"), ("centres.txt", "0 0 0 1\n")])
def test_a_real_edit_leaves_them_behind(project, name, text, migrated_first):
    if migrated_first:
        migrated(project)
    append(project / "benchmarks" / name, text)
    assert stored(project) == [None, None]


def test_a_new_method_leaves_them_behind(project, monkeypatch):
    monkeypatch.setattr(DEFAULT_BACKEND, "method_version", "raised")
    assert stored(project) == [None, None]


@same_method
def test_a_new_measurement_takes_the_place_of_the_earlier_one_and_pairs_add_up(project):
    store = migrated(project)[0]
    count, pairing = len(store.all()), next(store.pairings())
    again = store.put(replace(stored(project)[0], timing=None))
    assert stored(project)[0] == again
    assert len(store.all()) == count
    store.add_pairs(replace(pairing, pairs=(pairing.pairs[0][::-1],)), since="")
    [joined] = [each for each in store.pairings() if each.case == pairing.case]
    assert len(joined.pairs) == len(pairing.pairs) + 1


@same_method
def test_aliases_survive_packing_and_merging(project, tmp_path):
    migrated(project)
    distbench("pack", cwd=project)
    distbench("merge", project / "results", cwd=tmp_path)
    assert Store(tmp_path / "results", MACHINES[1]).get(SOUND, "Picky", "single", version_of(project, "Picky"))


@same_method
def test_asvs_results_get_the_version_that_its_listing_has(project):
    migrated(project)
    listing = json.loads((project / "results/benchmarks.json").read_text())
    assert listing["models.Picky.track_severity"]["version"] == series_version(version_of(project, "Picky"))
    files = [json.loads(path.read_text()) for path in project.glob("results/*/*-*.json")]
    rows = [(name, row) for file in files for name, row in rows_of(file).items()]
    assert len(rows) == 56
    assert all(row["version"] == listing[name]["version"] for name, row in rows)


@same_method
def test_advise_uses_them_and_writes_nothing(project):
    before = set(project.rglob("*"))
    done = distbench("advise", "keras-3.9.2", "--machine", MACHINES[0], cwd=project)
    assert f"The newest safe version is {SOUND}" in done.stdout
    assert set(project.rglob("*")) == before


@same_method
def test_built_in_workloads_have_the_versions_of_the_committed_results_and_of_a_wheel_on_python_3_12(project):
    listing = json.loads((ROOT / "results/benchmarks.json").read_text())
    versions, files = {}, {}
    for name in (name for name in listing if name.endswith(".track_severity")):
        *module, workload, _ = name.split(".")
        file = files[workload] = ROOT.joinpath("benchmarks", *module).with_suffix(".py")
        versions[workload] = workload_version(file, workload, DEFAULT_BACKEND.method_version)
        assert series_version(versions[workload]) == listing[name]["version"]
    for machine in machines(ROOT / "results"):
        store = Store(ROOT / "results", machine)
        backends = set(map(backend_of, store.stacks()))
        method = (DEFAULT_BACKEND if DEFAULT_BACKEND in backends else backends.pop()).method_version
        for workload, found in store.stored_versions().items():
            assert workload_version(files[workload], workload, method) in found
    assert Store(project / "results", MACHINES[1]).get(SOUND, "Schedule", "single", versions["Schedule"])
    assert len({each.digest for each in builtin_versions()}) == len(builtin_versions())


def test_the_series_version_is_raised_when_a_records_values_for_asv_change():
    store, compared = Store(COMMITTED.parent, COMMITTED.name), 0
    for stack in Catalogue().track("keras"):
        for path in COMMITTED.glob(f"{stack.hash[:8]}-*.json"):
            rows = {tuple(name.split(".")[-2:]): row for name, row in rows_of(json.loads(path.read_text())).items()}
            for record in store.on(stack.name):
                for name, value in series(record).items():
                    row = rows[record.workload, f"track_{name}"]
                    then = row["result"][row["params"][0].index(repr(record.strategy))]
                    if row["version"] == series_version(record.version):
                        assert value == pytest.approx(then, nan_ok=True), "give SERIES_VERSION a new value"
                    compared += not math.isnan(then)
    assert compared > 1000
