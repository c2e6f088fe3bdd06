"""Keeps what earlier checks measured, for as long as nothing that the results depend on has changed."""

import contextlib
import json
import os
import platform
import shutil
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import msgspec

from distbench.backends import require_backend
from distbench.core.failures import FailureKind
from distbench.core.schema import Record
from distbench.measure.discovery import find_cases
from distbench.measure.server import StackServer
from distbench.project.backend_choice import keras_config
from distbench.project.cases import Case
from distbench.project.layout import source_folders
from distbench.project.sources import suite_files
from distbench.project.suite import Suite
from distbench.project.versions import file_version, harness_version
from distbench.runtime.process.file_access import WRITTEN, Stamps, still_hold, untracked_reading
from distbench.store.store import Store
from distbench.system.cache import cache_dir
from distbench.system.digests import file_digest, text_digest
from distbench.system.files import write_atomically
from distbench.system.machine import cores, memory, nvidia_smi
from distbench.system.paths import builtin_dir

# A shell sets these anew for each command or window, so they are not part of the cache key. Any other environment
# variable could affect a workload or the framework.
_VOLATILE_VARIABLES = ("_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID")
_VOLATILE_PREFIXES = ("TERM", "SSH_", "XDG_SESSION_", "TMUX")

# Keras writes these to keras.json when there is none, so finding them there later is no change.
_KERAS_DEFAULTS = {"floatx": "float32", "epsilon": 1e-7, "image_data_format": "channels_last"}


def digest(*parts: object) -> str:
    """A short hash of the parts' `repr`, for use in a file name."""
    return text_digest([repr(parts)])


def _conditions(suite: Suite) -> tuple[object, ...]:
    """What the results depend on besides the stack: distbench's code, the machine, the environment and the suite."""
    variables = [
        each
        for each in os.environ.items()
        if each[0] not in _VOLATILE_VARIABLES and not each[0].startswith(_VOLATILE_PREFIXES)
    ]
    gpus = nvidia_smi("--query-gpu=uuid,driver_version", "--format=csv")
    working_folder = Path.cwd() if suite.has_own_files else None
    config = keras_config()
    return (
        harness_version(),
        platform.uname()[:5],
        cores(),
        memory(),
        gpus,
        sorted(variables),
        [config.get(*each) for each in _KERAS_DEFAULTS.items()],
        suite.files,
        suite.programs,
        [source_folders(file.parent) for file in suite.files],
        working_folder,
    )


class CheckCache:
    """The cached cases and records of one suite on one installed stack.

    They are deleted if `force` is set, if any file that a workload read or looked for has changed since, or if a
    workload may have read something that cannot be tracked. `outputs` are the files that the command itself writes.
    A workload that lists their folder is not measured again for their sake.
    """

    def __init__(self, server: StackServer, suite: Suite, *, force: bool, outputs: Iterable[Path] = ()) -> None:
        require_backend(suite.files, server.installed.backend)
        self._server, self._suite = server, suite
        self._folder = (
            cache_dir() / "checks" / digest(_conditions(suite), server.installed.folder, server.installed.stack.name)
        )
        earlier = None
        with contextlib.suppress(OSError, ValueError):  # unlike msgspec, json reads back a path that is not UTF-8
            earlier = json.loads((self._folder / "read.json").read_bytes())
        self._file_stamps: Stamps = {}
        if not force and isinstance(earlier, dict) and still_hold(earlier):
            self._file_stamps = earlier
        else:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._file_stamps |= {f"{WRITTEN}{each.resolve()}": "" for each in outputs}
        self._save_file_stamps()
        self._store = Store(self._folder.parent, self._folder.name)

    def notes(self) -> list[str]:
        """Says why the next check will measure everything again, if it will."""
        if reasons := untracked_reading(self._server.read):
            return [f"A later check cannot reuse these results, since a workload {' and '.join(reasons)}"]
        return []

    def cases(self) -> list[Case]:
        """The suite's cases. The stack is asked to load the workload files only if their cases are not cached."""
        suite = self._suite
        # Built-in files import only each other, and their bytes are far quicker to compare than their code.
        versions = [file_digest(each) for each in suite_files(builtin_dir())]
        versions += [file_version(each) for each in suite.files if not each.is_relative_to(builtin_dir())]
        versions += [each.version("", "") for each in suite.programs]
        path = self._folder / f"cases-{digest(*versions, suite.named, suite.laws)}.json"
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=list[Case], dec_hook=lambda _, text: Path(text))
        cases = find_cases(self._suite, self._server)
        self._save_file_stamps()
        write_atomically(path, json.dumps([asdict(case) for case in cases], default=str))
        return cases

    def get(self, case: Case) -> Record | None:
        """The case's cached record, or None. A hang, or a crash that the machine may have caused, is never reused."""
        record = self._store.record_of(case, self._server.installed.stack.name)
        if record is None or any(
            each.kind == FailureKind.HUNG or each.may_be_caused_by_machine for each in record.failures
        ):
            return None
        if case.own_file and any(each.signal for each in record.failures):  # it never told which files it had read
            return None
        return replace(record, own_file=case.own_file)

    def put(self, record: Record) -> Record:
        self._save_file_stamps()
        return self._store.put(record)

    def _save_file_stamps(self) -> None:
        write_atomically(self._folder / "read.json", json.dumps(self._server.read | self._file_stamps))

    def pairs_with(self, other: "CheckCache") -> Store:
        """The store for paired timings of this cache's stack against the other's."""
        return Store(self._folder, other._folder.name)
