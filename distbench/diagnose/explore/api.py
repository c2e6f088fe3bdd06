"""Turns the members of the sweep of Keras's API into features. Only the stack can list them."""

from collections.abc import Iterator
from dataclasses import replace

from distbench.core.errors import StackError
from distbench.diagnose.explore import options
from distbench.diagnose.explore.calls import keywords
from distbench.diagnose.explore.features import SEQUENCE, Feature, Slot, Targets
from distbench.measure.server import StackServer
from distbench.runtime.protocol import Job
from distbench.runtime.tasks import ApiMember, ListMembers
from distbench.system.paths import builtin_dir
from distbench.system.sharing import shared_turn

_SLOTS = {
    "losses": Slot.LOSS,
    "metrics": Slot.METRIC,
    "optimizers": Slot.OPTIMIZER,
    "schedules": Slot.SCHEDULE,
    "regularizers": Slot.REGULARIZER,
    "constraints": Slot.CONSTRAINT,
    "callbacks": Slot.CALLBACK,
    "layers": Slot.LAYER,
}

# The forms of targets that suit each kind that the sweep names. The other kinds need a model of their own.
_TARGETS = {
    "real": (Targets.REAL, Targets.ONE_HOT, Targets.BINARY, Targets.POSITIVE),
    "positive": (Targets.POSITIVE,),
    "signs": (Targets.BINARY,),
    "binary": (Targets.ONE_HOT, Targets.BINARY),
    "one-hot": (Targets.ONE_HOT,),
    "distributions": (Targets.ONE_HOT,),
    "labels": (Targets.LABELS,),
}

# With these arguments, a metric takes predicted classes, and a layer needs a fixed batch size.
_UNSUITABLE = ("from_sorted_ids=True", "sparse_y_pred=True", "stateful=True")

# A loss or a metric with one of these arguments takes only one row of outputs for each example.
_ONE_ROW = {"axis", "average", "class_aggregation", "multi_label"}

_LOGITS = "a loss that takes logits"


def features_of(server: StackServer) -> list[Feature]:
    """All that a candidate on this stack can be made of."""
    with shared_turn():
        reply = server.run(Job(ListMembers(), builtin_dir() / "sweep" / "members.py"))
    if reply.failure:
        raise StackError(f"Keras's API cannot be listed on {server.installed.stack.name}: {reply.failure.reason}")
    from_api = [feature for member in reply.result for feature in as_feature(member)]
    return [*from_api, *options.options_on(server.installed.backend.name)]


def as_feature(member: ApiMember) -> Iterator[Feature]:
    """Yields the member's feature, unless no candidate can hold it."""
    if member.name == options.LOSS_SCALING.name or any(each in member.source for each in _UNSUITABLE):
        return
    feature = Feature(member.name, _SLOTS[member.family], member.source, from_api=True)
    if feature.slot is Slot.LAYER:
        yield from _layer(feature, member)
    elif feature.slot in (Slot.LOSS, Slot.METRIC):
        yield from _loss_or_metric(feature, member)
    elif feature.slot is Slot.OPTIMIZER and "learning_rate" not in feature.words:  # it wraps other optimizers
        yield replace(feature, excludes=(Slot.SCHEDULE.any, Slot.OPTIMIZER_OPTION.any, Slot.CALLBACK.any))
    elif feature.slot is Slot.SCHEDULE:
        yield replace(feature, also=("LearningRateSchedule",), excludes=("LearningRateScheduler", "ReduceLROnPlateau"))
    elif feature.slot is Slot.REGULARIZER:
        yield replace(feature, also=("kernel_regularizer",))
    elif feature.slot is Slot.CONSTRAINT:
        yield replace(feature, also=("kernel_constraint",), excludes=("lora_rank",))
    else:
        yield replace(feature, needs=("use_ema",) if member.takes == "use_ema" else ())


def _layer(feature: Feature, member: ApiMember) -> Iterator[Feature]:
    assert isinstance(member.takes, tuple)
    # Random draws are switched off in order to compare, so they would only add the costly trainings as written.
    if not member.call or member.is_random:
        return
    feature = replace(feature, call=member.call, takes=member.takes, gives=member.gives)
    if len(member.takes) == 1:
        yield replace(feature, slot=Slot.INPUT, also=(options.EMBEDDING.name,))
    elif member.takes == SEQUENCE and member.gives[:-1] == SEQUENCE[:-1]:
        yield feature
    else:
        yield replace(feature, excludes=(options.STEP_TARGETS.name,))


def _loss_or_metric(feature: Feature, member: ApiMember) -> Iterator[Feature]:
    if not (targets := _TARGETS.get(str(member.takes))):
        return
    arguments = keywords(member.source)
    takes_logits = "from_logits" in arguments
    excludes = [options.STEP_TARGETS.name] if _ONE_ROW.intersection(arguments) or "R2" in member.name else []
    if not takes_logits and member.takes != "real" and "Accuracy" not in member.name:
        excludes.append(_LOGITS)
    if "IoU" in member.name:  # it takes a weight for each output, and not one for each example
        excludes.append(options.WEIGHTED_METRICS.name)
    also = (_LOGITS,) if takes_logits and feature.slot is Slot.LOSS else ()
    yield replace(feature, also=also, excludes=tuple(excludes), targets=targets)
