"""The rules of go and no-go, and their reports, on variations of one real record."""

import json
from dataclasses import replace

import pytest

from distbench.judge import upgrade as rules
from distbench.judge.history import histories
from distbench.judge.outcome import outcome
from distbench.judge.speed import Speed, unpaired
from distbench.judge.upgrade import Upgrade
from distbench.judge.verdict import judge
from distbench.report.check import as_json, as_text
from distbench.report.comment import as_markdown


def compare(old, new, speed=None, own=False):
    return rules.compare(outcome(old), outcome(replace(new, own_file="mine.py") if own else new), speed)


@pytest.mark.parametrize(
    ("old", "new", "change", "decision"),
    [
        ("ok", "ok", "same", "go"),
        ("ok", "drifted", "regressed", "no-go"),
        ("drifted", "drifted", "same", "go"),
        ("drifted", "drifted more", "regressed", "no-go"),
        ("drifted late", "drifted", "regressed", "no-go"),
        ("drifted more", "drifted", "same", "go"),
        ("misreported", "misreported twice", "regressed", "no-go"),
        ("ok", "moved a little", "same", "go"),
        ("ok", "moved", "changed", "no-go"),
        ("drifted", "ok", "fixed", "go"),
        ("crashed", "ok", "fixed", "go"),
        ("crashed", "drifted", "regressed", "no-go"),
        ("crashed", "hung", "regressed", "no-go"),
        ("crashed", "crashed", "same", "go"),
        ("ok", "inconclusive", "same", "undecided"),
        ("drifted", "inconclusive", "same", "undecided"),
        ("ok", "skipped", "same", "undecided"),
        ("skipped", "skipped", "same", "go"),
    ],
)
def test_change_and_decision_for_a_built_in_case(variants, old, new, change, decision):
    case = compare(variants[old], variants[new])
    beside = compare(variants["ok"], variants["ok"])
    assert (case.change, Upgrade("a", "b", [case, beside]).decision) == (change, decision)


def test_missing_evidence_never_gives_go_but_no_go_comes_first(variants):
    ok, crashed = variants["ok"], variants["crashed"]
    never_trains = compare(crashed, crashed, own=True)
    assert Upgrade("a", "b", []).decision == "undecided"
    assert Upgrade("a", "b", [compare(crashed, crashed)]).decision == "undecided"
    assert Upgrade("a", "b", [compare(ok, ok), never_trains]).decision == "undecided"
    assert Upgrade("a", "b", [compare(ok, crashed), never_trains]).decision == "no-go"


def test_speed_blocks_only_beyond_the_budget_and_marks_faster_but_wrong(variants):
    ok, drifted = variants["ok"], variants["drifted"]
    assert not compare(ok, ok, speed=Speed(1.5, 1.09, 2.0)).blocks
    assert compare(ok, ok, speed=Speed(1.5, 1.11, 2.0)).blocks
    assert compare(ok, drifted, speed=Speed(0.5, 0.3, 0.8)).faster_than == ok.stack.name
    assert compare(ok, drifted, speed=Speed(0.8, 0.5, 1.2)).faster_than is None
    assert compare(ok, ok, speed=Speed(0.5, 0.3, 0.8)).faster_than is None


def test_a_fix_that_costs_speed_blocks_without_advice_to_stay(variants):
    text = as_text(Upgrade("a", "b", [compare(variants["drifted"], variants["ok"], speed=Speed(2, 1.3, 3))]))
    assert text.startswith("NO-GO")
    assert "Only speed blocks, and only where a is wrong" in text
    assert "Stay on" not in text


@pytest.mark.parametrize(("new", "advice"), [("ok", "You can take the change."), ("drifted", "Mend the change")])
def test_a_contributor_is_advised_on_the_change_and_not_on_an_upgrade(variants, new, advice):
    names = "keras@master-9339+g79a8c7d744", "keras@mine-9340+g9a3f4effb8"
    assert advice in as_text(Upgrade(*names, [compare(variants["ok"], variants[new])]))


def test_undecided_speed_is_said_and_does_not_block(variants):
    ok = variants["ok"]
    upgrade = Upgrade("a", "b", [compare(ok, ok, unpaired(1, 1.3)), compare(ok, ok, Speed(1.05, 1.02, 1.08, 3))])
    assert upgrade.decision == "go"
    for text in (
        "Speed: 1 slower, 1 undecided.",
        "not timed in pairs",
        "Slower, but not shown to be beyond the budget",
    ):
        assert text in as_text(upgrade)
    assert Upgrade("a", "b", [compare(ok, ok, unpaired(1, 3))]).decision == "undecided", "unless it looks gross"


def test_reports_open_with_the_decision_and_keep_text_as_text(variants):
    upgrade = Upgrade("keras-3.10.0", "keras-3.8.0", [compare(variants["ok"], variants["crashed"])])
    assert as_text(upgrade).startswith("NO-GO: keras-3.10.0 to keras-3.8.0\n")
    assert "<img src=x> @team **bold**" in as_text(upgrade)
    assert "\\<img src=x\\> @\u200bteam \\*\\*bold\\*\\* \\[a\\](b)" in as_markdown(upgrade)
    [case] = json.loads(as_json(upgrade))["cases"]
    assert case["new"]["verdict"] == "crashed"
    assert (case["change"], case["faster_but_wrong"], case["speed"]) == ("regressed", False, None)


@pytest.mark.parametrize(("spoiled", "verdict"), [(1, "ok"), (2, "inconclusive"), (3, "collapsed")])
def test_a_random_model_has_collapsed_only_if_that_repeats(variants, record, spoiled, verdict):
    trial, chance = record.as_written, {"loss": 9.0, "accuracy": 0.1}
    repeats = (chance,) * spoiled + (trial.run.on_one_device,) * (3 - spoiled)
    trial = replace(trial, run=replace(trial.run, on_one_device=chance), repeats=repeats)
    assert judge(replace(variants["ok"], as_written=trial)).verdict == verdict


def test_records_of_an_edited_workload_are_marked_and_not_compared(record):
    reference = record.exact.reference
    moved = replace(record.exact, reference=replace(reference, initial=tuple(2 * x for x in reference.initial)))
    later = replace(record, stack=replace(record.stack, name="keras-3.11.0"), exact=moved, measured_at="9999")

    def cells(*records):
        return list(histories(map(outcome, records))[0].cases[record.case].values())

    assert "the weights at the start differ" in cells(record, later)[1].changed
    old, new = cells(record, replace(later, version="edited"))
    assert (old.outdated, new.outdated, new.changed) == (True, False, None)
