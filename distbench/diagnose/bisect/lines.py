"""Finds the stacks that lie between two others: along a track, across the two packages, and in a repository."""

from datetime import datetime, timedelta

from distbench.core.stack_names import KERAS, Stack, name_of, order, parse_pins
from distbench.stacks import commits, locks
from distbench.stacks.finder import Finder
from distbench.stacks.git import Repository

# How far in time a nightly's real commit may lie from its likely commit.
_NIGHTLY_SLACK = timedelta(days=1)


def is_older(finder: Finder, one: Stack, other: Stack) -> bool:
    """Whether `one` comes before `other`: by their order on a shared track, else by git ancestry, else by date."""
    for ours, theirs in ((one, other), *zip(halves(finder, one), halves(finder, other), strict=True)):
        if ours.name != theirs.name and ours.track and ours.track == theirs.track:
            return order(ours.name) < order(theirs.name)
    if (repository := finder.repository) and all(ends := [commit_of(repository, each) for each in (one, other)]):
        first, second = map(str, ends)
        if first != second and (repository.is_ancestor(first, second) or repository.is_ancestor(second, first)):
            return repository.is_ancestor(first, second)
    return one.date <= other.date


def halves(finder: Finder, stack: Stack) -> tuple[Stack, Stack]:
    """The two stacks that provide a stack's Keras and its framework. A Keras 2 stack is not split."""
    if stack.is_keras_2:
        return stack, stack
    keras, framework = finder.parts(stack)
    return keras or finder.find(locks.keras_in(finder.lock(stack)) or ""), framework


def along(finder: Finder, older: Stack, newer: Stack) -> list[Stack]:
    """The stacks strictly between the two. There are none unless they share a track that is not a git branch."""
    if not older.track or older.track != newer.track or (older.source and older.commit):
        return []
    return finder.select(f"{older.name}..{newer.name}")[1:-1]


def pair(finder: Finder, keras: Stack, framework: Stack) -> Stack:
    """The stack that has the Keras of `keras` and the framework of `framework`."""
    return finder.find(name_of(parse_pins(f"{keras.name},{framework.name}")))


def commit_of(repository: Repository, keras: Stack, *, earliest: bool = False) -> str | None:
    """The hash of the commit that a Keras was built from, or None if the repository does not have it.

    A release is found by its tag. For a nightly or a release without a tag, a commit of the main branch stands in: the
    newest as of a day later, or with `earliest` as of a day earlier, so that a range includes the real one.
    """
    if keras.source and keras.commit:
        return repository.find(keras.commit.hash)
    if keras.is_released and (tag := repository.find(f"refs/tags/v{keras.keras}")):
        return tag
    date = datetime.fromisoformat(keras.commit.date if keras.commit else keras.date)
    found = repository.commit_at(date - _NIGHTLY_SLACK if earliest else date + _NIGHTLY_SLACK)
    return found.hash if found else None


def is_tagged(repository: Repository, keras: Stack) -> bool:
    """False only for a Keras release that has no tag in the repository."""
    return keras.track != KERAS or repository.find(f"refs/tags/v{keras.keras}") is not None


def chain(finder: Finder, repository: Repository, start: str, end: str) -> list[Stack]:
    """The commits along the first parents of `end`, from the newest that `start` contains too, oldest first."""
    found = repository.log(end, f"^{start}")
    fork = found[0].parent if found else end
    return finder.adopt(commits.stacks_of(repository, [repository.commit(fork), *found] if fork else found))
