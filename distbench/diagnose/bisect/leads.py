"""What earlier bisections suggest about the commit that a new one will find."""

from collections.abc import Iterable

from distbench.core.bisections import Bisection, Traceable
from distbench.judge.history import split_case


def leads(earlier: Iterable[Bisection], sought: Traceable, ends: tuple[str, str]) -> list[str]:
    """The hashes of the commits that are worth trying first, the most likely first.

    A change in Keras's common code shows under every strategy, on every backend and on every machine. So the best leads
    are the commits that were found for the same finding of the same workload. One commit often changes many workloads
    too, so after those comes the last commit that a search between the same ends has found for that kind of finding.
    """
    alike = sorted(
        (each for each in earlier if each.has_commit and each.kind == sought.kind),
        key=lambda each: each.measured_at,
        reverse=True,
    )
    workload, _ = split_case(sought.case)
    same_finding = [each for each in alike if (each.workload, each.part) == (workload, sought.part)]
    same_ends = [each for each in alike if (each.good, each.bad) == ends]
    return [each.commit.hash for each in (*same_finding, *same_ends[:1]) if each.commit]
