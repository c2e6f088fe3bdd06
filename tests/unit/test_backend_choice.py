"""The backend follows from what the user chose, wherever they chose it, and any but TensorFlow and JAX is refused."""

import subprocess
import sys

import pytest
from helpers import ROOT, SOUND, command, distbench

from distbench.backends import backend_of, require_backend
from distbench.core.errors import WorkloadError
from distbench.project.backend_choice import backend_variables, chosen_backend
from distbench.stacks.finder import Finder
from distbench.stacks.needed import Needs
from distbench.store.store import Store

pytestmark = pytest.mark.usefixtures("no_backend_chosen")

SETS_JAX = "import os\nos.environ['KERAS_BACKEND'] = 'jax'\n"
SETS_TENSORFLOW = SETS_JAX.replace("jax", "tensorflow")
SETS_TORCH = SETS_JAX.replace("jax", "torch")
DEFAULTS_TO_JAX = "import os\nos.environ.setdefault('KERAS_BACKEND', 'jax')\n"
TORCH_IN_CONFIG = {"keras-home/keras.json": '{"backend": "torch"}'}


@pytest.mark.parametrize(
    ("variable", "files", "expected"),
    [
        (None, {}, None),
        ("jax", {}, "jax in the environment variable KERAS_BACKEND"),
        (None, TORCH_IN_CONFIG, "torch in keras-home/keras.json"),
        ("", TORCH_IN_CONFIG, "torch in keras-home/keras.json"),
        ("tensorflow", TORCH_IN_CONFIG, "tensorflow in the environment variable KERAS_BACKEND"),
        (None, {"keras-home/keras.json": "{broken"}, None),
        (None, {"keras-home/keras.json": "[]"}, None),
        ("tensorflow", {"w.py": SETS_JAX}, "jax in w.py, line 2"),
        ("jax", {"w.py": SETS_TENSORFLOW + "import keras"}, "tensorflow in w.py, line 2"),
        (None, TORCH_IN_CONFIG | {"w.py": "import keras\n" + SETS_TENSORFLOW}, "torch in keras-home/keras.json"),
        (None, TORCH_IN_CONFIG | {"w.py": DEFAULTS_TO_JAX}, "jax in w.py, line 2"),
        ("tensorflow", {"w.py": DEFAULTS_TO_JAX}, "tensorflow in the environment variable KERAS_BACKEND"),
        (None, {"w.py": "from os import environ\nenviron.update(KERAS_BACKEND='jax')"}, "jax in w.py, line 2"),
        (None, {"w.py": "os.environ.update({'KERAS_BACKEND': 'jax'})"}, "jax in w.py, line 1"),
        (None, {"w.py": "import keras\nkeras.config.set_backend('jax')"}, "jax in w.py, line 2"),
        (
            None,
            {"w.py": "from a.b import c", "src/a/__init__.py": SETS_JAX, "src/a/b.py": ""},
            "jax in src/a/__init__.py, line 2",
        ),
        (None, {"w.py": "if __name__ == '__main__':\n    os.environ['KERAS_BACKEND'] = 'jax'"}, None),
    ],
)
def test_the_choice_follows_the_rules_of_keras(tmp_path, write, monkeypatch, variable, files, expected):
    write({"w.py": ""} | files)
    if variable is not None:
        monkeypatch.setenv("KERAS_BACKEND", variable)
    choice = chosen_backend(tmp_path / "w.py")
    assert (choice and f"{choice.name} in {choice.place}".replace(f"{tmp_path}/", "")) == expected


def test_keras_json_is_found_in_the_home_folder(tmp_path, write, monkeypatch):
    write({".keras/keras.json": '{"backend": "jax"}'})
    monkeypatch.delenv("KERAS_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert chosen_backend().name == "jax"


@pytest.mark.parametrize(
    "arguments",
    [("run", SOUND), ("bisect", SOUND, "keras-3.8.0", "--case=DenseSGD"), ("repro", SOUND, "DenseSGD")],
    ids=lambda arguments: arguments[0],
)
def test_a_command_that_trains_refuses_before_any_install(own_cache, tmp_path, write, arguments):
    write(TORCH_IN_CONFIG)
    message = distbench(*arguments, cwd=tmp_path, status=2).stderr
    assert f"'torch' in {tmp_path}/keras-home/keras.json, but distbench measures only the TensorFlow" in message
    assert "KERAS_BACKEND=tensorflow, which wins over that file" in message
    assert not (own_cache / "stacks").exists()


def test_asv_refuses_before_any_install(own_cache, tmp_path, write):
    write({"asv.conf.json": (ROOT / "asv.conf.json").read_text(), "benchmarks/__init__.py": SETS_TORCH})
    command("asv", "machine", "--yes", cwd=tmp_path, HOME=str(tmp_path))
    done = command("asv", "run", f"{SOUND}^!", cwd=tmp_path, status=1, HOME=str(tmp_path))
    assert "measures only the TensorFlow" in " ".join((done.stdout + done.stderr).split())
    assert not (own_cache / "stacks").exists()


def test_a_command_that_trains_nothing_does_not_refuse(tmp_path, record):
    Store(tmp_path / "results", "test").put(record)
    assert record.case in distbench("show", cwd=tmp_path, KERAS_BACKEND="jax").stdout


GUARDED = """
import os, runpy
from distbench.core.errors import WorkloadError
from distbench.runtime.backend_guard import BackendGuard
guard = BackendGuard()
try:
    runpy.run_path("w.py", {"os": os, "NAME": "KERAS_BACKEND"})
    guard.check()
except WorkloadError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("variable", "code", "place"),
    [
        ("tensorflow", "def model():\n    os.environ[NAME] = 'jax'\nmodel()", "w.py, line 2"),
        ("tensorflow", "os.putenv(NAME, 'jax')", "w.py, line 1"),
        ("tensorflow", "os.environ |= {NAME: 'jax'}", "w.py, line 1"),
        ("tensorflow", "try: os.environ[NAME] = 'jax'\nexcept Exception: pass", "w.py, line 1"),
        (None, "os.environ.setdefault(NAME, 'jax')", "w.py, line 1"),
        (None, "os.environ[NAME] = os.getenv(NAME, 'jax')", "w.py, line 1"),
        (None, "if NAME not in os.environ: os.environ[NAME] = 'jax'", "w.py, line 1"),
        (None, "os.environ['KERAS_HOME'] = 'other'", "other/keras.json"),
        ("tensorflow", "os.environ.setdefault(NAME, 'jax')", None),
        (None, "assert os.environ.setdefault('KERAS_BACKEND', 'jax')", "w.py, line 1"),
        (None, "os.environ.setdefault('KERAS_BACKEND', 'jax')", None),  # The host reads it, and a name overrules it.
        (None, "os.environ[NAME] = 'tensorflow'; os.environ.setdefault(NAME, 'jax')", None),
        (None, "assert os.environ[NAME] == os.environ.copy()[NAME] == 'tensorflow'", None),
    ],
)
def test_in_a_stack_a_choice_is_noticed_as_it_is_made(tmp_path, write, monkeypatch, variable, code, place):
    write({"w.py": code, "other/keras.json": '{"backend": "jax"}'})
    if variable:
        monkeypatch.setenv("KERAS_BACKEND", variable)
    for name, value in backend_variables("tensorflow").items():
        monkeypatch.setenv(name, value)
    message = subprocess.check_output([sys.executable, "-c", GUARDED], cwd=tmp_path, text=True)
    assert message.partition(", but")[0] == (f"the Keras backend is set to 'jax' in {place}" if place else "")


@pytest.mark.parametrize(
    "files", [{"keras-home/keras.json": '{"backend": "jax"}'}, {"w.py": SETS_JAX}, {"w.py": DEFAULTS_TO_JAX}]
)
def test_a_setting_moves_only_the_names_that_give_no_backend(tmp_path, write, files):
    write({"w.py": ""} | files)
    finder = Finder(needs=Needs(files=(tmp_path / "w.py",)))
    expected = {
        "keras==3.10.0": ["keras-3.10.0,jax"],
        "keras-3.9.2..3.10.0": ["keras-3.9.2,jax", "keras-3.10.0,jax"],
        "keras==3.10.0,tensorflow": ["keras-3.10.0"],
        "keras==3.10.0,tensorflow==2.18.0": ["keras-3.10.0"],
        "tf-keras-2.18.0": ["tf-keras-2.18.0"],
        "tensorflow-2.19.0..2.19.1": ["tensorflow-2.19.0", "tensorflow-2.19.1"],
        "jax==0.6.0": ["jax-0.6.0"],
    }
    assert {text: [each.name for each in finder.select(finder.qualified(text))] for text in expected} == expected
    assert "is taken as keras==3.10.0,jax, since the Keras backend is set to 'jax' in" in finder.resolved[0]
    assert finder.find("keras-3.10.0").backend == "tensorflow"


def test_a_name_wins_over_any_setting_but_the_workloads_own_assignment(tmp_path, write):
    write(TORCH_IN_CONFIG | {"default.py": DEFAULTS_TO_JAX, "sets.py": SETS_JAX, "other.py": SETS_TENSORFLOW})
    assert Finder().qualified("keras==3.10.0,jax") == "keras==3.10.0,jax"
    require_backend([tmp_path / "default.py"], backend_of(SOUND))
    with pytest.raises(WorkloadError, match=r"sets\.py, line 2, but this stack runs Keras on TensorFlow"):
        require_backend([tmp_path / "sets.py"], backend_of(SOUND))
    with pytest.raises(WorkloadError, match="a stack has one backend"):
        require_backend([tmp_path / "sets.py", tmp_path / "other.py"], backend_of("jax"))
