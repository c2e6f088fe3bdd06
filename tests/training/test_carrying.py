"""A run along commits of a real Keras, which carries what it can and measures the rest."""

import re
import subprocess
from pathlib import Path

import pytest
import scratch_history
from helpers import ROOT, SOUND, distbench

from distbench.judge.verdict import judge
from distbench.stacks.finder import Finder
from distbench.stacks.install import install
from distbench.store.store import Store

pytestmark = pytest.mark.slow

CASE = "EmbeddingRMSprop/single"
RMSPROP, ADAM = (f"keras/src/optimizers/{name}.py" for name in ("rmsprop", "adam"))
LOOP, RATE = "keras/src/trainers/epoch_iterator.py", "lr = ops.cast(learning_rate, variable.dtype)"
EDITS = [
    ("unexecuted", ADAM, "1 - beta_2_power", "2 - beta_2_power"),
    ("same figures", RMSPROP, "rho = self.rho", "rho = 1 * self.rho"),
    ("same loop", LOOP, "range(0, steps_per_epoch,", "range(0 * 1, steps_per_epoch,"),
    ("same graph", RMSPROP, "rho = 1 * self.rho", "rho = self.rho * 1"),
    ("late in a step", RMSPROP, RATE, f"{RATE}; lr = ops.where(self.iterations < 20, lr, 2 * lr)"),
    ("other figures", RMSPROP, "rho = self.rho * 1", "rho = self.rho * 0.5"),
    ("late in the loop", LOOP, "range(0 * 1, steps_per_epoch,", "range(0, min(steps_per_epoch, 40),"),
    ("no import", ADAM, "from keras.src import ops", "import no_such_module\nfrom keras.src import ops"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The command's output, and the case's record by the subject of each commit."""
    folder = tmp_path_factory.mktemp("carrying")
    clone = folder / "clone"
    start = scratch_history.make(clone)["Mend the build"]
    scratch_history.git(clone, "reset", "--quiet", "--hard", start)
    for subject, name, old, new in EDITS:
        text = (clone / name).read_text()
        assert old in text
        (clone / name).write_text(text.replace(old, new))
        scratch_history.commit(clone, subject)
    options = ["--repo=clone", f"--workload={ROOT}/benchmarks/embedding.py", f"--case={CASE}", "--machine=one"]
    done = distbench("run", f"{start}..scratch", *options, "--no-timing", cwd=folder, status=2)
    store = Store(folder / "results", "one")
    records = (each for stack in {*store.stacks(), *store.carried.stacks()} for each in store.on(stack))
    return done.stderr, store, {each.stack.keras_commit.subject: each for each in records}


def test_a_commit_is_carried_looked_at_or_measured_as_its_change_requires(run):
    _, store, records = run
    first, measured = records["Mend the build"], [records[each[0]] for each in EDITS[4:7]]
    carried = [records[each[0]].carried for each in EDITS[:4]]
    assert [(each.measured_on, each.repeated) for each in carried] == [
        (first.stack.name, e) for e in (False, True, True, True)
    ]
    assert [(each.carried, judge(each).verdict) for each in measured] == [(None, "ok")] * 3
    assert len({each.exact.reference.marks for each in (first, *measured)}) == 4
    assert store.stacks() == [each.stack.name for each in (first, records["same graph"], *measured)]


def test_only_what_a_brief_look_cannot_settle_gets_whole_trainings(run):
    log = Path(re.search(r"The framework's output is in (.+)", run[0])[1]).read_text()
    looks = re.findall(rf"train reference: {CASE}(?:, (\w+) look)?", log)
    assert " ".join(each or "measured" for each in looks).split(" brief") == [
        "measured",
        " first first",  # "same figures" has no earlier brief look, and none could settle "same loop"
        "",
        " first measured",
        " measured first measured",  # nor could one settle "late in the loop"
    ]


def test_a_commit_that_does_not_import_carries_nothing(run):
    output, _, records = run
    assert "no import" not in records
    assert "does not import: ModuleNotFoundError" in output


BRANCHES = """
import runpy, sys, tensorflow as tf
digests = runpy.run_path(sys.argv[1])["watch_graphs"]()
for one, other in [(tf.sin, tf.cos), (tf.sin, tf.cos), (tf.cos, tf.sin)]:
    tf.function(lambda x: tf.cond(x > 0, lambda: one(x), lambda: other(x)), autograph=False)(tf.constant(1.0))
    print(digests[-1])
"""


def test_a_graph_whose_branches_trade_places_has_another_digest():
    finder = Finder()
    python = install(finder.find(SOUND), finder.lock(finder.find(SOUND))).python
    module = ROOT / "distbench/backends/tensorflow/graphs.py"
    first, again, traded = subprocess.check_output([python, "-c", BRANCHES, module], text=True).split()
    assert first == again != traded
