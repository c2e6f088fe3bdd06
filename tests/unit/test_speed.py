"""The statistics of paired timing and the order of sampling, on seeded, simulated step times."""

import math
import random
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from variants import pairing

from distbench.core.failures import Failure, FailureKind
from distbench.core.schema import Timing
from distbench.judge import thresholds as t
from distbench.judge.speed import Speed, paired, unpaired
from distbench.measure import pairing as sampling
from distbench.measure.timing import CaseOnStack, TimingFailed
from distbench.project.cases import Case
from distbench.store.store import Store

SECONDS = st.floats(1e-6, 100)
BLOCKS = st.lists(st.tuples(SECONDS, SECONDS), min_size=4, max_size=8)
PAIRS = st.lists(
    BLOCKS.map(lambda rounds: tuple(Timing(side, 0, 0) for side in zip(*rounds, strict=True))), min_size=1, max_size=4
)


@given(PAIRS, st.integers(1, 5000))
def test_the_interval_is_finite_symmetric_and_wider_in_a_larger_report(pairs, comparisons):
    speed, swapped = paired(pairs, comparisons), paired([pair[::-1] for pair in pairs], comparisons)
    assert 0 < speed.low < speed.ratio < speed.high < math.inf
    assert speed.low * swapped.high == pytest.approx(1)
    assert speed.high >= paired(pairs, 1).high
    assert len(pairs) > 1 or not speed.changed


@given(SECONDS, SECONDS)
def test_timings_taken_apart_decide_nothing(old, new):
    assert unpaired(old, new).change == "undecided"


class Machine:
    """Stands in for take_turns. A stack's name is its step time, and a pair costs four seconds."""

    def __init__(self, seed, bias=0.01):
        self.random, self.bias, self.now = random.Random(seed), bias, 0.0

    def take_turns(self, *sides, activities=()):
        self.now += 4
        load = [self.random.lognormvariate(0, 0.25) for _ in range(32)]
        return [self._process(float(side.server.installed.stack.name), load) for side in sides]

    def _process(self, seconds, load):
        own = seconds * self.random.lognormvariate(0, self.bias / math.sqrt(2))
        return Timing(tuple(own * each * self.random.lognormvariate(0, 0.07) for each in load), 1.0, 1)

    def sample(self, comparisons, seconds, **options):
        with mock.patch.multiple(sampling, take_turns=self.take_turns, clock_without_waiting=lambda: self.now):
            sampling.sample(comparisons, seconds, SimpleNamespace(begin=len), id, **options)
        return [comparison.speed for comparison in comparisons]


def comparisons_of(*ratios, **fields):
    def side(ratio, number):
        server = SimpleNamespace(installed=SimpleNamespace(stack=SimpleNamespace(name=str(ratio))))
        return CaseOnStack(server, Case(Path("/mine.py"), f"W{number}", "mirrored-2", "0"))

    fields = {"apart": unpaired(1, 1), "comparisons": len(ratios), **fields}
    return [
        sampling.SpeedComparison(side(1, number), side(ratio, number), **fields) for number, ratio in enumerate(ratios)
    ]


@pytest.mark.parametrize(
    ("ratio", "change", "least"),
    [(1.05, "slower", 0.8), (1.1, "slower", 0.95), (0.9, "faster", 0.95), (1, "same", 0.95)],
)
def test_a_change_is_found(ratio, change, least):
    found = [Machine(seed).sample(comparisons_of(ratio), 40)[0].change for seed in range(60)]
    assert found.count(change) >= least * len(found)


@pytest.mark.parametrize("bias", [0.01, 0.03])
def test_false_alarms_are_rare_over_a_whole_report(bias):
    reports = [Machine(seed, bias).sample(comparisons_of(*[1] * 10), math.inf) for seed in range(60)]
    assert sum(any(speed.changed for speed in report) for report in reports) <= t.FALSE_ALARM * len(reports)


def test_a_slowdown_that_could_still_block_is_sampled_on():
    assert not Speed(1.19, 1.02, 1.39, pairs=2).settled
    assert Speed(1.08, 1.02, 1.14, pairs=2).settled


def test_a_spent_budget_leaves_cases_undecided_but_never_one_that_looks_gross():
    machine, cases = Machine(0), comparisons_of(1, 1, 1, 2)
    cases[-1].apart = unpaired(1, 2)
    speeds = machine.sample(cases, 0)
    assert [speed.change for speed in speeds] == ["undecided"] * 3 + ["slower"]
    assert speeds[-1].over_budget
    assert machine.now == 4 * speeds[-1].pairs


def test_one_slowdown_is_enough_to_block():
    speeds = Machine(0).sample(comparisons_of(2, 2, 2, apart=unpaired(1, 2)), 0, one_slowdown_blocks=True)
    assert sorted(speed.pairs for speed in speeds) == [0, 0, 2]


def test_a_side_that_fails_ends_only_its_own_comparison():
    machine, cases = Machine(0), comparisons_of(1.5, 1.5)
    turns = machine.take_turns

    def failing(*sides, activities=()):
        if sides[0].case.workload == "W0":
            raise TimingFailed(sides[0], Failure(FailureKind.CRASHED, "timing", 1, "no"))
        return turns(*sides)

    machine.take_turns = failing
    assert [speed.change for speed in machine.sample(cases, 100)] == ["undecided", "slower"]
    assert cases[0].failed


def test_pairings_are_stored_and_a_damaged_one_is_named_and_kept(record, tmp_path):
    store = Store(tmp_path, "test")
    whole = store.put_pairing(pairing(record, "one device", "keras-3.10.0", 1.25))
    assert list(store.pairings()) == [whole]
    assert paired(whole.pairs, 1).ratio == pytest.approx(1.25)
    [path] = tmp_path.rglob("*.jsonl")
    text = path.read_text()
    for damaged in (
        text[:-40],
        text.replace("0.0102", "0", 1),
        text.replace(":1,", ":9,", 1),
        text.replace("0.0102,", "", 1),
    ):
        path.write_text(damaged)
        assert list(store.pairings()) == []
        assert str(path) in store.problems.pop()
    store.put_pairing(replace(whole, comparisons=2))
    assert path.with_suffix(".unreadable").exists()
