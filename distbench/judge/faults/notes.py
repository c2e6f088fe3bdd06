"""Reads notes.toml, which says about each fault what measurements cannot."""

import functools
import tomllib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from distbench.core.stack_names import JAX
from distbench.judge.faults.model import Fault
from distbench.judge.faults.titles import naming_backend

NOTES = Path(__file__).with_name("notes.toml")

Note = dict[str, Any]


@functools.cache
def notes() -> dict[str, Note]:
    """The notes by each id that they are about. The first of a note's ids on each backend is its `id` there."""
    found: dict[str, Note] = {}
    for name, note in tomllib.loads(NOTES.read_text(encoding="utf-8")).items():
        found |= dict.fromkeys([name, *note.get("same_cause", ())], note | {"id": name})
        if on_jax := note.get("on_jax"):
            found |= dict.fromkeys(on_jax, note | {"id": on_jax[0], "title": naming_backend(note["title"], JAX)})
    return found


@functools.cache
def needed_arguments() -> list[str]:
    """The arguments without which some fault of a swept class does not show."""
    return sorted({note["needs"] for note in notes().values() if "needs" in note})


def note_on(ids: Iterable[str]) -> Note:
    """What is noted under the first of these ids that has a note."""
    return next((notes()[each] for each in ids if each in notes()), {})


def with_notes(fault: Fault) -> Fault:
    note = note_on([fault.id, *fault.also_known_as])
    return replace(
        fault,
        also_known_as=tuple(dict.fromkeys([*fault.also_known_as, *note.get("also_known_as", ())])),
        title=note.get("title", fault.title),
        name=note.get("name", fault.name),
        workaround=note.get("workaround", ""),
        upstream=note.get("upstream", ""),
    )
