"""Variations of one real record, for testing the rules that come after measuring."""

import datetime
import hashlib
from dataclasses import replace

from distbench.core.carried import CarriedResult, CarriedResults
from distbench.core.failures import Failure, FailureKind
from distbench.core.observations import Growth, Round
from distbench.core.schema import Commit, Equality, Misplacement, Output, Pairing, Timing, Trial

MARKUP = "<img src=x> @team **bold** [a](b)"


def with_gaps(record, factor, from_step=1):
    """The record with its restarted steps' gaps scaled, and nothing wrong before `from_step`."""

    def scale(step):
        times = factor if step.step >= from_step else 0
        overall, *worst = (replace(each, gap=each.gap * times) for each in (step.overall, *step.worst))
        return replace(step, overall=overall, worst=tuple(worst))

    steps = tuple(map(scale, record.exact.steps))
    return replace(record, exact=replace(record.exact, steps=steps, rechecks=steps))


def failed(record, kind, reason=MARKUP, detail=""):
    return replace(
        record, exact=None, as_written=None, timing=None, failure=Failure(FailureKind(kind), "fit", 1, reason, detail)
    )


def with_reference(record, **fields):
    return replace(record, exact=replace(record.exact, reference=replace(record.exact.reference, **fields)))


def moved(record, share):
    """On one device, the weights start this share away."""
    return with_reference(record, initial=tuple((1 + share) * value for value in record.exact.reference.initial))


def evaluating(record, **figures):
    run = record.exact.run
    return replace(record, exact=replace(record.exact, run=replace(run, evaluated=run.evaluated | figures)))


def misplaced(record, **fields):
    """One variable is not sharded. It is a weight, unless `fields` say otherwise."""
    lost = Misplacement(**{"key": "kernel", "variable": "dense/kernel", "asked": (4, 2), "found": (4, 4), **fields})
    return replace(record, exact=replace(record.exact, run=replace(record.exact.run, misplaced=(lost,))))


def timed(record, seconds):
    return replace(record, timing=replace(record.timing, step_seconds=(seconds,)))


def pairing(record, old, new, ratio, pairs=2):
    """As if the record's case had been timed in pairs on those stacks, with a little noise."""
    blocks = (0.0100, 0.0102, 0.0101, 0.0099) * 4
    pair = Timing(blocks, 1.0, 10**8), Timing(tuple(ratio * each for each in sorted(blocks)), 1.0, 10**8)
    return Pairing(record.workload, record.strategy, record.version, old, new, record.measured_at, 1, (pair,) * pairs)


def collapsed(record):
    run = replace(
        record.exact.run, on_one_device={"loss": 9.0, "accuracy": 0.1}, evaluated={"loss": 9.0, "accuracy": 0.1}
    )
    return replace(record, exact=replace(record.exact, run=run), as_written=None)


def on(record, stack, **fields):
    return replace(record, stack=replace(record.stack, name=stack), **fields)


def variants_of(record):
    ok = with_gaps(record, 0)
    return {
        "ok": ok,
        "drifted": record,
        "drifted more": with_gaps(record, 30),
        "drifted late": with_gaps(record, 1, from_step=28),
        "collapsed": collapsed(record),
        "misreported": evaluating(ok, loss=5.0),
        "misreported twice": evaluating(ok, loss=5.0, accuracy=0.0),
        "nan": evaluating(ok, loss=float("nan")),
        "moved a little": moved(ok, 6e-4),
        "moved": moved(ok, 12e-4),
        "inconclusive": replace(record, exact=None, as_written=None),
        **{kind: failed(record, kind) for kind in ("crashed", "hung", "skipped")},
        "leak": replace(ok, growth=(Growth(Round.EPOCH, 8e6),)),
    }


def plain(record):
    """The record as the case `single` would have it."""
    return replace(record, strategy="single", exact=Trial(record.exact.reference), as_written=None, devices=None)


def with_parts(record, parts=("Huber", "Dice", "Adam"), unequal=(), crashing=(), values=None):
    """A record without findings, given parts. Each has a pair and an array, whose value is 1 unless `values` has it."""
    pairs = [
        Equality(f"{each}(a=1)", 0.5, "1", "2") if each in unequal else Equality(f"{each}(a=1)", 0) for each in parts
    ]
    arrays = [Output(f"{each}(a=1)", (1,), ((values or {}).get(each, 1.0),), 0.0, (1,), 0.0) for each in parts]
    whole = replace(record, parts=parts, equalities=tuple(pairs), outputs=tuple(arrays))
    if not crashing:
        return whole
    culprits = [replace(failed(record, "crashed", f"ValueError: {each}"), parts=(each,)) for each in crashing]
    return replace(failed(record, "crashed"), parts=parts, culprits=tuple(culprits))


def sweep_lines(ok):
    """A workload with parts on four releases, beside ordinary training on six.

    Huber's pair fails on the first two, Dice comes with the second and crashes there under a strategy, and Adam's array
    changes with the fourth.
    """

    def line(record, crashing=()):
        return [
            with_parts(record, ("Huber", "Adam"), unequal=["Huber"]),
            with_parts(record, unequal=["Huber"], crashing=crashing),
            with_parts(record),
            with_parts(record, values={"Adam": 2.0}),
        ]

    return {
        "DenseSGD": [ok] * 6,
        "Swept/single": line(plain(ok)),
        "Swept/mirrored-2": line(ok, crashing=["Dice"]),
        "Swept/single+reload": line(replace(ok, strategy="single+reload")),
    }


def commit_stack(number):
    """The name and the commit of a made-up stack on Keras's main line."""
    digest, parent = (hashlib.sha1(b"%d" % each).hexdigest() for each in (number, number - 1))
    date = (datetime.date(2024, 1, 1) + datetime.timedelta(days=number // 3)).isoformat()
    return f"keras@master-{number}+g{digest[:10]}", Commit(digest, f"Change {number} {MARKUP}", date, parent)


def on_commit(record, number):
    name, commit = commit_stack(number)
    return replace(record, stack=replace(record.stack, name=name, keras_commit=commit))


def carried_to(number, source, *, repeated=False):
    name, commit = commit_stack(number)
    result = CarriedResult(source.workload, source.strategy, source.version, source.stack.name, repeated)
    return CarriedResults(name, "3.99.0", commit, "2026-01-01", (result,))
