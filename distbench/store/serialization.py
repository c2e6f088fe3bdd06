"""Converts records and the other stored results to and from one line of strict JSON with a format version."""

import codecs
import contextlib
import functools
import json
import math
from collections.abc import Iterator
from dataclasses import MISSING, asdict, fields
from datetime import UTC, datetime
from typing import Any

import msgspec

from distbench.core.bisections import Bisection
from distbench.core.carried import CarriedResults
from distbench.core.errors import DistbenchError, NewerFormat, RecordError
from distbench.core.hardware import Hardware
from distbench.core.schema import FORMAT, Pairing, Record, Trial, VersionAlias
from distbench.core.stack_names import order
from distbench.core.strategies import parse_strategy

# On a CPU most releases train bit for bit like the one before, so many records hold identical trials. A record's trials
# are therefore left as text at first, and each distinct text is parsed once and cached. The decoders are not strict, so
# that "nan" is read as a number.
_TRIAL_FIELDS = ("exact", "as_written", "split", "for_other_stacks")
_TRIAL_CACHE_SIZE = 512
_TRIAL_DECODER = msgspec.json.Decoder(Trial | None, strict=False)
_FIELDS: list[Any] = [
    (each.name, msgspec.Raw, msgspec.Raw(b"null"))
    if each.name in _TRIAL_FIELDS
    else (each.name, each.type, msgspec.NODEFAULT if each.default is MISSING else each.default)
    for each in fields(Record)
]
_SHALLOW_RECORD_DECODER = msgspec.json.Decoder(msgspec.defstruct("Outline", _FIELDS), strict=False)
_PAIRING_DECODER = msgspec.json.Decoder(Pairing, strict=False)
_CURRENT_FORMAT_PREFIX = b'{"format":%d,' % FORMAT

# The fewest timed blocks on each side of a pair. With fewer, the scatter of the step time cannot be estimated.
_FEWEST_ROUNDS = 4

# Floats are stored with as many significant digits as float32 has.
_DIGITS = 7


def now() -> str:
    """The current time for a `measured_at` field. It is always in UTC, because these values are compared as text."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def dumps(record: Record | Pairing | Bisection | Hardware | VersionAlias | CarriedResults) -> str:
    return (
        json.dumps({"format": FORMAT, **_to_json_value(asdict(record))}, separators=(",", ":"), allow_nan=False) + "\n"
    )


def _to_json_value(value: Any) -> Any:
    """Prepares a value for strict JSON: floats are rounded, and non-finite ones become "nan", "inf" or "-inf"."""
    if isinstance(value, float):
        return float(f"{value:.{_DIGITS}g}") if math.isfinite(value) else str(value)
    if isinstance(value, str):  # Python keeps undecodable bytes as lone surrogates, which are not text
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_to_json_value(item) for item in value]
    return value


@contextlib.contextmanager
def _decoding(text: str | bytes) -> Iterator[bytes]:
    """Checks the format version and yields the bytes to decode. Decoding errors in the block become RecordError."""
    data = (text.encode(errors="replace") if isinstance(text, str) else text).removeprefix(codecs.BOM_UTF8)
    try:
        if not data.startswith(_CURRENT_FORMAT_PREFIX):  # the usual prefix shows the version without a second parse
            _check_format(msgspec.json.decode(data))
        yield data
    except NewerFormat:
        raise
    except RecursionError:
        raise RecordError("it is nested far deeper than any result") from None
    except (DistbenchError, msgspec.ValidationError) as error:
        raise RecordError(str(error)) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise RecordError(f"it is not whole JSON ({error})") from None


def loads(text: str | bytes) -> Record:
    """Parses a record. Raises RecordError if it is damaged, and NewerFormat if a newer distbench wrote it."""
    with _decoding(text) as data:
        values = msgspec.structs.asdict(_SHALLOW_RECORD_DECODER.decode(data))
        values.update((name, _load_trial(bytes(values[name]))) for name in _TRIAL_FIELDS)
        record = Record(**values)
        _check_usable(record)
        return record


def load_pairing(text: str | bytes) -> Pairing:
    with _decoding(text) as data:
        pairing = _PAIRING_DECODER.decode(data)
        if not pairing.pairs or pairing.comparisons < 1:
            raise RecordError("it has no pairs")
        for old, new in pairing.pairs:
            blocks = old.step_seconds + new.step_seconds
            if len(old.step_seconds) != len(new.step_seconds) or len(old.step_seconds) < _FEWEST_ROUNDS:
                raise RecordError("a pair in it has too few blocks, or not as many on both sides")
            if not (min(blocks) > 0 and math.isfinite(sum(blocks))):
                raise RecordError("a block in it has no time")
        return pairing


def load_bisection(text: str | bytes) -> Bisection:
    with _decoding(text) as data:
        bisection = msgspec.json.decode(data, type=Bisection)
        if not bisection.narrowings:
            raise RecordError("it has narrowed nothing")
        return bisection


def load_carried(text: str | bytes) -> CarriedResults:
    with _decoding(text) as data:
        carried = msgspec.json.decode(data, type=CarriedResults)
        for name in {carried.stack, *(each.source for each in carried.results)}:
            order(name)
        return carried


def load_hardware(text: str | bytes) -> Hardware:
    with _decoding(text) as data:
        return msgspec.json.decode(data, type=Hardware)


def load_alias(text: str | bytes) -> VersionAlias:
    with _decoding(text) as data:
        return msgspec.json.decode(data, type=VersionAlias)


@functools.lru_cache(_TRIAL_CACHE_SIZE)
def _load_trial(text: bytes) -> Trial | None:
    trial: Trial | None = _TRIAL_DECODER.decode(text)
    if trial:
        reference = trial.reference
        counts = [reference.batch_size, reference.train_examples, reference.test_examples, len(reference.twins)]
        if min(*counts, len(reference.run.epochs), len(trial.subject.epochs)) < 1:
            raise RecordError("a training in it has no epochs, twins or examples")
    return trial


def _check_format(data: object) -> None:
    version = data.get("format") if isinstance(data, dict) else None
    if not isinstance(version, int) or version < 1:
        raise RecordError("it has no format version")
    if version > FORMAT:
        raise NewerFormat(f"it has format {version} and this distbench reads up to {FORMAT}; upgrade distbench")


def _check_usable(record: Record) -> None:
    """Checks what the judge relies on beyond the types: valid strategy and stack names, and timings that have steps."""
    parse_strategy(record.strategy)
    order(record.stack.name)
    if not all(timing.step_seconds for timing in (record.timing, record.reference_timing) if timing):
        raise RecordError("a timing in it has no steps")
