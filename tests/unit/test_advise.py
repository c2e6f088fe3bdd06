"""`distbench advise`, from a project's own results and from those that ship with it."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from helpers import COMMITTED, distbench
from variants import on

from distbench.project.features import declared_features
from distbench.stacks.offline import release_in_use
from distbench.store.shipped import shipped_summary
from distbench.store.store import Store


def advised(folder, *arguments, status=0):
    done = distbench("advise", *arguments, "--format=json", cwd=folder, status=status)
    report = json.loads(done.stdout)
    return report["safe"], {each["stack"]: each for each in report["versions"]}


def test_advice_from_the_committed_results_passes_over_the_slow_release(tmp_path):
    options = f"--results={COMMITTED.parent}", f"--machine={COMMITTED.name}", "--case=Dense*/mirrored-2"
    safe, versions = advised(tmp_path, "keras==3.10.0", *options)
    assert safe == "keras-3.15.1"
    assert {each["finding"] for each in versions["keras-3.16.0"]["blockers"]} == {"slower"}


@pytest.mark.parametrize(
    ("feature", "listed"), [("Conv2D", {"c3ec7f54"}), ("Conv2DTranspose", {"f4b31c83"}), ("MaxPooling2D", set())]
)
def test_a_fault_that_several_classes_share_is_listed_for_each_of_them(tmp_path, feature, listed):
    text = distbench("advise", "keras==3.12.1", f"--feature={feature}", cwd=tmp_path).stdout
    assert {each for each in ("c3ec7f54", "f4b31c83") if each in text} == listed


def test_a_fault_is_listed_with_its_commits(tmp_path):
    text = distbench("advise", "keras==3.12.1", "--feature=Conv2DTranspose", cwd=tmp_path).stdout
    assert "    Introduced by 92bfff0d7b " in text
    assert "    Fixed by 30201a5dca " in text


def test_advice_says_what_blocks_and_what_was_never_measured(tmp_path, variants):
    store = Store(tmp_path / "results", "mine")
    for stack, name in {"3.13.2": "ok", "3.14.0": "ok", "3.14.1": "nan", "3.15.0": "ok"}.items():
        store.put(on(variants[name], f"keras-{stack}", workload="One"))
        if stack != "3.15.0":
            store.put(on(variants["ok"], f"keras-{stack}", workload="Other"))
    for start in ([], ["keras==3.13.2"]):
        safe, versions = advised(tmp_path, *start)
        assert safe == "keras-3.14.0"
        assert versions["keras-3.14.1"]["blockers"][0]["finding"] == "not a number"
        assert versions["keras-3.15.0"]["never_measured"] == ["Other/mirrored-2"]
    text = distbench("advise", "keras==3.14.0", cwd=tmp_path, status=1).stdout
    assert text.startswith("Stay on keras-3.14.0")
    assert "keras-3.15.1 to keras-3.16.0: undecided\n  never measured: any of the cases" in text


def test_every_machine_counts_unless_one_is_named(tmp_path, variants):
    for machine, verdict in {"a": "ok", "b": "drifted"}.items():
        Store(tmp_path / "results", machine).put(on(variants["ok"], "keras-3.15.1"))
        Store(tmp_path / "results", machine).put(on(variants[verdict], "keras-3.16.0"))
    assert advised(tmp_path, "keras==3.15.1", status=1)[0] is None
    assert advised(tmp_path, "keras==3.15.1", "--machine=a")[0] == "keras-3.16.0"
    shown = json.loads(distbench("show", "--format=json", cwd=tmp_path).stdout)
    assert (shown["results"][1]["verdict"], shown["results"][1]["machines"]) == ("drifted", {"a": "ok", "b": "drifted"})
    assert shown["results"][1]["known_faults"] == [each["id"] for each in shown["faults"]]
    assert "machines disagree: drifted on b, ok on a" in distbench("show", cwd=tmp_path).stdout


def test_in_any_folder_it_answers_from_the_shipped_results_and_says_how_old_they_are(tmp_path):
    (tmp_path / "requirements.txt").write_text("tensorflow==2.19.0\r\nKeras==3.8\r\npandas\r\n", encoding="utf-8-sig")
    done = distbench("advise", "requirements.txt", cwd=tmp_path, status=1, UV_DEFAULT_INDEX="file:///no/index")
    text = " ".join(done.stdout.split())
    assert text.startswith(
        "keras-3.15.1 is a go, coming from keras-3.8.0, unless you use activity_regularizer, AugMix, "
        "Dense with lora_rank, Embedding with lora_rank, mask_zero, MultiHeadAttention, RMSNormalization"
    )
    assert f"last measured on {shipped_summary().measured_at[:10]}" in text
    ended = text.partition("Faults of keras-3.8.0 that the move ends: ")[2].partition("Known faults of")[0]
    assert ended.startswith("The penalty of an `activity_regularizer` is not divided")
    assert "The penalty of an `activity_regularizer` is summed" in ended
    assert "On several replicas, `fit` reports a wrong loss" in ended
    assert "requirements.txt is taken as keras-3.8.0" in done.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["requirements.txt"]


def test_the_shipped_answer_imports_nothing_slow(tmp_path):
    (tmp_path / "requirements.txt").write_text("tensorflow==2.18.0\nkeras==3.8.0\n")
    command = [sys.executable, "-X", "importtime", "-m", "distbench", "advise", "requirements.txt"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert " is a go" in done.stdout
    lines = done.stderr.splitlines()
    assert not {line.rpartition("|")[2].strip() for line in lines} & {"asv", "scipy", "requests", "altair"}


def test_named_features_get_a_decision_on_those(tmp_path):
    assert advised(tmp_path, "keras==3.10.0", "--feature=MASK_ZERO")[0] == "keras-3.11.3"
    assert advised(tmp_path, "keras==3.10.0", "--feature=mixed_bfloat16")[0] == "keras-3.15.1"
    assert advised(tmp_path, "tf-keras==2.18.0", "--feature=mixed_float16")[0] == "tf-keras-2.22.0"
    assert advised(tmp_path, "keras==3.4.1", "--feature=mixed_float16", status=1)[0] is None
    text = distbench("advise", "keras==3.10.0", "--feature=TPUStrategy", cwd=tmp_path, status=1).stdout
    assert text.startswith("Undecided: no case for TPUStrategy")
    assert "Only speed" not in text
    text = distbench("advise", "keras==3.10.0", "--feature=global_clipnorm", cwd=tmp_path).stdout
    assert text.splitlines()[1].startswith("It is still wrong there: `global_clipnorm`")
    assert "BatchNormalization" not in text
    assert (
        "did you mean 'global_clipnorm'"
        in distbench("advise", "--feature=global_clip_norm", cwd=tmp_path, status=2).stderr
    )


def test_it_never_recommends_a_release_that_trains_every_model_wrongly(tmp_path):
    report = json.loads(distbench("advise", "keras==3.1.1", "--format=json", cwd=tmp_path, status=1).stdout)
    assert report["recommended"] is None
    assert advised(tmp_path, "keras==3.5.0", status=1)[0] is None
    assert "where ordinary training is right" in distbench("advise", "keras==3.1.1", cwd=tmp_path, status=1).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("keras==3.99.0", "which end at keras-"),
        ("tensorflow==2.11.0", "too old"),
        ("tensorflow<2.12", "too old"),
        ("keras>99", "no release"),
    ],
)
def test_a_version_that_it_cannot_place_is_an_error(tmp_path, text, message):
    (tmp_path / "requirements.txt").write_text(f"tensorflow\n{text}\n")
    assert message in distbench("advise", "requirements.txt", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("text", "release"),
    [("keras<3.10", "keras-3.9.2"), ("tensorflow==2.18.1\ntf-keras", "tf-keras-2.18.0")],
)
def test_a_range_comes_down_to_the_newest_release_that_it_allows(tmp_path, text, release):
    (file := tmp_path / "requirements.txt").write_text(text)
    assert release_in_use(str(file), shipped_summary().index_of)[0] == release


def test_a_users_features_are_read_from_the_file_and_name_the_fault(tmp_path, variants):
    (tmp_path / "shared.py").write_text("class Base(Workload):\n    features = ['GRU']\n")
    (tmp_path / "mine.py").write_text(
        "from shared import Base\nclass Mine(Base): pass\nclass Wide(Base):\n    features = 20\n"
    )
    assert declared_features([tmp_path / "mine.py"]) == {"Mine": ("GRU",), "Wide": ()}
    Store(tmp_path / "results", "a").put(replace(variants["drifted"], workload="Mine", own_file="mine.py"))
    assert "With `Mine` (which tests `GRU`), updates differ" in distbench("show", cwd=tmp_path).stdout


def test_a_bound_before_keras_3_is_placed_but_undecided(tmp_path):
    (tmp_path / "requirements.txt").write_text("tensorflow<2.16\n")
    assert (
        "tensorflow-2.15.1 was not measured" in distbench("advise", "requirements.txt", cwd=tmp_path, status=1).stdout
    )
