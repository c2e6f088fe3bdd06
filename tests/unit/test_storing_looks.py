"""What the looks at a stack find is stored while they go on."""

import pytest

from distbench.measure.carrying import carrier


def test_an_interrupted_look_has_stored_all_but_its_last_seconds(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(carrier.time, "monotonic", lambda: clock[0])

    def looks():
        for case, seconds in zip("abcdef", [0, 20, 20, 5, 40, 5], strict=True):
            clock[0] += seconds
            yield case, None if case == "e" else "an anchor that holds"
        raise KeyboardInterrupt

    stored = []
    with pytest.raises(KeyboardInterrupt):
        for batch in carrier._in_batches(looks()):
            stored.append("".join(batch))
    assert stored == ["abc", "d"]
