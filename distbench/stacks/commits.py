"""A Keras repository's commits and its uncommitted work tree, as stacks.

A commit is keras@BRANCH-DEPTH+gHASH. Its depth along first parents orders it on its branch.
"""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from distbench.core.errors import StackError
from distbench.core.schema import Commit
from distbench.core.stack_names import FIXED_TENSORFLOW, KERAS, SHORT_HASH, WORK_TREE, Stack, line_name
from distbench.stacks.git import Repository


def stacks_of(repository: Repository, chain: list[Commit], branch: str | None = None) -> list[Stack]:
    """Each of `chain` is the next one's first parent. Those that the main branch lacks go on the track of `branch`."""
    if not chain:
        return []
    main, on_main = repository.main_branch(), repository.main_line()
    if chain[-1].hash not in on_main and not (branch and repository.is_branch(branch)):
        branch = repository.branch_of(chain[-1].hash)
    side = line_name((branch or "").removeprefix("origin/"))
    side += "-branch" * (f"{KERAS}@{side}" == WORK_TREE)
    stacks = []
    for depth, commit in enumerate(chain, repository.depth(chain[0].hash)):
        track = f"{KERAS}@{line_name(main) if commit.hash in on_main else side}"
        name = f"{track}-{depth}+g{commit.hash[:SHORT_HASH]}"
        stacks.append(Stack(name, "", str(FIXED_TENSORFLOW), commit.date, track, commit, repository.location))
    return stacks


def between(repository: Repository, first: str, last: str) -> list[Stack]:
    """Both ends included. Where `first` is on another branch, they begin after the fork."""
    start, end = repository.commit(first), repository.resolve(last)
    chain = repository.log(end, f"^{start.hash}")
    if not chain and start.hash != end:
        raise StackError(f"'{first}..{last}' runs backwards; write {last}..{first}")
    return stacks_of(repository, [start], first) + stacks_of(repository, chain, last)


def work_tree(repository: Repository, known: Iterable[Stack]) -> Stack:
    """It is one of `known` for as long as its files stay the same."""
    head = repository.commit("HEAD")
    if not repository.is_dirty():
        return stacks_of(repository, [head])[0]
    ending = f"+g{digest_of(repository.folder, repository.work_files())}"
    now = datetime.now(UTC)
    name = next((each.name for each in known if each.track == WORK_TREE and each.name.endswith(ending)), None)
    commit = replace(head, subject=f"and uncommitted changes: {head.subject}", parent=head.hash, approximate=True)
    name, date = name or f"{WORK_TREE}-{now:%Y%m%d%H%M%S}{ending}", now.isoformat(timespec="seconds")
    return Stack(name, "", str(FIXED_TENSORFLOW), date, WORK_TREE, commit, repository.location)


def digest_of(folder: Path, files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(os.fsencode(file) + b"\0" + hashlib.sha256((folder / file).read_bytes()).digest())
    return digest.hexdigest()[:SHORT_HASH]
