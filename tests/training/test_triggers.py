"""`check` says what to fix in a user's case, on real faults."""

import json

import pytest
from helpers import SOUND, WORKLOADS, checked, distbench

pytestmark = pytest.mark.slow

NEWEST, TRIGGERED = "keras-3.16.0", ["--workload", WORKLOADS / "triggered.py"]
CLIPPING, BATCH_NORM, LAST_BATCH, SKIPPED_BATCHES = "d9f3a432", "9bfbdf60", "fb5cf4ff", "a418b420"


def test_two_features_are_named_as_two_triggers_each_with_its_known_fault(tmp_path):
    arguments = [NEWEST, NEWEST, *TRIGGERED, "--case=ClipAndNormalize/mirrored-2", "--force"]
    report, cases = checked(*arguments, "--report=report.html", cwd=tmp_path, status=0)
    [case] = cases.values()
    assert case["triggers"] == ["global_clipnorm", "BatchNormalization"]
    assert case["known_faults"] == [CLIPPING, BATCH_NORM]
    assert "summed" not in case["new"]["cause"]
    assert "without `global_clipnorm` and without the `BatchNormalization` layers, it is ok" in case["advice"][-2]
    assert "one device does not have this fault, and the trained model is not materially worse" in case["advice"][-1]
    assert report["headline"].endswith("but ClipAndNormalize/mirrored-2 is wrong on both stacks")
    assert "<code>synchronized=True</code>" in (tmp_path / "report.html").read_text()

    again = distbench("check", *arguments[:-1], "--format=json", cwd=tmp_path)
    assert "The framework's output" not in again.stderr, "nothing was started"
    assert json.loads(again.stdout)["cases"][0]["advice"] == case["advice"]


def test_two_causes_of_one_finding_are_both_named(tmp_path):
    _, cases = checked(NEWEST, NEWEST, *TRIGGERED, "--case=TwoCauses*/mirrored-2", cwd=tmp_path, status=0)
    [case] = cases.values()
    assert set(case["triggers"]) == {"clipvalue", "partial last batch"}
    assert set(case["known_faults"]) == {CLIPPING, LAST_BATCH}


def test_a_crash_names_its_input_and_both_errors_show_when_they_differ(tmp_path):
    arguments = ["tf-keras-2.18.0", NEWEST, *TRIGGERED, "--case=Words/mirrored-2", "--case=TwoOptimizers/mirrored-2"]
    _, cases = checked(*arguments, "--report=report.txt", cwd=tmp_path, status=1)
    words, text = cases["Words/mirrored-2"], (tmp_path / "report.txt").read_text()
    assert (words["change"], words["triggers"], len(words["known_faults"])) == ("regressed", ["string input"], 1)
    assert "on a batch in which x['word'] is string (16,); triggered by" in words["new"]["cause"]
    assert "triggered.py:" in words["new"]["cause"]
    assert "bfloat16" not in words["new"]["cause"]
    assert "one device trains this model, so the failure needs the strategy" in words["advice"]
    assert "- RuntimeError: Unable to automatically build the model" in text
    assert "- on tf-keras-2.18.0: ValueError: Please use `tf.keras.losses.Reduction.SUM`" in text
    assert " in train_step" in cases["TwoOptimizers/mirrored-2"]["old"]["cause"]

    entry = text[text.index("  [[tool.distbench") :].partition('reason = ""')[0]
    (tmp_path / "pyproject.toml").write_text(f'{entry}reason = "known"')
    report, cases = checked(*arguments, cwd=tmp_path, status=2)
    assert not cases["Words/mirrored-2"]["blocks"]
    assert report["doubts"] == ["TwoOptimizers/mirrored-2 trains on neither stack"]


def test_a_change_names_its_trigger_and_is_not_held_against_the_stack_that_corrects_it(tmp_path):
    arguments = (
        SOUND,
        NEWEST,
        "--workload",
        WORKLOADS / "coupled.py",
        "--case=Penalty/mirrored-2",
        "--report=report.txt",
    )
    (tmp_path / "pyproject.toml").write_text('[tool.distbench]\nslowdown-budget = "1000%"')
    _, cases = checked(*arguments, cwd=tmp_path, status=1)
    [case] = cases.values()
    assert (case["old"]["verdict"], case["new"]["verdict"], case["change"]) == ("drifted", "ok", "changed")
    assert case["triggers"] == ["activity_regularizer"]
    assert "`activity_regularizer`" in case["advice"][1]
    assert case["right"] == "new"
    assert len(case["known_faults"]) == 1
    assert "Only a correction blocks" in " ".join((tmp_path / "report.txt").read_text().split())


def test_a_fault_in_the_users_own_step_points_there(tmp_path):
    _, cases = checked(NEWEST, NEWEST, *TRIGGERED, "--case=UnscaledStep/mirrored-2", cwd=tmp_path, status=0)
    [case] = cases.values()
    assert (case["triggers"], case["known_faults"]) == ([], [])
    assert case["advice"][0].startswith("look at your own `train_step`")
    assert "divide a mean loss by the number of replicas" in case["advice"][1]


def test_the_known_fault_of_generators_is_named_whether_it_shows_or_the_replay_hides_it(tmp_path):
    report, cases = checked(NEWEST, NEWEST, *TRIGGERED, "--case=From*Generator/mirrored-2", cwd=tmp_path, status=0)
    shown = cases["FromGenerator/mirrored-2"]
    assert shown["known_faults"] == [SKIPPED_BATCHES]
    assert shown["advice"][1].startswith("its tested workaround: Pass `tf.data.Dataset.from_generator")
    [hidden] = (each for each in report["not_tested"] if each.startswith("Known fault"))
    assert f"{SKIPPED_BATCHES} in FromEndlessGenerator/mirrored-2" in hidden
    assert "silently skips some of its early batches" in hidden
    assert "Workaround: Pass `tf.data.Dataset.from_generator" in hidden
