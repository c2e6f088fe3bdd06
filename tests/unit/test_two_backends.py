"""Judging across backends: a move from one to the other, and faults and answers that stay with their own."""

import json
from dataclasses import replace

import pytest
from helpers import distbench
from tables import answer, summary_of, table_from
from variants import misplaced, on, timed

from distbench.backends import BACKENDS
from distbench.core.findings import Finding, Kind
from distbench.core.schema import ReplicaSpread
from distbench.judge.coverage import not_tested
from distbench.judge.faults.listing import list_faults
from distbench.judge.faults.matching import KnownFaults
from distbench.judge.features import Features, cases_of_other_backends
from distbench.judge.outcome import outcome
from distbench.judge.speed import Speed
from distbench.judge.upgrade import Upgrade, compare
from distbench.measure.triggers import strategy_suspects
from distbench.project.versions import workload_version
from distbench.report.formats import RENDERERS
from distbench.store.counterparts import counterpart_versions
from distbench.store.store import Store

TF, JAX = "keras-3.1.0", "keras-3.1.0,jax"


def moving(old, new, speed=None, *, workload="Mine", own=True):
    fields = {"workload": workload, "own_file": "mine.py" if own else None}
    records = on(old, TF, **fields), on(new, JAX, version="on JAX", **fields)
    return replace(compare(*map(outcome, records), speed), records=records, essential=own)


def move(*cases):
    return Upgrade(TF, JAX, cases, not_tested=not_tested(cases, same_stack=False, shared_batches=[]))


def test_results_on_one_device_are_compared_although_the_versions_differ(variants):
    assert move(moving(variants["ok"], variants["ok"])).decision == "go"
    assert moving(variants["ok"], variants["moved"]).grounds == ["changed"]


def test_a_case_that_the_new_backend_skips_leaves_a_move_undecided_only_if_it_is_the_users(variants):
    ok, skipped = variants["ok"], variants["skipped"]
    assert move(moving(ok, ok), moving(ok, skipped, workload="Loop")).decision == "undecided"
    lost, gained = moving(ok, skipped, workload="Loop", own=False), moving(skipped, ok, workload="Split", own=False)
    upgrade = move(moving(ok, ok), lost, gained)
    assert upgrade.decision == "go"
    assert "Cases that run on TensorFlow but not on JAX: Loop/mirrored-2." in upgrade.not_tested
    assert (
        "Cases that run only on JAX, so nothing was compared with TensorFlow: Split/mirrored-2." in upgrade.not_tested
    )
    assert move(lost).decision == "undecided"
    assert move(moving(skipped, variants["drifted"], own=False)).decision == "no-go"


@pytest.mark.parametrize("format", RENDERERS)
def test_every_format_says_that_it_is_a_move_and_what_it_does(variants, format):
    ok, drifted, speed = timed(variants["ok"], 0.01), timed(variants["drifted"], 0.01), Speed(0.25, 0.2, 0.3, 2)
    cases = moving(drifted, ok, speed, workload="Mended"), moving(ok, variants["crashed"], workload="Broken")
    text = " ".join(RENDERERS[format](move(*cases)).split())
    for part in (
        "a move between backends, from TensorFlow to JAX",
        "It fixes Mended/mirrored-2. It breaks Broken/mirrored-2.",
        "JAX is 4.00 times faster in 1 case. Compiling takes",
        "only TensorFlow and JAX were measured, and not PyTorch",
    ):
        assert part in text


def test_a_check_on_jax_alone_does_not_claim_tensorflow(variants):
    case = compare(*(outcome(on(variants["ok"], each)) for each in (JAX, "keras-3.2.0,jax")))
    sentences = not_tested([case], same_stack=False, shared_batches=[])
    assert sentences[0] == "Other backends: only JAX was measured, and not TensorFlow or PyTorch."


def test_a_users_strategy_of_another_backend_can_be_spared_only_beside_one_that_runs():
    own = dict.fromkeys(["A/single", "A/mirrored-2", "A/sharded-2x2", "B/single", "B/sharded-2x2"], True)
    cases = own | {"Probe/mirrored-2+loop": False, "Probe/mirrored-2+nccl": False}
    assert cases_of_other_backends("tensorflow", cases) == {"A/sharded-2x2"}
    assert cases_of_other_backends("jax", cases) == {"Probe/mirrored-2+loop"}


def test_another_sort_of_lost_sharding_or_of_replicas_apart_is_a_regression(variants):
    ok = variants["ok"]
    slots, weights, key = misplaced(ok, is_slot=True), misplaced(ok), misplaced(ok, variable="")
    pairs = [(slots, slots), (slots, weights), (key, weights), (weights, slots)]
    assert [compare(*map(outcome, each)).blocks for each in pairs] == [False, True, True, False]
    unseeded = replace(ok, unseeded_spread=ReplicaSpread(1, 1.4, "kernel"))
    run = replace(ok.exact.run, spreads=(ReplicaSpread(1, 0.1, "kernel"),))
    assert compare(outcome(unseeded), outcome(replace(ok, exact=replace(ok.exact, run=run)))).blocks


def test_strategies_have_each_backends_own_names():
    features = Features.of("Predict", "multiworker-2+bf16", ["predict"], own=False)
    assert features.distinctive == ("predict", "MultiWorkerMirroredStrategy", "mixed_bfloat16")
    assert features.on("jax", "multiworker-2+bf16").names == ("predict", "multi-process DataParallel", "mixed_bfloat16")
    assert Features.of("DenseSGD", "mirrored-2", ["Dense"], own=False).on("jax", "mirrored-2").ordinary
    suspects = [(each.name, each.setting) for each in strategy_suspects("sharded-2x4+fp16", "jax")]
    assert suspects == [("mixed_float16", "sharded-2x4"), ("ModelParallel", "mirrored-2+fp16")]


def test_the_same_symptom_on_two_backends_is_two_faults_and_tensorflow_keeps_its_own(variants):
    lines = {"DenseSGD": ["ok"] * 3, "ClipNorm": ["ok", "drifted", "ok"]}
    on_jax = {"DenseSGD": ["ok"] * 3, "ClipNorm": ["drifted"] * 3}
    [alone] = list_faults(table_from(variants, lines)).entries
    table = table_from(variants, lines, on_jax=on_jax)
    first, second = list_faults(table).entries
    assert first == alone
    assert (second.backend, second.status, second.title[:13]) == ("jax", "present", "On JAX, with ")
    assert not {second.id, *second.also_known_as} & {first.id, *first.also_known_as}
    assert not any(cell.outdated for each in table.histories for row in each.cases.values() for cell in row.values())
    finding = outcome(variants["drifted"]).judgement.faults[0]
    for stack, expected in ((TF, first), (JAX, second)):
        known = KnownFaults([first, second], replace(variants["ok"].stack, name=stack, keras="3.1.0"))
        assert known.matching(finding, ["clipnorm"]) == [expected]


def test_a_fault_of_ordinary_training_on_one_backend_explains_nothing_on_the_other(variants):
    lines = {"DenseSGD": ["drifted"], "ClipNorm": ["drifted"]}
    faults = list_faults(table_from(variants, lines, on_jax={"DenseSGD": ["ok"], "ClipNorm": ["drifted"]})).entries
    assert [(each.backend, bool(each.triggers)) for each in faults] == [("tensorflow", False), ("jax", True)]


def test_lost_sharding_and_an_unseeded_start_have_their_own_titles(variants):
    ok = variants["ok"]
    on_jax = {
        "DenseAdam/sharded-2x2": [misplaced(ok, is_slot=True), "ok"],
        "DenseSGD/multiworker-2": [replace(ok, unseeded_spread=ReplicaSpread(1, 1.4, "kernel")), "ok"],
    }
    faults = list_faults(table_from(variants, {}, on_jax=on_jax)).entries
    assert {each.title for each in faults} == {
        "On JAX, with `ModelParallel`, the optimizer's slots are not sharded as their weights are",
        "On JAX, with multi-process DataParallel, processes start from different weights unless a seed is set",
    }
    known = KnownFaults(faults, replace(ok.stack, name="keras-3.0.0,jax", keras="3.0.0"))
    assert known.matching(Finding(Kind.NOT_SHARDED, "", pattern="slots"), ["ModelParallel"])
    assert not known.matching(Finding(Kind.NOT_SHARDED, "", pattern="weights"), ["ModelParallel"])


def test_cases_of_one_backend_spoil_no_answer_about_the_other(variants):
    lines = {"DenseSGD": ["ok"] * 2, "DenseSGD/mirrored-2+loop": ["ok"] * 2}
    on_jax = {
        "DenseSGD": ["ok"] * 2,
        "DenseSGD/sharded-2x2": ["ok", "drifted"],
        "DenseSGD/mirrored-2+loop": ["skipped"],
    }
    summary = summary_of(table_from(variants, lines, on_jax=on_jax))
    assert answer(summary, "keras-3.0.0", TF).word == "go"
    assert answer(summary, "keras-3.0.0", "keras-3.0.0,jax").word == "go"
    for old in (TF, "keras-3.0.0,jax"):
        assert answer(summary, old, JAX).unless == [("ModelParallel",)]
        assert answer(summary, old, JAX, "MirroredStrategy").word == "go"
        assert answer(summary, old, JAX, "custom training loop").word == "undecided"


def test_records_of_two_backends_are_counterparts_only_while_the_workload_is_unchanged(tmp_path, variants):
    file = tmp_path / "mine.py"
    file.write_text("class Mine:\n    epochs = 1\n")
    on_tensorflow, on_jax = (workload_version(file, "Mine", each.method_version) for each in BACKENDS)
    outcomes = [outcome(on(variants["ok"], JAX, workload="Mine", version=on_jax))]
    assert counterpart_versions(outcomes, [file, tmp_path / "gone.py"]) == {on_jax: on_tensorflow}
    file.write_text("class Mine:\n    epochs = 2\n")
    assert counterpart_versions(outcomes, [file]) == {}


def test_advice_is_for_the_users_backend(tmp_path, variants):
    store = Store(tmp_path / "results", "mine")
    for release, names in {"3.14.0": ("ok", "ok"), "3.15.0": ("ok", "nan"), "3.16.0": ("nan", "ok")}.items():
        for suffix, name in zip(("", ",jax"), names, strict=True):
            store.put(on(variants[name], f"keras-{release}{suffix}", version=f"v{len(suffix)}"))

    def safe(*arguments, **variables):
        done = distbench("advise", *arguments, "--format=json", cwd=tmp_path, KERAS_HOME=str(tmp_path), **variables)
        return json.loads(done.stdout)["safe"]

    assert safe() == "keras-3.15.0"
    assert safe("keras==3.14.0,jax") == "keras-3.16.0,jax"
    assert safe(KERAS_BACKEND="jax") == safe("keras==3.14.0", KERAS_BACKEND="jax") == "keras-3.16.0,jax"


def test_a_fault_of_a_layout_counts_against_the_feature_although_one_device_has_the_feature_too(tmp_path):
    arguments = "keras==3.13.2,jax", "--feature=LayoutMap key that matches part of a path"
    advice = distbench("advise", *arguments, cwd=tmp_path, status=1).stdout
    assert "no-go" in advice
    assert "newest safe version is keras-3.16.0" not in advice


def test_a_move_to_jax_is_refused_if_the_settings_put_both_sides_on_jax(tmp_path):
    done = distbench("check", "keras==3.16.0", "keras==3.16.0,jax", cwd=tmp_path, status=2, KERAS_BACKEND="jax")
    assert "write keras==3.16.0,tensorflow" in done.stderr
