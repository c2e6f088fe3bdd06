"""Gives each fault a title that names its trigger and its symptom."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from distbench.core.findings import Finding, Kind, Verdict
from distbench.core.laws import Law
from distbench.judge.backends import BACKEND_TITLES, DEFAULT_BACKEND
from distbench.judge.faults.model import Fault

_SYMPTOMS = {
    Kind.REPLICAS_APART: "replicas disagree with each other",
    Kind.WRONG_UPDATES: "updates differ from one device's",
    Kind.WRONG_FIGURES: "the reported loss or metrics are wrong",
    Kind.WRONG_OUTPUTS: "a trained model's outputs are wrong",
    Kind.NOT_A_NUMBER: "the reported loss or metrics are NaN or infinite",
    Kind.WORSE_MODEL: "the trained model is materially worse",
    Kind.WEIGHTS_NOT_FINITE: "the trained weights are not finite",
    Kind.HUNG: "training hangs",
    Kind.NOT_SHARDED: "variables are not sharded as the layout asks",
    Kind.NOT_EQUAL: "a result is not what it must equal",
    Kind.LEAK: "memory keeps growing",
    Kind.WRONG_INPUT: "examples of the real input are lost or repeated",
    Kind.STATE_LOST: "variables do not come back from a checkpoint as they were saved",
}

# What a law's run is compared with is the plain run, and not one device.
_SYMPTOMS_OF_LAWS = {
    Kind.WRONG_UPDATES: "updates differ from a plain `fit`'s",
    Kind.OTHER_STEPS: "training takes another number of steps than a plain `fit`",
    Kind.OTHER_LEARNING_RATE: "the learning rate differs from a plain `fit`'s",
    Kind.MOVED_BETWEEN_STEPS: "the weights leave a plain `fit`'s between two epochs",
}

_SYMPTOMS_BY_PATTERN = {
    (Kind.NOT_SHARDED, "slots"): "the optimizer's slots are not sharded as their weights are",
    (Kind.NOT_SHARDED, "weights"): "weights are not sharded as the layout asks",
    (Kind.NOT_SHARDED, "unmatched key"): "a key of the layout matches no variable, so it shards nothing",
    (Kind.REPLICAS_APART, "unseeded"): "processes start from different weights unless a seed is set",
}

# A title names this many triggers, and counts the rest.
_MOST_TRIGGERS = 4


def symptom(finding: Finding, law: str = "") -> str:
    """What a finding's fault does, as a clause without figures. `law` is that of the case which shows it."""
    if law == Law.DENSE and finding.verdict in (Verdict.DRIFTED, Verdict.COLLAPSED):
        return "updates are not those that the same gradients give when they are dense"
    if law == Law.COUNTED and finding.kind is Kind.NOT_EQUAL:
        return "steps, examples or hooks are miscounted"
    if law and (of_law := _SYMPTOMS_OF_LAWS.get(finding.kind)):
        return of_law
    if known := _SYMPTOMS_BY_PATTERN.get((finding.kind, finding.pattern)):
        return known
    if finding.kind is Kind.CRASHED:
        error, colon, _ = finding.pattern.partition(":")
        return f"training crashes with {error}" if colon and error.isidentifier() else "training crashes"
    if finding.kind is Kind.NOT_EQUAL and finding.trigger and (subject := _subject_of_pair(finding)):
        return f"the result is wrong for {subject}"
    if finding.kind is Kind.WRONG_UPDATES and finding.pattern:
        return finding.pattern
    if finding.kind is Kind.WRONG_FIGURES and not finding.pattern:
        return "evaluation reports a wrong loss or metrics"
    return _SYMPTOMS.get(finding.kind, f"training differs from one device's ({finding.kind})")


def _subject_of_pair(finding: Finding) -> str:
    """What a part's failing pair compares, if it is named like "Huber(delta=0.3): the loss, against its formula"."""
    name = max((each for each in finding.figures if finding.cause.startswith(each)), key=len, default="")
    _, colon, subject = name.rpartition(": ")
    return subject.partition(", against ")[0] if colon else ""


def naming_backend(title: str, backend: str) -> str:
    """Opens a title with its backend, unless that is the default one."""
    return title if backend == DEFAULT_BACKEND else f"On {BACKEND_TITLES[backend]}, {title[0].lower()}{title[1:]}"


def as_code(feature: str) -> str:
    """Puts backticks around a feature, unless it is a phrase."""
    return feature if " " in feature else f"`{feature}`"


def trigger_name(feature_sets: Sequence[tuple[str, ...]]) -> str:
    """Names a trigger after the features that all its cases share, or else after the first feature of each."""
    shared = [each for each in feature_sets[0] if all(each in other for other in feature_sets)]
    names = [as_code(each) for each in shared or dict.fromkeys(each[0] for each in feature_sets)]
    if len(names) > _MOST_TRIGGERS:
        names[_MOST_TRIGGERS - 1 :] = [f"{len(names) - _MOST_TRIGGERS + 1} more"]
    return f" {'and' if shared else 'or'} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def with_distinct_titles(faults: list[Fault]) -> list[Fault]:
    """Tells entries with the same title apart by their ranges, or else by their ids."""
    for attribute in ("range", "id"):
        counts = Counter(each.title for each in faults)
        faults = [
            replace(each, title=f"{each.title} ({getattr(each, attribute)})") if counts[each.title] > 1 else each
            for each in faults
        ]
    return faults
