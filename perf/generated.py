"""Generates a long history for benchmarks, by replaying the committed records under made-up names.

The output is not a measurement. It belongs in a scratch folder, never in results/.
"""

import json
import random
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from distbench.asv.export import export
from distbench.core.stack_names import KERAS, Stack, track_of
from distbench.project.cases import Case
from distbench.store.serialization import dumps
from distbench.store.store import Store
from distbench.system.cache import cache_dir
from distbench.system.paths import builtin_dir

MACHINE_FILE = {"machine": "generated"}

# The committed machine whose records are all timed.
_SOURCE_MACHINE = "reference-2cpu"

# The real history, faults included, repeats every this many stacks. Its newest stack fills the rest of each period.
_PERIOD = 100

Json = dict[str, Any]


def generate(source: Path, results: Path, stack_count: int, case_count: int, *, distinct: bool) -> None:
    """Writes the records and asv's results, and puts the stacks into the cache's catalogue.

    On a CPU most releases repeat the trainings of the one before bit for bit, and so does the replay. With
    `distinct`, no two stacks have identical trainings, as is likely on a GPU.
    """
    real = _real_history(source)
    names = list(real[0])
    chosen = [(*names[number % len(names)], number // len(names)) for number in range(case_count)]
    cases = [Case(builtin_dir() / "dense.py", f"{name}{copy}", strategy, "0") for name, strategy, copy in chosen]
    start = datetime(2020, 1, 1, tzinfo=UTC)
    stacks = [
        Stack(f"keras-4.{number}.0", f"4.{number}.0", "2.18.0", (start + timedelta(days=number)).isoformat(), KERAS)
        for number in range(stack_count)
    ]
    (cache_dir() / "catalogue").mkdir(parents=True)
    (cache_dir() / "catalogue" / "catalogue.json").write_text(json.dumps([asdict(stack) for stack in stacks]))
    noise = random.Random(0)
    for number, stack in enumerate(stacks):
        folder = Store(results, MACHINE_FILE["machine"]).folder / stack.name
        folder.mkdir(parents=True)
        replayed = real[min(number % _PERIOD, len(real) - 1)]
        rounding = 1 + number * 1e-9 if distinct else 1.0
        for case, (name, strategy, _) in zip(cases, chosen, strict=True):
            record = _relabelled(json.loads(replayed[name, strategy]), case, stack, noise, rounding)
            path = folder / f"{case.workload}.{strategy}.{case.version}.jsonl"
            path.write_text(json.dumps(record, separators=(",", ":")))
        export(stack, cases, builtin_dir(), results, MACHINE_FILE)


def _real_history(source: Path) -> list[dict[tuple[str, str], str]]:
    """The text of each record on the Keras track, oldest stack first."""
    store = Store(source, _SOURCE_MACHINE)
    return [
        {(record.workload, record.strategy): dumps(record) for record in store.on(name)}
        for name in store.stacks()
        if track_of(name) == KERAS
    ]


def _relabelled(record: Json, case: Case, stack: Stack, noise: random.Random, rounding: float) -> Json:
    """Rewrites a real record for a made-up case and stack, with noise on its timings.

    `rounding` scales one stored number, so that a factor other than 1 makes the trial differ from its original.
    """
    record |= {"workload": case.workload, "version": case.version, "measured_at": stack.date}
    record["stack"] |= {"name": stack.name, "keras": stack.keras}
    if timing := record["timing"]:
        factor = noise.lognormvariate(0, 0.1)
        timing["step_seconds"] = [round(seconds * factor, 9) for seconds in timing["step_seconds"]]
        timing["compile_seconds"] = round(timing["compile_seconds"] * noise.lognormvariate(0, 0.1), 6)
        timing["peak_bytes"] = round(timing["peak_bytes"] * noise.lognormvariate(0, 0.01))
    if trial := record["exact"]:
        trial["reference"]["initial"][0] *= rounding
    return record
