"""asv's own JSON files in a results folder, read with care and written atomically."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from distbench.core.errors import NewerFormat, RecordError
from distbench.store.folder import read_limited, set_aside
from distbench.system.files import write_atomically

LISTING, MACHINE = "benchmarks.json", "machine.json"

Json = dict[str, Any]


class _Machine(msgspec.Struct):
    machine: str


class _Results(msgspec.Struct):
    commit_hash: str
    env_name: str
    date: int | None
    params: dict[str, Any]
    python: str
    requirements: dict[str, Any]
    result_columns: list[str]
    results: dict[str, list[Any]]
    durations: dict[str, Any] = {}


# Each kind of file's shape, and the version of it that asv 0.6 writes.
_KINDS: dict[str, tuple[Any, int]] = {LISTING: (dict[str, dict[str, Any]], 2), MACHINE: (_Machine, 1)}
_RESULTS = _Results, 2


def read_asv(path: Path) -> Json | None:
    """Without its version. None if there is no such file."""
    shape, known = _KINDS.get(path.name, _RESULTS)
    try:
        data: Json = msgspec.convert(json.loads(read_limited(path)), dict[str, Any])  # msgspec takes no NaN
        version = msgspec.convert(data.pop("version", None), int)
        if version != known:
            remedy = "upgrade asv and distbench" if version > known else "run `asv update`"
            raise NewerFormat(f"it has format {version}, and this asv reads {known}; {remedy}")
        msgspec.convert(data, shape)
    except FileNotFoundError:
        return None
    except (RecordError, ValueError, msgspec.ValidationError, RecursionError) as error:
        kind = NewerFormat if isinstance(error, NewerFormat) else RecordError
        raise kind(f"{path} cannot be read: {error}") from None
    return data


def read_to_replace(path: Path, say: Callable[[str], None]) -> Json | None:
    """A damaged file is moved out of the way."""
    try:
        return read_asv(path)
    except NewerFormat:
        raise
    except RecordError as error:
        say(f"{error}; it is kept as {set_aside(path).name}")
        return None


def write_asv(path: Path, data: Json) -> None:
    data = {**data, "version": _KINDS.get(path.name, _RESULTS)[1]}
    write_atomically(path, json.dumps(data, indent=4, sort_keys=True) if path.name in _KINDS else json.dumps(data))
