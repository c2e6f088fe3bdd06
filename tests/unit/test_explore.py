"""The search of `distbench explore`, with made-up verdicts in place of trainings."""

import ast
import json
import os
import signal
import time
from dataclasses import replace
from unittest import mock

import pytest
from helpers import distbench
from hypothesis import given
from hypothesis import strategies as st
from variants import failed

from distbench.core.findings import Finding, Kind
from distbench.core.strategies import parse_strategy
from distbench.diagnose.choosing import choices, is_asked_for
from distbench.diagnose.explore.api import as_feature
from distbench.diagnose.explore.calls import keeping, keywords, with_arguments
from distbench.diagnose.explore.drawing import Candidate, draw, strategy_name
from distbench.diagnose.explore.explorer import Explorer
from distbench.diagnose.explore.features import is_valid, words_of
from distbench.diagnose.explore.known import KnownFailures
from distbench.diagnose.explore.options import options_on
from distbench.diagnose.explore.outcomes import Exploration, Status
from distbench.diagnose.explore.shrinking import shrink
from distbench.diagnose.explore.time_limit import time_limit
from distbench.diagnose.explore.workload_text import class_name, workload_text
from distbench.report.explore import as_json, as_text
from distbench.runtime.tasks import ApiMember
from distbench.store.shipped import shipped_summary


def member(family, name, arguments, takes, *layer):
    return ApiMember(family, name, f"keras.{family}.{name}({arguments})", takes, False, *layer)


MEMBERS = [
    member("losses", "Huber", "delta=0.3, name='h'", "real"),
    member("losses", "SparseCategoricalCrossentropy", "from_logits=True", "labels"),
    member("metrics", "AUC", "curve='PR'", "binary"),
    member("optimizers", "Lion", "learning_rate=0.05, beta_1=0.7", "gradients"),
    member("optimizers", "Lamb", "learning_rate=0.05", "gradients"),
    member("schedules", "CosineDecay", "0.1, 5", "steps"),
    member("constraints", "NonNeg", "", "a kernel"),
    member("callbacks", "SwapEMAWeights", "", "use_ema"),
    member("layers", "GRU", "units=3", (5, 4), "(x)", (3,)),
    member("layers", "Conv2D", "filters=2, kernel_size=2", (5, 4, 2), "(x)", (4, 3, 2)),
]
FEATURES = [*(feature for each in MEMBERS for feature in as_feature(each)), *options_on("tensorflow")]


def named(*names):
    return tuple(next(each for each in FEATURES if each.name == name) for name in names)


@given(st.integers(1, 14).flatmap(lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), max_size=3))))
def test_shrinking_leaves_exactly_what_a_failure_needs(problem):
    count, needed = problem
    assert shrink(range(count), lambda kept: needed <= set(kept)) == tuple(sorted(needed))


def test_a_right_guess_spares_most_trials_and_a_wrong_one_misleads_nothing():
    def trials(*guesses):
        asked = set()
        assert shrink(range(12), lambda kept: asked.add(kept) or {2, 9} <= set(kept), guesses) == (2, 9)
        return len(asked)

    assert trials((2, 9)) == 3 < trials() < trials((2, 5))


@given(st.integers(), st.integers(1, 1000))
def test_a_candidate_depends_on_its_seed_alone_and_is_a_valid_workload(seed, number):
    candidate = draw(FEATURES, seed, number)
    assert candidate == draw(FEATURES, seed, number)
    for way in (*candidate.strategies, *candidate.laws, *candidate.laws_under_strategies):
        assert is_valid((*candidate.features, *way))
        parse_strategy(strategy_name((*candidate.features, *way)))
    name = class_name(candidate.features)
    assert ast.parse(workload_text(candidate.features, name)).body[-1].name == name


def test_every_feature_is_drawn_and_another_seed_draws_others():
    candidates = [draw(FEATURES, 0, number) for number in range(200)]
    drawn = {each for found in candidates for way in (found.features, *found.strategies, *found.laws) for each in way}
    assert drawn == set(FEATURES)
    assert draw(FEATURES, 1, 0) not in candidates


@pytest.mark.parametrize(
    "names",
    [
        ("SparseCategoricalCrossentropy", "AUC"),
        ("clipnorm", "global_clipnorm"),
        ("SwapEMAWeights",),
        ("Lion", "Lamb"),
        ("GRU", "a target for each time step"),
        ("lora_rank", "NonNeg"),
        ("+dense",),
    ],
)
def test_features_that_keras_would_refuse_together_are_not_valid(names):
    assert not is_valid(named(*names))


def test_the_arguments_of_a_call_are_changed_as_code():
    source = "keras.X(a=1, b=f(c=', d=2'))"
    assert keywords(source) == ["a", "b"]
    assert keeping(source, ["b"]) == "keras.X(b=f(c=', d=2'))"
    assert with_arguments(source, "b=2, e=3") == "keras.X(a=1, b=2, e=3)"


@pytest.fixture
def search(variants, tmp_path):
    """Tries candidates with the given features and ways. `verdict` turns a case's words into a variant's name."""
    stack = replace(variants["ok"].stack, name="keras-3.16.0", keras="3.16.0")

    def run(verdict, *candidates, valid_elsewhere=False):
        def record(case, afresh=False):
            found = verdict(words_of(case) | ({"again"} if afresh else set()))
            return replace(
                variants.get(found) or failed(variants["ok"], "crashed", found), strategy=strategy_name(case)
            )

        trials = mock.Mock(record=record, trains_on_other_backend=lambda case: valid_elsewhere)
        trials.crashes = lambda case: record(case).failure is not None
        trials.measure = lambda cases: list(map(record, cases))
        exploration = Exploration(stack.name, 0, tmp_path)
        explorer = Explorer(exploration, FEATURES, trials, KnownFailures(shipped_summary().faults, stack), mock.Mock())
        try:
            for features, way in candidates:
                drawn = Candidate(named(*features), (named(*way),), (), ())
                with mock.patch("distbench.diagnose.explore.explorer.draw", return_value=drawn):
                    list(explorer.try_candidate(1))
        except KeyboardInterrupt:
            explorer.write_unfinished()
        return exploration

    return run


def wrong_with(*words, verdict="drifted"):
    return lambda found: verdict if found.issuperset(words) else "ok"


def outcomes(exploration):
    return [(each.status, [feature.name for feature in each.features]) for each in exploration.finds]


BUSY = ("dict inputs", "GRU", "Lion", "CosineDecay", "Huber", "sample_weight")


def test_a_new_fault_is_shrunk_to_its_features_arguments_and_law_and_is_then_avoided(search):
    way = ("MirroredStrategy", "+resume")
    found = search(wrong_with("delta", "Lion", "+resume"), (BUSY, way), (BUSY, way))
    assert outcomes(found) == [(Status.NEW, ["Lion", "Huber", "+resume"])]
    text = found.finds[0].file.read_text()
    assert all(each in text for each in ("Lion()", "Huber(delta=0.3)", "['single+resume']"))
    assert "GRU" not in text
    assert (found.candidates, found.avoided) == (2, 1)
    assert "Lion, Huber under single+resume" in as_text(found)
    assert json.loads(as_json(found))["new_faults"] == 1


def test_a_listed_fault_is_set_aside_but_not_its_trigger_under_a_law(search):
    features = (*BUSY, "global_clipnorm")
    found = search(
        lambda words: "drifted" if "global_clipnorm" in words and words & {"MirroredStrategy", "+eager"} else "ok",
        (features, ["MirroredStrategy"]),
        (features, ["+eager"]),
    )
    assert [each.status for each in found.finds] == [Status.LISTED, Status.NEW]
    [fault] = (each for each in shipped_summary().faults if each.id in found.finds[0].same_as)
    assert "global_clipnorm" in fault.triggers
    assert found.finds[0].file is None


def test_a_listed_crash_is_avoided_from_the_start(search):
    found = search(wrong_with(verdict="ok"), (["steps_per_execution"], ["MirroredStrategy"]), (["GRU"], ["+grouped"]))
    assert (found.avoided, found.verdicts.total()) == (1, 3)


def test_a_fault_with_another_optimizer_is_a_repeat(search):
    cases = [(["Huber", optimizer], ["+eager"]) for optimizer in ("Lion", "Lamb")]
    found = search(wrong_with("Huber", "any optimizer", "+eager"), *cases)
    assert [(each.status, each.same_as) for each in found.finds] == [(Status.NEW, ()), (Status.REPEAT, ("HuberLion",))]


def test_a_failure_that_does_not_repeat_is_no_fault(search):
    found = search(lambda words: "drifted" if "+eager" in words and "again" not in words else "ok", (BUSY, ["+eager"]))
    assert outcomes(found) == [(Status.NOT_CONFIRMED, ["+eager"])]
    assert "No new fault" in as_text(found)


@pytest.mark.parametrize(("valid_elsewhere", "status"), [(False, Status.INVALID), (True, Status.NEW)])
def test_a_crash_on_one_device_is_a_fault_only_if_the_other_backend_trains(search, valid_elsewhere, status):
    cases = [(BUSY, ["+eager"])] * 2
    found = search(wrong_with("GRU", "Huber", verdict="ValueError: shapes"), *cases, valid_elsewhere=valid_elsewhere)
    assert outcomes(found) == [(status, ["GRU", "Huber"])]
    assert found.verdicts["ok"] == 2  # the second candidate does without one of the two


def test_a_crash_on_one_device_is_a_fault_if_it_trains_eagerly(search):
    found = search(lambda words: "TypeError" if "GRU" in words and "run_eagerly" not in words else "ok", (BUSY, []))
    assert outcomes(found) == [(Status.NEW, ["GRU"])]


def test_an_interruption_keeps_the_failure_as_far_as_it_was_shrunk(search):
    def verdict(words):
        if "+eager" in words and "Huber" not in words:
            raise KeyboardInterrupt
        return "drifted" if "+eager" in words else "ok"

    found = search(verdict, (BUSY, ["+eager"]))
    assert outcomes(found) == [(Status.UNFINISHED, ["CosineDecay", "Huber", "sample_weight", "+eager"])]
    assert f"--workload={found.finds[0].file}" in as_text(found)
    assert "Huber" in found.finds[0].file.read_text()


def test_the_time_limit_ends_a_wait_and_sigterm_interrupts_it():
    began = time.monotonic()
    with time_limit(0.05):
        time.sleep(60)
    with pytest.raises(KeyboardInterrupt), time_limit(60):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
    assert time.monotonic() - began < 30
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


@pytest.mark.parametrize(
    ("option", "message"), [("--minutes=0", "above 0"), ("--minutes=nan", "above 0"), ("--output=.", "there already")]
)
def test_bad_options_are_refused_before_anything_is_installed(tmp_path, option, message):
    (tmp_path / "notes.txt").touch()
    assert message in distbench("explore", "keras==3.16.0", option, cwd=tmp_path, status=2).stderr


def test_a_finding_can_be_chosen_by_its_part():
    findings = [Finding(Kind.WRONG_UPDATES, "", trigger=name) for name in ("Huber", "Dice", "")]
    assert choices(findings) == "'Huber', 'Dice', 'wrong updates'"
    assert [is_asked_for(each, "Dice") for each in findings] == [False, True, False]
    assert all(is_asked_for(each, asked) for each in findings for asked in (None, "drifted", "wrong updates"))
