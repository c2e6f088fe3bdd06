"""Scripts and saved models on the host: their commands, their versions, where their last fit is, and `init`."""

import ast
import json
import shlex

import pytest
from helpers import ROOT, distbench
from hypothesis import given
from hypothesis import strategies as st

from distbench.core.errors import WorkloadError
from distbench.project.fit_calls import fit_may_follow, names_leading_to_fit
from distbench.project.notebooks import notebook_source
from distbench.project.programs import Program, saved_model, script_from
from distbench.project.survey import training_scripts

TRAINS = "import keras\nmodel = keras.Sequential()\nmodel.fit()\n"


def notebook(*cells):
    code = [{"cell_type": "code", "source": each.splitlines(keepends=True)} for each in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "model.fit("}, *code], "nbformat": 4})


@pytest.mark.parametrize(
    ("command", "file", "arguments", "name"),
    [
        ("train.py --rate 0.1 'a b'", "train.py", ("--rate", "0.1", "a b"), "train"),
        ("python3 -u ./train.py", "train.py", (), "train"),
        ("my script.py", "my script.py", (), "my script"),
        ("-m shop.learn -x", "src/shop/learn.py", ("-x",), "learn"),
        ("python -m shop", "src/shop/__main__.py", (), "shop"),
        ("book.ipynb", "book.ipynb", (), "book"),
    ],
)
def test_a_command_is_read_as_a_shell_would(tmp_path, write, command, file, arguments, name):
    write(dict.fromkeys(["train.py", "my script.py", "src/shop/learn.py"], TRAINS))
    write({"src/shop/__init__.py": "", "src/shop/__main__.py": "from . import learn", "book.ipynb": notebook(TRAINS)})
    program = script_from(command, tmp_path)
    assert (program.file, program.arguments, program.name) == (tmp_path / file, arguments, name)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "train.py").write_text(TRAINS)
    return folder


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8), max_size=4))
def test_any_quoted_arguments_arrive_unchanged(project, arguments):
    assert script_from(shlex.join(["train.py", *arguments]), project).arguments == tuple(arguments)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "name a script"),
        ("missing.py", "does not exist"),
        ("train.py 'open", "no closing quotation"),
        ("RATE=1 python train.py", "begins with a variable"),
        ("-m nothing", "there is no module nothing"),
        ("loop.py", "never calls `fit`.*distbench.Workload"),
        ("broken.py", "line 1: SyntaxError"),
        ("broken.ipynb", "not a Jupyter notebook"),
    ],
)
def test_a_bad_command_names_its_cause(tmp_path, write, command, message):
    write({"train.py": TRAINS, "loop.py": "for step in range(3): pass", "broken.py": "def", "broken.ipynb": "[1]"})
    with pytest.raises(WorkloadError, match=message):
        script_from(command, tmp_path)


def test_weights_alone_need_their_script(tmp_path, write):
    write({"prod.weights.h5": "", "train.py": TRAINS})
    with pytest.raises(WorkloadError, match="add the --script"):
        saved_model(tmp_path / "prod.weights.h5", None, [])
    assert saved_model(tmp_path / "prod.weights.h5", None, [script_from("train.py", tmp_path)]).name == "prod"


def test_the_version_follows_the_main_block_the_arguments_and_their_files(tmp_path, write):
    def version(command="train.py a.json"):
        return script_from(command, tmp_path).version("train", "method")

    write({"train.py": "if __name__ == '__main__':\n    model.fit(epochs=1)", "a.json": "1"})
    versions = [version(), version("train.py")]
    write({"train.py": "if __name__ == '__main__':  # a comment\n    model.fit(epochs=1)"})
    assert version() == versions[0]
    write({"a.json": "2"})
    versions.append(version())
    write({"train.py": "if __name__ == '__main__':\n    model.fit(epochs=2)"})
    assert len({*versions, version()}) == 4


@given(st.integers(1, 99))
def test_the_name_of_a_fit_gives_its_number_back(number):
    program = Program(ROOT / "fit.fit2.py", ROOT)
    assert program.number_of_fit(program.name_of_fit(number)) == number


def test_a_notebook_loses_only_what_is_not_python(tmp_path, write):
    cells = "!rm -rf logs\nif a:\n    %env A=1\n%time b = 1", "%%bash\nrm x", "%%time\nc = (2\n     % 3)", "files = !ls"
    write({"book.ipynb": notebook(*cells)})
    assert (
        ast.unparse(ast.parse(notebook_source(tmp_path / "book.ipynb")))
        == "pass\nif a:\n    pass\nb = 1\nc = 2 % 3\npass"
    )


@pytest.mark.parametrize(
    ("code", "follows"),
    [
        ("model.fit()\nhere()", False),
        ("here()\nmodel.fit()", True),
        ("for fold in folds:\n    model.fit()\n    here()", True),
        ("for fold in folds:\n    model.fit()\nhere()", False),
        ("def tune(): model.fit()\nhere()\ntune()", True),
        ("def tune(): model.fit()\ntune()\nhere()", False),
        ("model.fit()\nhere()\ndef unused(): model.fit()", False),
        ("history = model.fit()\nhere()\nplot(history)", False),
        ("def tune(): model.fit()\nstages = [tune]\nhere()\nstages[0]()", True),
        ("class Job:\n    def __init__(self): model.fit()\nhere()\nJob()", True),
        ("def main():\n    model.fit()\n    here()\nmain()", False),
        ("here(model.fit())", True),
    ],
)
def test_whether_a_fit_may_still_follow(code, follows):
    tree = ast.parse(code)
    [call] = (each for each in ast.walk(tree) if isinstance(each, ast.Call) and ast.unparse(each.func) == "here")
    assert fit_may_follow(tree, (call.lineno, call.col_offset), names_leading_to_fit([tree])) is follows


def test_only_what_trains_with_keras_counts_as_a_script(tmp_path, write):
    write({"zoo.py": TRAINS, "scale.py": "import sklearn\nscaler.fit()", "tests/test_it.py": TRAINS, "bad.py": "def"})
    write({"env/pyvenv.cfg": "", "env/lib/a.py": TRAINS, "src/shop/__init__.py": "", "a b.ipynb": notebook(TRAINS)})
    write(
        {
            "src/shop/net.py": "import keras\ndef learn(): m.fit()",
            "src/shop/train.py": "from .net import learn\nlearn()",
        }
    )
    assert training_scripts(tmp_path) == ["-m shop.train", "'a b.ipynb'", "zoo.py"]


def test_init_sets_an_existing_project_up_once(tmp_path, write):
    write({"train.py": TRAINS, "uv.lock": "", "requirements.txt": ""})
    (tmp_path / "pyproject.toml").write_bytes(b'[project]\r\nname = "shop"')
    assert "distbench check uv.lock latest" in distbench("init", cwd=tmp_path).stdout
    settings = b'[project]\r\nname = "shop"\r\n\r\n[tool.distbench]\r\nscripts = [\r\n    "train.py",\r\n]\r\n'
    assert (tmp_path / "pyproject.toml").read_bytes() == settings
    workflow = (tmp_path / ".github/workflows/distbench.yml").read_text()
    assert "paths: [uv.lock, pyproject.toml]" in workflow and "file: uv.lock" in workflow
    assert "already has [tool.distbench]" in distbench("init", cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "benchmarks").exists()


def test_the_workflow_that_init_writes_has_the_steps_of_our_own_gate():
    own, written = (
        (ROOT / each).read_text().splitlines() for each in (".github/workflows/gate.yml", "distbench/cli/gate.yml")
    )
    assert [each.split()[0] for each in own if each not in written] == ["#", "if:", "uses:"]
