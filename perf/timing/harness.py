"""Times the quick tier's fidelity pass against the same trainings without distbench's instrumentation.

There are two baselines: a fresh process for each training, and the "floor", which imports the framework once and uses
all cores. It also checks that the pass still finds the known faults.
"""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from distbench.core.schema import Record
from distbench.core.strategies import parse_strategy
from distbench.judge.verdict import judge
from distbench.measure.discovery import find_cases
from distbench.measure.fidelity import measure_fidelity, parallel_trainings
from distbench.measure.server import StackServer
from distbench.project.cases import Case, Selection
from distbench.project.suite import Suite
from distbench.runtime.protocol import Job
from distbench.runtime.tasks import Fit

from .common import installed, seconds, server, target

LEAST_GAIN = 5.0
MOST_OVER_FLOOR = 1.4

# The pass is timed on the release with most of the known faults. The other two have the rest.
STACK = "keras-3.8.0"
FAULTS = {
    STACK: {
        "DenseSGD/mirrored-2": "not a number",
        "EmbeddingRMSprop/mirrored-2": "crashed",
        "Strategies/multiworker-2": "crashed",
        "Strategies/central-storage-2": "wrong figures",
        "LastBatchOfOne/mirrored-2": "wrong updates",
        "GlobalClipNorm/mirrored-2": "wrong updates",
        "StepsPerExecution/mirrored-2": "crashed",
        "Accumulation/mirrored-2": "crashed",
        "Overflow/mirrored-2": "weights not finite",
        "BatchNorm/mirrored-2": "replicas apart",
        "OwnLoop/mirrored-2": "crashed",
    },
    "keras-3.5.0": {"DenseSGD/mirrored-2": "wrong updates"},
    "keras-3.4.1": {"DenseSGD/mirrored-2": "replicas apart"},
}

_Training = tuple[Path, str, str]
"""A file, a workload in it, and a strategy."""
Trainings = dict[_Training, int]


def run() -> list[bool]:
    installed(STACK)
    records: dict[Case, Record] = {}
    ours = seconds(lambda: records.update(_fidelity_pass(STACK, [])))
    trainings = _count_trainings(records)
    floor, fresh = seconds(lambda: _on_shared_server(trainings)), seconds(lambda: _in_fresh_processes(trainings))
    missed = [
        f"{case} on {stack}"
        for stack, expected in FAULTS.items()
        for case, kinds in _fault_kinds((records if stack == STACK else _fidelity_pass(stack, list(expected))).values())
        if case in expected and expected[case] not in kinds
    ]
    missed += sorted(FAULTS[STACK].keys() - {case.name for case in records})
    count = sum(map(len, FAULTS.values()))
    cores, trained = parallel_trainings(), sum(trainings.values())
    print(f"       {len(records)} cases in {ours:.0f} s on {cores} cores, with {trained} trainings")
    return [
        target(
            f"each in a fresh process: {fresh:.0f} s, so {fresh / ours:.1f}x faster",
            fresh >= LEAST_GAIN * ours,
        ),
        target(f"the floor: {floor:.0f} s, so {ours / floor:.2f}x that", ours <= MOST_OVER_FLOOR * floor),
        target(f"{count - len(missed)} of {count} known faults found {', '.join(missed)}", not missed),
    ]


def _fidelity_pass(stack: str, patterns: list[str]) -> dict[Case, Record]:
    """Measures the fidelity of the built-in cases that `patterns` select."""
    with server(stack) as stack_server:
        cases = Selection(patterns).of(find_cases(Suite.of([]), stack_server))
        return {case: record for _, case, record in measure_fidelity([(stack_server, case) for case in cases])}


def _fault_kinds(records: Iterable[Record]) -> Iterator[tuple[str, set[str]]]:
    return ((record.case, {each.kind for each in judge(record).faults}) for record in records)


def _count_trainings(records: dict[Case, Record]) -> Trainings:
    """Counts the whole trainings behind these records.

    Restarted steps, split references, evaluations and after_fit() are not counted.
    """
    found: Trainings = {}
    for case, record in records.items():
        strategy, trials = parse_strategy(case.strategy), [each for each in (record.exact, record.as_written) if each]
        if trials:
            found[case.file, case.workload, strategy.reference] = sum(1 + len(each.reference.twins) for each in trials)
        if not strategy.is_reference:
            found[case.file, case.workload, case.strategy] = max(len(trials), 1)
    return found


def _train(stack_server: StackServer, training: _Training, times: int) -> None:
    with tempfile.TemporaryDirectory(prefix="distbench-") as folder, stack_server.session() as session:
        scratch = Path(folder, "bare")
        scratch.mkdir()
        for _ in range(times):
            if session.run(Job(Fit(), *training, scratch, as_written=True)).failure:
                break


def _on_shared_server(trainings: Trainings) -> None:
    """Runs the trainings with one import and on all cores. A reference and its twins share a process."""
    longest_first = sorted(trainings, key=lambda each: -parse_strategy(each[2]).replicas)
    with server(STACK) as stack_server, ThreadPoolExecutor(parallel_trainings()) as pool:
        list(pool.map(lambda each: _train(stack_server, each, trainings[each]), longest_first))


def _in_fresh_processes(trainings: Trainings) -> None:
    """Runs the trainings as plain asv runs benchmarks: one after another, each with an import of its own."""
    for training, times in trainings.items():
        for _ in range(times):
            with contextlib.closing(server(STACK)) as stack_server:
                _train(stack_server, training, 1)
