"""Counts the alarms that `--laws` raises on healthy workloads, and the planted breaks of laws that it catches.

Exits 1 on any alarm, or if a break is missed.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from distbench.core.findings import Verdict
from distbench.core.laws import Law
from distbench.core.patterns import matches
from distbench.core.schema import Record
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.judge.verdict import judge
from distbench.measure.discovery import find_cases
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.server import StackServer, new_log
from distbench.project.suite import Suite
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import cache_in_use, install
from distbench.store.store import Store

HEALTHY, BROKEN = (Path(__file__).resolve().with_name("lawful") / name for name in ("healthy.py", "broken.py"))


def measure(name: str, share: slice, patterns: list[str], store: Store) -> Iterator[Record]:
    """Yields the records of the planted breaks and of this share of the healthy workloads. `store` keeps them."""
    catalogue = Catalogue()
    stack = catalogue.find(name)
    with cache_in_use(), StackServer(install(stack, catalogue.lock(stack)), new_log()) as server:
        healthy = find_cases(Suite((HEALTHY,), named=True, laws=True), server)
        chosen = list(dict.fromkeys(case.workload for case in healthy))[share]
        broken = [case for case in find_cases(Suite((BROKEN,), named=True), server) if case.strategy != SINGLE]
        cases = [*broken, *(replace(case, may_write=False) for case in healthy if case.workload in chosen)]
        stored = {case: store.record_of(case, stack.name) for case in cases if matches(case.name, patterns)}
        yield from filter(None, stored.values())
        for _, case, record in measure_fidelity([(server, case) for case in stored if not stored[case]]):
            judgement = judge(record)
            print(f"{name} {case.name}: {judgement.verdict}. {judgement.cause}", file=sys.stderr)
            yield store.put(record)


def report(records: list[Record]) -> bool:
    """Prints the counts for each law and every case that went wrong, and returns whether the target is met."""
    verdicts = {law: Counter[Verdict]() for law in ("", *Law)}
    planted = {law: Counter[bool]() for law in Law}
    for record in records:
        judgement, law = judge(record), parse_strategy(record.strategy).law
        is_healthy = Path(record.own_file or "").name == HEALTHY.name
        if is_healthy:
            verdicts[law][judgement.verdict] += 1
        elif judgement.verdict is not Verdict.SKIPPED:  # a break that merely crashes has tested nothing
            planted[Law(law)][bool(judgement.faults) and judgement.trained] += 1
        if judgement.verdict is not Verdict.SKIPPED and bool(judgement.findings) == is_healthy:
            print(f"{record.stack.name} {record.case}: {judgement.verdict}. {judgement.cause}")
    print(f"\n{'law':<12}{'breaks caught':<16}healthy workloads")
    for law, counts in verdicts.items():
        caught = f"{planted[Law(law)][True]} of {planted[Law(law)].total()}" if law else ""
        print(f"{law or 'plain run':<12}{caught:<16}" + ", ".join(f"{counts[each]} {each}" for each in sorted(counts)))
    alarms = any(each.is_fault for counts in verdicts.values() for each in counts)
    return not alarms and not any(each[False] for each in planted.values())


def _slice(text: str) -> slice:
    start, stop, step = map(int, text.split(":"))
    return slice(start, stop, step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", default="keras-3.16.0", help="default: %(default)s")
    parser.add_argument("--seeds", type=_slice, default=slice(None), metavar="START:STOP:STEP", help="default: all 100")
    parser.add_argument("--case", action="append", default=[], metavar="GLOB", help="only these")
    parser.add_argument("--records", type=Path, metavar="DIR", help="keep the records here, and resume from them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="distbench-") as temporary:
        store = Store(arguments.records or Path(temporary), "laws")
        records = list(measure(arguments.stack, arguments.seeds, arguments.case, store))
    sys.exit(0 if report(records) else 1)


if __name__ == "__main__":
    main()
