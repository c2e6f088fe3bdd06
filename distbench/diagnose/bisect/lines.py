"""The stacks that lie between two others: along a track, across the two packages, and in a repository."""

from datetime import datetime, timedelta

from distbench.core.stack_names import KERAS, Stack, name_of, order, parse_pins
from distbench.stacks import commits, locks
from distbench.stacks.finder import Finder
from distbench.stacks.git import Repository

# How far a nightly's real commit may lie from the likely one.
_NIGHTLY_SLACK = timedelta(days=1)


def is_older(finder: Finder, one: Stack, other: Stack) -> bool:
    for ours, theirs in ((one, other), *zip(halves(finder, one), halves(finder, other), strict=True)):
        if ours.name != theirs.name and ours.track and ours.track == theirs.track:
            return order(ours.name) < order(theirs.name)
    if (repository := finder.repository) and all(ends := [commit_of(repository, each) for each in (one, other)]):
        first, second = map(str, ends)
        if first != second and (repository.is_ancestor(first, second) or repository.is_ancestor(second, first)):
            return repository.is_ancestor(first, second)
    return one.date <= other.date


def halves(finder: Finder, stack: Stack) -> tuple[Stack, Stack]:
    """The stacks that stand for its Keras and for its TensorFlow."""
    if stack.is_keras_2:
        return stack, stack
    keras, tensorflow = finder.parts(stack)
    return keras or finder.find(locks.keras_in(finder.lock(stack)) or ""), tensorflow


def along(finder: Finder, older: Stack, newer: Stack) -> list[Stack]:
    """The stacks strictly between them, if they share a track that is no branch."""
    if not older.track or older.track != newer.track or (older.source and older.commit):
        return []
    return finder.select(f"{older.name}..{newer.name}")[1:-1]


def pair(finder: Finder, keras: Stack, tensorflow: Stack) -> Stack:
    return finder.find(name_of(parse_pins(f"{keras.name},{tensorflow.name}")))


def commit_of(repository: Repository, keras: Stack, *, earliest: bool = False) -> str | None:
    """A release has its tag. Without one, as for a nightly, the main branch's commit of its day stands for it."""
    if keras.source and keras.commit:
        return repository.find(keras.commit.hash)
    if keras.is_released and (tag := repository.find(f"refs/tags/v{keras.keras}")):
        return tag
    made = datetime.fromisoformat(keras.commit.date if keras.commit else keras.date)
    found = repository.commit_at(made - _NIGHTLY_SLACK if earliest else made + _NIGHTLY_SLACK)
    return found.hash if found else None


def is_tagged(repository: Repository, keras: Stack) -> bool:
    return keras.track != KERAS or repository.find(f"refs/tags/v{keras.keras}") is not None


def chain(finder: Finder, repository: Repository, start: str, end: str) -> list[Stack]:
    """Along the first parents of `end`, back to the first that `start` has too. Oldest first."""
    found = repository.log(end, f"^{start}")
    fork = found[0].parent if found else end
    return finder.adopt(commits.stacks_of(repository, [repository.commit(fork), *found] if fork else found))
