"""Builds tables of verdicts, from the committed results or from variations of one record."""

import functools

from helpers import COMMITTED

from distbench.core.stack_names import backend_name
from distbench.judge.answer import Answer, Scope
from distbench.judge.faults.listing import list_faults
from distbench.judge.features import in_words_of
from distbench.judge.outcome import outcome
from distbench.judge.policy import Policy
from distbench.judge.stored_comparison import StoredComparer
from distbench.judge.summary import summarise
from distbench.judge.table import StackResults, VerdictTable
from distbench.store.reading import read_stacks, stores_to_read, table_of

RELEASES = [f"keras-3.{minor}.0" for minor in range(10)]


def read(results):
    stores = stores_to_read(results, None)
    return table_of(read_stacks(stores), stores)


@functools.cache
def committed():
    return read(COMMITTED.parent)


def summary_of(table):
    return summarise(table, list_faults(table))


def table_from(variants, lines, speeds=None, on_jax=None, bisections=()):
    """`lines` has each case's variants or records along RELEASES, under "CASE" or "CASE@MACHINE". None is not measured.

    A case without a strategy runs under mirrored-2. It has the features of the built-in workload of its name.
    `on_jax` has the same for JAX, where each workload has another version.
    """
    outcomes = {name: outcome(record) for name, record in variants.items()}
    measured = []
    counterparts = {}
    for suffix, of_backend in {"": lines, ",jax": on_jax or {}}.items():
        for key, line in of_backend.items():
            case, _, machine = key.partition("@")
            workload, _, strategy = case.partition("/")
            names = {"workload": workload, "strategy": strategy or "mirrored-2", "machine": machine or "test"}
            for stack, each in zip(RELEASES, line, strict=False):
                if each:
                    found = outcomes[each] if isinstance(each, str) else outcome(each)
                    counterparts[found.version + suffix] = found.version
                    found = found._replace(stack=stack + suffix, version=found.version + suffix, **names)
                    measured.append(StackResults(found.machine, [found], [], {}, speeds or {}))
    releases = {"keras": RELEASES, "keras,jax": [f"{each},jax" for each in RELEASES]}
    return VerdictTable(measured, {"test": bisections}, releases, {}, counterparts)


def answer(summary, old, new, *features):
    summary = summary.on_backend(backend_name(new), backend_name(old))
    features = [in_words_of(backend_name(new), each) for each in features]
    comparer, scope = StoredComparer(summary, Policy()), Scope.of(summary.cases, features, {})
    return Answer.of(scope, comparer, summary.index_of[old], summary.index_of[new])
