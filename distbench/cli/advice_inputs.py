"""Works out what `distbench advise` answers from: the project's own results if it has any, or else the shipped ones.

The shipped answer has to come within a second, so whatever only reading results needs is imported late.
"""

from dataclasses import dataclass
from pathlib import Path

from distbench.asv.project import Project
from distbench.backends import require_measured
from distbench.cli.choosing import resolve_project
from distbench.core.errors import DistbenchError
from distbench.core.patterns import matches
from distbench.core.schema import Record
from distbench.core.stack_names import KERAS, TF_KERAS, backend_name, order, track_of, unmarked
from distbench.judge.answer import Scope
from distbench.judge.backends import BACKEND_TITLES, DEFAULT_BACKEND, keras_stack, keras_track
from distbench.judge.features import STRATEGY_KINDS, find_feature, in_words_of, kind_feature
from distbench.judge.policy import Policy
from distbench.judge.summary import Summary
from distbench.project.backend_choice import Origin, users_backend
from distbench.project.suite import Suite
from distbench.stacks.offline import release_in_use
from distbench.stacks.requirements.files import file_named
from distbench.store.shipped import shipped_summary
from distbench.store.store import machines

_SHIPPED = "the results that come with distbench"


@dataclass(frozen=True)
class AdviceInputs:
    summary: Summary
    source: str
    """Where the results come from, in words."""
    start: str | None
    newer: list[str]
    scope: Scope
    policy: Policy
    messages: list[str]


def advice_inputs(
    start: str | None,
    features: list[str],
    workloads: list[Path] | None,
    cases: list[str] | None,
    results: Path | None,
    machine: str | None,
) -> AdviceInputs:
    given = resolve_project(workloads, cases, results=results)
    project, suite, patterns = given.project, given.suite, given.selection.patterns
    messages: list[str] = []
    summary, source = None, str(project.results)
    if results or workloads or machines(project.results):
        summary = _own_summary(project, suite, machine, messages, require_each_file=suite.named and not patterns)
        known = {each.lower() for each in summary.features}
        if not (results or workloads or machine) and any(each.strip().lower() not in known for each in features):
            summary = None
    if summary is None:
        summary, source, patterns = _shipped_on(machine), _SHIPPED, cases or (() if suite.has_own_files else patterns)
        if suite.has_own_files:
            messages.append("Your own workloads play no part in this answer; `distbench check` trains those.")
    origin = _origin(start, summary, project, suite, messages, offline=source == _SHIPPED) if start else None
    backend = backend_name(origin) if origin else _projects_backend(summary, suite, messages)
    used = list(dict.fromkeys(in_words_of(backend, _feature(each, summary)) for each in features))
    summary = summary.on_backend(backend)
    selected = {each: [case.case for case in summary.cases if matches(case.case, [each])] for each in patterns}
    if missing := [pattern for pattern, names in selected.items() if not names]:
        raise DistbenchError(
            f"no case that matches {missing[0]!r} was ever measured on {BACKEND_TITLES[backend]}; "
            "`distbench run RANGE` does that"
        )
    scope = Scope.of([each for each in summary.cases if matches(each.case, patterns)], used, selected)
    return AdviceInputs(
        summary, source, origin, _newer(summary, origin, backend, source), scope, given.policy, messages
    )


def _feature(text: str, summary: Summary) -> str:
    """The feature that a user's text names. It may also be a kind of strategy as cases have it, such as `sharded`."""
    kind = text.strip().lower()
    is_kind = any(kind in kinds for kinds in STRATEGY_KINDS.values())
    return find_feature(kind_feature(kind, DEFAULT_BACKEND) if is_kind else text, summary.features)


def _projects_backend(summary: Summary, suite: Suite, messages: list[str]) -> str:
    """The backend to answer for if no stack is named: the one that the user has set, or the first with results."""
    choice = users_backend(suite.files)
    require_measured(choice)
    # Keras writes the default backend into keras.json by itself, so finding it there says nothing.
    if choice and (choice.name != DEFAULT_BACKEND or choice.origin is not Origin.CONFIG_FILE):
        if choice.name != DEFAULT_BACKEND:
            messages.append(f"The answer is for {BACKEND_TITLES[choice.name]}, since {choice}.")
        return choice.name
    measured = {backend_name(each.track) for each in summary.stacks}
    return next(each for each in BACKEND_TITLES if each in measured)


def _shipped_on(machine: str | None) -> Summary:
    summary = shipped_summary()
    if machine and machine not in summary.machines:
        raise DistbenchError(f"{_SHIPPED} are not from {machine}; give --machine one of: {', '.join(summary.machines)}")
    return summary.on_machine(machine) if machine else summary


def _own_summary(
    project: Project, suite: Suite, machine: str | None, messages: list[str], *, require_each_file: bool
) -> Summary:
    from distbench.judge.faults.listing import list_faults
    from distbench.judge.summary import summarise
    from distbench.store.reading import read_stacks, stores_to_read, table_of
    from distbench.store.recognition import CurrentRecords, recognise_earlier_versions

    stores, current = stores_to_read(project.results, machine), CurrentRecords(suite.files, suite.programs)
    if suite.has_own_files:  # records from before an edit do not describe the user's current workloads
        for store in stores:
            recognise_earlier_versions(store, suite.files)
    measured = read_stacks(stores, current.among if suite.has_own_files else list[Record])
    if suite.has_own_files and require_each_file and current.unmeasured:
        raise DistbenchError(
            f"{current.unmeasured[0]} was never measured as it is now; `distbench run RANGE` does that"
        )
    if not measured:
        raise DistbenchError("no workload was ever measured as it is now; `distbench run RANGE` does that")
    table = table_of(measured, stores, suite.files if suite.has_own_files else ())
    messages += [problem for store in stores for problem in store.problems]
    return summarise(table, list_faults(table))


def _with_backend(start: str, project: Project, suite: Suite, messages: list[str]) -> str:
    """The user's words for their stack, with the backend that their settings choose if the words name none."""
    if not (choice := users_backend(suite.files)) or choice.name == DEFAULT_BACKEND:
        return start
    if file_named(start):
        require_measured(choice)
        return f"{start},{choice.name}"
    finder = project.finder(None, suite)
    start = finder.qualified(start)
    messages += finder.resolved
    return start


def _origin(start: str, summary: Summary, project: Project, suite: Suite, messages: list[str], *, offline: bool) -> str:
    """The stack of the summary that the user is on."""
    start = _with_backend(start, project, suite, messages)
    if not (offline and (release := release_in_use(start, summary.index_of))):
        finder = project.finder(None, suite)
        stack = finder.find(start)
        messages += finder.resolved
        name = unmarked(stack.name)
        if not offline and summary.is_measured(name):
            return name
        if suite.has_own_files and not offline:
            raise DistbenchError(f"{name} was never measured; `distbench run {name}..` does that, and the newer ones")
        release = (
            release_in_use(name if stack.is_keras_2 else keras_stack(stack.keras, stack.backend), summary.index_of)
            if stack.is_released
            else None
        )
        release = release or (name, [])
    name, notes = release
    if notes or name != start.replace("==", "-"):
        messages.append("; ".join([f"{start} is taken as {name}", *notes]))
    if name not in summary.index_of:
        newest = [each.name for each in summary.stacks if each.track == keras_track(backend_name(name))][-1:]
        known = f", which end at {newest[0]}" if newest else ""
        raise DistbenchError(
            f"{name} was never measured in the results of {summary.measured_at[:10]}{known}; "
            f"`distbench run {name}..` does that, and the newer ones"
        )
    return name


def _newer(summary: Summary, origin: str | None, backend: str, source: str) -> list[str]:
    """The stacks to consider, oldest first. With the shipped results, Keras 3 counts as newer than Keras 2."""
    track = track_of(origin) if origin else keras_track(backend)
    newer = [
        each.name for each in summary.stacks if each.track == track and (not origin or order(each.name) > order(origin))
    ]
    if track == TF_KERAS and source == _SHIPPED:
        newer += [each.name for each in summary.stacks if each.track == KERAS][-1:]
    return newer
