"""A workload's version follows what can change its results, and nothing else."""

import ast
import json
import subprocess
import sys

import pytest
from helpers import DATA, ROOT
from hypothesis import given
from hypothesis import strategies as st
from uv import find_uv_bin

from distbench.project.canonical import canonical
from distbench.project.first_release import first_release_versions
from distbench.project.versions import workload_version

FILES = {
    "mine.py": """
import keras
import patches
import whole
from distbench import Workload
from helpers.sizes import WIDTH
from starred import *

DATA = "data.csv"
RATE = 0.1
keras.utils.set_random_seed(1)

def network():
    from lazy import DEPTH
    return WIDTH, DEPTH, whole.pick("first"), STAR

@keras.saving.register_keras_serializable()
def by_name():
    return "registered"

class Plugin(keras.layers.Layer):
    size = 3

class _Base(Workload):
    batch_size = 8

class Mine(_Base):
    strategies = ["mirrored-2"]

    def model(self):
        return network(), RATE, Checkpoint("best.keras")

    def data(self):
        return read_csv(DATA)

def only_for_other():
    return read_csv("other.csv")

class Other(Mine):
    epochs = 2

    def data(self):
        return only_for_other()
""",
    "helpers/__init__.py": "print('on import')\n",
    "helpers/sizes.py": "WIDTH = 4\nUNUSED = 5\n",
    "lazy.py": "DEPTH = 2\n",
    "patches.py": "def patch():\n    return 'patched'\n\npatch()\n",
    "starred.py": "STAR = 6\n",
    "whole.py": "def first():\n    return 7\n",
    "data.csv": "1",
    "other.csv": "1",
}

ANOTHER_WORKLOAD = """
import numpy as np
from helpers.sizes import UNUSED

SIZES = list(range(3))

def new_helper(size=1):
    return np.ones(size * UNUSED)

class Added(_Base):
    strategies = [f"mirrored-{count}" for count in range(2, 4)]
    fit_options = dict(shuffle=False)

    @staticmethod
    def data():
        return new_helper(), SIZES

if __name__ == "__main__":
    print(Added())
"""


def version(folder, files=FILES, workload="Mine", method="method"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return workload_version(folder / "mine.py", workload, method)


def edited(name, old, new, files=FILES):
    assert old in files[name]
    return files | {name: files[name].replace(old, new, 1)}


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("mine.py", "RATE = 0.1", "RATE = 0.2"),
        ("mine.py", "batch_size = 8", "batch_size = 9"),
        ("mine.py", "batch_size = 8", "batch_size = 8.0"),
        ("mine.py", "set_random_seed(1)", "set_random_seed(2)"),
        ("mine.py", '"registered"', '"changed"'),
        ("mine.py", "size = 3", "size = 4"),
        ("mine.py", "import keras", "import tf_keras as keras"),
        ("mine.py", "import keras", "import keras, tensorflow_text"),
        ("mine.py", "RATE = 0.1", "RATE = 0.1\nRATE *= 2"),
        ("mine.py", "epochs = 2", "epochs = 2\n    _Base.batch_size = 1"),
        ("mine.py", "epochs = 2", "policy = keras.mixed_precision.set_global_policy('mixed_float16')"),
        ("helpers/sizes.py", "WIDTH = 4", "WIDTH = 5"),
        ("helpers/__init__.py", "on import", "at once"),
        ("lazy.py", "2", "3"),
        ("patches.py", "'patched'", "'broken'"),
        ("starred.py", "6", "7"),
        ("whole.py", "7", "8"),
        ("data.csv", "1", "22"),
    ],
)
def test_it_changes_with_whatever_the_workload_may_use(tmp_path, name, old, new):
    assert version(tmp_path) != version(tmp_path, edited(name, old, new))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("mine.py", "class Other", f"{ANOTHER_WORKLOAD}\nclass Other"),
        ("mine.py", "class Mine", f"{ANOTHER_WORKLOAD}\nclass Mine"),
        ("mine.py", "import WIDTH", "import UNUSED, WIDTH\nclass Wide(Workload):\n    width = UNUSED"),
        ("mine.py", "epochs = 2", "epochs = 3"),
        ("mine.py", "batch_size = 8", '"""Described."""\n    batch_size = 8  # commented'),
        ("mine.py", "batch_size = 8", "batch_size = 8\n    features = ['Dense']\n    description = 'A net.'"),
        ("mine.py", '["mirrored-2"]', "['mirrored-2', 'mirrored-4']\n    tier = 'full'"),
        ("mine.py", "RATE = 0.1", "RATE = (\n    1e-1\n)"),
        ("helpers/sizes.py", "UNUSED = 5", "UNUSED = 6\ndef more():\n    pass"),
        ("other.csv", "1", "22"),
    ],
)
def test_it_stays_when_other_workloads_or_descriptions_change(tmp_path, name, old, new):
    assert version(tmp_path) == version(tmp_path, edited(name, old, new))


def test_it_stays_when_the_file_is_saved_or_placed_differently_or_training_writes_a_file(tmp_path):
    saved = {"mine.py": "\ufeff" + FILES["mine.py"].replace("\n", "\r\n"), "best.keras": "written by training"}
    assert version(tmp_path / "here") == version(tmp_path / "there", FILES | saved)


def test_it_changes_with_the_method_and_is_each_workloads_own(tmp_path):
    assert len({version(tmp_path), version(tmp_path, method="other"), version(tmp_path, workload="Other")}) == 3


@pytest.mark.parametrize(
    ("reader", "old", "new"),
    [
        ("globals()[name]", '"other.csv"', '"third.csv"'),
        ("_Base.__subclasses__()", "epochs = 2", "epochs = 3"),
        ("self.features", "batch_size = 8", "batch_size = 8\n    features = ['age']"),
        ("getattr(self, 'strategies')", '"mirrored-2"', '"mirrored-4"'),
    ],
)
def test_what_is_usually_left_out_counts_where_code_may_read_it(tmp_path, reader, old, new):
    files = edited("mine.py", "network(), RATE", f"network(), {reader}")
    assert version(tmp_path, files) != version(tmp_path, edited("mine.py", old, new, files))


def test_a_base_class_from_a_package_may_read_any_attribute(tmp_path):
    files = {"mine.py": "from library import Tabular\nclass Mine(Tabular):\n    features = ['age']"}
    assert version(tmp_path, files) != version(tmp_path, edited("mine.py", "age", "income", files))


def test_a_class_that_is_made_at_run_time_depends_on_the_whole_file(tmp_path):
    files = {"mine.py": "def make():\n    return 1\nfor Mine in [make()]:\n    pass\ndef unused():\n    return 2"}
    assert version(tmp_path, files) != version(tmp_path, edited("mine.py", "2", "3", files))


def test_modules_that_import_each_other_have_a_version(tmp_path):
    files = {
        "mine.py": "from a import *\nclass Mine(Base): pass",
        "a.py": "from mine import *\nclass Base(Mine): x = 1",
    }
    assert version(tmp_path, files) != version(tmp_path, edited("a.py", "1", "2", files))


@pytest.mark.parametrize("code", ["x = " + "f(" * 190 + ")" * 190, "if a: pass\n" + "elif a: pass\n" * 190])
def test_code_that_is_nested_almost_to_the_limit_has_its_versions(tmp_path, code):
    assert version(tmp_path, {"mine.py": f"{code}\nclass Mine: pass"})
    assert first_release_versions(tmp_path / "mine.py", ["Mine"], "76fa0cc8a1fdbc9a")["Mine"]


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "1", "1.0", "True", "'1'", "b'1'", "None", "...", "[]", "()", "f'{a}'", "f'{a!r:>{b}} '"]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["({}+{})", "({},{})", "g({},k={})", "{{{}:{}}}", "g[{}:{}]"]), inner, inner
    ),
    max_leaves=4,
)


@given(EXPRESSIONS, EXPRESSIONS)
def test_two_pieces_of_code_have_the_same_text_only_if_python_reads_them_alike(one, other):
    trees = [ast.parse(f"x = {each}") for each in (one, other)]
    assert (canonical(trees[0]) == canonical(trees[1])) == (ast.dump(trees[0]) == ast.dump(trees[1]))


# Each line has something that Python releases parse or write back differently.
AWKWARD = """
class Mine:
    name = f"{x['a']}" "b" f'{y!r:>{width}}{z:}{w=}' f"{f'{v}'}"
    text = u"\\N{SNOWMAN}\\U0001fae8"
    def data(self, a, /, *b, c=1j, **d):
        for (i, j) in ((1, 2),):
            print({**d}, lambda: (yield), b[*b], 10**30)
"""

ASK = """
import json, sys
from pathlib import Path
from distbench.project.first_release import first_release_versions
from distbench.project.versions import workload_version
first = "76fa0cc8a1fdbc9a"
awkward, dense, users = map(Path, sys.argv[1:])
print(json.dumps([
    workload_version(awkward, "Mine", "method"),
    workload_version(dense, "DenseSGD", first),
    list(first_release_versions(users, ["Classifier"], first)["Classifier"]),
]))
"""


@pytest.mark.parametrize("python", ["this", "3.11", "3.12", "3.13"])
def test_every_python_gives_the_same_versions_and_recognises_both_earlier_ones(tmp_path, python):
    program = sys.executable
    if python != "this":
        asked = [find_uv_bin(), "python", "find", "--no-project", "--no-python-downloads", python]
        if not (program := subprocess.run(asked, capture_output=True, text=True).stdout.strip()):
            pytest.skip(f"Python {python} is not on PATH")
    (tmp_path / "mine.py").write_text(AWKWARD)
    files = tmp_path / "mine.py", ROOT / "benchmarks/dense.py", DATA / "released/benchmarks/models.py"
    awkward, dense, earlier = json.loads(subprocess.check_output([program, "-B", "-c", ASK, *files], cwd=ROOT))
    assert awkward == "9779908228166793", "stored versions depend on this digest, so it must never change"
    assert dense == "8e3505213210d8a5"
    assert {"0924973dde64c25d", "a6ba2fb9fc37d385"} <= set(earlier)
