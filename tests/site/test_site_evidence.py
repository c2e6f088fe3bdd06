"""The site reassures only where it has the evidence."""

import json

import pytest
from playwright.sync_api import expect
from variants import on

from distbench.site import build
from distbench.stacks.catalogue import Catalogue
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


def faults(site):
    return json.loads((site / "faults.json").read_text())["faults"]


def test_a_case_that_is_newly_skipped_is_not_ok(page, site):
    steady = dict.fromkeys(["3.7.0", "3.8.0", "3.9.0"], "ok")
    never = dict.fromkeys(steady, "skipped")
    page.visit(site(A=steady, B={"3.7.0": "ok", "3.8.0": "collapsed", "3.9.0": "skipped"}, C=never), "index.html")
    expect(page.locator(".sound strong")).to_have_text("keras-3.7.0")


def test_a_sound_range_ends_where_one_device_changes(page, site):
    page.visit(site(A={"3.7.0": "ok", "3.8.0": "ok", "3.9.0": "moved"}), "index.html")
    expect(page.locator(".sound strong")).to_have_text("keras-3.9.0, 3.7.0 to 3.8.0")
    expect(page.locator(".avoid li strong")).to_have_text("moving to keras-3.9.0")


def test_ok_on_one_machine_does_not_hide_another_machines_faults(page, site, variants, tmp_path):
    for workload, stack, name in [("B", "3.9.0", "drifted"), ("C", "3.7.0", "collapsed"), ("D", "3.9.0", "skipped")]:
        Store(tmp_path / "results", "wide").put(on(variants[name], f"keras-{stack}", workload=workload))
    built = site(A={"3.8.0": "ok", "3.9.0": "ok"})
    page.visit(built, "index.html?workload=A")
    expect(page.locator(".elsewhere:visible")).to_have_count(0)
    page.visit(built, "index.html")
    for place in ("#newest", ".sound"):
        expect(page.locator(f"{place} .elsewhere:visible")).to_have_text("Wrong in 1 case on wide.")
    page.locator("#newest .elsewhere a").click()
    expect(page.locator("#newest li:visible .verdict")).to_have_text(["drifted", "not measured", "skipped"])


def test_a_fault_is_fixed_only_once_every_case_is_rid_of_it(site):
    [fault] = faults(site(A={"3.8.0": "drifted", "3.9.0": "ok"}, B={"3.8.0": "collapsed"}))
    assert (fault["status"], fault["fixed_in"]) == ("unknown", None)
    assert [case["fixed_in"] for case in fault["cases"]] == [None, "keras-3.9.0"]


def test_only_the_newest_release_shows_a_fault_to_be_not_fixed(site):
    built = site(A={"3.8.0": "drifted"})
    assert [each["status"] for each in faults(built)] == ["present"]
    for name in ("index.html", "faults.html", "faults.xml"):
        text = (built / name).read_text()
        assert "nothing later was measured here" in text
        assert "not fixed" not in text

    newest = Catalogue().track("keras")[-1].name.removeprefix("keras-")
    assert "not fixed" in (site(A={newest: "drifted"}) / "faults.html").read_text()


def test_another_tensorflow_fixes_nothing(site):
    names = {"2.17.0": "ok", "2.19.0": "drifted"}
    line = {f"{keras},tensorflow-{tf}": name for keras in ("3.8.0", "3.9.0") for tf, name in names.items()}
    assert [(each["track"], each["status"]) for each in faults(site(A=line))] == [
        ("keras on tensorflow-2.19.0", "present")
    ]


def test_filters_leave_no_false_statement(page, real_site):
    page.visit(real_site, "index.html?workload=SmallCNN&strategy=mirrored-8")
    expect(page.locator("#avoid")).to_have_text(
        "Versions to avoid Nothing was measured for these filters.", use_inner_text=True
    )
    page.visit(real_site, "index.html?strategy=mirrored-2&track=keras")
    expect(page.locator(".worst:visible .verdict")).to_have_text(
        ["nan", "crashed", "drifted", "misreported", "drifted"]
    )


def test_the_picker_does_not_guess_the_version_in_use(page, real_site):
    page.visit(real_site, "upgrade.html?to=keras==3.6.0")
    expect(page.locator("#decision")).to_contain_text("Pick the version that you use")
    page.get_by_label("From").select_option("keras-3.5.0")
    expect(page.locator("#decision h2")).to_have_text("GO keras-3.5.0 to keras-3.6.0, but still wrong in 5 cases")


def test_a_finding_behind_a_nan_is_not_called_gone(page, real_site):
    page.visit(real_site, "upgrade.html?from=keras-3.6.0&to=keras-3.8.0&workload=DenseSGD&strategy=mirrored-2")
    expect(page.get_by_text("No longer found")).to_contain_text(["gradients look summed"])
    expect(page.get_by_text("from evaluate()")).to_have_count(0)
