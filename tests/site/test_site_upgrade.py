"""The upgrade picker in headless Chromium, against the rules of `distbench check` and against the command itself."""

import itertools
import random
import shlex
from urllib.parse import urlencode

import pytest
from helpers import COMMITTED
from playwright.sync_api import expect
from sites import NASTY_MACHINE, agreed_answers
from tables import committed, read, summary_of

LARGEST_SAMPLE = 500


def pick(page, site, old, new, **others):
    page.visit(site, f"upgrade.html?{urlencode({'from': old, 'to': new, **others}, doseq=True)}")
    return page.locator("[data-decision]").get_attribute("data-decision")


@pytest.mark.parametrize(
    ("site", "features", "machine", "sample"),
    [
        ("odd_site", [], "", 300),
        ("odd_site", [], NASTY_MACHINE, 1000),
        ("full_site", [], "", 60),
        ("full_site", ["BatchNormalization", "jit_compile", "custom training loop"], "", 200),
        ("full_site", ["GPU"], "", 50),
        ("full_site", [], COMMITTED.name, 400),
        pytest.param("full_site", [], "", LARGEST_SAMPLE, marks=pytest.mark.slow),
    ],
)
def test_the_page_gives_the_answer_of_advise(page, request, site, features, machine, sample):
    """The pairs are a seeded sample. The largest is drawn from the measured stacks alone."""
    folder = request.getfixturevalue(site)
    summary = summary_of(committed() if site == "full_site" else read(folder.parent / "results"))
    names = [each.name for each in summary.stacks if sample != LARGEST_SAMPLE or summary.is_measured(each.name)]
    pairs = list(itertools.product(names, repeat=2))
    pairs = random.Random(0).sample(pairs, sample)
    summary = summary.on_machine(machine) if machine else summary
    assert len(agreed_answers(page, folder, summary, pairs, features, machine)) > 1


def test_the_answer_comes_first_and_names_features_until_the_reader_does(page, full_site):
    page.set_viewport_size({"width": 390, "height": 844})
    assert pick(page, full_site, "keras-3.10.0", "keras-3.15.1") == "go-unless"
    expect(page.locator("#unless")).to_have_text(
        "Unless you use activity_regularizer, mask_zero, MultiHeadAttention, ScheduleFreeAdamW, "
        "SeparableConv2D, SparseCategoricalCrossentropy."
    )
    expect(page.locator("#unless")).to_be_in_viewport()
    expect(page.locator("#changed")).to_contain_text("differ from the old stack's by 4.7%")
    page.get_by_label("Add a feature").fill("lstm")
    page.keyboard.press("Enter")
    expect(page.locator("[data-decision]")).to_have_attribute("data-decision", "go")
    page.get_by_label("Add a feature").fill("mask_z")
    page.keyboard.press("Enter")
    expect(page.locator("[data-decision]")).to_have_attribute("data-decision", "no-go")


def test_a_filter_keeps_the_chosen_versions_and_releases_come_first(page, full_site):
    pick(page, full_site, "tf-keras-2.18.0", "keras-3.10.0", track="keras")
    for name, value in [("Machine", "reference-xeon"), ("Track", "tensorflow"), ("Machine", ""), ("Track", "")]:
        page.locator(f"select[name={name.lower()}]").select_option(value)
        expect(page.locator("#decision h2")).to_contain_text("tf-keras-2.18.0 to keras-3.10.0")
    groups = page.locator("select[name=to] optgroup").evaluate_all("all => all.map(each => each.label)")
    assert groups[:3] == ["keras", "tf-keras (Keras 2)", "tensorflow"]
    expect(page.locator("select[name=to] option").first).to_have_text("keras-3.16.0")


def test_skipped_cases_give_no_go_ahead_and_a_case_that_stays_wrong_is_not_fixed(page, full_site):
    strategies = ["single", "mirrored-2+gpu", "mirrored-2+nccl"]
    assert pick(page, full_site, "keras-3.12.4", "keras-3.13.2", strategy=strategies) == "undecided"
    pick(page, full_site, "keras-3.9.2", "keras-3.10.0")
    expect(page.locator("#stays [data-case='ClipNorm/mirrored-2']")).to_contain_text("No longer found")
    assert set(page.locator("#fixed .verdict:last-child").all_text_contents()) == {"ok"}


def test_it_says_what_breaks_what_is_fixed_and_what_stays_wrong(page, real_site):
    page.visit(real_site, "upgrade.html")
    page.get_by_label("From").select_option("keras-3.6.0")
    page.locator("select[name=to]").select_option("keras-3.7.0")
    page.reload()
    expect(page.locator("#decision")).to_contain_text("NO-GO keras-3.6.0 to keras-3.7.0")
    expect(page.locator("#breaks")).to_contain_text("are NaN")
    expect(page.locator("#stays")).to_contain_text("EmbeddingRMSprop/mirrored-2")
    page.locator("#safe, #way-out").click()
    expect(page.locator("#fixed")).to_contain_text("gradients look summed")

    assert pick(page, real_site, "keras-3.10.0", "keras-3.9.2") == "no-go"
    page.locator("#more summary").click()
    page.get_by_label("single", exact=True).check()
    expect(page.locator("[data-decision]")).to_have_attribute(
        "data-decision", "undecided"
    )  # probes ran on commits only
    page.get_by_label("DenseSGD", exact=True).check()
    expect(page.locator("[data-decision]")).to_have_attribute("data-decision", "go")


@pytest.mark.parametrize(
    ("old", "new", "others"),
    [
        ("keras-3.6.0", "keras-3.7.0", {}),
        ("keras-3.6.0", "keras-9.9.9", {}),
        ("keras-3.5.0", "keras-3.6.0", {"strategy": "mirrored-2"}),
        ("keras-3.6.0", "keras-3.6.0", {"strategy": ["mirrored-2", "mirrored-8"]}),
    ],
    ids=["not measured", "unknown", "an edited workload", "a strategy that no case has"],
)
def test_missing_evidence_never_gives_go(page, odd_site, old, new, others):
    assert pick(page, odd_site, old, new, machine=NASTY_MACHINE, **others) == "undecided"


def test_a_slowdown_blocks_on_the_way_too_and_is_given_in_milliseconds(page, odd_site):
    for old, new in [("keras-3.8.0", "keras-3.9.0"), ("keras-3.7.0", "keras-3.10.0")]:
        assert pick(page, odd_site, old, new, workload="Steady") == "no-go"
        expect(page.locator("#slower")).to_contain_text("Step time 1.50x, 5.0 ms more a step")


def test_the_command_names_a_users_own_file(page, odd_site):
    pick(page, odd_site, "keras-3.1.0", "keras-3.2.0", machine="first")
    commands = [shlex.split(text)[2:] for text in page.locator("#speed code").all_inner_texts()]
    assert [each[2] for each in commands] == ["--case", "--workload=my model.py"]
