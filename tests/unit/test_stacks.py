import pytest
from helpers import SOUND, distbench
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from distbench.asv.repo import StackRepo
from distbench.core.errors import StackError
from distbench.core.stack_names import name_of, parse_pins
from distbench.stacks import index
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.finder import Finder
from distbench.stacks.install import cache_in_use

pytestmark = pytest.mark.usefixtures("own_cache")


def names(stacks):
    return [stack.name for stack in stacks]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("keras==3.8.0", "keras-3.8.0"),
        ("keras-3.8.0", "keras-3.8.0"),
        (" Keras == 3.8 ", "keras-3.8.0"),
        ("keras==3.8.0,tensorflow==2.18.0", "keras-3.8.0"),
        ("tensorflow-cpu==2.18, keras==3.8.0", "keras-3.8.0"),
        ("tensorflow==2.19.0", "tensorflow-2.19.0"),
        ("keras==3.9.0,tensorflow==2.19.0", "tensorflow-2.19.0"),
    ],
)
def test_spellings_of_a_stack(text, name):
    assert Finder().find(text).name == name


@given(st.integers(0, 99), st.integers(0, 99), st.integers(16, 99), st.sampled_from(["", "rc1", ".dev5"]))
def test_a_name_parses_back_to_itself(minor, patch, tensorflow, suffix):
    name = name_of({"keras": Version(f"3.{minor}.{patch}{suffix}"), "tensorflow": Version(f"2.{tensorflow}.0")})
    assert name_of(parse_pins(name)) == name


@given(st.lists(st.sampled_from(["keras", "tensorflow", "==", "-", ",", "3", ".", "!", "+", "/", " ", "v", "rc"])))
def test_any_text_gives_a_safe_name_or_a_stack_error(parts):
    try:
        name = name_of(parse_pins("".join(parts)))
    except StackError:
        return
    assert "/" not in name
    assert name_of(parse_pins(name)) == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("keras>=3.8", "is not a stack"),
        ("keras==latest", "is not a version"),
        ("keras==2.10.0", "too old.*nearest stack is tensorflow==2.12.1"),
        ("keras==2.15.0,tensorflow==2.18.0", "runs only on TensorFlow 2.15"),
        ("keras==3.8.0,tensorflow==2.15.1", "only the Keras 2 that it comes with"),
        ("keras==3.8.0,keras==3.9.0", "twice"),
        ("keras-3.10.0..keras-3.4.1", "backwards"),
        ("keras-3.4.1..tensorflow-2.19.0", "one track"),
    ],
)
def test_bad_stacks_and_ranges(text, message):
    with pytest.raises(StackError, match=message):
        Finder().select(text)


def test_a_range_holds_both_ends_in_version_order():
    finder = Finder()
    assert names(finder.select("keras-3.9.2..keras-3.11.0")) == ["keras-3.9.2", SOUND, "keras-3.11.0"]
    assert names(finder.select("keras==3.12.4..3.13.0")) == ["keras-3.12.4", "keras-3.13.0"]
    assert names(finder.select("keras==3.9.2,tensorflow==2.18.0..3.10.0")) == ["keras-3.9.2", SOUND]
    assert names(finder.select("..keras-3.0.1")) == ["keras-3.0.0", "keras-3.0.1"]


def test_asv_gets_ranges_newest_first_and_its_own_without_the_start():
    repo = StackRepo("distbench", "")
    first, middle, last = (repo.get_hash_from_name(name) for name in ("keras-3.9.1", "keras-3.9.2", SOUND))
    assert repo.get_hashes_from_range(f"keras-3.9.1..{SOUND}") == [last, middle, first]
    assert repo.get_hashes_from_range(repo.get_range_spec(first, last)) == [last, middle]
    assert repo.get_hashes_from_range(f"{last[:8]}^!") == [last]
    assert repo.get_hash_from_parent(last) == middle


def test_every_lock_is_plain_pins_of_its_stack():
    catalogue = Catalogue()
    for stack in catalogue.all():
        lock = catalogue.lock(stack)
        keras = "tf-keras" if stack.has_tf_keras else "keras"
        framework = "jax" if stack.backend == "jax" else "tensorflow-cpu"
        assert {f"{keras}=={stack.keras}", f"{framework}=={stack.framework}"} <= set(lock)
        assert any(pin.startswith("tensorflow") for pin in lock) == (stack.backend == "tensorflow")
        assert all(Version(pin.split("==")[1]) for pin in lock)
    assert len({stack.hash[:8] for stack in catalogue.all()}) == len(catalogue.all())


def test_the_index_comes_from_uvs_or_pips_settings(tmp_path, monkeypatch):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    (tmp_path / "pip.conf").write_text("[global]\nindex_url = http://127.0.0.1/pip%20a\n")
    assert index.configured_index() == "http://127.0.0.1/pip%20a"
    (tmp_path / "uv.toml").write_text('[[index]]\nurl = "http://127.0.0.1/uv"\ndefault = true\n')
    assert index.configured_index() == "http://127.0.0.1/uv"
    monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1/variable")
    assert index.configured_index() == "http://127.0.0.1/variable"


def test_an_unknown_version_is_exit_2_with_the_nearest(local_index, tmp_path):
    wheels = [f"keras-{version}-py3-none-any.whl" for version in ("3.97.0", "3.98.0", "3.100.0")]
    local_index("keras", *wheels, yanked=wheels[1:2])
    done = distbench("check", SOUND, "keras==3.99.0", cwd=tmp_path, status=2)
    assert "no keras 3.99.0; the nearest: 3.97.0, 3.100.0" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("arguments", [("check", SOUND, SOUND), ("run", SOUND)])
def test_a_failed_install_is_exit_2_and_leaves_no_stack(local_index, own_cache, tmp_path, arguments):
    done = distbench(*arguments, cwd=tmp_path, status=2)
    assert SOUND in done.stderr
    assert "not found in the package registry" in " ".join(done.stderr.split())
    assert done.stdout == ""
    assert not [path for path in own_cache.glob("stacks/*") if path.is_dir()]


def test_clean_frees_only_its_own_folders_and_not_under_a_run(own_cache, tmp_path):
    for name in ("stacks/a/file", "uv/file", "catalogue/locks/kept", "mine"):
        (own_cache / name).parent.mkdir(parents=True, exist_ok=True)
        (own_cache / name).write_bytes(b"x" * 1_000_000)
    with cache_in_use():
        assert "is using the cache" in distbench("clean", cwd=tmp_path, status=2).stderr
    assert "Freed 2 MB" in distbench("clean", cwd=tmp_path).stdout
    assert {path.name for path in own_cache.iterdir()} == {"catalogue", "mine", "in-use"}


def test_stacks_lists_both_tracks(tmp_path):
    rows = [line.split()[:4] for line in distbench("stacks", cwd=tmp_path).stdout.splitlines()]
    assert ["keras-3.4.1", "keras", "3.4.1", "2.18.0"] in rows
    assert ["tensorflow-2.16.1", "tensorflow", "3.0.5", "2.16.1"] in rows


@pytest.mark.parametrize("text", ["tensorflow==2.15.1", "keras==2.15.0", "keras==2.15.0,tensorflow==2.15.1"])
def test_an_early_tensorflow_has_its_own_keras_2(text):
    stack = Catalogue().find(text)
    assert (stack.name, stack.keras, stack.is_keras_2, stack.has_tf_keras) == (
        "tensorflow-2.15.1",
        "2.15.0",
        True,
        False,
    )
