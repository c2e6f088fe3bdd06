"""The page that follows a case along 2,000 commits."""

import pytest
from helpers import DATA, distbench
from playwright.sync_api import expect
from variants import MARKUP, carried_to, commit_stack, on_commit, pairing, timed, variants_of

from distbench.store.serialization import loads
from distbench.store.store import Store

CULPRIT, UNMEASURED = 1200, 1205


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The case is right until CULPRIT, which makes it faster and wrong."""
    folder = tmp_path_factory.mktemp("commits")
    variants, store = variants_of(loads((DATA / "format-1.jsonl").read_bytes())), Store(folder / "results", "one")
    right = store.put(on_commit(timed(variants["ok"], 1.0), 1))
    wrong = store.put(on_commit(timed(variants["collapsed"], 0.5), CULPRIT))
    store.put_pairing(pairing(wrong, commit_stack(CULPRIT - 1)[0], wrong.stack.name, 0.5))
    for number in sorted({*range(2, 2001)} - {CULPRIT, UNMEASURED}):
        store.carried.put(carried_to(number, right if number < CULPRIT else wrong), listed=number == CULPRIT - 1)
    store.pack()
    distbench("publish", "--no-asv", cwd=folder)
    return folder / "public"


def test_the_commit_that_changed_a_case_is_marked_linked_and_named_on_the_overview(site, page):
    digest = commit_stack(CULPRIT)[1].hash
    page.visit(site, "index.html")
    expect(page.locator("#faster-but-wrong")).to_contain_text(f"Brought by {digest[:10]} Change {CULPRIT}")
    page.get_by_role("link", name="Commits", exact=True).click()
    expect(page.locator("#coverage")).to_contain_text("a result on 1,999 of these 2,000 commits")
    change = page.locator("#changes li")
    expect(change).to_contain_text([f"{digest[:10]} Change {CULPRIT} {MARKUP}"])
    expect(change).to_contain_text(["ok to collapsed; 2.00x faster"])
    expect(change.locator("a").first).to_have_attribute("href", f"https://github.com/keras-team/keras/commit/{digest}")
    assert len(list((site / "stack").glob("*.js"))) == 3


def test_dragging_and_links_zoom_and_the_address_keeps_the_view(site, page):
    page.visit(site, "commits.html")
    expect(page.locator("#line svg")).to_contain_text("Accuracy")
    box = page.locator("#line svg").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.2, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + 60, steps=4)
    page.mouse.up()
    expect(page.locator("#changes")).to_contain_text("No change was found")
    page.get_by_role("link", name="All commits").click()
    page.get_by_role("link", name="Zoom in").click()
    page.reload()
    rows = page.locator("#commits tbody tr")
    expect(rows).to_have_count(31)
    expect(page.locator("#coverage")).to_contain_text("31 of these 32 commits")
    expect(rows.filter(has_text=f"Change {CULPRIT} ")).to_contain_text("measured")
    expect(rows.first).to_contain_text(f"carried from {commit_stack(CULPRIT)[1].hash[:10]}")


def test_any_commit_is_found_by_its_hash(site, page):
    page.visit(site, "commits.html")
    page.get_by_label("Find a commit").fill(commit_stack(77)[1].hash)
    expect(page.locator("#commits tbody tr")).to_contain_text(["Change 77 "])
    page.locator("#commits").get_by_role("link", name="carried from").click()
    expect(page.locator("#picked-title")).to_contain_text(commit_stack(1)[0])


def test_the_overview_gives_the_speed_and_accuracy_of_the_commit_that_rolled_the_all_reduce_back(page, full_site):
    page.visit(full_site, "index.html")
    headline = page.locator("#faster-but-wrong .headline", has_text="36a06289b2 Rollback tf distribute change")
    expect(headline).to_contain_text("DenseSGD/mirrored-8 1.6x faster than its parent, at an accuracy of 54.0%")
