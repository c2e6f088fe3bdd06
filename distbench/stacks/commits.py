"""A Keras repository's commits and its uncommitted work tree, as stacks.

A commit is named keras@BRANCH-DEPTH+gHASH. DEPTH counts the commits along its first parents, and so orders it on its
branch. A shallow clone cannot count them, so its commits go on the track keras@BRANCH-shallow.
"""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from distbench.core.errors import StackError
from distbench.core.schema import Commit
from distbench.core.stack_names import FIXED_TENSORFLOW, KERAS, ON_JAX, SHORT_HASH, WORK_TREE, Stack, line_name
from distbench.stacks.git import Repository

_SHALLOW = "-shallow"


def stacks_of(repository: Repository, chain: list[Commit], branch: str | None = None) -> list[Stack]:
    """A stack for each commit in `chain`, where each commit is the first parent of the next.

    Commits that are not on the main branch go on the track of `branch`. If that names no branch, the nearest branch
    that has them is used.
    """
    if not chain:
        return []
    main, on_main = repository.main_branch(), repository.main_line()
    if chain[-1].hash not in on_main and not (branch and repository.is_branch(branch)):
        branch = repository.branch_of(chain[-1].hash)
    side_branch = line_name((branch or "").removeprefix("origin/"))
    if f"{KERAS}@{side_branch}" == WORK_TREE:  # A branch called "worktree" must not share the work tree's track.
        side_branch += "-branch"
    stacks, mark = [], _SHALLOW if repository.is_cut_off(chain[0].hash) else ""
    for depth, commit in enumerate(chain, repository.depth(chain[0].hash)):
        track = f"{KERAS}@{line_name(main) if commit.hash in on_main else side_branch}{mark}"
        name = f"{track}-{depth}+g{commit.hash[:SHORT_HASH]}"
        stacks.append(Stack(name, "", str(FIXED_TENSORFLOW), commit.date, track, commit, repository.location))
    return stacks


def is_from_shallow_clone(stack: Stack) -> bool:
    return str(stack.track).removesuffix(ON_JAX).endswith(_SHALLOW)


def between(repository: Repository, first: str, last: str) -> list[Stack]:
    """The stacks from commit `first` to commit `last`, both included.

    If `first` is on another branch, it is followed by the commits of `last` after the point where the two fork.
    """
    start, end = repository.commit(first), repository.resolve(last)
    chain = repository.log(end, f"^{start.hash}")
    if not chain and start.hash != end:
        shown = first[:SHORT_HASH] if first == start.hash else first
        raise StackError(f"'{shown}..{last}' runs backwards; write {last}..{shown}")
    return stacks_of(repository, [start], first) + stacks_of(repository, chain, last)


def work_tree(repository: Repository, known: Iterable[Stack]) -> Stack:
    """The stack of a repository's files as they are on disk. Without uncommitted changes, that is the stack of HEAD.

    If a stack in `known` was made from the same files, its name is reused.
    """
    head = repository.commit("HEAD")
    if not repository.is_dirty():
        return stacks_of(repository, [head])[0]
    suffix = f"+g{digest_of(repository.folder, repository.work_files())}"
    now = datetime.now(UTC)
    name = next((each.name for each in known if each.track == WORK_TREE and each.name.endswith(suffix)), None)
    commit = replace(head, subject=f"and uncommitted changes: {head.subject}", parent=head.hash, approximate=True)
    name, date = name or f"{WORK_TREE}-{now:%Y%m%d%H%M%S}{suffix}", now.isoformat(timespec="seconds")
    return Stack(name, "", str(FIXED_TENSORFLOW), date, WORK_TREE, commit, repository.location)


def digest_of(folder: Path, files: Iterable[Path]) -> str:
    """A short hash of the names and contents of `files`, which are relative to `folder`."""
    digest = hashlib.sha256()
    for file in files:
        digest.update(os.fsencode(file) + b"\0" + hashlib.sha256((folder / file).read_bytes()).digest())
    return digest.hexdigest()[:SHORT_HASH]
