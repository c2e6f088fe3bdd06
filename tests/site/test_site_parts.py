"""A workload with parts on the site: its answers, its features and its case's page."""

import itertools
from dataclasses import replace

import pytest
from helpers import DATA
from playwright.sync_api import expect
from sites import agreed_answers, publish
from tables import RELEASES, read, summary_of
from variants import on, sweep_lines, variants_of

from distbench.store.serialization import loads
from distbench.store.store import Store


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    store = Store(folder / "results", "first")
    ok = variants_of(loads((DATA / "format-1.jsonl").read_bytes()))["ok"]
    for case, line in sweep_lines(ok).items():
        workload, _, strategy = case.partition("/")
        for stack, record in zip(RELEASES, line, strict=False):
            store.put(on(replace(record, own_file=None), stack, workload=workload, strategy=strategy or "mirrored-2"))
    return publish(folder, "--no-asv")


@pytest.mark.parametrize("features", [[], ["Huber"], ["Dice"], ["Adam", "Dice"], ["Huber", "load_model"]])
def test_the_page_narrows_an_answer_to_parts_as_advise_does(page, site, features):
    summary = summary_of(read(site.parent / "results"))
    names = [each.name for each in summary.stacks if each.track == "keras" and summary.is_measured(each.name)]
    assert len(agreed_answers(page, site, summary, list(itertools.product(names, repeat=2)), features)) > 1


def test_a_failing_part_marks_its_own_row_alone(page, site):
    page.visit(site, "features.html?stack=keras-3.1.0")
    expect(page.locator("[data-feature=Dice] .cell")).to_have_text(["ok", "crashed"])
    expect(page.locator("[data-feature=Huber] .cell").first).to_have_text("misreported")
    expect(page.locator("[data-feature=Huber] th p")).to_have_count(1)
    page.visit(site, "features.html?stack=keras-3.0.0")
    expect(page.locator("[data-feature=Dice] .cell")).to_have_text(["not measured"] * 2)


def test_a_cases_page_shows_its_unequal_pairs_and_its_culprits(page, site):
    page.visit(site, "features.html?stack=keras-3.1.0")
    page.locator("[data-feature=Dice] .cell").last.click()
    page.locator("#symptom a").first.click()
    expect(page.get_by_role("region", name="The smallest sets of parts")).to_contain_text("ValueError: Dice")
    page.locator("select[name=stack]").select_option("keras-3.0.0")
    expect(page.get_by_role("region", name="Pairs that must be equal")).to_contain_text("Huber(a=1)12")
