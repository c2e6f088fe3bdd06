"""A workload's settings and files, which need no TensorFlow."""

import subprocess
import sys

import pytest
from helpers import SOUND, distbench
from hypothesis import given
from hypothesis import strategies as st

from distbench import Workload
from distbench.core.errors import WorkloadError
from distbench.core.strategies import MAX_REPLICAS, parse_strategy
from distbench.core.tiers import Tier
from distbench.datasets import fashion_mnist
from distbench.project.cases import Case, Selection
from distbench.project.data_files import input_digests
from distbench.project.sources import required_packages
from distbench.system.paths import PACKAGE


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategies": "mirrored-2"}, "strategies must be a list"),
        ({"strategies": ["mirrored-0"]}, "unknown strategy 'mirrored-0'"),
        ({"strategies": ["mirrored-9999"]}, "limit of 64"),
        ({"strategies": ["mirrored-2+bfloat"]}, "has no variant 'bfloat'"),
        ({"strategies": ["mirrored-2+bf16+fp16"]}, "cannot have both"),
        ({"strategies": ["mirrored-2+ring"]}, "which is for multiworker"),
        ({"tier": "slow"}, "tier must be one of quick, full, large"),
        ({"bands": {"loss": 0.15}}, "bands must be like"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"epochs": 1.5}, "epochs must be"),
        ({"stall_timeout": "1m"}, "stall_timeout must be"),
        ({"fit_options": {"epochs": 3}}, "use epochs instead"),
    ],
)
def test_bad_settings_name_the_class_and_the_value(settings, message):
    with pytest.raises(WorkloadError, match=f"Mine: .*{message}"):
        type("Mine", (Workload,), settings)


KINDS = r"single|tpu|(mirrored|multiworker|central-storage|one-device)-[0-9]{1,2}"
VARIANTS = ["xla", "xla-grad", "bf16", "fp16", "loop", "nccl", "hierarchical", "ring", "gpu", "cpu", ""]


@given(st.text() | st.from_regex(KINDS, fullmatch=True), st.lists(st.sampled_from(VARIANTS), max_size=3))
def test_a_strategy_parses_exactly_or_is_refused(base, variants):
    try:
        strategy = parse_strategy("+".join([base, *variants]))
    except WorkloadError:
        return
    assert base in (strategy.kind, f"{strategy.kind}-{strategy.replicas}", f"one-device-{strategy.first_device}")
    assert 1 <= strategy.replicas <= MAX_REPLICAS
    assert set(variants) <= set(vars(strategy).values())
    assert parse_strategy("+".join([base, *variants[::-1]])) == strategy
    reference = parse_strategy(strategy.reference)
    assert (reference.is_reference, reference.xla, reference.replicas) == (True, "", 1)
    assert (reference.precision, reference.loop) == (strategy.precision, strategy.loop)


@pytest.mark.parametrize(
    ("selection", "chosen"),
    [
        (Selection(), "A"),
        (Selection(tier=Tier.FULL), "A AB B"),
        (Selection(tier=Tier.LARGE), "A AB B C"),
        (Selection(["A*"]), "A"),
        (Selection(["A*", "C"]), "A C"),
        (Selection(["A*"], Tier.FULL), "A AB"),
        (Selection(["C"], Tier.QUICK), ""),
    ],
)
def test_without_a_tier_each_pattern_takes_the_smallest_that_matches(selection, chosen):
    tiers = {"A": Tier.QUICK, "AB": Tier.FULL, "B": Tier.FULL, "C": Tier.LARGE}
    cases = [Case(PACKAGE, name, "single", "", tier) for name, tier in tiers.items()]
    assert [case.workload for case in selection.of(cases)] == chosen.split()
    assert bool(selection.unmatched(cases)) == (not chosen)


def test_a_data_file_that_changes_under_a_run_stops_it_unless_the_workload_writes(tmp_path):
    file, data = tmp_path / "model.py", tmp_path / "x.npy"
    data.write_text("1")
    file.write_text("np.load('x.npy')")
    case = Case(file, "A", "single", "0", inputs=input_digests(file))
    case.require_unchanged()
    data.write_text("22")
    with pytest.raises(WorkloadError, match="was edited"):
        case.require_unchanged()
    file.write_text("np.save('x.npy', x); np.load('x.npy')")
    assert input_digests(file) == ()


def test_requires_is_read_without_running_the_file(tmp_path):
    (tmp_path / "base.py").write_text("class Base:\n    requires: list[str] = ['scipy>=1']\n")
    (tmp_path / "mine.py").write_text(
        "raise SystemExit\nimport base\nclass A(base.Base):\n    requires = ('pandas',)\n"
    )
    assert required_packages([tmp_path / "mine.py"]) == ("pandas", "scipy>=1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "mine.py does not exist"),
        (b"class A(:", "line 1: SyntaxError"),
        ("x = 1".encode("utf-16"), "mine.py does not load"),
        (b"class A:\n    requires = ['--index-url x']", "not a package requirement"),
        (b"class A:\n    requires = ['Keras==3.1']", "the stack under test provides keras"),
    ],
)
def test_a_bad_file_is_refused_before_any_install(own_cache, tmp_path, content, message):
    if content:
        (tmp_path / "mine.py").write_bytes(content)
    assert message in distbench("check", SOUND, SOUND, "--workload=mine.py", cwd=tmp_path, status=2).stderr
    assert not (own_cache / "stacks").exists()


def test_the_shipped_data_is_small_and_whole():
    assert (PACKAGE / "datasets" / "fashion_mnist.npz").stat().st_size <= 4_000_000
    images, labels = fashion_mnist("train")
    assert (images.shape, images.min(), images.max(), set(labels)) == ((8192, 28, 28), 0, 1, set(range(10)))


def test_what_a_stack_imports_needs_only_the_standard_library():
    code = "import distbench.runtime.process.server, distbench.runtime.loading"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=PACKAGE.parent, check=True)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("kernel", "layout must be like"),
        ({"kernel(": (None, "model")}, "is not a regular expression"),
        ({"kernel": "model"}, "must be a tuple"),
        ({"kernel": (None, "tensor")}, "must be a tuple"),
    ],
)
def test_a_bad_layout_is_refused_only_where_a_strategy_reads_it(layout, message):
    assert type("Plain", (Workload,), {"layout": layout}).layout == layout
    with pytest.raises(WorkloadError, match=message):
        type("Sharded", (Workload,), {"layout": layout, "strategies": ["sharded-2x2"]})


def test_a_mesh_counts_all_of_its_devices():
    strategy = parse_strategy("sharded-2x4+bf16")
    assert (strategy.replicas, strategy.model_parts, strategy.reference) == (8, 4, "single+bf16")
    for name in ("sharded-2", "sharded-0x2", "sharded-2x", "sharded-16x16"):
        with pytest.raises(WorkloadError, match=name):
            parse_strategy(name)
