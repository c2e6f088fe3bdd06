"""How stacks and tracks relate to backends. Evidence from one backend never speaks for another."""

from distbench.backends import BACKENDS
from distbench.core.stack_names import KERAS, TENSORFLOW, backend_name

DEFAULT_BACKEND = TENSORFLOW

BACKEND_TITLES = {each.name: each.title for each in BACKENDS}
"""Each backend's name in a sentence, in the order in which they are shown."""


def backend_title(stack: str) -> str:
    return BACKEND_TITLES[backend_name(stack)]


def changes_backend(old: str, new: str) -> bool:
    """Whether going from one stack to the other is a move between backends."""
    return backend_name(old) != backend_name(new)


def backend_parts(backend: str) -> tuple[str, ...]:
    """What a backend adds to a name or an id. The default adds nothing, so its names are those of earlier releases."""
    return () if backend == DEFAULT_BACKEND else (backend,)


def keras_track(backend: str) -> str:
    """The track of Keras's releases on a backend."""
    return ",".join([KERAS, *backend_parts(backend)])


def keras_stack(release: str, backend: str) -> str:
    """The name of a release of Keras on that track."""
    return ",".join([f"{KERAS}-{release}", *backend_parts(backend)])
