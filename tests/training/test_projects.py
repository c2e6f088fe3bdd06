"""A user's project on a real stack: its own modules, its backend, its mistakes, and what a repeated check reuses."""

import pytest
from helpers import ROOT, SOUND, checked, command, distbench

from distbench.core.errors import WorkloadError
from distbench.measure.check_cache import CheckCache
from distbench.measure.discovery import find_cases
from distbench.measure.server import StackServer, new_log
from distbench.project.cases import Selection
from distbench.project.suite import Suite
from distbench.runtime.process.file_access import still_hold, untracked_reading
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import install

pytestmark = pytest.mark.slow

WORKLOAD = """
import glob, json, os
import h5py, keras, numpy as np, tensorflow as tf
from distbench import Workload
{on_import}

class Mine(Workload):
    strategies = []

    def model(self):
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        return model

    def data(self):
        x = np.random.rand(64, 4)
        return x, x.sum(axis=1)
"""

CONFIGURED = (
    WORKLOAD.format(on_import="from shop.settings import STRATEGIES").replace("= []", "= STRATEGIES")
    + """
    def callbacks(self):
        return [keras.callbacks.ModelCheckpoint("saved/best.keras"), keras.callbacks.CSVLogger("log.csv")]

    def after_fit(self, model):
        model.save_weights("last.weights.h5")
        model.load_weights("last" + ".weights.h5")
        return {}
"""
)
SETTINGS = "import json, os\nSTRATEGIES = json.load(open('config.json')) if os.path.exists('config.json') else []"


@pytest.fixture(scope="module")
def running_server(tmp_path_factory):
    catalogue = Catalogue()
    stack = catalogue.find(SOUND)
    with pytest.MonkeyPatch.context() as patch, StackServer(install(stack, catalogue.lock(stack)), new_log()) as server:
        patch.delenv("KERAS_BACKEND")
        patch.setenv("KERAS_HOME", str(tmp_path_factory.mktemp("keras")))
        server.start()
        patch.undo()
        yield server


@pytest.fixture
def server(running_server):
    running_server.read.clear()
    return running_server


@pytest.fixture
def suite_with(tmp_path, write):
    """Call it with code to run on import, in which `HERE` is the test's folder."""

    def suite(code, after=""):
        write({"mine.py": WORKLOAD.format(on_import=f"HERE = {str(tmp_path)!r}\n{code}") + after})
        return Suite.of([tmp_path / "mine.py"])

    return suite


def test_a_check_is_reused_until_a_file_that_the_project_looked_for_appears(tmp_path, write):
    def check(status):
        arguments = SOUND, SOUND, "--workload=checks/mine.py", "--report=report.md"
        report, cases = checked(*arguments, cwd=tmp_path, status=status)
        return any("from an earlier check" in note for note in report["notes"]), list(cases)

    write({"pyproject.toml": "", "checks/mine.py": CONFIGURED, "src/shop/settings.py": SETTINGS})
    cases = ["Mine/single", "Mine/single+reload", "Mine/single+resume"]
    assert check(0) == (False, cases)
    write({"pyproject.toml": "[tool.distbench]\ntier = 'full'", "notes.txt": ""})
    assert check(0) == (True, cases)
    write({"config.json": '["mirrored-2"]'})
    assert check(0) == (False, ["Mine/single", "Mine/mirrored-2", *cases[1:]])
    write({"home/keras.json": '{"backend": "torch"}'})
    arguments = "check", SOUND, SOUND, "--workload=checks/mine.py"
    refused = distbench(*arguments, cwd=tmp_path, status=2, KERAS_BACKEND="", KERAS_HOME="home")
    assert "'torch' in home/keras.json" in refused.stderr


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("tf.io.gfile.exists(HERE + '/config.json')", "config.json"),
        ("tf.io.gfile.isdir(HERE + '/more')", "more/a"),
        ("tf.io.gfile.GFile(HERE + '/data/a').read()", "data/a"),
        ("tf.io.gfile.glob(HERE + '/data/*')", "data/b"),
        ("tf.io.gfile.listdir(HERE + '/data')", "data/b"),
        ("tf.data.Dataset.range(1).cache(HERE + '/data/b')", "data/b.index"),
        ("try: h5py.File(HERE + '/data/a')\nexcept OSError: pass", "data/a"),
        ("try: tf.train.load_checkpoint(HERE + '/data/b')\nexcept Exception: pass", "data/b.index"),
    ],
)
def test_what_native_code_reads_by_name_is_tracked(server, suite_with, write, code, name):
    write({"data/a": "1"})
    find_cases(suite_with(code), server)
    assert still_hold(server.read)
    write({name: "changed"})
    assert not still_hold(server.read)


@pytest.mark.parametrize(
    ("code", "operation"),
    [
        ("tf.io.read_file(HERE + '/mine.py')", "ReadFile"),
        ("tf.data.Dataset.from_tensor_slices(['a']).map(tf.io.read_file)", "ReadFile"),
        ("tf.data.TFRecordDataset(['a'])", "TFRecordDataset"),
        ("tf.data.TextLineDataset(['a'])", "TextLineDataset"),
        ("tf.data.Dataset.list_files(HERE + '/*')", "MatchingFiles"),
    ],
)
def test_what_a_kernel_reads_is_never_reused(server, suite_with, code, operation):
    find_cases(suite_with(code), server)
    [reason] = untracked_reading(server.read)
    assert reason.startswith(f"reads files with the operation {operation}")


def test_a_workload_that_loads_further_kernels_is_never_reused(server, suite_with):
    find_cases(suite_with("try: tf.load_op_library('readers.so')\nexcept tf.errors.NotFoundError: pass"), server)
    assert untracked_reading(server.read) == ["loads a library of operations"]


def test_the_commands_own_reports_leave_the_cache_valid(server, suite_with, tmp_path, write, own_cache):
    suite = suite_with("glob.glob(HERE + '/*.csv')")
    own_cache.mkdir()

    def is_reused():
        server.read.clear()
        CheckCache(server, suite, force=False, outputs=[tmp_path / "report.md"]).cases()
        return not server.read

    assert not is_reused()
    write({"report.md": ""})
    assert is_reused()
    write({"more.csv": ""})
    assert not is_reused()


@pytest.mark.parametrize(
    "code",
    ["if HERE: keras.config.set_backend('jax')", "if HERE: os.environ.setdefault('KERAS_BACKEND', 'jax')"],
)
def test_a_backend_that_only_running_the_file_shows_is_refused(server, suite_with, code):
    with pytest.raises(WorkloadError, match=r"'jax' in \S*mine\.py, line 6, but this stack runs Keras on TensorFlow"):
        find_cases(suite_with(code), server)


def test_a_backend_that_a_method_sets_gives_no_go_ahead(tmp_path, write):
    method = "    def callbacks(self):\n        os.environ['KERAS_BACKEND'] = 'torch'"
    write({"mine.py": WORKLOAD.format(on_import="") + method})
    done = distbench("check", SOUND, SOUND, "--workload=mine.py", cwd=tmp_path, status=2)
    assert "the Keras backend is set to 'torch'" in done.stdout + done.stderr


def test_a_misspelling_refuses_its_own_workload_alone(server, suite_with):
    others = "class Typo(Mine):\n    epoch = 5\nclass Own(Mine):\n    steps_per_epoch = 1\nprint(Own.steps_per_epoch)"
    cases = find_cases(suite_with("", after=others), server)
    assert len(Selection(["Mine", "Own"]).of(cases)) == 2
    with pytest.raises(WorkloadError, match="Typo: nothing uses `epoch`; did you mean `epochs`"):
        Selection().of(cases)


def test_the_hint_for_a_missing_module_warns_against_a_private_name(server, suite_with):
    with pytest.raises(WorkloadError, match=r"No module named 'shop'.*your own code.*src/.*Never list a private name"):
        find_cases(suite_with("import shop"), server)


def test_asv_imports_the_project_too(tmp_path, write):
    write({"asv.conf.json": (ROOT / "asv.conf.json").read_text(), "src/shop/settings.py": SETTINGS})
    write({"benchmarks/__init__.py": "", "benchmarks/mine.py": CONFIGURED})
    command("asv", "machine", "--yes", cwd=tmp_path, HOME=str(tmp_path))
    command("asv", "run", f"{SOUND}^!", "--bench=just-discover", cwd=tmp_path, HOME=str(tmp_path))
    assert "mine.Mine.track_severity" in (tmp_path / "results" / "benchmarks.json").read_text()
