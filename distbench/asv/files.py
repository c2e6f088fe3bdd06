"""Reads and validates asv's own JSON files in a results folder, and writes them atomically."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from distbench.core.errors import NewerFormat, RecordError
from distbench.store.folder import read_limited, set_aside
from distbench.system.files import write_atomically

BENCHMARKS_FILE, MACHINE_FILE = "benchmarks.json", "machine.json"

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


# For each file name, the expected structure and the format version that asv 0.6 writes. Any other file holds results.
_FORMATS: dict[str, tuple[Any, int]] = {BENCHMARKS_FILE: (dict[str, dict[str, Any]], 2), MACHINE_FILE: (_Machine, 1)}
_RESULTS_FORMAT = _Results, 2


def read_asv(path: Path) -> Json | None:
    """Returns the content of one of asv's files without its "version" key, or None if the file does not exist.

    Raises NewerFormat if the file has any other format version than the known one, and RecordError if it is damaged.
    """
    shape, known_version = _FORMATS.get(path.name, _RESULTS_FORMAT)
    try:
        data: Json = msgspec.convert(json.loads(read_limited(path)), dict[str, Any])  # msgspec cannot parse NaN
        version = msgspec.convert(data.pop("version", None), int)
        if version != known_version:
            remedy = "upgrade asv and distbench" if version > known_version else "run `asv update`"
            raise NewerFormat(f"it has format {version}, and this asv reads {known_version}; {remedy}")
        msgspec.convert(data, shape)
    except FileNotFoundError:
        return None
    except (RecordError, ValueError, msgspec.ValidationError, RecursionError) as error:
        error_class = NewerFormat if isinstance(error, NewerFormat) else RecordError
        raise error_class(f"{path} cannot be read: {error}") from None
    return data


def read_to_replace(path: Path, say: Callable[[str], None]) -> Json | None:
    """Reads a file that the caller is about to overwrite.

    A damaged file is renamed, reported and treated as missing.
    """
    try:
        return read_asv(path)
    except NewerFormat:
        raise
    except RecordError as error:
        say(f"{error}; it is kept as {set_aside(path).name}")
        return None


def write_asv(path: Path, data: Json) -> None:
    """Writes one of asv's files, adding the format version that its name calls for."""
    data = {**data, "version": _FORMATS.get(path.name, _RESULTS_FORMAT)[1]}
    write_atomically(path, json.dumps(data, indent=4, sort_keys=True) if path.name in _FORMATS else json.dumps(data))
