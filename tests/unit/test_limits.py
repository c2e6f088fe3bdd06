"""Files that are damaged, too new, too large or too deep: each is named and kept, and the rest is used."""

import json
from dataclasses import replace

import pytest
from helpers import SOUND, distbench
from hypothesis import given
from hypothesis import strategies as st

from distbench.asv.export import export
from distbench.cluster.launch import from_tf_config
from distbench.cluster.session import placement
from distbench.cluster.slurm.resources import parse_minutes
from distbench.core.errors import ClusterError, NewerFormat
from distbench.project.cases import Case
from distbench.project.sources import MOST_SOURCE_BYTES
from distbench.stacks.catalogue import Catalogue
from distbench.store.folder import MOST_FILE_BYTES
from distbench.store.store import Store
from distbench.system.paths import builtin_dir


@pytest.fixture
def exported(record, tmp_path):
    """Call it to write asv's results of one record. It gives what was said."""
    Store(tmp_path / "results", "test").put(record)
    case = Case(builtin_dir() / "dense.py", record.workload, record.strategy, record.version)

    def run():
        said = []
        export(Catalogue().find(SOUND), [case], builtin_dir(), tmp_path / "results", {"machine": "test"}, said.append)
        return said

    run()
    return run


def test_odd_records_are_named_and_the_rest_is_published(exported, tmp_path):
    shelf = tmp_path / "results/test/records" / SOUND
    (shelf / "Deep.single.0.jsonl").write_text('{"format":1,"exact":' + "[" * 10**6)
    (shelf / "Later.single.0.jsonl").write_text('{"format":2}')
    with (shelf / "Large.single.0.jsonl").open("wb") as file:
        file.truncate(MOST_FILE_BYTES + 1)
    for name, text in {
        "cut": '{"commit_hash": "a',
        "list": "[]",
        "bare": '{"version": 2}',
        "later": '{"version": 3}',
    }.items():
        (tmp_path / f"results/test/{name}-x.json").write_text(text)
    done = distbench("publish", cwd=tmp_path)
    assert len(done.stderr.splitlines()) == 7
    for part in (
        "nested far deeper",
        "upgrade distbench",
        "limit of 32 MB",
        "cut-x",
        "list-x",
        "bare-x",
        "upgrade asv",
    ):
        assert part in done.stderr
    assert "records: 1," in done.stdout
    assert list(tmp_path.glob("public/asv/graphs/**/*track_severity.json"))


@pytest.mark.parametrize("pattern", ["test/*-*.json", "benchmarks.json"])
def test_a_damaged_file_of_asvs_is_kept_and_written_anew_but_a_newer_one_is_not(exported, tmp_path, pattern):
    [path] = (tmp_path / "results").glob(pattern)
    whole = path.read_text()
    for cut in (50, 60):
        path.write_text(whole[:cut])
        assert str(path) in exported()[0]
        assert path.read_text() == whole
    assert {each.read_text() for each in tmp_path.rglob("*.unreadable")} == {whole[:50], whole[:60]}
    path.write_text(later := json.dumps(json.loads(whole) | {"version": 3}))
    with pytest.raises(NewerFormat, match="upgrade asv"):
        exported()
    assert path.read_text() == later


def test_a_newer_record_is_never_replaced(record, tmp_path):
    store = Store(tmp_path, "test")
    store.put(record)
    [path] = tmp_path.rglob("*.jsonl")
    path.write_text('{"format":2}')
    with pytest.raises(NewerFormat, match="upgrade distbench"):
        store.put(replace(record, timing=None))
    assert path.read_text() == '{"format":2}'


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("model.py", "#" * (MOST_SOURCE_BYTES + 1), "limit of 5 MB"),
        ("model.py", "x = " + "+".join("1" * 300), "limit of 200 levels"),
        ("model.py", "x = " + "-" * 100_000 + "1", "limit of 200 levels"),
        ("pyproject.toml", "x = " + "[" * 100_000, "limit of 200 levels"),
        ("uv.lock", "x = " + "[" * 100_000, "limit of 200 levels"),
        ("environment.yml", "x: " + "[" * 100_000, "limit of 200 levels"),
    ],
    ids=lambda value: value[:16],
)
def test_a_file_past_a_limit_is_refused_before_any_install(own_cache, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    arguments = (SOUND, f"--workload={name}") if name == "model.py" else (name,)
    assert message in distbench("run", *arguments, cwd=tmp_path, status=2).stderr
    assert not (own_cache / "stacks").exists()


@pytest.mark.parametrize(
    ("arguments", "config", "message"),
    [
        (["--executor=launcher"], "", "needs TF_CONFIG"),
        (["--executor=launcher"], "{", "TF_CONFIG cannot be read"),
        (["--executor=launcher"], '{"cluster": {"worker": ["x"]}, "task": {"type": "worker"}}', "not HOST:PORT"),
        (["--partition=gpu"], "", "--partition needs --executor slurm"),
        (["--executor=slurm", "--time=soon"], "", "--time must be minutes"),
        (["--executor=slurm", "--sbatch=mem=1\nreboot"], "", "one of sbatch's long options"),
        (["--executor=slurm"], "", "sinfo is not on PATH"),
    ],
)
def test_bad_cluster_options_are_named(tmp_path, arguments, config, message):
    assert message in distbench("run", SOUND, *arguments, cwd=tmp_path, status=2, TF_CONFIG=config, PATH="").stderr


@given(st.integers(0, 3), st.integers(0, 23), st.integers(3, 59))
def test_a_time_is_read_as_sbatch_reads_it(days, hours, minutes):
    total = (days * 24 + hours) * 60 + minutes
    forms = [f"{days}-{hours}:{minutes}", f"{days}-{hours}:{minutes}:00", f"{days * 24 + hours}:{minutes}:00"]
    assert {parse_minutes(each) for each in [*forms, str(total), f"{total}:00"]} == {total}


@given(st.dictionaries(st.sampled_from(["chief", "worker", "ps"]), st.lists(st.text("ab:[]1", max_size=6), max_size=3)))
def test_any_cluster_gives_a_launch_or_a_clear_error(cluster):
    try:
        launch = from_tf_config(json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 0}}))
    except ClusterError as error:
        assert "TF_CONFIG" in str(error)
    else:
        assert launch.rank == len(cluster.get("chief", []))


@given(st.integers(1, 64), st.integers(1, 64))
def test_workers_spread_evenly_with_the_first_on_the_chief(workers, nodes):
    places = placement(workers, nodes)
    counts = [places.count(node) for node in range(min(workers, nodes))]
    assert (places[0], sum(counts)) == (0, workers)
    assert max(counts) - min(counts) <= 1
