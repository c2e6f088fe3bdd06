"""The site's pages in headless Chromium."""

import re
import shlex
from dataclasses import replace

import pytest
from helpers import COMMITTED, serving
from playwright.sync_api import expect
from sites import NASTY, NASTY_MACHINE, NASTY_WORKLOAD, listed

from distbench.site import build
from distbench.site.addresses import case_page, case_view, fault_page, stack_details, stack_page
from distbench.site.looks import LOOKS
from distbench.store.store import Store

EIGHT, EMBEDDING = "DenseSGD/mirrored-8", "EmbeddingRMSprop/mirrored-2"
POINTS = ".mark-symbol[role=graphics-object] path"

# Each page, and what shows once it is drawn.
PAGES = {
    "index.html": f"#scatter {POINTS}",
    "features.html": "#matrix .cell",
    case_view(EIGHT, None, "keras-3.6.0"): "#details .mark-line path",
    "upgrade.html": "[data-decision]",
    "faults.html": ".fault",
    "commits.html": POINTS,
    fault_page("5a8df8e4"): ".command button",
    stack_page(COMMITTED.name, "keras-3.7.0"): ".packages",
}


def check_every_page(page, site):
    for address, drawn in PAGES.items():
        page.visit(site, address)
        expect(page.locator(drawn).first).to_be_attached()
        expect(page.locator("#problem")).to_be_hidden()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address


def test_every_page_works_from_a_file(page, full_site):
    check_every_page(page, full_site)


def test_every_page_works_from_a_sub_path_on_a_phone_in_the_dark(page, full_site):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    with serving(full_site.parent) as address:
        check_every_page(page, f"{address}public/")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 25)"


def test_a_link_to_what_the_site_lacks_says_so(page, real_site):
    page.visit(real_site, f"{case_page(EIGHT)}?stack=keras-9.9.9")
    expect(page.locator("#problem")).to_contain_text("no stack “keras-9.9.9”")


def test_a_case_shows_its_cause_curve_and_command(page, real_site):
    page.visit(real_site, f"{case_page(EIGHT)}?track=keras")
    page.locator(f"#history {POINTS}[aria-label*='stack: keras-3.6.0;']").first.click()
    expect(page).to_have_url(re.compile("stack=keras-3.6.0"))
    details = page.locator("#details")
    expect(details).to_contain_text("updates are 8.0x the reference's")
    expect(details.locator("svg")).to_contain_text("first bad step: 1")
    expect(details.locator(".mark-line path")).to_have_count(2)
    expect(details.locator(".mark-area path")).to_have_count(1)
    expect(details.locator(".command code")).to_have_text(f"distbench verify keras-3.6.0 --case {EIGHT}")

    page.get_by_label("Workload").select_option("EmbeddingRMSprop")
    page.wait_for_url(re.compile("Embedding"))
    expect(page.get_by_label("Workload")).to_be_focused()
    page.get_by_label("Strategy").select_option("mirrored-2")
    expect(page.locator("h1")).to_have_text(EMBEDDING)
    expect(page.locator(".traceback")).to_contain_text("partially known TensorShape")


def test_a_stack_that_repeats_the_one_before_has_its_curves_too(page, real_site):
    assert b'"sameAs"' in (real_site / stack_details(COMMITTED.name, "keras-3.12.0")).read_bytes()
    page.visit(real_site, case_view(EIGHT, COMMITTED.name, "keras-3.12.0"))
    expect(page.locator("#details .mark-line path")).to_have_count(2)
    expect(page.locator("#details")).to_contain_text("It agrees with one device")


def test_every_verdict_has_its_own_shape_and_no_stack_is_a_silent_gap(page, odd_site):
    page.visit(odd_site, f"{case_page('BuiltIn/mirrored-2')}?machine=first")
    marks = page.locator(f"#history {POINTS}")
    expect(marks.first).to_be_attached()
    drawn = marks.evaluate_all("marks => marks.map(mark => [mark.__data__.datum.verdict, mark.getAttribute('d')])")
    shapes = dict(drawn)
    assert set(shapes) == set(LOOKS)
    assert len(drawn) == 3 * page.locator("#picker option").count()
    assert len(set(shapes.values())) == len(LOOKS)


def test_machines_never_share_a_line_and_choosing_one_keeps_the_stack(page, odd_site):
    page.visit(odd_site, case_view("Steady/mirrored-4", None, "keras-3.6.0"))
    expect(page.locator("#history-note")).to_contain_text("measured on first")
    speeds = page.locator("#figures tbody .number:nth-child(3)")
    expect(speeds.filter(has_text="16 (13 to 20)")).to_have_count(0)
    page.get_by_label("Machine").select_option(NASTY_MACHINE)
    expect(speeds).to_have_text(["16 (13 to 20)"])
    expect(page.locator("#picked-title")).to_have_text("keras-3.6.0 ok")


def test_a_case_opens_on_the_newest_release_of_all_machines_and_says_that_it_was_not_timed(page, full_site):
    page.visit(full_site, case_page("GlobalClipNorm/mirrored-2"))
    expect(page.locator("#picked-title")).to_have_text("keras-3.16.0 drifted")
    expect(page.locator("#figures tbody tr")).to_have_count(41)
    expect(page.locator("#history-note")).to_contain_text("was not timed")
    expect(page.locator("#history")).to_contain_text("Final loss")
    expect(page.locator("#history")).not_to_contain_text("Samples a second")


def test_a_loss_that_leaves_the_chart_is_given_at_its_peak(page, variants, tmp_path):
    run = variants["ok"].exact.run
    loss = (run.curve.loss[0], 50.0, 900.0, 70.0, *run.curve.loss[4:])
    trial = replace(variants["ok"].exact, run=replace(run, curve=replace(run.curve, loss=loss)))
    Store(tmp_path / "results", "test").put(record := replace(variants["ok"], exact=trial))
    build.publish(tmp_path / "results", tmp_path / "public", None)
    page.visit(tmp_path / "public", case_page(record.case))
    expect(page.locator("#details")).to_contain_text("at step 3, where it reaches 900")


@pytest.mark.parametrize(
    ("address", "lost", "answer"),
    [
        (case_view(EIGHT, None, "keras-3.16.0"), stack_details(COMMITTED.name, "keras-3.7.0"), "#details"),
        ("upgrade.html", "data/summary.js", "#decision"),
        ("index.html?strategy=single", "data/summary.js", ".sound"),
    ],
)
def test_when_a_data_file_does_not_load_no_answer_is_left_standing(page, real_site, address, lost, answer):
    page.route(f"**/{lost}", lambda route: route.abort())
    page.visit(real_site, address)
    if answer == "#details":
        expect(page.locator(answer)).to_contain_text("It agrees with one device")
        page.locator("#picker select").select_option("keras-3.7.0")
    expect(page.locator("#problem")).to_contain_text("did not load")
    expect(page.locator(answer)).to_be_empty()
    page.problems.clear()


def test_names_causes_and_tracebacks_stay_text(page, odd_site):
    case = f"{NASTY_WORKLOAD}/mirrored-2"
    addresses = [case_view(case, NASTY_MACHINE, "keras-3.9.0"), stack_page(NASTY_MACHINE, "keras-3.9.0")]
    addresses += [fault_page(each["id"]) for each in listed(odd_site) if each["cause"].startswith(NASTY)]
    assert len(addresses) > 2
    for address in [*addresses, "upgrade.html?from=keras-3.6.0&to=keras-3.9.0"]:
        page.visit(odd_site, address)
        expect(page.locator("main")).to_contain_text(NASTY.removesuffix("\x1b"))
        expect(page.locator("main")).to_contain_text(case)
        assert page.locator("main :is(img, b, i)").count() == 0
    page.visit(odd_site, addresses[0])
    assert shlex.split(page.locator("#details .command code").inner_text())[-1] == case
    page.locator(f"#history {POINTS}").first.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text("keras-3.5.0")


def test_a_stack_shows_its_packages_devices_and_release(page, real_site):
    page.visit(real_site, case_view(EIGHT, None, "keras-3.7.0"))
    page.get_by_role("link", name="packages and other cases").click()
    expect(page.locator(".packages")).to_contain_text("keras==3.7.0")
    expect(page.locator("li", has_text=EIGHT)).to_contain_text("8 \u00d7 logical CPU")
    release = "https://github.com/keras-team/keras/releases/tag/v3.7.0"
    expect(page.get_by_role("link", name="3.7.0", exact=True)).to_have_attribute("href", release)


@pytest.mark.parametrize("address", [case_page(EIGHT), "upgrade.html"])
def test_the_keyboard_picks_a_stack_and_keeps_its_place(page, real_site, address):
    page.visit(real_site, address)
    picker = page.locator("#picker select").first
    expect(picker).not_to_have_value("")
    before = picker.input_value()
    picker.focus()
    page.keyboard.press("ArrowDown")
    expect(picker).not_to_have_value(before)
    expect(page).to_have_url(re.compile(re.escape(picker.input_value())))
    expect(picker).to_be_focused()
