"""Carried results in the store, and the rules for what may be carried."""

import json
from dataclasses import replace

import pytest
from helpers import distbench, shown
from scratch_history import commit, git
from variants import carried_to, commit_stack, evaluating, failed, on_commit, with_reference

from distbench.core.schema import Carried, Trial
from distbench.core.stack_names import Stack
from distbench.judge.outcome import outcome
from distbench.judge.speed import IDENTICAL
from distbench.judge.upgrade import Upgrade, compare
from distbench.measure.carrying.repeating import can_be_carried, can_be_repeated, is_worth_a_look, repeats
from distbench.report.check import as_json, as_text
from distbench.stacks.git import Repository
from distbench.store.store import Store

FIRST, SECOND, THIRD = (commit_stack(number)[0] for number in (1, 2, 3))


@pytest.fixture
def store(record, tmp_path):
    store = Store(tmp_path / "results", "one")
    source = store.put(on_commit(replace(record, executed="AAAA"), 1))
    store.carried.put(carried_to(2, source), listed=False)
    store.carried.put(carried_to(3, source, repeated=True), listed=True)
    return store


def get(store, stack, record):
    return Store(store.folder.parents[1], store.machine).get(stack, record.workload, record.strategy, record.version)


def test_a_carried_result_reads_as_a_record_that_names_where_it_was_measured(store, record):
    untouched, repeated = get(store, SECOND, record), get(store, THIRD, record)
    assert (untouched.carried, repeated.carried) == (Carried(FIRST, False), Carried(FIRST, True))
    assert (untouched.stack.name, untouched.stack.keras_commit) == commit_stack(2)
    assert untouched.exact == repeated.exact == record.exact
    assert (untouched.timing, untouched.executed, repeated.timing, repeated.executed) == (
        record.timing,
        "AAAA",
        None,
        "",
    )
    assert get(store, SECOND, replace(record, version="edited")) is None


def test_only_listed_stacks_are_shown_and_they_are_marked(store, record, tmp_path):
    assert store.stacks() == [FIRST, THIRD]
    assert shown(tmp_path)[record.case, THIRD]["carried"] == {"measured_on": FIRST, "repeated": True}
    text = distbench("show", cwd=tmp_path).stdout
    assert "drifted=" in text
    assert f"{THIRD}: carried from {FIRST}\n" in text


@pytest.mark.parametrize("stack", [FIRST, SECOND])
def test_a_stored_commit_is_shown_by_its_name_without_the_repository(store, tmp_path, stack):
    report = json.loads(distbench("show", stack, "--format=json", cwd=tmp_path).stdout)
    assert {each["stack"] for each in report["results"]} == {stack}


def test_a_measured_record_takes_the_place_of_a_carried_one(store, record):
    store.put(on_commit(failed(record, "crashed"), 2))
    assert [each.carried for each in store.on(SECOND)] == [None]
    assert get(store, SECOND, record).failure


def test_without_its_source_or_when_damaged_it_counts_as_not_measured(store, record):
    next(store.folder.with_name("carried").glob(f"{THIRD}.*")).write_text('{"format":1,')
    again = Store(store.folder.parents[1], store.machine)
    assert list(again.on(THIRD)) == []
    assert "cannot be read" in again.problems[0]
    next(store.folder.glob("*/*.jsonl")).unlink()
    assert get(store, SECOND, record) is None


def test_they_survive_packing_and_merging_and_take_little_room(store, record, tmp_path):
    for number in range(4, 200):
        store.carried.put(carried_to(number, get(store, FIRST, record)), listed=False)
    distbench("pack", cwd=tmp_path)
    [archive] = store.folder.with_name("carried").iterdir()
    assert archive.stat().st_size < 200 * 100
    for _ in range(2):
        distbench("merge", "results", "--results=merged", cwd=tmp_path)
    merged = Store(tmp_path / "merged", "one")
    assert (len(merged.carried.stacks()), merged.stacks()) == (198, [FIRST, THIRD])
    assert get(merged, SECOND, record) == get(store, SECOND, record)


def test_what_chance_had_a_hand_in_is_never_carried_and_a_users_own_case_is_never_looked_at(record):
    known = replace(record, executed="AAAA", own_file=None)
    assert [can_be_carried(each) for each in (record, known, failed(known, "hung"))] == [False, True, False]
    assert can_be_carried(failed(known, "crashed"))
    others = [failed(known, "crashed"), replace(known, own_file="model.py"), replace(known, culprits=(known,))]
    assert [can_be_repeated(each) for each in (known, *others)] == [True, True, False, False]


def test_a_first_look_repeats_a_record_only_with_the_very_same_figures(record):
    look = with_reference(on_commit(record, 2), twins=(record.exact.reference.run,))
    look = replace(look, exact=Trial(look.exact.reference, look.exact.run), timing=None)
    assert repeats(look, record)
    assert not repeats(evaluating(look, loss=record.exact.run.evaluated["loss"] * (1 + 2e-6)), record)
    assert not repeats(failed(look, "crashed"), record)


def test_a_crash_repeats_with_another_traceback_but_not_with_another_error_or_step(record):
    crashed = failed(record, "crashed")
    changes = [{"detail": "line 12"}, {"reason": "another error"}, {"step": 99}]
    looks = [replace(crashed, failure=replace(crashed.failure, **each)) for each in changes]
    assert [repeats(each, crashed) for each in looks] == [True, False, False]


def test_three_dots_name_the_merge_base(tmp_path):
    git(tmp_path, "init", "--quiet", "--initial-branch=master")
    base = commit(tmp_path, "Base")
    commit(tmp_path, "Later")
    git(tmp_path, "checkout", "--quiet", "-b", "mine", base)
    commit(tmp_path, "Mine")
    refs = ["master...", "master...mine", "...master", "nowhere..."]
    assert list(map(Repository(str(tmp_path)).find, refs)) == [base, base, base, None]


@pytest.mark.parametrize(
    ("name", "source", "parts", "expected"),
    [
        ("keras-3.11.0", None, (), True),
        ("keras-3.11.0", None, ("Dense",), False),
        ("keras-3.11.0,jax", None, (), False),
        ("keras-3.10.1,jax", None, ("Dense",), True),
        ("keras-3.11.0,jax", "a repository", ("Dense",), True),
    ],
)
def test_a_look_at_another_minor_release_is_taken_only_where_it_saves_time(record, name, source, parts, expected):
    stack = replace(Stack.of(name, name.removeprefix("keras-").removesuffix(",jax"), "", "", None), source=source)
    earlier = replace(record, stack=replace(record.stack, keras="3.10.0"), parts=parts)
    assert is_worth_a_look(earlier, stack) is expected


def test_a_check_marks_a_carried_case_and_gives_it_no_step_time(store, record):
    compared = compare(outcome(get(store, FIRST, record)), outcome(get(store, SECOND, record)), IDENTICAL)
    text = as_text(upgrade := Upgrade(FIRST, SECOND, [compared]))
    [case] = json.loads(as_json(upgrade))["cases"]
    assert (case["old"]["carried"], case["new"]["carried"]["measured_on"]) == (None, FIRST)
    assert "; carried, not trained\n" in text + "\n"
    assert "Speed:" not in text
