"""The site's pages in headless Chromium."""

import re
import shlex

import pytest
from helpers import COMMITTED, serving
from playwright.sync_api import expect
from sites import NASTY, NASTY_MACHINE, NASTY_WORKLOAD

from distbench.site.addresses import case_page, case_view, stack_details, stack_page
from distbench.site.looks import LOOKS

EIGHT, EMBEDDING = "DenseSGD/mirrored-8", "EmbeddingRMSprop/mirrored-2"
POINTS = ".mark-symbol[role=graphics-object] path"

# Each page, and what shows once it is drawn.
PAGES = {
    "index.html": f"#scatter {POINTS}",
    case_view(EIGHT, COMMITTED.name, "keras-3.6.0"): "#details .mark-line path",
    "upgrade.html": "[data-decision]",
    "faults.html": ".fault",
    stack_page(COMMITTED.name, "keras-3.7.0"): ".packages",
}


def check_every_page(page, site):
    for address, drawn in PAGES.items():
        page.visit(site, address)
        expect(page.locator(drawn).first).to_be_attached()
        expect(page.locator("#problem")).to_be_hidden()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address


def test_every_page_works_from_a_file(page, real_site):
    check_every_page(page, real_site)


def test_every_page_works_from_a_sub_path_on_a_phone_in_the_dark(page, real_site):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    with serving(real_site.parent) as address:
        check_every_page(page, f"{address}public/")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 25)"


def test_the_overview_opens_with_faster_but_wrong(page, odd_site):
    page.visit(odd_site, "index.html")
    expect(page.locator("h2").first).to_have_text("Faster but wrong")
    sentence = "ran 4.0x faster on keras-3.8.0 than on keras-3.6.0 confirmed and collapsed: accuracy 10.0%"
    expect(page.locator(".headline")).to_contain_text([f"{NASTY_WORKLOAD}/mirrored-2 {sentence}"])
    page.locator(".headline li a").click()
    expect(page.locator("#picked-title")).to_have_text("keras-3.8.0 collapsed")


def test_only_changes_in_speed_that_pairs_confirm_are_listed(page, odd_site):
    page.visit(odd_site, "index.html")
    expect(page.locator("#speed li")).to_have_text(
        [re.compile("4.00x faster than keras-3.6.0"), re.compile("Steady/mirrored-4: 1.50x slower than keras-3.8.0")]
    )


def test_filters_apply_to_the_whole_overview_and_live_in_the_url(page, odd_site):
    page.visit(odd_site, "index.html")
    expect(page.locator(".map")).to_have_count(3)
    page.get_by_label("Machine").select_option("first")
    page.get_by_label("Strategy").select_option("mirrored-4")
    page.get_by_label("Track").select_option("keras")
    page.reload()
    expect(page.locator(".map tbody th:visible")).to_have_text(["Steady/mirrored-4"])
    expect(page.locator("#faster-but-wrong")).to_contain_text("None: no case", use_inner_text=True)
    expect(page.locator("#avoid")).to_contain_text("No fault", use_inner_text=True)
    expect(page.locator(f"#scatter {POINTS}")).to_have_count(13)
    page.go_back()
    expect(page.locator(".map:visible")).to_have_count(2)
    page.get_by_role("link", name="Faults").click()
    expect(page.get_by_label("Strategy")).to_have_value("mirrored-4")
    expect(page.locator(".fault:visible")).to_have_count(0)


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
    expect(details.locator("code")).to_have_text(f"distbench check keras-3.10.0 keras-3.6.0 --case {EIGHT}")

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
    page.visit(odd_site, case_page("BuiltIn/mirrored-2"))
    marks = page.locator(f"#history {POINTS}")
    expect(marks.first).to_be_attached()
    assert marks.count() == 3 * page.locator("#figures tbody tr").count()
    drawn = marks.evaluate_all("marks => marks.map(mark => [mark.__data__.datum.verdict, mark.getAttribute('d')])")
    shapes = dict(drawn)
    assert set(shapes) == set(LOOKS)
    assert len(set(shapes.values())) == len(LOOKS)


def test_machines_never_share_a_line(page, odd_site):
    page.visit(odd_site, case_view("Steady/mirrored-4", "first", "keras-3.6.0"))
    expect(page.locator("#figures tbody tr").first).to_contain_text("keras-3.14.0")
    page.get_by_label("Machine").select_option(NASTY_MACHINE)
    expect(page.locator("#figures tbody .number:nth-child(3)")).to_have_text(
        ["n/a", "n/a", "n/a", "16 (13 to 20)", "n/a"]
    )


def test_names_causes_and_tracebacks_stay_text(page, odd_site):
    case = f"{NASTY_WORKLOAD}/mirrored-2"
    addresses = [case_view(case, NASTY_MACHINE, "keras-3.9.0"), stack_page(NASTY_MACHINE, "keras-3.9.0"), "faults.html"]
    for address in [*addresses, "upgrade.html?from=keras-3.6.0&to=keras-3.9.0"]:
        page.visit(odd_site, address)
        expect(page.locator("main")).to_contain_text(NASTY.removesuffix("\x1b"))
        expect(page.locator("main")).to_contain_text(case)
        assert page.locator("main :is(img, b, i)").count() == 0
    page.visit(odd_site, addresses[0])
    assert shlex.split(page.locator("#details code").inner_text())[-1] == case
    page.locator(f"#history {POINTS}").first.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text("keras-3.5.0")


def test_a_stack_shows_its_packages_devices_and_release(page, real_site):
    page.visit(real_site, "index.html?track=keras")
    page.locator(".map:visible").get_by_role("link", name="3.7.0", exact=True).click()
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
    page.keyboard.press("ArrowUp")
    expect(picker).not_to_have_value(before)
    expect(page).to_have_url(re.compile(re.escape(picker.input_value())))
    expect(picker).to_be_focused()
