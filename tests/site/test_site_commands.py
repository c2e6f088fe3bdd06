"""Runs each kind of command that the site prints, on real releases, and expects the status that its page implies."""

import shlex

import pytest
from helpers import distbench
from playwright.sync_api import expect
from sites import listed

from distbench.site.addresses import case_view, fault_page

pytestmark = [pytest.mark.real, pytest.mark.slow]

STATUSES = {"go": 0, "no-go": 1, "undecided": 2}


def run_printed(page, folder, status, *options):
    program, *arguments = shlex.split(page.locator(".command code").inner_text())
    assert program == "distbench"
    return distbench(*arguments, *options, cwd=folder, status=status).stdout


@pytest.mark.parametrize(
    ("trigger", "verdict", "says"),
    [
        ("global_clipnorm", "drifted", "WRONG: keras-3.16.0"),
        ("gradient_accumulation_steps", "crashed", "merge_call"),  # no release has ever been right
        ("train_step", "misreported", "Corrected on one device"),  # only a comparison of stacks shows it
    ],
)
def test_the_command_of_a_fault_fails_on_it(page, full_site, tmp_path, trigger, verdict, says):
    on_tensorflow = (each for each in listed(full_site) if each["track"] == "keras")
    [fault] = (each for each in on_tensorflow if trigger in each["triggers"] and each["verdict"] == verdict)
    page.visit(full_site, fault_page(fault["id"]))
    expect(page.locator("#symptom")).to_contain_text("exits with status 1")
    assert says in run_printed(page, tmp_path, 1, "--timing-seconds=0" if fault["evidence"] else "--trigger-seconds=0")


@pytest.mark.parametrize(
    ("case", "status"), [("Lion/mirrored-2", 0), ("BatchNorm/mirrored-2", 1), ("Variants/mirrored-2+nccl", 2)]
)
def test_the_command_of_a_case_exits_as_its_page_says(page, full_site, tmp_path, case, status):
    page.visit(full_site, case_view(case, None, "keras-3.10.0"))
    expect(page.locator("#details")).to_contain_text(f"exits with status {status}")
    assert case in run_printed(page, tmp_path, status, "--trigger-seconds=0")


def test_the_command_of_a_case_that_was_not_measured_measures_it(page, full_site, tmp_path):
    page.visit(full_site, case_view("Lion/single", "reference-epyc", "keras-3.10.0"))
    expect(page.locator("#details")).to_contain_text("has no record")
    run_printed(page, tmp_path, 0, "--no-timing")
    assert list(tmp_path.glob("results/*/records/keras-3.10.0/Lion.single.*"))


@pytest.mark.parametrize(
    ("old", "new", "choice", "decision"),
    [
        ("3.4.1", "3.5.0", "workload=EmbeddingRMSprop&strategy=mirrored-2", "no-go"),
        ("3.9.2", "3.10.0", "workload=EmbeddingRMSprop&strategy=mirrored-2", "go"),
        ("3.9.2", "3.10.0", "workload=Variants&strategy=mirrored-2%2Bnccl", "undecided"),
    ],
)
def test_the_command_of_an_upgrade_gives_its_decision(page, full_site, tmp_path, old, new, choice, decision):
    page.visit(full_site, f"upgrade.html?from=keras-{old}&to=keras-{new}&{choice}")
    expect(page.locator("[data-decision]")).to_have_attribute("data-decision", decision)
    report = run_printed(page, tmp_path, STATUSES[decision], "--timing-seconds=0", "--trigger-seconds=0")
    assert report.startswith(decision.upper())
