"""Carried results on disk: RESULTS/MACHINE/carried/STACK.HASH.jsonl, which all pack into one archive.

A file is named after its content and never changes, so commands and merges cannot conflict over one.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator

from distbench.core.carried import CarriedResults
from distbench.core.errors import RecordError
from distbench.store.folder import RECORD_SUFFIX, RecordFolder
from distbench.store.serialization import dumps, load_carried
from distbench.system.digests import names_digest
from distbench.system.files import write_atomically

# It follows the hash in a file's name if the stack is to be listed with those that have records of their own.
_LISTED = "-listed"


class CarriedFolder:
    """One machine's carried results. The folder is listed once, and each file is read once."""

    def __init__(self, files: RecordFolder, problems: list[str]) -> None:
        self._files, self._problems = files, problems
        self._read: dict[str, CarriedResults | None] = {}

    @functools.cached_property
    def _names(self) -> dict[str, set[str]]:
        """The names of each stack's files."""
        names = defaultdict(set)
        for name in self._files.names():
            names[name.removesuffix(RECORD_SUFFIX).rpartition(".")[0]].add(name)
        return names

    def stacks(self, *, only_listed: bool = False) -> set[str]:
        ending = (_LISTED if only_listed else "") + RECORD_SUFFIX
        return {stack for stack, names in self._names.items() if any(name.endswith(ending) for name in names)}

    def on(self, stack: str) -> list[CarriedResults]:
        """All that was carried to a stack, the latest first."""
        found = filter(None, map(self._load, sorted(self._names.get(stack, ()))))
        return sorted((each for each in found if each.stack == stack), key=lambda each: each.carried_at, reverse=True)

    def put(self, carried: CarriedResults, *, listed: bool) -> None:
        text = dumps(carried)
        name = f"{carried.stack}.{names_digest(text)}{_LISTED if listed else ''}{RECORD_SUFFIX}"
        write_atomically(self._files.folder / name, text)
        self._names[carried.stack].add(name)

    def add_to_list(self, stack: str) -> None:
        """Has a stack listed, if any result was carried to it."""
        for carried in self.on(stack)[:1]:
            self.put(carried, listed=True)

    def pack(self) -> int:
        return self._files.pack(set(self._readable()))

    def _readable(self) -> Iterator[str]:
        return (name for name in self._files.names() if self._load(name))

    def _load(self, name: str) -> CarriedResults | None:
        if name not in self._read:
            try:
                self._read[name] = None if (data := self._files.read(name)) is None else load_carried(data)
            except RecordError as error:
                self._problems.append(f"{self._files.folder / name} cannot be read: {error}")
                self._read[name] = None
        return self._read[name]
