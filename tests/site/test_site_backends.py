"""TensorFlow and JAX side by side on the site, in headless Chromium."""

import itertools
from dataclasses import replace

import pytest
from helpers import DATA
from playwright.sync_api import expect
from sites import agreed_answers, listed, publish
from tables import read, summary_of
from variants import misplaced, on, pairing, timed, variants_of

from distbench.backends import backend_of
from distbench.project.features import declared_features
from distbench.project.sources import suite_files
from distbench.project.versions import workload_version
from distbench.site.addresses import case_page, fault_page, stack_page
from distbench.store.serialization import loads
from distbench.store.store import Store
from distbench.system.paths import builtin_dir

TWO_BACKENDS = ["keras-3.9.2", "keras-3.10.0", "keras-3.9.2,jax", "keras-3.10.0,jax"]


@pytest.fixture(scope="module")
def two_backends_site(tmp_path_factory):
    """Two releases on both backends. Each backend has a fault of its own, and a case that the other cannot run."""
    folder = tmp_path_factory.mktemp("backends")
    variants = variants_of(loads((DATA / "format-1.jsonl").read_bytes()))
    store, ok = Store(folder / "results", "only"), variants["ok"]
    untimed = {name: replace(each, timing=None) for name, each in variants.items()}
    files = {name: file for file in suite_files(builtin_dir()) for name in declared_features([file])}
    cases = {
        "DenseSGD/mirrored-2": [timed(ok, 0.01), timed(ok, 0.01), timed(ok, 0.005), timed(ok, 0.005)],
        "ClipNorm/mirrored-2": ["drifted", "drifted", "ok", "ok"],
        "LastBatchOfOne/mirrored-2": ["ok", "ok", "crashed", "crashed"],
        "Strategies/central-storage-2": ["ok", "ok", "skipped", "skipped"],
        "ShardedAdam/sharded-2x2": [None, "skipped", misplaced(untimed["ok"], is_slot=True), "ok"],
    }
    for case, line in cases.items():
        workload, strategy = case.split("/")
        for stack, each in zip(TWO_BACKENDS, line, strict=True):
            version = workload_version(files[workload], workload, backend_of(stack).method_version)
            if record := untimed[each] if isinstance(each, str) else each:
                record = on(record, stack, workload=workload, strategy=strategy, version=version)
                if stack.endswith(",jax"):
                    record = replace(record, stack=replace(record.stack, tensorflow="", jax="0.5.3"))
                store.put(record)
                if record.timing and stack == "keras-3.10.0,jax":
                    store.put_pairing(pairing(record, "keras-3.10.0", stack, 0.5))
    return publish(folder)


@pytest.mark.parametrize("features", [[], ["MirroredStrategy", "ModelParallel"]])
def test_the_page_answers_as_python_does_within_and_between_backends(page, two_backends_site, features):
    summary, pairs = summary_of(read(two_backends_site.parent / "results")), itertools.product(TWO_BACKENDS, repeat=2)
    assert len(agreed_answers(page, two_backends_site, summary, list(pairs), features)) > 1


def test_the_overview_has_both_backends_each_with_its_own_faults_and_cases(page, two_backends_site):
    page.visit(two_backends_site, "index.html")
    expect(page.locator("#newest .lead:visible")).to_have_text(
        [f"keras-3.10.0{each} trains ordinary models correctly, but has 1 open fault:" for each in ("", ",jax")]
    )
    expect(page.locator("#newest .names li:visible")).to_contain_text(["clip", "partial last batch"])
    expect(page.locator("#backends")).to_contain_text("a step on JAX takes 0.50 times as long")
    expect(page.locator("[data-case='ShardedAdam/sharded-2x2']")).to_have_count(1)
    expect(page.locator("[data-map='keras,jax'] [data-case='Strategies/central-storage-2']")).to_have_count(0)
    page.get_by_label("Track").select_option("keras,jax")
    expect(page.locator("#newest .lead:visible")).to_contain_text(["keras-3.10.0,jax"])


def test_the_move_to_jax_says_what_it_fixes_breaks_and_loses(page, two_backends_site):
    page.visit(two_backends_site, "index.html")
    page.get_by_role("link", name="Can I move to JAX?").click()
    expect(page.locator("#unless")).to_have_text("Unless you use partial last batch.")
    for text in ("from TensorFlow to JAX", "0.50 times as long", "no case on JAX: CentralStorageStrategy", "1 fault"):
        expect(page.locator("#move")).to_contain_text(text)
    expect(page.locator("#fixed")).to_contain_text("ClipNorm/mirrored-2")
    page.get_by_label("Add a feature").fill("CentralStorageStrategy")
    page.keyboard.press("Enter")
    expect(page.locator("[data-decision]")).to_have_attribute("data-decision", "undecided")


def test_features_are_shown_by_the_backends_own_strategies_beside_the_other_backend(page, two_backends_site):
    page.visit(two_backends_site, "features.html?stack=keras-3.9.2,jax")
    expect(page.locator("#matrix thead th")).to_have_text(["Feature", "DataParallel", "ModelParallel", "on TensorFlow"])
    expect(page.locator("[data-feature=clipnorm] .cell")).to_have_text(["ok", "drifted"])


def test_the_pages_of_a_case_a_stack_and_a_fault_show_the_other_backend(page, two_backends_site):
    page.visit(two_backends_site, case_page("DenseSGD/mirrored-2"))
    expect(page.locator("#tests")).to_contain_text("On JAX it tests Dense, SGD, DataParallel.")
    expect(page.locator("#backends tbody tr")).to_contain_text(["0.50x as long", "not timed in pairs"])
    page.visit(two_backends_site, case_page("ShardedAdam/sharded-2x2"))
    expect(page.locator("#track option")).to_have_text(["keras,jax"])

    page.visit(two_backends_site, stack_page(None, "keras-3.10.0,jax"))
    expect(page.get_by_role("link", name="0.5.3")).to_have_attribute(
        "href", "https://github.com/jax-ml/jax/releases/tag/jax-v0.5.3"
    )
    expect(page.locator("[data-query] li:visible")).to_have_count(4)
    expect(page.locator("#elsewhere")).to_contain_text("Strategies/central-storage-2")

    [fault] = (each for each in listed(two_backends_site) if each["backend"] == "tensorflow")
    page.visit(two_backends_site, fault_page(fault["id"]))
    expect(page.locator("[data-other-backend]")).to_have_text("On JAX, the same case is ok with keras-3.10.0,jax.")
    page.visit(two_backends_site, "faults.html")
    expect(page.locator("h2:visible")).to_have_text(
        ["Open on TensorFlow (1)", "Open on JAX (1)", "In earlier versions on JAX (1)"]
    )
