"""Writes records as asv's own results, so that `asv compare` and `asv publish` work after `distbench run`."""

import itertools
import json
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.environment import get_env_name
from asv.machine import Machine
from asv.results import Results, get_filename
from asv.runner import BenchmarkResult
from asv.util import UserError, load_json

from distbench.asv_methods import UNITS, attributes
from distbench.errors import RecordError
from distbench.files import write_atomically
from distbench.judge.series import series
from distbench.measure.suite import Case
from distbench.records.store import Store
from distbench.sources import series_version
from distbench.stacks.asv_environment import StackEnvironment
from distbench.stacks.asv_repo import asv_date
from distbench.stacks.locks import this_machine
from distbench.stacks.names import Stack


def export(stack: Stack, cases: Sequence[Case], benchmark_dir: Path, results: Path, machine: dict[str, str]) -> None:
    """Other benchmarks in the same files are kept."""
    python = this_machine().python
    environment = get_env_name(StackEnvironment.tool_name, python, {}, {})
    result = Results({**machine, "python": python}, {}, stack.hash, asv_date(stack), python, environment, {})
    listing = Path(Benchmarks.get_benchmark_file_path(results))
    try:
        result.load_data(results)
        benchmarks = load_json(listing, Benchmarks.api_version) if listing.exists() else {}
    except UserError as error:
        raise RecordError(f"{error}. The records are stored; move that file away and run again") from None

    store = Store(results, machine["machine"])
    for (file, workload), group in itertools.groupby(cases, lambda case: (case.file, case.workload)):
        records = {case.strategy: store.get(stack.name, workload, case.strategy, case.version) for case in group}
        values = [series(record) if record else {} for record in records.values()]
        version = series_version(file)
        for name in UNITS if any(values) else ():
            benchmark: dict[str, Any] = {
                "name": f"{_module(file, benchmark_dir)}.{workload}.track_{name}",
                "type": "track",
                "code": "",
                "params": [[repr(strategy) for strategy in records]],
                **attributes(name, version),
            }
            benchmarks[benchmark["name"]] = benchmark
            nothing = [None] * len(values)
            measured = [each.get(name, math.nan) for each in values]
            result.add_result(benchmark, BenchmarkResult(measured, nothing, nothing, 0, "", None))

    if not result.get_all_result_keys():
        return
    _write_json(listing, benchmarks, Benchmarks.api_version)
    _write_json(results / machine["machine"] / "machine.json", machine, Machine.api_version)
    with tempfile.TemporaryDirectory() as folder:  # asv's own writes are not atomic
        result.save(folder)
        name = get_filename(machine["machine"], stack.hash, environment)
        write_atomically(results / name, (Path(folder) / name).read_text(encoding="utf-8"))


def _module(file: Path, benchmark_dir: Path) -> str:
    folder = benchmark_dir.resolve()
    inside = file.relative_to(folder) if file.is_relative_to(folder) else Path(file.name)
    return ".".join(inside.with_suffix("").parts)


def _write_json(path: Path, data: dict[str, Any], version: int) -> None:
    write_atomically(path, json.dumps({**data, "version": version}, indent=4, sort_keys=True))
