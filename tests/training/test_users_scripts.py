"""Checks scripts and saved models as a user does, on real releases."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, SOUND, SOUND_JAX, checked, command, distbench, kinds

from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import install

pytestmark = pytest.mark.slow

NET = """
import numpy as np
from tensorflow import keras

def learn():
    x = np.random.normal(size=(4000, 4)).astype("float32")
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD({rate}=0.01), "mse")
    model.fit(x, x.sum(axis=1), batch_size=8, epochs=50)
"""


def contents(folder):
    return {each: each.is_file() and each.read_bytes() for each in folder.rglob("*")}


def verdicts(cases, side="new"):
    return {name: case[side]["verdict"] for name, case in cases.items()}


def package_with(write, rate):
    write({"pyproject.toml": "", "src/shop/__init__.py": "", "src/shop/net.py": NET.format(rate=rate)})
    write({"src/shop/train.py": "from .net import learn\nlearn()"})


def test_a_script_changes_no_file_loads_once_and_never_publishes(tmp_path, write):
    shutil.copy(ROOT / "tests/scripts/hazardous.py", tmp_path / "train.py")
    write(dict.fromkeys(["logs/old.txt", "precious.txt", "best.keras", "config.json", "log.csv"], "precious"))
    before = contents(tmp_path)
    done = distbench("check", SOUND, SOUND, "--script=train.py --rows 64", "--format=json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert {each["case"]: each["new"]["verdict"] for each in report["cases"]} == {
        f"{name}/{strategy}": "ok" for name in ("train", "train.fit2") for strategy in ("single", "mirrored-2")
    }
    assert contents(tmp_path) == before
    log = Path(re.search(r"output is in (\S+)", done.stderr)[1]).read_text()
    assert (log.count("LOADING THE DATA"), log.count("PUBLISHING")) == (1, 0)
    assert any("does after its `fit`" in each for each in report["not_tested"])


def test_a_module_is_nan_on_a_bad_release_and_its_repro_shows_that(tmp_path, write):
    package_with(write, "learning_rate")
    options = "--script=-m shop.train", "--no-workarounds", "--output=report"
    distbench("repro", "keras==3.8.0", "train/mirrored-2", *options, cwd=tmp_path)
    assert "not a number" in (tmp_path / "report/repro.py").read_text()
    assert (tmp_path / "report/src/shop/net.py").is_file()


def test_a_script_that_only_keras_2_runs_is_no_go_at_its_line(tmp_path, write):
    package_with(write, "lr")
    options = "--script=-m shop.train", "--steps=5", "--strategy=single", "--trigger-seconds=0"
    _, cases = checked("tensorflow==2.15.1", SOUND, *options, cwd=tmp_path, status=1)
    assert (verdicts(cases, "old"), verdicts(cases)) == ({"train/single": "ok"}, {"train/single": "crashed"})
    assert "at net.py:8 in learn" in cases["train/single"]["new"]["cause"]


def test_a_notebook_with_its_own_distribution_trains_on_jax(tmp_path, write):
    cells = [
        "!pip install keras\nimport jax, keras, numpy as np",
        "keras.distribution.set_distribution(keras.distribution.DataParallel())",
        "x = np.random.normal(size=(64, 4))\nmodel = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])",
        "model.compile(keras.optimizers.SGD(0.01 * jax.device_count()), 'mse')\n%time model.fit(x, x[:, 0], 8)",
    ]
    write({"book.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": each} for each in cells]})})
    _, cases = checked(SOUND_JAX, SOUND_JAX, "--script=book.ipynb", cwd=tmp_path, status=0)
    assert verdicts(cases) == {"book/single": "ok", "book/mirrored-2": "ok"}


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("if False: model.fit()", "ends without calling `fit`.*distbench.Workload"),
        (
            "import argparse\np = argparse.ArgumentParser()\np.add_argument('rows')\np.parse_args().fit()",
            "required: rows",
        ),
        ("import subprocess\nsubprocess.run(['false'], check=True).fit()", "a shell command .* may change no file"),
        ("import absent\nabsent.fit()", "No module named 'absent'.*--requires"),
    ],
)
def test_a_script_that_reaches_no_fit_says_why(tmp_path, write, code, message):
    write({"train.py": code})
    assert re.search(message, distbench("verify", SOUND_JAX, "--script=train.py", cwd=tmp_path, status=2).stderr)


SAVES = """
import keras, numpy as np
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("adam", "mean_squared_error")
x = np.random.normal(size=(64, 4))
model.fit(x, x[:, 0], batch_size=8)
model.save("prod.keras")
model.save_weights("prod.weights.h5")
np.savez("batch.npz", x=x, y=x[:, 0])
np.savez("narrow.npz", x=x[:, :3], y=x[:, 0])
keras.Sequential([keras.Input((4,)), keras.layers.Lambda(lambda x: x)]).save("unsafe.h5")
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, catalogue = tmp_path_factory.mktemp("saved"), Catalogue()
    stack = catalogue.find(SOUND_JAX)
    (folder / "train.py").write_text(SAVES)
    command(
        install(stack, catalogue.lock(stack)).python, "train.py", cwd=folder, KERAS_BACKEND="jax", JAX_PLATFORMS="cpu"
    )
    return folder


@pytest.mark.parametrize(
    "options",
    [
        ["--model=prod.keras"],
        ["--model=prod.keras", "--data=batch.npz"],
        ["--model=prod.weights.h5", "--script=train.py", "--case=prod/*"],
    ],
)
def test_a_saved_model_resumes(saved, options):
    _, cases = checked(SOUND_JAX, SOUND_JAX, *options, cwd=saved, status=0)
    assert [(name, kinds(case["new"])) for name, case in cases.items()] == [("prod/single", set())]


def test_a_saved_models_code_is_never_loaded(saved):
    assert "safe mode" in distbench("verify", SOUND_JAX, "--model=unsafe.h5", cwd=saved, status=2).stderr


def test_examples_that_do_not_fit_the_model_are_no_fault_of_the_release(saved):
    done = distbench("verify", SOUND_JAX, "--model=prod.keras", "--data=narrow.npz", cwd=saved, status=2)
    assert "does not take the input in narrow.npz, which is x of shape (64, 3)" in done.stdout
