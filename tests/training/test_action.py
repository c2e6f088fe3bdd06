"""The Action's own commands, in a scratch repository and against a local server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from github import TOKEN
from helpers import ROOT, WORKLOADS
from scratch_history import CULPRIT, commit, git, make

pytestmark = pytest.mark.slow

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
INPUTS = {f"inputs.{name}": each["default"] for name, each in ACTION["inputs"].items()} | {"inputs.token": TOKEN}

WORKLOAD = """
import os
from small import Small, blobs

assert not any("ghs_" in value for value in os.environ.values())

class Long(Small):
    batch_size = 2
    epochs = 1

    def data(self):
        return blobs(512)
"""
# Speed is left out of it, so that a noisy machine decides nothing.
SETTINGS = '[tool.distbench]\nworkloads = ["model.py"]\ncases = ["Long/mirrored-2"]\nslowdown-budget = "900%"\n'


# It stands in for a Python outside the hosted runners' folder, and for the pip and the distbench that it runs.
MOVED_PYTHON = """#!/bin/bash
[ "$LD_LIBRARY_PATH" = "$RUNNER_TEMP/tool cache/lib:/cuda" ] || { echo "libpython is not found" >&2; exit 127; }
case $1 in
  -m) mkdir -p "$3/bin" && cp "$0" "$3/bin/pip" && cp "$0" "$3/bin/distbench" ;;
  resolve) echo "$3" ;;
  check) echo "::error::from a workload"; printf "in a line: ##[error]from a workload" >&2 ;;
  comment) echo "Posted" ;;
esac
"""


def run_step(step, values, repo, runner, variables):
    """Runs one step's commands, and adds its outputs to `values`."""
    own = {name: re.sub(r"\$\{\{ (\S+) \}\}", lambda m: values[m[1]], text) for name, text in step["env"].items()}
    (runner / "output").write_text("")
    done = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
        cwd=repo,
        env=os.environ | variables | {"RUNNER_TEMP": str(runner), "GITHUB_OUTPUT": str(runner / "output")} | own,
        capture_output=True,
        text=True,
    )
    for name, value in (line.split("=", 1) for line in (runner / "output").read_text().splitlines()):
        values[f"steps.{step['id']}.outputs.{name}"] = value
    return done


@pytest.fixture
def runner(tmp_path):
    """The runner's temporary folder, with this environment in place of a new install."""
    (tmp_path / "runner").mkdir()
    (tmp_path / "runner" / "distbench").symlink_to(Path(sys.executable).parents[1])
    return tmp_path / "runner"


def run_action(repo, runner, github, inputs=INPUTS):
    """Runs the steps after the install as a runner does. Gives the decision and the status."""
    values = dict(inputs)
    values["steps.install.outputs.library-path"] = os.environ.get("LD_LIBRARY_PATH", "")
    for step in ACTION["runs"]["steps"][2:]:
        done = run_step(step, values, repo, runner, github.variables(runner) | {"GH_TOKEN": TOKEN})
        assert TOKEN not in done.stdout + done.stderr
        assert done.returncode == 0 or step["id"] == "comment", done.stderr
    return values["steps.check.outputs.decision"], done.returncode


@pytest.fixture
def self_hosted(tmp_path):
    """How each step ends on a runner that has libraries of its own, and Python in another folder."""
    python = tmp_path / "tool cache/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(MOVED_PYTHON)
    python.chmod(0o755)
    values = INPUTS | {"steps.python.outputs.python-path": str(python)}
    variables = {"LD_LIBRARY_PATH": "/cuda", "GITHUB_ACTION_PATH": str(ROOT)}
    return {step["id"]: run_step(step, values, tmp_path, tmp_path, variables) for step in ACTION["runs"]["steps"][1:]}


def test_python_finds_its_library_in_every_step(self_hosted):
    assert [(done.returncode, done.stderr) for done in self_hosted.values()] == [(0, "")] * 3
    assert self_hosted["comment"].stdout == "Posted\n"


def test_what_the_check_prints_is_no_workflow_command(self_hosted):
    first, *printed, last = self_hosted["check"].stdout.splitlines()
    token = re.fullmatch("::stop-commands::([0-9a-f]{32})", first)[1]
    assert printed == ["::error::from a workload", "in a line: ##[error]from a workload"]
    assert last == f"::{token}::"


def test_a_bump_gets_one_comment_that_accepting_turns_to_go(tmp_path, runner, github):
    repo = tmp_path / "repo"
    repo.mkdir()
    git(repo, "init", "-q", "-b", "main")
    files = {"small.py": (WORKLOADS / "small.py").read_text(), "model.py": WORKLOAD, "pyproject.toml": SETTINGS}
    for name, text in (files | {"requirements.txt": "tensorflow==2.18.0\nkeras==3.6.0\n"}).items():
        (repo / name).write_text(text)
    commit(repo, "Start")

    def propose(name, text):
        """Checks out the pull request's merge commit, as actions/checkout does."""
        git(repo, "checkout", "-q", "bump")
        (repo / name).write_text(text)
        git(repo, "commit", "-qam", "Change")
        git(repo, "checkout", "-q", "--detach", "main")
        git(repo, "merge", "-q", "--no-ff", "-m", "Merge", "bump")

    git(repo, "branch", "bump")
    propose("requirements.txt", "tensorflow==2.18.0\nkeras==3.6.0\npandas\n")
    assert (run_action(repo, runner, github), github.comments) == (("same", 0), [])
    assert (
        "\n    Not tested: These requirements changed, but are in neither stack: pandas"
        in (runner / "summary.md").read_text()
    )

    propose("requirements.txt", "tensorflow==2.18.0\nkeras==3.7.0\n")
    assert run_action(repo, runner, github) == ("no-go", 1)
    [first] = (each["body"] for each in github.comments)
    assert "## NO-GO: keras-3.6.0 to keras-3.7.0" in first
    assert "are NaN" in first

    assert run_action(repo, runner, github) == ("no-go", 1)
    assert [method for method, *_ in github.requests if method != "GET"] == ["POST", "PATCH"]

    entries = first.partition("```toml\n")[2].partition("```")[0]
    propose("pyproject.toml", SETTINGS + entries.replace('reason = ""', 'reason = "we do not read the log"'))
    assert run_action(repo, runner, github) == ("go", 0)
    [last] = (each["body"] for each in github.comments)
    assert all(text in last for text in ("## GO:", "are NaN", "we do not read the log"))


def test_a_pull_request_to_keras_is_checked_against_its_base_in_a_shallow_checkout(tmp_path, runner, github):
    upstream, checkout = tmp_path / "upstream", tmp_path / "checkout"
    hashes = make(upstream)
    git(upstream, "checkout", "-q", "-b", "merge", hashes["Mend the build"])
    git(upstream, "merge", "-q", "--no-ff", "-m", "Merge", hashes[CULPRIT])
    git(tmp_path, "clone", "-q", "--depth=2", "--no-tags", upstream.as_uri(), "checkout")
    git(checkout, "checkout", "-q", "--detach")
    (checkout / "small.py").write_text((WORKLOADS / "small.py").read_text())
    with (checkout / "pyproject.toml").open("a") as file:
        file.write('[tool.distbench]\nworkloads = ["small.py"]\ncases = ["Small/mirrored-2"]\n')

    assert run_action(checkout, runner, github, INPUTS | {"inputs.keras-source": "true"}) == ("no-go", 1)
    [comment] = (each["body"] for each in github.comments)
    assert hashes["Mend the build"][:10] in comment.splitlines()[1]
    assert "trained for changes to TFOptimizer._backend_update_step" in comment.replace("\\", "")
