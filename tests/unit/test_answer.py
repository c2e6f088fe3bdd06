"""The scoped answer to "can I upgrade?", on variations of one record."""

from dataclasses import replace

import pytest
from tables import RELEASES, answer, summary_of, table_from
from variants import collapsed

from distbench.judge.outcome import outcome
from distbench.judge.speed import Speed
from distbench.judge.upgrade import Upgrade, compare
from distbench.report.check import as_text

chaotic = collapsed  # a model that ends up worse although every step agrees

SOUND = {"DenseSGD": ["ok"] * 4}


@pytest.fixture
def ask(variants):
    def ask(lines, *features, old=0, new=1, speeds=None):
        return answer(summary_of(table_from(variants, lines, speeds)), RELEASES[old], RELEASES[new], *features)

    return ask


def test_it_is_no_go_for_ordinary_training_and_go_unless_for_a_feature(ask):
    assert ask({"DenseSGD": ["ok", "nan"], "Lion": ["ok", "ok"]}).word == "no-go"
    lines = SOUND | {"Lion": ["ok", "drifted"], "Ftrl": ["ok", "ok"]}
    assert (ask(lines).word, ask(lines).unless) == ("go-unless", [("Lion",)])
    assert [ask(lines, feature).word for feature in ("Lion", "Ftrl")] == ["no-go", "go"]


def test_the_users_own_workload_counts_unasked(ask, variants):
    own = [replace(variants[name], own_file="mine.py") for name in ("ok", "drifted")]
    assert ask(SOUND | {"Mine/multiworker-2": own}).word == "no-go"


@pytest.mark.parametrize("other", [["ok", "drifted"], [None, "drifted"]], ids=["both stacks", "only the new one"])
def test_any_machine_can_contradict_a_go(ask, other):
    assert ask(SOUND | {"DenseSGD@other": other}).word == "no-go"


def test_two_machines_that_each_have_one_stack_give_a_decision(ask):
    words = [ask({"DenseSGD@a": ["ok"], "DenseSGD@b": [None, new]}).word for new in ("ok", "moved", "crashed")]
    assert words == ["go", "no-go", "no-go"]


def test_a_skip_is_no_evidence_unless_another_machine_ran_the_case(ask):
    lines = SOUND | {"Variants/tpu": ["skipped"] * 2, "Lion/mirrored-2+gpu": ["skipped"] * 2, "Lion/single": ["ok"] * 2}
    assert (ask(lines).word, ask(lines).not_tested) == ("go", ["GPU", "TPUStrategy"])
    assert [ask(lines, feature).word for feature in ("TPUStrategy", "GPU")] == ["undecided"] * 2
    assert ask(lines | {"Variants/tpu@pod": ["ok"] * 2}, "TPUStrategy").word == "go"
    assert ask({"DenseSGD": ["skipped"] * 2, "DenseSGD/single": ["ok"] * 2}).word == "undecided"


def test_chaos_in_one_feature_leaves_only_that_feature_undecided(ask, variants):
    line = ["ok", chaotic(variants["ok"])]
    assert [ask(SOUND | {"Lion": line}, *named).word for named in ([], ["Lion"])] == ["go", "undecided"]
    assert ask(SOUND | {"DenseAdam": line}).word == "undecided"


def test_check_sets_a_chaotic_probe_aside_but_needs_evidence_for_each_pattern(variants):
    ok, wild, skipped = (outcome(each) for each in (variants["ok"], chaotic(variants["ok"]), variants["skipped"]))
    cases = [
        compare(ok, ok),
        replace(compare(ok, wild), case="Wild/mirrored-2", essential=False),
        replace(compare(skipped, skipped), case="Variants/tpu"),
    ]
    assert "Nothing got worse in 1 case. Skipped: 1 case. Too chaotic to judge: 1 case." in as_text(
        Upgrade("a", "b", cases)
    )
    for pattern in ("Wild", "*/tpu"):
        assert Upgrade("a", "b", cases, patterns=["*", pattern]).decision == "undecided"
    assert Upgrade("a", "b", cases[1:]).decision == "undecided"


def test_a_release_that_was_not_measured_never_gets_a_plain_go(ask):
    lines = SOUND | {"Lion": ["ok", None, "drifted"], "Ftrl": ["ok", None, "ok"]}
    assert (ask(lines).word, ask(lines).unless) == ("go-unless", [("Lion",)])
    assert [(each.word, each.likely) for each in (ask(lines, "Ftrl"), ask(lines, "Ftrl", old=1, new=2))] == [
        ("undecided", False),
        ("undecided", True),
    ]


def test_a_slowdown_on_the_way_counts_in_its_direction_and_has_milliseconds(ask, record):
    key = "DenseSGD/mirrored-2", record.version, RELEASES[1], RELEASES[2]
    speeds = {key: Speed(1.5, 1.4, 1.6, 2, old_seconds=0.004)}
    assert [ask(SOUND, old=old, new=new, speeds=speeds).word for old, new in [(0, 3), (3, 0), (2, 3)]] == [
        "no-go",
        "go",
        "go",
    ]
    assert ask(SOUND, old=0, new=3, speeds=speeds).cases[0].worst.speed.milliseconds == "2.0 ms more a step"


def test_a_case_that_is_still_wrong_is_not_fixed(variants):
    drifted = outcome(variants["drifted"])
    both = replace(
        drifted.judgement, findings=drifted.judgement.findings + outcome(variants["misreported"]).judgement.findings
    )
    text = as_text(Upgrade("a", "b", [case := compare(drifted._replace(judgement=both), drifted)]))
    assert case.change == "same"
    assert "Fixed" not in text
    assert "no longer found: the reported loss" in text
