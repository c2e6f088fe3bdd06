"""The backend of a stack, by name. Evidence from one backend never speaks for another."""

import functools

from distbench import backends

DEFAULT_BACKEND = backends.DEFAULT_BACKEND.name

BACKEND_TITLES = {each.name: each.title for each in backends.BACKENDS}
"""Each backend's name in a sentence, in the order in which they are shown."""


@functools.cache
def backend_name(stack: str) -> str:
    return backends.backend_of(stack).name


def backend_title(stack: str) -> str:
    return BACKEND_TITLES[backend_name(stack)]


def changes_backend(old: str, new: str) -> bool:
    """Whether going from one stack to the other is a move between backends."""
    return backend_name(old) != backend_name(new)
