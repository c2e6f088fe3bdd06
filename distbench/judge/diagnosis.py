"""Says what to fix in a case that is wrong: its triggers, its known faults, a workaround and how much harm it does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from distbench.backends import backend_of
from distbench.core.findings import Finding, Judgement, Kind, Verdict
from distbench.core.laws import Law
from distbench.core.schema import LOSS_SCALE_SEARCH, Record
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.core.wording import listing
from distbench.judge.failures import describe_failure
from distbench.judge.faults.matching import KnownFaults
from distbench.judge.faults.model import Fault
from distbench.judge.faults.titles import as_code
from distbench.judge.narrowing import parts_of
from distbench.judge.observations import LOSES_EXAMPLES, judge_real_input
from distbench.judge.quality import accuracy_names
from distbench.judge.triggers import Diagnosis, Suspects, TriggerSearch, root_findings

_GENERATOR_INPUT = "generator input"


def diagnose(
    record: Record, judgement: Judgement, search: TriggerSearch, known: KnownFaults, features: Sequence[str] = ()
) -> Diagnosis:
    """A built-in case is not searched for triggers, so its declared `features` stand in for them."""
    findings = root_findings(judgement)
    sentences: list[str] = []
    matched: dict[str, Fault] = {}
    for finding in findings:
        faults = known.matching(
            finding, parts_of(finding) or search.triggers_of([finding]) or features, record.strategy
        )
        if finding in _losses_from_generator(record):  # its probe counts losses, so the listed symptom is another
            faults = known.with_trigger(_GENERATOR_INPUT)
        if cures := search.cures_of(finding):
            sentences.append(f'the finding "{finding.kind}" goes away {", or ".join(map(_switched_off, cures))}')
        elif record.own_file and not (faults or finding.trigger):
            sentences += _unexplained_sentences(finding, record, search)
        for fault in faults:
            if fault.id not in matched:
                matched[fault.id] = fault
                sentences += _known_fault_sentences(fault, with_workaround=bool(record.own_file))
    if (remedy := search.remedy_for(findings)) and (attempt := search.attempt_with(remedy)):
        after = attempt.judgement
        rest = "" if after.verdict is Verdict.OK else f", since {after.findings[0].cause}"
        sentences.append(f"measured on your model: {_switched_off(remedy)}, it is {after.verdict}{rest}")
    if record.own_file:
        sentences += _harm(record, judgement)
    untried = tuple(each.name for each in search.untried)
    triggers = dict.fromkeys([*(part for each in findings for part in parts_of(each)), *search.triggers_of(findings)])
    return Diagnosis(tuple(triggers), tuple(matched), tuple(dict.fromkeys(sentences)), untried)


def diagnose_change(
    search: TriggerSearch, old: KnownFaults, new: KnownFaults, features: Sequence[str] = ()
) -> Diagnosis:
    """Like `diagnose`, for a case whose results on one device differ between the stacks."""
    triggers = tuple(each.name for each in search.cures_of_change)
    # A listed change came between two releases on one backend, so it says nothing about a move to another.
    names = old.changes.keys() ^ new.changes.keys() if old.backend == new.backend else set()
    between = [each for name, each in (old.changes | new.changes).items() if name in names]
    listed = [each for each in between if set(each.triggers) & set(triggers or features)]
    sentences = [
        f"known change {each.id}: {each.title} ({each.spans[0].introduced})"
        if each.is_change
        else f"known fault {each.id}: {each.title} ({each.range}; {each.outlook})"
        for each in listed
    ]
    if triggers:
        sentences.insert(
            0, f"the change goes away {', or '.join(each.switched_off for each in search.cures_of_change)}"
        )
    elif search.attempts:
        sentences.insert(0, f"no trigger was found for the change by switching off {_tried(search)}")
    untried = tuple(each.name for each in search.untried)
    return Diagnosis(triggers, tuple(each.id for each in listed), tuple(sentences), untried, of_change=triggers)


def hidden_faults(record: Record, old: KnownFaults, new: KnownFaults) -> Diagnosis:
    """Names the known faults that a user's case cannot show, because distbench switches their trigger off."""
    if not (record.own_file and record.exact and record.replicas > 1):
        return Diagnosis()
    reference, sentences, names = record.exact.reference, [], []
    hidden = {
        "LossScaleOptimizer": LOSS_SCALE_SEARCH in reference.neutralised and "an overflow is left to chance",
        _GENERATOR_INPUT: reference.from_generator
        and not _losses_from_generator(record)
        and "its generator is replayed as a dataset",
    }
    for trigger, why in hidden.items():
        for fault in new.with_trigger(trigger) if why else ():
            workaround = f" Workaround: {fault.workaround}" if fault.workaround else ""
            sentences.append(
                f"Known fault {fault.id} in {record.case}, since {why}: {fault.title} ({fault.range}).{workaround}"
            )
            if fault not in old.with_trigger(trigger):
                names.append(fault.name)
    return Diagnosis(hidden_faults=tuple(sentences), new_hidden_faults=tuple(names))


def _losses_from_generator(record: Record) -> list[Finding]:
    """The findings that examples were lost, if the real input is a Python generator."""
    if not (record.exact and record.exact.reference.from_generator):
        return []
    return [each for each in judge_real_input(record) if each.pattern == LOSES_EXAMPLES]


def naming_triggers(judgement: Judgement, search: TriggerSearch) -> dict[Finding, Finding]:
    """For each finding that has triggers, the same with them in its cause, in place of a hint that was only a guess."""
    return {
        each: replace(
            each, cause=f"{each.cause.removesuffix(f': {each.pattern}')}; triggered by {listing(map(as_code, names))}"
        )
        for each in root_findings(judgement)
        if (names := search.triggers_of([each]))
    }


def _switched_off(suspects: Suspects) -> str:
    return " and ".join(each.switched_off for each in suspects)


def _tried(search: TriggerSearch) -> str:
    return listing(as_code(each.off[0].name) for each in search.attempts if len(each.off) == 1)


def _unexplained_sentences(finding: Finding, record: Record, search: TriggerSearch) -> Iterator[str]:
    if search.attempts:
        yield f'no trigger was found for the finding "{finding.kind}" by switching off {_tried(search)}'
    own_code = record.coupling.own_code if record.coupling else ()
    if own_code:
        yield f"look at your own {listing(map(as_code, own_code))}, which cannot be switched off"
    has_own_step = {"train_step", "compute_loss", "loop_step"} & set(own_code)
    if has_own_step and finding.verdict is not Verdict.CRASHED and not backend_of(record.stack.name).runs_one_program:
        yield (
            "a strategy adds up the replicas' gradients, so a step must divide a mean loss by the number of replicas "
            "(`compute_loss` does), and must undo that for the loss that it reports"
        )


def _known_fault_sentences(fault: Fault, *, with_workaround: bool) -> Iterator[str]:
    yield f"known fault {fault.id}: {fault.title} ({fault.range}; {fault.outlook})"
    if fault.workaround and with_workaround:
        yield f"its tested workaround: {fault.workaround}"


def _harm(record: Record, judgement: Judgement) -> Iterator[str]:
    """Says whether one device fails too, and whether the trained model is worse than one device's."""
    trial = record.as_written or record.exact
    strategy = parse_strategy(record.strategy)
    if (
        record.own_file
        and strategy.law != Law.COUNTED
        and any(each.kind is Kind.NOT_EQUAL for each in judgement.faults)
    ):
        yield "the pairs come from your `must_equal()`, so first check that what it expects is right"
    if strategy.is_reference:
        yield "this happens on one device, without any strategy"
    elif all(each.kind is Kind.NOT_EQUAL or each.trigger for each in judgement.faults):
        return  # only the record of `single` can tell whether one device has these too
    elif strategy.law == Law.DENSE and strategy.kind == SINGLE and judgement.trained:
        yield "Keras gets the plain `fit` wrong, since sparse gradients must give the same updates as dense ones"
    elif strategy.law and not record.reference_failure:
        yield f"the reference is a plain `fit` on one device, which should give the same as one {Law(strategy.law).way}"
    elif failure := record.reference_failure:
        same = record.failure and record.failure.reason == failure.reason
        yield f"one device fails too, {'with the same error' if same else f'with {describe_failure(failure)}'}"
    elif not (trial and judgement.trained):
        yield "one device trains this model, so the failure needs the strategy"
    elif not trial.reference.run.finite or trial.reference.run.first_nan_step:
        yield "one device fails too: its results are not finite"
    else:
        figures, expected = trial.subject.on_one_device, trial.reference.run.on_one_device
        names = [name for name in (*accuracy_names(figures)[:1], "loss") if name in figures and name in expected]
        numbers = ", ".join(f"{name} {figures[name]:.4g} against {expected[name]:.4g}" for name in names)
        if judgement.has(Verdict.COLLAPSED):
            quality = "is materially worse"
        elif not names or any(each.kind is Kind.CHAOTIC_END for each in judgement.findings):
            quality = "may be worse"
        else:
            quality = "is not materially worse in this training"
        yield f"one device does not have this fault, and the trained model {quality}" + (
            f" ({numbers})" if names else ""
        )
