"""A run along commits of a real Keras, which carries what it can and measures the rest."""

import pytest
import scratch_history
from helpers import ROOT, distbench

from distbench.judge.verdict import judge
from distbench.store.store import Store

pytestmark = pytest.mark.slow

CASE = "EmbeddingRMSprop/single"
RMSPROP, ADAM = (f"keras/src/optimizers/{name}.py" for name in ("rmsprop", "adam"))
EDITS = [
    ("unexecuted", ADAM, "1 - beta_2_power", "2 - beta_2_power"),
    ("same figures", RMSPROP, "rho = self.rho", "rho = 1 * self.rho"),
    ("other figures", RMSPROP, "rho = 1 * self.rho", "rho = 0.5 * self.rho"),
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
    first, untouched, repeated, changed = (records[each] for each in ("Mend the build", *(e[0] for e in EDITS[:3])))
    assert (untouched.carried.measured_on, untouched.carried.repeated) == (first.stack.name, False)
    assert (repeated.carried.measured_on, repeated.carried.repeated) == (first.stack.name, True)
    assert (changed.carried, judge(changed).verdict) == (None, "ok")
    assert changed.exact.reference.marks != first.exact.reference.marks
    assert store.stacks() == [each.stack.name for each in (first, repeated, changed)]


def test_a_commit_that_does_not_import_carries_nothing(run):
    output, _, records = run
    assert "no import" not in records
    assert "does not import: ModuleNotFoundError" in output
