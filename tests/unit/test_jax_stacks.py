"""Stacks on JAX: their names, ranges, requirements files, builds and place in asv. Nothing is installed."""

import pytest
from helpers import SOUND

from distbench.asv.repo import StackRepo
from distbench.backends import backend_of
from distbench.core.errors import StackError, WorkloadError
from distbench.core.schema import Commit
from distbench.core.stack_names import Stack, label, name_of, on_backend, order, parse_pins, track_of
from distbench.project.suite import Suite
from distbench.stacks import locks
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.finder import Finder
from distbench.stacks.install import extra_on
from distbench.stacks.offline import release_in_use

pytestmark = pytest.mark.usefixtures("no_backend_chosen")


@pytest.mark.parametrize(
    ("text", "name", "track", "short"),
    [
        ("Keras==3.16, JAX", "keras-3.16.0,jax", "keras,jax", "3.16.0"),
        ("jax==0.5.3,keras==3.9.2", "keras-3.9.2,jax", "keras,jax", "3.9.2"),
        ("jax==0.10.2,jax", "jax-0.10.2", "jax", "0.10.2"),
        ("keras==3.16.0,jax==0.10.2", "keras-3.16.0,jax-0.10.2", "keras on jax-0.10.2", "keras-3.16.0,jax-0.10.2"),
        ("keras@master-7+g0123456789,jax", "keras@master-7+g0123456789,jax", "keras@master,jax", "0123456789"),
        ("keras==3.16.0,tensorflow", "keras-3.16.0", "keras", "3.16.0"),
    ],
)
def test_a_name_gives_the_track_and_the_backend(text, name, track, short):
    assert name_of(parse_pins(text)) == name
    assert (track_of(name), label(name, track)) == (track, short)
    assert backend_of(name).name == ("jax" if "jax" in name else "tensorflow")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("keras==3.16.0,torch", "measures only Keras on TensorFlow and on JAX"),
        ("tensorflow==2.18.0,jax", "both TensorFlow and JAX"),
        ("tf-keras==2.18.0,jax", "runs only on TensorFlow"),
        ("jax==0.4.20", "too old"),
        ("keras-3.9.0,jax..keras-3.10.0,tensorflow", "on one backend"),
        ("tf-keras,jax", "is no track"),
    ],
)
def test_an_impossible_name_is_refused(text, message):
    with pytest.raises(StackError, match=message):
        Finder().select(text)


@pytest.mark.parametrize(
    "text", ["keras-3.9.1,jax..keras-3.10.0,jax", "keras==3.9.1,jax..3.10.0", "keras-3.9.1..keras-3.10.0,jax"]
)
def test_a_backend_at_either_end_holds_for_the_range(text):
    expected = ["keras-3.9.1,jax", "keras-3.9.2,jax", "keras-3.10.0,jax"]
    assert [each.name for each in Finder().select(text)] == expected
    repo = StackRepo("", "")
    assert [repo.get_name_from_hash(each) for each in reversed(repo.get_hashes_from_range(text))] == expected


def test_every_keras_release_is_on_jax_too_with_the_same_other_packages():
    catalogue = Catalogue()
    on_jax = catalogue.track("keras,jax")
    assert [each.keras for each in on_jax] == [each.keras for each in catalogue.track("keras")]
    pins = {pin for each in on_jax for pin in locks.other_pins(catalogue.lock(each), "jax")}
    assert len(pins) == len(set(map(locks.distribution_of, pins)))
    assert order(catalogue.track("tf-keras")[-1].name) < order(on_jax[0].name)


def test_a_commit_has_another_hash_on_jax_so_that_asv_keeps_both_results():
    stack = Stack("keras@master-7+gaaaaaaaaaa", "", "2.18.0", "", "keras@master", Commit("a" * 40), "keras")
    moved = on_backend(stack, "jax")
    assert (moved.track, moved.framework, moved.tensorflow) == ("keras@master,jax", "0.5.3", "")
    assert stack.hash == "a" * 40 != moved.hash
    assert on_backend(moved, "tensorflow") == stack


def test_asv_takes_names_on_the_backend_of_the_settings_and_branches_as_they_are(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    repo = StackRepo("", "")
    hashes = [*repo.get_hashes_from_range(f"{SOUND}^!"), repo.get_hash_from_name(f"{SOUND}^")]
    assert list(map(repo.get_name_from_hash, hashes)) == [f"{SOUND},jax", "keras-3.9.2,jax"]
    assert repo.get_hash_from_name("keras") == repo.get_branch_commits("keras")[0]


BOTH = "keras==3.10.0\njax==0.5.3\ntensorflow==2.18.0"


@pytest.mark.parametrize(
    ("pins", "suffix", "variable", "name", "note"),
    [
        ("keras==3.10.0\njax[cuda12]==0.5.3\njaxlib==0.5.3", "", "", "keras-3.10.0,jax", "JAX and no TensorFlow"),
        ("keras==3.10.0\njax[tpu]==0.6.0", "", "tensorflow", "jax-0.6.0", "JAX and no TensorFlow"),
        ("keras==3.10.0", "", "jax", "keras-3.10.0,jax", "set to 'jax' in the environment variable"),
        ("keras==3.10.0", ",jax", "", "keras-3.10.0,jax", "it names no JAX"),
        (BOTH, "", "", "keras-3.10.0", "it also has JAX, which requirements.txt,jax would test"),
        (BOTH, ",tensorflow", "jax", "keras-3.10.0", "TensorFlow 2.18.0"),
    ],
)
def test_a_files_backend_follows_from_its_pins_and_the_settings(
    tmp_path, write, monkeypatch, pins, suffix, variable, name, note
):
    write({"requirements.txt": pins})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERAS_BACKEND", variable)
    finder = Finder()
    assert finder.find(finder.qualified(f"requirements.txt{suffix}")).name == name
    assert note in finder.resolved[0]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("requirements.txt", "keras==3.16.0", "keras==3.16.0,jax"),
        ("requirements.txt", "keras==3.16.0,tensorflow", "keras==3.16.0,tensorflow"),
        ("keras==3.10.0,jax", "latest", "latest,jax"),
        ("keras==3.10.0,jax", "keras==3.10.0", "keras==3.10.0"),
        ("keras==3.10.0", "latest", "latest"),
    ],
)
def test_an_upgrade_from_a_project_on_jax_stays_on_jax(tmp_path, write, monkeypatch, old, new, expected):
    write({"requirements.txt": "keras==3.10.0\njax==0.5.3", "keras-home/keras.json": '{"backend": "tensorflow"}'})
    monkeypatch.chdir(tmp_path)
    assert Finder().qualified(new, after=old) == expected


def test_a_file_on_jax_keeps_its_tensorflow_as_the_cpu_build(tmp_path, write):
    write({"requirements.txt": BOTH})
    finder = Finder()
    stack = finder.find(f"{tmp_path}/requirements.txt,jax")
    assert track_of(stack.name) == "keras,jax, with own pins"
    assert [pin for pin in finder.lock(stack) if locks.is_tensorflow(locks.distribution_of(pin))] == [
        "tensorflow-cpu==2.18.0"
    ]
    assert release_in_use(f"{tmp_path}/requirements.txt,jax", []) == ("keras-3.10.0,jax", [])


def test_a_file_with_pytorch_alone_is_refused(tmp_path, write):
    write({"requirements.txt": "keras==3.10.0\ntorch==2.7.0"})
    with pytest.raises(StackError, match="it has PyTorch, but distbench measures only"):
        Finder().find(f"{tmp_path}/requirements.txt")


def test_tensorflow_is_added_on_jax_only_for_a_users_workload_that_imports_it(tmp_path, write):
    write({"data.py": "def data():\n    import tensorflow as tf", "plain.py": "import keras"})
    requires = Suite.of([tmp_path / "data.py"]).requires()
    assert (extra_on("jax", requires), extra_on("tensorflow", requires)) == (("tensorflow",), ())
    assert Suite.of([tmp_path / "plain.py"]).requires() == Suite.of([]).requires() == ()
    with pytest.raises(WorkloadError, match="the stack under test provides jax"):
        extra_on("jax", ("jax==0.6.0",))


@pytest.mark.parametrize(
    ("gpu", "tpu", "build"), [(False, "", "jax"), (True, "", "jax[cuda12]"), (False, "local", "jax[tpu]")]
)
def test_a_machine_gets_its_build_of_jax(monkeypatch, gpu, tpu, build):
    monkeypatch.setattr(locks, "installs_for_gpu", lambda: gpu)
    monkeypatch.setenv("DISTBENCH_TPU", tpu)
    assert locks.this_machine.__wrapped__("jax").framework("0.5.3") == f"{build}==0.5.3"


def test_the_cuda_build_resolves_with_the_plugin_of_its_own_release():
    target = locks.Target("3.11", "linux-x86_64", "jax[cuda12]")
    lock = locks.resolve("it", target, framework=target.framework("0.5.3"), keras="keras==3.10.0")
    assert {"jax-cuda12-plugin==0.5.3", "jaxlib==0.5.3"} <= set(lock)
