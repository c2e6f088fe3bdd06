"""The one table of verdicts over all machines and tracks. Faults, advice, `show` and the site come from it."""

import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from distbench.core.bisections import Bisection, Traceable
from distbench.core.findings import Difference, Verdict
from distbench.core.schema import Commit, StackInfo
from distbench.core.stack_names import backend_name, order
from distbench.core.strategies import SINGLE
from distbench.judge.backends import BACKEND_TITLES, keras_stack, keras_track
from distbench.judge.features import Features, cases_of_other_backends
from distbench.judge.history import History, case_order, histories, split_case
from distbench.judge.outcome import Outcome
from distbench.judge.speed_history import SpeedOnStack, Speeds, speed_history
from distbench.project.features import DeclaredFeatures, builtin_features


@dataclass(frozen=True)
class StackResults:
    """What one machine measured on one stack."""

    machine: str
    outcomes: list[Outcome]
    installs: list[StackInfo]
    """The stack's installations. There is one, unless a workload's `requires` or another Python adds more."""
    setups: dict[tuple[str, str], tuple[int, str]]
    """For each case and version, the index in `installs` of the installation that it ran in, and its devices."""
    speeds: Speeds
    """The paired timings of this stack against other stacks and against one device."""


class VerdictTable:
    """Every case on every stack, with all else that is known about those cases and stacks."""

    def __init__(
        self,
        measured: Sequence[StackResults],
        bisections: Mapping[str, Sequence[Bisection]],
        releases: Mapping[str, Sequence[str]],
        own_features: DeclaredFeatures,
        counterparts: Mapping[str, str] | None = None,
        release_dates: Mapping[str, str] | None = None,
    ) -> None:
        """`bisections` are listed by machine, and `releases` has the names of all known releases by track.

        `counterparts` turns a workload's version on another backend into that of the same code on the default one.
        """
        self._counterparts, self._release_dates = counterparts or {}, release_dates or {}
        outcomes = [outcome for each in measured for outcome in each.outcomes]
        self.histories = histories(outcomes)
        self.machines = sorted({each.machine for each in measured if each.outcomes})
        self.measured_at = max(each.measured_at for each in outcomes)
        self.releases = releases
        self.installs = {info.name: info for each in measured for info in each.installs}
        self.commits = {name: info.keras_commit for name, info in self.installs.items() if info.keras_commit}
        """The Keras commit of each stack that is not a release."""
        self.speeds: dict[str, Speeds] = {each.machine: {} for each in measured}
        for each in measured:
            self.speeds[each.machine].update(each.speeds)
        self._bisections = [
            (machine, each)
            for machine, own in bisections.items()
            for each in own
            if each.commit and each.first_bad == each.commit.hash
        ]
        newest = {
            case: next(reversed(cells.values())).outcome
            for history in reversed(self.histories)
            for case, cells in history.cases.items()
        }
        self.features = {case: _default_features(newest[case], own_features) for case in sorted(newest, key=case_order)}
        """What each case tests, in the words of the default backend."""
        self._next_release = {one: other for names in releases.values() for one, other in itertools.pairwise(names)}

    def features_on(self, backend: str, case: str) -> Features:
        return self.features[case].on(backend, split_case(case)[1])

    def common_version(self, version: str) -> str:
        """A version that is the same on every backend, as far as the workload's code is known to be."""
        return self._counterparts.get(version, version)

    @functools.cached_property
    def lacking(self) -> dict[str, set[str]]:
        """For each backend, the cases that only other backends can run.

        That is so if it lacks their strategy, or if it always skips a built-in workload, even on one device.
        """
        own = {case: each.own for case, each in self.features.items()}
        ran: dict[tuple[str, str], bool] = {}
        for history in self.histories:
            for case, cells in history.cases.items():
                workload, strategy = split_case(case)
                if any(cell.judgement.verdict is not Verdict.SKIPPED for cell in cells.values()):
                    ran[history.backend, workload] = True
                elif strategy == SINGLE:
                    ran.setdefault((history.backend, workload), False)
        runnable = {workload for (_, workload), has_run in ran.items() if has_run}

        def is_always_skipped(backend: str, workload: str) -> bool:
            return workload in runnable and not ran.get((backend, workload), True)

        return {
            backend: cases_of_other_backends(backend, own)
            | {case for case in own if not own[case] and is_always_skipped(backend, split_case(case)[0])}
            for backend in BACKEND_TITLES
        }

    @property
    def main_tracks(self) -> dict[str, str]:
        """The first track of each backend that has results."""
        found: dict[str, str] = {}
        for history in sorted(self.histories, key=lambda each: list(BACKEND_TITLES).index(each.backend)):
            found.setdefault(history.backend, history.track)
        return found

    def columns(self, history: History) -> list[str]:
        """A track's measured stacks, and the releases between them that were not measured."""
        first, last = order(history.stacks[0]), order(history.stacks[-1])
        between = (name for name in self.releases.get(history.track, ()) if first < order(name) < last)
        return sorted({*history.stacks, *between}, key=order)

    def follows(self, before: str, stack: str) -> bool:
        """Whether `stack` comes directly after `before`, with no release or commit between them."""
        if before in self._next_release:
            return self._next_release[before] == stack
        old, new = self.commits.get(before), self.commits.get(stack)
        return bool(old and new and not (old.approximate or new.approximate) and new.parent == old.hash)

    def day_of(self, stack: str) -> str:
        """The day of a stack's commit or release, as YYYY-MM-DD. It is empty if that is not known."""
        commit = self.commits.get(stack)
        return (commit.date if commit else self._release_dates.get(stack, ""))[:10]

    def keras_release(self, stack: str) -> str | None:
        """The stack of its backend's Keras track that has the same Keras release as this one, if there is one."""
        info, backend = self.installs.get(stack), backend_name(stack)
        name = keras_stack(info.keras, backend) if info and not info.keras_commit else None
        return name if name in self.releases.get(keras_track(backend), ()) else None

    def culprit(
        self, before: str, stack: str, findings: Collection[Traceable], change: str = "", machine: str = ""
    ) -> Commit | None:
        """The commit between two stacks that introduced or fixed a finding, or None if it is not known.

        If the stacks are consecutive commits, it is the later one. Otherwise it comes from a bisection of one of the
        `findings`. `change` restricts those to "introduced" or "fixed". A fault's commit is the same on every machine,
        but a slowdown's counts only if `machine` bisected it.
        """
        if stack in self.commits and self.follows(before, stack):
            return self.commits[stack]
        for bisected_on, bisection in self._bisections:
            if bisection.followed not in findings or change not in ("", bisection.change):
                continue
            stages = ((each.before, each.after) for each in bisection.narrowings)
            within = any(order(before) <= order(old) and order(new) <= order(stack) for old, new in stages)
            if within and (bisection.kind != Difference.SLOWER or bisected_on == machine):
                return bisection.commit
        return None

    @functools.cached_property
    def paces(self) -> dict[tuple[str, str, str], SpeedOnStack]:
        """What each timed outcome's speed is compared with on its own machine, by case, stack and machine."""
        return {
            (case, pace.outcome.stack, machine): pace
            for history in self.histories
            for case in history.cases
            for machine, line in history.lines[case].items()
            for pace in speed_history(line, self.speeds[machine])
        }


def features_of(outcome: Outcome, own_features: DeclaredFeatures) -> Features:
    """What an outcome's case tests on its backend. `own_features` has the declarations of the user's workloads."""
    return _default_features(outcome, own_features).on(backend_name(outcome.stack), outcome.strategy)


def _default_features(outcome: Outcome, own_features: DeclaredFeatures) -> Features:
    own = outcome.own_file is not None
    declared = (own_features if own else builtin_features()).get(outcome.workload, ())
    if outcome.judgement.parts and not (own or declared):
        declared = (outcome.workload,)  # whatever its parts are, they are no ordinary training
    return Features.of(outcome.workload, outcome.strategy, declared, own=own)
