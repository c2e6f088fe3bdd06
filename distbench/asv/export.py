"""Writes records as asv's own results, so that `asv compare` and `asv publish` work after `distbench run`."""

import itertools
import math
import tempfile
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from asv.environment import get_env_name
from asv.results import Results, get_filename
from asv.runner import BenchmarkResult
from asv.util import UserError

from distbench.asv.environment import StackEnvironment
from distbench.asv.files import BENCHMARKS_FILE, MACHINE_FILE, Json, read_to_replace, write_asv
from distbench.asv.methods import UNITS, attributes, series_version
from distbench.asv.repo import asv_date
from distbench.asv.series import series
from distbench.core.stack_names import TENSORFLOW, Stack
from distbench.project.cases import Case
from distbench.stacks.locks import this_machine
from distbench.store.folder import set_aside
from distbench.store.locking import results_lock
from distbench.store.store import Store
from distbench.system.files import write_atomically


def export(
    stack: Stack,
    cases: Sequence[Case],
    benchmark_dir: Path,
    results: Path,
    machine: dict[str, str],
    say: Callable[[str], None] = print,
) -> None:
    """Writes one stack's records into asv's files in the results folder, keeping the other benchmarks in them."""
    python = this_machine().python
    environment = get_env_name(StackEnvironment.tool_name, python, {}, {})
    result = Results({**machine, "python": python}, {}, stack.hash, asv_date(stack), python, environment, {})
    name = get_filename(machine["machine"], stack.hash, environment)
    with results_lock(results):
        if read_to_replace(results / name, say):
            try:
                result.load_data(results)
            except UserError as error:
                say(f"{error}; it is kept as {set_aside(results / name).name}")
        benchmarks = _add_results(result, stack, cases, benchmark_dir, Store(results, machine["machine"]))
        if not benchmarks:
            return
        write_asv(results / BENCHMARKS_FILE, (read_to_replace(results / BENCHMARKS_FILE, say) or {}) | benchmarks)
        write_asv(results / machine["machine"] / MACHINE_FILE, machine)
        with tempfile.TemporaryDirectory() as folder:  # asv's own writes are not atomic
            result.save(folder)
            write_atomically(results / name, (Path(folder) / name).read_bytes())


def _add_results(result: Results, stack: Stack, cases: Sequence[Case], benchmark_dir: Path, store: Store) -> Json:
    """Adds every series of each measured workload to `result`, and returns their entries for benchmarks.json."""
    benchmarks = {}
    by_workload = itertools.groupby(cases, lambda case: (case.file, case.workload, case.version_on(TENSORFLOW)))
    for (file, workload, record_version), group in by_workload:
        records = {case.strategy: store.record_of(case, stack.name) for case in group}
        values = [series(record) if record else {} for record in records.values()]
        if not any(values):
            continue
        version = series_version(record_version)
        newest = datetime.fromisoformat(max(record.measured_at for record in records.values() if record))
        for name in UNITS:
            benchmark: dict[str, Any] = {
                "name": f"{_module_name(file, benchmark_dir)}.{workload}.track_{name}",
                "type": "track",
                "code": "",
                "params": [[repr(strategy) for strategy in records]],
                **attributes(name, version),
            }
            benchmarks[benchmark["name"]] = benchmark
            no_samples = [None] * len(values)
            measured = [each.get(name, math.nan) for each in values]
            result.add_result(benchmark, BenchmarkResult(measured, no_samples, no_samples, 0, "", None), newest)

    return benchmarks


def _module_name(file: Path, benchmark_dir: Path) -> str:
    """The dotted module name that asv gives a workload file."""
    folder = benchmark_dir.resolve()
    relative = file.relative_to(folder) if file.is_relative_to(folder) else Path(file.name)
    return ".".join(relative.with_suffix("").parts)
