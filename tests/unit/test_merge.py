"""Shards, merging, packing, and the hardware that keeps results apart."""

import hashlib
import math
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import SOUND, command, distbench
from hypothesis import given
from hypothesis import strategies as st
from variants import on, pairing

from distbench.asv.merge_rows import joined
from distbench.asv.project import machine_to_write
from distbench.core.hardware import Hardware
from distbench.measure.plan import Shard
from distbench.project.cases import Case
from distbench.store.hardware import claim, hardware_of
from distbench.store.store import Store, machines
from distbench.system.machine import generation_in, hardware

ONE, OTHER = Hardware("x86_64", "one", 2), Hardware("x86_64", "one", 2, ("a GPU",))


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def results(folder, machine, kind, *records):
    claim(folder / machine, kind)
    store = Store(folder, machine)
    for record in records:
        store.put(record)
    return store


@given(st.sets(st.tuples(st.sampled_from("ABCDEF"), st.integers(1, 8))), st.integers(1, 9))
def test_shards_take_each_case_once_and_none_is_idle_without_need(named, count):
    cases = [Case(Path("a.py"), name, f"mirrored-{replicas}", "0") for name, replicas in sorted(named)]
    parts = [Shard(number + 1, count).of(cases) for number in range(count)]
    assert sorted(case.name for part in parts for case in part) == sorted(case.name for case in cases)
    assert sum(map(bool, parts)) == min(count, len(cases))
    assert set(Shard(1, count).of(cases[::-1])) == set(parts[0])


@pytest.mark.parametrize("text", ["0/2", "3/2", "2", "1/0", "a/b", ""])
def test_a_bad_shard_is_refused(tmp_path, text):
    assert "--shard must be I/N" in distbench("run", SOUND, "--shard", text, cwd=tmp_path, status=2).stderr


def test_other_hardware_stays_apart_whatever_its_name(record, tmp_path):
    results(tmp_path / "a", "ci", ONE, on(record, "keras-3.8.0"))
    results(tmp_path / "b", "ci", OTHER, on(record, "keras-3.9.0"))
    results(tmp_path / "c", "laptop", ONE, on(record, "keras-3.10.0"))
    assert "other hardware" in distbench("merge", "a", "b", "c", "--machine=ci", cwd=tmp_path).stderr
    merged = tmp_path / "results"
    found = {hardware_of(merged / name): Store(merged, name).stacks() for name in machines(merged)}
    assert found == {ONE: ["keras-3.8.0", "keras-3.10.0"], OTHER: ["keras-3.9.0"]}


def test_a_run_on_other_hardware_goes_to_a_folder_of_its_own(record, tmp_path):
    results(tmp_path, "ci", ONE, record)
    said = []
    names = {machine_to_write(tmp_path, "ci", said.append)["machine"] for _ in range(2)}
    assert len(names) == 1 and names != {"ci"}
    assert "ci has results from other hardware (one, 2 cores)" in said[0]


def test_generations_of_one_processor_name_stay_apart(record, tmp_path):
    kinds = [replace(ONE, generation=f"family {family}, model 1") for family in (23, 25, 26)]
    for folder, kind in zip("abcd", [ONE, *kinds], strict=True):
        results(tmp_path / folder, "ci", kind, record)
    for _ in range(2):
        distbench("merge", *"abcd", cwd=tmp_path)
    merged = tmp_path / "results"
    assert sorted(hardware_of(merged / name).generation for name in machines(merged)) == [
        each.generation for each in kinds
    ]


def test_the_generation_is_the_family_and_the_model():
    assert generation_in("cpu family\t: 26\nmodel\t\t: 2\nmodel name\t: AMD EPYC\n") == "family 26, model 2"
    assert generation_in("processor\t: 0\nCPU part\t: 0xd0c\n") == ""


def test_folders_that_name_no_generation_are_still_written_to(tmp_path):
    here = hardware()
    claim(tmp_path / "mine", replace(here, generation=""))
    assert machine_to_write(tmp_path, "mine", print)["machine"] == "mine"
    as_released = f"Hardware(arch={here.arch!r}, cpu={here.cpu!r}, cores={here.cores}, gpus={here.gpus})"
    hashed = f"ci-{hashlib.sha256(as_released.encode()).hexdigest()[:6]}"
    claim(tmp_path / "ci", ONE)
    claim(tmp_path / hashed, replace(here, generation=""))
    assert machine_to_write(tmp_path, "ci", print)["machine"] == hashed


def test_merging_loses_nothing_and_twice_changes_nothing(record, variants, tmp_path):
    older, newer = replace(variants["ok"], measured_at="2020"), replace(record, measured_at="2021")
    sources = [results(tmp_path / name, "ci", ONE, each) for name, each in {"a": newer, "b": older}.items()]
    for store, ratio in zip(sources, (1.2, 1.3), strict=True):
        store.put_pairing(pairing(record, "one device", record.stack.name, ratio))
    shelf = sources[1].folder / record.stack.name
    (shelf / "Cut.single.0.jsonl").write_text('{"format":1,"work')
    (shelf / "Later.single.0.jsonl").write_text('{"format":2}')
    (tmp_path / "b" / "ci" / "notes.txt").write_text("mine")
    before = files(tmp_path / "a"), files(tmp_path / "b")
    said = distbench("merge", "a", "b", cwd=tmp_path).stderr
    assert all(part in said for part in ("Cut.single.0.jsonl", "upgrade distbench", "as drifted and as ok"))
    assert (files(tmp_path / "a"), files(tmp_path / "b")) == before
    merged, store = files(tmp_path / "results"), Store(tmp_path / "results", "ci")
    assert {data for side in before for path, data in side.items() if "pairs" not in path.parts} <= set(merged.values())
    assert [each.measured_at for each in store.all()] == ["2021"]
    [both] = store.pairings()
    assert set(both.pairs) == {pair for source in sources for each in source.pairings() for pair in each.pairs}
    distbench("merge", "b", "a", cwd=tmp_path)
    assert files(tmp_path / "results") == merged


def test_two_runs_add_to_each_others_pairs_unless_forced(record, tmp_path):
    first, second = (pairing(record, "one device", SOUND, ratio) for ratio in (1.2, 1.3))
    kept = Store(tmp_path, "ci").add_pairs(first, "")
    assert set(Store(tmp_path, "ci").add_pairs(second, "").pairs) > set(kept.pairs)
    assert set(Store(tmp_path, "ci").add_pairs(second, "9999").pairs).isdisjoint(kept.pairs)


def test_without_a_hardware_file_a_gpus_results_stay_apart_from_a_cpus(record, tmp_path):
    Store(tmp_path / "all/a", "ci").put(record)
    Store(tmp_path / "all/deep/down/b", "ci").put(replace(record, devices=replace(record.devices, kind="GPU")))
    for _ in range(2):
        distbench("merge", "all", cwd=tmp_path)
    kinds = [
        [each.devices.kind for each in Store(tmp_path / "results", name).all()]
        for name in machines(tmp_path / "results")
    ]
    assert kinds == [["logical CPU"], ["GPU"]]


VALUES = st.lists(st.sampled_from([math.nan, 1.0, 2.0]), min_size=3, max_size=3)


@given(VALUES, VALUES)
def test_asvs_rows_are_filled_from_each_other_and_the_later_wins(earlier, later):
    def file(values, time, own):
        rows = {"shared": [values, [["1", "2", "3"]], "v", time], own: [[7.0], [], "v", time]}
        return {"result_columns": ["result", "params", "version", "started_at"], "results": rows}

    for sides in ((file(earlier, 1, "a"), file(later, 2, "b"))[::way] for way in (1, -1)):
        merged, clash = joined(*sides)
        expected = [old if math.isnan(new) else new for old, new in zip(earlier, later, strict=True)]
        assert repr(merged["results"]["shared"][0]) == repr(expected)
        assert merged["results"].keys() == {"shared", "a", "b"}
        assert clash == any(abs(old - new) > 0 for old, new in zip(earlier, later, strict=True))


@pytest.mark.parametrize(("source", "message"), [("no", "is not a folder"), (".", "holds no results")])
def test_a_bad_source_is_refused_before_anything_is_written(record, tmp_path, source, message):
    results(tmp_path / "good", "ci", ONE, record)
    (tmp_path / "here").mkdir()
    assert message in distbench("merge", "../good", source, cwd=tmp_path / "here", status=2).stderr
    assert not list((tmp_path / "here").iterdir())


def test_packed_records_read_merge_and_unpack_as_they_were(record, tmp_path):
    store = results(tmp_path / "results", "ci", ONE, *(on(record, SOUND, workload=name) for name in "ABC"))
    loose, records = files(store.folder / SOUND), store.all()
    distbench("pack", cwd=tmp_path)
    [archive] = (store.folder / SOUND).iterdir()
    assert store.all() == records
    distbench("merge", "results", "--results=other", cwd=tmp_path)
    assert files(tmp_path / "other/ci/records" / SOUND) == loose
    (tmp_path / "plain").mkdir()
    command(Path(shutil.which("tar")), "xf", archive, cwd=tmp_path / "plain")
    assert files(tmp_path / "plain") == loose

    again = store.put(replace(records[0], measured_at="2099"))
    assert store.all() == [again, *records[1:]]
    distbench("pack", cwd=tmp_path)
    assert store.all() == [again, *records[1:]]

    cut = store.folder / SOUND / min(loose)
    cut.write_text('{"format":1,"work')
    assert cut.name in distbench("pack", cwd=tmp_path).stderr
    distbench("merge", "results", "--results=third", cwd=tmp_path)
    cut.unlink()
    assert store.all() == Store(tmp_path / "third", "ci").all() == [again, *records[1:]]

    archive.write_bytes(archive.read_bytes()[:-20])
    store.put(again)
    assert f"{archive.name} cannot be read" in distbench("show", cwd=tmp_path).stderr
