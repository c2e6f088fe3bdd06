import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import DATA, ROOT, distbench
from hypothesis import given
from hypothesis import strategies as st
from variants import on

from distbench.core.errors import RecordError
from distbench.core.schema import Timing
from distbench.judge.verdict import judge
from distbench.store.scrub import scrub_text
from distbench.store.serialization import dumps, loads
from distbench.store.store import Store, machines

TEXT = (DATA / "format-1.jsonl").read_text()


def cut_to(stored, value):
    """`value` without the optional fields that `stored` lacks."""
    if isinstance(stored, dict):
        return {key: cut_to(stored[key], value[key]) for key in stored}
    return [cut_to(*pair) for pair in zip(stored, value, strict=True)] if isinstance(stored, list) else value


def test_format_1_opens_whole(record):
    assert cut_to(json.loads(TEXT), json.loads(dumps(record))) == json.loads(TEXT)
    assert judge(record).cause == "from step 1, updates are 1.01x the reference's"


@given(st.floats(width=32))
def test_any_number_survives_as_strict_json(number):
    text = dumps(replace(loads(TEXT), timing=Timing((number,), 0.0, 1)))
    json.loads(text, parse_constant=pytest.fail)
    assert loads(text).timing.step_seconds[0] == pytest.approx(number, rel=1e-6, nan_ok=True, abs=0)


@given(st.integers(0, len(TEXT) - 2))
def test_a_cut_off_record_is_refused(length):
    with pytest.raises(RecordError):
        loads(TEXT[:length])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2}', "upgrade distbench"),
        ("[]", "no format version"),
        ('{"format": 1}', "workload"),
        (TEXT.replace('"batch_size":16', '"batch_size":0'), "no epochs, twins or examples"),
        (TEXT.replace('"mirrored-2"', '"warp-9"'), "warp-9"),
        (TEXT.replace('"keras-3.10.0"', '"mine"'), "mine"),
    ],
)
def test_unreadable_records_say_why(text, message):
    with pytest.raises(RecordError, match=message):
        loads(text)


def test_a_write_that_fails_leaves_the_old_record(record, tmp_path, monkeypatch):
    store = Store(tmp_path, "test")
    store.put(record)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        store.put(replace(record, timing=None))
    assert store.all() == [record]
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 1


def test_show_names_a_damaged_file_and_uses_the_rest(record, tmp_path):
    store = Store(tmp_path / "results", "test")
    store.put(record)
    (store.folder / record.stack.name / "Cut.single.0.jsonl").write_text(TEXT[:100])
    done = distbench("show", cwd=tmp_path)
    assert "Cut.single.0.jsonl cannot be read" in done.stderr
    assert "drifted" in done.stdout


def test_the_committed_results_open_whole_and_stay_small():
    for machine in machines(ROOT / "results"):
        store = Store(ROOT / "results", machine)
        assert [*store.all(), *store.pairings(), *store.bisections()]
        assert store.problems == []
    assert sum(path.stat().st_size for path in (ROOT / "results").rglob("*")) < 40e6


def test_show_has_the_results_of_every_machine(record, tmp_path):
    for machine, stacks in {"few": ["keras-3.8.0"], "many": ["keras-3.8.0", "keras-3.9.0"]}.items():
        for stack in stacks:
            Store(tmp_path / "results", machine).put(on(record, stack))
    done = distbench("show", cwd=tmp_path)
    assert "These are the results of few and many" in done.stdout
    assert "3.9.0" in done.stdout


def test_show_without_results_says_how_to_get_some(tmp_path):
    assert "distbench run" in distbench("show", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ('File "/home/ann lee/env/site-packages/keras/src/a.py", line 3', 'File "keras/src/a.py", line 3'),
        ('File "/srv/my project/train.py", line 3', 'File "train.py", line 3'),
        ("No such file: '/data/private/x.npy'", "No such file: 'x.npy'"),
        ("cannot open /home/ann lee/models/a.keras now", "cannot open models/a.keras now"),
        ("under /home/ann lee", "under ."),
        ("\x1b[1mbold\x1b[0m\x07", "bold"),
    ],
)
def test_local_paths_are_removed(text, clean):
    assert scrub_text(text, [Path("/home/ann lee"), Path("/")]) == clean


@pytest.mark.parametrize(
    "text",
    [
        "/job:localhost/replica:0/task:0/device:CPU:0",
        "sequential/dense/kernel",
        "https://example.org/a/b",
        "<b>1/2</b>",
    ],
)
def test_what_only_looks_like_a_path_stays(text):
    assert scrub_text(text, [Path("/home/ann")]) == text
