"""Says what a check's decision does not cover."""

from collections.abc import Collection, Iterator, Sequence

from distbench.core.findings import Verdict
from distbench.core.laws import CHECKPOINT_LAWS
from distbench.core.schema import Record
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.core.wording import listing
from distbench.judge.backends import BACKEND_TITLES, backend_title
from distbench.judge.speed import SpeedChange
from distbench.judge.upgrade import CaseComparison


def not_tested(cases: Sequence[CaseComparison], *, same_stack: bool, shared_batches: Collection[str]) -> list[str]:
    """One sentence for each gap. `shared_batches` are the workloads that trained on the old stack's random batches."""
    trained = [case.records[1] for case in cases if case.records and case.new.trained]
    return [
        *_backends(cases),
        *(sentence for case in cases for sentence in case.diagnosis.hidden_faults),
        *_hardware(trained),
        *_input(cases, trained, shared_batches),
        *([] if same_stack else _switched_off_between_stacks(trained)),
        *_laws(cases),
        *_cases([case for case in cases if not case.is_skipped_law]),
        *_speed(cases, same_stack=same_stack),
    ]


def _backends(cases: Sequence[CaseComparison]) -> Iterator[str]:
    if not cases:
        return
    old, new = (backend_title(each.stack) for each in cases[0].outcomes)
    others = " or ".join([*(each for each in BACKEND_TITLES.values() if each not in (old, new)), "PyTorch"])
    yield f"Other backends: only {listing([old, new])} {'was' if old == new else 'were'} measured, and not {others}."
    if old == new:
        return
    yield (
        f"The rest of your program: distbench set up the devices and the strategy on each backend. Code that calls "
        f"{old} itself has to be ported."
    )
    if lost := [case.case for case in cases if case.only_on_old_backend]:
        yield f"Cases that run on {old} but not on {new}: {listing(lost, most=None)}."
    if gained := [case.case for case in cases if case.only_on_new_backend]:
        yield f"Cases that run only on {new}, so nothing was compared with {old}: {listing(gained, most=None)}."


def _hardware(records: Sequence[Record]) -> Iterator[str]:
    kinds = {each.case: each.devices.kind for each in records if each.devices}
    on_cpu = [case for case, kind in kinds.items() if "CPU" in kind]
    if len(on_cpu) == len(kinds):
        yield "Real accelerators: nothing ran on a GPU or a TPU, so their kernels, NCCL and drivers were not used."
    else:
        others = f"{listing(on_cpu)} ran on the CPU" if on_cpu else "no other kind of device was used"
        used = listing(each for each in kinds.values() if "CPU" not in each)
        yield f"Accelerators other than this machine's {used}: {others}."


def _input(cases: Sequence[CaseComparison], records: Sequence[Record], shared: Collection[str]) -> Iterator[str]:
    if cases and not any(case.own for case in cases):
        yield "Your own model: only built-in workloads ran. Pass --script or --workload to add yours."
    if not (piped := [each for each in records if each.real_input]):
        yield (
            "The input pipeline: each workload's input was read once and replayed from memory, so the pipeline was not "
            "timed, and its sharding and its shuffling between epochs were not compared."
        )
    elif unwatched := [each.case for each in piped if each.real_input and not each.real_input.epochs]:
        yield f"Which examples of the real input arrive in {listing(unwatched)}: XLA compiles their steps."
    watched = (each for each in records if each.real_input or (each.own_file and each.strategy == SINGLE))
    if unmeasured := [each.case for each in watched if not each.growth]:
        yield f"Whether memory grows in {listing(unmeasured)}: it could not be watched there."
    if shared:
        yield (
            f"The random input of {listing(shared)} on the new stack: both stacks trained on the batches that the old "
            "stack drew."
        )
    if neutralised := [
        name for each in records if each.own_file and each.exact for name in each.exact.reference.neutralised
    ]:
        yield (
            f"The exact effect of {listing(neutralised)}: steps were compared with that switched off. As written, "
            "a model only has to learn as well as on one device, with replicas that agree."
        )


def _switched_off_between_stacks(records: Sequence[Record]) -> Iterator[str]:
    trials = (each.for_other_stacks for each in records if each.own_file)
    if names := [name for each in trials if each for name in each.reference.neutralised]:
        yield (
            f"A change in the effect of {listing(names)} between the stacks: their results on one device were compared "
            "with that switched off."
        )


def _laws(cases: Sequence[CaseComparison]) -> Iterator[str]:
    own = [case for case in cases if case.own]
    if own and {parse_strategy(case.outcomes[1].strategy).law for case in own} <= {"", *CHECKPOINT_LAWS}:
        yield "Faults that one device has too: pass --laws to look for those."
    if skipped := [case.case for case in cases if case.is_skipped_law]:
        yield f"Laws that do not apply: {listing(skipped)}."


def _cases(cases: Sequence[CaseComparison]) -> Iterator[str]:
    groups = {
        "were skipped": [
            case for case in cases if case.new.verdict is Verdict.SKIPPED and not case.only_on_old_backend
        ],
        "are too chaotic to judge": [case for case in cases if case.set_aside],
        "crashed or hung on the new stack, which hides any other fault": [
            case for case in cases if case.new.faults and not case.new.trained and not case.blocks
        ],
        "depend on the number of replicas, which was put down to a mask or their own code": [
            case for case in cases if case.own and case.records and case.records[1].split
        ],
        "have no results from the old stack to compare with": [
            case
            for case in cases
            if case.new.trained and not (case.outcomes[0].fingerprint or case.only_on_new_backend or case.is_of_law)
        ],
    }
    for reason, group in groups.items():
        if group:
            yield f"Cases that {reason}: {listing(case.case for case in group)}."
    for case in (each for each in cases if each.diagnosis.untried):
        yield f"As triggers in {case.case}, {listing(case.diagnosis.untried)}: --trigger-seconds ran out."


def _speed(cases: Sequence[CaseComparison], *, same_stack: bool) -> Iterator[str]:
    for case in cases:
        if open_ones := [name for name, each in case.activities.items() if each.may_be_over_budget]:
            yield f"In {case.case}, the speed of {listing(open_ones)}: it looks slower, but that was not confirmed."
    if same_stack:
        yield "Any change between versions, in results or in speed: only one stack was measured."
    elif undecided := [case.case for case in cases if case.speed and case.speed.change is SpeedChange.UNDECIDED]:
        yield f"The speed of {listing(undecided)}: it was left undecided, so a slowdown is not ruled out."
