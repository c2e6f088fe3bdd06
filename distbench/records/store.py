"""Records on disk: RESULTS/MACHINE/records/STACK/WORKLOAD.STRATEGY.VERSION.jsonl, one line of JSON each.

They do not end in .json, because asv takes every such file under its results folder for its own.
"""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from distbench.errors import DistbenchError, RecordError
from distbench.files import write_atomically
from distbench.records.schema import FORMAT, Record
from distbench.stacks.names import parse_pins
from distbench.strategies import parse_strategy

_ADAPTER = TypeAdapter(Record)

# As many digits as float32 has.
_DIGITS = 7


def dumps(record: Record) -> str:
    return json.dumps({"format": FORMAT, **_plain(asdict(record))}, separators=(",", ":"), allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, so they are the strings "nan", "inf" and "-inf"."""
    if isinstance(value, float):
        return float(f"{value:.{_DIGITS}g}") if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value


def loads(text: str | bytes) -> Record:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RecordError(f"it is not whole JSON ({error})") from None
    found = data.get("format") if isinstance(data, dict) else None
    if not isinstance(found, int) or found < 1:
        raise RecordError("it has no format version")
    if found > FORMAT:
        raise RecordError(f"it has format {found} and this distbench reads up to {FORMAT}; upgrade distbench")
    try:
        record = _ADAPTER.validate_python(data)
        parse_strategy(record.strategy)
        parse_pins(record.stack.name)
        return record
    except DistbenchError as error:
        raise RecordError(str(error)) from None
    except ValidationError as error:
        first = error.errors()[0]
        raise RecordError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def machines(results: Path) -> list[str]:
    return sorted(path.parent.name for path in results.glob("*/records"))


class Store:
    """One machine's records. `problems` names each file that could not be read; it is left where it is."""

    def __init__(self, results: Path, machine: str) -> None:
        self.folder = results / machine / "records"
        self.problems: list[str] = []

    def _path(self, stack: str, workload: str, strategy: str, version: str) -> Path:
        return self.folder / stack / f"{workload}.{strategy}.{version}.jsonl"

    def get(self, stack: str, workload: str, strategy: str, version: str) -> Record | None:
        path = self._path(stack, workload, strategy, version)
        return self._read(path) if path.exists() else None

    def all(self) -> list[Record]:
        return [record for path in sorted(self.folder.glob("*/*.jsonl")) if (record := self._read(path))]

    def put(self, record: Record) -> Record:
        """Returns the record as later readers will see it."""
        path = self._path(record.stack.name, record.workload, record.strategy, record.version)
        if path.exists():
            try:
                loads(path.read_bytes())
            except RecordError:
                path.replace(path.with_suffix(".unreadable"))
        text = dumps(record)
        write_atomically(path, text)
        return loads(text)

    def _read(self, path: Path) -> Record | None:
        try:
            return loads(path.read_bytes())
        except (OSError, RecordError) as error:
            self.problems.append(f"{path} cannot be read: {error}")
            return None
