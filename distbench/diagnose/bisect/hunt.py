"""The stages of a bisection: along a track, which package, its releases, its commits, and the confirmation."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from distbench.core.errors import DistbenchError
from distbench.core.findings import Difference
from distbench.core.schema import Bisection, Narrowing
from distbench.core.stack_names import NIGHTLIES, WORK_TREE, Stack
from distbench.diagnose.bisect import lines
from distbench.diagnose.bisect.probing import Prober
from distbench.diagnose.bisect.search import search
from distbench.judge.outcome import Outcome
from distbench.judge.speed import SpeedChange
from distbench.judge.symptom import Symptom, symptoms
from distbench.stacks.finder import Finder
from distbench.stacks.git import Repository
from distbench.store.serialization import now

Blamed = Literal["keras", "tensorflow", "either", "both"]

# Beyond log2(n): the fork, an end that was taken on trust, and two looks behind the change.
_SPARE_PROBES = 4

_REVERT = re.compile(r"\b(revert|roll(ing|ed)? ?back|back(ed)? out|undo)", re.IGNORECASE)


def choose_symptom(prober: Prober, good: Stack, bad: Stack, asked: str | None) -> Symptom:
    ends = prober.outcome(good), prober.outcome(bad)
    found = symptoms(*ends)
    fitting = (each for each in found if asked in (None, each.kind, each.finding and each.finding.verdict))
    if chosen := next(fitting, None):
        return chosen
    timed = ""
    if asked in (None, Difference.SLOWER) and all(each.judgement.trained for each in ends):
        speed = prober.speed(good.name, bad.name)
        if speed.changed:
            (fast, slow), shown = (ends, speed) if speed.ratio > 1 else (ends[::-1], speed.inverse)
            cause = f"steps take {shown.ratio:.2f}x as long as on {fast.stack} ({shown.interval})"
            return Symptom(Difference.SLOWER, cause, slow, fast)
        timed = f", and the step time is {speed.ratio:.2f}x ({speed.interval})"
    if found:
        raise DistbenchError(f"--finding can be {', '.join(repr(str(each.kind)) for each in found)} here{timed}")
    raise DistbenchError(f"there is nothing to follow: {prober.case.name} is {' and '.join(map(_told, ends))}{timed}")


def _told(end: Outcome) -> str:
    cause = f" ({end.judgement.cause})" * (not end.judgement.conclusive)
    return f"{end.judgement.verdict} on {end.stack}{cause}"


class Bisector:
    """`before` and `after` close in on the change. `after` is always like the newer end, as far as the symptom goes."""

    def __init__(self, finder: Finder, prober: Prober, symptom: Symptom, good: Stack, bad: Stack) -> None:
        self._finder, self._prober, self._symptom, self._ends = finder, prober, symptom, (good, bad)
        self._before, self._after = (good, bad) if lines.is_older(finder, good, bad) else (bad, good)
        self._introduced = symptom.having.stack == self._after.name
        self._narrowings: list[Narrowing] = []
        self._notes: list[str] = []
        self._monotonic = True
        self._answers: dict[str, bool | None] = {symptom.having.stack: True, symptom.lacking.stack: False}

    def run(self, earlier: Sequence[Bisection]) -> Bisection:
        """What one of `earlier` has confirmed is not measured a third time."""
        blamed = None
        if between := lines.along(self._finder, self._before, self._after):
            self._narrow(_level(self._after), [self._before, *between, self._after])
        if not (self._before.is_keras_2 or self._after.is_keras_2):
            blamed = self._blame()
        if blamed:
            self._within(blamed)
        narrowed = bool(self._narrowings) and self._narrowings[-1].after == self._after.name
        if not narrowed:
            self._narrowings.append(Narrowing(_level(self._after), self._before.name, self._after.name, 1, 0))
        last, case = self._narrowings[-1], self._prober.case
        settled = any(
            each.confirmed
            and (each.case, each.version, each.kind) == (case.name, case.version, self._symptom.kind)
            and (each.narrowings[-1].before, each.narrowings[-1].after) == (last.before, last.after)
            for each in earlier
        )
        confirmed = settled or self._confirm()
        self._prober.time([self._before, self._after])
        return Bisection(
            *(case.workload, case.strategy, case.version, self._ends[0].name, self._ends[1].name),
            measured_at=now(),
            kind=self._symptom.kind,
            cause=self._symptom.cause,
            change="introduced" if self._introduced else "fixed",
            blamed=blamed,
            narrowings=tuple(self._narrowings),
            commit=self._after.commit if narrowed and blamed != "tensorflow" and not last.undecided else None,
            confirmed=confirmed,
            monotonic=self._monotonic,
            notes=tuple(self._notes),
        )

    def _is_after(self, stack: Stack) -> bool | None:
        if stack.name not in self._answers:
            self._answers[stack.name] = self._prober.has(self._symptom, stack)
        answer = self._answers[stack.name]
        return None if answer is None else answer == self._introduced

    def _narrow(
        self, level: str, line: list[Stack], on: Callable[[Stack], Stack] | None = None, spare: int = 0
    ) -> None:
        """`on` puts the other package beside each stack between the ends. Only a commit's search has `spare` probes."""

        def at(place: int) -> Stack:
            return on(line[place]) if on and (spare or 0 < place < len(line) - 1) else line[place]

        plain = on is None or len(line) < 3 or at(1).name == line[1].name
        stored = self._prober.known(self._symptom, line) if plain else {}
        found = search(
            len(line),
            lambda place: self._is_after(at(place)),
            {place: None if has is None else has == self._introduced for place, has in stored.items()},
            reverts=[place for place, each in enumerate(line) if each.commit and _REVERT.search(each.commit.subject)],
            probes=spare and math.floor(math.log2(len(line) - 1)) + spare,
        )
        self._before, self._after = at(found.before), at(found.after)
        undecided = tuple(each.name for each in line[found.before + 1 : found.after])
        names = self._before.name, self._after.name
        self._narrowings.append(Narrowing(level, *names, len(line) - 1, len(found.states), undecided))
        for early, late in found.reversals:
            self._monotonic = False
            states = ("has it", "lacks it again") if self._introduced else ("is rid of it", "has it again")
            self._notes.append(
                f"History is not monotonic: {line[early].name} {states[0]}, and {line[late].name} {states[1]}. "
                "This is the last change that the measurements show"
            )

    def _blame(self) -> Blamed | None:
        """Where both packages differ, each new one is tried beside the other old one."""
        (keras, tensorflow), (new_keras, new_tensorflow) = (self._halves(each) for each in (self._before, self._after))
        if (keras.name, tensorflow.name) == (new_keras.name, new_tensorflow.name):
            self._notes.append("They have the same Keras and TensorFlow, so another package is to blame")
            return None
        if keras.name == new_keras.name or tensorflow.name == new_tensorflow.name:
            return "tensorflow" if keras.name == new_keras.name else "keras"
        with_keras, by_keras = self._crossed(new_keras, tensorflow)
        with_tensorflow, by_tensorflow = self._crossed(keras, new_tensorflow)
        if with_keras and by_keras:
            self._after = with_keras
            return "either" if by_tensorflow else "keras"
        if with_tensorflow and by_tensorflow:
            self._after = with_tensorflow
            return "tensorflow"
        if with_tensorflow and by_tensorflow is False:
            self._before = with_tensorflow
            return "both" if by_keras is False else "keras"
        if with_keras and by_keras is False:
            self._before = with_keras
            return "tensorflow"
        self._notes.append("Both packages differ, and nothing could be told of either beside the other's old version")
        return None

    def _halves(self, stack: Stack) -> tuple[Stack, Stack]:
        return lines.halves(self._finder, stack)

    def _crossed(self, keras: Stack, tensorflow: Stack) -> tuple[Stack | None, bool | None]:
        try:
            stack = lines.pair(self._finder, keras, tensorflow)
        except DistbenchError as error:
            self._prober.progress.say(str(error))
            return None, None
        return stack, self._is_after(stack)

    def _within(self, blamed: Blamed) -> None:
        """The other package stays as it is."""
        half = int(blamed == "tensorflow")
        other = self._halves(self._after)[1 - half]

        def on(stack: Stack) -> Stack:
            return lines.pair(self._finder, *((other, stack) if half else (stack, other)))

        older, newer = (self._halves(each)[half] for each in (self._before, self._after))
        narrowed = self._narrowings and older.track == self._ends[0].track == self._ends[1].track
        backwards = not lines.is_older(self._finder, older, newer)
        if not (narrowed or backwards) and (between := lines.along(self._finder, older, newer)):
            self._narrow(_level(newer), [self._before, *between, self._after], on)
        if half:
            return
        if repository := self._finder.repository:
            if not self._narrowings and not newer.source:
                self._narrowings.append(Narrowing(_level(newer), self._before.name, self._after.name, 1, 0))
            self._among_commits(repository, on)
        else:
            self._notes.append("With --repo and a Keras repository, it would go on to the commit")

    def _among_commits(self, repository: Repository, on: Callable[[Stack], Stack]) -> None:
        older, newer = (self._halves(each)[0] for each in (self._before, self._after))
        start, end = lines.commit_of(repository, older, earliest=True), lines.commit_of(repository, newer)
        if not (start and end):
            self._notes.append(f"{repository} has no commit for {(newer if start else older).name}")
            return
        if untagged := [each.name for each in (older, newer) if not lines.is_tagged(repository, each)]:
            self._notes.append(f"The repository has no tag for {' or '.join(untagged)}, so its main branch stood in")
        outer = self._before, self._after, self._introduced, list(self._narrowings)
        line, spare = lines.chain(self._finder, repository, start, end), _SPARE_PROBES - 1
        line += [newer] * (newer.track == WORK_TREE)
        if line[0].hash != start:
            spare -= 1
            if self._is_after(on(line[0])):
                self._introduced = not self._introduced
                line = lines.chain(self._finder, repository, line[0].hash, start)
                self._notes.append(f"The change is on the branch of {older.name}: {newer.name} never had it")
        while len(line) > 1:
            self._narrow("commits", line, on, spare)
            states = self._is_after(self._before), self._is_after(self._after)
            if states[0] is True or states[1] is False:
                break
            if None in states:
                self._widen(
                    outer[0] if states[0] is None else self._before, outer[1] if states[1] is None else self._after
                )
            if not (line := self._merged(repository, on)):
                return
        self._before, self._after, self._introduced, self._narrowings = outer
        self._notes.append(
            f"The repository's commits do not differ as {older.name} and {newer.name} do. It may need fetching"
        )

    def _widen(self, before: Stack, after: Stack) -> None:
        """Where an end that was taken on trust cannot be told, the range goes on to the stack that it stood for."""
        last = self._narrowings.pop()
        inside = (name for name in (last.before, *last.undecided, last.after) if name not in (before.name, after.name))
        self._narrowings.append(replace(last, before=before.name, after=after.name, undecided=tuple(inside)))
        self._before, self._after = before, after

    def _merged(self, repository: Repository, on: Callable[[Stack], Stack]) -> list[Stack]:
        """If the culprit is a merge: the branch that it brought in, where that branch made the change by itself."""
        commit = self._after.commit
        if self._narrowings[-1].undecided or not commit or commit.approximate:
            return []
        if not (tip := repository.find(f"{commit.hash}^2")):
            return []
        line = lines.chain(self._finder, repository, commit.parent, tip)
        if len(line) > 1 and self._is_after(on(line[-1])) and self._is_after(on(line[0])) is False:
            return line
        self._notes.append("It is a merge, and the change could not be found on the branch that it merged")
        return []

    def _confirm(self) -> bool:
        """Both sides again, or in pairs against each other."""
        sides = (self._before, self._after) if self._introduced else (self._after, self._before)
        self._prober.progress.say(f"confirming {self._after.name} against {self._before.name}")
        if self._symptom.kind == Difference.SLOWER:
            speed = self._prober.speed(sides[0].name, sides[1].name)
            figures = f"{speed.ratio:.2f}x as long as on {sides[0].name} ({speed.interval})"
            self._notes.append(f"On {sides[1].name}, steps take {figures}")
            return speed.change is SpeedChange.SLOWER
        if [self._prober.has(self._symptom, each, afresh=True) for each in sides] == [False, True]:
            return True
        self._notes.append("Measured again, the two gave other answers: the finding comes and goes by chance")
        return False


def _level(stack: Stack) -> str:
    if stack.track in NIGHTLIES:
        return "nightlies"
    return "releases" if stack.is_released else "commits" if stack.commit else "wheels"
