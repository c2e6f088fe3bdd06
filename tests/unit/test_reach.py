"""Which changes to a package can reach a program, given the code that the program really executed."""

import ast
import json
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scratch_history import commit, git

from distbench.core.executed_code import code_key, decode, encode
from distbench.measure.carrying.reach import Reach
from distbench.measure.carrying.usage import names_used_by
from distbench.project.cases import Case
from distbench.stacks.keras_source import Checkout, KerasSource, SourceFile, source_at, source_in

PACKAGE = {
    "__init__.py": """
from keras.layers import Dense, Unused, get
from keras import ops
from keras.version import __version__
from keras import aliases
""",
    "aliases.py": "from keras.ops import halve as double\n",
    "version.py": '__version__ = "3.0.0"\n',
    "ops.py": '''
import math

SCALE = 2
LIMIT = 5

def double(x, offset=0):
    """Doubles."""
    return SCALE * x + offset

def halve(x):
    return math.floor(x / LIMIT)

def by_name(x):
    return x
''',
    "layers.py": """
from keras import ops

def keras_export(name):
    return lambda cls: cls

def default_rate():
    return 1

RATE = default_rate()

class Base:
    def build(self):
        return RATE

class Between(Base):
    pass

@keras_export("keras.Dense")
class Dense(Between):
    def __call__(self, x):
        def inner():
            return getattr(ops, "by_name")(x)
        return ops.double(inner()) + self.build()

class Unused(Base):
    def __init__(self):
        self.units = 1

ALL = {"dense": Dense, "unused": Unused}

def get(name):
    return ALL[name]()
""",
    "other/__init__.py": "print('imported')\n",
    "other/list.txt": "one\n",
    "table.csv": "1\n",
}

# distbench's own __init__ needs NumPy, which the other Pythons lack, so an empty package stands in for it.
PROGRAM = """
import json, sys, threading, types
sys.path.insert(0, sys.argv[2])
sys.modules["distbench"] = types.ModuleType("distbench")
sys.modules["distbench"].__path__ = [sys.argv[3]]
from distbench.runtime.process.executed_code import executed_code, start_noting
start_noting()
import keras
if sys.argv[1] == "train":
    thread = threading.Thread(target=lambda: keras.get("dense")(1))
    thread.start()
    thread.join()
print(json.dumps(sorted(executed_code())))
"""
USED = frozenset({"get"})


def executed(folder, files, how, python=sys.executable):
    for name, text in files.items():
        (folder / "keras" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "keras" / name).write_text(text)
    command = [python, "-B", "-S", "-c", PROGRAM, how, folder, ROOT / "distbench"]
    return frozenset(json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1]))


def source_of(files):
    return KerasSource({name: SourceFile(text, text.encode) for name, text in files.items()})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return executed(tmp_path_factory.mktemp("package"), PACKAGE, "train")


def edited(name, old, new):
    assert old in PACKAGE.get(name, "")
    return PACKAGE | {name: PACKAGE.get(name, "").replace(old, new, 1)}


def change_in(files, trained, tmp_path, used=USED):
    """As the carrier does, it imports the new version only if what that runs has changed."""
    reach, source = Reach(source_of(PACKAGE), trained, used), source_of(files)
    if (found := reach.first_change_in(source)) or not reach.is_import_changed_in(source):
        return found
    return reach.first_change_in(source, executed(tmp_path, files, "import"))


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_exactly_the_executed_functions_are_noted_in_every_thread(version, tmp_path):
    python = shutil.which(f"python{version}")
    if not python or subprocess.run([python, "-c", ""], capture_output=True).returncode:
        pytest.skip(f"needs python{version}")
    functions = {
        "ops.py": ["double", "by_name"],
        "layers.py": ["keras_export", "default_rate", "Base.build", "Dense.__call__", "get"],
    }
    expected = {code_key(file, name) for file, names in functions.items() for name in names}
    expected |= {code_key(file) for file in ("__init__.py", "version.py", "ops.py", "layers.py", "aliases.py")}
    assert executed(tmp_path, PACKAGE, "train", python) == expected


REACHING = {
    "an executed function": ("ops.py", "SCALE * x", "SCALE + x", "double in ops.py"),
    "its default": ("ops.py", "offset=0", "offset=1", "double in ops.py"),
    "a nested function": ("layers.py", '"by_name")(x)', '"by_name")(-x)', "Dense.__call__ in layers.py"),
    "a function found by name": ("ops.py", "    return x\n", "    return -x\n", "by_name in ops.py"),
    "a constant": ("ops.py", "SCALE = 2", "SCALE = 3", "SCALE in ops.py"),
    "a function that runs on import": ("layers.py", "return 1", "return 2", "default_rate in layers.py"),
    "a registry": ("layers.py", '"dense": Dense', '"dense": Unused', "ALL in layers.py"),
    "a new override": (
        "layers.py",
        "    pass",
        "    def build(self):\n        return 0",
        "the methods of Between in layers.py",
    ),
    "a new class attribute": ("layers.py", "    pass", "    build = int", "Between in layers.py"),
    "a base class": ("layers.py", "Dense(Between)", "Dense(Unused)", "Dense in layers.py"),
    "a name that hides a builtin": ("layers.py", "ALL =", "getattr = max\nALL =", "getattr in layers.py"),
    "a patch at the top level": ("ops.py", "LIMIT = 5", "LIMIT = 5\nmath.pi = 3", "the top level of ops.py"),
    "a registering decorator": ("ops.py", "def halve", "@staticmethod\ndef halve", "the top level of ops.py"),
    "an export under a used name": (
        "layers.py",
        "class Unused",
        '@keras_export("keras.get")\nclass Other: pass\nclass Unused',
        "get in layers.py",
    ),
    "a newly imported module": (
        "ops.py",
        "import math",
        "import math\nfrom keras import other",
        "the top level of other/__init__.py",
    ),
    "a dropped import": ("__init__.py", "from keras.version import __version__\n", "", "the import of version.py"),
    "a data file": ("table.csv", "1", "2", "table.csv"),
    "a syntax error": ("ops.py", "def halve(x):", "def halve(x)", "a file that is not valid Python"),
}
HARMLESS = {
    "an unexecuted function": ("ops.py", "x / LIMIT", "x // LIMIT"),
    "a constant that only it uses": ("ops.py", "LIMIT = 5", "LIMIT = 6"),
    "a docstring": ("ops.py", "Doubles.", "Doubles x."),
    "a comment": ("ops.py", "SCALE * x + offset", "(SCALE * x) + offset  # twice"),
    "a new function": ("ops.py", "def halve", "def third(x):\n    return x / 3\n\ndef halve"),
    "a new exported class": (
        "layers.py",
        "class Unused",
        '@keras_export("keras.New")\nclass New(Base): pass\nclass Unused',
    ),
    "a method of a class without instances": (
        "layers.py",
        "units = 1",
        "units = 1\n    def build(self):\n        return 0",
    ),
    "an import from outside": ("layers.py", "from keras import ops", "import math\nfrom keras import ops"),
    "an import into a module that nothing names": ("aliases.py", "halve as", "by_name as"),
    "a dropped import of a module that others import": ("aliases.py", "from keras.ops import halve as double", ""),
    "the version": ("version.py", "3.0.0", "3.0.1"),
    "a module that is not imported": ("other/__init__.py", "imported", "loaded"),
    "its data file": ("other/list.txt", "one", "two"),
    "a new test": ("ops_test.py", "", "assert False\n"),
}


@pytest.mark.parametrize("name", REACHING)
def test_a_change_that_could_matter_is_named(name, trained, tmp_path):
    *edit, expected = REACHING[name]
    assert change_in(edited(*edit), trained, tmp_path).startswith(expected)


@pytest.mark.parametrize("name", HARMLESS)
def test_a_change_that_cannot_matter_is_passed_over(name, trained, tmp_path):
    assert change_in(edited(*HARMLESS[name]), trained, tmp_path) is None


@pytest.mark.parametrize(
    ("name", "used"),
    [
        ("the version", "__version__"),
        ("a new exported class", "dir"),
        ("an import into a module that nothing names", "aliases"),
    ],
)
def test_what_the_workload_itself_mentions_or_could_look_up_counts(name, used, trained, tmp_path):
    assert change_in(edited(*HARMLESS[name]), trained, tmp_path, USED | {used})


@pytest.mark.parametrize(
    ("statement", "reaches"),
    [
        ("from keras.aliases import double as twice", True),
        ("from keras.aliases import *", True),
        ("import keras.aliases as twice", True),
        ("from keras.aliases import other as twice", False),
    ],
)
def test_what_a_plain_module_imports_counts_only_for_code_that_can_get_it_there(statement, reaches, trained):
    before = edited("__init__.py", "from keras import aliases", statement)
    after = before | {"aliases.py": before["aliases.py"].replace("halve as", "by_name as")}
    found = Reach(source_of(before), trained, USED | {"twice"}).first_change_in(source_of(after))
    assert found == ("double in aliases.py" if reaches else None)


@pytest.mark.parametrize(("file", "reaches"), [("probes/optimizers.py", False), ("sweep/trained.py", True)])
def test_a_new_function_reaches_the_sweep_but_no_probe(file, reaches, trained, tmp_path):
    used = names_used_by(Case(ROOT / "benchmarks" / file, "Lion", "single", "1"))
    files = edited("ops.py", "def halve", "def never_heard_of(x):\n    return x\n\ndef halve")
    assert "Lion" in used
    assert bool(change_in(files, trained, tmp_path, used)) == reaches


def test_probes_look_up_only_literal_names_and_their_own():
    calls = (
        node
        for file in (ROOT / "benchmarks" / "probes").glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "needs")
    )
    computed = [ast.unparse(each) for each in calls if not isinstance(each.args[1], ast.Constant)]
    assert sorted(computed) == ["getattr(owner, name)", "needs(optimizers, type(self).__name__)"]


def test_a_new_import_that_could_fail_has_to_be_tried(trained):
    files = edited("ops.py", "import math", "import math, missing")
    assert Reach(source_of(PACKAGE), trained, USED).is_import_changed_in(source_of(files))


@given(st.sampled_from(["ops.py", "layers.py"]), st.integers(0, 40), st.text(st.characters(categories=["L", "N", "P"])))
def test_no_comment_reaches_a_case(trained, name, line, comment):
    lines = PACKAGE[name].splitlines()
    files = PACKAGE | {name: "\n".join([*lines[:line], f"#, {comment}", *lines[line:]])}
    reach = Reach(source_of(PACKAGE), trained, USED)
    assert (reach.first_change_in(source_of(files)), reach.is_import_changed_in(source_of(files))) == (None, False)


@given(st.frozensets(st.integers(0, 2**24 - 1)))
def test_executed_code_is_read_back_as_it_was_stored(keys):
    assert decode(encode(keys)) == keys


def test_a_checkout_follows_the_commits_and_keeps_no_stale_bytecode(tmp_path, write):
    repository, checkout = tmp_path / "clone", Checkout(tmp_path / "checkout")
    write({f"clone/keras/{name}": text for name, text in PACKAGE.items()} | {"clone/pyproject.toml": "[project]\n"})
    git(repository, "init", "--quiet")
    first = source_at(repository, commit(repository, "One"))
    shutil.rmtree(repository / "keras/other")
    write({"clone/keras/version.py": '__version__ = "3.0.1"\n', "clone/pyproject.toml": "[project]\n[tool.ruff]\n"})
    second = source_at(repository, commit(repository, "Two"))
    write({"clone/pyproject.toml": '[project]\ndependencies = ["rich"]\n'})
    assert first.packaging == second.packaging != source_at(repository, commit(repository, "Three")).packaging
    for source, version in [(first, "3.0.0"), (second, "3.0.1")]:
        checkout.move_to(repository, source)
        command = [sys.executable, "-E", "-c", "import keras; print(keras.__version__)"]
        assert subprocess.check_output(command, cwd=checkout.folder, text=True).strip() == version
        assert source_in(checkout.folder / "keras").differences(source) == []
    assert not (checkout.folder / "keras/other").exists()
