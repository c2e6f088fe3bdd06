"""Taking turns on a machine, between threads as between commands: each has its own hold of the kernel's locks."""

import threading
import time

from distbench.system.sharing import exclusive_turn, shared_turn
from distbench.system.threads import in_background


def test_timing_gets_its_turn_among_trainings_that_overlap_and_has_the_machine_alone(own_cache):
    training, done = [], threading.Event()

    def lane():
        while not done.is_set():
            with shared_turn():
                training.append(1)
                time.sleep(0.02)
                training.pop()

    def timing():
        seen = []
        for _ in range(5):
            time.sleep(0.03)
            with exclusive_turn(), shared_turn():  # a stack may have to be imported again meanwhile
                seen += training
                time.sleep(0.03)
                seen += training
        return seen

    lanes = [in_background(lane) for _ in range(3)]
    try:
        assert in_background(timing).result(timeout=60) == []
    finally:
        done.set()
    assert [each.result(timeout=60) for each in lanes] == [None] * 3
