"""What is no release's fault is never called one, and what is one is never explained away."""

import pytest
from helpers import SOUND, WORKLOADS, checked, found_in, measured

from distbench.measure import job_runner, workload_jobs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mistaken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistaken")
    arguments = SOUND, SOUND, "--workload", WORKLOADS / "mistaken.py", "--report=report.txt"
    return *checked(*arguments, cwd=folder, status=2), (folder / "report.txt").read_text()


@pytest.mark.parametrize("strategy", ["single", "mirrored-2"])
@pytest.mark.parametrize(
    ("workload", "verdict", "cause"),
    [
        ("NanInData", "inconclusive", "the training data holds NaN in x"),
        ("InfinityInValidation", "inconclusive", "the validation data holds infinity in x"),
        ("NoValidation", "ok", ""),
        ("Uncompiled", "skipped", "the workload has a mistake: model() must return a compiled model"),
        ("UndefinedName", "skipped", "NameError: name 'optimizer' is not defined (in model()), at mistaken.py:"),
        ("MissingFile", "skipped", "no-such-file.npy"),
        ("WrongReshape", "skipped", "the workload has a mistake: ValueError: cannot reshape"),
        ("UndefinedSetting", "skipped", "has no attribute 'solver'"),
    ],
)
def test_a_mistake_or_a_refusal_is_no_crash_and_no_go(mistaken, workload, strategy, verdict, cause):
    report, cases, _ = mistaken
    case = cases[f"{workload}/{strategy}"]
    assert case["new"]["verdict"] == verdict
    assert cause in (case["new"]["cause"] or "")
    assert any(case["case"] in doubt for doubt in report["doubts"]) == (verdict != "ok")


def test_a_reason_for_skipping_is_no_command_to_a_ci_runner(mistaken):
    text = mistaken[2]
    assert "not today ::error::x" in text
    assert "##[" not in text
    assert not any(line.strip().startswith("::") for line in text.splitlines())


def test_only_a_mask_or_own_code_excuses_a_dependence_on_the_number_of_replicas():
    records = measured(SOUND, "*/mirrored-2", files=[WORKLOADS / "coupled.py"])
    verdict, _, cause = found_in(records.pop("Mask/mirrored-2"))
    assert verdict == "ok"
    assert "depend on the number of replicas (an update differs" in cause
    assert "where a mask couples" in cause
    assert found_in(records.pop("ScaledPenalty/mirrored-2")) == ("ok", set(), "")
    assert len(records) == 3
    for record in records.values():
        verdict, _, cause = found_in(record)
        assert verdict == "drifted"
        assert "depend on the number of replicas: Keras gives `activity_regularizer` another value" in cause


def test_the_activity_penalty_is_right_once_keras_averages_it():
    [record] = measured("keras-3.16.0", "Penalty/mirrored-2", files=[WORKLOADS / "coupled.py"]).values()
    assert found_in(record) == ("ok", set(), "")


def test_both_stacks_get_the_same_random_batches_but_a_real_change_still_shows(tmp_path):
    arguments = "tf-keras-2.18.0", "keras-3.16.0", "--workload", WORKLOADS / "random_input.py", "--trigger-seconds=0"
    report, cases = checked(*arguments, cwd=tmp_path, status=1)
    assert {name.removesuffix("/single"): case["change"] for name, case in cases.items()} == {
        "Augmented": "same",
        "SeededInValidation": "same",
        "AugmentedAndChanged": "changed",
        "ScaledByRelease": "changed",
    }
    assert "other examples" not in cases["AugmentedAndChanged/single"]["reference_change"]
    assert "other examples" in cases["ScaledByRelease/single"]["reference_change"]
    [shared] = (each for each in report["not_tested"] if each.startswith("The random input"))
    assert "Augmented, SeededInValidation and AugmentedAndChanged" in shared


@pytest.mark.parametrize(("case", "has_a_gpu"), [("mirrored-2+cpu", False), ("mirrored-2", True)])
def test_the_reference_runs_on_the_cases_device_and_without_xla_if_the_case_does(monkeypatch, case, has_a_gpu):
    """With one GPU, mirrored-2 falls back to the CPU. Here only the host believes in a GPU, to the same effect."""
    references, run = set(), job_runner.JobRunner.on_one_device

    def watched(jobs, task, setup, **options):
        references.add(setup.strategy)
        return run(jobs, task, setup, **options)

    monkeypatch.setattr(job_runner.JobRunner, "on_one_device", watched)
    for module in (workload_jobs, job_runner):
        monkeypatch.setattr(module, "expects_gpu", lambda: has_a_gpu)
    [record] = measured(SOUND, f"CompiledAlone/{case}", files=[WORKLOADS / "compiled_alone.py"]).values()
    assert references == {"single+cpu", "single+cpu+no-xla"}
    assert not record.exact.reference.xla
    assert found_in(record) == ("ok", set(), "")
