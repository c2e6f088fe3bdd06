"""A workload with parts: several findings of one kind, in comparisons, in the list of faults and in answers."""

from dataclasses import replace

import pytest
from tables import RELEASES, answer, summary_of, table_from
from variants import misplaced, plain, sweep_lines, with_parts

from distbench.core.accepted import Accepted
from distbench.core.bisections import Bisection, BisectionStage
from distbench.core.findings import Finding, Kind
from distbench.core.schema import Commit
from distbench.judge.advice import advise
from distbench.judge.answer import Scope
from distbench.judge.faults.families import rules_out
from distbench.judge.faults.listing import list_faults
from distbench.judge.faults.matching import KnownFaults
from distbench.judge.faults.notes import notes
from distbench.judge.faults.titles import symptom
from distbench.judge.outcome import outcome
from distbench.judge.policy import Policy
from distbench.judge.symptom import symptoms
from distbench.judge.upgrade import Upgrade, compare, gone_between
from distbench.report.accepting import to_accept
from distbench.report.outline import remarks
from distbench.store.store import Store


@pytest.fixture
def parts(variants):
    return lambda *names, **fields: outcome(with_parts(variants["ok"], *names, **fields))


@pytest.fixture
def table(variants):
    return table_from(variants, sweep_lines(variants["ok"]))


@pytest.mark.parametrize("how", ["unequal", "crashing"])
def test_a_second_failing_part_is_new_and_a_mended_one_is_gone(parts, how):
    one, other, both = parts(**{how: ["Huber"]}), parts(**{how: ["Dice"]}), parts(**{how: ["Huber", "Dice"]})
    assert [each.trigger for each in compare(one, both).blocking_findings] == ["Dice"]
    assert not compare(both, other).blocks
    assert [each.trigger for each in gone_between(both.judgement, other.judgement)] == ["Huber"]
    assert rules_out(other.judgement, one.judgement.faults[0])
    [followed] = symptoms(one, both)
    assert [followed.shows_in(each) for each in (other, one, parts(), parts(("Huber",)))] == [True, False, False, None]


def test_a_part_that_a_stack_lacks_proves_nothing(parts):
    wrong, lacking = parts(unequal=["Huber"]), parts(("Dice",))
    assert not rules_out(lacking.judgement, wrong.judgement.faults[0])
    assert compare(wrong, lacking).change == "same"
    assert symptoms(lacking, wrong) == []


def test_accepting_one_part_excuses_no_other(parts):
    compared = compare(parts(), parts(unequal=["Huber", "Dice"]))
    entries = [Accepted("*", "not equal", "known", figures=(f"{each}(a=1)",)) for each in ("Huber", "Dice")]
    assert Policy(accepted=entries[:1]).apply(compared).grounds == [Kind.NOT_EQUAL]
    assert not Policy(accepted=entries).apply(compared).blocks
    assert to_accept(Upgrade("a", "b", [compared])).count("[[tool.distbench.accepted]]") == 2


def test_only_the_arrays_that_both_stacks_have_are_compared(parts, variants):
    other_model = with_parts(variants["moved"], ("Huber", "Circle"))
    assert compare(parts(), outcome(other_model)).reference_change is None
    change = compare(parts(), parts(values={"Huber": 2.0, "Adam": 3.0})).reference_change
    assert "the values of Huber(a=1) from after_fit() is 2" in change
    assert change.endswith("(also changed: Adam)")


def test_each_failing_part_is_one_entry_with_its_own_range(table):
    entries = {each.name: each for each in list_faults(table).entries}
    assert entries.keys() == {"`Huber`", "`Dice`", "`Adam`"}
    huber, dice, adam = entries["`Huber`"], entries["`Dice`"], entries["`Adam`"]
    assert huber.title == notes()[huber.id]["title"]  # a note goes with the part, whatever its workload
    assert (huber.range, huber.outlook, len(huber.cases)) == ("keras 3.0.0 to 3.1.0", "fixed in keras-3.2.0", 3)
    assert (dice.triggers, dice.spans[0].last_good, dice.spans[0].hidden_from) == (("Dice",), None, None)
    assert (adam.is_change, adam.range) == (True, "keras 3.3.0")


@pytest.mark.parametrize(
    ("pair", "words"),
    [
        ("Dice(a=1)", "a result is not what it must equal"),
        ("Dice(a=1): the gradient, against its formula", "the result is wrong for the gradient"),
    ],
)
def test_a_parts_title_says_what_its_pair_compares(pair, words):
    assert symptom(Finding(Kind.NOT_EQUAL, f"{pair} is 1", figures=frozenset([pair]), trigger="Dice")) == words


def test_each_part_whose_results_change_is_followed_by_itself(parts):
    found = {each.part: each for each in symptoms(parts(), parts(values={"Huber": 2.0, "Adam": 3.0}))}
    assert [each.needed_parts for each in found.values()] == [(name,) for name in found]
    only_huber = parts(values={"Huber": 2.0})
    assert {name: each.shows_in(only_huber) for name, each in found.items()} == {"Huber": True, "Adam": False}
    assert found["Adam"].shows_in(parts(("Huber",))) is None


def test_parts_that_one_release_mends_keep_their_own_commits(variants, tmp_path):
    def bisection(part):
        stage = BisectionStage("releases", *RELEASES[:2], 1, 0)
        commit = Commit(part * 8, f"Mend {part}", "2024-01-01T00:00:00+00:00", "", "")
        subject = ("Swept", "single", "1", *RELEASES[:2], "2024-01-02T00:00:00+00:00", Kind.NOT_EQUAL, "")
        return Bisection(*subject, "fixed", "keras", (stage,), commit, confirmed=True, monotonic=True, part=part)

    store = Store(tmp_path, "test")
    for part in ("Huber", "Dice"):
        store.put_bisection(bisection(part))
    ok = plain(variants["ok"])
    lines = {"Swept/single": [with_parts(ok, unequal=["Huber", "Dice", "Adam"]), with_parts(ok)]}
    faults = list_faults(table_from(variants, lines, bisections=list(store.bisections()))).entries
    subjects = {each.name: each.fixed_by and each.fixed_by.subject for each in faults}
    assert subjects == {"`Huber`": "Mend Huber", "`Dice`": "Mend Dice", "`Adam`": None}


def test_a_users_finding_matches_a_parts_fault_only_with_all_its_triggers(variants):
    ok, stack = variants["ok"], replace(variants["ok"].stack, keras="3.0.0")
    lines = {"Swept/single+reload": [with_parts(replace(ok, strategy="single+reload"), unequal=["Huber"])]}
    known = KnownFaults(list_faults(table_from(variants, lines)).entries, stack)
    asked = [(["Huber"], "single+reload"), (["Dice"], "single+reload"), (["Huber"], "mirrored-2")]
    assert [len(known.matching(Finding(Kind.NOT_EQUAL, ""), *each)) for each in asked] == [1, 0, 0]


def test_a_layout_key_that_never_matches_leaves_a_users_case_undecided(variants):
    own = outcome(replace(misplaced(variants["ok"], variable=""), own_file="mine.py"))
    assert Upgrade("a", "b", [compare(own, own)]).decision == "undecided"
    accepted = Policy(accepted=[Accepted("*", "not sharded", "known")]).apply(compare(own, own))
    assert Upgrade("a", "b", [accepted]).decision == "go"


def test_a_law_that_stops_applying_is_no_doubt_and_takes_one_note(variants):
    old, new = (
        outcome(replace(variants[each], strategy="single+dense", own_file="mine.py")) for each in ("ok", "skipped")
    )
    upgrade = Upgrade("a", "b", [compare(outcome(variants["ok"]), outcome(variants["ok"])), compare(old, new)])
    assert (upgrade.decision, old.fingerprint) == ("go", None)
    assert remarks(upgrade) == [f"These laws do not apply to {new.workload}: `dense`"]
    assert Upgrade("a", "b", upgrade.cases, patterns=["*/single+dense"]).decision == "undecided"


def test_a_parts_id_stays_when_it_moves_to_another_workload(table, variants):
    lines = {name.replace("Swept", "Other"): line for name, line in sweep_lines(variants["ok"]).items()}
    moved = table_from(variants, lines)
    assert {each.id for each in list_faults(moved).entries} == {each.id for each in list_faults(table).entries}


def test_a_fault_of_ordinary_training_explains_no_pair_that_fails_on_one_device(variants):
    ok = variants["ok"]
    lines = {
        "DenseSGD": ["misreported"],
        "Swept/single": [with_parts(plain(ok), unequal=["Huber"])],
        "Swept/mirrored-2": [with_parts(variants["misreported"], unequal=["Huber", "Dice"])],
    }
    entries = {each.triggers: each.cases for each in list_faults(table_from(variants, lines)).entries}
    assert entries == {
        (): ["DenseSGD/mirrored-2", "Swept/mirrored-2"],
        ("Huber",): ["Swept/single", "Swept/mirrored-2"],
    }


def test_a_failing_part_counts_against_that_part_alone(table):
    summary = summary_of(table)
    assert answer(summary, RELEASES[2], RELEASES[0]).unless == [("Huber",)]
    assert answer(summary, RELEASES[2], RELEASES[3]).unless == [("Adam",)]
    words = {each: answer(summary, RELEASES[3], RELEASES[0], each).word for each in ("Huber", "Dice", "Adam")}
    assert words == {"Huber": "no-go", "Dice": "undecided", "Adam": "no-go"}
    assert answer(summary, RELEASES[2], RELEASES[3], "Huber").word == "go"
    assert answer(summary, RELEASES[2], RELEASES[1], "Adam").word == "go"
    advice = advise(summary, None, RELEASES[:4], Scope.of(summary.cases, ["Dice"], {}), Policy())
    assert [each.name for each in advice.faults_on(RELEASES[1])] == ["`Dice`"]


def test_a_part_that_fails_only_under_a_law_counts_for_that_part(variants):
    lines = sweep_lines(variants["ok"])
    lines["Swept/single+reload"][3] = with_parts(replace(variants["ok"], strategy="single+reload"), unequal=["Dice"])
    table = table_from(variants, lines)
    assert ("Dice", "load_model") in [each.triggers for each in list_faults(table).entries]
    assert answer(summary_of(table), RELEASES[2], RELEASES[3], "Dice").word == "no-go"


def test_parts_that_fail_only_together_count_only_together(variants):
    names = ("Huber", "Dice", "Huber and Dice")
    line = [with_parts(variants["ok"], names, unequal) for unequal in ([], names[2:], [])]
    table = table_from(variants, {"DenseSGD": ["ok"] * 3, "Swept": line})
    [fault] = list_faults(table).entries
    assert (fault.name, fault.outlook) == ("`Huber` and `Dice`", "fixed in keras-3.2.0")
    words = [answer(summary_of(table), *RELEASES[:2], *used).word for used in (names[:1], names[:2], names[2:])]
    assert words == ["go", "no-go", "no-go"]
    assert answer(summary_of(table), *RELEASES[:2]).unless == [("Huber", "Dice")]


def test_cases_that_were_not_measured_leave_the_others_their_answer(table):
    summary = summary_of(table)
    found = answer(summary, RELEASES[4], RELEASES[5])
    assert (found.word, sum(not each.measured for each in found.cases)) == ("go", 3)
    assert answer(summary, RELEASES[4], RELEASES[5], "Huber").word == "undecided"
    assert answer(summary, RELEASES[5], RELEASES[0]).word == "go-unless"  # its faults may be new
