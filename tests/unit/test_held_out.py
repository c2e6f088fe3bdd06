"""perf/held_out.py: the draw, what it reads from a commit, the order of the cases, and what counts as a difference."""

import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import held_out
import pytest
from fixes.changes import change_of
from fixes.order import Attempt, in_order
from fixes.stacks import linked_stack

from distbench.project.cases import Case
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.git import Repository, git
from distbench.stacks.install import Installed

LOSSES = "class Hinge:\n    margin = 1\n\n\nclass Poisson:\n    epsilon = {}\n"


@pytest.fixture
def commit(tmp_path, write):
    """Call it with files below keras/src, to commit them to a small repository. Returns that and the commit."""
    folder = tmp_path / "repository"

    def add(files, subject="Fix a number"):
        write({f"repository/keras/src/{name}": text for name, text in files.items()})
        git(folder, "init", "--quiet", "--initial-branch=master")
        git(folder, "add", "--all")
        git(folder, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "-m", subject)
        repository = Repository(str(folder))
        return repository, repository.commit("HEAD")

    write({"repository/keras/__init__.py": "from keras.src.version import __version__\n"})
    add({"version.py": '__version__ = "3.5.0"\n', "losses/losses.py": LOSSES.format(0)})
    return add


def test_the_draw_depends_only_on_the_seed():
    listed = held_out.listed()
    assert all(re.fullmatch("[0-9a-f]{40}", each) for each in listed)
    assert len(set(listed)) == len(listed)
    assert held_out.draw(1001, 30) == held_out.draw(1001, 40)[:30] != held_out.draw(1002, 30)
    assert sorted(held_out.draw(1001, len(listed))) == sorted(listed)


@pytest.mark.parametrize(
    ("files", "subject", "backend"),
    [
        (["backend/jax/trainer.py", "backend/torch/trainer.py"], "Fix", "jax"),
        (["distribution/lib.py"], "Fix", "jax"),
        (["trainers/trainer.py"], "Fix a number on JAX", "jax"),
        (["trainers/trainer.py", "backend/jax/trainer_test.py"], "Fix", "tensorflow"),
        (["backend/jax/trainer.py", "backend/tensorflow/trainer.py"], "Fix as on JAX", "tensorflow"),
    ],
)
def test_the_backend_follows_the_diff(commit, files, subject, backend):
    assert change_of(*commit(dict.fromkeys(files, "x = 1\n"), subject)).backend == backend


def test_the_changed_part_comes_first_and_no_case_is_dropped(commit):
    change = change_of(*commit({"losses/losses.py": LOSSES.format(1)}, "Fix saving"))
    assert change.definitions == {"Poisson"}
    dense, probe, single, reloaded = cases = [
        Case(Path("dense.py"), "Dense", "mirrored-2", ""),
        Case(Path("losses.py"), "Summed", "single", ""),
        Case(Path("losses.py"), "Losses", "single", ""),
        Case(Path("losses.py"), "Losses", "single+reload", ""),
    ]
    assert in_order(change, cases, {"Dense": ["Dense"]}, {"Losses": ["Hinge", "Poisson"]}) == [
        Attempt(reloaded, ("Poisson",)),
        Attempt(single, ("Poisson",)),
        *map(Attempt, [reloaded, single, probe, dense]),
    ]


@pytest.mark.parametrize(
    ("parent", "child", "told_apart", "fault_gone"),
    [
        ("ok", "ok", False, False),
        ("drifted", "drifted", False, False),
        ("crashed", "crashed", False, False),
        ("ok", "moved a little", False, False),
        ("ok", "moved", True, False),
        ("ok", "drifted", True, False),
        ("drifted", "ok", True, True),
        ("crashed", "ok", True, True),
        ("misreported twice", "misreported", True, True),
        ("drifted", "crashed", True, False),
        ("drifted", "skipped", True, False),
    ],
)
def test_what_tells_a_commit_apart(variants, parent, child, told_apart, fault_gone):
    found = held_out.difference(variants[parent], variants[child])
    assert (found is not None, bool(found and found.fault_gone)) == (told_apart, fault_gone)


def test_a_linked_stack_has_the_commits_keras_and_the_releases_other_packages(commit, tmp_path, write):
    release = Installed(Catalogue().find("keras-3.10.0,jax"), tmp_path / "release")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", release.folder], check=True)
    [packages] = release.folder.glob("lib/*/site-packages")
    write({packages / "keras" / "__init__.py": "__version__ = '3.10.0'\n", packages / "other.py": "name = 'other'\n"})
    installed = linked_stack(*commit({"version.py": '__version__ = "3.6.0"\n'}), release, tmp_path / "linked")
    script = "import keras, other; print(keras.__version__, other.name)"
    assert subprocess.check_output([installed.python, "-I", "-c", script], text=True) == "3.6.0 other\n"
    assert (installed.stack.keras, installed.stack.backend) == ("3.6.0", "jax")


def test_servers_are_closed_once_the_cpu_time_is_used(monkeypatch):
    monkeypatch.setattr(held_out, "POLL_SECONDS", 0.01)
    with subprocess.Popen([sys.executable, "-c", "for _ in range(10**9): pass"]) as busy:
        with held_out.closed_after(0.2, [SimpleNamespace(close=busy.terminate)]) as expired:
            assert busy.wait() < 0
        assert expired.is_set()


def test_only_commits_that_were_told_apart_count():
    status, result = held_out.Status, held_out.Result
    results = [result(status.TOLD_APART, fault_gone=True), *map(result, status)]
    assert held_out.summary(results) == (
        "Told apart: 2 of 5, and in 1 of them a fault on the parent is gone. "
        "Missed: 1, out of time: 1, not measured: 1."
    )
