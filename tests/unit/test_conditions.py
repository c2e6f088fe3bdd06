"""An answer warns of a part only together with what its new fault needs, where that is known."""

import pytest

from distbench.core.findings import Finding, Judgement, Kind
from distbench.judge.conditions import narrowest_triggers

PARTS = ("Dense", "Adam", "Muon", "repeated tokens")
ADAM, MUON = "repeated tokens: Adam(beta_1=0.7): updates", "repeated tokens: Muon(): updates"


def unequal(trigger, *names, size=0.5):
    return Finding(Kind.NOT_EQUAL, "", size, figures=frozenset(names), trigger=trigger)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([], unequal("Dense", "Dense(units=3, lora_rank=2): output"), ["Dense and lora_rank"]),
        ([], unequal("Dense", "Dense(units=3, lora_rank=2): output", "Dense(units=3): output"), ["Dense"]),
        ([], unequal("Dense", "Dense(use_bias=False): output"), ["Dense"]),
        ([], unequal("repeated tokens", ADAM, MUON), ["repeated tokens and Adam", "repeated tokens and Muon"]),
        ([unequal("repeated tokens", ADAM)], unequal("repeated tokens", ADAM, MUON), ["repeated tokens and Muon"]),
        ([unequal("repeated tokens", ADAM, size=0.01)], unequal("repeated tokens", ADAM, MUON), ["repeated tokens"]),
        ([], Finding(Kind.CRASHED, "", trigger="Dense"), ["Dense"]),
        ([], unequal("", "Dense(lora_rank=2): output"), [""]),
    ],
)
def test_a_trigger_is_narrowed_only_if_every_newly_wrong_pair_has_a_condition(before, after, expected):
    old, new = Judgement(tuple(before), parts=PARTS), Judgement((after,), parts=PARTS)
    assert narrowest_triggers(after, old, new) == expected
