"""Counts how many of Keras's own fixes the built-in suite tells from their parents.

It draws commits from fixes/commits.txt by a seed, and trains the full tier on each and on its parent until a case
differs. A commit that runs out of time counts as not told apart, so the count is a lower bound.
"""

import argparse
import contextlib
import functools
import hashlib
import itertools
import random
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import psutil
from fixes.changes import change_of
from fixes.order import Attempt, in_order
from fixes.stacks import linked_stack

from distbench.core.errors import DistbenchError, StackError
from distbench.core.findings import Difference, Judgement, Kind
from distbench.core.patterns import matches
from distbench.core.schema import Commit, Record
from distbench.core.stack_names import FRAMEWORKS, JAX, KERAS, KERAS_ON_JAX, SHORT_HASH
from distbench.core.tiers import Tier
from distbench.judge.outcome import outcome
from distbench.judge.symptom import symptoms
from distbench.measure.discovery import find_cases
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.job_runner import Alteration, JobRunner
from distbench.measure.server import StackServer, new_log
from distbench.project.cases import Case, Selection
from distbench.project.features import builtin_features
from distbench.project.suite import Suite
from distbench.runtime.tasks import ListParts
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.git import Repository
from distbench.stacks.install import Installed, cache_in_use, install
from distbench.store.serialization import dumps, loads
from distbench.system.files import write_atomically
from distbench.system.scratch import scratch_folder

FIXES = Path(__file__).resolve().parent / "fixes" / "commits.txt"
AIM = 0.7
POLL_SECONDS = 0.5


class Status(StrEnum):
    TOLD_APART = "told apart"
    MISSED = "missed"
    OUT_OF_TIME = "out of time"
    NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Result:
    """What the suite makes of one commit and its parent."""

    status: Status
    evidence: str = ""
    fault_gone: bool = False
    """Whether the case that differs has a fault on the parent that the commit lacks."""
    tried: int = 0


def listed() -> list[str]:
    return [line for line in FIXES.read_text().splitlines() if line and not line.startswith("#")]


def draw(seed: int, count: int) -> list[str]:
    """Picks commits at random. With the same seed, a larger count begins with the same ones."""
    hashes = sorted(listed())
    random.Random(seed).shuffle(hashes)
    return hashes[:count]


def difference(parent: Record, commit: Record) -> Result | None:
    """How one case's records differ in their findings or their results on one device, or None if they do not."""
    before, after = outcome(parent), outcome(commit)
    found = symptoms(before, after)
    old, new = _kinds(before.judgement), _kinds(after.judgement)
    if not found and old == new:
        return None
    gone = [each.cause for each in found if each.kind != Difference.CHANGED and each.having is before]
    if after.judgement.conclusive:
        gone += [each.cause for each in before.judgement.faults if (each.kind, each.trigger) not in new]
    cause = next(iter([*gone, *(each.cause for each in found)]), before.judgement.cause or after.judgement.cause)
    verdicts = f"{before.judgement.verdict} to {after.judgement.verdict}"
    return Result(Status.TOLD_APART, f"{parent.case}, {verdicts}: {cause}", bool(gone))


def _kinds(judgement: Judgement) -> set[tuple[Kind, str]]:
    return {(finding.kind, finding.trigger) for finding in judgement.findings}


@functools.cache
def newest_release(backend: str) -> tuple[Installed, list[Case], dict[str, tuple[str, ...]]]:
    """The stack of the newest Keras on the backend, with the full tier's cases and each workload's parts there."""
    catalogue, suite = Catalogue(), Suite.of([])
    stack = catalogue.track(KERAS_ON_JAX if backend == JAX else KERAS)[-1]
    installed = install(stack, catalogue.lock(stack), suite.requires(), lambda text: print(text, file=sys.stderr))
    with StackServer(installed, new_log()) as server:
        cases, parts = Selection(tier=Tier.FULL).of(find_cases(suite, server)), {}
        for workload, case in {case.workload: case for case in cases if case.has_parts}.items():
            with contextlib.closing(JobRunner(server, case)) as jobs:
                parts[workload] = jobs.ask(ListParts()).value or ()
    return installed, cases, parts


def cpu_seconds() -> float:
    """The CPU time of this process and of all that it has started, whether they have ended or not."""
    total = 0.0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


@contextlib.contextmanager
def closed_after(seconds: float, servers: Sequence[StackServer]) -> Iterator[threading.Event]:
    """Closes the servers at the end, or once that much CPU time is used. The event says whether it was."""
    deadline, finished, expired = cpu_seconds() + seconds, threading.Event(), threading.Event()

    def watch() -> None:
        while not (finished.wait(POLL_SECONDS) or expired.is_set()):
            if cpu_seconds() > deadline:
                expired.set()
        for server in servers:
            server.close()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield expired
    finally:
        finished.set()
        watcher.join()


def record_pairs(
    attempts: Sequence[Attempt], servers: Sequence[StackServer], folder: Path
) -> Iterator[tuple[Record, Record]]:
    """Yields each attempt's records on the parent and on the commit, and trains those that `folder` lacks."""

    def path(server: StackServer, case: Case, parts: tuple[str, ...] | None) -> Path:
        digest = hashlib.sha256(repr((case.name, case.version, parts)).encode()).hexdigest()[:16]
        return folder / server.installed.stack.name / f"{digest}.json"

    # The cases of one workload are trained together, since they share its reference.
    for (_, parts), group in itertools.groupby(attempts, lambda each: (each.case.workload, each.parts)):
        cases = [each.case for each in group]
        missing = [(server, case) for server in servers for case in cases if not path(server, case, parts).is_file()]
        measured = measure_fidelity(missing, Alteration(parts=parts))
        for wanted in cases:
            paths = [path(server, wanted, parts) for server in servers]
            while not all(each.is_file() for each in paths):
                server, case, record = next(measured)
                write_atomically(path(server, case, parts), dumps(record))
            yield loads(paths[0].read_bytes()), loads(paths[1].read_bytes())


def examine(
    repository: Repository,
    commit: Commit,
    seconds: float,
    folder: Path,
    patterns: Sequence[str] = (),
    backend: str = "",
) -> tuple[str, Result]:
    """Trains cases on a commit and its parent until one differs. Returns the backend and the result."""
    change = change_of(repository, commit)
    backend = backend or change.backend
    release, cases, parts = newest_release(backend)
    attempts = in_order(change, cases, builtin_features(), parts)
    attempts.sort(key=lambda each: not matches(each.case.name, patterns))
    result, tried = Result(Status.MISSED), 0
    with scratch_folder() as scratch:
        servers = [
            StackServer(linked_stack(repository, each, release, scratch / each.hash), new_log())
            for each in (repository.commit(commit.parent), commit)
        ]
        with closed_after(seconds, servers) as expired:
            try:
                for records in record_pairs(attempts, servers, folder):
                    tried += 1
                    if found := difference(*records):
                        result = found
                        break
            except DistbenchError as error:
                if expired.is_set():
                    result = Result(Status.OUT_OF_TIME)
                elif isinstance(error, StackError):
                    result = Result(Status.NOT_MEASURED, str(error))
                else:
                    raise
    return backend, replace(result, tried=tried)


def summary(results: Sequence[Result]) -> str:
    statuses = [each.status for each in results]
    others = ", ".join(f"{each}: {statuses.count(each)}" for each in Status if each is not Status.TOLD_APART)
    return (
        f"Told apart: {statuses.count(Status.TOLD_APART)} of {len(results)}, and in "
        f"{sum(each.fault_gone for each in results)} of them a fault on the parent is gone. {others.capitalize()}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repo", required=True, help="a clone of Keras, or its URL")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--seed", type=int, help="draw commits from the list with this seed")
    which.add_argument("--commit", action="append", metavar="REF", help="examine these instead")
    parser.add_argument("--count", type=int, default=30, help="how many to draw (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=90, help="CPU time for each commit (default: %(default)s)")
    parser.add_argument("--backend", choices=FRAMEWORKS, help="default: the one that each commit's diff suggests")
    parser.add_argument("--first", action="append", default=[], metavar="GLOB", help="try these cases first")
    parser.add_argument("--records", type=Path, metavar="DIR", help="keep the records here, and resume from them")
    arguments = parser.parse_args()
    if not 0 < arguments.count <= len(listed()):
        parser.error(f"--count must be from 1 to {len(listed())}, not {arguments.count}")
    if not arguments.seconds > 0:
        parser.error(f"--seconds must be more than 0, not {arguments.seconds:g}")
    results = []
    with tempfile.TemporaryDirectory(prefix="distbench-") as temporary, cache_in_use():
        try:
            repository = Repository(arguments.repo)
            commits = [repository.commit(each) for each in arguments.commit or draw(arguments.seed, arguments.count)]
            print(f"{'commit':<12}{'backend':<12}{'result':<14}{'fault gone':<12}{'cases':>5}{'CPU s':>7}  subject")
            for commit in commits:
                began = cpu_seconds()
                folder = arguments.records or Path(temporary)
                backend, result = examine(
                    repository, commit, arguments.seconds, folder, arguments.first, arguments.backend
                )
                results.append(result)
                gone = "yes" if result.fault_gone else "no"
                row = f"{commit.hash[:SHORT_HASH]:<12}{backend:<12}{result.status:<14}{gone:<12}{result.tried:>5}"
                print(f"{row}{cpu_seconds() - began:>7.0f}  {commit.subject}", flush=True)
                if result.evidence:
                    print(f"{'':<12}{result.evidence}", flush=True)
        except DistbenchError as error:
            parser.error(str(error))
    print(f"\n{summary(results)}")
    sys.exit(0 if sum(each.status is Status.TOLD_APART for each in results) >= AIM * len(results) else 1)


if __name__ == "__main__":
    main()
