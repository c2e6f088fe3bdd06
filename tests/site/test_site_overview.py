"""The overview and "Can I use it?" in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect
from sites import NASTY_WORKLOAD, listed

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}

# The cells whose mark is missing, or reaches beyond them.
STRAY_MARKS = """cells => cells.filter((cell) => {
  const [outer, mark] = [cell, cell.querySelector(".mark")].map((each) => each.getBoundingClientRect());
  const inside = mark.left >= outer.left && mark.right <= outer.right
    && mark.top >= outer.top && mark.bottom <= outer.bottom;
  return !(inside && mark.width >= 5 && outer.right <= innerWidth);
}).map((cell) => cell.title)"""


@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_the_first_screen_has_the_answer_and_nothing_hides_in_a_scroll_box(page, full_site, screen):
    page.set_viewport_size(screen)
    page.visit(full_site, "index.html")
    newest = page.locator("#newest [data-stack='keras-3.16.0']")
    faults = [each for each in listed(full_site) if (each["track"], each["status"]) == ("keras", "present")]
    expect(newest.locator(".lead")).to_have_text(
        f"keras-3.16.0 trains ordinary models correctly, but has {len(faults)} open faults:"
    )
    expect(newest.locator(".names li:visible")).to_have_count(6)
    expect(newest.locator(".more")).to_have_text(f"and {len(faults) - 6} more")
    expect(page.locator(".avoid[data-only-track=keras] li:visible strong")).to_have_text(
        ["3.7.0 to 3.9.2", "3.5.0 to 3.7.0", "3.0.0 to 3.7.0", "3.0.0 to 3.4.1"]
    )
    for part in ("#newest", "#avoid", ".headline"):
        expect(page.locator(part).first).to_be_in_viewport(ratio=1)
    scrolling = "all => all.filter(each => /auto|scroll/.test(getComputedStyle(each).overflow)).length"
    assert page.locator("main *").evaluate_all(scrolling) == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_each_mark_lies_inside_its_cell(page, full_site, screen, scheme):
    page.set_viewport_size(screen)
    page.emulate_media(color_scheme=scheme)
    for address in ("index.html", "index.html?track=keras@master", "features.html?stack=keras-3.15.0"):
        page.visit(full_site, address)
        expect(page.locator(".cell").first).to_be_visible()
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.locator(".cell").evaluate_all(STRAY_MARKS) == []


@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
@pytest.mark.parametrize("stack", ["keras-3.16.0", "keras-3.12.2"])
def test_a_click_in_the_map_opens_the_stack_of_its_column(page, full_site, screen, stack):
    page.set_viewport_size(screen)
    page.visit(full_site, "index.html?workload=DenseSGD")
    lane = page.locator("[data-map=keras] [data-case='DenseSGD/mirrored-2'] .lane")
    lane.scroll_into_view_if_needed()
    column = page.locator(f"[data-column='{stack}']").bounding_box()
    lane.click(position={"x": column["x"] + column["width"] / 2 - lane.bounding_box()["x"], "y": 10})
    expect(page.locator("#picked-title")).to_have_text(f"{stack} ok")


def test_a_search_and_one_click_say_whether_global_clipnorm_is_right_since_when_and_what_to_do(page, full_site):
    page.set_viewport_size(PHONE)
    page.visit(full_site, "index.html")
    page.get_by_role("combobox", name="Feature").fill("global_clipnorm")
    page.locator("#newest").get_by_role("link", name="global_clipnorm").click()
    for text in ("keras 3.5.0 to 3.16.0", "present in keras-3.16.0", "Subclass the optimizer"):
        expect(page.get_by_text(text)).to_be_in_viewport()


def test_the_search_narrows_every_list_and_count_and_keeps_the_newest_release(page, full_site):
    page.visit(full_site, "index.html?track=keras")
    page.get_by_role("combobox", name="Feature").fill("global_clip")
    expect(page.locator("#newest .lead:visible")).to_have_text("keras-3.16.0 has 1 open fault for these filters:")
    expect(page.locator("#newest .count:visible")).to_have_text(["3 ok", "1 drifted"])
    expect(page.locator(".map [data-case]")).to_have_count(4)
    # The search also finds the part that clips accumulated gradients, and with it that part's fault.
    expect(page.locator(".timeline .row:visible")).to_have_count(5)
    page.get_by_role("link", name="Faults", exact=True).click()
    expect(page.locator("#open h2")).to_have_text(re.compile(r"Open( on TensorFlow)? \(1\)"))


def test_a_feature_is_not_blamed_for_another_in_the_same_case(page, full_site):
    page.visit(full_site, "features.html?feature=bfloat")
    expect(page.locator("#matrix .cell:not([data-kind='on JAX'])")).to_have_text(["crashed", "ok", "crashed"])
    page.locator("#matrix [data-kind=MultiWorkerMirroredStrategy]").click()  # any fit() crashes there
    expect(page.locator("h1")).to_contain_text("fit under MultiWorkerMirroredStrategy crashes")
    page.go_back()
    page.get_by_role("combobox", name="Feature").fill("BatchNorm")
    page.locator("[data-feature=BatchNormalization] [data-kind=MirroredStrategy]").click()
    expect(page.locator("#workaround")).to_contain_text("synchronized=True")


def test_faster_but_wrong_leads_to_its_case(page, odd_site):
    page.visit(odd_site, "index.html")
    sentence = "ran 4.0x faster on keras-3.8.0 than on keras-3.6.0 confirmed and collapsed: accuracy 10.0%"
    expect(page.locator(".headline")).to_contain_text([f"{NASTY_WORKLOAD}/mirrored-2 {sentence}"])
    page.locator(".headline li a").click()
    expect(page.locator("#picked-title")).to_have_text("keras-3.8.0 collapsed")


def test_only_changes_in_speed_that_pairs_confirm_are_listed(page, odd_site):
    page.visit(odd_site, "index.html")
    expect(page.locator("#speed li")).to_have_text(
        [
            re.compile(r"1.50x slower than keras-3.8.0 \(.*\), 5.0 ms more a step"),
            re.compile("4.00x faster than keras-3.6.0"),
        ]
    )


def test_filters_live_in_the_url_and_machines_that_disagree_are_marked(page, odd_site):
    page.visit(odd_site, "index.html")
    expect(page.locator(".cell.disagree")).to_have_attribute("title", "keras-3.1.0: nan, the machines disagree")
    page.get_by_label("Machine").select_option("first")
    page.get_by_label("Strategy").select_option("mirrored-4")
    page.reload()
    expect(page.locator(".map a.name")).to_have_text(["Steady/mirrored-4"])
    expect(page.locator("#faster-but-wrong")).to_contain_text("None: no case", use_inner_text=True)
    expect(page.locator("#avoid")).to_contain_text("No fault", use_inner_text=True)
    page.get_by_role("link", name="Faults").click()
    expect(page.get_by_label("Strategy")).to_have_value("mirrored-4")
    expect(page.locator(".fault:visible")).to_have_count(0)
