"""Checks that carried results are those that measuring gives, and how much time carrying saves.

    python perf/carrying.py --repo ../keras sample --count 100 --seed 21
    python perf/carrying.py --repo ../keras side-by-side 'master~99..master'

`side-by-side` takes timings, so run nothing else on the machine meanwhile.
"""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing.common import distbench, target

from distbench.core.schema import Record
from distbench.core.stack_names import JAX, backend_name
from distbench.judge.outcome import outcome
from distbench.judge.references import ReferenceDifferences
from distbench.measure.carrying.repeating import repeats
from distbench.measure.fidelity import parallel_trainings
from distbench.store.store import Store, machines

MODELS = ("DenseSGD", "DenseAdam", "SmallCNN", "EmbeddingRMSprop")
LEAST_SAVING = 15


def all_records(store: Store) -> Iterator[Record]:
    return (each for stack in sorted({*store.stacks(), *store.carried.stacks()}) for each in store.on(stack))


def run(stacks: str, results: Path, repo: str, cases: list[str], *options: str) -> Store:
    """A commit that does not import has no result, and the others are still compared."""
    command = ["run", stacks, f"--repo={repo}", f"--results={results}", "--machine=here"]
    distbench(*command, *(f"--case={each}" for each in cases), *options, allowed_error="does not import")
    return Store(results, "here")


def compare(pairs: list[tuple[Record, Record]]) -> bool:
    """Each pair has a carried record and a measured one. Only the same hardware can give the same digits."""
    differing = identical = 0
    for carried, measured in pairs:
        one, other = outcome(carried), outcome(measured)
        kinds = [[(finding.kind, finding.pattern) for finding in each.judgement.findings] for each in (one, other)]
        fingerprints = one.fingerprint, other.fingerprint
        identical += (is_identical := repeats(measured, carried))
        if kinds[0] != kinds[1] or ReferenceDifferences(fingerprints).between(*fingerprints):
            differing += 1
            print(f"{carried.case} differs on {carried.stack.name}, {carried.carried}")
        elif not is_identical:
            print(f"{carried.case} differs only in some digits on {carried.stack.name}")
    print(f"{identical} of {len(pairs)} agree in every digit")
    return target(f"{differing} of {len(pairs)} differ in their findings or fingerprints", pairs and not differing)


def draw(records: Iterable[Record], count: int, seed: int) -> list[Record]:
    """Draws from each workload on each backend in turn, since a few of them have nearly all the records."""
    chance, kinds = random.Random(seed), defaultdict(list)
    for record in records:
        kinds[record.workload, backend_name(record.stack.name)].append(record)
    shuffled = [chance.sample(each, len(each)) for each in chance.sample(list(kinds.values()), len(kinds))]
    return [each for turn in itertools.zip_longest(*shuffled) for each in turn if each][:count]


def sample(arguments: argparse.Namespace, folder: Path) -> bool:
    stores = (Store(arguments.results, name) for name in machines(arguments.results))
    carried = (each for store in stores for each in all_records(store) if each.carried)
    drawn = draw(carried, arguments.count, arguments.seed)

    def with_fresh(record: Record) -> tuple[Record, Record]:
        results = Path(tempfile.mkdtemp(dir=folder))
        store = run(record.stack.name, results, arguments.repo, [record.case], "--force", "--no-timing")
        print(f"measured {record.case} on {record.stack.name}", file=sys.stderr)
        return record, next(each for each in store.on(record.stack.name) if each.case == record.case)

    on_jax = sum(backend_name(each.stack.name) == JAX for each in drawn)
    looked = sum(each.carried.repeated for each in drawn if each.carried)
    print(f"Of those drawn, {on_jax} are on JAX and {looked} rest on a look", flush=True)
    with ThreadPoolExecutor(parallel_trainings()) as pool:
        return compare(list(pool.map(with_fresh, drawn)))


def side_by_side(arguments: argparse.Namespace, folder: Path) -> bool:
    seconds, records = [], []
    timing = "--no-timing" if arguments.no_timing else "--timing"
    for name, options in (("carrying", [timing]), ("measuring", [timing, "--force"])):
        began = time.monotonic()
        store = run(arguments.range, folder / name, arguments.repo, arguments.case or list(MODELS), *options)
        seconds.append(time.monotonic() - began)
        print(f"{name} took {seconds[-1]:.0f} s", file=sys.stderr)
        records.append({(each.stack.name, each.case): each for each in all_records(store)})
    carried, measured = records
    pairs = [(each, measured[key]) for key, each in carried.items() if each.carried and key in measured]
    unmatched = sorted({stack for stack, _ in carried.keys() ^ measured.keys()})
    text = f"of {len(measured)} results, {len(pairs)} were carried; commits that one run lacks: {unmatched or 'none'}"
    agree = compare(pairs) & target(text, not unmatched)
    text = f"carrying took {seconds[0]:.0f} s and measuring {seconds[1]:.0f} s, {seconds[1] / seconds[0]:.1f}x as long"
    return target(text, seconds[1] >= LEAST_SAVING * seconds[0]) and agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repo", required=True, help="a clone of Keras")
    commands = parser.add_subparsers(required=True)
    sampling = commands.add_parser("sample", help="measure some of the committed carried results afresh")
    sampling.add_argument("--results", type=Path, default=Path(__file__).parents[1] / "results")
    sampling.add_argument("--count", type=int, default=100)
    sampling.add_argument("--seed", type=int, default=21)
    sampling.set_defaults(command=sample)
    both = commands.add_parser("side-by-side", help="run a range of commits with carrying, and then without")
    both.add_argument("range")
    both.add_argument("--case", action="append", help="default: the four small models")
    both.add_argument("--no-timing", action="store_true")
    both.set_defaults(command=side_by_side)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="distbench-") as temporary:
        met = arguments.command(arguments, Path(temporary))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
