"""A user goes on with a project that the first release has measured."""

import json

import pytest
from helpers import SOUND, command, distbench, shown
from released import ADDED_WORKLOAD, MACHINES, append, copy_of_project, measurements, same_method

pytestmark = same_method


def test_only_a_new_workload_is_measured(tmp_path):
    project = copy_of_project(tmp_path)
    before = measurements(project)
    append(project / "benchmarks/models.py", ADDED_WORKLOAD)
    done = distbench("run", SOUND, "--machine", MACHINES[1], "--no-timing", cwd=project)
    assert "3 already measured, 1 to go" in done.stderr
    assert [path.name.partition(".")[0] for path in measurements(project).keys() - before.keys()] == ["Added"]
    assert before.items() <= measurements(project).items()
    assert {row["verdict"] for row in shown(project, "--machine", MACHINES[1]).values()} == {"ok"}


@pytest.mark.slow
def test_stock_asv_measures_nothing_again_and_publishes_the_earlier_stack_too(tmp_path):
    project = copy_of_project(tmp_path)
    before = measurements(project)
    distbench("check", SOUND, SOUND, "--case=none", cwd=project, status=2)  # installs under the real home
    machine = "--machine", MACHINES[0]
    for arguments in (["machine", "--yes", *machine], ["run", f"{SOUND}..{SOUND}", *machine], ["publish"]):
        command("asv", *arguments, cwd=project, HOME=str(project))
    assert measurements(project) == before
    graphs = project.glob(f".asv/html/graphs/**/machine-{MACHINES[0]}/**/models.Picky.track_severity.json")
    assert sorted(value for path in graphs for _, [value] in json.loads(path.read_text()) if value) == [1, 7]
