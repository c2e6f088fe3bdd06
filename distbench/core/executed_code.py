"""Says which of Keras's functions and modules a case executed, in a form that is small enough for every record.

Each is reduced to a key of three bytes. Two that share a key can only make a change seem to reach a case, and never
hide one.
"""

import base64
import functools
import hashlib
from collections.abc import Iterable

ExecutedCode = frozenset[int]

MODULE = "<module>"
"""The name that stands for a file's top level, which runs when the file is imported."""

_KEY_BYTES = 3


@functools.cache
def code_key(file: str, name: str = MODULE) -> int:
    """The key of a function or method, given its file within the Keras package and its qualified name.

    Some wheels have at the package's root what the repository has in `api/`, so both places give the same key.
    """
    text = f"{file.removeprefix('api/')}:{name}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2s(text, digest_size=_KEY_BYTES).digest())


def encode(keys: ExecutedCode) -> str:
    return base64.b64encode(b"".join(key.to_bytes(_KEY_BYTES) for key in sorted(keys))).decode()


def decode(text: str) -> ExecutedCode:
    """The keys in a record's `executed`. Raises ValueError if the text is damaged."""
    data = base64.b64decode(text, validate=True)
    return frozenset(int.from_bytes(data[at : at + _KEY_BYTES]) for at in range(0, len(data), _KEY_BYTES))


def combined(parts: Iterable[ExecutedCode | None]) -> ExecutedCode | None:
    """What several processes executed together. It is None, for unknown, if that of any of them is."""
    found: ExecutedCode = frozenset()
    for each in parts:
        if each is None:
            return None
        found |= each
    return found
