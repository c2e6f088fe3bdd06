"""Follows every difference between two stacks to its commit. The searches share their measurements."""

from collections.abc import Callable, Iterator, Sequence

from distbench.core.bisections import Bisection
from distbench.core.findings import Difference
from distbench.core.stack_names import Stack
from distbench.diagnose.bisect.bisector import Bisector, slowdown_between
from distbench.diagnose.bisect.probing import Prober
from distbench.judge.symptom import Symptom, symptoms
from distbench.measure.timing import is_timed
from distbench.project.cases import Case
from distbench.stacks.finder import Finder
from distbench.store.store import Store


def trace(
    finder: Finder,
    store: Store,
    cases: Sequence[Case],
    prober_for: Callable[[Case], Prober],
    old: Stack,
    new: Stack,
    *,
    timing: bool,
) -> Iterator[Bisection]:
    """Yields a stored bisection for each finding that came or went, each change on one device, and each in speed."""
    changed: set[tuple[str, str]] = set()
    for case in cases:
        prober = prober_for(case)
        for symptom in _differences(prober, old, new, timing=timing):
            if symptom.kind == Difference.CHANGED:  # all of a workload's cases share its results on one device
                if (case.workload, symptom.part) in changed:
                    continue
                changed.add((case.workload, symptom.part))
            subject = case.name, case.version_on(new.name), old.name, new.name, symptom.kind, symptom.cause
            found = next((each for each in store.bisections() if each.has_commit and _subject(each) == subject), None)
            if not found:
                prober.progress.say(f"Following {case.name}, {symptom.kind}: {symptom.cause}")
                found = store.put_bisection(Bisector(finder, prober, symptom, old, new).run(store, timing=timing))
            _record_releases_around(found, finder, prober)
            yield found


def _record_releases_around(bisection: Bisection, finder: Finder, prober: Prober) -> None:
    """Measures the whole case on the two releases around a change, since only records narrow a fault's range.

    The search for one part has stored none there.
    """
    stage = bisection.narrowings[0]
    if stage.level == "releases":
        for name in (stage.before, stage.after):
            prober.outcome(finder.find(name))


def _subject(bisection: Bisection) -> tuple[str, ...]:
    return bisection.case, bisection.version, bisection.good, bisection.bad, bisection.kind, bisection.cause


def _differences(prober: Prober, old: Stack, new: Stack, *, timing: bool) -> list[Symptom]:
    """A probe trains too briefly for its speed to matter, so only models and the user's cases are timed."""
    found = symptoms(prober.outcome(old), prober.outcome(new))
    if timing and is_timed(prober.case.strategy) and not prober.case.is_probe:
        found += filter(None, [slowdown_between(prober, old, new)[0]])
    return found
