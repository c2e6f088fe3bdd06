"""Which side of a change on one device is right, from variations of one real record."""

from dataclasses import replace

import pytest
from tables import RELEASES, table_from
from variants import on, plain, with_parts, with_reference

from distbench.core.laws import Law
from distbench.core.schema import Equality, Output
from distbench.judge import sides
from distbench.judge.faults.listing import list_faults
from distbench.judge.outcome import outcome
from distbench.judge.sides import Dispute, Ruling, Side


def scaled(run, factor):
    epochs = tuple(replace(each, figures={"loss": factor * each.figures["loss"]}) for each in run.epochs)
    return replace(run, epochs=epochs, evaluated={"loss": factor * run.evaluated["loss"]})


def stepping(record, factor):
    """On one device, the weights move this many times as far, and the losses are that much higher."""
    reference = record.exact.reference
    marks = tuple(replace(each, projection=tuple(factor * x for x in each.projection)) for each in reference.marks)
    twins = tuple(scaled(each, factor) for each in reference.twins)
    return with_reference(record, marks=marks, run=scaled(reference.run, factor), twins=twins)


@pytest.fixture
def trained(variants):
    return lambda factor, stack="keras-3.9.0", **fields: outcome(
        on(stepping(plain(variants["ok"]), factor), stack, **fields)
    )


@pytest.fixture
def dispute(trained):
    return Dispute(trained(1, "keras-3.1.0"), trained(2, "keras-3.2.0"))


def right(dispute, *testimonies):
    return Ruling(dispute, tuple(each for some in testimonies for each in some)).right


@pytest.mark.parametrize(
    ("witnesses", "side"),
    [
        ([(1, None)], "old"),
        ([(2, None)], "new"),
        ([(1.5, None)], None),
        ([(1, Side.OLD), (1, Side.NEW)], "old"),
        ([(2, Side.OLD), (2, Side.NEW)], "new"),
        ([(1, Side.OLD), (2, Side.NEW)], None),
        ([(2, Side.OLD), (1, Side.NEW)], None),
        ([(3, Side.OLD), (1, Side.NEW)], None),
        ([(2, Side.NEW)], None),
        ([(1, Side.NEW)], "old"),
    ],
)
def test_a_third_stack_counts_only_if_it_is_independent_and_agrees_with_one_side(dispute, trained, witnesses, side):
    heard = [(trained(factor), shared) for factor, shared in witnesses]
    assert right(dispute, sides.by_other_stacks(dispute, heard)) == side


def test_witnesses_that_contradict_each_other_decide_nothing(dispute, trained):
    heard = [each for factor in (1, 2) for each in sides.by_other_stacks(dispute, [(trained(factor), None)])]
    ruling = Ruling(dispute, tuple(heard))
    assert ruling.right is None
    assert "contradict each other" in ruling.evidence


def test_a_witness_that_crashes_is_named(dispute, variants):
    [testimony] = sides.by_other_stacks(dispute, [(outcome(on(variants["crashed"], sides.KERAS_2)), None)])
    assert (testimony.side, testimony.text) == (None, "tf-keras-2.18.0 cannot run the workload (crashed)")


def test_no_stack_decides_between_initial_weights_or_between_inputs(variants, trained):
    other_input = outcome(with_reference(stepping(plain(variants["ok"]), 2), data_digest="other"))
    assert sides.obstacle(Dispute(trained(1), outcome(plain(variants["moved"]))))
    assert Dispute(trained(1), other_input).side_of(trained(1)) is None
    assert sides.obstacle(Dispute(trained(1), trained(2))) is None


@pytest.mark.parametrize(
    ("old", "new", "side"),
    [
        ({"a": 1}, {"a": 0}, "new"),
        ({"a": 1}, {"a": 1}, None),
        ({"a": 1}, {}, None),
        ({"a": 1, "b": 0}, {"a": 0, "b": 1}, None),
    ],
)
def test_a_pair_counts_if_it_holds_on_one_side_only(trained, old, new, side):
    ends = (
        trained(factor, equalities=tuple(Equality(*each) for each in gaps.items()))
        for factor, gaps in ((1, old), (2, new))
    )
    dispute = Dispute(*ends)
    assert right(dispute, sides.by_pairs(dispute)) == side


def under_law(record, law, factor):
    return outcome(
        replace(record, strategy=f"single+{law}", exact=replace(record.exact, run=scaled(record.exact.run, factor)))
    )


@pytest.mark.parametrize(("factor", "side"), [(1, "old"), (2, None), (1.3, None)])
def test_a_broken_law_counts_only_if_its_run_gives_the_other_sides_results(dispute, variants, factor, side):
    kept = outcome(replace(variants["skipped"], strategy="single+dense"))
    broken = variants["drifted"]
    broken = replace(broken, exact=replace(broken.exact, run=replace(broken.exact.reference.run)))
    runs = {Side.OLD: kept, Side.NEW: under_law(broken, "dense", factor)}
    assert right(dispute, sides.by_law(dispute, Law.DENSE, runs, loads_model=False)) == side


def test_reload_explains_only_the_outputs_of_a_workload_that_loads_a_model(dispute, trained, variants):
    in_outputs = Dispute(*(trained(1, outputs=(Output("loss", (), (each,), 0, (), 0),)) for each in (1.0, 2.0)))
    runs = {
        side: outcome(replace(variants[name], strategy="single+reload"))
        for side, name in zip(Side, ("drifted", "ok"), strict=True)
    }
    found = [
        right(each, sides.by_law(each, Law.RELOAD, runs, loads_model=loads))
        for each, loads in ((in_outputs, True), (in_outputs, False), (dispute, True))
    ]
    assert found == ["new", None, None]


@pytest.mark.parametrize(("share", "side"), [(0.02, "old"), (0.4, None)])
def test_only_a_model_that_hardly_learns_is_clearly_worse(variants, trained, share, side):
    record = stepping(plain(variants["ok"]), 2)
    reference = record.exact.reference
    figures = {
        name: start + share * (reference.run.on_one_device[name] - start) for name, start in reference.untrained.items()
    }
    worse = with_reference(record, run=replace(reference.run, on_one_device=figures), twins=())
    dispute = Dispute(trained(1), outcome(worse))
    assert right(dispute, sides.by_quality(dispute)) == side


def test_a_stored_change_with_a_right_side_becomes_a_fault_at_the_same_address(variants):
    good, bad = (stepping(plain(variants["ok"]), factor) for factor in (1, 2))
    lines = {"GlobalClipNorm/single": [good, bad, bad, good]}
    [change] = list_faults(table_from(variants, lines)).entries
    assert change.is_change
    assert "nothing decides which side is right: JAX has no results" in change.evidence

    [shared] = list_faults(table_from(variants, lines, on_jax=lines)).entries[:1]
    assert shared.is_change

    table = table_from(variants, lines, on_jax={"GlobalClipNorm/single": [good] * 4})
    faults = list_faults(table)
    [fault] = faults.entries
    assert (fault.id, fault.verdict) == (change.id, "drifted")
    assert (fault.range, fault.outlook) == ("keras 3.1.0 to 3.2.0", "fixed in keras-3.3.0")
    cells = table.histories[0].cases["GlobalClipNorm/single"]
    assert [stack for stack, cell in cells.items() if faults.of(cell.outcome)] == RELEASES[1:3]

    releases = {Side.OLD: RELEASES[2], Side.NEW: RELEASES[5]}
    assert [each.side for each in sides.by_listed_faults([fault], releases, ["global_clipnorm"])] == ["new"]
    assert list(sides.by_listed_faults([fault], releases, ["Adam"])) == []

    of_parts = replace(fault, triggers=("A", "B", "C"), parts=("A", "B", "C"), alternatives=(("A",), ("B", "C")))
    speaks = {used: bool(list(sides.by_listed_faults([of_parts], releases, list(used)))) for used in ("A", "B", "BC")}
    assert speaks == {"A": True, "B": False, "BC": True}


def test_a_stored_change_that_a_pair_explains_is_folded_into_that_fault(variants):
    single = plain(variants["ok"])
    line = [with_parts(single, values={"Huber": 2.0}), with_parts(single)]
    [change] = list_faults(table_from(variants, {"Swept/single": line})).entries
    line[0] = with_parts(single, unequal=["Huber"], values={"Huber": 2.0})
    [fault] = list_faults(table_from(variants, {"Swept/single": line})).entries
    assert (fault.verdict, fault.also_known_as) == ("misreported", (change.id,))
