"""A scratch git history of a released Keras, under bisect, the site and stock asv."""

import json
import shutil

import pytest
import scratch_history
from helpers import ROOT, SOUND, WORKLOADS, checked, command, distbench, shown
from scratch_history import BROKEN, CULPRIT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    (project / "benchmarks").mkdir()
    (project / "benchmarks" / "__init__.py").touch()
    shutil.copy(WORKLOADS / "small.py", project / "benchmarks")
    settings = json.loads((ROOT / "asv.conf.json").read_text()) | {"repo": "clone", "branches": ["scratch"]}
    (project / "asv.conf.json").write_text(json.dumps(settings))
    return project


@pytest.fixture(scope="module")
def hashes(project):
    return scratch_history.make(project / "clone")


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def bisect(project, *ends, status=0):
    done = distbench("bisect", *ends, "--case=Small/mirrored-2", "--format=json", cwd=project, status=status)
    return json.loads(done.stdout), done.stderr


@pytest.fixture(scope="module")
def first(project, hashes):
    before = files_of(project / "clone")
    found = bisect(project, SOUND, "scratch")
    assert files_of(project / "clone") == before
    return found


def test_it_steps_over_the_broken_commit_to_the_one_that_drops_the_all_reduce(first, hashes):
    found, progress = first
    assert found["first_bad"] == hashes[CULPRIT]
    assert (found["change"], found["confirmed"], found["monotonic"]) == ("introduced", True, True)
    assert found["commit"]["subject"] == CULPRIT
    assert f"({BROKEN}) cannot be told: cannot build" in progress


def test_asked_again_it_measures_nothing(first, project):
    before = files_of(next((project / "results").glob("*/records")))
    assert bisect(project, SOUND, "scratch")[0]["first_bad"] == first[0]["first_bad"]
    assert files_of(next((project / "results").glob("*/records"))) == before


def test_the_site_and_show_name_the_commit(first, project, hashes):
    rows = {row["commit"]["hash"]: row for row in shown(project).values() if row["commit"]}
    assert rows[hashes[CULPRIT]]["verdict"] in ("drifted", "collapsed")
    distbench("publish", cwd=project)
    faults = json.loads((project / "public" / "faults.json").read_text())["faults"]
    assert {fault["introduced_by"] for fault in faults} == {hashes[CULPRIT]}
    assert "Skip a needless &lt;b&gt;all-reduce" in (project / "public" / "faults.html").read_text()
    index = json.loads((project / "public" / "asv" / "index.json").read_text())
    assert hashes[CULPRIT] in index["revision_to_hash"].values()


def test_stock_asv_runs_a_commit_under_its_real_hash(first, project, hashes):
    for path in project.glob("results/*/*-*.json"):
        path.unlink()
    command("asv", "machine", "--yes", cwd=project, HOME=str(project))
    command("asv", "run", f"{hashes[CULPRIT]}^!", "--bench=track_severity", cwd=project, HOME=str(project))
    [result] = (json.loads(path.read_text()) for path in project.glob("results/*/*-*.json"))
    assert result["commit_hash"] == hashes[CULPRIT]
    one, two = result["results"]["small.Small.track_severity"][0]
    assert two > one


def test_a_culprit_right_behind_a_broken_commit_gives_a_range(first, project, hashes):
    clone = project / "clone"
    scratch_history.git(clone, "checkout", "-q", "-b", "hasty", hashes[BROKEN])
    scratch_history.git(clone, "checkout", hashes[CULPRIT], "--", ".")
    both = scratch_history.commit(clone, "Mend the build, and skip the all-reduce")
    found, _ = bisect(project, hashes["Add more notes"], "hasty", status=1)
    assert found["first_bad"] is None
    assert [name[-10:] for name in found["candidates"]] == [hashes[BROKEN][:10], both[:10]]


def test_trace_names_the_commit_of_every_change_from_the_same_measurements(first, project, hashes):
    done = distbench("trace", SOUND, "scratch", "--case=Small/mirrored-2", "--no-timing", cwd=project)
    assert f"\n{hashes[CULPRIT][:10]} {CULPRIT}\n" in done.stdout
    assert f"Small/mirrored-2, {first[0]['finding']['kind']}, introduced" in done.stdout
    assert "installing" not in done.stderr


def test_a_check_against_the_merge_base_trains_only_what_the_change_can_reach(first, project, hashes):
    ends = [f"clone@{hashes['Reword the notes']}...{hashes['Mend the build']}", f"clone@{hashes[CULPRIT]}"]
    report, cases = checked(*ends, "--case=Small", "--trigger-seconds=0", cwd=project, status=1)
    assert cases["Small/mirrored-2"]["blocked_by"]
    assert "The cases were trained for changes to TFOptimizer._backend_update_step" in " ".join(report["notes"])

    ends = [f"clone@scratch...{hashes[CULPRIT]}", "clone@scratch"]
    report, cases = checked(*ends, "--case=Small", "--trigger-seconds=0", "--report=go.md", cwd=project, status=0)
    assert "carried, not trained; step time" in (project / "go.md").read_text()  # a user's own case is still timed
    assert "None of the cases was trained on " in " ".join(report["notes"])
    assert cases["Small/mirrored-2"]["new"]["verdict"] in ("drifted", "collapsed")


def test_trace_finds_each_broken_part_in_the_source_and_stores_no_partial_record(project, hashes, tmp_path):
    clone, losses = tmp_path / "clone", "keras/src/losses/losses.py"
    scratch_history.git(tmp_path, "clone", "-q", str(project / "clone"), "clone")
    scratch_history.git(clone, "checkout", "-q", "-b", "losses", hashes["Add notes"])
    edits = {
        "Huber": ("half * ops.square(error)", "ops.square(error)"),
        "Poisson": ("y_pred - y_true * ops.log(", "y_pred + y_true * ops.log("),
    }
    expected = {}
    for part, (right, wrong) in edits.items():
        (clone / losses).write_text((clone / losses).read_text().replace(right, wrong))
        expected[part] = scratch_history.commit(clone, "Tidy a loss")
        scratch_history.commit(clone, "Change nothing")
    options = ["--repo=clone", "--case=LossFormulas/single", "--no-timing", "--format=json"]
    done = distbench("trace", "losses", hashes["Add notes"], *options, cwd=tmp_path)  # the ends may come in any order
    changes = json.loads(done.stdout)["changes"]
    assert {each["change"] for each in changes} == {"introduced"}
    assert {(each["finding"]["part"], each["first_bad"]) for each in changes} == set(expected.items())
    assert {each["finding"]["kind"] for each in changes} == {"not equal", "changed"}
    assert len(list(tmp_path.glob("results/*/records/*"))) == 2
    assert done.stderr.count("installing") <= 2
