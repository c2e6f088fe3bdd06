"""Stock asv commands with the checkout's asv.conf.json, on a small suite and real releases."""

import json
import math
import re
import shutil

import pytest
from helpers import ROOT, SOUND, WORKLOADS, command, distbench, shown

from distbench.asv.methods import UNITS

pytestmark = pytest.mark.slow

BAD = "keras-3.9.2"

SUITE = """
import keras
from .small import _Small, blobs

class Long(_Small):
    batch_size = 2
    epochs = 1

    def data(self):
        with open("trainings", "a") as log:
            print(keras.__version__, file=log)
        return blobs(512)

class Broken(_Small):
    strategies = []

    def model(self):
        if keras.__version__ != "3.10.0":
            raise ValueError("not here")
        return super().model()

def track_ordinary():
    return int(keras.__version__.split(".")[1])
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    shutil.copy(ROOT / "asv.conf.json", project)
    (project / "benchmarks").mkdir()
    (project / "benchmarks" / "__init__.py").touch()
    small = (WORKLOADS / "small.py").read_text().replace("class Small(", "class _Small(")
    (project / "benchmarks" / "small.py").write_text(small)
    (project / "benchmarks" / "suite.py").write_text(SUITE)
    return project


@pytest.fixture(scope="module")
def asv(project):
    machine_file = {"HOME": str(project)}

    def run(*arguments, status=0):
        return command("asv", *arguments, cwd=project, status=status, **machine_file).stdout

    for stack in (BAD, SOUND):  # installed under the real home, which may hold the index's settings
        distbench("check", stack, stack, "--case=none", cwd=project, status=2)
    run("machine", "--yes")
    run("run", f"{BAD}..{SOUND}")
    return run


def stored(project):
    """asv's own results, by stack and benchmark."""
    files = sorted(
        (json.loads(path.read_text()) for path in project.glob("results/*/*-*.json")), key=lambda f: f["date"]
    )
    return [{name: row[0] for name, row in file["results"].items()} for file in files]


def test_faults_are_worse_in_asvs_results_and_never_infinite(asv, project):
    bad, sound = stored(project)
    assert {f"suite.Long.track_{name}" for name in UNITS} <= set(sound)
    for name in ("severity", "final_loss", "loss_gap"):
        (bad_one, bad_two), (sound_one, sound_two) = (each[f"suite.Long.track_{name}"] for each in (bad, sound))
        assert bad_one == pytest.approx(sound_one)
        assert bad_two > 2 * sound_two
    assert bad["suite.Broken.track_severity"][0] > sound["suite.Broken.track_severity"][0]
    assert math.isnan(bad["suite.Broken.track_step_time"][0])
    values = [value for results in (bad, sound) for row in results.values() for value in row]
    assert all(math.isnan(value) or 0 < value < math.inf for value in values)


def test_an_ordinary_benchmark_runs_inside_each_stack(asv, project):
    assert [results["suite.track_ordinary"] for results in stored(project)] == [[9], [10]]


def test_distbench_shows_what_asv_measured(asv, project):
    verdicts = {key: row["verdict"] for key, row in shown(project).items()}
    assert verdicts["Long/mirrored-2", BAD] == "nan"
    assert verdicts["Long/mirrored-2", SOUND] == "ok"
    assert verdicts["Broken/single", BAD] == "crashed"


def test_compare(asv):
    output = asv("compare", "keras==3.10.0", BAD)
    assert re.search(r"\| \+ .*suite.Long.track_severity\('mirrored-2'\)", output)
    assert re.search(r"\| \+ .*suite.Broken.track_severity\('single'\)", output)


def test_continuous_and_find_train_nothing_again(asv, project):
    trainings = (project / "trainings").read_text()
    assert "PERFORMANCE DECREASED" in asv("continuous", SOUND, BAD, "--bench", "track_severity", status=1)
    assert (project / "trainings").read_text() == trainings
    found = asv("find", "--invert", f"keras-3.9.1..{SOUND}", "suite.Broken.track_severity")
    assert re.search(f"Greatest improvement found: .* <{SOUND}>", found)


def test_publish(asv, project):
    assert "Skipping" not in asv("publish")
    index = json.loads((project / ".asv/html/index.json").read_text())
    assert index["tags"][BAD] + 1 == index["tags"][SOUND]
    assert list(project.glob(".asv/html/graphs/**/branch-keras/**/suite.Long.track_severity.json"))


def test_distbench_run_writes_the_results_that_asv_writes(asv, project):
    def ours(results):
        return {name: row for name, row in results.items() if "Long" in name or "Broken" in name}

    by_asv = [ours(results) for results in stored(project)[-2:]]
    listing = json.loads((project / "results/benchmarks.json").read_text())
    for path in project.glob("results/*/*-*.json"):
        path.unlink()
    done = distbench("run", f"{BAD}..{SOUND}", "--timing-seconds=0", cwd=project, HOME=str(project))
    assert "6 already measured, 0 to go" in done.stderr
    assert shown(project)["Long/mirrored-2", SOUND]["speed_against"][BAD]["pairs"] >= 1, "asv timed them apart"
    assert json.dumps(stored(project), sort_keys=True) == json.dumps(by_asv, sort_keys=True)
    for name, benchmark in json.loads((project / "results/benchmarks.json").read_text()).items():
        if name != "version":
            assert [benchmark[key] for key in ("version", "params", "unit")] == [
                listing[name][key] for key in ("version", "params", "unit")
            ]


def test_an_unknown_stack_is_named(asv):
    assert "'theano-1.0' is not a stack" in asv("run", "theano-1.0", status=1)
