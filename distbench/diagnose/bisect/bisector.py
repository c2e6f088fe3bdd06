"""Runs the stages of a bisection.

It searches along the ends' track, finds which package is to blame, searches that package's releases and then its
commits, and finally confirms the result.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from distbench.backends import backend_of
from distbench.core.bisections import Bisection, BisectionStage, Traceable
from distbench.core.errors import DistbenchError
from distbench.core.findings import Difference, Kind
from distbench.core.stack_names import JAX, NIGHTLIES, ON_JAX, WORK_TREE, Stack
from distbench.diagnose.bisect import lines
from distbench.diagnose.bisect.leads import leads
from distbench.diagnose.bisect.probing import Prober
from distbench.diagnose.bisect.search import search
from distbench.diagnose.choosing import choices, is_asked_for
from distbench.judge.outcome import Outcome
from distbench.judge.speed import Speed, SpeedChange
from distbench.judge.symptom import Symptom, symptoms
from distbench.project.features import builtin_features
from distbench.stacks.finder import Finder
from distbench.stacks.git import Repository
from distbench.store.other_machines import OtherMachines
from distbench.store.serialization import now
from distbench.store.store import Store

Blamed = Literal["keras", "tensorflow", "jax", "either", "both"]

# The probes that a search of n commits may use beyond log2(n): one for the fork point, one for an end whose state was
# only assumed, and two for commits later than the change, which may have undone it.
_SPARE_PROBES = 4

_REVERT = re.compile(r"\b(revert|roll(ing|ed)? ?back|back(ed)? out|undo)", re.IGNORECASE)


def require_comparable(good: Stack, bad: Stack) -> None:
    """Raises unless there can be a history between the two ends."""
    if good.name == bad.name:
        raise DistbenchError(f"GOOD and BAD are both {good.name}")
    if good.backend != bad.backend:
        one, other = (f"{each.name} runs on {backend_of(each.name).title}" for each in (good, bad))
        raise DistbenchError(
            f"{one} and {other}, so no release or commit lies between them. Give two stacks on one backend, "
            "or compare these two with `distbench check`"
        )


def choose_symptom(prober: Prober, good: Stack, bad: Stack, asked: str | None) -> Symptom:
    """The difference between the two ends that the bisection will follow. `asked` is the value of --finding.

    The ends are timed only if no other difference matches. If there is nothing to follow, this raises an error.
    """
    ends = prober.outcome(good), prober.outcome(bad)
    found = symptoms(*ends)
    matching = [each for each in found if is_asked_for(each.finding or each.kind, asked)]
    if matching:
        # Lost sharding is read off the variables, so it is a surer guide than the numbers that go wrong beside it.
        of_same_end = (each for each in matching if each.having is matching[0].having)
        chosen = next((each for each in of_same_end if each.kind is Kind.NOT_SHARDED), matching[0])
        if not asked and (others := choices(each.finding or each.kind for each in found if each is not chosen)):
            prober.progress.say(f"The ends also differ in {others}, which --finding can choose instead")
        return chosen
    timing_note = ""
    if asked in (None, Difference.SLOWER):
        slowdown, speed = slowdown_between(prober, good, bad)
        if slowdown:
            return slowdown
        timing_note = f", and the step time is {speed.ratio:.2f}x ({speed.interval})" if speed else ""
    if found:
        raise DistbenchError(
            f"--finding can be {choices(each.finding or each.kind for each in found)} here{timing_note}"
        )
    raise DistbenchError(
        f"there is nothing to follow: {prober.case.name} is {' and '.join(map(_describe_end, ends))}{timing_note}"
    )


def slowdown_between(prober: Prober, one: Stack, other: Stack) -> tuple[Symptom | None, Speed | None]:
    """Times the two if both train. Returns the slowdown of either if it is confirmed, and the speed of `other`."""
    ends = prober.outcome(one), prober.outcome(other)
    if not all(each.judgement.trained for each in ends):
        return None, None
    if not (speed := prober.speed(one.name, other.name)).changed:
        return None, speed
    (fast, slow), shown = (ends, speed) if speed.ratio > 1 else (ends[::-1], speed.inverse)
    cause = f"steps take {shown.ratio:.2f}x as long as on {fast.stack} ({shown.interval})"
    return Symptom(Difference.SLOWER, cause, slow, fast), speed


def _describe_end(end: Outcome) -> str:
    cause = "" if end.judgement.conclusive else f" ({end.judgement.cause})"
    return f"{end.judgement.verdict} on {end.stack}{cause}"


class Bisector:
    """Finds the change that introduced or fixed a symptom.

    Each stage moves the stacks `_before` and `_after` closer together. As to the symptom, `_before` always behaves like
    the older end and `_after` like the newer end.
    """

    def __init__(self, finder: Finder, prober: Prober, symptom: Symptom, good: Stack, bad: Stack) -> None:
        self._finder, self._prober, self._symptom, self._ends = finder, prober, symptom, (good, bad)
        self._before, self._after = (good, bad) if lines.is_older(finder, good, bad) else (bad, good)
        self._framework: Blamed = "jax" if good.backend == JAX else "tensorflow"
        self._introduced = symptom.having.stack == self._after.name
        self._narrowings: list[BisectionStage] = []
        self._notes: list[str] = []
        self._monotonic = True
        self._leads: list[str] = []
        self._has_symptom: dict[str, bool | None] = {symptom.having.stack: True, symptom.lacking.stack: False}

    def run(self, store: Store, *, timing: bool = True) -> Bisection:
        """Runs all stages, and with `timing` then times both sides of a change that needs the whole workload.

        The final confirmation is skipped if one of the store's bisections has already made it.
        """
        case, earlier = self._prober.case, list(store.bisections())
        sought, ends = (
            Traceable(case.name, self._symptom.kind, self._symptom.part),
            (self._ends[0].name, self._ends[1].name),
        )
        self._leads = leads([*earlier, *OtherMachines(store).bisections()], sought, ends)
        blamed = None
        if between := lines.along(self._finder, self._before, self._after):
            self._narrow(_level(self._after), [self._before, *between, self._after])
        if not (self._before.is_keras_2 or self._after.is_keras_2):
            blamed = self._blame()
        if blamed:
            self._narrow_package(blamed)
        narrowed = bool(self._narrowings) and self._narrowings[-1].after == self._after.name
        if not narrowed:
            self._narrowings.append(BisectionStage(_level(self._after), self._before.name, self._after.name, 1, 0))
        last = self._narrowings[-1]
        already_confirmed = any(
            each.confirmed
            and (each.followed, each.version) == (sought, case.version)
            and (each.narrowings[-1].before, each.narrowings[-1].after) == (last.before, last.after)
            for each in earlier
        )
        confirmed = already_confirmed or self._confirm()
        if timing and not self._symptom.part:
            self._prober.time([self._before, self._after])
        return Bisection(
            *(case.workload, case.strategy, case.version, *ends),
            measured_at=now(),
            kind=self._symptom.kind,
            cause=self._symptom.cause,
            change="introduced" if self._introduced else "fixed",
            blamed=blamed,
            narrowings=tuple(self._narrowings),
            commit=self._after.commit if narrowed and blamed != self._framework and not last.undecided else None,
            confirmed=confirmed,
            monotonic=self._monotonic,
            notes=tuple(self._notes),
            part=self._symptom.part,
        )

    def _is_after(self, stack: Stack) -> bool | None:
        """Whether a stack behaves like the newer end, or None if that cannot be decided. It is probed only once."""
        if stack.name not in self._has_symptom:
            self._has_symptom[stack.name] = self._prober.has(self._symptom, stack)
        answer = self._has_symptom[stack.name]
        return None if answer is None else answer == self._introduced

    def _narrow(
        self, level: str, stacks: list[Stack], combine: Callable[[Stack], Stack] | None = None, spare_probes: int = 0
    ) -> None:
        """Searches `stacks`, oldest first, and moves `_before` and `_after` to the two sides of the change.

        `combine` pairs a version of the searched package with the fixed version of the other. Only a search of commits
        has `spare_probes`, and there the two ends need combining too. In any other search they are whole stacks
        already.
        """

        def stack_at(index: int) -> Stack:
            return (
                combine(stacks[index]) if combine and (spare_probes or 0 < index < len(stacks) - 1) else stacks[index]
            )

        if combine and len(stacks) > 2 and stack_at(1).name == stacks[1].name + ON_JAX:
            # The same stacks exist on JAX, where they have their own names and stored results.
            stacks, combine = list(map(stack_at, range(len(stacks)))), None
        # Stored results of `stacks` apply only if combining leaves them the same stacks.
        unchanged = combine is None or len(stacks) < 3 or stack_at(1).name == stacks[1].name
        stored = self._prober.known(self._symptom, stacks) if unchanged else {}
        found = search(
            len(stacks),
            lambda index: self._is_after(stack_at(index)),
            {index: None if has is None else has == self._introduced for index, has in stored.items()},
            likely=self._likely(stacks),
            suspects=self._suspects(stacks) if spare_probes else (),
            reverts=[index for index, each in enumerate(stacks) if each.commit and _REVERT.search(each.commit.subject)],
            probes=spare_probes and math.floor(math.log2(len(stacks) - 1)) + spare_probes,
        )
        self._before, self._after = stack_at(found.before), stack_at(found.after)
        undecided = tuple(each.name for each in stacks[found.before + 1 : found.after])
        names = self._before.name, self._after.name
        self._narrowings.append(BisectionStage(level, *names, len(stacks) - 1, len(found.states), undecided))
        for early, late in found.reversals:
            self._monotonic = False
            states = ("has it", "lacks it again") if self._introduced else ("is rid of it", "has it again")
            self._notes.append(
                f"History is not monotonic: {stacks[early].name} {states[0]}, and {stacks[late].name} {states[1]}. "
                "This is the last change that the measurements show"
            )

    def _likely(self, chain: Sequence[Stack]) -> int | None:
        """The index of the best lead among these commits. The first of them only stands for the state before."""
        indices = {each.commit.hash: index for index, each in enumerate(chain) if index and each.commit}
        return next((indices[each] for each in self._leads if each in indices), None)

    def _suspects(self, chain: Sequence[Stack]) -> list[int]:
        """The indices of the commits that add or remove a mention of the symptom's part, or else of a feature."""
        repository, case = self._finder.repository, self._prober.case
        names = self._symptom.needed_parts or (() if case.own_file else builtin_features().get(case.workload, ()))
        hashes = [each.commit.hash for each in chain if each.commit and not each.is_work_tree]
        if not (repository and hashes):
            return []
        found = {each.hash for name in names for each in repository.log(f"-S{name}", hashes[-1], f"^{hashes[0]}")}
        return [index for index, each in enumerate(hashes) if each in found]

    def _blame(self) -> Blamed | None:
        """Which package made the change, or None if that cannot be attributed to Keras or the framework.

        If both differ, the new version of each is tried with the old version of the other. `_before` or `_after` then
        moves to one of those pairs, so that only one package differs between them.
        """
        (keras, framework), (new_keras, new_framework) = (self._halves(each) for each in (self._before, self._after))
        if (keras.name, framework.name) == (new_keras.name, new_framework.name):
            title = backend_of(self._after.name).title
            self._notes.append(f"They have the same Keras and {title}, so another package is to blame")
            return None
        if keras.name == new_keras.name or framework.name == new_framework.name:
            return self._framework if keras.name == new_keras.name else "keras"
        new_keras_only, keras_suffices = self._probe_pair(new_keras, framework)
        new_framework_only, framework_suffices = self._probe_pair(keras, new_framework)
        if new_keras_only and keras_suffices:
            self._after = new_keras_only
            return "either" if framework_suffices else "keras"
        if new_framework_only and framework_suffices:
            self._after = new_framework_only
            return self._framework
        if new_framework_only and framework_suffices is False:
            self._before = new_framework_only
            return "both" if keras_suffices is False else "keras"
        if new_keras_only and keras_suffices is False:
            self._before = new_keras_only
            return self._framework
        self._notes.append("Both packages differ, and nothing could be told of either beside the other's old version")
        return None

    def _halves(self, stack: Stack) -> tuple[Stack, Stack]:
        return lines.halves(self._finder, stack)

    def _probe_pair(self, keras: Stack, framework: Stack) -> tuple[Stack | None, bool | None]:
        """The stack with this Keras and this framework, if it can be made, and whether it is like the newer end."""
        try:
            stack = lines.pair(self._finder, keras, framework)
        except DistbenchError as error:
            self._prober.progress.say(str(error))
            return None, None
        return stack, self._is_after(stack)

    def _narrow_package(self, blamed: Blamed) -> None:
        """Searches the blamed package's versions, and for Keras then its commits. The other package stays fixed."""
        half = int(blamed == self._framework)  # The blamed package's index in (Keras, framework).
        other = self._halves(self._after)[1 - half]

        def combine(stack: Stack) -> Stack:
            return lines.pair(self._finder, *((other, stack) if half else (stack, other)))

        older, newer = (self._halves(each)[half] for each in (self._before, self._after))
        narrowed = self._narrowings and older.track == _plain_track(self._ends[0]) == _plain_track(self._ends[1])
        backwards = not lines.is_older(self._finder, older, newer)
        if not (narrowed or backwards) and (between := lines.along(self._finder, older, newer)):
            self._narrow(_level(newer), [self._before, *between, self._after], combine)
        if half:
            return
        if repository := self._finder.repository:
            if not self._narrowings and not newer.source:
                self._narrowings.append(BisectionStage(_level(newer), self._before.name, self._after.name, 1, 0))
            self._narrow_commits(repository, combine)
        else:
            self._notes.append("With --repo and a Keras repository, it would go on to the commit")

    def _narrow_commits(self, repository: Repository, combine: Callable[[Stack], Stack]) -> None:
        """Searches the Keras commits between `_before` and `_after`, and follows a merge into its branch.

        If the commits do not show the difference that the two stacks show, the result of the earlier stages stands.
        """
        older, newer = (self._halves(each)[0] for each in (self._before, self._after))
        start, end = lines.commit_of(repository, older, earliest=True), lines.commit_of(repository, newer)
        if not (start and end):
            self._notes.append(f"{repository} has no commit for {(newer if start else older).name}")
            return
        if untagged := [each.name for each in (older, newer) if not lines.is_tagged(repository, each)]:
            self._notes.append(f"The repository has no tag for {' or '.join(untagged)}, so its main branch stood in")
        saved_state = self._before, self._after, self._introduced, list(self._narrowings)
        chain, spare_probes = lines.chain(self._finder, repository, start, end), _SPARE_PROBES - 1
        if newer.track == WORK_TREE:
            chain.append(newer)
        if chain[0].hash != start:  # The older stack is on a side branch, so the chain begins at the fork point.
            spare_probes -= 1
            if self._is_after(combine(chain[0])):
                self._introduced = not self._introduced
                chain = lines.chain(self._finder, repository, chain[0].hash, start)
                self._notes.append(f"The change is on the branch of {older.name}: {newer.name} never had it")
        # A clone that ends before the newer release may end before the change too, and then no search can find it.
        if newer.name in untagged and chain[-1].hash == end and self._is_after(combine(chain[-1])) is False:
            chain = []
        while len(chain) > 1:
            self._narrow("commits", chain, combine, spare_probes)
            states = self._is_after(self._before), self._is_after(self._after)
            if states[0] is True or states[1] is False:
                break
            if None in states:
                self._widen(
                    saved_state[0] if states[0] is None else self._before,
                    saved_state[1] if states[1] is None else self._after,
                )
            if not (chain := self._merged_branch(repository, combine)):
                return
        self._before, self._after, self._introduced, self._narrowings = saved_state
        self._notes.append(
            f"The repository's commits do not differ as {older.name} and {newer.name} do. It may need fetching"
        )

    def _widen(self, before: Stack, after: Stack) -> None:
        """Widens the last result to these stacks.

        The search assumes that each end commit behaves like the stack that it stands for. If such a commit turns out to
        be undecidable, the range must extend to that stack.
        """
        last = self._narrowings.pop()
        inside = (name for name in (last.before, *last.undecided, last.after) if name not in (before.name, after.name))
        self._narrowings.append(replace(last, before=before.name, after=after.name, undecided=tuple(inside)))
        self._before, self._after = before, after

    def _merged_branch(self, repository: Repository, combine: Callable[[Stack], Stack]) -> list[Stack]:
        """The commits of the merged branch, if the culprit is a merge and that branch made the change by itself."""
        commit = self._after.commit
        if self._narrowings[-1].undecided or not commit or commit.approximate:
            return []
        if not (tip := repository.find(f"{commit.hash}^2")):
            return []
        chain = lines.chain(self._finder, repository, commit.parent, tip)
        if len(chain) > 1 and self._is_after(combine(chain[-1])) and self._is_after(combine(chain[0])) is False:
            return chain
        self._notes.append("It is a merge, and the change could not be found on the branch that it merged")
        return []

    def _confirm(self) -> bool:
        """Whether the difference holds up: both sides are trained again, or for a slowdown timed against each other."""
        sides = (self._before, self._after) if self._introduced else (self._after, self._before)
        self._prober.progress.say(f"confirming {self._after.name} against {self._before.name}")
        if self._symptom.kind == Difference.SLOWER:
            speed = self._prober.speed(sides[0].name, sides[1].name)
            figures = f"{speed.ratio:.2f}x as long as on {sides[0].name} ({speed.interval})"
            self._notes.append(f"On {sides[1].name}, steps take {figures}")
            return speed.change is SpeedChange.SLOWER
        answers = [self._prober.has(self._symptom, each, afresh=True) for each in sides]
        if None in answers:
            self._notes.append("Measured again, one of the two gave no answer")
        elif answers != [False, True]:
            self._notes.append("Measured again, the two gave other answers: the finding comes and goes by chance")
        return answers == [False, True]


def _plain_track(stack: Stack) -> str | None:
    """The stack's track, without the mark of its backend."""
    return stack.track and stack.track.removesuffix(ON_JAX)


def _level(stack: Stack) -> str:
    """The value of `BisectionStage.level` for a search among stacks of this kind."""
    if _plain_track(stack) in NIGHTLIES:
        return "nightlies"
    return "releases" if stack.is_released else "commits" if stack.commit else "wheels"
