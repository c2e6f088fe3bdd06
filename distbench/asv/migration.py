"""Brings a results folder from the first release up to date, before anything is measured into it.

asv shows a result only while its version is the one in benchmarks.json, so its files get today's versions.
"""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from distbench.asv.files import BENCHMARKS_FILE, MACHINE_FILE, read_asv, write_asv
from distbench.asv.methods import series_version
from distbench.core.errors import RecordError
from distbench.core.schema import VersionAlias
from distbench.project.suite import Suite
from distbench.store.locking import results_lock
from distbench.store.recognition import recognise_earlier_versions
from distbench.store.store import Store, machines

# What the first release had in place of SERIES_VERSION, under each of the two ways in which Python quotes f-strings.
_FIRST_SERIES_VERSION = "f01aaa66dda47079"
_FIRST_SERIES_ALIAS = "67c6d09bf79f55d1"

_Renames = Mapping[tuple[str, object], str]
"""Today's version of a series, by its workload and its earlier version."""


def migrate(results: Path, suite: Suite, machine: str) -> None:
    """The history of other machines can be long, and is searched only for the user's own workloads."""
    stores = [Store(results, name) for name in machines(results)]
    searched = [store for store in stores if suite.has_own_files or store.folder.parent.name == machine]
    found = [(store, alias) for store in searched for alias in recognise_earlier_versions(store, suite.files)]
    renames = _renames(alias for store in stores for alias in store.aliases)
    with results_lock(results):
        if found or _rename_in(results / BENCHMARKS_FILE, renames, write=False):
            # The listing and the aliases come last, so that a migration that is cut short starts again.
            for path in [*results.glob("*/*.json"), results / BENCHMARKS_FILE]:
                _rename_in(path, renames, write=True)
        for store, alias in found:
            store.aliases.save(alias)


def _renames(aliases: Iterable[VersionAlias]) -> _Renames:
    return {
        (each.workload, series_version(each.alias, earlier)): series_version(each.version, _FIRST_SERIES_VERSION)
        for each in aliases
        for earlier in (_FIRST_SERIES_VERSION, _FIRST_SERIES_ALIAS)
    }


def _rename_in(path: Path, renames: _Renames, *, write: bool) -> bool:
    """Returns whether the file has an earlier version. A damaged file is left to the command that needs it."""
    data = None
    with contextlib.suppress(RecordError):
        data = None if path.name == MACHINE_FILE else read_asv(path)
    if not data:
        return False
    if path.name == BENCHMARKS_FILE:
        places = [(name, entry, "version") for name, entry in data.items() if "version" in entry]
    elif "version" in data["result_columns"]:
        column = data["result_columns"].index("version")
        places = [(name, row, column) for name, row in data["results"].items() if len(row) > column]
    else:
        return False
    changed = False
    for name, holder, key in places:
        workload = name.rpartition(".")[0].rpartition(".")[2]  # a series is named MODULE.WORKLOAD.track_NAME
        if version := renames.get((workload, str(holder[key]))):
            holder[key], changed = version, True
    if changed and write:
        write_asv(path, data)
    return changed
