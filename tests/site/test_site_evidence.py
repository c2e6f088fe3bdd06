"""The site reassures only where it has the evidence."""

import pytest
from playwright.sync_api import expect
from sites import listed
from variants import on

from distbench.site import build
from distbench.site.addresses import stack_page
from distbench.store.store import Store


@pytest.fixture
def site(variants, tmp_path):
    """Publishes, for each workload, its variant on each stack."""

    def publish(**workloads):
        for workload, line in workloads.items():
            for stack, name in line.items():
                Store(tmp_path / "results", "test").put(on(variants[name], f"keras-{stack}", workload=workload))
        build.publish(tmp_path / "results", tmp_path / "public", None)
        return tmp_path / "public"

    return publish


def test_a_release_is_called_sound_only_where_a_strategy_ran_and_no_machine_has_a_fault(page, site, variants, tmp_path):
    Store(tmp_path / "results", "wide").put(on(variants["drifted"], "keras-3.6.0", workload="B"))
    built = site(A={"3.5.0": "ok", "3.6.0": "ok", "3.7.0": "ok", "3.8.0": "ok", "3.9.0": "skipped", "3.9.2": "ok"})
    page.visit(built, "index.html")
    expect(page.locator(".sound strong")).to_have_text("keras 3.9.2, 3.7.0 to 3.8.0, 3.5.0")
    page.get_by_label("Machine").select_option("test")
    expect(page.locator(".sound strong")).to_have_text("keras 3.9.2, 3.5.0 to 3.8.0")


def test_the_newest_release_does_not_shed_a_fault_that_was_not_measured_on_it(page, site):
    page.visit(site(DenseSGD={"3.8.0": "ok", "3.9.0": "ok"}, Lion={"3.8.0": "drifted"}), "index.html")
    expect(page.locator("#newest")).to_contain_text(
        "Not measured on it, and not known to be fixed: Lion", use_inner_text=True
    )


def test_a_fault_is_fixed_only_once_every_case_is_rid_of_it(site):
    [fault] = listed(site(A={"3.8.0": "drifted", "3.9.0": "ok"}, B={"3.8.0": "collapsed"}))
    assert (fault["status"], fault["fixed_in"]) == ("unknown", None)
    assert [case["fixed_in"] for case in fault["cases"]] == [None, "keras-3.9.0"]


def test_the_downloads_status_is_the_one_on_the_page(page, full_site):
    page.visit(full_site, "faults.html")
    on_page = page.locator(".fault").evaluate_all(
        "all => all.map(each => [each.id, each.querySelector('[data-status]').textContent.match(/\\w+/)[0]])"
    )
    assert dict(on_page) == {each["id"]: each["status"] for each in listed(full_site)}
    assert set(dict(on_page).values()) == {"present", "fixed", "unknown"}


def test_another_tensorflow_fixes_nothing(site):
    names = {"2.17.0": "ok", "2.19.0": "drifted"}
    line = {f"{keras},tensorflow-{tf}": name for keras in ("3.8.0", "3.9.0") for tf, name in names.items()}
    assert [(each["track"], each["status"]) for each in listed(site(A=line))] == [
        ("keras on tensorflow-2.19.0", "present")
    ]


@pytest.mark.parametrize(
    "filters", ["strategy=tpu", "feature=tpu", "feature=NCCL", "workload=SmallCNN&strategy=mirrored-8"]
)
def test_cases_that_never_ran_give_no_comfort(page, full_site, filters):
    for address in ("faults.html", "index.html"):
        page.visit(full_site, f"{address}?{filters}")
        expect(page.locator("main")).to_contain_text("Nothing was measured for these filters.", use_inner_text=True)
        expect(page.locator("main")).not_to_contain_text("No fault was found", use_inner_text=True)
    leads = page.locator("#newest .lead:visible")
    expect(leads.first).to_have_text("keras-3.16.0 has no evidence for these filters.")
    expect(leads.filter(has_not_text="has no evidence")).to_have_count(0)


@pytest.fixture
def site_with_a_gap(site):
    """Keras 3.9.1 has only the plain case, and the releases on either side have two more."""
    wrong, right = (dict.fromkeys(["3.9.0", "3.9.2"], name) for name in ("drifted", "ok"))
    return site(DenseSGD=right | {"3.9.1": "ok"}, GlobalClipNorm=wrong, Lion=right)


def test_a_feature_is_never_called_ok_on_a_release_that_was_not_measured(page, site_with_a_gap):
    page.visit(site_with_a_gap, "features.html?stack=keras-3.9.1")
    marks = {"global_clipnorm": "likely wrong", "Lion": "not measured", "plain fit": "ok"}
    for feature, word in marks.items():
        expect(page.locator(f"[data-feature='{feature}'] [data-kind=MirroredStrategy]")).to_have_text(word)


def test_the_picker_does_not_guess_the_version_in_use(page, real_site):
    page.visit(real_site, "upgrade.html?to=keras==3.6.0")
    expect(page.locator("#decision")).to_contain_text("Pick the version that you use")
    page.get_by_label("From").select_option("keras-3.5.0")
    expect(page.locator("#decision h2")).to_have_text(
        "GO, as far as measured keras-3.5.0 to keras-3.6.0, but ordinary training is still wrong"
    )


def test_a_finding_behind_a_nan_is_not_called_gone(page, real_site):
    page.visit(real_site, "upgrade.html?from=keras-3.6.0&to=keras-3.8.0&workload=DenseSGD&strategy=mirrored-2")
    expect(page.get_by_text("No longer found")).to_contain_text(["gradients look summed"])
    expect(page.get_by_text("from evaluate()")).to_have_count(0)


def test_a_strategy_that_never_ran_shows_no_other_strategys_marks(page, full_site):
    page.visit(full_site, "features.html?feature=TPU")
    expect(page.locator("#matrix [data-kind=TPUStrategy]")).to_have_text(["skipped", "skipped"])
    assert set(page.locator("#matrix .cell").all_text_contents()) == {"skipped"}


def test_a_patch_release_lists_the_faults_that_it_was_not_measured_for(page, site_with_a_gap):
    page.visit(site_with_a_gap, stack_page(None, "keras-3.9.1"))
    expect(page.locator("#likely li:visible")).to_have_count(1)
    expect(page.locator("#likely li:visible")).to_contain_text("global_clipnorm")


def test_a_go_for_untimed_cases_mentions_the_slowdown_of_the_others(page, full_site):
    page.visit(full_site, "upgrade.html?from=keras-3.15.1&to=keras-3.16.0&workload=GlobalClipNorm")
    expect(page.locator("#slower-elsewhere")).to_contain_text("1.55 to 1.79x")
