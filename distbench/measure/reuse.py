"""What earlier checks measured, for as long as nothing that it rests on has changed."""

import contextlib
import hashlib
import json
import os
import platform
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec

from distbench.files import cache_dir, write_atomically
from distbench.measure.causes import has_outside_cause
from distbench.measure.suite import Case, Suite
from distbench.measure.worker import Worker
from distbench.records.schema import Record
from distbench.records.store import Store
from distbench.sources import harness_version, record_version
from distbench.stacks.machine import cores, memory, nvidia_smi
from distbench.train.reading import stamp

# A shell sets these anew for each command or window. Any other variable could steer a workload or TensorFlow.
_PASSING = ("_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID")
_PASSING_FAMILIES = ("TERM", "SSH_", "XDG_SESSION_", "TMUX")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:16]


def _conditions(suite: Suite) -> tuple[object, ...]:
    variables = [
        each for each in os.environ.items() if each[0] not in _PASSING and not each[0].startswith(_PASSING_FAMILIES)
    ]
    gpus = nvidia_smi("--query-gpu=uuid,driver_version", "--format=csv")
    own = Path.cwd() if suite.has_own_files else None
    return harness_version(), platform.uname()[:5], cores(), memory(), gpus, sorted(variables), suite.files, own


class Kept:
    """One suite's cases and records on one installed stack. They go once a file that a workload read has changed."""

    def __init__(self, worker: Worker, suite: Suite, *, force: bool) -> None:
        self._worker, self._suite = worker, suite
        self._folder = (
            cache_dir() / "checks" / digest(_conditions(suite), worker.installed.folder, worker.installed.stack.name)
        )
        self._read: dict[str, str] | None = None
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self._read = msgspec.json.decode((self._folder / "read.json").read_bytes(), type=dict[str, str])
        if force or self._read is None or any(stamp(path) != old for path, old in self._read.items()):
            shutil.rmtree(self._folder, ignore_errors=True)
            self._read = {}
        self._store = Store(self._folder.parent, self._folder.name)

    def cases(self) -> list[Case]:
        path = self._folder / f"cases-{digest(*map(record_version, self._suite.files), self._suite.named)}.json"
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=list[Case], dec_hook=lambda _, text: Path(text))
        cases = self._suite.cases(self._worker)
        self._note_files()
        write_atomically(path, json.dumps([vars(case) for case in cases], default=str))
        return cases

    def get(self, case: Case) -> Record | None:
        record = case.stored(self._store, self._worker.installed.stack.name)
        failures = [each for each in (record.failure, record.reference_failure) if each] if record else []
        if record is None or any(each.kind == "hung" or has_outside_cause(each) for each in failures):
            return None
        return replace(record, own_file=case.own_file)

    def put(self, record: Record) -> Record:
        self._note_files()
        return self._store.put(record)

    def _note_files(self) -> None:
        write_atomically(self._folder / "read.json", json.dumps(self._worker.read | (self._read or {})))

    def pairs_with(self, other: "Kept") -> Store:
        return Store(self._folder, other._folder.name)
