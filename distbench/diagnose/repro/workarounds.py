"""Looks for workarounds to a fault, by measuring its case with slightly different settings and on nearby releases."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from packaging.version import Version

from distbench.backends import backend_of
from distbench.core.errors import StackError
from distbench.core.findings import Judgement, Verdict
from distbench.core.laws import Law
from distbench.core.schema import Record
from distbench.core.stack_names import FIRST_RELEASE, KERAS, name_of, parse_pins
from distbench.core.strategies import LOOP, MIRRORED, MULTIWORKER, NO_XLA, SHARDED, SINGLE, parse_strategy
from distbench.core.suspects import LAST_BATCH
from distbench.core.wording import listing
from distbench.judge.verdict import judge
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.job_runner import Alteration
from distbench.measure.progress import Progress
from distbench.measure.server_pool import ServerPool
from distbench.project.cases import Case
from distbench.stacks.finder import Finder

# How many other releases are tried at most, since each one costs an install.
_MOST_RELEASES = 10


@dataclass(frozen=True)
class Attempt:
    """One possible workaround, and how the case was judged with it. `setting` describes it for the report."""

    setting: str
    judgement: Judgement
    stack: str | None = None
    """The stack's name, if the workaround is another release."""

    @property
    def works(self) -> bool:
        return self.judgement.verdict is Verdict.OK


def other_settings(servers: ServerPool, case: Case, record: Record, progress: Progress) -> list[Attempt]:
    """Measures the case on the same stack with related strategies, and without its last partial batch."""
    nearby = {replace(case, strategy=strategy): setting for strategy, setting in _related_strategies(record)}
    progress.begin("trying other settings")
    server = servers.get(record.stack.name)
    same_parts = _same_parts(record)
    found = {each: judge(got) for _, each, got in measure_fidelity([(server, each) for each in nearby], same_parts)}
    attempts = [Attempt(setting, found[each]) for each, setting in nearby.items()]
    reference = record.exact and record.exact.reference
    if reference and 0 < reference.train_examples % reference.batch_size < reference.train_examples:
        [(_, _, whole)] = measure_fidelity([(server, case)], replace(same_parts, switched_off=(LAST_BATCH,)))
        attempts.append(Attempt("dropping the last partial batch", judge(whole)))
    return [each for each in attempts if each.judgement.verdict is not Verdict.SKIPPED]


def _same_parts(record: Record) -> Alteration:
    """Trains only the parts that the record has, so that another part's fault does not hide a workaround."""
    return Alteration(parts=record.parts)


def _related_strategies(record: Record) -> Iterator[tuple[str, str]]:
    """Strategies that differ from the record's in one setting, each with a description of that setting."""
    strategy, (base, *variants) = parse_strategy(record.strategy), record.strategy.split("+")

    def swapped(old: str, *new: str) -> str:
        return "+".join(dict.fromkeys([base, *(each for each in variants if each != old), *filter(None, new)]))

    # On one device that would be the plain run itself, and under `dense` it is the plain run that is at fault.
    if strategy.law and strategy.law != Law.DENSE and strategy.kind != SINGLE:
        yield swapped(strategy.law), f"the same strategy without {Law(strategy.law).feature}"
    on_gpus = record.devices is not None and record.devices.kind == "GPU"
    backend = backend_of(record.stack.name)
    choices = backend.communication.get(strategy.kind, {})
    for variant, name in reversed(list(choices.items())) if len(choices) > 1 else ():
        if variant not in (strategy.communication, "auto") and (on_gpus or variant != "nccl"):
            setting = f"cross_device_ops={name}()" if strategy.kind == MIRRORED else f"{name} collectives"
            yield swapped(strategy.communication, variant), setting
    if strategy.compiles or (record.exact and record.exact.reference.xla and strategy.xla != NO_XLA):
        yield swapped(strategy.xla, NO_XLA, strategy.loop), "no XLA"
    if backend.runs_one_program:
        if strategy.kind in (SHARDED, MULTIWORKER):
            setting = "DataParallel with whole weights" if strategy.kind == SHARDED else "one process for all devices"
            yield "+".join([f"{MIRRORED}-{strategy.replicas}", *variants]), setting
    elif not strategy.loop:
        yield swapped("", LOOP), "a custom training loop in place of fit()"


def other_releases(
    finder: Finder, servers: ServerPool, case: Case, record: Record, wrong: Collection[str], progress: Progress
) -> list[Attempt]:
    """Measures the case on other releases, nearest first, until one works. Those known to be `wrong` are skipped."""
    attempts: list[Attempt] = []
    for name in itertools.islice(
        (name for name in _nearest_releases(finder, record) if name not in wrong), _MOST_RELEASES
    ):
        progress.begin(f"trying {name}")
        try:
            [(_, _, measured)] = measure_fidelity([(servers.get(name), case)], _same_parts(record))
        except StackError as error:
            progress.say(str(error))
            continue
        if measured.parts != record.parts:
            progress.say(f"{measured.stack.name} lacks {listing(set(record.parts) - set(measured.parts))}")
            continue
        attempts.append(Attempt(measured.stack.name, judge(measured), measured.stack.name))
        progress.say(f"{measured.stack.name}: {attempts[-1].judgement.verdict}")
        if attempts[-1].works:
            break
    return attempts


def _nearest_releases(finder: Finder, record: Record) -> Iterator[str]:
    """The stacks of each minor release's last patch, nearest first, alternating between newer and older.

    Only the package of the stack's track changes, and the other stays as it is.
    """
    stack = finder.find(record.stack.name)
    keras, framework = finder.parts(stack)
    track = stack.track if stack.track in FIRST_RELEASE else KERAS if keras else stack.backend
    own_version = Version(record.stack.framework if track == stack.backend else record.stack.keras)
    releases = (parse_pins(each.name)[track] for each in finder.track(track))
    last_patches = {version.release[:2]: version for version in releases}
    newer = [version for version in last_patches.values() if version > own_version]
    older = [version for version in reversed(last_patches.values()) if version < own_version]
    fixed = parse_pins(framework.name) if track == KERAS else {}
    for version in filter(None, itertools.chain(*itertools.zip_longest(newer, older))):
        yield name_of({track: version} | fixed)
