"""Commits, work trees, wheels and nightlies as stacks, up to where they would be installed."""

import os
import zipfile

import pytest
from scratch_history import commit, git

from distbench.core.errors import StackError
from distbench.core.stack_names import order, track_of
from distbench.stacks.finder import Finder

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def repo(tmp_path):
    """main has four commits. The branch r/1.X has one more after the second."""
    folder = tmp_path / "my keras"
    folder.mkdir()
    git(folder, "init", "-q", "-b", "main")
    (folder / "file").write_text("text")
    for subject in ("one", "two", "three", "four"):
        commit(folder, subject)
    git(folder, "checkout", "-q", "-b", "r/1.X", "main~2")
    commit(folder, "backport")
    git(folder, "checkout", "-q", "main")
    return folder


def subjects(stacks):
    return [each.commit.subject for each in stacks]


def test_a_commit_has_its_real_hash_subject_and_date_however_it_is_written(repo):
    digest = git(repo, "rev-parse", "main~1")
    ways = [(None, f"{repo}@main~1"), (None, f"{repo.as_uri()}@{digest}"), (repo, "keras@main^"), (repo, digest[:7])]
    for location, text in ways:
        stack = Finder(location and str(location)).find(text)
        assert (stack.name, stack.hash) == (f"keras@main-3+g{digest[:10]}", digest)
        assert (stack.commit.subject, stack.date) == ("three", "2025-06-01T00:00:00+00:00")
    assert Finder(str(repo)).find(stack.name).hash == digest


def test_ranges_hold_both_ends_and_a_branch_has_its_own_track(repo):
    stacks = Finder().select(f"{repo}@main~2..main")
    assert subjects(stacks) == ["two", "three", "four"]
    assert sorted((each.name for each in stacks), key=order) == [each.name for each in stacks]
    across = Finder(str(repo)).select("main~3..r/1.X")
    assert [track_of(each.name) for each in across] == ["keras@main", "keras@main", "keras@r-1.x"]
    pair = Finder(str(repo)).find("keras@main,tensorflow==2.19.0")
    assert track_of(pair.name) == "keras@main on tensorflow-2.19.0"


def test_a_shallow_clone_does_not_rename_the_commits_of_a_full_one(repo, tmp_path):
    git(tmp_path, "clone", "-q", "--depth=2", repo.as_uri(), "shallow")
    finder, digest = Finder(str(tmp_path / "shallow")), git(repo, "rev-parse", "main")[:10]
    tip = finder.select("main~1..main")[-1]
    assert tip.name == f"keras@main-shallow-2+g{digest}"
    assert finder.find(tip.name).hash == tip.hash
    finder.catalogue.remember(tip)
    assert Finder(str(repo)).find("main").name == f"keras@main-4+g{digest}"
    with pytest.raises(StackError, match="git fetch --unshallow"):
        finder.select("main~3..main")


def test_a_work_tree_is_one_stack_until_it_changes_and_the_clone_is_not_touched(repo):
    finder = Finder()
    assert finder.find(str(repo)).name.startswith("keras@main-4+")
    (repo / "new").write_text("untracked")
    os.utime(repo / "file", (1, 1))  # git would refresh its index
    before = {path: path.stat().st_mtime_ns for path in repo.rglob("*")}
    dirty = finder.find(str(repo))
    assert (dirty.track, dirty.commit.approximate) == ("keras@worktree", True)
    assert finder.find(f"{repo}/.").name == dirty.name
    assert {path: path.stat().st_mtime_ns for path in repo.rglob("*")} == before
    (repo / "new").write_text("edited")
    assert finder.find(str(repo)).name != dirty.name
    with pytest.raises(StackError, match="has changed since"):
        finder.lock(dirty)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("keras@main", "needs a Keras repository"),
        ("master~3..master", "give --repo"),
        ("{repo}@nothing", "no commit, branch or tag named 'nothing'"),
        ("{repo}@nothing...", "no commit, branch or tag named 'nothing'$"),
        ("{repo}@--output=x", "no commit, branch or tag"),
        ("{repo}@main..main~2", "backwards"),
        ("{repo}@main..keras==3.8.0", "must end with one"),
        ("{repo}/..@main", "not a git repository"),
        ("{repo}/missing", "does not exist"),
        ("{repo}/..", "has no TensorFlow wheel"),
        ("keras@main-3+g0123456789", "not known on this machine"),
    ],
)
def test_what_names_nothing_is_refused_with_the_cause(repo, text, message):
    with pytest.raises(StackError, match=message):
        Finder().select(text.format(repo=repo))


def test_a_folder_of_wheels_is_a_track_by_version_and_then_by_time(tmp_path):
    files = ["b/tensorflow-2.19.0", "a/tensorflow-2.19.0", "tf_nightly-2.20.0.dev1", "numpy-2.0.0"]
    for time, name in enumerate(files):
        path = tmp_path / "Builds" / f"{name}-py3-none-any.whl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("content", name)
        os.utime(path, (time, time))
    stacks = Finder().select(str(tmp_path / "Builds"))
    assert [each.source for each in stacks] == [f"{tmp_path}/Builds/{name}-py3-none-any.whl" for name in files[:3]]
    assert {track_of(each.name) for each in stacks} == {"tensorflow@builds"}


def test_a_keras_nightly_has_an_approximate_commit(local_index, repo):
    versions = ["2.9.0.dev2022010100", "3.10.0.dev2025060203", "3.10.0.dev2025060303", "3.11.0.dev2025090103"]
    local_index("keras-nightly", *(f"keras_nightly-{each}-py3-none-any.whl" for each in versions))
    assert [each.keras for each in Finder().select("keras-nightly")] == versions[1:]
    assert [each.keras for each in Finder().select(f"keras-nightly=={versions[2]}..")] == versions[2:]
    commit_of = {each: Finder(str(repo)).find(f"keras-nightly=={each}").commit for each in (versions[1], "latest")}
    assert str(commit_of[versions[1]]) == f"{git(repo, 'rev-parse', 'main')[:10]} four (approximate)"
    assert str(commit_of["latest"]) == "the newest as of 2025-09-01 03:00 UTC (approximate)", "the clone is stale"
