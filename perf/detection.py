"""Counts how many planted faults distbench catches, and how many healthy runs it flags. All are real trainings.

For comparison, two common rules are applied to the same runs: a band around the final loss, and a fixed tolerance on
the weights. Exits 1 if fewer than 95% of the faults are caught, or if any healthy run raises an alarm or is skipped.
"""

import argparse
import math
import os
import random
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from distbench.core.errors import DistbenchError
from distbench.core.findings import Verdict
from distbench.core.patterns import matches
from distbench.core.schema import Record, Trial
from distbench.core.strategies import SINGLE
from distbench.judge.bands import outside_band
from distbench.judge.verdict import judge
from distbench.measure.discovery import find_cases
from distbench.measure.fidelity import JOBS_VARIABLE, measure_fidelity
from distbench.measure.server import StackServer, new_log
from distbench.project.cases import Case
from distbench.project.sources import suite_files
from distbench.project.suite import Suite
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import cache_in_use, install
from distbench.store.store import Store

PLANTED = Path(__file__).resolve().with_name("planted")
HEALTHY, JAX_ONLY = "healthy.py", "jax_only.py"
LEAST_CAUGHT = 0.95
QUICK_FAULTS, QUICK_HEALTHY = 2, 2

LOSS_BAND = (0.15, 0.10)
WEIGHT_TOLERANCE = 4e-5


def _outside_loss_band(trial: Trial) -> bool:
    loss, expected = (run.epochs[-1].figures.get("loss", math.nan) for run in (trial.subject, trial.reference.run))
    return outside_band(loss, expected, LOSS_BAND)


# Each rule says whether it flags a record. On TensorFlow the two common rules get the runs in which Dropout and other
# random layers are switched off, which spares them many false alarms.
RULES: dict[str, Callable[[Record], bool]] = {
    "distbench": lambda record: bool(judge(record).faults),
    "final loss within 0.15 + 10%": lambda record: not record.exact or _outside_loss_band(record.exact),
    "every weight within 4e-5": lambda record: (
        not (record.exact and record.exact.subject.largest_difference <= WEIGHT_TOLERANCE)
    ),
}


def is_healthy(record: Record) -> bool:
    return Path(record.own_file or "").name == HEALTHY


def measure(stack_name: str, choose: Callable[[list[Case]], list[Case]], store: Store) -> list[Record]:
    """Returns the records of the planted and healthy cases that `choose` picks, training those that `store` lacks."""
    catalogue = Catalogue()
    stack = catalogue.find(stack_name)
    with cache_in_use(), StackServer(install(stack, catalogue.lock(stack)), new_log()) as server:
        on_jax = server.installed.backend.name == "jax"
        files = [file for file in suite_files(PLANTED) if not file.name.startswith("_")]
        files = [file for file in files if on_jax or file.name != JAX_ONLY]
        declared = find_cases(Suite(tuple(files), named=False), server)
        # The callbacks of these workloads write no files, so they may all train at once.
        cases = choose([replace(case, may_write=False) for case in declared if case.strategy != SINGLE])
        records = {case: store.record_of(case, stack.name) for case in cases}
        for _, case, record in measure_fidelity([(server, case) for case in cases if not records[case]]):
            records[case] = store.put(record)
            print(f"{case.name}: {judge(record).verdict}", file=sys.stderr)
        return list(filter(None, records.values()))


def sample(cases: list[Case], seed: int) -> list[Case]:
    """Picks a few planted faults and a few healthy cases at random."""
    generator = random.Random(seed)
    planted, healthy = (
        [case for case in cases if (case.file.name == HEALTHY) == want_healthy] for want_healthy in (False, True)
    )
    chosen = {*generator.sample(planted, QUICK_FAULTS), *generator.sample(healthy, QUICK_HEALTHY)}
    return [case for case in cases if case in chosen]


def report(records: Sequence[Record]) -> bool:
    """Prints each rule's score and the cases that distbench got wrong, and returns whether the target is met.

    A planted fault that merely crashes has tested nothing, so it counts as missed under every rule.
    """
    healthy = [record for record in records if is_healthy(record)]
    planted = [record for record in records if not is_healthy(record)]
    print(f"{'rule':<32}{'faults caught':>16}{'false alarms':>16}")
    counts = {}
    for name, flags in RULES.items():
        caught = sum(flags(record) and not record.failure for record in planted)
        counts[name] = caught, sum(map(flags, healthy))
        print(f"{name:<32}{f'{caught} of {len(planted)}':>16}{f'{counts[name][1]} of {len(healthy)}':>16}")
    verdicts = [judge(record).verdict for record in healthy]
    print("\nHealthy runs:", ", ".join(f"{verdicts.count(each)} {each}" for each in Verdict if each in verdicts))
    for record in records:
        judgement = judge(record)
        if judgement.findings if is_healthy(record) else (record.failure or not judgement.faults):
            print(
                f"{'healthy' if is_healthy(record) else 'missed'} {record.case}: {judgement.verdict}. {judgement.cause}"
            )
    caught, alarms = counts["distbench"]
    return caught >= LEAST_CAUGHT * len(planted) and not alarms and Verdict.SKIPPED not in verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", default="keras-3.10.0", help="for JAX, such as keras-3.16.0,jax")
    parser.add_argument("--case", action="append", default=[], metavar="GLOB", help="only these")
    parser.add_argument("--quick", type=int, metavar="SEED", help="only a random few, as the tests run")
    parser.add_argument("--processes", type=int, help="default: one for each core")
    parser.add_argument("--records", type=Path, metavar="DIR", help="keep the records here, and resume from them")
    arguments = parser.parse_args()
    if arguments.processes:
        os.environ[JOBS_VARIABLE] = str(arguments.processes)

    def choose(cases: list[Case]) -> list[Case]:
        cases = cases if arguments.quick is None else sample(cases, arguments.quick)
        return [case for case in cases if matches(case.name, arguments.case)]

    with tempfile.TemporaryDirectory(prefix="distbench-") as temporary:
        try:
            records = measure(arguments.stack, choose, Store(arguments.records or Path(temporary), "planted"))
        except DistbenchError as error:
            parser.error(str(error))
    if not records:
        parser.error("no case matches")
    sys.exit(0 if report(records) else 1)


if __name__ == "__main__":
    main()
