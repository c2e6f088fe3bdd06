"""Writes the page that follows each case along a branch, commit by commit. static/commits.js draws it.

Most commits only carry an earlier result, so a case's data is a list of stretches, each with the one record behind it.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from distbench.core.schema import Commit
from distbench.core.stack_names import commit_number, track_of
from distbench.judge.history import History
from distbench.judge.outcome import Outcome
from distbench.judge.table import VerdictTable
from distbench.site.addresses import case_view
from distbench.site.cases import changes_in
from distbench.site.pages import Pages
from distbench.site.scripts import write_data
from distbench.store.store import Store

_Sources = dict[tuple[str, str], dict[str, str]]
"""For a machine and a case: each stack to which a result was carried, and the stack whose record that is."""


def branches(table: VerdictTable) -> list[History]:
    """The histories whose stacks are commits of Keras."""
    return [each for each in table.histories if commit_number(each.stacks[0]) is not None]


def write_commits(pages: Pages, table: VerdictTable, stores: Sequence[Store]) -> None:
    if not (histories := branches(table)):
        return
    commits = dict(table.commits)
    sources: _Sources = defaultdict(dict)
    for store in stores:
        for carried in (each for stack in store.carried.stacks() for each in reversed(store.carried.on(stack))):
            if carried.commit:
                commits[carried.stack] = carried.commit
                for result in carried.results:
                    sources[store.machine, f"{result.workload}/{result.strategy}"][carried.stack] = result.source
    write_data(pages.site, "data/commits.js", [_branch(pages, table, each, commits, sources) for each in histories])
    pages.write("commits.html", "commits.html")


def _branch(
    pages: Pages, table: VerdictTable, history: History, commits: dict[str, Commit], sources: _Sources
) -> dict[str, object]:
    numbers = {name: commit_number(name) or 0 for name in commits if track_of(name) == history.track}
    in_order = {name: numbers[name] for name in sorted(numbers, key=numbers.__getitem__)}
    rows = [
        (number, commit.hash[:10], commit.date[:10], commit.subject, pages.commit_address(name, commit))
        for name, number in in_order.items()
        if (commit := commits[name])
    ]
    lines = [
        {
            "case": case,
            "machine": machine,
            "stretches": list(_stretches(outcomes, in_order, sources[machine, case])),
            "timings": [
                {"number": numbers[each.stack], "throughput": each.throughput} for each in outcomes if each.timed
            ],
            "changes": list(_changes(table, history, outcomes, numbers)),
        }
        for case, by_machine in history.lines.items()
        for machine, outcomes in by_machine.items()
    ]
    columns = ["number", "hash", "date", "subject", "url"]
    return {"track": history.track, "commits": {"columns": columns, "rows": rows}, "lines": lines}


def _stretches(
    outcomes: list[Outcome], numbers: dict[str, int], sources: dict[str, str]
) -> Iterator[dict[str, object]]:
    """Yields each run of consecutive commits whose results were measured on the same stack."""
    by_stack = {each.stack: each for each in outcomes}
    known = [
        (number, outcome)
        for name, number in numbers.items()
        if (outcome := by_stack.get(name) or by_stack.get(sources.get(name, "")))
    ]

    def stretch_of(item: tuple[int, tuple[int, Outcome]]) -> tuple[int, str]:
        index, (number, outcome) = item
        return number - index, outcome.carried.measured_on if outcome.carried else outcome.stack

    for (_, measured_on), group in itertools.groupby(enumerate(known), stretch_of):
        results = [each for _, each in group]
        outcome = results[0][1]
        yield {
            "first": results[0][0],
            "last": results[-1][0],
            "verdict": outcome.judgement.verdict,
            "accuracy": outcome.scores.accuracy,
            "reference": outcome.reference_scores.accuracy,
            "measuredOn": commit_number(measured_on),
            "page": case_view(outcome.case, outcome.machine, outcome.stack),
        }


def _changes(
    table: VerdictTable, history: History, outcomes: list[Outcome], numbers: dict[str, int]
) -> Iterator[dict[str, object]]:
    """Yields each change of verdict, of results or of confirmed speed, with the commit that it is measured against."""
    for before, outcome in itertools.pairwise(outcomes):
        cell, number = history.cases[outcome.case][outcome.stack], numbers[outcome.stack]
        previous = before if before.version == outcome.version else None
        found = [(before.stack, text) for text in changes_in(cell, outcome, previous, outcome.machine)]
        if pace := table.paces.get((outcome.case, outcome.stack, outcome.machine)):
            found += [(each.since.name, each.text) for each in pace.shifts]
        for since, texts in itertools.groupby(found, lambda each: each[0]):
            yield {"number": number, "since": numbers[since], "text": "; ".join(text for _, text in texts)}
