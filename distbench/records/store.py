"""Records on disk: RESULTS/MACHINE/records/STACK/WORKLOAD.STRATEGY.VERSION.jsonl, one line of JSON each.

They do not end in .json, because asv takes every such file under its results folder for its own.
"""

import codecs
import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from distbench.errors import DistbenchError, RecordError
from distbench.files import write_atomically
from distbench.records.schema import FORMAT, Record
from distbench.stacks.names import order
from distbench.strategies import parse_strategy

_DECODER = msgspec.json.Decoder(Record, strict=False)  # which reads "nan" as a number
_OPENING = b'{"format":%d,' % FORMAT

# As many digits as float32 has.
_DIGITS = 7


def dumps(record: Record) -> str:
    return json.dumps({"format": FORMAT, **_plain(asdict(record))}, separators=(",", ":"), allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, so they are the strings "nan", "inf" and "-inf"."""
    if isinstance(value, float):
        return float(f"{value:.{_DIGITS}g}") if math.isfinite(value) else str(value)
    if isinstance(value, str):  # Python keeps undecodable bytes as lone surrogates, which are not text
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value


def loads(text: str | bytes) -> Record:
    data = (text.encode(errors="replace") if isinstance(text, str) else text).removeprefix(codecs.BOM_UTF8)
    try:
        if not data.startswith(_OPENING):  # else it need not be parsed twice
            _check_format(msgspec.json.decode(data))
        record = _DECODER.decode(data)
        _check_whole(record)
        return record
    except (DistbenchError, msgspec.ValidationError) as error:
        raise RecordError(str(error)) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RecordError(f"it is not whole JSON ({error})") from None


def _check_format(data: object) -> None:
    found = data.get("format") if isinstance(data, dict) else None
    if not isinstance(found, int) or found < 1:
        raise RecordError("it has no format version")
    if found > FORMAT:
        raise RecordError(f"it has format {found} and this distbench reads up to {FORMAT}; upgrade distbench")


def _check_whole(record: Record) -> None:
    """What the judge relies on, beyond the types."""
    parse_strategy(record.strategy)
    order(record.stack.name)
    for trial in filter(None, (record.exact, record.as_written)):
        reference = trial.reference
        counts = [reference.batch_size, reference.train_examples, reference.test_examples, len(reference.twins)]
        counts += [len(run.epochs) for run in (trial.subject, reference.run)]
        if min(counts) < 1:
            raise RecordError("a training in it has no epochs, twins or examples")
    if not all(timing.step_seconds for timing in (record.timing, record.reference_timing) if timing):
        raise RecordError("a timing in it has no steps")


def machines(results: Path) -> list[str]:
    return sorted(path.parent.name for path in results.glob("*/records"))


def no_records(results: Path) -> DistbenchError:
    return DistbenchError(f"{results} has no records; get some with `distbench run keras-3.8.0..keras-3.10.0`")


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

    def stacks(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("*/"))

    def on(self, stack: str) -> Iterator[Record]:
        return filter(None, map(self._read, sorted((self.folder / stack).glob("*.jsonl"))))

    def all(self) -> list[Record]:
        return [record for stack in self.stacks() for record in self.on(stack)]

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
            record = loads(path.read_bytes())
            if record.stack.name != path.parent.name:
                raise RecordError(f"it is a record of {record.stack.name}, in another stack's folder")
            return record
        except (OSError, RecordError) as error:
            self.problems.append(f"{path} cannot be read: {error}")
            return None
